//! The graph: nodes, their edges in both directions, and the edits that keep those in step.
//!
//! Invariants:
//! - An id is never reused, so side tables stay valid while nodes are added.
//! - Control nodes live as long as `Start` reaches them, so a loop that never exits needs no further edge.
//! - Memory phis and `LoopExitEffect`s live as long as their owner, so every point has a memory state.
//! - Every edit queues the nodes that it affects. Only [`crate::simplify`] drops nodes for being unused.

use std::collections::VecDeque;
use std::fmt;
use std::hash::BuildHasher;
use std::ops::{Index, IndexMut};
use std::sync::{Arc, OnceLock};

use foldhash::fast::FixedState;
use hashbrown::HashTable;
use smallvec::SmallVec;

use crate::schedule::Earliest;
use crate::{Cfg, Edge, Op, Type};

/// A node of one [`Graph`].
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(u32);

impl NodeId {
    /// The inverse of [`NodeId::index`].
    pub fn new(index: u32) -> Self {
        Self(index)
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl fmt::Debug for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v{}", self.0)
    }
}

/// A short list of nodes.
pub type Nodes = SmallVec<[NodeId; 4]>;

/// An edge seen from its source: input number `index` of `user`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Use {
    pub user: NodeId,
    /// The index, above three bits for the kind. Walks over uses then need not look at the users.
    packed: u32,
}

impl Use {
    fn new(user: NodeId, index: usize, kind: Edge) -> Self {
        Self { user, packed: (index as u32) << 3 | kind as u32 }
    }

    pub fn index(self) -> usize {
        (self.packed >> 3) as usize
    }

    pub fn is(self, kind: Edge) -> bool {
        self.packed & 7 == kind as u32
    }
}

/// A dense table by node. Nodes that were never written, however new, have the default value.
#[derive(Clone, Debug)]
pub struct NodeMap<T> {
    values: Vec<T>,
    default: T,
}

impl<T: Clone> NodeMap<T> {
    pub fn new(graph: &Graph, default: T) -> Self {
        Self { values: vec![default.clone(); graph.id_limit()], default }
    }
}

impl<T> Index<NodeId> for NodeMap<T> {
    type Output = T;

    fn index(&self, node: NodeId) -> &T {
        self.values.get(node.index()).unwrap_or(&self.default)
    }
}

impl<T: Clone> IndexMut<NodeId> for NodeMap<T> {
    fn index_mut(&mut self, node: NodeId) -> &mut T {
        if node.index() >= self.values.len() {
            self.values.resize(node.index() + 1, self.default.clone());
        }
        &mut self.values[node.index()]
    }
}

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
    /// Counts the edges that were pointed elsewhere.
    pub(crate) redirections: usize,
    values: HashTable<NodeId>,
    worklist: VecDeque<NodeId>,
    live: usize,
    origin: u32,
    /// Whether loops carry exit markers, as they do from the builder until `eliminate-exits`.
    pub has_exit_markers: bool,
}

impl Default for Graph {
    fn default() -> Self {
        Self::new()
    }
}

impl Graph {
    pub const START: NodeId = NodeId(0);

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
        };
        graph.add(Op::Start, &[]);
        graph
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
    pub fn id_limit(&self) -> usize {
        self.nodes.len()
    }

    /// The live nodes, oldest first.
    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = NodeId> + '_ {
        (0..self.nodes.len() as u32).map(NodeId).filter(|&node| self.is_live(node))
    }

    /// The live nodes whose operation passes the test.
    pub fn nodes_where(&self, test: impl Fn(Op) -> bool) -> Vec<NodeId> {
        self.nodes().filter(|&node| test(self.op(node))).collect()
    }

    pub fn is_live(&self, node: NodeId) -> bool {
        self.summaries[node.index()].live
    }

    pub fn is_floating(&self, node: NodeId) -> bool {
        self.summaries[node.index()].floating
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
    pub fn inherit_origin(&mut self, node: NodeId) {
        self.origin = self.origin(node);
    }

    pub fn inputs(&self, node: NodeId) -> &[NodeId] {
        &self.nodes[node.index()].inputs
    }

    pub fn input(&self, node: NodeId, index: usize) -> NodeId {
        self.inputs(node)[index]
    }

    /// The value of a store, or the state of a node that takes one.
    pub fn last_input(&self, node: NodeId) -> NodeId {
        self.input(node, self.inputs(node).len() - 1)
    }

    /// The control nodes that make a load or division safe.
    pub fn dependencies(&self, node: NodeId) -> &[NodeId] {
        self.op(node).first_dependency().map_or(&[], |first| &self.inputs(node)[first..])
    }

    /// Every edge out of the node, in no particular order.
    pub fn uses(&self, node: NodeId) -> &[Use] {
        &self.nodes[node.index()].uses
    }

    /// The user of each edge out of the node; a node that uses it twice comes twice.
    pub fn users(&self, node: NodeId) -> impl Iterator<Item = NodeId> + '_ {
        self.uses(node).iter().map(|edge| edge.user)
    }

    pub fn edge(&self, edge: Use) -> Edge {
        self.op(edge.user).edge(edge.index())
    }

    /// The edges of one kind out of the node.
    pub fn uses_of_kind(&self, node: NodeId, kind: Edge) -> impl Iterator<Item = Use> + '_ {
        self.uses(node).iter().copied().filter(move |edge| edge.is(kind))
    }

    /// The edge to the next control node. A terminator has none; for a branch use [`Graph::arms`].
    pub fn successor(&self, control: NodeId) -> Option<Use> {
        self.uses_of_kind(control, Edge::Control).next()
    }

    /// The `IfTrue` and `IfFalse` of a branch.
    pub fn arms(&self, branch: NodeId) -> [NodeId; 2] {
        [Op::IfTrue, Op::IfFalse]
            .map(|arm| self.users(branch).find(|&user| self.op(user) == arm).expect("a branch has both arms"))
    }

    /// The phis of a join, the markers of a loop exit or the results of a call.
    pub fn pinned(&self, control: NodeId) -> impl Iterator<Item = NodeId> + '_ {
        self.uses_of_kind(control, Edge::Owner).filter(|edge| edge.index() == 0).map(|edge| edge.user)
    }

    /// The `LoopExit`s of a loop.
    pub fn loop_exits(&self, header: NodeId) -> impl Iterator<Item = NodeId> + '_ {
        self.uses_of_kind(header, Edge::Owner).filter(|edge| edge.index() == 1).map(|edge| edge.user)
    }

    /// The `LoopState` of a loop, if it has one.
    pub fn loop_state(&self, header: NodeId) -> Option<NodeId> {
        self.successor(header).map(|edge| edge.user).filter(|&next| self.op(next) == Op::LoopState)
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
    pub fn resolve(&self, mut node: NodeId) -> NodeId {
        while self.nodes[node.index()].replacement != node {
            node = self.nodes[node.index()].replacement;
        }
        node
    }

    /// Adds a node exactly as given. For floating nodes prefer [`Graph::make`], which simplifies.
    pub fn add(&mut self, op: Op, inputs: &[NodeId]) -> NodeId {
        let ty = op.result_type().unwrap_or_else(|| self.ty(inputs[1]));
        let node = self.add_unconnected(op, ty);
        for &input in inputs {
            self.link(node, input);
        }
        node
    }

    /// Adds a copy of a floating node, which the peepholes will not merge with the original again.
    pub(crate) fn add_copy(&mut self, node: NodeId) -> NodeId {
        self.inherit_origin(node);
        let copy = self.add(self.op(node), &Nodes::from_slice(self.inputs(node)));
        self.summaries[copy.index()].is_copy = true;
        copy
    }

    pub(crate) fn is_copy(&self, node: NodeId) -> bool {
        self.summaries[node.index()].is_copy
    }

    /// Adds a node whose inputs are pushed later, as a cycle requires.
    pub fn add_unconnected(&mut self, op: Op, ty: Type) -> NodeId {
        let node = NodeId(self.nodes.len() as u32);
        let (inputs, use_slots, uses) = Default::default();
        let (origin, replacement) = (self.origin, node);
        self.nodes.push(Node { origin, numbered: None, replacement, inputs, use_slots, uses });
        self.ops.push(op);
        self.summaries.push(Summary {
            ty,
            live: true,
            queued: false,
            floating: op.is_floating(),
            is_copy: false,
        });
        self.live += 1;
        self.enqueue(node);
        node
    }

    pub fn int(&mut self, value: i64) -> NodeId {
        self.intern(Op::Int(value), &[])
    }

    pub fn float(&mut self, value: f64) -> NodeId {
        self.intern(Op::Float(value.to_bits()), &[])
    }

    pub fn bool(&mut self, value: bool) -> NodeId {
        self.intern(Op::Bool(value), &[])
    }

    /// The existing node with this operation and these inputs, or else a new one.
    pub fn intern(&mut self, op: Op, inputs: &[NodeId]) -> NodeId {
        let hash = hash_of(op, inputs);
        self.lookup(hash, op, inputs).unwrap_or_else(|| {
            let node = self.add(op, inputs);
            self.insert_value(hash, node);
            node
        })
    }

    /// The value-numbered node with this operation and these inputs.
    pub fn find(&self, op: Op, inputs: &[NodeId]) -> Option<NodeId> {
        self.lookup(hash_of(op, inputs), op, inputs)
    }

    /// Enters the node in the value table, and returns it or the equal node that was there first.
    pub(crate) fn number(&mut self, node: NodeId) -> NodeId {
        if self.nodes[node.index()].numbered.is_some() {
            return node;
        }
        let (op, inputs) = (self.op(node), self.inputs(node));
        let hash = hash_of(op, inputs);
        self.lookup(hash, op, inputs).unwrap_or_else(|| {
            self.insert_value(hash, node);
            node
        })
    }

    fn lookup(&self, hash: u32, op: Op, inputs: &[NodeId]) -> Option<NodeId> {
        self.values.find(widen(hash), |&node| self.op(node) == op && self.inputs(node) == inputs).copied()
    }

    fn insert_value(&mut self, hash: u32, node: NodeId) {
        self.nodes[node.index()].numbered = Some(hash);
        let nodes = &self.nodes;
        self.values.insert_unique(widen(hash), node, |n| nodes[n.index()].numbered.map_or(0, widen));
    }

    /// Prepares a node for a change to its operation or inputs.
    fn touch(&mut self, node: NodeId) {
        if let Some(hash) = self.nodes[node.index()].numbered.take()
            && let Ok(entry) = self.values.find_entry(widen(hash), |&other| other == node)
        {
            entry.remove();
        }
        self.enqueue(node);
    }

    /// Asks the next [`crate::simplify`] to look at the node.
    pub fn enqueue(&mut self, node: NodeId) {
        if self.is_live(node) && !std::mem::replace(&mut self.summaries[node.index()].queued, true) {
            self.worklist.push_back(node);
        }
    }

    pub(crate) fn enqueue_users(&mut self, node: NodeId) {
        for index in 0..self.uses(node).len() {
            self.enqueue(self.uses(node)[index].user);
        }
    }

    /// Whether anything has changed since the last [`crate::simplify`].
    pub(crate) fn has_work(&self) -> bool {
        !self.worklist.is_empty()
    }

    pub(crate) fn is_numbered(&self, node: NodeId) -> bool {
        self.nodes[node.index()].numbered.is_some()
    }

    pub(crate) fn set_type(&mut self, node: NodeId, ty: Type) {
        self.summaries[node.index()].ty = ty;
    }

    pub(crate) fn dequeue(&mut self) -> Option<NodeId> {
        let node = self.worklist.pop_front()?;
        self.summaries[node.index()].queued = false;
        Some(node)
    }

    fn link(&mut self, user: NodeId, input: NodeId) {
        let slot = self.list_use(input, user, self.inputs(user).len());
        let node = &mut self.nodes[user.index()];
        node.inputs.push(input);
        node.use_slots.push(slot);
    }

    fn list_use(&mut self, input: NodeId, user: NodeId, index: usize) -> u32 {
        let edge = Use::new(user, index, self.op(user).edge(index));
        self.forget_analyses(edge);
        let uses = &mut self.nodes[input.index()].uses;
        uses.push(edge);
        uses.len() as u32 - 1
    }

    fn unlist_use(&mut self, user: NodeId, index: usize) {
        let (input, slot) = (self.input(user, index), self.nodes[user.index()].use_slots[index]);
        let uses = &mut self.nodes[input.index()].uses;
        let removed = uses.swap_remove(slot as usize);
        let remaining = uses.len();
        if let Some(moved) = uses.get(slot as usize).copied() {
            self.nodes[moved.user.index()].use_slots[moved.index()] = slot;
        }
        self.forget_analyses(removed);
        // The last use of a control node is its successor, and that of a phi may be itself.
        if remaining <= 1 {
            self.enqueue(input);
        }
    }

    fn forget_analyses(&mut self, changed: Use) {
        self.earliest.take();
        if changed.is(Edge::Control) {
            self.cfg.take();
        }
    }

    /// Changes the operation to another of the same type, whose inputs are of the same kinds.
    pub fn set_op(&mut self, node: NodeId, op: Op) {
        debug_assert!((0..self.inputs(node).len()).all(|index| op.edge(index) == self.op(node).edge(index)));
        self.touch(node);
        if !self.is_floating(node) {
            self.cfg.take();
            self.earliest.take();
        }
        self.ops[node.index()] = op;
    }

    pub fn set_input(&mut self, node: NodeId, index: usize, input: NodeId) {
        if self.input(node, index) != input {
            self.touch(node);
            self.redirections += 1;
            self.unlist_use(node, index);
            let slot = self.list_use(input, node, index);
            let data = &mut self.nodes[node.index()];
            (data.inputs[index], data.use_slots[index]) = (input, slot);
        }
    }

    pub fn push_input(&mut self, node: NodeId, input: NodeId) {
        self.touch(node);
        self.link(node, input);
    }

    /// Removes an input and moves the last one into its place.
    pub fn swap_remove_input(&mut self, node: NodeId, index: usize) {
        self.set_input(node, index, self.last_input(node));
        self.truncate_inputs(node, self.inputs(node).len() - 1);
    }

    pub fn set_inputs(&mut self, node: NodeId, inputs: &[NodeId]) {
        self.truncate_inputs(node, 0);
        inputs.iter().for_each(|&input| self.link(node, input));
    }

    fn truncate_inputs(&mut self, node: NodeId, len: usize) {
        self.touch(node);
        for index in (len..self.inputs(node).len()).rev() {
            self.unlist_use(node, index);
        }
        let data = &mut self.nodes[node.index()];
        data.inputs.truncate(len);
        data.use_slots.truncate(len);
    }

    /// Points every use of `old` at `new`, and removes `old`.
    pub fn replace(&mut self, old: NodeId, new: NodeId) {
        assert_ne!(old, new, "a node cannot replace itself");
        while let Some(&edge) = self.uses(old).last() {
            self.set_input(edge.user, edge.index(), new);
        }
        self.kill(old);
        self.nodes[old.index()].replacement = new;
    }

    /// Points the uses of `old` that are of one kind at `new`, except those by `new` itself, unless that is a phi.
    pub fn redirect(&mut self, old: NodeId, kind: Edge, new: NodeId) {
        let moves = |edge: &Use| edge.user != new || matches!(self.op(new), Op::Phi(_));
        let edges: SmallVec<[Use; 8]> = self.uses_of_kind(old, kind).filter(moves).collect();
        for edge in edges {
            self.set_input(edge.user, edge.index(), new);
        }
    }

    /// Removes a node. The caller removes or redirects whatever still uses it.
    pub fn kill(&mut self, node: NodeId) {
        if std::mem::replace(&mut self.summaries[node.index()].live, false) {
            // A join without phis may be the end of an empty diamond.
            if let (Op::Phi(_), Some(&join)) = (self.op(node), self.inputs(node).first()) {
                self.enqueue(join);
            }
            self.truncate_inputs(node, 0);
            self.live -= 1;
        }
    }

    /// Puts a new control node on the edge after `control`, which becomes its first input. If it writes memory,
    /// the caller threads that.
    pub fn insert_after(&mut self, control: NodeId, op: Op, other_inputs: &[NodeId]) -> NodeId {
        let next = self.successor(control).expect("only a terminator has no successor");
        let inputs: Nodes = std::iter::once(control).chain(other_inputs.iter().copied()).collect();
        let node = self.add(op, &inputs);
        self.set_input(next.user, next.index(), node);
        node
    }

    /// Takes a control node with one predecessor, and no value in use, out of the control and memory chains.
    /// What depended on it stays pinned to its place.
    pub fn remove_control(&mut self, node: NodeId) {
        self.pin_dependents(node);
        if self.op(node).is_memory_state() {
            self.redirect(node, Edge::Memory, self.memory_input(node));
        }
        self.replace(node, self.input(node, 0));
    }

    /// Makes what depends on a control node depend on an `Anchor` after it instead.
    pub fn pin_dependents(&mut self, control: NodeId) {
        if self.uses_of_kind(control, Edge::Dependency).next().is_none() {
            return;
        }
        let mut last = control;
        let anchor = loop {
            match self.successor(last).map(|edge| (edge.user, self.op(edge.user))) {
                Some((next, Op::LoopExit | Op::LoopState)) => last = next,
                Some((next, Op::Anchor)) => break next,
                _ => break self.insert_after(last, Op::Anchor, &[]),
            }
        };
        self.redirect(control, Edge::Dependency, anchor);
    }

    /// Removes an edge into a join, with its phi inputs. The last edge takes its index.
    pub fn remove_predecessor(&mut self, join: NodeId, index: usize) {
        for phi in self.pinned(join).collect::<Nodes>() {
            self.swap_remove_input(phi, index + 1);
        }
        self.swap_remove_input(join, index);
    }
}

fn hash_of(op: Op, inputs: &[NodeId]) -> u32 {
    FixedState::default().hash_one((op, inputs)) as u32
}

/// The table takes its bucket from the low bits and its tag from the high ones.
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}
