//! Draws the share of jobs that start at once against idle hours, in text.

const WIDTH: usize = 60;
const ROWS: usize = 11;

/// Each point is a mark, a share and idle hours. A later mark covers an earlier one.
pub fn lines(points: &[(char, f64, f64)]) -> Vec<String> {
    let most = points.iter().map(|(_, _, hours)| *hours).fold(1.0, f64::max);
    // The rows go down from 100% in steps of 5 or 10, as the lowest point needs.
    let step = if points.iter().all(|(_, share, hours)| *share >= 0.475 || *hours == 0.0) { 5.0 } else { 10.0 };
    let mut grid = [[' '; WIDTH + 1]; ROWS];
    for (mark, share, hours) in points {
        if let Some(row) = grid.get_mut(((100.0 - 100.0 * share) / step).round() as usize) {
            row[(hours / most * WIDTH as f64).round() as usize] = *mark;
        }
    }
    let row = |(index, cells): (usize, &[char; WIDTH + 1])| {
        format!("{:3}% |{}", 100.0 - index as f64 * step, String::from_iter(cells).trim_end())
    };
    let axis = [format!("     +{}", "-".repeat(WIDTH + 1)), format!("      0{:^50}{most:>10.0}", "idle hours a day")];
    grid.iter().enumerate().map(row).chain(axis).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_point_is_where_its_figures_say() {
        let lines = super::lines(&[('o', 0.9, 120.0), ('*', 0.9, 4.0), ('o', 0.0, 0.0)]);
        assert_eq!(lines[2], format!(" 90% |  *{}o", " ".repeat(57)));
        assert!(lines[10] == " 50% |" && lines[12].ends_with(" 120"), "{lines:#?}");
    }
}
