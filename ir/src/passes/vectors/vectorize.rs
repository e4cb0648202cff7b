//! Vectorization: puts a loop before a kernel that runs a strip of its iterations at a time.
//!
//! ```text
//! before                     after
//! for i = 1, n               if n is large enough and a is not just ahead of b
//!   a[i] = b[i] * c            for i = 1, n - 4, 4
//!   sum = sum + b[i] / d         a[i : i+3] = b[i : i+3] * c
//!                                q = b[i : i+3] / d
//!                                sum = sum + q[0] + q[1] + q[2] + q[3]
//!                            the original loop, from wherever i has got to
//! ```
//!
//! The original always runs the last iteration, so it alone has exits and makes the values that are used later. It
//! also runs everything when a test fails. Results are bit for bit the same: only integer reductions are reordered,
//! and other recurrences take their operands from the lanes one at a time.

use super::Obstacle;
use super::kernel::{Kernel, Stream};
use super::plan::{Plan, Reduction};
use super::strip::Strip;
use crate::loops::{ENTRY, Mark, Polynomial, Preheader, marked_loops};
use crate::passes::{Context, Pass};
use crate::{Cfg, Graph, LoopId, LoopInfo, LoopPolicy, NodeId, Nodes, Op, Probability, Type};

pub(crate) const PASS: Pass =
    Pass { name: "vectorize", summary: "runs several iterations of a loop at once", optional: true, run };

fn run(graph: &mut Graph, context: &mut Context) {
    let Some(cfg) = marked_loops(graph) else { return };
    for id in cfg.hot_innermost_loops() {
        if graph.must_stop() {
            return;
        }
        let header = cfg[id].node;
        if graph.is_marked(header, Mark::Vectorized) {
            continue;
        }
        let outcome = vectorize(graph, &cfg, id);
        context.remark(graph.origin(header), || match outcome {
            Ok(length) => format!("vectorized, {length} iterations at a time"),
            Err(obstacle) => format!("not vectorized: {obstacle}"),
        });
        if outcome.is_ok() {
            context.changed();
        }
    }
}

/// Returns the length of a strip.
fn vectorize(graph: &mut Graph, cfg: &Cfg, id: LoopId) -> Result<u32, Obstacle> {
    let body = Kernel::body(graph, cfg, id)?;
    let mut kernel = Kernel::new(graph, cfg, id, &body)?;
    let plan = plan_whole(graph, &kernel)?;
    if !plan.pays() {
        return Err(Obstacle::NoGain);
    }
    kernel.invariance.release_loads(graph);
    let leaves = 1.0 - cfg.edge_probability(graph, cfg[id].header, cfg[id].latch);
    add_vector_loop(graph, &kernel, &plan, 1.0 - (leaves * f64::from(plan.length)).min(0.5));
    Ok(plan.length)
}

/// Plans all that must be done before the last iteration, which repeats every store to a fixed place.
pub(super) fn plan_whole(graph: &Graph, kernel: &Kernel) -> Result<Plan, Obstacle> {
    let is_read = |store: &Stream| {
        let may_read = |load: &Stream| {
            load.address.access.alias == store.address.access.alias
                && !load.address.is_other_field(store.address)
        };
        kernel.streams.iter().any(|stream| !stream.is_store && may_read(stream))
    };
    let stores: Vec<&Stream> =
        kernel.stores().filter(|store| !store.index.is_invariant() || is_read(store)).collect();
    Plan::new(graph, kernel, &stores, &kernel.recurrences)
}

fn add_vector_loop(graph: &mut Graph, kernel: &Kernel, plan: &Plan, repeats: f64) {
    let (original, length) = (kernel.header, i64::from(plan.length));
    graph.inherit_origin(original);
    graph.mark(original, Mark::Vectorized);
    let info = graph.loop_info(original);
    let info = LoopInfo { policy: LoopPolicy::Plain, trips: info.trips / plan.length, ..info };
    let header = graph.add(Op::Loop(info), &[graph.input(original, ENTRY)]);
    let mut preheader = Preheader::falling_back(graph, header, original);
    let back_edges = kernel.require_count(graph, &mut preheader, length);
    plan.tests.iter().for_each(|test| test.require(graph, &mut preheader, &back_edges));

    // A loop that writes nothing need not have a memory phi.
    let memory_phi = graph.memory_defined_at(original);
    let before = graph.memory_after(graph.input(header, ENTRY));
    let zero = graph.int(0);
    let done = graph.add(Op::Phi(Type::I64), &[header, zero]);
    let memory = memory_phi.map_or(before, |_| graph.add(Op::Phi(Type::Memory), &[header, before]));
    let mut strip = Strip::new(graph, kernel, plan, header, done, memory);
    let carriers: Vec<Nodes> =
        kernel.recurrences.iter().map(|&phi| open_recurrence(&mut strip, plan, header, phi)).collect();
    strip.access_memory();

    // What each phi of the original starts with after the vector loop.
    let mut resumed = Vec::from_iter(memory_phi.map(|phi| (phi, strip.memory)));
    for (&phi, carriers) in kernel.recurrences.iter().zip(&carriers) {
        resumed.push((phi, close_recurrence(&mut strip, plan, phi, carriers)));
    }
    strip.graph.inherit_origin(original);
    let next = strip.graph.make_with_int(Op::Add, done, length);
    let mut inductions: Nodes = kernel.inductions.keys().copied().collect();
    inductions.sort_unstable();
    let iterations = Polynomial::product([next].into_iter().collect(), 1);
    resumed.extend(inductions.into_iter().map(|phi| (phi, strip.induction(phi, &iterations))));

    let (control, last_memory) = (strip.control, strip.memory);
    let last_start = (back_edges + -length).emit(graph);
    let has_room = graph.make(Op::Le, &[next, last_start]);
    let [latch, exit] = graph.add_branch(control, has_room, Probability::new(repeats));
    graph.push_input(header, latch);
    graph.push_input(done, next);
    if memory_phi.is_some() {
        graph.push_input(memory, last_memory);
    }
    resume_original(graph, kernel, plan, exit, &resumed);
}

/// Makes the vector loop's phis for a recurrence: one scalar, or a vector of totals for each part.
fn open_recurrence(strip: &mut Strip, plan: &Plan, header: NodeId, phi: NodeId) -> Nodes {
    let (start, graph) = (strip.graph.entry_value(phi), &mut *strip.graph);
    let Some(reduction) = plan.reductions.get(&phi) else {
        let carrier = graph.add(Op::Phi(graph.ty(phi)), &[header, start]);
        strip.scalars.insert((phi, 0), carrier);
        return Nodes::from_slice(&[carrier]);
    };
    // The start is counted once at the end, and that does no harm to the operations that ignore repeats.
    let neutral =
        if matches!(reduction, Reduction::Combine(Op::Add | Op::Xor)) { graph.int(0) } else { start };
    let totals = graph.make(Op::Pack, &[neutral, neutral]);
    let carriers: Nodes =
        (0..plan.parts()).map(|_| graph.add(Op::Phi(Type::V128), &[header, totals])).collect();
    strip.vectors.extend((0..).zip(&carriers).map(|(part, &carrier)| ((phi, part), carrier)));
    carriers
}

/// Gives those phis their back edges, and returns the recurrence's value after the strip.
fn close_recurrence(strip: &mut Strip, plan: &Plan, phi: NodeId, carriers: &[NodeId]) -> NodeId {
    let (mut total, next) = (strip.graph.entry_value(phi), strip.graph.back_value(phi));
    let Some(&reduction) = plan.reductions.get(&phi) else {
        // In order, so that no iteration recurses into all those before it.
        let last = (0..plan.length).fold(next, |_, iteration| strip.scalar(next, iteration));
        strip.graph.push_input(carriers[0], last);
        return last;
    };
    for (part, &carrier) in (0..).zip(carriers) {
        let totals = strip.vector(next, part);
        strip.graph.push_input(carrier, totals);
    }
    for iteration in 0..plan.length {
        let (lane, graph) = (strip.scalar(next, iteration), &mut *strip.graph);
        total = match reduction {
            Reduction::Combine(op) => graph.make(op, &[total, lane]),
            Reduction::Minimum | Reduction::Maximum => {
                let order = if reduction == Reduction::Minimum { [lane, total] } else { [total, lane] };
                let improves = graph.make(Op::Lt, &order);
                graph.make(Op::Select, &[improves, lane, total])
            }
        };
    }
    total
}

/// Leads the vector loop's exit into the merge of the failed tests, before the original, which is now short.
fn resume_original(
    graph: &mut Graph,
    kernel: &Kernel,
    plan: &Plan,
    exit: NodeId,
    resumed: &[(NodeId, NodeId)],
) {
    let merge = graph.input(kernel.header, ENTRY);
    let failures = graph.inputs(merge).len();
    graph.push_input(merge, exit);
    for &(phi, value) in resumed {
        let inputs = [&[merge], &vec![graph.entry_value(phi); failures][..], &[value]].concat();
        let start = graph.add(Op::Phi(graph.ty(phi)), &inputs);
        graph.set_entry_value(phi, start);
    }
    let trips = plan.length / 2 + 1;
    graph.update_loop(kernel.header, |info| info.trips = trips);
    let (test, stays) = (kernel.count.test, Probability::new(1.0 - 1.0 / f64::from(trips)));
    graph.set_op(test.node, Op::Branch(if test.expected(graph) { stays } else { stays.inverse() }));
}
