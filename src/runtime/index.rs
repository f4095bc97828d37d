//! A cache of summaries of one kind of object, indexed by pool and by UID.
//!
//! The controller's own writes go into the cache at once, so a plan is never made from a view older than them.

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    sync::Arc,
};

use kube::{Resource, ResourceExt, runtime::watcher::Event};
use paddock_api::PoolKey;
use parking_lot::RwLock;

use crate::watch::WatchScope;

/// This many deleted UIDs are remembered, which is more than can be deleted while one write is in flight.
const REMOVALS_KEPT: usize = 512;

/// Holds a summary `T` of each object `K`.
pub struct Index<K, T> {
    /// Returns `None` for an object that belongs to no pool.
    summarize: fn(&K) -> Option<(PoolKey, T)>,
    tables: RwLock<Tables<T>>,
}

struct Tables<T> {
    by_uid: HashMap<String, Entry<T>>,
    by_pool: HashMap<PoolKey, BTreeMap<String, Arc<T>>>,
    /// The UIDs of the most recently deleted objects.
    removed: VecDeque<String>,
}

struct Entry<T> {
    pool: PoolKey,
    version: Option<u64>,
    item: Arc<T>,
}

/// What a watch event did to an object.
pub struct Update<T> {
    pub pool: PoolKey,
    pub item: Arc<T>,
    pub deleted: Option<DeletionSource>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum DeletionSource {
    /// The watch delivered the object's last state.
    Watch,
    /// The object was missing from a relist, so its last state is unknown.
    Relist,
}

/// Resource versions are opaque in principle, so one that is not a number cannot be ordered.
pub fn version_of(object: &impl Resource) -> Option<u64> {
    object.meta().resource_version.as_ref()?.parse().ok()
}

impl<K: Resource, T> Index<K, T> {
    pub fn new(summarize: fn(&K) -> Option<(PoolKey, T)>) -> Arc<Self> {
        let tables = Tables { by_uid: HashMap::new(), by_pool: HashMap::new(), removed: VecDeque::new() };
        Arc::new(Self { summarize, tables: RwLock::new(tables) })
    }

    pub fn of(&self, pool: &PoolKey) -> Vec<Arc<T>> {
        self.tables.read().by_pool.get(pool).map(|items| items.values().cloned().collect()).unwrap_or_default()
    }

    pub fn filter(&self, test: impl Fn(&T) -> bool) -> Vec<(PoolKey, Arc<T>)> {
        let tables = self.tables.read();
        tables.by_uid.values().filter(|it| test(&it.item)).map(|it| (it.pool.clone(), it.item.clone())).collect()
    }

    pub fn get(&self, uid: &str) -> Option<(PoolKey, Arc<T>)> {
        self.tables.read().by_uid.get(uid).map(|entry| (entry.pool.clone(), entry.item.clone()))
    }

    pub fn count(&self) -> usize {
        self.tables.read().by_uid.len()
    }

    /// Stores the response to a write. It adds no object, since the watch may have delivered its deletion already.
    pub fn refresh(&self, object: &K) {
        self.put(object, |_, _| false);
    }

    /// Stores an object that the watch has yet to deliver, such as one that the next plan must not create again.
    pub fn add_created(&self, object: &K) {
        // The watch may have delivered the object's deletion before the response to its creation arrived.
        self.put(object, |tables, uid| !tables.removed.iter().any(|removed| removed == uid));
    }

    /// Returns the handler for one watch, which calls `notify` for each object that an event concerns.
    pub fn handler<F: FnMut(Update<T>)>(self: Arc<Self>, scope: WatchScope, mut notify: F) -> impl FnMut(Event<K>) {
        let mut relisted = HashSet::new();
        move |event| {
            if let Event::InitApply(object) = &event {
                relisted.extend(object.uid());
            }
            let updates = match event {
                Event::Apply(object) | Event::InitApply(object) => self.put(&object, |_, _| true),
                Event::Delete(object) => {
                    let known = object.uid().and_then(|uid| self.remove(&uid, DeletionSource::Watch));
                    let last = known.zip((self.summarize)(&object));
                    Vec::from_iter(last.map(|(update, (_, item))| Update { item: Arc::new(item), ..update }))
                }
                Event::Init => {
                    relisted.clear();
                    // A relist must replace the cache even if etcd was restored and resource versions went back.
                    let entries = &mut self.tables.write().by_uid;
                    entries.values_mut().filter(|it| scope.covers(&it.pool)).for_each(|it| it.version = None);
                    Vec::new()
                }
                Event::InitDone => self.keep_only(&std::mem::take(&mut relisted), &scope),
            };
            updates.into_iter().for_each(&mut notify);
        }
    }

    fn remove(&self, uid: &str, source: DeletionSource) -> Option<Update<T>> {
        let mut tables = self.tables.write();
        tables.removed.truncate(REMOVALS_KEPT);
        tables.removed.push_front(uid.into());
        tables.remove(uid).map(|Entry { pool, item, .. }| Update { pool, item, deleted: Some(source) })
    }

    fn keep_only(&self, uids: &HashSet<String>, scope: &WatchScope) -> Vec<Update<T>> {
        let is_gone = |(uid, entry): &(&String, &Entry<T>)| scope.covers(&entry.pool) && !uids.contains(*uid);
        let gone: Vec<String> = self.tables.read().by_uid.iter().filter(is_gone).map(|(uid, _)| uid.clone()).collect();
        gone.iter().filter_map(|uid| self.remove(uid, DeletionSource::Relist)).collect()
    }

    fn put(&self, object: &K, may_add: fn(&Tables<T>, &str) -> bool) -> Vec<Update<T>> {
        let (Some(uid), Some((pool, item))) = (object.uid(), (self.summarize)(object)) else { return Vec::new() };
        let item = Arc::new(item);
        let version = version_of(object);
        let mut tables = self.tables.write();
        let is_newer = |known: &Entry<T>| version.is_none() || version >= known.version;
        let mut former_pool = None;
        if tables.by_uid.get(&uid).map_or_else(|| may_add(&tables, &uid), is_newer) {
            former_pool = tables.remove(&uid).map(|entry| entry.pool).filter(|former| *former != pool);
            tables.by_pool.entry(pool.clone()).or_default().insert(uid.clone(), item.clone());
            tables.by_uid.insert(uid, Entry { pool: pool.clone(), version, item: item.clone() });
        }
        former_pool.into_iter().chain([pool]).map(|pool| Update { pool, item: item.clone(), deleted: None }).collect()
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
    use crate::fixtures::pool_from_yaml;

    fn pod(uid: &str, version: u64) -> Pod {
        let mut metadata = pool_from_yaml("organization: acme").child(uid);
        (metadata.uid, metadata.resource_version) = (Some(uid.into()), Some(version.to_string()));
        Pod { metadata, ..Pod::default() }
    }

    /// Returns an index of the pods' versions, and the handler of its watch.
    fn watched() -> (Arc<Index<Pod, String>>, impl FnMut(Event<Pod>)) {
        let index = Index::new(|pod: &Pod| PoolKey::labelled_on(&pod.metadata).zip(pod.resource_version()));
        (index.clone(), index.handler(WatchScope::Cluster, drop))
    }

    fn versions(index: &Index<Pod, String>) -> Vec<String> {
        index.of(&PoolKey::new("ci", "build")).iter().map(ToString::to_string).collect()
    }

    #[test]
    fn a_late_event_does_not_undo_our_write() {
        let (index, mut watch) = watched();
        watch(Event::Apply(pod("a", 1)));
        index.refresh(&pod("a", 10));
        watch(Event::Apply(pod("a", 9)));
        assert_eq!(versions(&index), ["10"]);
    }

    #[test]
    fn a_late_answer_does_not_bring_a_deleted_object_back() {
        let (index, mut watch) = watched();
        watch(Event::Apply(pod("a", 1)));
        watch(Event::Delete(pod("a", 3)));
        index.refresh(&pod("a", 2));
        index.add_created(&pod("a", 1));
        index.add_created(&pod("b", 4));
        assert_eq!(versions(&index), ["4"]);
    }

    #[test]
    fn a_new_list_is_believed_whatever_its_versions_and_only_for_its_scope() {
        let (index, mut watch) = watched();
        [pod("a", 7), pod("b", 8)].into_iter().for_each(|pod| watch(Event::Apply(pod)));
        let mut other = index.clone().handler(WatchScope::Namespace("other".into()), drop);
        [Event::Init, Event::InitDone].into_iter().for_each(&mut other);
        assert_eq!(versions(&index), ["7", "8"]);
        [Event::Init, Event::InitApply(pod("a", 2)), Event::InitDone].into_iter().for_each(&mut watch);
        assert_eq!(versions(&index), ["2"]);
    }
}
