//! What the namespaces use of each limit.

use std::collections::BTreeMap;

use paddock_api::{Amounts, quota};

/// A RunnerQuota, or the part of a ResourceQuota that is left for pools.
#[derive(Clone, Debug, Default)]
pub struct Limit {
    /// Its kind and its name.
    pub name: String,
    /// The namespace of a ResourceQuota.
    pub namespace: Option<String>,
    pub hard: Amounts,
    /// What pods may use at this instant. It is below `hard` while a ResourceQuota has yet to notice a deletion.
    pub hard_now: Amounts,
    pub shares: BTreeMap<String, Share>,
    pub default_share: Share,
}

#[derive(Clone, Debug)]
pub struct Share {
    pub weight: u32,
    pub nominal: Amounts,
    pub borrowing_limit: Amounts,
}

impl Share {
    /// The most that the namespace may have of each resource that has a borrowing limit.
    fn most(&self) -> impl Iterator<Item = (&str, u64)> {
        self.borrowing_limit.iter().map(|(name, more)| (name, more.saturating_add(self.nominal.get(name))))
    }
}

impl Default for Share {
    fn default() -> Self {
        Self::from(&quota::Share::default())
    }
}

impl From<&quota::Share> for Share {
    fn from(share: &quota::Share) -> Self {
        let (nominal, borrowing_limit) = (Amounts::of(&share.nominal_quota), Amounts::of(&share.borrowing_limit));
        Self { weight: share.weight.unwrap_or(1).max(1), nominal, borrowing_limit }
    }
}

impl From<&quota::RunnerQuota> for Limit {
    fn from(quota @ quota::RunnerQuota { spec, .. }: &quota::RunnerQuota) -> Self {
        Self {
            name: format!("RunnerQuota {}", kube::ResourceExt::name_any(quota)),
            namespace: None,
            hard: Amounts::of(&spec.hard),
            hard_now: Amounts::of(&spec.hard),
            shares: spec.shares.iter().map(|it| (it.namespace.clone(), Share::from(&it.share))).collect(),
            default_share: spec.default_share.as_ref().map(Share::from).unwrap_or_default(),
        }
    }
}

impl Limit {
    pub fn share(&self, namespace: &str) -> &Share {
        self.shares.get(namespace).unwrap_or(&self.default_share)
    }
}

#[derive(Clone)]
pub(super) struct Ledger<'a> {
    pub limit: &'a Limit,
    hard: &'a Amounts,
    used: Amounts,
    by_namespace: BTreeMap<&'a str, Amounts>,
}

/// How many more of `pod` fit under the `most` of each resource.
fn fitting<'a>(most: impl Iterator<Item = (&'a str, u64)>, used: Option<&Amounts>, pod: &Amounts) -> u64 {
    let of_resource =
        |(name, most): (&str, u64)| most.saturating_sub(used.map_or(0, |it| it.get(name))).checked_div(pod.get(name));
    most.filter_map(of_resource).min().unwrap_or(u64::MAX)
}

impl<'a> Ledger<'a> {
    pub fn new(limit: &'a Limit, hard: &'a Amounts) -> Self {
        Self { limit, hard, used: Amounts::default(), by_namespace: BTreeMap::new() }
    }

    pub fn charge(&mut self, namespace: &'a str, amounts: &Amounts, times: u32) {
        self.used.add(amounts, times);
        self.by_namespace.entry(namespace).or_default().add(amounts, times);
    }

    /// Whether more has been charged than the limit allows, in all or to one namespace.
    pub fn is_exceeded(&self) -> bool {
        let borrows_too_much = |(namespace, used): (&&str, &Amounts)| {
            self.limit.share(namespace).most().any(|(name, most)| used.get(name) > most)
        };
        self.hard.iter().any(|(name, hard)| self.used.get(name) > hard)
            || self.by_namespace.iter().any(borrows_too_much)
    }

    /// Keeps room from everybody.
    pub fn reserve(&mut self, amounts: &Amounts) {
        self.used.add(amounts, 1);
    }

    /// How many more such pods the namespace's own limit allows.
    pub fn allowed(&self, namespace: &str, pod: &Amounts) -> u64 {
        fitting(self.limit.share(namespace).most(), self.by_namespace.get(namespace), pod).min(fitting(
            self.hard.iter(),
            None,
            pod,
        ))
    }

    pub fn room(&self, namespace: &str, pod: &Amounts) -> u64 {
        fitting(self.hard.iter(), Some(&self.used), pod).min(self.allowed(namespace, pod))
    }

    /// Whether one more such pod is within the namespace's guarantee.
    pub fn guarantees(&self, namespace: &str, pod: &Amounts) -> bool {
        (1..u64::MAX).contains(&fitting(
            self.limit.share(namespace).nominal.iter(),
            self.by_namespace.get(namespace),
            pod,
        ))
    }

    /// The largest part of any one resource that the namespace has, for each unit of its weight.
    pub fn dominant_share(&self, namespace: &str) -> f64 {
        let Some(used) = self.by_namespace.get(namespace) else { return 0.0 };
        let weight = f64::from(self.limit.share(namespace).weight);
        let parts =
            self.hard.iter().filter(|it| it.1 > 0).map(|(name, hard)| used.get(name) as f64 / weight / hard as f64);
        parts.fold(0.0, f64::max)
    }

    pub fn largest_share(&self) -> f64 {
        self.by_namespace.keys().map(|namespace| self.dominant_share(namespace)).fold(0.0, f64::max)
    }
}
