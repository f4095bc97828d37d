//! Rate limits the calls that one pod can cause the controller to make. The pod's owner may be a tenant
//! who holds the agent's secret, and the rate limit at GitHub may be shared with other tenants.

use std::time::Duration;

use paddock_core::pod::RunnerPod;
use paddock_runtime::{KeyedMutex, RateLimiter};

pub struct PodRateLimiter {
    /// A pod's calls are made one at a time, because each is charged only afterwards.
    locks: KeyedMutex,
    answers: RateLimiter<String>,
    failures: RateLimiter<String>,
}

impl Default for PodRateLimiter {
    /// An agent needs one successful call to register and one to retire, or one every 90 s while its runner is busy.
    fn default() -> Self {
        Self::with_burst(3)
    }
}

impl PodRateLimiter {
    /// Allows each pod this many successful calls at once, and then one a minute.
    pub fn with_burst(answers: u32) -> Self {
        Self {
            locks: KeyedMutex::default(),
            answers: RateLimiter::new(answers, Duration::from_mins(1)),
            failures: RateLimiter::new(answers + 42, Duration::from_secs(4)),
        }
    }

    /// Returns `None`, with no call, if the pod has asked too often.
    pub async fn call<T, E>(&self, pod: &RunnerPod, call: impl Future<Output = Result<T, E>>) -> Option<Result<T, E>> {
        let _guard = self.locks.lock(&pod.uid).await;
        if !self.answers.allows(&pod.uid) || !self.failures.allows(&pod.uid) {
            return None;
        }
        // A caller that disconnects cancels the call, so every call is charged as a failure in advance.
        self.failures.charge(&pod.uid);
        Some(call.await.inspect(|_| self.answers.charge(&pod.uid)))
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_pod_gets_three_answers_and_then_one_a_minute() {
        let limiter = PodRateLimiter::default();
        let calls = async |uid: &str, outcome: Result<(), ()>| {
            let pod = RunnerPod { uid: uid.into(), ..RunnerPod::default() };
            let slow = || async move { (tokio::task::yield_now().await, outcome).1 };
            join_all((0..100).map(|_| limiter.call(&pod, slow()))).await.into_iter().flatten().count()
        };
        assert_eq!([calls("a", Ok(())).await, calls("b", Ok(())).await, calls("c", Err(())).await], [3, 3, 45]);
        tokio::time::advance(Duration::from_mins(1)).await;
        assert_eq!([calls("a", Ok(())).await, calls("c", Err(())).await], [1, 15]);
    }
}
