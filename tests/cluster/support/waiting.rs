//! Waits for a condition, with a deadline.

use std::{
    ops::RangeInclusive,
    time::{Duration, Instant},
};

/// Generous, because a loaded machine is no fault. Times that matter are measured and reported.
pub const DEADLINE: Duration = Duration::from_secs(120);
const POLL: RangeInclusive<Duration> = Duration::from_millis(200)..=Duration::from_secs(1);

/// Repeats `look` until it gives `Ok`. Its last `Err` explains a missed deadline.
pub async fn eventually<T>(what: &str, mut look: impl AsyncFnMut() -> Result<T, String>) -> T {
    let deadline = Instant::now() + deadline();
    loop {
        let began = Instant::now();
        match look().await {
            Ok(found) => return found,
            Err(seen) => assert!(Instant::now() < deadline, "gave up waiting until {what}; last saw:\n{seen}"),
        }
        // A look that runs kubectl is costly, and repeating it at once would slow what it waits for.
        tokio::time::sleep((began.elapsed() * 4).clamp(*POLL.start(), *POLL.end())).await;
    }
}

/// `SCENARIO_DEADLINE` shortens the wait, in seconds, when a scenario is expected to fail.
fn deadline() -> Duration {
    std::env::var("SCENARIO_DEADLINE").map_or(DEADLINE, |seconds| Duration::from_secs(seconds.parse().unwrap()))
}
