//! The results as an SVG chart: bars for the speed-ups, and below them the warm-up curve.

use plotters::coord::Shift;
use plotters::prelude::*;

use crate::comparison::{Comparison, other_engines};
use crate::warm_up::Curve;
use crate::{Options, Result, Results};

const WIDTH: u32 = 860;
const BAR_HEIGHT: u32 = 13;
/// What the title and the axis take of a panel's height.
const FRAME_HEIGHT: u32 = 90;
const CURVE_HEIGHT: u32 = 320;
/// Left of the bars, for the names of the jobs.
const NAMES_WIDTH: u32 = 190;
/// Right of the longest bar, for its label, as a fraction of the axis.
const LABEL_ROOM: f64 = 0.35;
const FONT: &str = "sans-serif";
/// Okabe and Ito's palette, which readers with any colour vision can tell apart.
const COLOURS: [RGBColor; 6] = [
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(86, 180, 233),
    RGBColor(213, 94, 0),
];

type Panel<'a> = DrawingArea<SVGBackend<'a>, Shift>;

struct Bar<'a> {
    row: usize,
    /// The label of the row, if it is the first of a group.
    group: Option<&'a str>,
    engine: &'a str,
    speed_up: f64,
}

pub(crate) fn render(results: &Results, options: &Options) -> Result<String> {
    let subject = results.comparisons[0].subject.engine.as_str();
    let engines = [vec![subject], other_engines(&results.comparisons)].concat();
    let colour = |engine: &str| {
        COLOURS[engines.iter().position(|&known| known == engine).unwrap_or(0) % COLOURS.len()]
    };
    let bars = bars(&results.comparisons);
    let bars_height = bars.last().map_or(0, |bar| bar.row as u32 + 2) * BAR_HEIGHT + FRAME_HEIGHT;
    let height = bars_height + if results.warm_up.is_empty() { 0 } else { CURVE_HEIGHT };
    let title = match options.ablate {
        Some(_) => "What each pass gains".into(),
        None => format!("How many times as fast moontide's {subject} is"),
    };
    let mut svg = String::new();
    {
        let page = SVGBackend::with_string(&mut svg, (WIDTH, height)).into_drawing_area();
        page.fill(&WHITE)?;
        let (upper, lower) = page.split_vertically(bars_height);
        draw_bars(&upper, &title, &bars, &colour)?;
        if !results.warm_up.is_empty() {
            draw_curves(&lower, &results.warm_up, &colour)?;
        }
        page.present()?;
    }
    Ok(svg)
}

/// An empty row sets each job's bars apart.
fn bars(comparisons: &[Comparison]) -> Vec<Bar<'_>> {
    let mut bars = Vec::new();
    for (gaps, comparison) in comparisons.iter().enumerate() {
        for (index, other) in comparison.others.iter().enumerate() {
            let speed_up = comparison.subject.speed_up_over(other);
            let group = (index == 0).then_some(comparison.name.as_str());
            bars.push(Bar { row: bars.len() + gaps, group, engine: &other.engine, speed_up });
        }
    }
    bars
}

/// The axis is logarithmic and bars start at 1x, so a loss looks as large as the same gain.
fn draw_bars(panel: &Panel, title: &str, bars: &[Bar], colour: &dyn Fn(&str) -> RGBColor) -> Result<()> {
    let ends = || bars.iter().map(|bar| bar.speed_up.log2());
    let (least, most) = (ends().fold(0.0, f64::min).floor(), ends().fold(1.0, f64::max));
    let rows = bars.last().map_or(1, |bar| bar.row + 1) as f64;
    let mut chart = ChartBuilder::on(panel)
        .caption(title, (FONT, 20))
        .margin(12)
        .margin_left(NAMES_WIDTH)
        .x_label_area_size(28)
        .build_cartesian_2d(least..most + (most - least) * LABEL_ROOM, rows + 0.5..-0.5)?;
    chart
        .configure_mesh()
        .disable_y_mesh()
        .max_light_lines(0)
        .x_labels((most - least) as usize + 3)
        .x_label_formatter(&|&power: &f64| {
            if power.fract() == 0.0 { format!("{}x", power.exp2()) } else { String::new() }
        })
        .label_style((FONT, 14))
        .draw()?;
    for bar in bars {
        let (top, end) = (bar.row as f64, bar.speed_up.log2());
        let label = format!("{:.2}x {}", bar.speed_up, bar.engine);
        chart
            .plotting_area()
            .draw(&Rectangle::new([(0.0, top), (end, top + 0.9)], colour(bar.engine).filled()))?;
        chart
            .plotting_area()
            .draw(&(EmptyElement::at((end.max(0.0), top)) + Text::new(label, (5, 1), (FONT, 13))))?;
        if let Some(group) = bar.group {
            panel.draw(&Text::new(group, (12, chart.backend_coord(&(0.0, top)).1), (FONT, 15)))?;
        }
    }
    Ok(())
}

fn draw_curves(panel: &Panel, curves: &[Curve], colour: &dyn Fn(&str) -> RGBColor) -> Result<()> {
    let runs = curves.iter().map(|curve| curve.speeds.len()).max().unwrap_or(1);
    let fastest = curves.iter().flat_map(|curve| &curve.speeds).copied().fold(1.0, f64::max);
    let mut chart = ChartBuilder::on(panel)
        .caption("Warm-up: the same work, again and again in one process", (FONT, 20))
        .margin(12)
        .margin_right(150)
        .x_label_area_size(42)
        .y_label_area_size(60)
        .build_cartesian_2d(1.0..runs as f64, 0.0..fastest * 1.1)?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .x_desc("run")
        .x_label_formatter(&|run| run.to_string())
        .y_desc("speed by CPU time (interpreter = 1)")
        .label_style((FONT, 14))
        .draw()?;
    for curve in curves {
        let colour = colour(&curve.engine);
        let points = || (1..).map(f64::from).zip(curve.speeds.iter().copied());
        chart.draw_series(LineSeries::new(points(), colour.stroke_width(2)))?;
        let label = |end| {
            EmptyElement::at(end)
                + Text::new(curve.engine.clone(), (6, -6), (FONT, 15).into_font().color(&colour))
        };
        chart.draw_series(points().last().map(label))?;
    }
    Ok(())
}
