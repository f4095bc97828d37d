//! The ways in which the simulators can misbehave.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, clap::ValueEnum)]
pub enum Fault {
    /// Everything answers 503
    Outage,
    /// The REST API answers 503, while runners that are registered carry on
    ApiOutage,
    /// The hourly quota `core` is used up
    RateLimit,
    /// The hourly quota for registering just-in-time runners is used up
    RegistrationRateLimit,
    /// The REST API answers 429 with Retry-After
    SecondaryRateLimit,
    /// The REST API takes 2 s to answer
    Latency,
    /// New tokens last 8 s
    ShortTokens,
    /// A new installation token is refused for its first 2 s
    ColdTokens,
    /// GitHub's clock is 20 minutes ahead
    ClockSkew,
    /// Jobs are assigned, but their runners do not hear of it
    HeldDispatch,
    /// The job of a runner that falls silent is given up after 3 s, not 9.5 minutes
    ShortLocks,
    /// A runner is deleted in the instant that its job ends
    HastyDeregistration,
    /// The App is not installed
    Uninstalled,
    /// The credential may not manage runners
    NoPermission,
    /// The App may read runs, and not re-run their jobs
    ReadOnlyActions,
    /// The credential may not read runs or jobs
    NoActionsPermission,
    /// The credential sees no repository, as an App with only an organization's permissions does
    NoRepositories,
    /// A just-in-time runner is made, but the call answers 502
    LostAnswers,
    /// The REST API redirects to another host
    MovedAway,
    /// There is no endpoint for runner versions, as on Enterprise Server
    NoDeprecations,
    /// A scale set's statistics count two jobs too many
    WrongStatistics,
    /// A scale set must acquire its jobs, and keeps only its first label, as on Enterprise Server before 3.21
    OldEnterpriseServer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SlackFault {
    Outage,
    InternalError,
    /// 429, with a `Retry-After` of 2 s.
    RateLimit,
}
