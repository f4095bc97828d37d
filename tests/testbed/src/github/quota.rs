//! The REST API's hourly quotas, and the headers that tell of them.

use chrono::TimeDelta;

use super::{
    wire::{Reply, Request},
    world::{Time, World},
};
use crate::control::{AccountId, Fault};

const HOUR: TimeDelta = TimeDelta::hours(1);

/// One of the quotas that each account has.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Resource {
    name: &'static str,
    limit: u32,
    drained_by: Fault,
}

pub struct Usage {
    calls: u32,
    resets_at: Time,
}

impl Resource {
    pub const CORE: Self = Self { name: "core", limit: 5000, drained_by: Fault::RateLimit };
    const REGISTRATION: Self =
        Self { name: "actions_runner_registration", limit: 10_000, drained_by: Fault::RegistrationRateLimit };
    /// That of the caller's address, which others behind the same NAT have spent.
    const ANONYMOUS: Self = Self { limit: 60, ..Self::CORE };

    pub fn of(request: &Request) -> Self {
        if request.path.ends_with("/generate-jitconfig") { Self::REGISTRATION } else { Self::CORE }
    }

    pub fn charge(self, world: &mut World, account: AccountId) -> Result<(), Reply> {
        let drained = world.suffers(self.drained_by, Some(account));
        let usage = self.usage(world, account);
        if drained || usage.calls >= self.limit {
            return Err(Reply::error(403, &format!("API rate limit exceeded for installation ID {}.", account.0)));
        }
        usage.calls += 1;
        Ok(())
    }

    pub fn refund(self, world: &mut World, account: AccountId) {
        let usage = self.usage(world, account);
        usage.calls = usage.calls.saturating_sub(1);
    }

    pub fn spend(self, world: &mut World, account: AccountId, leaving: u32) {
        *self.usage(world, account) =
            Usage { calls: self.limit.saturating_sub(leaving), resets_at: crate::now() + HOUR };
    }

    pub fn describe(self, world: &mut World, account: AccountId, reply: Reply) -> Reply {
        let (used, reset) = match world.suffers_until(self.drained_by, Some(account)) {
            Some(until) => (self.limit, until.min(crate::now() + HOUR) + TimeDelta::seconds(1)),
            None => (self.usage(world, account).calls, self.usage(world, account).resets_at),
        };
        self.with_headers(reply, used, reset + world.skew(Some(account)))
    }

    /// GitHub counts a call whose credential it rejects as one with none.
    pub fn describe_anonymous(reply: Reply, now: Time) -> Reply {
        Self::ANONYMOUS.with_headers(reply, Self::ANONYMOUS.limit, now + HOUR)
    }

    fn with_headers(self, reply: Reply, used: u32, reset: Time) -> Reply {
        reply
            .with("x-ratelimit-limit", self.limit)
            .with("x-ratelimit-used", used)
            .with("x-ratelimit-remaining", self.limit - used)
            .with("x-ratelimit-reset", reset.timestamp())
            .with("x-ratelimit-resource", self.name)
    }

    fn usage(self, world: &mut World, account: AccountId) -> &mut Usage {
        let unused = || Usage { calls: 0, resets_at: crate::now() + HOUR };
        let usage = world.usage.entry((account, self)).or_insert_with(unused);
        if usage.resets_at <= crate::now() {
            *usage = unused();
        }
        usage
    }
}
