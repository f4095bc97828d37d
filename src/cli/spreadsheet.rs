//! Writes CSV in which a spreadsheet finds no formula, whatever a job has called itself.

use serde::Serialize;

use super::outcome::say;

pub fn print<R: Serialize + Default>(rows: &[R]) -> anyhow::Result<()> {
    say!("{}", text(rows)?.strip_suffix('\n').unwrap_or_default());
    Ok(())
}

fn text<R: Serialize + Default>(rows: &[R]) -> anyhow::Result<String> {
    let mut plain = csv::Writer::from_writer(Vec::new());
    // The default row gives the heading even if there is no other, and is left out below.
    [R::default()].iter().chain(rows).try_for_each(|row| plain.serialize(row))?;
    let plain = plain.into_inner()?;
    let (mut reader, mut guarded) = (csv::Reader::from_reader(&plain[..]), csv::Writer::from_writer(Vec::new()));
    guarded.write_record(reader.headers()?)?;
    for record in reader.records().skip(1) {
        guarded.write_record(record?.iter().map(as_text))?;
    }
    Ok(String::from_utf8(guarded.into_inner()?)?)
}

/// Spreadsheets in many countries split a line at `;` too, so a formula could also begin after one.
fn as_text(field: &str) -> String {
    let is_number = field.parse().is_ok_and(f64::is_finite);
    let guard = |part: &str| match part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']) {
        true if !is_number => format!("'{part}"),
        _ => part.into(),
    };
    field.split_inclusive([';', '\t', '\n', '\r']).map(guard).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Default, Serialize)]
    struct Row {
        name: &'static str,
        saving: f64,
    }

    #[test]
    fn a_name_stays_text_and_a_number_stays_a_number() {
        let rows = ["=1+1", " @SUM(A1)", "-2+3", "a;=1", "a, \"b\"", "a-b"].map(|name| Row { name, saving: -1.5 });
        let expected =
            ["'=1+1", "' @SUM(A1)", "'-2+3", "a;'=1", r#""a, ""b""""#, "a-b"].map(|it| format!("{it},-1.5\n"));
        assert_eq!(text(&rows).unwrap(), format!("name,saving\n{}", expected.concat()));
        assert_eq!(text::<Row>(&[]).unwrap(), "name,saving\n");
    }
}
