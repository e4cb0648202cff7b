//! Decides how a *strip* of iterations is computed: what goes into vectors, what must be tested, and whether it pays.
//!
//! Costs are in issue slots, as in [`Op::cost`], for one strip.

use foldhash::{HashMap, HashSet};

use super::Obstacle;
use super::dependence::{MAX_TESTS, Relation, Test, relate};
use super::kernel::{Kernel, Stream, operands};
use crate::{Graph, Lanewise, NodeId, Op, Type, Width};

/// The iterations in a strip: two vectors of words, so that their latencies overlap, or one of bytes.
const WORD_STRIP: u32 = 4;
const BYTE_STRIP: u32 = 16;
/// A strip may cost this much of what its iterations did. The rest pays for the tests and the second loop.
const MAX_COST_PERCENT: u32 = 85;
/// Counting and branching, for each iteration or strip.
pub(super) const LOOP_COST: u32 = 2;

/// A recurrence over integers whose order does not matter, so that each lane can have a total of its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reduction {
    Combine(Op),
    Minimum,
    Maximum,
}

/// How one strip of a kernel is computed.
pub(super) struct Plan {
    /// The iterations in a strip.
    pub length: u32,
    /// The stores and values that the strip computes.
    pub slice: HashSet<NodeId>,
    /// Those that it computes as vectors. It computes the others once for each iteration.
    pub vectors: HashSet<NodeId>,
    pub reductions: HashMap<NodeId, Reduction>,
    pub tests: Vec<Test>,
    /// The cost of a strip, and of as many iterations of the original.
    pub cost: u32,
    pub scalar_cost: u32,
}

impl Plan {
    /// Plans a loop that has these of the kernel's stores and recurrences.
    pub(super) fn new(
        graph: &Graph,
        kernel: &Kernel,
        stores: &[&Stream],
        recurrences: &[NodeId],
    ) -> Result<Plan, Obstacle> {
        let slice =
            kernel.slice(graph, stores.iter().map(|store| store.node).chain(recurrences.iter().copied()));
        if !stores.iter().all(|store| store.is_consecutive()) {
            return Err(Obstacle::Stride);
        }
        let length =
            if recurrences.is_empty() && only_moves_bytes(kernel, &slice) { BYTE_STRIP } else { WORD_STRIP };
        let tests = tests(graph, kernel, &slice, length)?;
        let (vectors, reductions) = Default::default();
        let mut plan = Plan { length, slice, vectors, reductions, tests, cost: 0, scalar_cost: 0 };

        let mut serial = HashSet::default();
        for &phi in recurrences {
            let chain = dependents(graph, kernel, &plan.slice, phi);
            if stores.iter().any(|store| chain.contains(&graph.last_input(store.node))) {
                return Err(Obstacle::CarriedInVariable);
            }
            let feeds = |&other: &NodeId| other != phi && chain.contains(&graph.back_value(other));
            let is_fed = |&other: &NodeId| other != phi && kernel.slice(graph, [phi]).contains(&other);
            match reduction(graph, phi, &chain).filter(|_| !recurrences.iter().any(|r| feeds(r) || is_fed(r)))
            {
                Some(reduction) => {
                    plan.reductions.insert(phi, reduction);
                    plan.vectors.extend(chain);
                }
                None => serial.extend(chain),
            }
        }
        plan.choose_vectors(graph, kernel, &serial);
        plan.estimate(graph, &serial);
        Ok(plan)
    }

    pub(super) fn pays(&self) -> bool {
        !self.vectors.is_empty() && self.cost * 100 <= self.scalar_cost * MAX_COST_PERCENT
    }

    /// How many vectors hold a value for the whole strip.
    pub(super) fn parts(&self) -> u32 {
        if self.is_bytes() { 1 } else { self.length / 2 }
    }

    pub(super) fn is_bytes(&self) -> bool {
        self.length == BYTE_STRIP
    }

    /// Float arithmetic is always worth packing for. Integer arithmetic stays where its operands are, so that
    /// values computed from the counter never leave the general registers.
    fn choose_vectors(&mut self, graph: &Graph, kernel: &Kernel, serial: &HashSet<NodeId>) {
        for stream in kernel.streams.iter().filter(|stream| self.slice.contains(&stream.node)) {
            if stream.is_consecutive() && (stream.element_size() == 8 || self.is_bytes()) {
                self.vectors.insert(stream.node);
            }
        }
        for &node in kernel.values.iter().filter(|node| self.slice.contains(node) && !serial.contains(node)) {
            let operands = operands(graph, node);
            let has_vector_form = match graph.op(node) {
                Op::Shl | Op::ShrU | Op::ShrS => !self.slice.contains(&operands[1]),
                Op::Select
                | Op::Not
                | Op::BoolAnd
                | Op::BoolOr
                | Op::BoolToInt
                | Op::FloatToBits
                | Op::BitsToFloat => true,
                op => Lanewise::of(op).is_some(),
            };
            let attracts =
                |&operand: &NodeId| graph.ty(operand) == Type::F64 || self.vectors.contains(&operand);
            if has_vector_form && operands.iter().any(attracts) {
                self.vectors.insert(node);
            }
        }
    }

    fn estimate(&mut self, graph: &Graph, serial: &HashSet<NodeId>) {
        let mut crossing = HashSet::default();
        self.cost = LOOP_COST;
        for &node in &self.slice {
            let (op, is_vector) = (graph.op(node), self.vectors.contains(&node));
            // Neither target multiplies 64-bit lanes in one instruction everywhere.
            let vector_cost = if op == Op::Mul { 4 } else { op.cost() };
            self.cost += if is_vector { vector_cost * self.parts() } else { op.cost() * self.length };
            let inputs = if op.is_control() { &[graph.last_input(node)] } else { operands(graph, node) };
            crossing.extend(
                inputs
                    .iter()
                    .filter(|input| self.slice.contains(input) && self.vectors.contains(input) != is_vector),
            );
        }
        // Floats are already in vector registers, so moving them between lanes is cheaper.
        let shuffles = |&node: &NodeId| if graph.ty(node) == Type::F64 { 1 } else { 3 };
        self.cost += crossing.iter().map(shuffles).sum::<u32>() * self.parts();
        let latency = latency(graph, serial) * self.length;
        self.cost = self.cost.max(latency);
        self.scalar_cost = (iteration_cost(graph, &self.slice) * self.length).max(latency);
    }
}

/// The cost of one scalar iteration that computes these nodes.
pub(super) fn iteration_cost(graph: &Graph, nodes: &HashSet<NodeId>) -> u32 {
    LOOP_COST + nodes.iter().map(|&node| graph.op(node).cost()).sum::<u32>()
}

/// The issue slots that pass while these nodes run one after another.
pub(super) fn latency(graph: &Graph, chain: &HashSet<NodeId>) -> u32 {
    let slots = |&node: &NodeId| match graph.op(node) {
        Op::FAdd | Op::FSub | Op::FMul | Op::Mul => 10,
        // On a chain, it waits for a store to be forwarded.
        Op::Load(_) => 36,
        op => 3 * op.cost(),
    };
    chain.iter().map(slots).sum()
}

/// Whether the loop only fills and copies arrays of bytes.
fn only_moves_bytes(kernel: &Kernel, slice: &HashSet<NodeId>) -> bool {
    let is_bytes = |stream: &Stream| stream.address.access.width == Width::U8 && stream.is_consecutive();
    kernel.streams.iter().filter(|stream| slice.contains(&stream.node) && is_bytes(stream)).count()
        == slice.len()
}

/// A strip runs each access for all its iterations before the next access. That is wrong if a later access, in an
/// earlier iteration of the strip, has the same address: if it is ahead by less than a strip.
fn tests(
    graph: &Graph,
    kernel: &Kernel,
    slice: &HashSet<NodeId>,
    length: u32,
) -> Result<Vec<Test>, Obstacle> {
    let streams: Vec<&Stream> = kernel.streams.iter().filter(|stream| slice.contains(&stream.node)).collect();
    let mut tests = Vec::new();
    for (index, earlier) in streams.iter().enumerate() {
        for later in &streams[index + 1..] {
            let bytes = i64::from(length) * earlier.element_size();
            let test = match relate(graph, earlier, later) {
                Relation::Independent => continue,
                Relation::Parallel(distance) => match distance.as_constant() {
                    Some(distance) if (1..bytes).contains(&distance) => {
                        return Err(Obstacle::CarriedInMemory);
                    }
                    Some(_) => continue,
                    None => Test::NotWithin { distance, bytes },
                },
                Relation::Unknown => {
                    Test::disjoint(graph, earlier, later).ok_or(Obstacle::IrregularAddress)?
                }
            };
            if !tests.contains(&test) {
                tests.push(test);
            }
        }
    }
    if tests.len() > MAX_TESTS { Err(Obstacle::TooManyArrays) } else { Ok(tests) }
}

/// A value, and those of the slice that are computed from it in the same iteration.
pub(super) fn dependents(
    graph: &Graph,
    kernel: &Kernel,
    slice: &HashSet<NodeId>,
    source: NodeId,
) -> HashSet<NodeId> {
    let mut found = HashSet::from_iter([source]);
    for &node in kernel.values.iter().filter(|node| slice.contains(node)) {
        if operands(graph, node).iter().any(|operand| found.contains(operand)) {
            found.insert(node);
        }
    }
    found
}

/// Recognises the recurrence whose phi has these dependents.
fn reduction(graph: &Graph, phi: NodeId, chain: &HashSet<NodeId>) -> Option<Reduction> {
    let next = graph.back_value(phi);
    if graph.ty(phi) != Type::I64 || !chain.contains(&next) {
        return None;
    }
    if let (3, Op::Select, &[test, a, b]) = (chain.len(), graph.op(next), graph.inputs(next))
        && matches!(graph.op(test), Op::Lt | Op::Le)
        && chain.contains(&test)
        && (a == phi || b == phi)
    {
        let compared = graph.inputs(test);
        if compared == [a, b] {
            return Some(Reduction::Minimum);
        }
        return (compared == [b, a]).then_some(Reduction::Maximum);
    }
    let combines_with = |combine: Op| {
        chain.iter().all(|&node| {
            let is_total: Vec<bool> =
                operands(graph, node).iter().map(|operand| chain.contains(operand)).collect();
            match graph.op(node) {
                Op::Phi(_) => true,
                Op::Select => is_total == [false, true, true],
                Op::Sub => combine == Op::Add && is_total == [true, false],
                op => op == combine && is_total[0] != is_total[1],
            }
        })
    };
    [Op::Add, Op::And, Op::Or, Op::Xor].into_iter().find(|&op| combines_with(op)).map(Reduction::Combine)
}
