//! A steady stream of jobs under faults chosen and timed by a seed. `make chaos` runs it long.

mod faults;
mod nodes;
mod pools;
mod verdict;

use std::{
    cell::Cell,
    collections::BTreeMap,
    panic::AssertUnwindSafe,
    time::{Duration, Instant},
};

use fastrand::Rng;
use futures::FutureExt;
use tokio::time::sleep;

use self::{
    faults::{Injector, Mischief},
    verdict::Interruptions,
};
use crate::support::*;

const STALL: Duration = Duration::from_mins(4);

#[test]
fn chaos() {
    let (jobs, faults, seed) =
        (setting("CHAOS_JOBS", 48) as usize, setting("CHAOS_FAULTS", 15) as usize, setting("CHAOS_SEED", 1));
    scenario_heavy("chaos", async |s| {
        s.dispatch_at_once(false).await;
        let pools = pools::create(s, &std::env::var("CHAOS_ONLY").unwrap_or_default()).await;
        let (injector, mut random) = (Injector::new(s, &pools).await, Rng::with_seed(seed));
        let (began, queued, dealt, misfires) = (Instant::now(), Cell::new(0), Cell::new(0), Cell::new(0));
        let deck = injector.deck(faults, &mut random);
        let mut due: Vec<usize> = (0..faults).map(|_| random.usize(..jobs)).collect();
        due.sort();

        let mut feeder = random.fork();
        let feed = async {
            let (mut depth, mut progress) = (0, vec![Instant::now(); pools.len()]);
            // It goes on until the last fault, so that none falls on idle pools.
            while queued.get() < jobs || dealt.get() < faults {
                // The backlog comes and goes, so pods are met both idle and busy.
                if feeder.u8(..10) == 0 || depth == 0 {
                    depth = [1, 2, 4, 6][feeder.usize(..4)];
                }
                let waiting: Vec<String> = s.order(Order::QueuedLabels).await;
                for (pool, progress) in pools.iter().zip(&mut progress) {
                    let waiting = waiting.iter().filter(|label| **label == pool.label()).count();
                    for _ in waiting..pools::backlog(pool, depth) {
                        pools::queue_a_job(pool, &mut feeder).await;
                        queued.set(queued.get() + 1);
                        *progress = Instant::now();
                    }
                    assert!(progress.elapsed() < STALL, "no job has been taken for minutes:\n{}", pool.view().await);
                }
                sleep(Duration::from_millis(700)).await;
            }
        };
        // A node is away for a minute, in which the other faults go on.
        let meddle = async |of_nodes: bool, mut random: Rng| {
            for (due, mischief) in due.iter().zip(&deck).filter(|(_, it)| it.takes_a_node_away() == of_nodes) {
                while queued.get() < *due {
                    sleep(Duration::from_millis(50)).await;
                }
                let mut dice = random.fork();
                sleep(Duration::from_millis(dice.u64(..700))).await;
                // A fault that goes wrong fails the soak only at its end, so that an hour's run still gives a verdict.
                let outcome = AssertUnwindSafe(injector.inflict(*mischief, &mut dice)).catch_unwind().await;
                misfires.set(misfires.get() + usize::from(outcome.is_err()));
                dealt.set(dealt.get() + 1);
                if dealt.get() % 20 == 0 {
                    println!("{:4} s: {} jobs, {} faults", began.elapsed().as_secs(), queued.get(), dealt.get());
                }
            }
        };
        let mut interruptions = Interruptions::default();
        let gather = async {
            loop {
                sleep(Duration::from_mins(5)).await;
                interruptions.gather(&pools).await;
            }
        };
        tokio::select! {
            _ = futures::future::join3(feed, meddle(false, random.fork()), meddle(true, random.fork())) => {}
            () = gather => {}
        }

        let mut tally = BTreeMap::<Mischief, usize>::new();
        deck.iter().for_each(|mischief| *tally.entry(*mischief).or_default() += 1);
        println!("\nseed {seed}, {} s, {faults} faults: {tally:?}\n", began.elapsed().as_secs());
        verdict::check(s, &pools, &injector.end().await, interruptions).await;
        assert_eq!(misfires.get(), 0, "some faults could not be inflicted");
    });
}
