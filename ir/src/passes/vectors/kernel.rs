//! A *kernel*: a counted loop whose body is only loads, arithmetic and stores, in a form that is easy to reason about.

use foldhash::{HashMap, HashSet};

use super::Obstacle;
use crate::loops::{Affine, Body, ENTRY, Invariance, Polynomial, Preheader, Shape, Substitution, TripCount};
use crate::passes::selects::can_always_store;
use crate::{Address, CallKind, Cfg, Edge, Graph, LoopId, NodeId, Op, Type};

/// Bounds the quadratic search for dependences, and the depth of every recursion over a kernel.
const MAX_NODES: usize = 250;
/// Fewer iterations than this do not repay the tests before the loop.
const MIN_TRIPS: u32 = 12;
/// More iterations than this take the original loop. So no address computation wraps, and a loop that has lost its
/// polls ends within moments.
const MAX_TRIPS: i64 = 1 << 28;

/// A load or store, and the addresses that it visits.
pub(super) struct Stream {
    pub node: NodeId,
    pub address: Address,
    pub is_store: bool,
    /// In elements. Zero for a field.
    pub index: Affine,
    /// That of its kernel.
    pub direction: i64,
}

impl Stream {
    pub(super) fn element_size(&self) -> i64 {
        self.address.access.width.bytes().into()
    }

    /// Whether it goes from each element to the next, in its kernel's direction.
    pub(super) fn is_consecutive(&self) -> bool {
        self.index.step.is(self.direction)
    }

    /// Its address in the first iteration.
    pub(super) fn start(&self, graph: &Graph) -> Polynomial {
        let elements = &self.index.start * &self.element_size().into();
        Polynomial::of(graph, self.address.base) + &elements + i64::from(self.address.access.offset)
    }
}

/// A loop as the planner sees it.
pub(super) struct Kernel<'b> {
    pub header: NodeId,
    pub invariance: Invariance<'b>,
    pub count: TripCount,
    pub polls: bool,
    /// One if vectors should go up through the arrays, and minus one if down.
    pub direction: i64,
    /// The values that change between iterations, each after its operands. Phis and loads have none.
    pub values: Vec<NodeId>,
    /// In the order in which an iteration runs them.
    pub streams: Vec<Stream>,
    /// The phis that advance by an invariant step.
    pub inductions: HashMap<NodeId, Polynomial>,
    /// The other phis that hold values.
    pub recurrences: Vec<NodeId>,
    /// The values that are used after the loop.
    pub results: Vec<NodeId>,
}

/// What keeps the loop's control nodes from being those of a kernel, its branches aside.
fn obstacle_in_controls(graph: &Graph, cfg: &Cfg, id: LoopId) -> Option<Obstacle> {
    let obstacle = |node| match graph.op(node) {
        Op::Call(call) if call.kind == CallKind::Cold => Some(Obstacle::SlowPath),
        Op::Call(_) => Some(Obstacle::Call),
        Op::Alloc { .. } => Some(Obstacle::Allocation),
        Op::Barrier => Some(Obstacle::References),
        Op::Guard { .. } | Op::VectorLoad(_) | Op::VectorStore(_) => Some(Obstacle::Check),
        _ => None,
    };
    // Calls come with checks, and are the more useful thing to report.
    cfg.loop_controls(id).filter_map(obstacle).min()
}

/// Whether the loop walks arrays, and would have one path if its diamonds were selects.
pub(crate) fn is_straight_but_for_diamonds(graph: &Graph, cfg: &Cfg, id: LoopId) -> bool {
    if !cfg[id].is_innermost || cfg[id].blocks.len() <= 2 || obstacle_in_controls(graph, cfg, id).is_some() {
        return false;
    }
    let (shape, body) = (Shape::new(graph, cfg, id), Body::new(graph, cfg[id].node));
    let is_bare = |&node: &NodeId| {
        let only_stores = matches!(graph.op(node), Op::Store(_)) || !graph.op(node).is_memory_state();
        only_stores && graph.uses_of_kind(node, Edge::Dependency).next().is_none()
    };
    shape.checks.len() == 1
        && cfg[id]
            .blocks
            .iter()
            .all(|&block| shape.always_runs(block) || cfg.controls(block).iter().all(is_bare))
        && body.nodes.iter().any(|&node| graph.address(node).is_some_and(|address| address.index.is_some()))
        && shape.trip_count(graph, &mut Invariance::new(graph, &body)).is_some()
        && can_always_store(graph, &shape, &body)
}

impl<'b> Kernel<'b> {
    /// The loop's body, if its control flow is that of a kernel. Most loops fail here, and cheaply.
    pub(super) fn body(graph: &Graph, cfg: &Cfg, id: LoopId) -> Result<Body, Obstacle> {
        match obstacle_in_controls(graph, cfg, id) {
            Some(obstacle) => Err(obstacle),
            None if cfg[id].blocks.len() != 2 => Err(Obstacle::Branch),
            None if (1..MIN_TRIPS).contains(&graph.loop_info(cfg[id].node).trips) => Err(Obstacle::Brief),
            None => Ok(Body::new(graph, cfg[id].node)),
        }
    }

    pub(super) fn new(graph: &Graph, cfg: &Cfg, id: LoopId, body: &'b Body) -> Result<Self, Obstacle> {
        if body.nodes.len() > MAX_NODES {
            return Err(Obstacle::Large);
        }
        let (header, mut invariance) = (body.header, Invariance::new(graph, body));
        let test = Shape::new(graph, cfg, id).bottom_test(graph);
        let count =
            test.and_then(|test| TripCount::of(graph, &mut invariance, test)).ok_or(Obstacle::Uncounted)?;

        let markers = body.exits.iter().flat_map(|&exit| graph.pinned(exit));
        let mut kernel = Kernel {
            header,
            invariance,
            count,
            polls: cfg.loop_controls(id).any(|node| matches!(graph.op(node), Op::Safepoint { .. })),
            direction: 1,
            values: Vec::new(),
            streams: Vec::new(),
            inductions: HashMap::default(),
            recurrences: Vec::new(),
            results: markers
                .filter(|&marker| graph.ty(marker).is_value())
                .map(|marker| graph.input(marker, 1))
                .collect(),
        };
        kernel.classify_phis(graph);
        for node in kernel.find_accesses(graph, cfg, id) {
            let stream = kernel.stream(graph, node).ok_or(Obstacle::IrregularAddress)?;
            kernel.streams.push(stream);
        }
        // Stores have to be consecutive, so they decide.
        let unit_step =
            |stream: &Stream| stream.index.step.as_constant().filter(|step| step.unsigned_abs() == 1);
        let direction = kernel.stores().chain(&kernel.streams).find_map(unit_step).unwrap_or(1);
        kernel.streams.iter_mut().for_each(|stream| stream.direction = direction);
        Ok(Kernel { direction, ..kernel })
    }

    /// Fills `inductions` and `recurrences`.
    fn classify_phis(&mut self, graph: &Graph) {
        let body = self.invariance.body;
        let is_variable = |&node: &NodeId| graph.is_phi_of(node, body.header) && graph.ty(node).is_value();
        for phi in body.nodes.iter().copied().filter(is_variable) {
            match Affine::of(graph, &mut self.invariance, phi).filter(|_| graph.ty(phi) == Type::I64) {
                Some(affine) => _ = self.inductions.insert(phi, affine.step),
                None => self.recurrences.push(phi),
            }
        }
    }

    /// Fills `values`, and returns the loads and stores in the order in which an iteration runs them.
    fn find_accesses(&mut self, graph: &Graph, cfg: &Cfg, id: LoopId) -> Vec<NodeId> {
        let body = self.invariance.body;
        let mut accesses: Vec<NodeId> =
            cfg.loop_controls(id).filter(|&node| matches!(graph.op(node), Op::Store(_))).collect();
        let stored = accesses.iter().map(|&store| graph.last_input(store));
        let roots: Vec<NodeId> =
            stored.chain(self.recurrences.iter().chain(&self.results).copied()).collect();
        let carried: Vec<NodeId> = self.recurrences.iter().map(|&phi| graph.back_value(phi)).collect();
        let mut seen = HashSet::default();
        roots.into_iter().chain(carried).for_each(|root| self.collect(graph, root, &mut seen));
        accesses.extend(self.values.iter().filter(|&&node| matches!(graph.op(node), Op::Load(_))));
        // A load reads right after the last control node that it waits for.
        let last_control = |node| {
            let controls = graph
                .inputs(node)
                .iter()
                .filter(|&&input| graph.op(input).is_control() && body.contains(input));
            controls.map(|&control| cfg.order(control)).max().unwrap_or(0)
        };
        accesses.sort_by_key(|&node| {
            if graph.op(node).is_control() { (cfg.order(node), 0) } else { (last_control(node), 1) }
        });
        accesses
    }

    fn collect(&mut self, graph: &Graph, node: NodeId, seen: &mut HashSet<NodeId>) {
        if seen.insert(node) && !self.invariance.holds(graph, node) {
            operands(graph, node).iter().for_each(|&operand| self.collect(graph, operand, seen));
            self.values.push(node);
        }
    }

    fn stream(&mut self, graph: &Graph, node: NodeId) -> Option<Stream> {
        let address = graph.address(node).filter(|address| self.invariance.holds(graph, address.base))?;
        let index = address
            .index
            .map_or(Some(Affine::default()), |index| Affine::of(graph, &mut self.invariance, index))?;
        Some(Stream { node, address, is_store: graph.op(node).is_control(), index, direction: 1 })
    }

    pub(super) fn stores(&self) -> impl Iterator<Item = &Stream> {
        self.streams.iter().filter(|stream| stream.is_store)
    }

    /// The given stores and values, with all that they need from this iteration and earlier ones.
    pub(super) fn slice(&self, graph: &Graph, roots: impl IntoIterator<Item = NodeId>) -> HashSet<NodeId> {
        let (mut slice, mut stack) = (HashSet::default(), Vec::from_iter(roots));
        while let Some(node) = stack.pop() {
            let is_store = matches!(graph.op(node), Op::Store(_));
            if (is_store || self.values.contains(&node)) && slice.insert(node) {
                stack.extend(operands(graph, node));
                stack.extend((is_store || self.recurrences.contains(&node)).then(|| graph.last_input(node)));
            }
        }
        slice
    }

    /// Lets the loop after `preheader` run only if the original would take at least `least` back edges, and not too
    /// many. Returns exactly how many it would take.
    pub(super) fn require_count(
        &self,
        graph: &mut Graph,
        preheader: &mut Preheader,
        least: i64,
    ) -> Polynomial {
        let back_edges = preheader.count(graph, &self.count);
        // The count is exact only for a loop that starts on the right side of its limit.
        let (condition, holds) = self.count.test.plain_condition(graph);
        let body = self.invariance.body;
        let first = Substitution::on_edge(graph, self.header, ENTRY)
            .apply(graph, condition, |node| body.contains(node));
        let repeats = if holds { first } else { graph.make(Op::Not, &[first]) };
        preheader.require(graph, repeats);
        let excess = (back_edges.clone() + -least).emit(graph);
        let is_moderate = graph.make_with_int(Op::LtU, excess, MAX_TRIPS);
        preheader.require(graph, is_moderate);
        back_edges
    }
}

/// The values that a value is computed from within one iteration. An address is described by its stream instead.
pub(super) fn operands(graph: &Graph, node: NodeId) -> &[NodeId] {
    match graph.op(node) {
        Op::Load(_) => &[],
        op if !op.is_floating() => &[],
        _ => graph.operands(node),
    }
}
