//! Replaces a load by the value last loaded from or stored to its address, removes a store of the value that is
//! there already, and frees a load from the memory phis of loops that cannot change it.
//!
//! ```text
//! before                              after
//! m1 = store m0, 1:0[p + 8], x        m1 = store m0, 1:0[p + 8], x
//! m2 = store m1, 1:1[q + 8], y        m2 = store m1, 1:1[q + 8], y
//! v3 = load m2, 1:0[p + 8]
//! m4 = store m2, 1:0[p + 8], v3
//! return v3                           return x
//! ```
//!
//! One walk over the dominator tree keeps a log of writes. At a join it logs every write on the way from the
//! join's dominator, and at a loop every write in its body. A known value is good until a later entry may have
//! changed it. Loads are visited at their earliest places, and simplified users with them, so a whole chain of
//! repeated loads goes in one run.

use foldhash::HashMap;

use super::{Context, Pass};
use crate::schedule::{deepest, earliest};
use crate::{
    Address, Alias, BlockId, Cfg, Graph, Groups, NodeId, NodeMap, Nodes, Op, Overlap, Place,
    floating_postorder, simplified,
};

pub(super) const PASS: Pass = Pass {
    name: "eliminate-loads",
    summary: "reuses loaded and stored values, and hoists loads out of loops",
    optional: true,
    run,
};

/// How many stores of its class a value may be carried past.
const MAX_STORES: usize = 64;

fn run(graph: &mut Graph, context: &mut Context) {
    let cfg = graph.cfg();
    let mut floating = floating_postorder(graph, &cfg);
    let early = earliest(graph, &cfg);
    floating.retain(|&node| graph.ty(node).is_value() && !graph.inputs(node).is_empty());
    floating.sort_by_key(|&node| cfg.order(early[node]));

    let mut walk = Walk::new(graph, &cfg);
    let mut redundant = Vec::new();
    for block in cfg.dominator_preorder() {
        walk.enter(graph, block);
        let mut next = floating.partition_point(|&node| cfg.block_of(early[node]) < block);
        for &control in cfg.controls(block) {
            if graph.must_stop() {
                return;
            }
            if walk.is_redundant_store(graph, control) {
                redundant.push(control);
            } else {
                walk.pass(graph, control);
            }
            while let Some(&node) = floating.get(next).filter(|&&node| early[node] == control) {
                next += 1;
                if graph.is_live(node) && walk.visit(graph, node, block) {
                    context.changed();
                }
            }
        }
    }
    for store in redundant {
        graph.remove_control(store);
        context.changed();
    }
}

/// A position in the log.
type Time = usize;

/// An entry of the log, with what is needed to undo it.
enum Entry {
    Store(Alias),
    Clobber(Groups),
    Value(Place, Option<(NodeId, Time)>),
    Constant(NodeId),
}

struct Walk<'a> {
    cfg: &'a Cfg,
    log: Vec<Entry>,
    /// The open blocks, and the time before each.
    scopes: Vec<(BlockId, Time)>,
    /// By block: the time before it.
    entered: Vec<Time>,
    /// By class, the stores that may have run, oldest first.
    stores: HashMap<Alias, Vec<(Time, NodeId)>>,
    /// By group, when calls wrote it.
    clobbers: [Vec<Time>; Groups::COUNT],
    /// What each place was last seen to hold, and when.
    values: HashMap<Place, (NodeId, Time)>,
    /// The constants that tests found values to be.
    constants: NodeMap<Option<NodeId>>,
    /// The place from which on a value is determined. Unlike its earliest place, it ignores dependencies.
    births: NodeMap<Option<NodeId>>,
    /// The last join whose search for writes saw each block.
    searched: Vec<BlockId>,
}

/// The numbers of the groups in the set.
fn group_indices(groups: Groups) -> impl Iterator<Item = usize> {
    let lowest_cleared = |&bits: &u32| Some(bits & (bits - 1)).filter(|&rest| rest != 0);
    std::iter::successors(Some(groups.0).filter(|&bits| bits != 0), lowest_cleared)
        .map(|bits| bits.trailing_zeros() as usize)
}

impl<'a> Walk<'a> {
    fn new(graph: &Graph, cfg: &'a Cfg) -> Self {
        Self {
            cfg,
            log: Vec::new(),
            scopes: Vec::new(),
            entered: vec![0; cfg.blocks().len()],
            stores: HashMap::default(),
            clobbers: Default::default(),
            values: HashMap::default(),
            constants: NodeMap::new(graph, None),
            births: NodeMap::new(graph, None),
            searched: vec![BlockId::ENTRY; cfg.blocks().len()],
        }
    }

    /// Moves to the next block of the dominator preorder, and logs what may be written between its dominator and it.
    fn enter(&mut self, graph: &Graph, block: BlockId) {
        let (cfg, dominator) = (self.cfg, self.cfg[block].dominator);
        while let Some((_, time)) = self.scopes.pop_if(|scope| scope.0 != dominator) {
            self.undo(time);
        }
        self.scopes.push((block, self.log.len()));
        self.entered[block.index()] = self.log.len();

        let (mut pending, mut written) = (cfg[block].predecessors.clone(), Groups::NONE);
        while let Some(between) = pending.pop() {
            if between != dominator && std::mem::replace(&mut self.searched[between.index()], block) != block
            {
                pending.extend_from_slice(&cfg[between].predecessors);
                cfg.controls(between).iter().for_each(|&node| written |= self.log_store(graph, node));
            }
        }
        self.log_clobber(written);
    }

    fn undo(&mut self, time: Time) {
        for entry in self.log.drain(time..).rev() {
            match entry {
                Entry::Store(alias) => _ = self.stores.get_mut(&alias).and_then(Vec::pop),
                Entry::Clobber(groups) => {
                    group_indices(groups).for_each(|group| _ = self.clobbers[group].pop())
                }
                Entry::Value(place, Some(before)) => _ = self.values.insert(place, before),
                Entry::Value(place, None) => _ = self.values.remove(&place),
                Entry::Constant(node) => self.constants[node] = None,
            }
        }
    }

    /// Logs the node if it is a store. Otherwise returns the groups that it writes.
    fn log_store(&mut self, graph: &Graph, node: NodeId) -> Groups {
        let Op::Store(access) = graph.op(node) else { return graph.op(node).effects().writes };
        self.stores.entry(access.alias).or_default().push((self.log.len(), node));
        self.log.push(Entry::Store(access.alias));
        Groups::NONE
    }

    fn log_clobber(&mut self, groups: Groups) {
        if groups != Groups::NONE {
            group_indices(groups).for_each(|group| self.clobbers[group].push(self.log.len()));
            self.log.push(Entry::Clobber(groups));
        }
    }

    fn log_value(&mut self, place: Place, value: NodeId) {
        let before = self.values.insert(place, (value, self.log.len()));
        self.log.push(Entry::Value(place, before));
    }

    /// Moves past a control node, logging what it writes or proves.
    fn pass(&mut self, graph: &Graph, control: NodeId) {
        let written = self.log_store(graph, control);
        self.log_clobber(written);
        if let Some(address) = graph.address(control) {
            self.log_value(address.place(graph), graph.last_input(control));
        } else if let Some((condition, holds)) = graph.tested_by(control)
            && let (op @ (Op::Eq | Op::Ne), &[value, constant]) =
                (graph.op(condition), graph.inputs(condition))
            && holds == (op == Op::Eq)
            && graph.as_int(constant).is_some()
            && self.constants[value].is_none()
        {
            self.constants[value] = Some(constant);
            self.log.push(Entry::Constant(value));
        }
    }

    fn is_redundant_store(&self, graph: &Graph, node: NodeId) -> bool {
        let known = graph.address(node).and_then(|address| self.known_value(graph, address));
        known.is_some_and(|known| self.same_bits(graph, known, graph.last_input(node)))
    }

    fn same_bits(&self, graph: &Graph, a: NodeId, b: NodeId) -> bool {
        let plain = |node: NodeId| match graph.op(node) {
            op if op.is_bitcast() => graph.input(node, 0),
            _ => self.constants[node].unwrap_or(node),
        };
        plain(a) == plain(b)
    }

    /// Returns whether it improved the floating node.
    fn visit(&mut self, graph: &mut Graph, node: NodeId, block: BlockId) -> bool {
        graph.inherit_origin(node);
        let mut load = node;
        if !graph.is_numbered(node) {
            load = simplified(graph, graph.op(node), &Nodes::from_slice(graph.inputs(node)))
                .unwrap_or_else(|| graph.number(node));
            if load != node {
                graph.replace(node, load);
            }
        }
        // Arithmetic may have simplified to a load from further up, which says nothing about memory here.
        let address = graph.address(load).filter(|_| matches!(graph.op(node), Op::Load(_)));
        let known = address.and_then(|address| self.known_value(graph, address));
        let improved = match (address, known) {
            (Some(_), Some(known)) if known != load => {
                let value = graph.reinterpret(known, graph.ty(load));
                graph.hand_on_dependencies(load, value);
                graph.replace(load, value);
                return true;
            }
            (Some(address), None) => {
                self.log_value(address.place(graph), load);
                self.hoist(graph, load, address, block)
            }
            _ => false,
        };
        // Doing this in order keeps the recursion shallow.
        self.births[load] = None;
        self.birth(graph, load);
        improved
    }

    fn known_value(&self, graph: &Graph, address: Address) -> Option<NodeId> {
        let (value, time) = *self.values.get(&address.place(graph))?;
        let value = graph.resolve(value);
        self.is_unchanged(graph, address, time, Some(value)).then_some(value)
    }

    /// Whether nothing since `time` has written the address, except to store `value`.
    fn is_unchanged(&self, graph: &Graph, address: Address, time: Time, value: Option<NodeId>) -> bool {
        let alias = address.access.alias;
        let clobbered = self.clobbers[usize::from(alias.group)].last().is_some_and(|&last| last >= time);
        if clobbered && alias.group != Alias::IMMUTABLE {
            return false;
        }
        let since = self.stores.get(&alias).into_iter().flatten().rev().take_while(|store| store.0 >= time);
        let stores: Nodes = since.map(|store| store.1).take(MAX_STORES).collect();
        stores.len() < MAX_STORES
            && stores.into_iter().all(|store| {
                let stored = graph.address(store).expect("the log holds stores");
                value.is_some_and(|value| self.same_bits(graph, value, graph.last_input(store)))
                    || stored.overlap(address, graph) == Overlap::Disjoint
                    || self.is_younger(graph, stored.base, address.base)
                    || self.is_younger(graph, address.base, stored.base)
            })
    }

    /// Whether `a` points into an object that was allocated after `b` was determined.
    fn is_younger(&self, graph: &Graph, a: NodeId, b: NodeId) -> bool {
        let object = graph.split_constant(a).0;
        graph.is_alloc(object)
            && self.births[b]
                .or(pinned_birth(graph, b))
                .is_some_and(|birth| birth != object && self.cfg.dominates(birth, object))
    }

    fn birth(&mut self, graph: &Graph, node: NodeId) -> NodeId {
        if let Some(birth) = pinned_birth(graph, node).or(self.births[node]) {
            return birth;
        }

        let cfg = self.cfg;
        let birth = deepest(cfg, graph.operands(node).iter().map(|&operand| self.birth(graph, operand)));
        self.births[node] = Some(birth);
        birth
    }

    /// Gives the load the memory state before the outermost loop that changes neither its address nor its value.
    fn hoist(&mut self, graph: &mut Graph, load: NodeId, address: Address, block: BlockId) -> bool {
        let (cfg, mut hoisted) = (self.cfg, false);
        let parts = [Some(address.base), address.index].into_iter().flatten();
        let born = cfg.block_of(deepest(cfg, parts.map(|part| self.birth(graph, part))));
        let mut next = cfg[block].in_loop;
        while let Some(current) = next.map(|id| &cfg[id]).filter(|current| born < current.header) {
            if cfg.block_of(self.birth(graph, graph.memory_input(load))) >= current.header {
                if !self.is_unchanged(graph, address, self.entered[current.header.index()], None) {
                    break;
                }
                graph.set_input(load, 0, graph.memory_after(graph.input(current.node, 0)));
                hoisted = true;
            }
            next = current.parent;
        }
        hoisted
    }
}

/// The birth of a node that does not float, or has no inputs.
fn pinned_birth(graph: &Graph, node: NodeId) -> Option<NodeId> {
    match graph.op(node) {
        op if op.is_control() => Some(node),
        op if op.is_pinned() => Some(graph.input(node, 0)),
        _ => graph.inputs(node).is_empty().then_some(Graph::START),
    }
}
