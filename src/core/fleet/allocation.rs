//! Divides the room under quotas among pools and tasks, by weighted dominant resource fairness.
//!
//! Running jobs keep what they have. The rest is given out one pod at a time, to whoever has least: first for waiting
//! jobs, and only then for anything else. The result does not depend on who has the room now, so the same demand always
//! gives the same shares. In a tie, jobs take turns, and an idle pod goes where the last job was.

use std::{cmp::Reverse, collections::BinaryHeap, iter::zip};

use paddock_api::{Amounts, Time};

use super::ledger::Ledger;
pub use super::ledger::{Limit, Share};

/// The pods that a pool wants beside its running jobs. Room goes to each kind in turn, across all pools.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Wanted {
    pub for_jobs: u32,
    /// The trial pod and held pods.
    pub kept: u32,
    pub idle: u32,
    /// Room for replacing a pod before the old one goes.
    pub spare: u32,
}

/// What a pool, or one pod of a task, has and wants.
#[derive(Clone, Debug, Default)]
pub struct Claim {
    pub namespace: String,
    pub name: String,
    /// The indexes of the limits that cover it.
    pub limits: Vec<usize>,
    /// The size of a new pod.
    pub pod: Amounts,
    pub running: u32,
    pub running_use: Amounts,
    /// The pods that run no job, and are not on their way out.
    pub others: u32,
    /// What all of its pods use, those that are being created or deleted included.
    pub present_use: Amounts,
    pub wanted: Wanted,
    /// When its latest job started, or since when a task has waited.
    pub last_job_at: Option<Time>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Grant {
    /// How much of each kind it gets.
    pub given: Wanted,
    /// How many pods it may create now. Room is given only once it is seen to be free.
    pub create: u32,
    /// How many jobs it could hold, or is next in line for, if more came.
    pub capacity: u32,
    /// The limit that leaves it the least room.
    pub tightest: usize,
}

impl Wanted {
    /// Leaves out the spare room.
    pub fn needed(self) -> u32 {
        self.for_jobs + self.kept + self.idle
    }
}

/// The lowest rank is served first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_borrowing: bool,
    /// The bits of a float that is not negative are ordered as the float is.
    share: u64,
    pods: u32,
    turn: i64,
    claim: usize,
}

#[derive(Clone)]
struct Allocator<'a> {
    claims: &'a [Claim],
    planned: Vec<Ledger<'a>>,
    present: Vec<Ledger<'a>>,
    grants: Vec<Grant>,
}

pub fn allocate(limits: &[Limit], claims: &[Claim]) -> Vec<Grant> {
    let mut all = Allocator {
        claims,
        planned: limits.iter().map(|limit| Ledger::new(limit, &limit.hard)).collect(),
        present: limits.iter().map(|limit| Ledger::new(limit, &limit.hard_now)).collect(),
        grants: vec![Grant::default(); claims.len()],
    };
    for (claim, &limit) in claims.iter().flat_map(|claim| claim.limits.iter().map(move |limit| (claim, limit))) {
        all.planned[limit].charge(&claim.namespace, &claim.running_use, 1);
        all.present[limit].charge(&claim.namespace, &claim.present_use, 1);
    }
    all.give(|it| &mut it.for_jobs, true);
    all.set_capacities();
    all.give(|it| &mut it.kept, false);
    all.give(|it| &mut it.idle, false);
    for (claim, grant) in claims.iter().zip(&mut all.grants) {
        let tightest = claim.limits.iter().min_by_key(|limit| all.planned[**limit].room(&claim.namespace, &claim.pod));
        grant.tightest = tightest.copied().unwrap_or_default();
    }
    all.give(|it| &mut it.spare, false);
    all.grants
}

fn room(ledgers: &[Ledger], claim: &Claim) -> u64 {
    claim.limits.iter().map(|limit| ledgers[*limit].room(&claim.namespace, &claim.pod)).min().unwrap_or(u64::MAX)
}

impl<'a> Allocator<'a> {
    fn rank(&self, index: usize, is_for_jobs: bool) -> Rank {
        let (claim, given) = (&self.claims[index], self.grants[index].given);
        let (ledgers, given) = (claim.limits.iter().map(|limit| &self.planned[*limit]), given.needed() + given.spare);
        Rank {
            is_borrowing: !ledgers.clone().any(|ledger| ledger.guarantees(&claim.namespace, &claim.pod)),
            share: ledgers.map(|ledger| ledger.dominant_share(&claim.namespace)).fold(0.0, f64::max).to_bits(),
            pods: claim.running + given,
            turn: claim
                .last_job_at
                .map_or(0, |at| if is_for_jobs { at.timestamp_millis() } else { -at.timestamp_millis() }),
            claim: index,
        }
    }

    fn give(&mut self, kind: fn(&mut Wanted) -> &mut u32, is_for_jobs: bool) {
        let claims = self.claims;
        let wanted = |index: usize| *kind(&mut claims[index].wanted.clone());
        // Pods are handed out one at a time only under the limits that cannot hold all that is wanted.
        let mut trial = self.clone();
        (0..claims.len()).for_each(|index| trial.grant(index, kind, wanted(index), true));
        let is_short: Vec<bool> =
            zip(&trial.planned, &trial.present).map(|(a, b)| a.is_exceeded() || b.is_exceeded()).collect();
        let mut queue = BinaryHeap::new();
        for index in (0..claims.len()).filter(|index| wanted(*index) > 0) {
            match claims[index].limits.iter().any(|limit| is_short[*limit]) {
                true => queue.push(Reverse(self.rank(index, is_for_jobs))),
                false => self.grant(index, kind, wanted(index), true),
            }
        }
        while let Some(Reverse(queued)) = queue.pop() {
            // A rank rises when another claim of the same namespace is served.
            let (index, claim, rank) = (queued.claim, &claims[queued.claim], self.rank(queued.claim, is_for_jobs));
            if rank != queued {
                queue.push(Reverse(rank));
            } else if room(&self.planned, claim) > 0 {
                self.grant(index, kind, 1, room(&self.present, claim) > 0);
                if *kind(&mut self.grants[index].given) < wanted(index) {
                    queue.push(Reverse(self.rank(index, is_for_jobs)));
                }
            } else if is_for_jobs && !rank.is_borrowing {
                self.save_up_for(claim);
            }
        }
    }

    fn grant(&mut self, index: usize, kind: fn(&mut Wanted) -> &mut u32, pods: u32, may_create: bool) {
        let (claim, grant) = (&self.claims[index], &mut self.grants[index]);
        let new = pods.min((grant.given.needed() + grant.given.spare + pods).saturating_sub(claim.others));
        *kind(&mut grant.given) += pods;
        grant.create += if may_create { new } else { 0 };
        for &limit in &claim.limits {
            self.planned[limit].charge(&claim.namespace, &claim.pod, pods);
            // A pod that must wait for others to go is charged too, so that no later claim takes its room first.
            self.present[limit].charge(&claim.namespace, &claim.pod, new);
        }
    }

    /// Smaller pods would otherwise take each bit of room as it comes free, and a guarantee would never be met.
    fn save_up_for(&mut self, claim: &Claim) {
        for &limit in &claim.limits {
            let ledger = &mut self.planned[limit];
            let (namespace, pod) = (&claim.namespace, &claim.pod);
            if ledger.guarantees(namespace, pod)
                && ledger.allowed(namespace, pod) > 0
                && ledger.room(namespace, pod) == 0
            {
                ledger.reserve(pod);
            }
        }
    }

    /// A pool that is told only of the jobs that fit must hear of one more if it has less than others, or it would
    /// never get its share of a full quota.
    fn set_capacities(&mut self) {
        let largest: Vec<f64> = self.planned.iter().map(Ledger::largest_share).collect();
        let pods: Vec<u32> =
            self.claims.iter().zip(&self.grants).map(|(claim, grant)| claim.running + grant.given.for_jobs).collect();
        let mut most_in_namespace = std::collections::BTreeMap::<&str, u32>::new();
        for (claim, pods) in self.claims.iter().zip(&pods) {
            most_in_namespace.entry(&claim.namespace).and_modify(|most| *most = (*most).max(*pods)).or_insert(*pods);
        }
        for (index, claim) in self.claims.iter().enumerate() {
            let (namespace, pod) = (claim.namespace.as_str(), &claim.pod);
            let is_next = |limit: &usize| {
                let ledger = &self.planned[*limit];
                let has_less = ledger.dominant_share(namespace) < largest[*limit] || ledger.guarantees(namespace, pod);
                ledger.room(namespace, pod) > 0 || has_less && ledger.allowed(namespace, pod) > 0
            };
            let is_next = claim.limits.iter().all(is_next)
                || pods[index] + 1 < most_in_namespace[namespace]
                || pods[index] == 0 && most_in_namespace[namespace] > 0;
            let more = room(&self.planned, claim).max(is_next.into());
            self.grants[index].capacity = pods[index].saturating_add(more.try_into().unwrap_or(u32::MAX));
        }
    }
}
