//! The start of a period, as a length back from now or as a date.

use std::str::FromStr;

use chrono::{NaiveDate, NaiveTime, TimeDelta};
use paddock_api::{GoDuration, Time};

#[derive(Clone, Copy, Debug)]
pub enum Since {
    Ago(TimeDelta),
    At(Time),
}

impl FromStr for Since {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let days = || Some(TimeDelta::days(text.strip_suffix('d')?.parse::<u16>().ok()?.into()));
        let length = || TimeDelta::from_std(GoDuration::try_from(text.to_owned()).ok()?.length()).ok();
        let date = || Some(text.parse::<NaiveDate>().ok()?.and_time(NaiveTime::MIN).and_utc());
        let since = days().or_else(length).map(Self::Ago).or_else(|| date().or(text.parse().ok()).map(Self::At));
        since.ok_or("write a length such as 30d or 12h, or a date such as 2026-01-31")
    }
}

impl Since {
    pub fn time(self, now: Time) -> Time {
        match self {
            Self::Ago(length) => now - length,
            Self::At(time) => time,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_lengths_dates_and_times() {
        let now = "2026-03-31T12:00:00Z".parse().unwrap();
        let read = |text: &str| text.parse::<Since>().map(|it| it.time(now).to_string()).ok();
        for (text, expected) in [
            ("30d", Some("2026-03-01 12:00:00 UTC")),
            ("1h30m", Some("2026-03-31 10:30:00 UTC")),
            (" 2026-01-31", Some("2026-01-31 00:00:00 UTC")),
            ("2026-01-31T10:00:00+02:00", Some("2026-01-31 08:00:00 UTC")),
            ("30", None),
            ("99999999999d", None),
        ] {
            assert_eq!(read(text).as_deref(), expected, "{text}");
        }
    }
}
