//! A pool at zero finds a job that no delivery has told it of.

use std::time::Instant;

use crate::support::*;

#[test]
fn a_job_that_no_webhook_announces_wakes_a_pool_at_zero() {
    scenario("unannounced", async |s| {
        let pool = s.warm_pool("replicas: 0").await;
        let queued = Instant::now();
        let job = pool.queue("true", 1).await[0];
        assert_eq!(pool.ended(job).await.conclusion, Some(Conclusion::Success));
        measured("from a job that nothing announces to its end, in a pool at zero", queued);
        pool.settled().await;
    });
}

#[test]
fn so_does_one_whose_delivery_was_lost() {
    scenario("undelivered", async |s| {
        let pool = s.warm_pool("replicas: 0").await;
        // The webhook is on, and the simulator sends it only another pool's jobs.
        deliveries::subscribe(s, &Pool::new(s, "other"), false).await;
        let job = pool.queue("true", 1).await[0];
        assert_eq!(pool.ended(job).await.conclusion, Some(Conclusion::Success));
        pool.settled().await;
    });
}
