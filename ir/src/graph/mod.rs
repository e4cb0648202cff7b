//! The graph: its nodes, their edges in both directions, and what can be asked about one node.
//!
//! Invariants:
//! - An id is never reused, so side tables stay valid while nodes are added.
//! - Control nodes live as long as `Start` reaches them, so a loop that never exits needs no further edge.
//! - Memory phis and `LoopExitEffect`s live as long as their owner, so every point has a memory state.
//! - Every edit queues the nodes that it affects. Only `simplify` drops nodes for being unused.

mod control;
mod edit;
mod ids;
mod numbering;
mod worklist;

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use hashbrown::HashTable;
use smallvec::SmallVec;

pub use self::ids::{NodeId, NodeMap, Nodes, Use};
use crate::schedule::Earliest;
use crate::{Budget, Cfg, Edge, Op, Type};

/// A list of edges is contiguous, and many who ask for one look at only a part of it.
const EDGES_PER_STEP: usize = 4;

#[derive(Clone)]
struct Node {
    origin: u32,
    /// The hash under which the value table holds the node, if it does.
    numbered: Option<u32>,
    /// The node that took its place; itself until then.
    replacement: NodeId,
    inputs: Nodes,
    /// Where each input lists this use, so that an edge is removed in constant time.
    use_slots: SmallVec<[u32; 4]>,
    uses: SmallVec<[Use; 2]>,
}

/// What most walks ask about a node, kept apart from its edges so that they touch little memory.
#[derive(Clone, Copy)]
struct Summary {
    ty: Type,
    live: bool,
    queued: bool,
    floating: bool,
    is_copy: bool,
}

/// One function in sea-of-nodes form.
#[derive(Clone)]
pub struct Graph {
    nodes: Vec<Node>,
    ops: Vec<Op>,
    summaries: Vec<Summary>,
    /// Dropped by any change to control flow.
    cfg: OnceLock<Arc<Cfg>>,
    /// Dropped by any change to an edge.
    pub(crate) earliest: OnceLock<Earliest>,
    /// Counts the edges that were pointed elsewhere. Only that can leave a dead cycle, so it tells when to sweep.
    pub(crate) redirections: usize,
    /// The value-numbered nodes, by operation and inputs.
    values: HashTable<NodeId>,
    worklist: VecDeque<NodeId>,
    live: usize,
    /// The origin that new nodes get.
    origin: u32,
    /// Whether loops carry exit markers, as they do from the builder until `eliminate-exits`.
    pub has_exit_markers: bool,
    /// Counts the work done on the graph.
    pub budget: Budget,
}

impl Default for Graph {
    fn default() -> Self {
        Self::new()
    }
}

impl Graph {
    pub const START: NodeId = NodeId::new(0);

    /// A graph with only its `Start`.
    pub fn new() -> Self {
        let mut graph = Self {
            nodes: Vec::new(),
            ops: Vec::new(),
            summaries: Vec::new(),
            cfg: OnceLock::new(),
            earliest: OnceLock::new(),
            redirections: 0,
            values: HashTable::new(),
            worklist: VecDeque::new(),
            live: 0,
            origin: 0,
            has_exit_markers: false,
            budget: Budget::default(),
        };
        graph.add(Op::Start, &[]);
        graph
    }

    /// Whether the budget is spent or the work is cancelled. The graph is then good only for dropping.
    #[inline]
    pub fn must_stop(&self) -> bool {
        self.budget.check().is_err()
    }

    /// The control flow. It is analysed again only after it has changed.
    pub fn cfg(&self) -> Arc<Cfg> {
        Arc::clone(self.cfg.get_or_init(|| Arc::new(Cfg::new(self))))
    }

    /// Whether `cfg` is the one that [`Graph::cfg`] would give.
    pub(crate) fn is_current(&self, cfg: &Cfg) -> bool {
        self.cfg.get().is_some_and(|current| std::ptr::eq(&**current, cfg))
    }

    /// The number of live nodes.
    pub fn node_count(&self) -> usize {
        self.live
    }

    /// A bound on [`NodeId::index`].
    pub(crate) fn id_limit(&self) -> usize {
        self.nodes.len()
    }

    /// The live nodes, oldest first.
    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = NodeId> + '_ {
        self.budget.charge(self.nodes.len());
        (0..self.nodes.len() as u32).map(NodeId::new).filter(|&node| self.is_live(node))
    }

    /// The live nodes whose operation passes the test.
    pub fn nodes_where(&self, test: impl Fn(Op) -> bool) -> Vec<NodeId> {
        self.nodes().filter(|&node| test(self.op(node))).collect()
    }

    pub(crate) fn is_live(&self, node: NodeId) -> bool {
        self.summaries[node.index()].live
    }

    pub(crate) fn is_floating(&self, node: NodeId) -> bool {
        self.summaries[node.index()].floating
    }

    pub(crate) fn is_alloc(&self, node: NodeId) -> bool {
        matches!(self.op(node), Op::Alloc { .. })
    }

    pub fn op(&self, node: NodeId) -> Op {
        self.ops[node.index()]
    }

    pub fn ty(&self, node: NodeId) -> Type {
        self.summaries[node.index()].ty
    }

    /// The front end's tag for the source that the node came from.
    pub fn origin(&self, node: NodeId) -> u32 {
        self.nodes[node.index()].origin
    }

    /// Sets the origin of the nodes that are made from now on.
    pub fn set_origin(&mut self, origin: u32) {
        self.origin = origin;
    }

    /// Makes new nodes inherit their origin from `node`.
    pub(crate) fn inherit_origin(&mut self, node: NodeId) {
        self.origin = self.origin(node);
    }

    pub fn inputs(&self, node: NodeId) -> &[NodeId] {
        let inputs = &self.nodes[node.index()].inputs;
        self.budget.charge(1 + inputs.len() / EDGES_PER_STEP);
        inputs
    }

    pub fn input(&self, node: NodeId, index: usize) -> NodeId {
        self.budget.charge(1);
        self.nodes[node.index()].inputs[index]
    }

    /// The value of a store, or the state of a node that takes one.
    pub fn last_input(&self, node: NodeId) -> NodeId {
        self.input(node, self.inputs(node).len() - 1)
    }

    /// The inputs before the dependencies.
    pub(crate) fn operands(&self, node: NodeId) -> &[NodeId] {
        let inputs = self.inputs(node);
        &inputs[..self.op(node).first_dependency().unwrap_or(inputs.len())]
    }

    /// The control nodes that make a load or division safe.
    pub(crate) fn dependencies(&self, node: NodeId) -> &[NodeId] {
        self.op(node).first_dependency().map_or(&[], |first| &self.inputs(node)[first..])
    }

    /// Every edge out of the node, in no particular order.
    pub fn uses(&self, node: NodeId) -> &[Use] {
        let uses = &self.nodes[node.index()].uses;
        self.budget.charge(1 + uses.len() / EDGES_PER_STEP);
        uses
    }

    /// The user of each edge out of the node; a node that uses it twice comes twice.
    pub fn users(&self, node: NodeId) -> impl Iterator<Item = NodeId> + '_ {
        self.uses(node).iter().map(|edge| edge.user)
    }

    /// What the edge means to its user.
    pub fn edge(&self, edge: Use) -> Edge {
        self.op(edge.user).edge(edge.index())
    }

    /// The edges of one kind out of the node.
    pub(crate) fn uses_of_kind(&self, node: NodeId, kind: Edge) -> impl Iterator<Item = Use> + '_ {
        self.uses(node).iter().copied().filter(move |edge| edge.is(kind))
    }

    pub fn as_int(&self, node: NodeId) -> Option<i64> {
        if let Op::Int(value) = self.op(node) { Some(value) } else { None }
    }

    pub fn as_float(&self, node: NodeId) -> Option<f64> {
        if let Op::Float(bits) = self.op(node) { Some(f64::from_bits(bits)) } else { None }
    }

    pub fn as_bool(&self, node: NodeId) -> Option<bool> {
        if let Op::Bool(value) = self.op(node) { Some(value) } else { None }
    }

    /// Splits `x + constant` into its parts. Any other node is itself plus zero.
    pub fn split_constant(&self, node: NodeId) -> (NodeId, i64) {
        if self.op(node) == Op::Add
            && let Some(constant) = self.as_int(self.input(node, 1))
        {
            return (self.input(node, 0), constant);
        }
        (node, 0)
    }

    /// The node that stands for `node` after any number of replacements.
    pub(crate) fn resolve(&self, mut node: NodeId) -> NodeId {
        while self.nodes[node.index()].replacement != node {
            node = self.nodes[node.index()].replacement;
        }
        node
    }

    pub(crate) fn is_copy(&self, node: NodeId) -> bool {
        self.summaries[node.index()].is_copy
    }
}
