//! A cache of the little that we need of a kind of object, by pool and by UID.
//!
//! Our own writes are put into it at once, so a plan is never made from a view older than them.

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    sync::Arc,
};

use kube::{Resource, ResourceExt};
use parking_lot::RwLock;

use super::reach::Reach;
use crate::api::PoolKey;

/// A digest of an object that carries a pool's label. Of a spec, it can use only what `lean` reads.
pub trait Indexed: Sized {
    type Source: Resource;

    fn digest(source: &Self::Source) -> Self;
}

/// More than can go in the time that it takes to hear the answer to a write.
const REMOVALS_KEPT: usize = 512;

pub struct Index<T>(RwLock<Tables<T>>);

struct Tables<T> {
    by_uid: HashMap<String, Entry<T>>,
    by_pool: HashMap<PoolKey, BTreeMap<String, Arc<T>>>,
    /// The UIDs of the objects that went last.
    removed: VecDeque<String>,
}

struct Entry<T> {
    pool: PoolKey,
    version: Option<u64>,
    item: Arc<T>,
}

impl<T> Default for Index<T> {
    fn default() -> Self {
        Self(RwLock::new(Tables { by_uid: HashMap::new(), by_pool: HashMap::new(), removed: VecDeque::new() }))
    }
}

impl<T: Indexed> Index<T> {
    pub fn of(&self, pool: &PoolKey) -> Vec<Arc<T>> {
        self.0.read().by_pool.get(pool).map(|items| items.values().cloned().collect()).unwrap_or_default()
    }

    pub fn filter(&self, test: impl Fn(&T) -> bool) -> Vec<(PoolKey, Arc<T>)> {
        self.0.read().by_uid.values().filter(|it| test(&it.item)).map(|it| (it.pool.clone(), it.item.clone())).collect()
    }

    pub fn get(&self, uid: &str) -> Option<(PoolKey, Arc<T>)> {
        self.0.read().by_uid.get(uid).map(|entry| (entry.pool.clone(), entry.item.clone()))
    }

    /// Takes in the answer to a write. Only the watch adds objects: the answer may be for one whose
    /// deletion it has already delivered.
    pub fn refresh(&self, source: &T::Source) {
        self.put(source, |_, _| false);
    }

    /// Takes in an object that we have just created, so that the next plan does not create it again.
    pub fn add_created(&self, source: &T::Source) {
        // The watch can have told of its deletion before the answer to its creation came.
        self.put(source, |tables, uid| !tables.removed.iter().any(|removed| removed == uid));
    }

    /// Takes in what the watch delivers, and returns the pools that it concerns.
    pub(super) fn observe(&self, source: &T::Source) -> Vec<PoolKey> {
        self.put(source, |_, _| true)
    }

    pub(super) fn remove(&self, uid: &str) -> Option<(PoolKey, Arc<T>)> {
        let mut tables = self.0.write();
        tables.removed.truncate(REMOVALS_KEPT);
        tables.removed.push_front(uid.into());
        tables.remove(uid).map(|entry| (entry.pool, entry.item))
    }

    /// After a relist: drops and returns what went while the watch was down.
    pub(super) fn keep_only(&self, uids: &HashSet<String>, reach: &Reach) -> Vec<(PoolKey, Arc<T>)> {
        let is_gone = |(uid, entry): &(&String, &Entry<T>)| reach.covers(&entry.pool) && !uids.contains(*uid);
        let gone: Vec<String> = self.0.read().by_uid.iter().filter(is_gone).map(|(uid, _)| uid.clone()).collect();
        gone.iter().filter_map(|uid| self.remove(uid)).collect()
    }

    fn put(&self, source: &T::Source, may_add: fn(&Tables<T>, &str) -> bool) -> Vec<PoolKey> {
        let (Some(uid), Some(pool)) = (source.uid(), PoolKey::labelled_on(source.meta())) else { return Vec::new() };
        let (version, item) =
            (source.resource_version().and_then(|text| text.parse().ok()), Arc::new(T::digest(source)));
        let mut tables = self.0.write();
        let wanted = tables
            .by_uid
            .get(&uid)
            .map_or_else(|| may_add(&tables, &uid), |known| version.is_none() || version >= known.version);
        if !wanted {
            return vec![pool];
        }
        let former = tables.remove(&uid).map(|entry| entry.pool).filter(|former| *former != pool);
        tables.by_pool.entry(pool.clone()).or_default().insert(uid.clone(), item.clone());
        tables.by_uid.insert(uid, Entry { pool: pool.clone(), version, item });
        former.into_iter().chain([pool]).collect()
    }

    /// Before a relist, which must be believed even if etcd was restored and versions went back.
    pub(super) fn clear_versions(&self, reach: &Reach) {
        self.0
            .write()
            .by_uid
            .values_mut()
            .filter(|entry| reach.covers(&entry.pool))
            .for_each(|entry| entry.version = None);
    }
}

impl<T> Tables<T> {
    fn remove(&mut self, uid: &str) -> Option<Entry<T>> {
        let entry = self.by_uid.remove(uid)?;
        let siblings = self.by_pool.get_mut(&entry.pool)?;
        siblings.remove(uid);
        if siblings.is_empty() {
            self.by_pool.remove(&entry.pool);
        }
        Some(entry)
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Pod;

    use super::*;
    use crate::api::pool_from_yaml;

    impl Indexed for String {
        type Source = Pod;

        fn digest(pod: &Pod) -> Self {
            pod.resource_version().unwrap()
        }
    }

    fn pod(uid: &str, version: u64) -> Pod {
        let mut metadata = pool_from_yaml("organization: acme").child(uid);
        (metadata.uid, metadata.resource_version) = (Some(uid.into()), Some(version.to_string()));
        Pod { metadata, ..Pod::default() }
    }

    fn versions(index: &Index<String>) -> Vec<String> {
        index.of(&PoolKey::new("ci", "build")).iter().map(ToString::to_string).collect()
    }

    #[test]
    fn a_late_event_does_not_undo_our_write() {
        let index = Index::default();
        index.observe(&pod("a", 8));
        index.refresh(&pod("a", 10));
        index.observe(&pod("a", 9));
        assert_eq!(versions(&index), ["10"]);
    }

    #[test]
    fn a_late_answer_does_not_raise_the_dead() {
        let index = Index::default();
        index.observe(&pod("a", 1));
        index.remove("a");
        index.refresh(&pod("a", 2));
        index.add_created(&pod("a", 1));
        assert!(versions(&index).is_empty());
    }

    #[test]
    fn a_relist_is_believed_even_after_etcd_is_restored() {
        let index = Index::default();
        index.observe(&pod("a", 50));
        index.observe(&pod("b", 51));
        index.clear_versions(&Reach::Cluster);
        index.observe(&pod("a", 7));
        assert!(index.keep_only(&HashSet::new(), &Reach::Namespace("other".into())).is_empty());
        assert_eq!(index.keep_only(&HashSet::from(["a".into()]), &Reach::Cluster).len(), 1);
        assert_eq!(versions(&index), ["7"]);
    }
}
