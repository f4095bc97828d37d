//! Amounts of the resources that quotas count.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{Container, PodSpec},
    apimachinery::pkg::api::resource::Quantity,
};

use crate::quantities::amount;

pub const PODS: &str = "pods";
/// A pod's owner chooses these names, so their number is bounded.
const MOST_RESOURCES: usize = 16;

/// Thousandths of each resource. A request has the resource's own name, and a limit has `limits.` before it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Amounts(Vec<(Box<str>, u64)>);

impl Amounts {
    /// The name for a key of a quota, or `None` for one that does not count pods or their resources.
    pub fn resource(key: &str) -> Option<&str> {
        let name = key.strip_prefix("requests.").or(key.strip_prefix("count/").filter(|it| *it == PODS)).unwrap_or(key);
        let plain = name.strip_prefix("limits.").unwrap_or(name);
        let is_extended = plain.contains('/') && !plain.starts_with("count/") && !plain.contains("storage.k8s.io/");
        (matches!(plain, PODS | "cpu" | "memory" | "ephemeral-storage")
            || is_extended
            || plain.starts_with("hugepages-"))
        .then_some(name)
    }

    pub fn of<'a>(quantities: impl IntoIterator<Item = (&'a String, &'a Quantity)>) -> Self {
        let read = |(key, quantity): (&'a String, &'a Quantity)| {
            Some((Self::resource(key)?, (amount(&quantity.0)? * 1000.0).round() as u64))
        };
        quantities.into_iter().filter_map(read).collect()
    }

    /// What the scheduler and a ResourceQuota count for a pod.
    pub fn of_pod(pod: &PodSpec) -> Self {
        let (mut total, mut peak) = (Self::from_iter([(PODS, 1000)]), Self::default());
        for container in pod.init_containers.iter().flatten() {
            let mut meanwhile = total.clone();
            meanwhile.add(&Self::of_container(container), 1);
            match container.restart_policy.as_deref() {
                Some("Always") => total = meanwhile,
                _ => peak.raise_to(&meanwhile),
            }
        }
        pod.containers.iter().for_each(|container| total.add(&Self::of_container(container), 1));
        total.raise_to(&peak);
        total.0.truncate(MOST_RESOURCES);
        total.0.shrink_to_fit();
        total
    }

    fn of_container(container: &Container) -> Self {
        let resources = container.resources.clone().unwrap_or_default();
        let (limits, mut all) = (resources.limits.unwrap_or_default(), resources.requests.unwrap_or_default());
        for (name, limit) in limits {
            // Kubernetes requests as much as the limit of a resource that has no request.
            all.entry(name.clone()).or_insert(limit.clone());
            all.insert(format!("limits.{name}"), limit);
        }
        Self::of(&all)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, u64)> + Clone {
        self.0.iter().map(|(name, amount)| (&**name, *amount))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn listed(&self, name: &str) -> Option<u64> {
        self.iter().find(|it| it.0 == name).map(|it| it.1)
    }

    pub fn get(&self, name: &str) -> u64 {
        self.listed(name).unwrap_or(0)
    }

    pub fn add(&mut self, other: &Self, times: u32) {
        self.combine(other, |own, added| own.saturating_add(added.saturating_mul(times.into())));
    }

    /// Takes `other` from each of these, down to zero.
    pub fn minus(&self, other: &Self) -> Self {
        self.iter().map(|(name, amount)| (name, amount.saturating_sub(other.get(name)))).collect()
    }

    pub fn raise_to(&mut self, other: &Self) {
        self.combine(other, u64::max);
    }

    pub fn covers(&self, other: &Self) -> bool {
        other.iter().all(|(name, amount)| amount <= self.get(name))
    }

    fn combine(&mut self, other: &Self, rule: impl Fn(u64, u64) -> u64) {
        for (name, amount) in other.iter() {
            match self.0.iter_mut().find(|own| *own.0 == *name) {
                Some(own) => own.1 = rule(own.1, amount),
                None => self.0.push((name.into(), rule(0, amount))),
            }
        }
    }

    /// The amounts of the resources that `these` has, as people write them.
    pub fn written(&self, these: &Self) -> BTreeMap<String, String> {
        let write = |name: &str, amount: u64| {
            let is_bytes = ["memory", "storage", "hugepages"].iter().any(|word| name.contains(word));
            match (amount / 1000, amount % 1000) {
                (bytes, _) if is_bytes && bytes.is_multiple_of(1 << 30) => format!("{}Gi", bytes >> 30),
                (bytes, _) if is_bytes => format!("{}Mi", bytes >> 20),
                (whole, 0) => whole.to_string(),
                _ => format!("{amount}m"),
            }
        };
        these.iter().map(|(name, _)| (name.into(), write(name, self.get(name)))).collect()
    }
}

impl<'a> FromIterator<(&'a str, u64)> for Amounts {
    /// A quota can name one resource in two ways, and then the lower amount counts.
    fn from_iter<I: IntoIterator<Item = (&'a str, u64)>>(all: I) -> Self {
        let mut all: Vec<(Box<str>, u64)> = all.into_iter().map(|(name, amount)| (name.into(), amount)).collect();
        all.sort();
        all.dedup_by(|later, earlier| later.0 == earlier.0);
        Self(all)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_counts_its_sidecars_and_the_largest_of_its_init_containers() {
        let pod = "
initContainers:
- {name: sidecar, restartPolicy: Always, resources: {requests: {cpu: 500m}}}
- {name: first, resources: {requests: {cpu: 1, memory: 8Gi}}}
containers:
- {name: runner, resources: {requests: {cpu: 2}, limits: {memory: 1536Mi, nvidia.com/gpu: 1}}}";
        let amounts = Amounts::of_pod(&serde_saphyr::from_str(pod).unwrap());
        assert_eq!(
            format!("{:?}", amounts.written(&amounts)).replace('"', ""),
            "{cpu: 2500m, limits.memory: 1536Mi, limits.nvidia.com/gpu: 1, memory: 8Gi, nvidia.com/gpu: 1, pods: 1}"
        );
        let names =
            ["count/pods", "requests.cpu", "count/secrets", "requests.storage", "services"].map(Amounts::resource);
        assert_eq!(names, [Some("pods"), Some("cpu"), None, None, None]);
    }
}
