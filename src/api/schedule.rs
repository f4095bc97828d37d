//! Windows of time in which a pool keeps another number of runners warm.

use croner::{
    Cron,
    parser::{CronParser, FixedTimeRule, Seconds, Year},
};
use jiff::{Timestamp, tz::TimeZone};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{GoDuration, Time, review::Review};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Schedule {
    /// A name, which the status shows while this schedule sets the pool's size.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
    /// When the period begins, as five cron fields, such as `0 8 * * MON-FRI`.
    #[schemars(length(max = 100))]
    pub start: String,
    /// When the period ends, as five cron fields, such as `0 18 * * MON-FRI`.
    #[schemars(length(max = 100))]
    pub end: String,
    /// The time zone of `start` and `end`, such as `Europe/Berlin`. Defaults to UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub time_zone: Option<String>,
    /// How many idle runners to keep warm during the period.
    #[schemars(range(min = 0, max = 10000))]
    pub replicas: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window {
    pub open: bool,
    pub changes_at: Time,
}

impl Schedule {
    /// The window is open if the last start is later than the last end. The error names the invalid field.
    pub fn window(&self, now: Time) -> Result<Window, (&'static str, String)> {
        let zone = zone(self.time_zone.as_deref().unwrap_or("UTC")).map_err(|why| ("timeZone", why))?;
        let [started, starts] = around(&self.start, &zone, now).map_err(|why| ("start", why))?;
        let [ended, ends] = around(&self.end, &zone, now).map_err(|why| ("end", why))?;
        Ok(Window { open: started > ended, changes_at: starts.min(ends) })
    }

    pub(super) fn check(&self, index: usize, review: &mut Review) {
        // Any instant will do, since a pattern has no year.
        let fault = match self.window(Time::UNIX_EPOCH) {
            Ok(_) if self.start.trim() == self.end.trim() => Some(("end", "is the same as start; change one".into())),
            outcome => outcome.err(),
        };
        fault.into_iter().for_each(|(field, why)| review.refuse(format!("spec.schedules[{index}].{field}"), why));
    }
}

pub fn zone(name: &str) -> Result<TimeZone, String> {
    TimeZone::get(name.trim())
        .map_err(|_| format!("{:?} is not a time zone; write one such as Europe/Berlin", name.trim()))
}

/// Checks a CronJob's schedule. The API server's own parser may still reject it.
pub(super) fn check_cron(pattern: &str) -> Result<(), String> {
    let is_interval =
        pattern.trim().strip_prefix("@every ").is_some_and(|length| GoDuration::try_from(length.to_owned()).is_ok());
    if is_interval { Ok(()) } else { around(pattern, &TimeZone::UTC, Time::UNIX_EPOCH).map(drop) }
}

/// Returns the pattern's last occurrence up to `now`, and its first occurrence after `now`.
fn around(pattern: &str, zone: &TimeZone, now: Time) -> Result<[Time; 2], String> {
    // A time that daylight saving skips occurs just after the change, and a time that it repeats occurs once.
    let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed);
    let cron: Cron = (parser.fixed_time_rule(FixedTimeRule::NoWildcard).build().parse(pattern.trim()))
        .map_err(|error| format!("{error}; write five cron fields, as in 0 8 * * MON-FRI"))?;
    let find = || {
        // The calendar repeats every 28 years, whereas a search for a day that never comes goes on for thousands.
        let days = (0..28 * 366).filter_map(|day| Timestamp::from_second(day * 86_400).ok());
        let dates: Vec<&str> = pattern.split_whitespace().skip(2).collect();
        if let Ok(daily) = format!("0 0 {}", dates.join(" ")).parse::<Cron>() {
            days.into_iter()
                .find(|day| daily.is_time_matching(&day.to_zoned_datetime(TimeZone::UTC)).unwrap_or(true))?;
        }
        let now = Timestamp::from_second(now.timestamp()).ok()?.to_zoned_datetime(zone.clone());
        let both = [cron.find_previous_occurrence(&now, true), cron.find_next_occurrence(&now, false)];
        let [last, next] = both.map(|at| Time::from_timestamp(at.ok()?.timestamp().as_second(), 0));
        Some([last?, next?])
    };
    find().ok_or("never comes; check the date".into())
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;

    use super::*;

    fn berlin(start: &str, end: &str) -> Schedule {
        let time_zone = Some("europe/berlin".into());
        Schedule { name: "day".into(), start: start.into(), end: end.into(), time_zone, replicas: 1 }
    }

    /// The UTC times at which the window opens and closes, found by checking each minute of a day.
    fn changes(schedule: &Schedule, day: &str) -> String {
        let midnight: Time = format!("{day}T00:00:00Z").parse().unwrap();
        let window = |minute| schedule.window(midnight + TimeDelta::minutes(minute)).unwrap();
        let flips = (-60..22 * 60).filter(|minute| window(*minute).open != window(minute - 1).open);
        let describe = |minute| {
            let at = window(minute - 1).changes_at;
            assert_eq!(at, midnight + TimeDelta::minutes(minute), "the wake-up is at the change");
            format!("{}{}", if window(minute).open { '+' } else { '-' }, &at.to_rfc3339()[11..16])
        };
        flips.map(describe).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn follows_the_wall_clock_across_daylight_saving() {
        for (start, end, day, expected) in [
            ("0 8 * * *", "0 18 * * *", "2027-03-27", "+07:00 -17:00"),
            ("0 8 * * *", "0 18 * * *", "2027-03-28", "+06:00 -16:00"),
            ("0 8 * * mon-fri", "0 18 * * *", "2027-03-28", ""),
            ("0 22 * * *", "0 6 * * *", "2027-10-31", "-05:00 +21:00"),
            // 02:30 does not come on the first of these days, and comes twice on the second.
            ("30 2 * * *", "0 4 * * *", "2027-03-28", "+01:00 -02:00"),
            ("0 1 * * *", "30 2 * * *", "2027-10-31", "+23:00 -00:30"),
        ] {
            assert_eq!(changes(&berlin(start, end), day), expected, "{start} to {end} on {day}");
        }
    }

    /// An input has the start, the end, the time zone and the present time on a line each.
    #[test]
    fn fuzz_schedules() {
        fuzz::each_input("schedules", |bytes| {
            let text = String::from_utf8_lossy(bytes);
            let [start, end, zone, now] = text.lines().collect::<Vec<_>>()[..] else { return false };
            let Ok(now) = now.parse::<u32>().map(|it| Time::UNIX_EPOCH + TimeDelta::seconds(it.into())) else {
                return false;
            };
            // The CRD refuses longer ones.
            let schedule = Schedule { time_zone: Some(zone.into()), ..berlin(start, end) };
            if start.len().max(end.len()) > 100
                || check_cron(start).and(schedule.window(Time::UNIX_EPOCH).map_err(|it| it.1)).is_err()
            {
                return false;
            }
            let window = schedule.window(now).expect("a schedule that is admitted always has a window");
            assert!(window.changes_at > now, "{window:?} at {now}");
            assert_eq!(schedule.window(window.changes_at - TimeDelta::seconds(1)), Ok(window), "at {now}");
            true
        });
    }

    #[test]
    fn names_the_field_that_is_wrong() {
        let nowhere = Schedule { time_zone: Some("Mars/Olympus".into()), ..berlin("0 8 * * *", "0 9 * * *") };
        for (schedule, field) in [
            (nowhere, "timeZone"),
            (berlin("0 0 8 * * *", "0 9 * * *"), "start"),
            (berlin("0 8 * * *", "0 0 30 2 *"), "end"),
        ] {
            assert_eq!(schedule.window(Time::UNIX_EPOCH).unwrap_err().0, field);
        }
    }
}
