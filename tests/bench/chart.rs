//! How memory, latency and CPU grow with the fleet.

use std::path::Path;

use plotters::prelude::*;

use crate::growth::Sample;

type Reading = fn(&Sample) -> f64;

pub fn draw(fleet: &[Sample], pool: &[Sample], file: &Path) -> anyhow::Result<()> {
    let panels: [(&str, Reading); 3] = [
        ("Peak memory, MiB", |it| it.peak_rss_mib),
        ("Job seen to pod marked, p99 ms", |it| it.busy_p99_ms),
        ("CPU for each job, ms", |it| it.cpu_ms_per_job),
    ];
    let page = SVGBackend::new(file, (1020, 320)).into_drawing_area();
    page.fill(&WHITE)?;
    let largest = fleet.iter().map(|sample| sample.pods as f64).fold(0.0, f64::max);
    for (index, (area, (title, read))) in page.split_evenly((1, panels.len())).iter().zip(panels).enumerate() {
        let highest = fleet.iter().chain(pool).map(read).fold(0.0, f64::max);
        let mut chart = ChartBuilder::on(area)
            .caption(title, ("sans-serif", 18))
            .margin(14)
            .x_label_area_size(40)
            .y_label_area_size(36)
            .build_cartesian_2d(0.0..largest * 1.04, 0.0..highest * 1.15)?;
        let whole = |value: &f64| format!("{value:.0}");
        let mut mesh = chart.configure_mesh();
        mesh.max_light_lines(0).x_labels(6).y_labels(6).x_label_formatter(&whole).y_label_formatter(&whole);
        mesh.label_style(("sans-serif", 14)).x_desc("Pods").draw()?;
        let lines = [("in many pools", fleet, RGBColor(0, 114, 178)), ("in one pool", pool, RGBColor(213, 94, 0))];
        for (name, samples, colour) in lines.into_iter().filter(|(_, samples, _)| !samples.is_empty()) {
            let style = colour.filled().stroke_width(2);
            let line =
                LineSeries::new(samples.iter().map(|sample| (sample.pods as f64, read(sample))), style).point_size(3);
            chart.draw_series(line)?.label(name).legend(move |(x, y)| PathElement::new([(x, y), (x + 16, y)], style));
        }
        // The last panel's lines are level, so there is room under them.
        if index == panels.len() - 1 {
            let mut legend = chart.configure_series_labels();
            legend.position(SeriesLabelPosition::LowerRight).label_font(("sans-serif", 14));
            legend.background_style(WHITE).draw()?;
        }
    }
    Ok(page.present()?)
}
