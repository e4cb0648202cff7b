//! The verifier. It checks, in this order, that:
//!
//! 1. each node has live inputs of the right number and types;
//! 2. each control node has the right successors and is reachable, and every cycle is a natural loop with one
//!    preheader and one latch (exits are always dedicated, since an arm has one predecessor);
//! 3. the memory chain follows the control flow exactly;
//! 4. floating nodes form no cycle, and every input dominates its use;
//! 5. a state describes each virtual object that it reaches;
//! 6. while the graph has exit markers, every edge, value, memory state and dependency that leaves a loop passes
//!    one, and afterwards that none is left.

mod inputs;

use std::fmt;
use std::sync::Arc;

use self::inputs::has_right_inputs;
use crate::markers::{loops_left, unmarked_edges};
use crate::{
    Anchors, Cfg, Edge, Graph, NodeId, NodeMap, Op, Type, earliest, floating_postorder, needed_after,
};

/// A broken rule.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VerifyError {
    pub node: NodeId,
    pub problem: &'static str,
    op: Op,
}

impl fmt::Display for VerifyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} ({:?}) {}", self.node, self.op, self.problem)
    }
}

impl std::error::Error for VerifyError {}

type Verdict = Result<(), VerifyError>;

fn require(graph: &Graph, node: NodeId, holds: bool, problem: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(VerifyError { node, problem, op: graph.op(node) }) }
}

/// Checks every rule of the IR.
pub fn verify(graph: &Graph) -> Verdict {
    let cfg = verify_shape(graph)?;
    check_memory(graph, &cfg)?;
    let early = check_dominance(graph, &cfg)?;
    check_states(graph, &cfg)?;
    check_markers(graph, &cfg, &early)
}

/// The first two checks, which the analysis of control flow relies on.
pub(crate) fn verify_shape(graph: &Graph) -> Result<Arc<Cfg>, VerifyError> {
    let reached = graph.reachable_controls();
    for node in graph.nodes() {
        require(
            graph,
            node,
            graph.inputs(node).iter().all(|&input| graph.is_live(input)),
            "uses a dead node",
        )?;
        require(graph, node, has_right_inputs(graph, node), "has the wrong number or types of inputs")?;
        if graph.op(node).is_control() {
            require(graph, node, reached[node], "is unreachable")?;
            require(graph, node, has_right_successors(graph, node), "has the wrong successors")?;
        }
    }
    let cfg = graph.cfg();
    for block in cfg.blocks() {
        let head = cfg.first(block);
        for (index, &from) in cfg[block].predecessors.iter().enumerate() {
            let is_back_edge = matches!(graph.op(head), Op::Loop(_)) && index == 1;
            let fits = if is_back_edge { cfg.block_dominates(block, from) } else { from < block };
            require(graph, head, fits, "is on a cycle that is no natural loop, or lacks its back edge")?;
        }
    }
    Ok(cfg)
}

fn has_right_successors(graph: &Graph, node: NodeId) -> bool {
    let next: Vec<Op> = graph.uses_of_kind(node, Edge::Control).map(|edge| graph.op(edge.user)).collect();
    match graph.op(node) {
        Op::Branch(_) => matches!(next[..], [Op::IfTrue, Op::IfFalse] | [Op::IfFalse, Op::IfTrue]),
        op => next.len() == usize::from(!op.is_terminator()),
    }
}

fn check_memory(graph: &Graph, cfg: &Cfg) -> Verdict {
    let mut after = NodeMap::new(graph, Graph::START);
    for &node in &cfg.all_controls()[1..] {
        after[node] = graph.memory_defined_at(node).unwrap_or(after[graph.input(node, 0)]);
    }
    for &node in &cfg.all_controls()[1..] {
        let (op, defined) = (graph.op(node), graph.memory_defined_at(node));
        let states = graph.pinned(node).filter(|&pinned| graph.ty(pinned) == Type::Memory).count();
        require(graph, node, states <= 1 && (states == 1 || op != Op::LoopExit), "needs one memory state")?;
        let edges = if op.is_join() { graph.inputs(node) } else { &graph.inputs(node)[..1] };
        for (index, &from) in edges.iter().enumerate() {
            let expected = defined.map_or(after[node], |memory| graph.input(memory, index + 1));
            require(graph, defined.unwrap_or(node), after[from] == expected, "breaks the memory chain")?;
        }
    }
    Ok(())
}

fn check_dominance(graph: &Graph, cfg: &Cfg) -> Result<Anchors, VerifyError> {
    let floating = floating_postorder(graph, cfg);
    let mut done = NodeMap::new(graph, false);
    for &node in &floating {
        let ready = graph.inputs(node).iter().all(|&input| done[input] || !graph.is_floating(input));
        require(graph, node, ready, "is on a cycle without a phi")?;
        done[node] = true;
    }
    let early = earliest(graph, cfg);
    for node in graph.nodes() {
        require(graph, node, done[node] || !graph.is_floating(node), "is unused")?;
        for &edge in graph.uses(node) {
            if !matches!(graph.edge(edge), Edge::Control | Edge::Owner)
                && (done[edge.user] || !graph.is_floating(edge.user))
            {
                let dominates = cfg.dominates(early[node], needed_after(graph, &early, edge));
                require(graph, edge.user, dominates, "has an input that does not dominate it")?;
            }
        }
    }
    Ok(early)
}

fn check_states(graph: &Graph, cfg: &Cfg) -> Verdict {
    for &node in cfg.all_controls() {
        let Some(view) = graph.state_of(node).map(|state| graph.view_state(state)) else { continue };
        let described = |value| match graph.op(value) {
            Op::VirtualRef { object, .. } => {
                view.objects.iter().filter(|other| other.object == object).count() == 1
            }
            _ => true,
        };
        require(
            graph,
            node,
            view.values().all(described),
            "has a state that does not describe a virtual object",
        )?;
    }
    Ok(())
}

fn check_markers(graph: &Graph, cfg: &Cfg, early: &Anchors) -> Verdict {
    for block in cfg.blocks() {
        let (head, controls) = (cfg.first(block), cfg.controls(block));
        let marked = graph.has_exit_markers && graph.op(head).is_arm();
        let mut wanted = marked.then(|| loops_left(graph, cfg, head)).into_iter().flatten();
        for &node in &controls[1..] {
            let exited = (graph.op(node) == Op::LoopExit).then(|| graph.input(node, 1));
            require(
                graph,
                node,
                exited == wanted.next(),
                "is a stray loop exit, or stands where one is missing",
            )?;
        }
        require(graph, head, wanted.next().is_none(), "leaves a loop without a marker")?;
    }
    if graph.has_exit_markers
        && let Some((_, edge)) =
            unmarked_edges(graph, cfg, early, |node| cfg.loop_of(graph, early[node])).first()
    {
        return require(graph, edge.user, false, "uses a node from inside a loop without a marker");
    }
    Ok(())
}
