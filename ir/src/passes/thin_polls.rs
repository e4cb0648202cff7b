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
use crate::loops::{Affine, BACK, Body, Check, Invariance, Mark, Shape, marked_loops};
use crate::{Edge, Graph, NodeId, Op, Probability, Type, Use};

pub(super) const PASS: Pass =
    Pass { name: "thin-polls", summary: "polls once per strip of a counted loop", optional: true, run };

/// A power of two.
const STRIP: i64 = 1024;
/// In a shorter or costlier loop the polls matter less than the setup and the register.
const MIN_TRIPS: u32 = 16;
const MAX_COST: usize = 40;

fn run(graph: &mut Graph, context: &mut Context) {
    let Some(cfg) = marked_loops(graph) else { return };
    for id in cfg.loops().filter(|&id| cfg[id].is_innermost) {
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
            && thin(graph, &body, test, poll).is_some()
        {
            context.changed();
        }
    }
}

fn thin(graph: &mut Graph, body: &Body, test: Check, poll: NodeId) -> Option<()> {
    // Nothing else may need the test or the poll, since most iterations will skip them.
    let is_read = |edge: &Use| graph.edge(*edge) != Edge::Control && !graph.is_phi_of(edge.user, body.header);
    let is_needed = graph.uses(test.passed).iter().chain(graph.uses(poll)).any(is_read);
    let (condition, holds) = test.plain_condition(graph);
    let Op::Branch(probability) = graph.op(test.node) else { return None };
    if is_needed
        || graph.input(poll, 0) != test.passed
        || graph.op(condition) != if holds { Op::Ne } else { Op::Eq }
    {
        return None;
    }
    let (mut counter, mut end) = (graph.input(condition, 0), graph.input(condition, 1));
    if body.contains(end) {
        (counter, end) = (end, counter);
    }
    let Affine { start, step } = Affine::of(graph, &mut Invariance::new(graph, body), counter)?;
    let step = step.as_constant().filter(|step| step.wrapping_abs() == 1)?;
    if body.contains(end) || start.terms.iter().flat_map(|term| &term.0).any(|&factor| body.contains(factor))
    {
        return None;
    }

    graph.inherit_origin(poll);
    let start = start.emit(graph);
    let distance = graph.make(Op::Sub, &if step > 0 { [end, start] } else { [start, end] });
    let odd = graph.make_with_int(Op::And, distance, STRIP - 1);
    let first_stop = graph.make(if step > 0 { Op::Add } else { Op::Sub }, &[start, odd]);
    let stop = graph.add(Op::Phi(Type::I64), &[body.header, first_stop]);
    let next_stop = graph.make_with_int(Op::Add, stop, step * STRIP);

    let stays = if test.expected(graph) { probability } else { probability.inverse() };
    let within = graph.make(Op::Ne, &[counter, stop]);
    let branch = graph.add(Op::Branch(stays), &[graph.input(test.node, 0), within]);
    let [goes_on, pauses] = [Op::IfTrue, Op::IfFalse].map(|arm| graph.add(arm, &[branch]));
    let rarely = Probability::new(1.0 / STRIP as f64);
    graph.set_input(test.node, 0, pauses);
    graph.set_op(test.node, Op::Branch(if test.expected(graph) { rarely } else { rarely.inverse() }));

    let latch = graph.add(Op::Merge, &[goes_on, poll]);
    let memory = graph.add(Op::Phi(Type::Memory), &[latch, graph.memory_input(poll), poll]);
    let stops = graph.add(Op::Phi(Type::I64), &[latch, stop, next_stop]);
    graph.set_input(body.header, BACK, latch);
    graph.set_input(graph.memory_after(body.header), BACK + 1, memory);
    graph.push_input(stop, stops);
    Some(())
}
