//! Interleaving: runs an inner loop for two iterations of the loop around it at once, to hide latency.
//!
//! A loop that iterates a formula waits for each result, and is too long for the processor to see past its end.
//! If it has no effects and its inputs follow from the outer counter, the next run can be started early:
//!
//! ```text
//! before                 after
//! for x                  for x
//!   z = start(x)           if ahead: z = saved
//!   while more(z)          else:     z, saved = start(x), start(x + 1)
//!     z = f(z, x)                    while more(z) and more(saved)
//!   use z                              z, saved = f(z, x), f(saved, x + 1)
//!                          ahead = not ahead
//!                          while more(z)
//!                            z = f(z, x)
//!                          use z
//! ```
//!
//! The joint loop only moves both runs forward, and the original finishes each in its turn. So no effect changes
//! its place, no exit is copied, and if there is no next iteration the work done for it is simply dropped.

mod test_first;

use foldhash::{HashMap, HashSet};

use super::{Context, Pass};
use crate::loops::{BACK, Body, ENTRY, Mark, Shape, Substitution, controls, marked_loops};
use crate::{BlockId, Cfg, Graph, LoopId, NodeId, Nodes, Op, Probability, Type, close_loops, thread_memory};

pub(super) const PASS: Pass = Pass {
    name: "interleave",
    summary: "overlaps two runs of an inner loop that waits for its own results",
    optional: true,
    run,
};

/// Shorter loops overlap in the processor anyway.
const MIN_TRIPS: u32 = 8;
/// Two runs of a larger loop would not fit in the registers.
const MAX_OPERATIONS: usize = 24;
const MAX_VARIABLES: usize = 6;
/// A loop has room for a second run if it waits this many cycles in each iteration, and one for every two operations.
const MIN_LATENCY: usize = 4;

fn run(graph: &mut Graph, context: &mut Context) {
    while let Some(cfg) = marked_loops(graph)
        && let Some(nest) = cfg.loops().filter(|&id| is_candidate(graph, cfg[id].node)).find_map(|id| {
            let decline = |reason: &&str| {
                context.remark(graph.origin(cfg[id].node), || format!("not interleaved: {reason}"))
            };
            Nest::new(graph, &cfg, id)?.inspect_err(decline).ok()
        })
    {
        context.changed();
        context.remark(graph.origin(nest.inner.header), || "two runs of the loop overlap".into());
        let header = nest.inner.header;
        graph.mark(header, Mark::Interleaved);
        if test_first::test_first(graph, &nest.inner, &nest.path, &nest.variables) {
            close_loops(graph);
            if graph.must_stop() {
                return;
            }
        }
        let cfg = graph.cfg();
        if let Some(nest) =
            cfg.loops().find(|&id| cfg[id].node == header).and_then(|id| Nest::new(graph, &cfg, id)?.ok())
        {
            nest.interleave(graph, &cfg);
            thread_memory(graph, &graph.cfg());
            close_loops(graph);
        }
    }
}

fn is_candidate(graph: &Graph, header: NodeId) -> bool {
    // Where the data decide when the loop ends, its first runs say little about the later ones.
    let is_brief =
        graph.loop_exits(header).count() == 1 && (1..MIN_TRIPS).contains(&graph.loop_info(header).trips);
    !is_brief && !graph.is_marked(header, Mark::Interleaved) && !graph.is_marked(header, Mark::Vectorized)
}

/// An inner loop that can be interleaved, and the loop around it.
struct Nest {
    id: LoopId,
    inner: Body,
    outer: Body,
    /// The inner loop's control nodes, which form one path.
    path: Vec<NodeId>,
    variables: Vec<NodeId>,
    /// The inner loop's nodes that can differ between the two runs.
    varying: HashSet<NodeId>,
}

impl Nest {
    /// Gives the nest or the reason against it, unless the loop is no inner one of pure computation on one path.
    fn new(graph: &Graph, cfg: &Cfg, id: LoopId) -> Option<Result<Self, &'static str>> {
        let (header, parent) = (cfg[id].node, cfg[id].parent?);
        if !cfg[id].is_innermost {
            return None;
        }
        let path: Vec<NodeId> =
            cfg[id].blocks.iter().flat_map(|&block| controls(graph, cfg.first(block))).collect();
        let is_plain = |&node: &NodeId| {
            matches!(
                graph.op(node),
                Op::LoopState | Op::Branch(_) | Op::IfTrue | Op::IfFalse | Op::Safepoint { .. }
            )
        };
        if !path[1..].iter().all(is_plain) || Shape::new(graph, cfg, id).checks.is_empty() {
            return None;
        }
        let variables: Vec<NodeId> = graph.pinned(header).filter(|&phi| graph.ty(phi).is_value()).collect();
        let (inner, outer) = (Body::new(graph, header), Body::new(graph, cfg[parent].node));
        let mut nest = Self { id, inner, outer, path, variables, varying: HashSet::default() };
        let Some((operations, counters)) = nest.computation(graph) else {
            return Some(Err("its values do not follow from the counters of the loop around it"));
        };
        nest.varying = nest.reached_from(graph, counters);
        let work = operations.iter().filter(|&&node| nest.inner.contains(node)).count();
        Some(if work > MAX_OPERATIONS || nest.variables.len() > MAX_VARIABLES {
            Err("two runs would not fit in the registers")
        } else if !nest.variables.iter().any(|phi| nest.varying.contains(phi)) {
            Err("all its runs are the same")
        } else if nest.latency(graph, &operations) < work.div_ceil(2).max(MIN_LATENCY) {
            Err("it does not wait for its own results")
        } else {
            Ok(nest)
        })
    }

    /// The operations that a run needs, inputs first, and the outer counters that they start from. There are none
    /// if a run cannot be computed ahead of time.
    fn computation(&self, graph: &Graph) -> Option<(Vec<NodeId>, Vec<NodeId>)> {
        let is_arithmetic = |node| {
            let op = graph.op(node);
            (op.signature().is_some() || op == Op::Select) && graph.dependencies(node).is_empty()
        };
        let is_computed = |&node: &NodeId| graph.is_floating(node) && graph.ty(node) != Type::State;
        if !self.inner.nodes.iter().copied().filter(is_computed).all(is_arithmetic) {
            return None;
        }
        let tests = self.path.iter().filter(|&&node| matches!(graph.op(node), Op::Branch(_)));
        let values = self.variables.iter().flat_map(|&phi| graph.inputs(phi)[1..].iter().copied());
        let mut stack: Vec<NodeId> = tests.map(|&test| graph.input(test, 1)).chain(values).collect();
        let mut done: HashSet<NodeId> = self.variables.iter().copied().collect();
        let (mut operations, mut counters) = (Vec::new(), Vec::new());
        while let Some(&node) = stack.last() {
            let is_pending = |node: &NodeId| self.outer.contains(*node) && !done.contains(node);
            if !is_pending(&node) {
                stack.pop();
            } else if self.is_outer_counter(graph, node) {
                done.insert(node);
                counters.push(node);
            } else if !is_arithmetic(node) {
                return None;
            } else if let Some(input) = graph.inputs(node).iter().copied().find(is_pending) {
                stack.push(input);
            } else {
                done.insert(node);
                operations.push(node);
            }
        }
        Some((operations, counters))
    }

    /// Whether the node is a phi of the outer loop whose next value is known at the top of an iteration.
    fn is_outer_counter(&self, graph: &Graph, node: NodeId) -> bool {
        graph.is_phi_of(node, self.outer.header) && {
            let next = graph.back_value(node);
            matches!(graph.op(next), Op::Add | Op::Sub | Op::FAdd | Op::FSub)
                && graph.inputs(next).iter().all(|&input| input == node || !self.outer.contains(input))
        }
    }

    /// The inner loop's phis and the floating nodes of the nest that are computed from the given nodes.
    fn reached_from(&self, graph: &Graph, mut stack: Vec<NodeId>) -> HashSet<NodeId> {
        let mut reached = HashSet::default();
        while let Some(node) = stack.pop() {
            let carries = |&user: &NodeId| {
                graph.is_phi_of(user, self.inner.header)
                    || graph.is_floating(user) && self.outer.contains(user)
            };
            stack.extend(graph.users(node).filter(carries).filter(|&user| reached.insert(user)));
        }
        reached
    }

    /// The cycles by which each iteration delays the next, found by timing a few of them.
    fn latency(&self, graph: &Graph, operations: &[NodeId]) -> usize {
        const ROUNDS: usize = 4;
        let mut ready = HashMap::<NodeId, usize>::default();
        let mut iterate = || {
            for _ in 0..ROUNDS {
                for &node in operations.iter().filter(|&&node| self.inner.contains(node)) {
                    let start = graph.inputs(node).iter().filter_map(|input| ready.get(input)).max();
                    ready.insert(node, start.unwrap_or(&0) + cycles(graph.op(node)));
                }
                let next = |&phi: &NodeId| (phi, ready.get(&graph.back_value(phi)).copied().unwrap_or(0));
                ready.extend(self.variables.iter().map(next).collect::<Vec<_>>());
            }
            self.variables.iter().map(|phi| ready[phi]).max().unwrap_or(0)
        };
        let warm = iterate();
        iterate().saturating_sub(warm) / ROUNDS
    }

    fn interleave(&self, graph: &mut Graph, cfg: &Cfg) {
        let (header, outer) = (self.inner.header, self.outer.header);
        graph.inherit_origin(header);

        // What one outer iteration hands to the next: whether it ran ahead, and how far it got.
        let mut nothing = vec![graph.bool(false)];
        nothing.extend(self.variables.iter().map(|&phi| graph.intern(Op::Undef(graph.ty(phi)), &[])));
        let carried: Vec<NodeId> = nothing
            .iter()
            .map(|&first| graph.add(Op::Phi(graph.ty(first)), &[outer, first, first]))
            .collect();

        let [resumes, starts] = graph.add_branch(graph.input(header, ENTRY), carried[0], Probability::EVEN);
        let (finished, [this_run, next_run]) = self.joint_loop(graph, starts);
        let merge = graph.add(Op::Merge, &[resumes, finished]);
        graph.set_input(header, ENTRY, merge);
        let phi = |graph: &mut Graph, a, b| graph.add(Op::Phi(graph.ty(a)), &[merge, a, b]);
        for ((&variable, &saved), &reached) in self.variables.iter().zip(&carried[1..]).zip(&this_run) {
            let start = phi(graph, saved, reached);
            graph.set_entry_value(variable, start);
        }
        let ahead = std::iter::once(graph.bool(true)).chain(next_run);
        let handed: Vec<NodeId> =
            nothing.iter().zip(ahead).map(|(&none, some)| phi(graph, none, some)).collect();
        for (phi, value) in carried.into_iter().zip(self.at_outer_latch(graph, cfg, nothing, handed)) {
            graph.set_back_value(phi, value);
        }
    }

    /// Builds the loop that advances both runs while neither would leave. Returns where it ends, and each run's
    /// variables at the top of the iteration that it did not finish.
    fn joint_loop(&self, graph: &mut Graph, entry: NodeId) -> (NodeId, [Vec<NodeId>; 2]) {
        let header = graph.add(graph.op(self.inner.header), &[entry]);
        let in_outer = |node| self.outer.contains(node);
        let mut runs = [Substitution::default(), Substitution::on_edge(graph, self.outer.header, BACK)];
        let mut phis = [Vec::new(), Vec::new()];
        for &variable in &self.variables {
            for run in 0..2 {
                let phi = if run == 1 && !self.varying.contains(&variable) {
                    phis[0][phis[1].len()]
                } else {
                    let first = runs[run].apply(graph, graph.entry_value(variable), in_outer);
                    graph.add(Op::Phi(graph.ty(variable)), &[header, first])
                };
                runs[run].insert(variable, phi);
                phis[run].push(phi);
            }
        }
        let (mut control, exit) = (header, graph.add(Op::Merge, &[]));
        for (&node, &next) in self.path.iter().zip(self.path[1..].iter().chain([&header])) {
            match graph.op(node) {
                Op::Branch(probability) => {
                    let mut conditions: Nodes =
                        runs.iter_mut().map(|run| run.apply(graph, graph.input(node, 1), in_outer)).collect();
                    conditions.dedup();
                    for condition in conditions {
                        let [if_true, if_false] = graph.add_branch(control, condition, probability);
                        let (stays, leaves) = if graph.op(next) == Op::IfFalse {
                            (if_false, if_true)
                        } else {
                            (if_true, if_false)
                        };
                        graph.push_input(exit, leaves);
                        control = stays;
                    }
                }
                // The first run is where the program really is, so its state serves. Memory is threaded later.
                op @ Op::Safepoint { .. } => {
                    let state =
                        runs[0].apply(graph, graph.last_input(node), |node| self.inner.contains(node));
                    control = graph.add(op, &[control, Graph::START, state]);
                }
                _ => {}
            }
        }
        graph.push_input(header, control);
        for (run, phis) in runs.iter_mut().zip(&phis) {
            for (&variable, &phi) in self.variables.iter().zip(phis) {
                if graph.inputs(phi).len() == 2 {
                    let next = run.apply(graph, graph.back_value(variable), in_outer);
                    graph.push_input(phi, next);
                }
            }
        }
        (exit, phis)
    }

    /// Carries values to the outer loop's back edge: `handed` if the iteration came by the inner loop, and
    /// otherwise `nothing`.
    fn at_outer_latch(
        &self,
        graph: &mut Graph,
        cfg: &Cfg,
        nothing: Vec<NodeId>,
        handed: Vec<NodeId>,
    ) -> Vec<NodeId> {
        let outer = &cfg[cfg[self.id].parent.expect("the loop is an inner one")];
        let mut values = HashMap::<BlockId, Vec<NodeId>>::default();
        values.extend([(outer.header, nothing), (cfg[self.id].header, handed)]);
        for &block in &outer.blocks {
            if !values.contains_key(&block) {
                let forward = cfg[block].predecessors.iter().filter(|&&from| from < block);
                let incoming: Vec<&Vec<NodeId>> = forward.map(|from| &values[from]).collect();
                let mut merged = incoming[0].clone();
                if incoming.iter().any(|&other| *other != merged) {
                    for (index, value) in merged.iter_mut().enumerate() {
                        let inputs =
                            std::iter::once(cfg.first(block)).chain(incoming.iter().map(|v| v[index]));
                        *value = graph.add(Op::Phi(graph.ty(*value)), &inputs.collect::<Nodes>());
                    }
                }
                values.insert(block, merged);
            }
        }
        values.remove(&outer.latch).expect("the latch is in the loop")
    }
}

/// A typical latency.
fn cycles(op: Op) -> usize {
    match op {
        Op::FDiv | Op::FSqrt => 13,
        Op::FloorDiv | Op::FloorMod | Op::UDiv => 8,
        Op::Mul | Op::MulHiU | Op::FMul | Op::FFloor | Op::FCeil | Op::IntToFloat | Op::FloatToInt => 3,
        Op::FAdd | Op::FSub => 2,
        Op::FloatToBits | Op::BitsToFloat => 0,
        _ => 1,
    }
}
