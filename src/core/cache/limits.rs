//! How much the cache may hold.

use serde::{Deserialize, Serialize};

const GIB: u64 = 1 << 30;
/// This much of the store's volume holds ten million records.
const FOR_RECORDS: u64 = 10 * GIB;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    pub bytes: u64,
    pub repository_bytes: u64,
    /// An entry that nobody has restored for this many days is deleted.
    pub unused_days: u16,
}

#[derive(Clone, Copy)]
pub struct Used {
    pub total: u64,
    /// The part of the total that is not complete yet.
    pub uploading: u64,
}

impl Limits {
    /// Each entry counts as this much more than it holds, which bounds how many there can be.
    pub const OVERHEAD: u64 = 16 << 10;
    pub const IN_A_BUCKET: u64 = 500 * GIB;

    /// The cache's part of a volume that also has the records of jobs.
    pub fn share_of_volume(bytes: u64) -> u64 {
        bytes - FOR_RECORDS.min(bytes / 2)
    }

    /// What the cache leaves free on a volume, whatever else has filled it.
    pub fn kept_free(volume_bytes: u64) -> u64 {
        GIB.min(volume_bytes / 10)
    }

    pub fn largest_entry(&self) -> u64 {
        self.repository_bytes.saturating_sub(Self::OVERHEAD).min(self.bytes / 2)
    }

    /// An upload's size is known only at its end. So uploads may go over a limit by one entry, and one that proves too
    /// large has evicted nothing.
    pub fn is_over(&self, limit: u64, used: Used) -> bool {
        let allowance = self.largest_entry() + Self::OVERHEAD;
        used.total.saturating_sub(used.uploading.min(allowance)) > limit
    }
}
