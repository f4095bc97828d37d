//! Reads a trace: a CSV file with a job on each line.

use anyhow::{Context, ensure};
use paddock_core::{
    forecast::seconds,
    simulation::{Arrival, DAY},
};
use paddock_protocol::text::one_line;

const COLUMNS: [&str; 2] = ["arrival_unix_s", "duration_s"];
/// The replay goes through each minute.
const MOST_DAYS: f64 = 800.0;
/// A larger time is most likely in milliseconds.
const LATEST: f64 = 1e10;
/// GitHub ends a workflow run after this time.
const LONGEST_JOB: f64 = 35.0 * DAY;

/// With a heading, the columns may be in any order and among others. The earliest job comes first in the result.
pub fn parse(text: &str) -> anyhow::Result<Vec<Arrival>> {
    // Spreadsheets in many countries put semicolons between the fields, and then write a decimal comma.
    let last_line = text.trim_end().lines().next_back().unwrap_or_default();
    let delimiter = [b';', b'\t'].into_iter().find(|it| last_line.as_bytes().contains(it)).unwrap_or(b',');
    let mut reader = csv::ReaderBuilder::new();
    reader.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All).comment(Some(b'#'));
    let (mut columns, mut jobs) = ([0, 1], Vec::new());
    for record in reader.from_reader(text.as_bytes()).into_records() {
        let record = record?;
        let place = |name: &str| record.iter().position(|field| field.eq_ignore_ascii_case(name));
        if let [Some(arrival), Some(duration)] = COLUMNS.map(place) {
            columns = [arrival, duration];
        } else if !record.as_slice().is_empty() {
            let [arrival, duration] = columns.map(|column| record.get(column).unwrap_or_default());
            let line = record.position().map_or(0, csv::Position::line);
            jobs.push(job(arrival, duration).with_context(|| format!("line {line}"))?);
        }
    }
    jobs.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (first, last) = jobs.first().zip(jobs.last()).context("it has no jobs")?;
    let days = (last.0 - first.0) / DAY;
    ensure!(days <= MOST_DAYS, "its jobs span {days:.0} days; check its times, or cut it to {MOST_DAYS} days");
    Ok(jobs)
}

fn job(arrival: &str, duration: &str) -> anyhow::Result<Arrival> {
    let number = |text: &str, most: f64| text.replace(',', ".").parse().ok().filter(|it| (0.0..most).contains(it));
    let time = number(arrival, LATEST).or_else(|| arrival.parse().ok().map(seconds));
    let time = time.with_context(|| {
        let cure = format!(
            "write seconds since 1970, not milliseconds, or a time like 2026-01-31T09:00:00Z; a heading must say {}",
            COLUMNS.join(",")
        );
        format!("{:?} is not a time of arrival; {cure}", one_line(arrival, 60))
    })?;
    let length = number(duration, LONGEST_JOB).with_context(|| {
        format!(
            "{:?} is not a duration; write for how many seconds the job ran, in the second column",
            one_line(duration, 60)
        )
    })?;
    Ok(Arrival(time, length))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_files_as_people_write_them_and_names_a_bad_line() {
        for text in [
            "arrival_unix_s,duration_s\n1,2\n3.5,4\n",
            "3.5,4\r\n\r\n 1 , 2 \r\n,\r\n",
            "arrival_unix_s;duration_s\n1970-01-01T00:00:01Z;2\n3,5;4\n",
            "# Exported today\nname,Duration_S,arrival_unix_s\n\"a, b\",\"2\",1\nc,4,3.5",
        ] {
            assert_eq!(parse(text).unwrap(), [Arrival(1.0, 2.0), Arrival(3.5, 4.0)], "{text}");
        }
        for (text, words) in [
            ("1,2\n3,NaN", "line 2: \"NaN\" is not a duration"),
            ("1767225600000,2", "not milliseconds"),
            ("60,1767225600", "is not a duration"),
            ("arrival_unix_s,duration_s", "no jobs"),
            ("0,1\n1767225600,1", "span 20454 days"),
        ] {
            assert!(format!("{:#}", parse(text).unwrap_err()).contains(words), "{text}");
        }
    }
}
