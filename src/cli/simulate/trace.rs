//! Reads a trace: a CSV file with a job on each line.

use anyhow::{Context, ensure};
use paddock_core::simulation::{Arrival, DAY};
use paddock_protocol::text::one_line;

const COLUMNS: [&str; 2] = ["arrival_unix_s", "duration_s"];
/// The replay goes through each minute.
const MOST_DAYS: f64 = 800.0;
/// A larger time is most likely in milliseconds.
const LATEST: f64 = 1e10;

/// With a heading, the columns may be in any order and among others. The earliest job comes first in the result.
pub fn parse(text: &str) -> anyhow::Result<Vec<Arrival>> {
    let mut reader = csv::ReaderBuilder::new();
    reader.has_headers(false).flexible(true).trim(csv::Trim::All).comment(Some(b'#'));
    let (mut columns, mut jobs) = ([0, 1], Vec::new());
    for record in reader.from_reader(text.as_bytes()).into_records() {
        let record = record?;
        let place = |name: &str| record.iter().position(|field| field.eq_ignore_ascii_case(name));
        if let [Some(arrival), Some(duration)] = COLUMNS.map(place) {
            columns = [arrival, duration];
        } else if !record.as_slice().is_empty() {
            let number = |column: usize| record.get(column)?.parse().ok().filter(|it| (0.0..LATEST).contains(it));
            let (arrival, duration) = number(columns[0]).zip(number(columns[1])).with_context(|| {
                let (line, text) =
                    (record.position().map_or(0, csv::Position::line), Vec::from_iter(&record).join(","));
                let cure = "write two numbers of seconds with a comma between, such as 1767225600,95";
                format!("line {line}: {:?} is not {}; {cure}", one_line(&text, 80), COLUMNS.join(","))
            })?;
            jobs.push(Arrival(arrival, duration));
        }
    }
    jobs.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (first, last) = jobs.first().zip(jobs.last()).context("it has no jobs")?;
    let days = (last.0 - first.0) / DAY;
    ensure!(days <= MOST_DAYS, "its jobs span {days:.0} days; check its times, or cut it to {MOST_DAYS} days");
    Ok(jobs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_files_as_people_write_them_and_names_a_bad_line() {
        for text in [
            "arrival_unix_s,duration_s\n1,2\n3.5,4\n",
            "3.5,4\r\n\r\n 1 , 2 \r\n,\r\n",
            "# Exported today\nname,Duration_S,arrival_unix_s\n\"a, b\",\"2\",1\nc,4,3.5",
        ] {
            assert_eq!(parse(text).unwrap(), [Arrival(1.0, 2.0), Arrival(3.5, 4.0)], "{text}");
        }
        for (text, words) in [
            ("1,2\n3,NaN", "line 2: \"3,NaN\""),
            ("1767225600000,2", "line 1"),
            ("1,-2", "line 1"),
            ("arrival_unix_s,duration_s", "no jobs"),
            ("0,1\n1767225600,1", "span 20454 days"),
        ] {
            assert!(parse(text).unwrap_err().to_string().contains(words), "{text}");
        }
    }
}
