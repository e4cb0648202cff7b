//! Draws stacks as a flame graph in SVG, with callers above their callees.

use std::time::Duration;

use moontide::jit::Activity;

use super::{ACTIVITIES, NamedStacks, Tally, percent};

const WIDTH: f64 = 1200.0;
const ROW: usize = 18;
const LEGEND_HEIGHT: usize = 30;
const LETTER_WIDTH: f64 = 7.3;

/// The adjacent stacks that share a frame.
struct Bar<'a> {
    name: &'a str,
    depth: usize,
    start: Duration,
    tally: Tally,
}

fn color(activity: Activity) -> &'static str {
    match activity {
        Activity::Compiled => "#8fd3a8",
        Activity::Interpreter => "#f6c177",
        Activity::Library => "#9cc4f0",
        Activity::Collector => "#f09c9c",
        Activity::Compiler => "#c9b0ec",
    }
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

pub fn draw(stacks: &NamedStacks) -> String {
    let (mut bars, mut open, mut total) = (Vec::new(), Vec::<Bar>::new(), Duration::ZERO);
    for ((frames, activity), &time) in stacks {
        let shared = open.iter().zip(frames).take_while(|(bar, name)| bar.name == *name).count();
        bars.extend(open.drain(shared..));
        let new = frames.iter().enumerate().skip(shared);
        open.extend(new.map(|(depth, name)| Bar { name, depth, start: total, tally: Tally::default() }));
        open.iter_mut().for_each(|bar| bar.tally.add(*activity, time));
        total += time;
    }
    bars.append(&mut open);

    let height = LEGEND_HEIGHT + bars.iter().map(|bar| (bar.depth + 1) * ROW).max().unwrap_or(0);
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {WIDTH} {height}' font-family='monospace' \
         font-size='12'>\n<rect width='100%' height='100%' fill='white'/>\n"
    );
    for ((activity, name), x) in ACTIVITIES.into_iter().zip((4..).step_by(130)) {
        svg += &format!("<rect x='{x}' y='8' width='12' height='12' fill='{}'/>", color(activity));
        svg += &format!("<text x='{}' y='18'>{name}</text>\n", x + 16);
    }
    svg.extend(bars.iter().map(|bar| draw_bar(bar, total)));
    svg + "</svg>\n"
}

/// A bar has the colour of the activity that took most of its time.
fn draw_bar(Bar { name, depth, start, tally }: &Bar, total: Duration) -> String {
    let share = percent(tally.total(), total);
    let (x, y, width) =
        (percent(*start, total) / 100.0 * WIDTH, LEGEND_HEIGHT + depth * ROW, share / 100.0 * WIDTH);
    let fill = tally.0.iter().max_by_key(|&(_, time)| time).map_or("white", |(&activity, _)| color(activity));
    let label: String = name.chars().take(((width - 6.0) / LETTER_WIDTH) as usize).collect();
    format!(
        "<g><title>{}: {share:.1}% ({})</title>\
         <rect x='{x:.1}' y='{y}' width='{width:.1}' height='{ROW}' fill='{fill}' stroke='white' stroke-width='0.5'/>\
         <text x='{:.1}' y='{}'>{}</text></g>\n",
        escape(name),
        tally.shares(1.0),
        x + 3.0,
        y + ROW - 5,
        escape(&label),
    )
}
