//! `--profile`: where the time went, as tables for the terminal or as stacks for a viewer.

mod flame;
mod tables;
mod tally;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use moontide::jit::{Activity, Callee, Profile};
pub(crate) use tables::render;

/// A stack's frames, outermost first, and what ran at its top.
type NamedStacks = BTreeMap<(Vec<String>, Activity), Duration>;

fn name(callee: &Callee) -> String {
    match callee {
        Callee::Lua(function) => function.to_string(),
        Callee::Host(name) => name.clone().unwrap_or("[host function]".into()),
    }
}

/// A flame graph if `path` ends in `.svg`, and else collapsed stacks in microseconds.
pub(crate) fn export(profile: &Profile, path: &Path) -> String {
    let stacks = name_stacks(profile);
    if path.extension().is_some_and(|extension| extension == "svg") {
        flame::draw(&stacks)
    } else {
        collapse(&stacks)
    }
}

fn name_stacks(profile: &Profile) -> NamedStacks {
    let mut stacks = NamedStacks::new();
    for ((stack, activity), &time) in &profile.stacks {
        // A semicolon separates the frames of a collapsed stack.
        let mut frames: Vec<String> =
            stack.iter().map(|call| name(&profile.functions[call.function]).replace(';', ",")).collect();
        match activity {
            Activity::Collector => frames.push("[collector]".into()),
            Activity::Compiler => frames.push("[compiler]".into()),
            _ if frames.is_empty() => frames.push("[host]".into()),
            _ => {}
        }
        *stacks.entry((frames, *activity)).or_default() += time;
    }
    stacks
}

fn collapse(stacks: &NamedStacks) -> String {
    let mut text = String::new();
    for ((frames, _), time) in stacks {
        text += &format!("{} {}\n", frames.join(";"), time.as_micros());
    }
    text
}
