//! The flags of `paddock controller` that concern the store.

use std::net::SocketAddr;

use clap::{ArgAction, value_parser};
use paddock_api::quantities::amount;
use paddock_core::cache::Limits;
use url::Url;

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
    /// A bucket for the cache, such as s3://BUCKET/PATH, gs://BUCKET or az://CONTAINER [default: the store's volume]
    #[arg(long, env = "PADDOCK_CACHE_URL", value_name = "URL", value_parser = bucket)]
    pub cache_url: Option<String>,
    /// A Secret in the controller's namespace whose keys are the bucket's settings, such as AWS_ACCESS_KEY_ID
    #[arg(long, env = "PADDOCK_CACHE_SECRET", value_name = "NAME", requires = "cache_url")]
    pub cache_secret: Option<String>,
    /// A service account in that namespace to which a cloud gives access to the bucket
    #[arg(long, env = "PADDOCK_CACHE_SERVICE_ACCOUNT", value_name = "NAME", requires = "cache_url")]
    pub cache_service_account: Option<String>,
    /// The most that the cache may hold [default: 500Gi in a bucket; on the volume, all but 10Gi and at least half]
    #[arg(long, env = "PADDOCK_CACHE_SIZE", value_name = "SIZE", value_parser = bytes)]
    pub cache_size: Option<u64>,
    /// The most that it may hold for one repository
    #[arg(long, env = "PADDOCK_CACHE_REPOSITORY_SIZE", value_name = "SIZE", default_value = "10Gi", value_parser = bytes)]
    pub cache_repository_size: u64,
    /// After how many days without a hit an entry is deleted
    #[arg(long, env = "PADDOCK_CACHE_UNUSED_DAYS", default_value_t = 7, value_parser = value_parser!(u16).range(1..))]
    pub cache_unused_days: u16,
}

impl StoreOptions {
    /// `volume` is the size of the store's claim, if it has one.
    pub fn cache_limits(&self, volume: Option<u64>) -> Limits {
        let default = volume.filter(|_| self.cache_url.is_none()).map_or(Limits::IN_A_BUCKET, Limits::share_of_volume);
        let bytes = self.cache_size.unwrap_or(default);
        Limits { bytes, repository_bytes: self.cache_repository_size.min(bytes), unused_days: self.cache_unused_days }
    }
}

fn bucket(text: &str) -> Result<String, &'static str> {
    let is_bucket =
        |url: &Url| matches!(url.scheme(), "s3" | "gs" | "az") && url.has_host() && !url.authority().contains('@');
    let url = Url::parse(text.trim()).ok().filter(is_bucket);
    url.map(Into::into).ok_or("must be like s3://BUCKET/PATH, gs://BUCKET or az://CONTAINER, with no password")
}

fn bytes(text: &str) -> Result<u64, &'static str> {
    amount(text).filter(|bytes| *bytes >= 1e6).map(|bytes| bytes as u64).ok_or("must be a size such as 10Gi")
}

fn size(text: &str) -> Result<String, &'static str> {
    bytes(text).map(|_| text.trim().into())
}
