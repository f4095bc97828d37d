//! Puts an allocation into the terms of a pool's status and of a RunnerQuota's.

use std::{cmp::Reverse, collections::BTreeMap};

use paddock_api::{
    Amounts,
    amounts::PODS,
    quota::{NamespaceUse, PoolShare, RunnerQuotaStatus},
};

use super::{
    allocation::{Claim, Grant, Limit},
    ledger::Ledger,
};

const HOLDERS_NAMED: usize = 3;

/// What a pool's quotas leave for it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Share {
    pub status: PoolShare,
    /// The most pods that it may have, with any spare room.
    pub cap: u32,
    /// The most jobs that it should be given.
    pub capacity: u32,
    /// Whether the quota is too small for one pod, whoever else leaves.
    pub never_fits: bool,
}

/// Returns each claim's share, which is `None` if no limit covers it.
pub fn shares(limits: &[Limit], claims: &[Claim], grants: &[Grant]) -> Vec<Option<Share>> {
    let mut holders = BTreeMap::new();
    let share = |(claim, grant): (&Claim, &Grant)| {
        let limit = limits.get(grant.tightest).filter(|_| !claim.limits.is_empty())?;
        let (pods, is_short) = (claim.running + grant.given.needed(), grant.given.needed() < claim.wanted.needed());
        let never_fits = is_short && Ledger::new(limit, &limit.hard).allowed(&claim.namespace, &claim.pod) == 0;
        let held_by = is_short.then(|| match never_fits {
            true => too_large(claim, limit),
            false => {
                holders.entry(grant.tightest).or_insert_with(|| held_by(grant.tightest, limit, claims, grants)).clone()
            }
        });
        let status = PoolShare { quota: limit.name.clone(), pods, held_by };
        Some(Share { status, cap: pods + grant.given.spare, capacity: grant.capacity, never_fits })
    };
    claims.iter().zip(grants).map(share).collect()
}

fn too_large(claim: &Claim, limit: &Limit) -> String {
    let needs: Vec<_> =
        claim.pod.written(&limit.hard).iter().map(|(name, amount)| format!("{name}: {amount}")).collect();
    format!(
        "it leaves no room for even one pod, which needs {}; raise it, or lower the pod's requests",
        needs.join(", ")
    )
}

fn held_by(index: usize, limit: &Limit, claims: &[Claim], grants: &[Grant]) -> String {
    let mut pods = BTreeMap::<&str, u32>::new();
    for (claim, grant) in claims.iter().zip(grants).filter(|(claim, _)| claim.limits.contains(&index)) {
        let holder = if limit.namespace.is_some() { &claim.name } else { &claim.namespace };
        *pods.entry(holder).or_default() += claim.running + grant.given.needed();
    }
    let mut pods: Vec<_> = pods.into_iter().filter(|(_, pods)| *pods > 0).collect();
    pods.sort_by_key(|(_, pods)| Reverse(*pods));
    let kind = if limit.namespace.is_some() { "pool" } else { "namespace" };
    let mut named: Vec<_> =
        pods.iter().take(HOLDERS_NAMED).map(|(name, pods)| format!("{pods} pods to {kind} {name}")).collect();
    named.extend(
        (pods.len() > HOLDERS_NAMED).then(|| format!("the rest to {} more {kind}s", pods.len() - HOLDERS_NAMED)),
    );
    if named.is_empty() { "its room to a namespace's guarantee".into() } else { named.join(", ") }
}

pub fn status(index: usize, limit: &Limit, claims: &[Claim], grants: &[Grant]) -> RunnerQuotaStatus {
    let (mut all, mut namespaces) = (Amounts::default(), BTreeMap::<&str, (Amounts, u32, u32)>::new());
    for (claim, grant) in claims.iter().zip(grants).filter(|(claim, _)| claim.limits.contains(&index)) {
        let (used, share, waiting) = namespaces.entry(&claim.namespace).or_default();
        [used, &mut all].into_iter().for_each(|sum| sum.add(&claim.present_use, 1));
        *share += claim.running + grant.given.needed();
        *waiting += claim.wanted.for_jobs - grant.given.for_jobs;
    }
    let mut shown = limit.hard.clone();
    shown.raise_to(&Amounts::from_iter([(PODS, 0)]));
    let is_active =
        |(_, (used, share, waiting)): &(&str, (Amounts, u32, u32))| used.get(PODS) > 0 || share + waiting > 0;
    let namespaces = namespaces.into_iter().filter(is_active).map(|(name, (used, share, waiting_jobs))| NamespaceUse {
        namespace: name.into(),
        weight: limit.share(name).weight,
        used: used.written(&shown),
        share,
        waiting_jobs,
    });
    let namespaces: Vec<_> = namespaces.collect();
    RunnerQuotaStatus {
        observed_generation: 0,
        hard: limit.hard.written(&limit.hard),
        used: all.written(&shown),
        waiting_jobs: namespaces.iter().map(|it| it.waiting_jobs).sum(),
        namespaces,
    }
}
