//! Global code motion: gives each floating node a place in the control flow.
//!
//! A node may go anywhere on the dominator path from its deepest input to the common dominator of its uses. It
//! goes to the least frequent block on that path, and there as late as it can.
//!
//! A load also has *anti-dependences*: it must run before whatever overwrites its address or frees its object.
//! Its earliest place is always right, since its memory input is the state that it must see there. So it moves
//! down from that place only while it provably passes no such node.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use crate::{Address, Alias, BlockId, Cfg, Graph, Groups, NodeId, NodeMap, Op, Type, Use};

/// For every node, the control node after which it runs. That of a control node is itself.
pub type Anchors = NodeMap<NodeId>;

/// The two analyses that nearly every pass starts from.
#[derive(Clone, Debug)]
pub(crate) struct Earliest {
    floating: Vec<NodeId>,
    anchors: Anchors,
}

/// The floating nodes that control needs, directly or not, each after its floating inputs.
pub fn floating_postorder(graph: &Graph, cfg: &Cfg) -> Vec<NodeId> {
    Earliest::of(graph, cfg).floating.clone()
}

/// The earliest place of every node: its deepest input. A node belongs to the loop of that place.
pub fn earliest(graph: &Graph, cfg: &Cfg) -> Anchors {
    Earliest::of(graph, cfg).anchors.clone()
}

impl Earliest {
    fn of<'g>(graph: &'g Graph, cfg: &Cfg) -> Cow<'g, Self> {
        match graph.is_current(cfg) {
            true => Cow::Borrowed(graph.earliest.get_or_init(|| Self::new(graph, cfg))),
            false => Cow::Owned(Self::new(graph, cfg)),
        }
    }

    fn new(graph: &Graph, cfg: &Cfg) -> Self {
        let mut anchors = NodeMap::new(graph, Graph::START);
        let mut roots = Vec::with_capacity(graph.node_count());
        for &control in cfg.all_controls() {
            let first = roots.len();
            roots.push(control);
            roots.extend(graph.pinned(control));
            roots[first + 1..].sort_unstable();
            roots[first..].iter().for_each(|&node| anchors[node] = control);
        }
        let mut seen = NodeMap::new(graph, false);
        let (mut floating, mut stack) = (Vec::with_capacity(graph.node_count()), Vec::new());
        for root in roots {
            let (mut node, mut inputs) = (root, graph.inputs(root).iter());
            loop {
                if let Some(&input) = inputs.find(|&&input| graph.is_floating(input) && !seen[input]) {
                    seen[input] = true;
                    stack.push((node, inputs));
                    (node, inputs) = (input, graph.inputs(input).iter());
                    continue;
                }
                let Some(user) = stack.pop() else { break };
                anchors[node] = deepest(cfg, graph.inputs(node).iter().map(|&input| anchors[input]));
                floating.push(node);
                (node, inputs) = user;
            }
        }
        Self { floating, anchors }
    }
}

/// The last of some control nodes that lie on one dominator path.
pub(crate) fn deepest(cfg: &Cfg, controls: impl Iterator<Item = NodeId>) -> NodeId {
    controls.max_by_key(|&control| cfg.order(control)).unwrap_or(Graph::START)
}

/// The control node after which the edge's value must be ready, given where floating users are.
pub fn needed_after(graph: &Graph, anchors: &Anchors, edge: Use) -> NodeId {
    match graph.op(edge.user) {
        _ if graph.is_floating(edge.user) => anchors[edge.user],
        Op::Phi(_) => graph.input(graph.input(edge.user, 0), edge.index() - 1),
        op if op.is_pinned() => graph.input(graph.input(edge.user, 0), 0),
        _ => graph.input(edge.user, 0),
    }
}

/// The order in which a graph's nodes run.
#[derive(Clone, Debug)]
pub struct Schedule {
    pub cfg: Arc<Cfg>,
    anchors: Anchors,
    deferred: NodeMap<bool>,
    nodes: Vec<NodeId>,
    blocks: Vec<Range<usize>>,
}

impl Schedule {
    /// Schedules a graph that passes the verifier.
    pub fn new(graph: &Graph) -> Self {
        let cfg = graph.cfg();
        let floating = floating_postorder(graph, &cfg);
        let anchors = place(graph, &cfg, &floating);

        let mut deferred = NodeMap::new(graph, false);
        for &node in floating.iter().rev() {
            let for_exits = |user| graph.ty(user) == Type::State || deferred[user];
            deferred[node] = is_cheap_to_defer(graph, node) && graph.users(node).all(for_exits);
        }

        // A counter steps after the other uses of its old value, so that one register holds both.
        let mut stepped = NodeMap::new(graph, false);
        for &node in &floating {
            let follows = |&input: &NodeId| stepped[input] && anchors[input] == anchors[node];
            let is_next =
                |&input: &NodeId| matches!(graph.op(input), Op::Phi(_)) && graph.last_input(input) == node;
            stepped[node] =
                graph.inputs(node).iter().any(|i| follows(i) || graph.op(node) == Op::Add && is_next(i));
        }

        // The sort is stable, so inputs stay before their users.
        let mut floating = floating;
        floating.sort_by_key(|&node| (cfg.order(anchors[node]), stepped[node]));
        let mut floating = floating.into_iter().peekable();
        let (mut nodes, mut blocks) = (Vec::with_capacity(graph.node_count()), Vec::new());
        for block in cfg.blocks() {
            let start = nodes.len();
            for &control in cfg.controls(block) {
                nodes.push(control);
                let pinned = nodes.len();
                nodes.extend(graph.pinned(control));
                nodes[pinned..].sort_unstable();
                nodes.extend(std::iter::from_fn(|| floating.next_if(|&node| anchors[node] == control)));
            }
            blocks.push(start..nodes.len());
        }
        Self { cfg, anchors, deferred, nodes, blocks }
    }

    /// Every node of a block in order: its head, its phis, and so on to its branch or terminator, if any.
    pub fn nodes(&self, block: BlockId) -> &[NodeId] {
        &self.nodes[self.blocks[block.index()].clone()]
    }

    /// The control node after which the node runs.
    pub fn anchor(&self, node: NodeId) -> NodeId {
        self.anchors[node]
    }

    pub fn block_of(&self, node: NodeId) -> BlockId {
        self.cfg.block_of(self.anchors[node])
    }

    /// Whether only frame states need the value, and it is best computed anew by each exit that needs it. Its
    /// inputs are constants and at most one other value, which may be deferred too.
    pub fn is_deferred(&self, node: NodeId) -> bool {
        self.deferred[node]
    }
}

/// One variable input stays live in place of the result, so deferring such a node costs no register.
pub(crate) fn is_cheap_to_defer(graph: &Graph, node: NodeId) -> bool {
    let op = graph.op(node);
    (op == Op::Select || op.signature().is_some() && op.first_dependency().is_none())
        && graph.inputs(node).iter().filter(|&&input| !graph.op(input).is_constant()).count() <= 1
}

/// Chooses the final place of each floating node, users first.
pub(crate) fn place(graph: &Graph, cfg: &Cfg, floating: &[NodeId]) -> Anchors {
    let mut anchors = earliest(graph, cfg);
    let mut needed = NodeMap::new(graph, false);
    floating.iter().for_each(|&node| needed[node] = true);
    let hazards = Hazards::new(graph, cfg);
    for &node in floating.iter().rev().filter(|&&node| !graph.inputs(node).is_empty()) {
        let uses = graph.uses(node).iter().filter(|edge| needed[edge.user] || !graph.is_floating(edge.user));
        let latest = latest(graph, cfg, uses.map(|&edge| needed_after(graph, &anchors, edge)));
        anchors[node] = hazards.best_place(graph, node, anchors[node], latest);
    }
    anchors
}

/// The last place that dominates all the given ones, of which there is at least one.
pub(crate) fn latest(graph: &Graph, cfg: &Cfg, places: impl Iterator<Item = NodeId>) -> NodeId {
    places.reduce(|a, b| meet(graph, cfg, a, b)).expect("control needs the node")
}

/// Moves a place at the very end of an iteration up before the loop's test. If nothing comes after that, its
/// branch can be the back edge too.
fn above_back_edge(graph: &Graph, cfg: &Cfg, place: NodeId) -> NodeId {
    let block = cfg.block_of(place);
    let only_polls =
        || cfg.controls(block)[1..].iter().all(|&node| matches!(graph.op(node), Op::Safepoint { .. }));
    let is_bare_arm =
        |&from: &BlockId| cfg.controls(from).len() == 1 && cfg[from].dominator == cfg[block].dominator;
    let follows_test = || match &cfg[block].predecessors[..] {
        [_] => true,
        [a, b] => is_bare_arm(a) && cfg[*b].cold,
        _ => false,
    };
    let is_latch = cfg[block].in_loop.is_some_and(|id| cfg[id].latch == block && cfg[id].header != block);
    if is_latch && place == cfg.last(block) && only_polls() && follows_test() {
        end_of(graph, cfg, cfg[block].dominator)
    } else {
        place
    }
}

/// The last place in a block: after its last control node, but before a branch.
fn end_of(graph: &Graph, cfg: &Cfg, block: BlockId) -> NodeId {
    let last = cfg.last(block);
    if graph.op(last).ends_block() { graph.input(last, 0) } else { last }
}

/// The last place that dominates both.
fn meet(graph: &Graph, cfg: &Cfg, a: NodeId, b: NodeId) -> NodeId {
    let (a, b) = if cfg.order(a) <= cfg.order(b) { (a, b) } else { (b, a) };
    if cfg.dominates(a, b) {
        a
    } else {
        end_of(graph, cfg, cfg.common_dominator(cfg.block_of(a), cfg.block_of(b)))
    }
}

fn least_frequent(cfg: &Cfg, early: NodeId, late: NodeId) -> NodeId {
    /// Rounding errors must not move a node up.
    const WORTHWHILE: f64 = 0.99;
    let (top, mut block) = (cfg.block_of(early), cfg.block_of(late));
    let (mut best, mut frequency) = (late, cfg[block].frequency);
    // Only the entry to a loop makes a block more frequent than its dominator.
    while let Some(id) = cfg[block].in_loop.filter(|&id| top < cfg[id].header) {
        block = cfg[id].preheader;
        if cfg[block].frequency < frequency * WORTHWHILE {
            (best, frequency) = (cfg.last(block), cfg[block].frequency);
        }
    }
    best
}

/// A conservative summary of what some control nodes do to loads.
#[derive(Clone, Copy, Default)]
struct Writes {
    collects: bool,
    groups: Groups,
    /// One bit for each stored class, shared when there are many.
    classes: u128,
}

impl Writes {
    fn class_bit(alias: Alias) -> u128 {
        1 << (alias.id.wrapping_add(u32::from(alias.group) << 24).wrapping_mul(0x9e37_79b9) >> 25)
    }

    fn of(op: Op) -> Self {
        match op {
            Op::Store(access) => Self { classes: Self::class_bit(access.alias), ..Self::default() },
            _ => Self { collects: op.effects().collects, groups: op.effects().writes, classes: 0 },
        }
    }

    fn union(self, other: Self) -> Self {
        Self {
            collects: self.collects | other.collects,
            groups: self.groups | other.groups,
            classes: self.classes | other.classes,
        }
    }

    fn endangers(self, alias: Alias) -> bool {
        self.collects || self.groups.clobbers(alias) || self.classes & Self::class_bit(alias) != 0
    }
}

/// Knows how far down a load may move.
pub(crate) struct Hazards<'a> {
    cfg: &'a Cfg,
    /// By block: its own writes.
    within: Vec<Writes>,
    /// By block: the writes on any path from the end of its dominator to its start.
    before: Vec<Writes>,
}

impl<'a> Hazards<'a> {
    pub fn new(graph: &Graph, cfg: &'a Cfg) -> Self {
        let own = |block| {
            cfg.controls(block)
                .iter()
                .map(|&node| Writes::of(graph.op(node)))
                .fold(Writes::default(), Writes::union)
        };
        let within: Vec<Writes> = cfg.blocks().map(own).collect();
        let mut before = vec![Writes::default(); within.len()];
        for id in cfg.loops() {
            let body = cfg[id].blocks.iter().map(|block| within[block.index()]);
            before[cfg[id].header.index()] = body.fold(Writes::default(), Writes::union);
        }
        for block in cfg.blocks() {
            for mut on_path in cfg[block].predecessors.iter().copied().filter(|&from| from < block) {
                while on_path != cfg[block].dominator {
                    before[block.index()] =
                        before[block.index()].union(within[on_path.index()]).union(before[on_path.index()]);
                    on_path = cfg[on_path].dominator;
                }
            }
        }
        Self { cfg, within, before }
    }

    /// Where a floating node goes, given its earliest place and the common dominator of its uses.
    pub fn best_place(&self, graph: &Graph, node: NodeId, early: NodeId, mut late: NodeId) -> NodeId {
        let cfg = self.cfg;
        if matches!(graph.op(node), Op::Add | Op::Sub) {
            late = deepest(cfg, [early, above_back_edge(graph, cfg, late)].into_iter());
        }
        if let Some(address) = graph.address(node) {
            late = self.last_safe_place(graph, address, early, late);
        }
        // A frame state costs nothing, and hoisting it would only drag its values along.
        if graph.ty(node) == Type::State { late } else { least_frequent(cfg, early, late) }
    }

    /// The last place from `early` down to `late` before which nothing endangers a load of `address`.
    fn last_safe_place(&self, graph: &Graph, address: Address, early: NodeId, late: NodeId) -> NodeId {
        let (cfg, alias) = (self.cfg, address.access.alias);
        let (mut safe, mut block) = (late, cfg.block_of(late));
        loop {
            if self.within[block.index()].endangers(alias) {
                let from = cfg.order(cfg.first(block)).max(cfg.order(early) + 1);
                let to = cfg.order(cfg.last(block)).min(cfg.order(late)) + 1;
                let hazard =
                    |&&node: &&NodeId| graph.op(node).effects().collects || graph.may_write(node, address);
                if let Some(&node) = cfg.all_controls()[from..to].iter().find(hazard) {
                    safe = graph.input(node, 0);
                }
            }
            if block <= cfg.block_of(early) {
                return safe;
            }
            if self.before[block.index()].endangers(alias) {
                safe = end_of(graph, cfg, cfg[block].dominator);
            }
            block = cfg[block].dominator;
        }
    }
}
