//! Whether memory stays flat.

use crate::{
    fleet::Fleet,
    meters::Controllers,
    support::{Scenario, report},
};

const POOLS: usize = 5;
const ROUNDS: usize = 10;
pub const JOBS_A_ROUND: usize = 1000;

/// The controller's heap and stacks in MiB, after each round.
pub async fn measure(s: &Scenario) -> Vec<f64> {
    let (mut fleet, controllers, mut readings) = (Fleet::new(s), Controllers::find(s).await, Vec::new());
    fleet.grow(POOLS, 10 * POOLS).await;
    for round in 1..=ROUNDS {
        for pool in 0..POOLS {
            fleet.queue(pool, "true", (JOBS_A_ROUND / POOLS) as u32).await;
        }
        fleet.until("the jobs are done", |now| now.passed == round * JOBS_A_ROUND).await;
        let reading = controllers.data_mib();
        report(&format!("heap and stacks after {} jobs", round * JOBS_A_ROUND), &format!("{reading:.1} MiB"));
        readings.push(reading);
    }
    readings
}

/// Whether the second half stays within 1 MiB of the first, which a leak of 200 bytes a job would break.
pub fn is_flat(readings: &[f64]) -> bool {
    let highest = |half: &[f64]| half.iter().copied().fold(0.0, f64::max);
    let (first, second) = readings.split_at(readings.len() / 2);
    highest(second) <= highest(first) + 1.0
}
