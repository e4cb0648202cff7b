//! Looking things up in the JIT's log.

use moontide::jit::{Compilation, Event, Forms, Log};
use moontide_ir::Graph;

pub(crate) fn compilations(log: &Log) -> impl Iterator<Item = &Compilation> {
    log.iter().filter_map(|(_, event)| match event {
        Event::Compiled(compilation) => Some(&**compilation),
        _ => None,
    })
}

/// The graph after the last pass, from which the code was made.
pub(crate) fn optimized_graph(forms: &Forms) -> &Graph {
    forms.stages.last().map_or(&forms.lifted, |(_, graph)| graph)
}
