//! The copy of a class that pools run with.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A class at one time, with the classes that it extends.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClassRevision {
    /// The class's name.
    pub name: String,
    /// A hash of the class's fields.
    pub revision: String,
    // The class that extends no other comes first.
    pub layers: Vec<Layer>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Layer {
    pub name: String,
    // This is JSON, because the API server would check a structured copy with every write of the status.
    pub fields: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub locked: Vec<String>,
}
