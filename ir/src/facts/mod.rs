//! What the guards and branches above a point say about values there.
//!
//! Facts are kept as they were tested, and combined only when a question is asked. Each question has a budget of
//! steps, and logs the control nodes that its answer rests on.

mod range;

pub(crate) use range::{Orderings, Range};

use crate::{BlockId, Cfg, Graph, NodeId, NodeMap, Nodes, Op, Type};

/// The nodes that one question may visit.
const STEPS: u32 = 32;
/// How many of the latest comparisons of a value are consulted.
const RECENT: usize = 6;

/// `subject + offset` is in one of `orderings` with `other`.
#[derive(Clone, Copy)]
struct Comparison {
    subject: NodeId,
    offset: i64,
    orderings: Orderings,
    other: NodeId,
    prover: NodeId,
    /// The one before it with the same subject.
    previous: Option<u32>,
}

/// The facts at the current point of a walk over the dominator tree.
pub(crate) struct Facts<'a> {
    cfg: &'a Cfg,
    comparisons: Vec<Comparison>,
    latest: NodeMap<Option<u32>>,
    /// The value of each condition that was tested, or integer that was found equal to a constant, and by whom.
    values: NodeMap<Option<(i64, NodeId)>>,
    valued: Vec<NodeId>,
    /// The open blocks, with the lengths of `comparisons` and `valued` at their starts.
    scopes: Vec<(BlockId, usize, usize)>,
    loop_phis: foldhash::HashMap<NodeId, Range>,
    steps: u32,
    /// The guards, arms and joins that the last answer rests on. All of them dominate the current point.
    pub provers: Nodes,
}

/// A marker is its value under another name.
fn unmarked(graph: &Graph, mut node: NodeId) -> NodeId {
    while graph.op(node) == Op::LoopExitValue {
        node = graph.input(node, 1);
    }
    node
}

fn subject_of(graph: &Graph, node: NodeId) -> (NodeId, i64) {
    let (subject, offset) = graph.split_constant(unmarked(graph, node));
    (unmarked(graph, subject), offset)
}

impl<'a> Facts<'a> {
    pub(crate) fn new(graph: &Graph, cfg: &'a Cfg) -> Self {
        Self {
            cfg,
            comparisons: Vec::new(),
            latest: NodeMap::new(graph, None),
            values: NodeMap::new(graph, None),
            valued: Vec::new(),
            scopes: Vec::new(),
            loop_phis: Default::default(),
            steps: 0,
            provers: Nodes::new(),
        }
    }

    /// Moves to the start of the next block of [`Cfg::dominator_preorder`].
    pub(crate) fn enter(&mut self, block: BlockId) {
        while let Some((_, comparisons, valued)) =
            self.scopes.pop_if(|scope| scope.0 != self.cfg[block].dominator)
        {
            for comparison in self.comparisons.drain(comparisons..).rev() {
                self.latest[comparison.subject] = comparison.previous;
            }
            self.valued.drain(valued..).for_each(|node| self.values[node] = None);
        }
        self.scopes.push((block, self.comparisons.len(), self.valued.len()));
    }

    /// Moves past a control node.
    pub(crate) fn pass(&mut self, graph: &Graph, control: NodeId) {
        if let Some((condition, holds)) = graph.tested_by(control) {
            self.assume(graph, condition, holds, control);
        } else if let Op::Loop(_) = graph.op(control) {
            for phi in graph.pinned(control).filter(|&phi| graph.ty(phi) == Type::I64) {
                let range = self.loop_phi_range(graph, phi);
                self.loop_phis.insert(phi, range);
            }
        }
    }

    fn assume(&mut self, graph: &Graph, condition: NodeId, holds: bool, prover: NodeId) {
        let mut conditions = smallvec::SmallVec::<[_; 4]>::from_slice(&[(condition, holds)]);
        while let Some((condition, holds)) = conditions.pop() {
            let condition = unmarked(graph, condition);
            if graph.op(condition).is_constant() || !self.set_value(condition, holds.into(), prover) {
                continue;
            }
            match (graph.op(condition), graph.inputs(condition)) {
                (Op::Not, &[a]) => conditions.push((a, !holds)),
                (op @ (Op::BoolAnd | Op::BoolOr), &[a, b]) if holds == (op == Op::BoolAnd) => {
                    conditions.extend([(a, holds), (b, holds)]);
                }
                (op, &[a, b]) if op.compares_integers() => {
                    let orderings = Orderings::given(op, holds);
                    if let Some(constant) = graph.as_int(b).filter(|_| orderings == Orderings::of(Op::Eq)) {
                        self.set_value(unmarked(graph, a), constant, prover);
                    }
                    self.compare(graph, a, orderings, b, prover);
                    self.compare(graph, b, orderings.reverse(), a, prover);
                }
                _ => {}
            }
        }
    }

    /// Returns whether the value is news.
    fn set_value(&mut self, node: NodeId, value: i64, prover: NodeId) -> bool {
        let is_new = self.values[node].is_none();
        if is_new {
            self.values[node] = Some((value, prover));
            self.valued.push(node);
        }
        is_new
    }

    fn compare(&mut self, graph: &Graph, node: NodeId, orderings: Orderings, other: NodeId, prover: NodeId) {
        if !graph.op(node).is_constant() {
            let ((subject, offset), other) = (subject_of(graph, node), unmarked(graph, other));
            let previous = self.latest[subject].replace(self.comparisons.len() as u32);
            self.comparisons.push(Comparison { subject, offset, orderings, other, prover, previous });
        }
    }

    fn comparisons_of(&self, subject: NodeId) -> smallvec::SmallVec<[Comparison; RECENT]> {
        let at = |index: Option<u32>| index.map(|index| self.comparisons[index as usize]);
        std::iter::successors(at(self.latest[subject]), |comparison| at(comparison.previous))
            .take(RECENT)
            .collect()
    }

    /// The constant that an integer was found equal to.
    pub(crate) fn constant(&self, graph: &Graph, node: NodeId) -> Option<i64> {
        self.values[unmarked(graph, node)].filter(|_| graph.ty(node) == Type::I64).map(|(value, _)| value)
    }

    /// Whether a condition is sure to hold or to fail here.
    pub(crate) fn decide(&mut self, graph: &Graph, condition: NodeId) -> Option<bool> {
        (self.steps, self.provers) = (STEPS, Nodes::new());
        self.truth(graph, condition)
    }

    /// The values that an integer can have here.
    pub(crate) fn range(&mut self, graph: &Graph, node: NodeId) -> Range {
        (self.steps, self.provers) = (STEPS, Nodes::new());
        self.bounds(graph, node, true)
    }

    fn take_step(&mut self) -> bool {
        self.steps = self.steps.saturating_sub(1);
        self.steps > 0
    }

    fn truth(&mut self, graph: &Graph, condition: NodeId) -> Option<bool> {
        let condition = unmarked(graph, condition);
        if let Some((value, prover)) = self.values[condition] {
            self.provers.push(prover);
            return Some(value != 0);
        }
        match (graph.op(condition), graph.inputs(condition)) {
            (Op::Bool(holds), _) => Some(holds),
            _ if !self.take_step() => None,
            (Op::Not, &[a]) => self.truth(graph, a).map(|holds| !holds),
            (op @ (Op::BoolAnd | Op::BoolOr), &[a, b]) => {
                let (decisive, a, b) = (Some(op == Op::BoolOr), self.truth(graph, a), self.truth(graph, b));
                if a == decisive || b == decisive { decisive } else { a.and(b) }
            }
            (op, &[a, b]) if op.compares_integers() => {
                let ((subject, offset), other) = (subject_of(graph, a), unmarked(graph, b));
                let mut possible = Orderings::ANY;
                for comparison in self.comparisons_of(subject) {
                    if (comparison.offset, comparison.other) == (offset, other) {
                        possible = possible & comparison.orderings;
                        self.provers.push(comparison.prover);
                    }
                }
                possible.decide(op).or_else(|| {
                    let (b, a) = (self.bounds(graph, b, true), self.bounds(graph, a, true));
                    (possible & a.orderings(b)).decide(op)
                })
            }
            _ => None,
        }
    }

    /// Without `relate`, only comparisons with constants count. That keeps two related values from asking about
    /// each other until the budget is gone.
    fn bounds(&mut self, graph: &Graph, node: NodeId, relate: bool) -> Range {
        if let Some(constant) = graph.as_int(node) {
            return Range::exactly(constant);
        }
        if !self.take_step() {
            return Range::FULL;
        }
        let (subject, offset) = subject_of(graph, node);
        let mut whole = self.own_bounds(graph, subject, relate);
        let mut range = whole.plus(offset);
        for comparison in self.comparisons_of(subject) {
            if !relate && graph.as_int(comparison.other).is_none() {
                continue;
            }
            let (before, logged) = ((whole, range), self.provers.len());
            let other = self.bounds(graph, comparison.other, false);
            let compared = whole.plus(comparison.offset).constrain(comparison.orderings, other);
            whole = whole.intersect(compared.apply(Op::Sub, Range::exactly(comparison.offset)));
            range = range.intersect(whole.plus(offset));
            if comparison.offset == offset {
                range = range.constrain(comparison.orderings, other);
            }
            if (whole, range) == before {
                self.provers.truncate(logged)
            } else {
                self.provers.push(comparison.prover)
            }
        }
        range
    }

    /// The range that follows from how the value is computed.
    fn own_bounds(&mut self, graph: &Graph, node: NodeId, relate: bool) -> Range {
        let logged = self.provers.len();
        let mut any_of = |values: &[NodeId]| {
            values
                .iter()
                .map(|&value| self.bounds(graph, value, relate))
                .reduce(Range::union)
                .unwrap_or(Range::FULL)
        };
        let range = match (graph.op(node), graph.inputs(node)) {
            (Op::Int(constant), _) => Range::exactly(constant),
            (Op::Load(access), _) => Range::of_width(access.width),
            (Op::BoolToInt, _) => Range::up_to(1),
            (Op::Select, [_, values @ ..]) => any_of(values),
            (Op::Phi(_), [join, values @ ..]) => {
                let range = match graph.op(*join) {
                    Op::Merge => any_of(values),
                    _ => self.loop_phis.get(&node).copied().unwrap_or(Range::FULL),
                };
                // A join on just one of the paths to this one is no place to wait for. This one stands for it.
                let mut inner: Nodes = self.provers.drain(logged..).collect();
                inner.retain(|&mut prover| !graph.op(prover).is_join() || self.cfg.dominates(prover, *join));
                self.provers.extend(inner.into_iter().chain([*join]));
                range
            }
            (op, &[a, b, ..]) if op.signature().is_some() => {
                let b = self.bounds(graph, b, relate);
                self.bounds(graph, a, relate).apply(op, b)
            }
            _ => Range::FULL,
        };
        if range == Range::FULL {
            self.provers.truncate(logged);
        }
        range
    }

    /// A counter only moves away from its start, provided that a test on the way to the back edge stops it
    /// before it wraps.
    fn loop_phi_range(&mut self, graph: &Graph, phi: NodeId) -> Range {
        let &[header, first, next] = graph.inputs(phi) else { unreachable!("a loop has two edges") };
        let start = self.range(graph, first);
        let (subject, step) = subject_of(graph, next);
        if subject != phi {
            return if start == Range::FULL { start } else { start.union(self.range(graph, next)) };
        }
        let (mut before_step, mut after_step) = (Range::FULL, Range::FULL);
        for (value, range) in [(phi, &mut before_step), (next, &mut after_step)] {
            for edge in graph.uses(value).iter().filter(|edge| graph.op(edge.user).compares_integers()) {
                if let Some(holds) = self.outcome_at(graph, edge.user, graph.input(header, 1)) {
                    let orderings = Orderings::given(graph.op(edge.user), holds);
                    let orderings = if edge.index() == 0 { orderings } else { orderings.reverse() };
                    *range = range
                        .constrain(orderings, self.range(graph, graph.input(edge.user, 1 - edge.index())));
                }
            }
        }
        let monotone = |end: Range| {
            if step > 0 { Range { max: end.max, ..start } } else { Range { min: end.min, ..start } }
        };
        let far_end = |range: Range| if step > 0 { range.max } else { range.min };
        if let Some(last) = far_end(before_step).checked_add(step) {
            return monotone(start.union(Range::exactly(last)));
        }
        let range = monotone(start.union(after_step));
        if far_end(range).checked_add(step).is_some() { range } else { Range::FULL }
    }

    /// The answer that a test of `condition` must have given for control to reach `place`.
    fn outcome_at(&self, graph: &Graph, condition: NodeId, place: NodeId) -> Option<bool> {
        let tests = graph.users(condition).flat_map(|test| match graph.op(test) {
            Op::Branch(_) => graph.arms(test),
            _ => [test; 2],
        });
        let mut passed = tests.filter(|&test| self.cfg.knows(test) && self.cfg.dominates(test, place));
        passed.find_map(|test| graph.tested_by(test)).map(|(_, holds)| holds)
    }
}
