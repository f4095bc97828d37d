//! The allocation's promises, over seeded fleets.

use std::collections::BTreeMap;

use fastrand::Rng;
use paddock_api::Amounts;

use super::allocation::*;

fn amounts(pods: u64, cpu: Option<u64>) -> Amounts {
    [("pods", pods * 1000)].into_iter().chain(cpu.map(|cpu| ("cpu", cpu * 1000))).collect()
}

fn claim(namespace: usize, cpu: u64, running: u32, others: u32, wanted: Wanted) -> Claim {
    let (pod, times) = (amounts(1, Some(cpu)), |count: u32| amounts(count.into(), Some(cpu * u64::from(count))));
    let (running_use, present_use) = (times(running), times(running + others));
    Claim {
        namespace: namespace.to_string(),
        limits: vec![0],
        pod,
        running,
        running_use,
        others,
        present_use,
        wanted,
        ..Claim::default()
    }
}

fn limit(hard: Amounts, shares: impl IntoIterator<Item = Share>) -> Limit {
    let shares = shares.into_iter().enumerate().map(|(index, share)| (index.to_string(), share)).collect();
    Limit { hard_now: hard.clone(), hard, shares, ..Limit::default() }
}

struct Fleet {
    limit: Limit,
    claims: Vec<Claim>,
    grants: Vec<Grant>,
}

/// With `is_uniform`, every pod has one size. The pods that exist fit under the limit.
fn fleet(seed: u64, is_uniform: bool) -> Fleet {
    let mut random = Rng::with_seed(seed);
    let (pods, tenants) = (random.u64(4..40), random.usize(1..6));
    let share = |random: &mut Rng| Share {
        weight: random.u32(1..4),
        nominal: if random.bool() { amounts(random.u64(..=pods / tenants as u64), None) } else { Amounts::default() },
        borrowing_limit: if random.u8(..4) == 0 { amounts(random.u64(..12), None) } else { Amounts::default() },
    };
    let limit = limit(
        amounts(pods, Some(random.u64(pods..pods * 4))),
        (0..tenants).map(|_| share(&mut random)).collect::<Vec<_>>(),
    );
    let (mut claims, mut used) = (Vec::new(), Amounts::default());
    for _ in 0..random.usize(1..10) {
        let wanted = Wanted {
            for_jobs: random.u32(..3) * random.u32(..9),
            kept: random.u32(..2),
            idle: random.u32(..5),
            spare: random.u32(..3),
        };
        let (tenant, cpu) = (random.usize(..tenants), if is_uniform { 1 } else { random.u64(1..9) });
        let mut new = claim(tenant, cpu, random.u32(..4), random.u32(..4), wanted);
        if limit.hard.iter().any(|(name, hard)| used.get(name) + new.present_use.get(name) > hard) {
            new = claim(tenant, cpu, 0, 0, wanted);
        }
        used.add(&new.present_use, 1);
        claims.push(new);
    }
    Fleet { grants: allocate(std::slice::from_ref(&limit), &claims), limit, claims }
}

impl Fleet {
    fn all(&self) -> impl Iterator<Item = (&Claim, &Grant)> + Clone {
        self.claims.iter().zip(&self.grants)
    }

    fn total(&self, of: impl Fn(&Claim, &Grant) -> (Amounts, u32)) -> Amounts {
        let mut total = Amounts::default();
        for (claim, grant) in self.all() {
            let (base, more) = of(claim, grant);
            total.add(&base, 1);
            total.add(&claim.pod, more);
        }
        total
    }

    /// The pods that each namespace has for jobs.
    fn for_jobs(&self) -> BTreeMap<&str, u64> {
        let mut all = BTreeMap::new();
        self.all().for_each(|(claim, grant)| {
            *all.entry(&*claim.namespace).or_default() += u64::from(claim.running + grant.given.for_jobs)
        });
        all
    }

    fn nominal(&self, namespace: &str) -> u64 {
        self.limit.share(namespace).nominal.get("pods") / 1000
    }

    fn most(&self, namespace: &str) -> u64 {
        self.limit
            .share(namespace)
            .borrowing_limit
            .listed("pods")
            .map_or(u64::MAX, |more| more / 1000 + self.nominal(namespace))
    }

    /// The claims that have a job waiting, and whose namespace's own limit is not the reason.
    fn unserved(&self) -> impl Iterator<Item = &Claim> {
        let waits = |(claim, grant): &(&Claim, &Grant)| {
            grant.given.for_jobs < claim.wanted.for_jobs
                && self.for_jobs()[&*claim.namespace] < self.most(&claim.namespace)
        };
        self.all().filter(waits).map(|it| it.0)
    }
}

fn each(is_uniform: bool, check: impl Fn(&Fleet) -> bool) {
    for seed in 0..3000 {
        let fleet = fleet(seed, is_uniform);
        assert!(check(&fleet), "seed {seed}: {:#?} {:#?}", fleet.limit, fleet.all().collect::<Vec<_>>());
    }
}

#[test]
fn giving_everything_at_once_where_it_fits_changes_no_grant() {
    each(false, |Fleet { limit, claims, grants }| {
        // This claim gets nothing, and makes every other be served one pod at a time.
        let too_large = claim(99, 1000, 0, 0, Wanted { for_jobs: 1, kept: 1, idle: 1, spare: 1 });
        allocate(std::slice::from_ref(limit), &[claims.clone(), vec![too_large]].concat())[..claims.len()] == **grants
    });
}

#[test]
fn neither_the_shares_nor_the_pods_that_may_be_created_pass_a_limit() {
    each(false, |fleet| {
        let planned = fleet.total(|claim, grant| (claim.running_use.clone(), grant.given.needed() + grant.given.spare));
        let present = fleet.total(|claim, grant| (claim.present_use.clone(), grant.create));
        let is_allowed = |(claim, grant): (&Claim, &Grant)| {
            grant.given.for_jobs == 0 || fleet.for_jobs()[&*claim.namespace] <= fleet.most(&claim.namespace)
        };
        fleet.limit.hard.iter().all(|(name, hard)| planned.get(name).max(present.get(name)) <= hard)
            && fleet.all().all(is_allowed)
    });
}

#[test]
fn nobody_borrows_while_a_job_waits_within_its_guarantee() {
    each(false, |fleet| {
        let fits = |claim: &Claim| fleet.limit.hard.iter().all(|(name, hard)| claim.pod.get(name) <= hard);
        let is_owed =
            |claim: &Claim| fits(claim) && fleet.for_jobs()[&*claim.namespace] < fleet.nominal(&claim.namespace);
        let borrows = |(claim, grant): (&Claim, &Grant)| {
            grant.given.for_jobs > 0 && fleet.for_jobs()[&*claim.namespace] > fleet.nominal(&claim.namespace)
        };
        !(fleet.unserved().any(is_owed) && fleet.all().any(borrows))
    });
}

#[test]
fn no_room_is_unused_or_idle_while_a_job_that_fits_waits() {
    for is_uniform in [true, false] {
        each(is_uniform, |fleet| {
            let used = fleet.total(|claim, grant| (claim.running_use.clone(), grant.given.for_jobs));
            let fits = |claim: &Claim| {
                fleet.limit.hard.iter().all(|(name, hard)| used.get(name) + claim.pod.get(name) <= hard)
            };
            // Room is saved up only for a larger pod that is within its guarantee.
            let saves_up =
                !is_uniform && fleet.unserved().any(|claim| !fits(claim) && fleet.nominal(&claim.namespace) > 0);
            saves_up || !fleet.unserved().any(fits)
        });
    }
}

#[test]
fn no_namespace_was_given_its_last_pod_while_one_with_less_for_its_weight_waits() {
    each(true, |fleet| {
        let (pods, weight) = (fleet.for_jobs(), |namespace: &str| u64::from(fleet.limit.share(namespace).weight));
        let served = fleet.all().filter(|it| it.1.given.for_jobs > 0).map(|it| &*it.0.namespace);
        let borrowers = served.filter(|namespace| pods[namespace] > fleet.nominal(namespace));
        fleet.unserved().all(|poor| {
            borrowers
                .clone()
                .all(|rich| (pods[rich] - 1) * weight(&poor.namespace) <= pods[&*poor.namespace] * weight(rich))
        })
    });
}

#[test]
fn once_the_pods_match_the_shares_the_shares_stay() {
    each(false, |fleet| {
        let settled = |(old, grant): (&Claim, &Grant)| {
            claim(
                old.namespace.parse().unwrap(),
                old.pod.get("cpu") / 1000,
                old.running,
                grant.given.needed(),
                old.wanted,
            )
        };
        let again = allocate(std::slice::from_ref(&fleet.limit), &fleet.all().map(settled).collect::<Vec<_>>());
        fleet.grants.iter().zip(&again).all(|(first, second)| first.given.needed() == second.given.needed())
    });
}

#[test]
fn backlogs_get_their_weights_and_a_team_that_has_less_hears_of_one_more_job() {
    let weights = [2, 1, 1].map(|weight| Share { weight, ..Share::default() });
    let (limits, backlog) = ([limit(amounts(20, None), weights)], Wanted { for_jobs: 50, ..Wanted::default() });
    let grants = allocate(&limits, &[0, 1, 2].map(|team| claim(team, 1, 0, 0, backlog)));
    assert_eq!(
        grants.iter().map(|it| (it.given.for_jobs, it.create, it.capacity)).collect::<Vec<_>>(),
        [(10, 10, 10), (5, 5, 5), (5, 5, 5)]
    );

    let grants = allocate(&limits, &[claim(0, 1, 20, 0, backlog), claim(1, 1, 0, 0, Wanted::default())]);
    assert_eq!([grants[0].capacity, grants[1].capacity], [20, 1]);
}

#[test]
fn with_room_for_one_pod_jobs_take_turns_and_the_idle_pod_stays_where_the_last_job_was() {
    let limits = [limit(amounts(1, None), [])];
    for (wanted, expected) in
        [(Wanted { for_jobs: 9, ..Wanted::default() }, [0, 1, 2, 0]), (Wanted { idle: 1, ..Wanted::default() }, [0; 4])]
    {
        let mut claims = [0, 1, 2].map(|team| claim(team, 1, 0, 0, wanted));
        let served = [1, 2, 3, 4].map(|second| {
            let next = allocate(&limits, &claims).iter().position(|grant| grant.create == 1).unwrap();
            claims[next].last_job_at = paddock_api::Time::from_timestamp(second, 0);
            next
        });
        assert_eq!(served, expected);
    }
}
