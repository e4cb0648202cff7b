//! Runs passes: skips the disabled ones, tidies up and verifies after each, and counts what they did.

use std::collections::BTreeMap;
use std::fmt;

use super::{PIPELINE, QUICK_PIPELINE, SWITCHES, passes};
use crate::{Budget, Graph, close_loops, simplify, verify};

/// A transformation of the graph.
///
/// It starts from a verified and simplified graph. If it calls `Context::changed`, the driver then simplifies
/// the graph and repairs its exit markers, so the pass may leave constant tests and unused nodes behind.
/// If [`Graph::must_stop`], it may return at any point.
#[derive(Clone, Copy, Debug)]
pub struct Pass {
    /// What the user calls it, in `--jit-disable` and in reports.
    pub name: &'static str,
    /// One line for `--list-passes`.
    pub summary: &'static str,
    /// Whether the back end can do without it.
    pub optional: bool,
    pub(super) run: fn(&mut Graph, &mut Context),
}

/// How to optimize.
#[derive(Clone, Debug)]
pub struct Options {
    disabled: Vec<&'static str>,
    /// Verify after every pass, and panic if one broke the graph.
    pub verify: bool,
    /// Collect [`Report::remarks`].
    pub remarks: bool,
    /// The most rounds that `split-through-phi` may take.
    pub split_budget: usize,
}

/// A safety net: under the progress rule, splitting ends by itself long before.
const SPLIT_BUDGET: usize = 40;

impl Default for Options {
    fn default() -> Self {
        Self {
            disabled: Vec::new(),
            verify: cfg!(debug_assertions),
            remarks: false,
            split_budget: SPLIT_BUDGET,
        }
    }
}

impl Options {
    /// The optional passes and the switches.
    pub fn names() -> impl Iterator<Item = &'static str> {
        passes().filter(|pass| pass.optional).map(|pass| pass.name).chain(SWITCHES.iter().copied())
    }

    /// Turns off one of [`Options::names`].
    pub fn disable(&mut self, name: &str) -> Result<(), UnknownName> {
        let known = Self::names().find(|&known| known == name);
        self.disabled.push(known.ok_or_else(|| UnknownName::new(name, Self::names()))?);
        Ok(())
    }

    pub fn is_enabled(&self, name: &str) -> bool {
        !self.disabled.contains(&name)
    }
}

/// A name that is no pass or switch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnknownName {
    name: String,
    known: Vec<&'static str>,
}

impl UnknownName {
    fn new(name: &str, known: impl Iterator<Item = &'static str>) -> Self {
        Self { name: name.into(), known: known.collect() }
    }
}

impl fmt::Display for UnknownName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "unknown pass '{}' (known: {})", self.name, self.known.join(", "))
    }
}

impl std::error::Error for UnknownName {}

/// What the passes did to one graph.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// By pass, how many of its runs changed the graph.
    pub changes: BTreeMap<&'static str, u32>,
    /// How often splitting was stopped by its budget, short of a fixed point.
    pub split_budget_hits: u32,
    pub remarks: Vec<Remark>,
}

/// A pass's note for the user on what it did or could not do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remark {
    pub pass: &'static str,
    /// The origin of the node concerned.
    pub origin: u32,
    pub text: String,
}

/// The moment at which an [`Observer`] sees the graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stage {
    pub pass: &'static str,
    /// Set after one round of a pass that takes several, and absent after a whole pass.
    pub round: Option<usize>,
    pub changed: bool,
}

/// Is shown the graph after every pass and round.
pub type Observer<'a> = &'a mut dyn FnMut(Stage, &Graph);

/// A running pass's link to the driver.
pub(super) struct Context<'a, 'o> {
    pub options: &'a Options,
    pub report: Report,
    observer: Option<Observer<'o>>,
    pass: &'static str,
    changed: bool,
}

impl Context<'_, '_> {
    /// Records that the pass has changed the graph.
    pub(super) fn changed(&mut self) {
        self.changed = true;
    }

    /// Adds a remark, if the user wants any.
    pub(super) fn remark(&mut self, origin: u32, text: impl FnOnce() -> String) {
        if self.options.remarks {
            self.report.remarks.push(Remark { pass: self.pass, origin, text: text() });
        }
    }

    /// Ends a round that changed the graph by tidying it, as after a pass. Earlier analyses are then stale.
    pub(super) fn end_round(&mut self, graph: &mut Graph, round: usize) {
        self.changed = true;
        self.settle(graph, Some(round));
    }

    /// Ends a round that changed the graph. The observer sees a tidied copy, so the pass's analyses stay valid.
    pub(super) fn show_round(&mut self, graph: &Graph, round: usize) {
        self.changed = true;
        if self.observer.is_some() {
            let mut copy = graph.clone();
            copy.budget = Budget::default();
            self.settle(&mut copy, Some(round));
        }
    }

    fn settle(&mut self, graph: &mut Graph, round: Option<usize>) {
        if graph.has_work() && !graph.must_stop() {
            if graph.has_exit_markers && self.changed { close_loops(graph) } else { simplify(graph) }
        }
        if graph.must_stop() {
            return;
        }
        graph.budget.exempt(|| {
            if self.options.verify
                && let Err(error) = verify(graph)
            {
                panic!("{} broke the graph: {error}\n{graph:?}", self.pass);
            }
            if let Some(observer) = &mut self.observer {
                observer(Stage { pass: self.pass, round, changed: self.changed }, graph);
            }
        });
    }
}

/// Runs the whole pipeline. Afterwards the graph is ready for [`crate::Schedule`], unless [`Graph::must_stop`].
pub fn optimize(graph: &mut Graph, options: &Options, observer: Option<Observer>) -> Report {
    run(graph, PIPELINE.iter().filter(|pass| options.is_enabled(pass.name)), options, observer)
}

/// [`optimize`] with only the few passes that pay even in code that runs briefly.
pub fn optimize_quickly(graph: &mut Graph, options: &Options, observer: Option<Observer>) -> Report {
    run(graph, QUICK_PIPELINE.iter().filter(|pass| options.is_enabled(pass.name)), options, observer)
}

/// Runs the named passes in the order given.
pub fn run_passes(
    graph: &mut Graph,
    names: &[&str],
    options: &Options,
    observer: Option<Observer>,
) -> Result<Report, UnknownName> {
    let find = |&name: &&str| {
        passes()
            .find(|pass| pass.name == name)
            .ok_or_else(|| UnknownName::new(name, passes().map(|pass| pass.name)))
    };
    let chosen = names.iter().map(find).collect::<Result<Vec<_>, _>>()?;
    Ok(run(graph, chosen.into_iter(), options, observer))
}

/// The observer first sees the graph as it came in, as the stage `input`.
fn run<'p>(
    graph: &mut Graph,
    passes: impl Iterator<Item = &'p Pass>,
    options: &Options,
    observer: Option<Observer>,
) -> Report {
    let mut context = Context { options, report: Report::default(), observer, pass: "input", changed: true };
    context.settle(graph, None);
    // The passes that found nothing to do in the graph as it is now.
    let mut idle = Vec::new();
    for pass in passes {
        if graph.must_stop() {
            break;
        }
        if idle.contains(&pass.name) {
            continue;
        }
        (context.pass, context.changed) = (pass.name, false);
        (pass.run)(graph, &mut context);
        context.settle(graph, None);
        if context.changed {
            *context.report.changes.entry(pass.name).or_default() += 1;
            idle.clear();
        } else {
            idle.push(pass.name);
        }
    }
    context.report
}
