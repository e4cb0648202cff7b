//! Has `inferno` draw stacks as a flame graph, with callers above their callees.

use std::collections::HashMap;
use std::time::Duration;

use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap, StrokeColor};
use inferno::flamegraph::{self, Direction, Options, TextTruncateDirection};
use moontide::jit::Activity;

use super::tally::Tally;
use super::{NamedStacks, collapse};

const LEGEND: &str = "Green: compiled. Orange: interpreter. Blue: library. Red: collector. Purple: compiler. \
                      Grey: only calls. Click to zoom, Ctrl-F to search.";
const NO_SAMPLES: &str = "<svg xmlns='http://www.w3.org/2000/svg'>\
                          <text x='10' y='20'>The script ended before the first sample.</text></svg>\n";
const WHITE: Color = Color::new(0xff, 0xff, 0xff);
/// Of a function that was only ever sampled while it waited for another.
const CALLER_COLOR: Color = Color::new(0xd9, 0xdd, 0xe3);

pub(super) fn draw(stacks: &NamedStacks) -> String {
    let mut folded = NamedStacks::new();
    for ((frames, activity), &time) in stacks {
        *folded.entry((fold_recursion(frames), *activity)).or_default() += time;
    }
    let mut colors = colors_by_name(&folded);
    let mut options = Options::default();
    options.title = format!("{:.2} s of processor time", stacks.values().sum::<Duration>().as_secs_f64());
    options.subtitle = Some(LEGEND.into());
    options.count_name = "µs".into();
    options.direction = Direction::Inverted;
    options.text_truncate_direction = TextTruncateDirection::Right;
    options.bgcolors = Some(BackgroundColor::Flat(WHITE));
    options.stroke_color = StrokeColor::Color(WHITE);
    options.palette_map = Some(&mut colors);
    let mut svg = Vec::new();
    // Writing to memory succeeds, so it fails only if there is no time to show.
    match flamegraph::from_lines(&mut options, collapse(&folded).lines(), &mut svg) {
        Ok(()) => String::from_utf8_lossy(&svg).into_owned(),
        Err(_) => NO_SAMPLES.into(),
    }
}

/// Keeps one of each run of calls that repeats at once: `a b c b c d` becomes `a b c d`. A recursion
/// is then one wide bar instead of a staircase, and every function still has its own and its total time.
fn fold_recursion(frames: &[String]) -> Vec<String> {
    let mut kept = Vec::new();
    for frame in frames {
        kept.push(frame.clone());
        let repeats = |&length: &usize| {
            let (earlier, last) = kept.split_at(kept.len() - length);
            earlier.ends_with(last)
        };
        let repeated = (1..=kept.len() / 2).find(repeats).unwrap_or(0);
        kept.truncate(kept.len() - repeated);
    }
    kept
}

/// A function has the colour of what took most of its own time, whatever its callees did.
fn colors_by_name(stacks: &NamedStacks) -> PaletteMap {
    // The bar of the whole run has the empty name.
    let mut own_times = HashMap::from([("", Tally::default())]);
    for ((frames, activity), &time) in stacks {
        for name in frames {
            own_times.entry(name).or_default();
        }
        if let Some(name) = frames.last() {
            own_times.entry(name).or_default().add(*activity, time);
        }
    }
    let mut colors = PaletteMap::default();
    for (name, tally) in own_times {
        colors.insert(name, tally.largest().map_or(CALLER_COLOR, color));
    }
    colors
}

fn color(activity: Activity) -> Color {
    match activity {
        Activity::Compiled => Color::new(0x8f, 0xd3, 0xa8),
        Activity::Interpreter => Color::new(0xf6, 0xc1, 0x77),
        Activity::Library => Color::new(0x9c, 0xc4, 0xf0),
        Activity::Collector => Color::new(0xf0, 0x9c, 0x9c),
        Activity::Compiler => Color::new(0xc9, 0xb0, 0xec),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frames(names: &str) -> Vec<String> {
        names.split(' ').map(String::from).collect()
    }

    #[test]
    fn a_function_is_not_colored_by_its_callees() {
        let colors = colors_by_name(&NamedStacks::from([
            ((frames("main build"), Activity::Compiled), Duration::from_secs(1)),
            ((frames("main build [collector]"), Activity::Collector), Duration::from_secs(9)),
        ]));
        let expected = [CALLER_COLOR, color(Activity::Compiled), color(Activity::Collector)];
        assert_eq!(["main", "build", "[collector]"].map(|name| colors.get(name)), expected.map(Some));
    }

    #[test]
    fn recursion_is_folded_and_no_caller_is_lost() {
        for (stack, folded) in [
            ("main f f f f g", "main f g"),
            ("main odd even odd even odd", "main odd even odd"),
            ("main pcall f pcall g", "main pcall f pcall g"),
        ] {
            assert_eq!(fold_recursion(&frames(stack)), frames(folded));
        }
    }

    #[test]
    fn a_run_without_samples_says_so() {
        assert_eq!(draw(&NamedStacks::new()), NO_SAMPLES);
    }
}
