//! Sends each edge into a merge straight on to the arm that the branch after the merge would choose for it.
//! Inlined predicates and chains of `and` and `or` have this shape.
//!
//! ```text
//! before                            after
//! b3: merge b1, b2                  b2: branch c, b4, b5
//!   v = phi.bool true, c            b4: merge b1, b2
//!   branch v, b4, b5
//! ```
//!
//! Each arm becomes a merge of the old arm and the edges that are sent there. The old merge then dominates
//! neither, so what its block defined is defined anew in both arms, and joined by phis where the arms meet.

use foldhash::{HashMap, HashSet};

use super::{Context, Pass};
use crate::facts::Orderings;
use crate::schedule::place;
use crate::{
    Anchors, BlockId, Cfg, Edge, Graph, NodeId, Nodes, Op, Type, floating_postorder, fold, needed_after,
    thread_memory,
};

pub(super) const PASS: Pass = Pass {
    name: "thread-branches",
    summary: "skips a branch on the edges that decide it",
    optional: true,
    run,
};

/// Threading one branch can bring the next up to a merge.
const MAX_ROUNDS: usize = 4;
/// How far above an edge to look for a test of the same condition.
const LOOK_BACK: usize = 8;
/// How many levels of a condition are folded for each edge.
const MAX_DEPTH: u32 = 4;

fn run(graph: &mut Graph, context: &mut Context) {
    for round in 1..=MAX_ROUNDS {
        if graph.must_stop() {
            return;
        }
        let mut merges = graph.nodes_where(|op| op == Op::Merge);
        merges.retain(|&merge| plan(graph, merge).is_some());
        if merges.is_empty() {
            return;
        }
        thread_merges(graph, merges);
        context.end_round(graph, round);
    }
}

/// Threads as many of the merges as one analysis of the control flow allows, and mends the memory chain.
fn thread_merges(graph: &mut Graph, mut merges: Vec<NodeId>) {
    let cfg = graph.cfg();
    let mut places = place(graph, &cfg, &floating_postorder(graph, &cfg));
    // Threading reads the old `cfg` only below its merge, and changes control flow only there and above.
    merges.sort_by_key(|&merge| cfg.order(merge));
    let mut loads: Vec<(NodeId, NodeId)> = Vec::new();
    let mut waiting_blocks = HashSet::default();
    for merge in merges {
        if graph.must_stop() {
            return;
        }
        // A load that waits for its memory does not show yet that it depends on this merge.
        if waiting_blocks.contains(&cfg.block_of(merge)) {
            continue;
        }
        let Some((branch, outcomes)) = plan(graph, merge) else { continue };
        let first_load = loads.len();
        let threading = Threading {
            cfg: &cfg,
            places: &mut places,
            merge,
            arms: graph.arms(branch).map(|arm| (cfg.block_of(arm), arm)),
            defined: Vec::new(),
            versions: HashMap::default(),
            loads: &mut loads,
        };
        threading.apply(graph, outcomes);
        let controls = loads[first_load..].iter().map(|&(_, at)| at).filter(|&at| cfg.knows(at));
        waiting_blocks.extend(controls.map(|at| cfg.block_of(at)));
    }
    thread_memory(graph, &graph.cfg());
    for (load, control) in loads {
        // Its place may be an arm that has been given a merge since, and is then after that merge.
        let control = graph.resolve(control);
        let is_new_merge = |&next: &NodeId| !cfg.knows(next) && graph.input(next, 0) == control;
        let merge = graph.successor(control).map(|edge| edge.user).filter(is_new_merge);
        graph.set_input(load, 0, graph.memory_after(merge.unwrap_or(control)));
    }
}

/// The branch after a merge and its outcome for each edge, if some edge decides it.
fn plan(graph: &Graph, merge: NodeId) -> Option<(NodeId, Vec<Option<bool>>)> {
    let mut branch = graph.successor(merge)?.user;
    while graph.op(branch) == Op::Anchor {
        branch = graph.successor(branch)?.user;
    }
    let Op::Branch(_) = graph.op(branch) else { return None };
    let edges = 0..graph.inputs(merge).len();
    let outcomes: Vec<_> = edges.map(|edge| outcome(graph, graph.input(branch, 1), merge, edge)).collect();
    outcomes.iter().any(Option::is_some).then_some((branch, outcomes))
}

/// The value of the condition for one edge, if the phis' inputs or a test just above the edge decide it.
fn outcome(graph: &Graph, condition: NodeId, merge: NodeId, edge: usize) -> Option<bool> {
    let on_edge = |node: NodeId| match graph.op(node) {
        Op::Phi(_) if graph.input(node, 0) == merge => graph.input(node, edge + 1),
        _ => node,
    };
    if let Some(bits) = evaluate(graph, condition, &on_edge, MAX_DEPTH) {
        return Some(bits != 0);
    }
    let operands: Nodes = graph.inputs(condition).iter().map(|&input| on_edge(input)).collect();
    let op = graph.op(condition);
    let decide = |(tested, holds): (NodeId, bool)| match (graph.op(tested), graph.inputs(tested)) {
        _ if op.is_pinned() => (tested == on_edge(condition)).then_some(holds),
        (_, inputs) if inputs != &operands[..] => None,
        (known, _) if known == op => Some(holds),
        (known, _) if op.compares_integers() && known.compares_integers() => {
            Orderings::given(known, holds).decide(op)
        }
        _ => None,
    };
    let above =
        |&control: &NodeId| (!graph.op(control).is_join()).then(|| graph.inputs(control).first().copied())?;
    let tests = std::iter::successors(Some(graph.input(merge, edge)), above).take(LOOK_BACK);
    tests.filter_map(|test| graph.tested_by(test)).find_map(decide)
}

/// The bits of a node on an edge, if it folds to a constant there.
fn evaluate(graph: &Graph, node: NodeId, on_edge: &impl Fn(NodeId) -> NodeId, depth: u32) -> Option<u64> {
    graph.constant_bits(on_edge(node)).or_else(|| {
        let (op, (operands, _)) = (graph.op(node), graph.op(node).signature()?);
        let operand = |index| evaluate(graph, graph.input(node, index), on_edge, depth.checked_sub(1)?);
        match (op, operand(0), operand(operands.len() - 1)) {
            (Op::BoolAnd, Some(0), _) | (Op::BoolAnd, _, Some(0)) => Some(0),
            (Op::BoolOr, Some(1), _) | (Op::BoolOr, _, Some(1)) => Some(1),
            (_, a, b) => fold(op, a?, b?),
        }
    })
}

/// The threading of one merge.
struct Threading<'a> {
    cfg: &'a Cfg,
    places: &'a mut Anchors,
    merge: NodeId,
    /// The block of each arm, and the node that now starts it.
    arms: [(BlockId, NodeId); 2],
    /// The nodes of the merge's block that depend on the merge.
    defined: Vec<NodeId>,
    /// What stands for one of those in an arm, or after a join below the arms.
    versions: HashMap<(NodeId, BlockId), NodeId>,
    /// Loads that must read the memory after some control node, once the memory chain is whole again.
    loads: &'a mut Vec<(NodeId, NodeId)>,
}

impl Threading<'_> {
    fn apply(mut self, graph: &mut Graph, mut outcomes: Vec<Option<bool>>) {
        let (cfg, merge) = (self.cfg, self.merge);
        graph.inherit_origin(merge);
        let outside = self.find_definitions(graph);
        let edges = graph.inputs(merge).to_vec();
        // The merge keeps an edge. If that one decides the branch too, the peepholes remove both.
        if outcomes.iter().all(Option::is_some) {
            let holds = graph.bool(outcomes[0].take() == Some(true));
            graph.set_input(cfg.last(cfg.block_of(merge)), 1, holds);
        }
        for (side, (block, arm)) in self.arms.into_iter().enumerate() {
            let sent: Vec<usize> =
                (0..edges.len()).filter(|&edge| outcomes[edge] == Some(side == 0)).collect();
            let join =
                graph.insert_after(arm, Op::Merge, &sent.iter().map(|&edge| edges[edge]).collect::<Nodes>());
            graph.redirect(arm, Edge::Dependency, join);
            self.arms[side].1 = join;
            for phi in graph.pinned(merge).filter(|&phi| graph.ty(phi) != Type::Memory).collect::<Nodes>() {
                let inputs =
                    [join, phi].into_iter().chain(sent.iter().map(|&edge| graph.input(phi, edge + 1)));
                let version = graph.add(graph.op(phi), &inputs.collect::<Nodes>());
                self.versions.insert((phi, block), version);
            }
        }
        for (user, index, at) in outside {
            let block = cfg.block_of(at);
            self.rewrite_input(graph, user, index, block, self.current(at));
        }
        for edge in (0..edges.len()).rev().filter(|&edge| outcomes[edge].is_some()) {
            graph.remove_predecessor(merge, edge);
        }
    }

    /// Fills `defined`, and returns the uses of those nodes outside the block, with their places.
    fn find_definitions(&mut self, graph: &Graph) -> Vec<(NodeId, usize, NodeId)> {
        let (cfg, block) = (self.cfg, self.cfg.block_of(self.merge));
        self.defined.extend(cfg.controls(block).iter().filter(|&&node| !graph.op(node).ends_block()));
        self.defined.extend(graph.pinned(self.merge));
        let (mut outside, mut next) = (Vec::new(), 0);
        while let Some(&node) = self.defined.get(next) {
            next += 1;
            for &edge in graph.uses(node) {
                let kind = graph.edge(edge);
                if matches!(kind, Edge::Control | Edge::Owner)
                    || kind == Edge::Memory && !graph.is_floating(edge.user)
                {
                    continue;
                }
                let at = needed_after(graph, self.places, edge);
                if cfg.block_of(at) != block {
                    outside.push((edge.user, edge.index(), at));
                } else if graph.is_floating(edge.user) && !self.defined.contains(&edge.user) {
                    self.defined.push(edge.user);
                }
            }
        }
        outside
    }

    /// An arm's place is now after its merge.
    fn current(&self, control: NodeId) -> NodeId {
        let arm = self.arms.iter().find(|arm| self.cfg.first(arm.0) == control);
        arm.map_or(control, |arm| arm.1)
    }

    fn rewrite_input(&mut self, graph: &mut Graph, user: NodeId, index: usize, block: BlockId, at: NodeId) {
        let input = graph.input(user, index);
        match graph.op(user).edge(index) {
            Edge::Memory => self.loads.push((user, at)),
            Edge::Dependency => {
                graph.set_input(user, index, self.current(self.cfg.first(self.region(block))))
            }
            _ => {
                let version = self.version(graph, input, self.region(block));
                graph.set_input(user, index, version);
            }
        }
    }

    /// The arm or join that dominates a block below the merge, and is itself directly below the merge.
    fn region(&self, mut block: BlockId) -> BlockId {
        while self.cfg[block].dominator != self.cfg.block_of(self.merge) {
            block = self.cfg[block].dominator;
        }
        block
    }

    /// What stands for a node of the merge's block in a region: a phi at a join, and otherwise a copy.
    fn version(&mut self, graph: &mut Graph, node: NodeId, region: BlockId) -> NodeId {
        if let Some(&version) = self.versions.get(&(node, region)) {
            return version;
        }
        let (cfg, head) = (self.cfg, self.cfg.first(region));
        let version = if graph.op(head).is_join() && graph.ty(node) != Type::State {
            let mut inputs = vec![head];
            for &from in &cfg[region].predecessors {
                inputs.push(self.version(graph, node, self.region(from)));
            }
            graph.add(Op::Phi(graph.ty(node)), &inputs)
        } else {
            let copy = graph.add(graph.op(node), &Nodes::from_slice(graph.inputs(node)));
            for index in 0..graph.inputs(copy).len() {
                if self.defined.contains(&graph.input(copy, index)) {
                    self.rewrite_input(graph, copy, index, region, self.current(head));
                }
            }
            copy
        };
        self.places[version] = head;
        self.versions.insert((node, region), version);
        version
    }
}
