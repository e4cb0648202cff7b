//! Lets a long counted loop poll once per strip of iterations. The counter's test does for both.
//!
//! ```text
//! before                     after
//! loop                       loop
//!   body                       body
//!   if next == end: leave      if next == stop:
//!   safepoint                    if next == end: leave
//!                                safepoint; stop += STRIP
//! ```
//!
//! The first strip takes the odd iterations, so the last one stops exactly at the end.

use super::{Context, Pass};
use crate::loops::{Affine, BACK, Body, Check, Invariance, Mark, Polynomial, Shape, marked_loops};
use crate::{Edge, Graph, NodeId, Op, Probability, Type, Use};

pub(super) const PASS: Pass =
    Pass { name: "thin-polls", summary: "polls once per strip of a counted loop", optional: true, run };

/// The iterations between two polls, a power of two.
const STRIP: i64 = 1024;
/// In a shorter or costlier loop the polls matter less than the setup and the register.
const MIN_TRIPS: u32 = 16;
const MAX_COST: usize = 40;

fn run(graph: &mut Graph, context: &mut Context) {
    let Some(cfg) = marked_loops(graph) else { return };
    for id in cfg.loops().filter(|&id| cfg[id].is_innermost) {
        if graph.must_stop() {
            return;
        }
        let header = cfg[id].node;
        let poll = graph.input(header, BACK);
        if !matches!(graph.op(poll), Op::Safepoint { .. })
            || (1..MIN_TRIPS).contains(&graph.loop_info(header).trips)
        {
            continue;
        }
        let body = Body::new(graph, header);
        if let Some(test) = Shape::new(graph, &cfg, id).bottom_test(graph)
            && body.is_leaf(graph)
            && !graph.is_marked(header, Mark::Vectorized)
            && body.cost(graph) <= MAX_COST
            && is_skippable(graph, header, test, poll)
            && let Some(counter) = Counter::of(graph, &body, test)
        {
            thin(graph, &body, test, poll, counter);
            context.changed();
        }
    }
}

/// Whether the poll directly follows the test, and nothing else needs either. Most iterations will skip both.
fn is_skippable(graph: &Graph, header: NodeId, test: Check, poll: NodeId) -> bool {
    let is_read = |edge: &Use| !edge.is(Edge::Control) && !graph.is_phi_of(edge.user, header);
    graph.input(poll, 0) == test.passed
        && !graph.uses(test.passed).iter().chain(graph.uses(poll)).any(is_read)
}

/// A value that goes from `start` to `end` in steps of one, and the branch that ends the loop there.
struct Counter {
    node: NodeId,
    start: Polynomial,
    end: NodeId,
    /// One or minus one.
    step: i64,
    /// The probability that the loop goes on.
    stays: Probability,
}

impl Counter {
    fn of(graph: &Graph, body: &Body, test: Check) -> Option<Self> {
        let Op::Branch(probability) = graph.op(test.node) else { return None };
        let stays = if test.expected(graph) { probability } else { probability.inverse() };
        let (condition, holds) = test.plain_condition(graph);
        let (node, end) = match (graph.op(condition), holds, graph.inputs(condition)) {
            (Op::Ne, true, &[a, b]) | (Op::Eq, false, &[a, b]) => {
                if body.contains(b) {
                    (b, a)
                } else {
                    (a, b)
                }
            }
            _ => return None,
        };
        let Affine { start, step } = Affine::of(graph, &mut Invariance::new(graph, body), node)?;
        let step = step.as_constant().filter(|step| step.wrapping_abs() == 1)?;
        let is_known_before = !body.contains(end) && start.factors().all(|factor| !body.contains(factor));
        is_known_before.then_some(Self { node, start, end, step, stays })
    }
}

fn thin(graph: &mut Graph, body: &Body, test: Check, poll: NodeId, counter: Counter) {
    let Counter { node: counter, start, end, step, stays } = counter;
    graph.inherit_origin(poll);
    let start = start.emit(graph);
    let distance = graph.make(Op::Sub, &if step > 0 { [end, start] } else { [start, end] });
    let odd = graph.make_with_int(Op::And, distance, STRIP - 1);
    let first_stop = graph.make(if step > 0 { Op::Add } else { Op::Sub }, &[start, odd]);
    let stop = graph.add(Op::Phi(Type::I64), &[body.header, first_stop]);
    let next_stop = graph.make_with_int(Op::Add, stop, step * STRIP);

    let within = graph.make(Op::Ne, &[counter, stop]);
    let [goes_on, pauses] = graph.add_branch(graph.input(test.node, 0), within, stays);
    let rarely = Probability::new(1.0 / STRIP as f64);
    graph.set_input(test.node, 0, pauses);
    graph.set_op(test.node, Op::Branch(if test.expected(graph) { rarely } else { rarely.inverse() }));

    let latch = graph.add(Op::Merge, &[goes_on, poll]);
    let memory = graph.add(Op::Phi(Type::Memory), &[latch, graph.memory_input(poll), poll]);
    let stops = graph.add(Op::Phi(Type::I64), &[latch, stop, next_stop]);
    graph.set_input(body.header, BACK, latch);
    graph.set_back_value(graph.memory_after(body.header), memory);
    graph.push_input(stop, stops);
}
