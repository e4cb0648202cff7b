//! Draws stacks as a flame graph in SVG, with callers above their callees.

use std::collections::HashMap;
use std::time::Duration;

use moontide::jit::Activity;

use super::NamedStacks;
use super::tally::{ACTIVITIES, Tally, percent};

const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 10.0;
const ROW_HEIGHT: f64 = 18.0;
/// The title and the legend.
const HEADING_HEIGHT: f64 = 36.0;
const LETTER_WIDTH: f64 = 7.3;
/// Between a label and the edges of its bar.
const PADDING: f64 = 3.0;
/// Fewer letters than this say nothing, so such a bar has only its tooltip.
const SHORTEST_LABEL: usize = 3;
/// Of a function that was only ever sampled while it waited for another.
const CALLER_COLOR: &str = "#d9dde3";

/// The adjacent stacks that share a frame.
struct Bar<'a> {
    name: &'a str,
    depth: usize,
    start: Duration,
    tally: Tally,
}

pub(super) fn draw(stacks: &NamedStacks) -> String {
    let (bars, colors) = (bars(stacks), colors_by_name(stacks));
    let total: Duration = stacks.values().sum();
    let rows = bars.iter().map(|bar| bar.depth + 1).max().unwrap_or(0);
    let height = HEADING_HEIGHT + rows as f64 * ROW_HEIGHT + MARGIN;
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {WIDTH} {height}' font-family='monospace' \
         font-size='12'>\n<rect width='100%' height='100%' fill='white'/>\n"
    );
    svg += &draw_heading(total);
    for bar in &bars {
        svg += &draw_bar(bar, colors.get(bar.name).unwrap_or(&CALLER_COLOR), total);
    }
    svg + "</svg>\n"
}

/// The stacks are sorted, so a bar stays open for as long as they share its frame.
fn bars(stacks: &NamedStacks) -> Vec<Bar<'_>> {
    let (mut closed, mut open, mut start) = (Vec::new(), Vec::<Bar>::new(), Duration::ZERO);
    for ((frames, activity), &time) in stacks {
        let shared = open.iter().zip(frames).take_while(|(bar, name)| bar.name == *name).count();
        closed.extend(open.drain(shared..));
        let new = frames.iter().enumerate().skip(shared);
        open.extend(new.map(|(depth, name)| Bar { name, depth, start, tally: Tally::default() }));
        open.iter_mut().for_each(|bar| bar.tally.add(*activity, time));
        start += time;
    }
    closed.append(&mut open);
    closed
}

/// A function has the colour of what took most of its own time, whatever its callees did.
fn colors_by_name(stacks: &NamedStacks) -> HashMap<&str, &'static str> {
    let mut own_times = HashMap::<&str, Tally>::new();
    for ((frames, activity), &time) in stacks {
        if let Some(name) = frames.last() {
            own_times.entry(name).or_default().add(*activity, time);
        }
    }
    own_times.into_iter().filter_map(|(name, tally)| Some((name, color(tally.largest()?)))).collect()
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

fn draw_heading(total: Duration) -> String {
    const LEGEND_START: f64 = 480.0;
    const LEGEND_STEP: f64 = 120.0;
    let seconds = total.as_secs_f64();
    let mut svg =
        format!("<text x='{MARGIN}' y='22' font-weight='bold'>{seconds:.2} s of processor time</text>\n");
    let activities = ACTIVITIES.into_iter().map(|(activity, name)| (color(activity), name));
    for (index, (color, name)) in activities.chain([(CALLER_COLOR, "only calls")]).enumerate() {
        let x = LEGEND_START + index as f64 * LEGEND_STEP;
        svg += &format!("<rect x='{x}' y='12' width='12' height='12' fill='{color}'/>");
        svg += &format!("<text x='{x}' dx='16' y='22'>{name}</text>\n");
    }
    svg
}

fn draw_bar(Bar { name, depth, start, tally }: &Bar, color: &str, total: Duration) -> String {
    let length = |time| percent(time, total) / 100.0 * (WIDTH - 2.0 * MARGIN);
    let (x, width) = (MARGIN + length(*start), length(tally.total()));
    let y = HEADING_HEIGHT + *depth as f64 * ROW_HEIGHT;
    let tooltip = format!("{name}: {:.1}% ({})", percent(tally.total(), total), tally.shares(1.0));
    let label = shorten(name, ((width - 2.0 * PADDING) / LETTER_WIDTH) as usize);
    format!(
        "<g><title>{}</title>\
         <rect x='{x:.1}' y='{y}' width='{width:.1}' height='{ROW_HEIGHT}' fill='{color}' stroke='white' stroke-width='0.5'/>\
         <text x='{x:.1}' y='{y}' dx='{PADDING}' dy='13'>{}</text></g>\n",
        escape(&tooltip),
        escape(&label),
    )
}

/// Leaves out first the function's place, and then the end of its name.
fn shorten(name: &str, room: usize) -> String {
    let bare = name.split_once(" (").map_or(name, |(bare, _)| bare);
    match [name, bare].into_iter().find(|label| label.chars().count() <= room) {
        Some(label) => label.into(),
        None if room <= SHORTEST_LABEL => String::new(),
        None => bare.chars().take(room - 1).chain(['…']).collect(),
    }
}

/// A chunk's name can be any text, and XML has no way to write most control characters.
fn escape(text: &str) -> String {
    let text = text.replace(char::is_control, " ");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_is_not_colored_by_its_callees() {
        let stack = |frames: &[&str], activity, seconds| {
            ((frames.iter().map(|&name| name.into()).collect(), activity), Duration::from_secs(seconds))
        };
        let stacks = NamedStacks::from([
            stack(&["main", "build"], Activity::Compiled, 1),
            stack(&["main", "build", "[collector]"], Activity::Collector, 9),
        ]);
        let expected = [("build", color(Activity::Compiled)), ("[collector]", color(Activity::Collector))];
        assert_eq!(colors_by_name(&stacks), HashMap::from(expected));
    }

    #[test]
    fn labels_shrink_and_stay_valid_xml() {
        let labels = [30, 10, 5, 3].map(|room| shorten("sentence (a.lua:12)", room));
        assert_eq!(labels, ["sentence (a.lua:12)", "sentence", "sent…", ""]);
        assert_eq!(escape("<a>\x01&"), "&lt;a&gt; &amp;");
    }
}
