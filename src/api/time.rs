//! Paddock uses chrono's time type, and Kubernetes objects use jiff's. Only this module converts between them.

use chrono::{DateTime, SubsecRound, Utc};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1 as meta, jiff::Timestamp};

pub type Time = DateTime<Utc>;

pub fn from_kubernetes(time: &meta::Time) -> Time {
    DateTime::from_timestamp(time.0.as_second(), 0).unwrap_or_default()
}

/// Kubernetes keeps whole seconds, so anything finer would never compare equal once stored.
pub fn to_kubernetes(time: Time) -> meta::Time {
    meta::Time(Timestamp::from_second(time.timestamp()).unwrap_or_default())
}

pub fn to_kubernetes_micro(time: Time) -> meta::MicroTime {
    meta::MicroTime(Timestamp::from_microsecond(time.timestamp_micros()).unwrap_or_default())
}

pub fn rfc3339(time: Time) -> String {
    time.trunc_subsecs(0).to_rfc3339_opts(chrono::SecondsFormat::Secs, true)
}

/// How long from `now` until `then`; zero if that has passed.
pub fn until(then: Time, now: Time) -> std::time::Duration {
    (then - now).to_std().unwrap_or_default()
}
