//! The events of a run, as the page's timeline shows them.

use std::collections::HashMap;

use moontide::jit::{Compilation, Culprit, Event, Log, Position};
use serde_json::{Value, json};

use super::sources::Sources;
use crate::log::compilations;

/// `predecessors` has, by the number of a compilation, that of the one it replaced.
pub(super) fn describe(log: &Log, predecessors: &HashMap<u32, u32>, sources: &mut Sources) -> Value {
    let by_number: HashMap<u32, &Compilation> =
        compilations(log).map(|found| (found.number, found)).collect();
    let describe = |(time, event): &(std::time::Duration, Event)| {
        let (kind, number, position, text) = match event {
            Event::Compiled(compilation) => {
                let text = describe_compilation(compilation, predecessors.get(&compilation.number));
                ("compiled", Some(&compilation.number), &compilation.subject.position, text)
            }
            Event::Deoptimized { number, position, cause, count, .. } => {
                let times = if *count > 1 { format!(" ({count} times)") } else { String::new() };
                ("deoptimized", Some(number), position, format!("{cause}{times}"))
            }
            Event::Invalidated { number, subject, cause, culprit } => {
                let position = culprit.as_ref().map_or(&subject.position, |culprit| &culprit.position);
                ("invalidated", Some(number), position, cause.clone())
            }
            Event::Refused { subject, cause, .. } => ("refused", None, &subject.position, cause.clone()),
        };
        let compilation = number.and_then(|number| by_number.get(number));
        let file = match event {
            Event::Invalidated { culprit: Some(Culprit { chunk_name, .. }), .. } => {
                Some(sources.number(chunk_name, &position.source))
            }
            _ => sources.find(&position.source),
        };
        json!({
            "milliseconds": time.as_secs_f64() * 1e3,
            "kind": kind,
            "number": number,
            "place": position.to_string(),
            "file": file,
            "line": position.line,
            "origins": compilation.map_or(Vec::new(), |compilation| origins_at(compilation, position)),
            "text": text,
        })
    };
    log.iter().map(describe).collect()
}

fn describe_compilation(compilation: &Compilation, predecessor: Option<&u32>) -> String {
    let Compilation { subject, forms, code_size, .. } = compilation;
    // The size of the code that is shown, which may be for another architecture than the code that ran.
    let size = forms.as_ref().map_or(*code_size, |forms| forms.code.len());
    let place = if subject.is_loop { "loop in " } else { "" };
    let replaces = predecessor.map(|number| format!(", replaces #{number}")).unwrap_or_default();
    format!("{place}{}, {size} bytes{replaces}", subject.function.short())
}

/// An instruction has several origins if its function was inlined several times.
fn origins_at(compilation: &Compilation, position: &Position) -> Vec<usize> {
    let origins = compilation.origins.iter().enumerate();
    origins.filter(|(_, origin)| origin.position == *position).map(|(index, _)| index).collect()
}
