//! Looking things up in the JIT's log.

use std::collections::BTreeMap;

use moontide::jit::{Compilation, Event, Forms, Log};
use moontide_ir::Graph;

pub(crate) fn compilations(log: &Log) -> impl Iterator<Item = &Compilation> {
    log.iter().filter_map(|(_, event)| match event {
        Event::Compiled(compilation) => Some(&**compilation),
        _ => None,
    })
}

/// By the number of a compilation, the next one of the same function or loop, which took its place.
pub(crate) fn successors(log: &Log) -> BTreeMap<u32, &Compilation> {
    let (mut newest, mut successors) = (BTreeMap::new(), BTreeMap::new());
    for compilation @ Compilation { subject, number, .. } in compilations(log) {
        let replaced = newest.insert((&subject.position, subject.is_loop), *number);
        successors.extend(replaced.map(|replaced| (replaced, compilation)));
    }
    successors
}

/// The graph after the last pass, from which the code was made.
pub(crate) fn optimized_graph(forms: &Forms) -> &Graph {
    forms.stages.last().map_or(&forms.lifted, |(_, graph)| graph)
}
