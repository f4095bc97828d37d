//! The flags of `paddock controller` that concern the store.

use std::net::SocketAddr;

use clap::{ArgAction, value_parser};
use paddock_api::quantities::amount;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Store")]
pub struct StoreOptions {
    /// Whether to run the store, which keeps a record of each job
    #[arg(long = "store", env = "PADDOCK_STORE", default_value_t = true, action = ArgAction::Set)]
    pub is_enabled: bool,
    /// For how many days a record is kept
    #[arg(long, env = "PADDOCK_STORE_RETENTION_DAYS", default_value_t = 90, value_parser = value_parser!(u16).range(1..))]
    pub store_retention_days: u16,
    /// The size that the store's claim is created with
    #[arg(long, env = "PADDOCK_STORE_SIZE", default_value = "10Gi", value_parser = size)]
    pub store_size: String,
    /// The StorageClass that the store's claim is created with [default: the cluster's]
    #[arg(long, env = "PADDOCK_STORE_STORAGE_CLASS", value_name = "NAME")]
    pub store_storage_class: Option<String>,
    /// A Secret in the controller's namespace whose key `url` is a PostgreSQL database to use instead of a volume
    #[arg(long, env = "PADDOCK_STORE_POSTGRES_SECRET", value_name = "NAME")]
    pub store_postgres_secret: Option<String>,
    /// How many replicas the store has with PostgreSQL. With a volume it has one
    #[arg(long, env = "PADDOCK_STORE_REPLICAS", default_value_t = 2, value_parser = value_parser!(u16).range(1..))]
    pub store_replicas: u16,
    /// Where to reach the store, for a controller that has no cluster DNS [default: its Service]
    #[arg(long, env = "PADDOCK_STORE_ADDRESS", value_name = "IP:PORT")]
    pub store_address: Option<SocketAddr>,
}

fn size(text: &str) -> Result<String, &'static str> {
    amount(text).filter(|bytes| *bytes >= 1e6).map(|_| text.trim().into()).ok_or("must be a size such as 10Gi")
}
