//! Answers that are worth keeping for a while.

use std::{collections::HashMap, hash::Hash};

use chrono::Utc;
use parking_lot::Mutex;

use crate::api::Time;

const MAX_ENTRIES: usize = 1024;

pub struct Recall<K, V>(Mutex<HashMap<K, (V, Time)>>);

impl<K, V> Default for Recall<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone> Recall<K, V> {
    pub fn get(&self, key: &K) -> Option<V> {
        self.0.lock().get(key).filter(|(_, until)| *until > Utc::now()).map(|(value, _)| value.clone())
    }

    /// When it is full, nothing new is kept until something has lapsed.
    pub fn keep(&self, key: K, value: V, until: Time) {
        let (mut entries, now) = (self.0.lock(), Utc::now());
        entries.retain(|known, (_, until)| *until > now && *known != key);
        if entries.len() < MAX_ENTRIES {
            entries.insert(key, (value, until));
        }
    }

    pub fn forget(&self, key: &K) {
        self.0.lock().remove(key);
    }
}
