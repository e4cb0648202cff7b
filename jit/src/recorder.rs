//! Telling what the JIT does: to the counters, the [log](crate::Log), `tracing` and `perf`.

use std::ops::Range;
use std::time::Duration;

use moontide_ir::{Graph, Report};
use moontide_vm::tier::Machine;

use crate::backend::PerfMap;
use crate::config::Detail;
use crate::explain::{Surprise, describe_entry};
use crate::jit::Jit;
use crate::log::{Compilation, Event, Forms, Origin, Position};
use crate::reason::Reason;
use crate::unit::{Exit, Source, Unit};

/// The log keeps the first events of a run, up to this many, and graphs of this many nodes in all.
const MAX_EVENTS: usize = 100_000;
const MAX_LOGGED_NODES: usize = 8_000_000;

impl Jit {
    /// Logs an event if events are kept and there is room, and returns its index.
    pub(crate) fn record(&self, event: impl FnOnce() -> Event) -> Option<usize> {
        if self.config().detail < Detail::Events {
            return None;
        }
        let index = self.log.borrow().len();
        if index == MAX_EVENTS {
            self.stats.borrow_mut().unlogged += 1;
            return None;
        }
        let event = (self.attached.elapsed(), event());
        self.log.borrow_mut().push(event);
        Some(index)
    }

    /// Whether the log can keep the graphs of a compilation. If so, they are counted as kept.
    fn has_room_for(&self, forms: &Forms) -> bool {
        let graphs = forms.stages.iter().map(|(_, graph)| graph).chain([&forms.lifted]);
        let nodes = self.logged_nodes.get() + graphs.map(Graph::node_count).sum::<usize>();
        if nodes <= MAX_LOGGED_NODES {
            self.logged_nodes.set(nodes);
        } else {
            self.stats.borrow_mut().unlogged += 1;
        }
        nodes <= MAX_LOGGED_NODES
    }

    pub(crate) fn note_compilation(
        &self,
        unit: &Unit,
        code: Range<usize>,
        duration: Duration,
        report: Report,
        forms: Option<Forms>,
    ) {
        let (number, code_size) = (unit.number, code.len());
        tracing::info!(number, subject = %unit.subject, ?duration, code_size, "compiled");
        if self.config().perf_map {
            // The map is opened each time, because a `fork` changes its name. A profile with a missing
            // name is no reason to stop the script.
            let _ = PerfMap::for_this_process().and_then(|map| map.record(code, &unit.symbol()));
        }
        let forms = forms.filter(|forms| self.has_room_for(forms));
        let mut stats = self.stats.borrow_mut();
        stats.compilations += 1;
        stats.split_budget_hits += u64::from(report.split_budget_hits);
        for (&pass, &count) in &report.changes {
            *stats.passes.entry(pass).or_default() += u64::from(count);
        }
        if unit.tables.sources.iter().any(|source| source.caller.is_some()) {
            *stats.passes.entry("inline").or_default() += 1;
        }
        drop(stats);
        self.record(|| {
            let origin =
                |&Source { proto, pc, caller }| Origin { position: Position::new(proto, pc), caller };
            let (subject, origins) = (unit.subject.clone(), unit.tables.sources.iter().map(origin).collect());
            Event::Compiled(Box::new(Compilation {
                number,
                subject,
                duration,
                code_size,
                report,
                origins,
                forms,
            }))
        });
    }

    /// Counts a wrong guess. The log has one event for each exit, however often it is taken.
    pub(crate) fn note_exit(&self, vm: &mut Machine, unit: &Unit, exit: &Exit) {
        let source = unit.tables.sources[exit.source as usize];
        tracing::debug!(number = unit.number, at = %Position::new(source.proto, source.pc), reason = ?exit.reason, "deoptimized");
        self.stats.borrow_mut().deopts += 1;
        if let Some(index) = exit.logged_at.get() {
            if let (_, Event::Deoptimized { count, .. }) = &mut self.log.borrow_mut()[index] {
                *count += 1;
            }
            return;
        }
        if self.config().detail >= Detail::Events {
            self.explain_exits(vm);
            if let Some(cause) = describe_entry(unit.root, exit) {
                let (number, position) = (unit.number, unit.subject.position.clone());
                let event = Event::Deoptimized { number, position, reason: Reason::Entry, cause, count: 1 };
                return exit.logged_at.set(self.record(|| event));
            }
            let (number, reason, position) =
                (unit.number, exit.reason, Position::new(source.proto, source.pc));
            let surprise = Surprise::new(&unit.tables, &unit.expectations, exit.source, reason);
            let cause = surprise.outline();
            exit.logged_at.set(self.record(|| Event::Deoptimized {
                number,
                position,
                reason,
                cause,
                count: 1,
            }));
            self.unexplained.borrow_mut().extend(exit.logged_at.get().map(|index| (index, surprise)));
        }
    }

    /// Words the logged exits anew, from what the interpreter has seen since.
    pub(crate) fn explain_exits(&self, vm: &mut Machine) {
        let mut unexplained = self.unexplained.borrow_mut();
        // Only the newest may still be waiting for the interpreter.
        let newest = unexplained.last().map(|&(index, _)| index);
        unexplained.retain(|(index, surprise)| {
            let Some(finding) = surprise.finding(vm) else { return Some(*index) == newest };
            if let (_, Event::Deoptimized { cause, .. }) = &mut self.log.borrow_mut()[*index] {
                *cause = finding;
            }
            false
        });
    }
}
