//! The saves that have begun at the store. Any other is GitHub's to finish.

use std::collections::HashMap;

use paddock_protocol::cache::EntryName;

const MOST: usize = 1024;

#[derive(Default)]
pub struct Saves(HashMap<EntryName, Save>);

pub struct Save {
    pub id: String,
    /// Why a part of it has not reached the store.
    pub failure: Option<String>,
}

impl Saves {
    pub fn is_full(&self) -> bool {
        self.0.len() >= MOST
    }

    pub fn begin(&mut self, name: EntryName, id: String) {
        self.0.insert(name, Save { id, failure: None });
    }

    pub fn with_id(&mut self, id: &str) -> Option<&mut Save> {
        self.0.values_mut().find(|save| save.id == id)
    }

    pub fn end(&mut self, name: &EntryName) -> Option<Save> {
        self.0.remove(name)
    }
}
