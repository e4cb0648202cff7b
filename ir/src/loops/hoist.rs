//! Carries out a [`Plan`]: writes the tests before a loop and takes the checks out of it.
//!
//! Integers wrap, so two good endpoints prove nothing about the values between them. A sweep therefore first
//! shows that the whole span, `|step| * back edges`, fits in 64 bits. Then the values wrap somewhere if and only
//! if the lowest comes out above the highest, which is tested; and then the one nearest the bound decides.

use std::fmt;

use foldhash::HashMap;

use super::induction::Order;
use super::plan::{Move, Sweep};
use super::{Body, Check, ENTRY, Plan, Polynomial, SMALL, Substitution, TripCount};
use crate::{Edge, Graph, HOISTED, NodeId, Op, Probability, Width};

/// How likely each test before a versioned loop is taken to pass.
const PASS_PROBABILITY: f64 = 0.95;

/// Where control goes when a test before the loop fails.
enum Failure {
    /// Back to the interpreter, which runs the loop from its start.
    Deopt { reason: u32, state: NodeId },
    /// To this merge, which leads to a copy of the loop that still has its checks.
    Fallback(NodeId),
}

/// The end of a loop's entry edge, where tests are added.
pub(crate) struct Preheader {
    header: NodeId,
    failure: Failure,
    tested: HashMap<NodeId, NodeId>,
}

impl Preheader {
    /// Tests become guards with the state at the loop's entry. `state` is that of its `LoopState`.
    pub(crate) fn deoptimizing(graph: &mut Graph, body: &Body, state: NodeId) -> Self {
        let mut entry = Substitution::on_edge(graph, body.header, ENTRY);
        entry.insert(body.header, graph.append_to_edge(body.header, ENTRY, Op::Anchor, &[]));
        let state = entry.apply(graph, state, |node| body.contains(node));
        let failure = Failure::Deopt { reason: HOISTED | body.info(graph).id, state };
        Self { header: body.header, failure, tested: HashMap::default() }
    }

    /// Tests become branches to `fallback`, a fresh copy of the loop.
    pub(crate) fn falling_back(graph: &mut Graph, header: NodeId, fallback: NodeId) -> Self {
        let merge = graph.add(Op::Merge, &[]);
        graph.set_input(fallback, ENTRY, merge);
        Self { header, failure: Failure::Fallback(merge), tested: HashMap::default() }
    }

    /// Lets the loop run only if the condition holds. Returns the dependency that stands for that.
    pub(crate) fn require(&mut self, graph: &mut Graph, condition: NodeId) -> NodeId {
        self.require_for(graph, condition, None)
    }

    /// The same, where a failure is to be blamed on the guard with reason `culprit` instead of the loop.
    fn require_for(&mut self, graph: &mut Graph, condition: NodeId, culprit: Option<u32>) -> NodeId {
        let header = self.header;
        *self.tested.entry(condition).or_insert_with(|| match self.failure {
            _ if graph.as_bool(condition) == Some(true) => {
                graph.append_to_edge(header, ENTRY, Op::Anchor, &[])
            }
            Failure::Deopt { reason, state } => {
                let reason = culprit.map_or(reason, |culprit| HOISTED | culprit);
                graph.append_to_edge(header, ENTRY, Op::Guard { reason }, &[condition, state])
            }
            Failure::Fallback(merge) => {
                let op = Op::Branch(Probability::new(PASS_PROBABILITY));
                let branch = graph.append_to_edge(header, ENTRY, op, &[condition]);
                let failed = graph.add(Op::IfFalse, &[branch]);
                graph.push_input(merge, failed);
                graph.append_to_edge(header, ENTRY, Op::IfTrue, &[])
            }
        })
    }

    /// Requires what the count assumes, and returns the number of back edges.
    pub(crate) fn count(&mut self, graph: &mut Graph, count: &TripCount) -> Polynomial {
        let assume = |(a, b): &(Polynomial, Polynomial)| {
            let condition = compare(graph, Op::Le, a, b);
            self.require(graph, condition)
        };
        let dependencies: Vec<NodeId> = count.assumptions.iter().map(assume).collect();
        if count.speed.is(1) {
            return count.distance.clone();
        }
        let mut inputs = vec![count.distance.emit(graph), count.speed.emit(graph)];
        inputs.extend(dependencies.first().filter(|_| count.speed.as_constant().is_none()));
        let quotient = graph.make(Op::UDiv, &inputs);
        Polynomial::of(graph, quotient)
    }
}

/// What a plan achieved.
#[derive(Default)]
pub(crate) struct Hoisted {
    pub invariant: usize,
    pub ranges: usize,
    pub safepoints: bool,
}

impl fmt::Display for Hoisted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} invariant and {} range checks hoisted", self.invariant, self.ranges)?;
        f.write_str(if self.safepoints { ", and no polls" } else { "" })
    }
}

impl Plan<'_> {
    /// Writes the tests into the preheader, and gives each check that they cover a constant condition.
    pub(crate) fn apply(mut self, graph: &mut Graph, preheader: &mut Preheader) -> Hoisted {
        let mut hoisted = Hoisted::default();
        self.invariance.release_loads(graph);
        // The phis that turn out to be constants. The sweeps still name them, so they are replaced last.
        let mut constants = Vec::new();
        for step in std::mem::take(&mut self.moves) {
            hoisted.invariant += usize::from(!matches!(step, Move::Anchor(_)));
            match step {
                Move::Anchor(anchor) => self.move_anchor(graph, anchor),
                Move::Invariant(check) | Move::Choice(check) => {
                    let condition = check.plain_condition(graph).0;
                    let guard = self.require_check(graph, preheader, &check, condition);
                    check.discharge(graph, guard);
                }
                Move::Inductive(check, phi) => {
                    let constant = self.move_inductive(graph, preheader, &check, phi);
                    constants.extend(constant.map(|constant| (phi, constant)));
                }
            }
        }
        self.apply_sweeps(graph, preheader, &mut hoisted);
        for (phi, constant) in constants {
            if graph.is_live(phi) {
                graph.replace(phi, constant);
            }
        }
        hoisted
    }

    /// Requires of `condition` what the check requires of its own plain condition.
    fn require_check(
        &self,
        graph: &mut Graph,
        preheader: &mut Preheader,
        check: &Check,
        condition: NodeId,
    ) -> NodeId {
        graph.inherit_origin(check.node);
        let holds = check.plain_condition(graph).1;
        let condition = if holds { condition } else { graph.make(Op::Not, &[condition]) };
        // A guard that would have failed in the first iteration too is no reason to stop hoisting.
        let culprit = match graph.op(check.node) {
            Op::Guard { reason } if self.certain.contains(&check.node) => Some(reason),
            _ => None,
        };
        preheader.require_for(graph, condition, culprit)
    }

    /// Makes the anchor's invariant dependents depend on the tests that are before the loop so far.
    fn move_anchor(&mut self, graph: &mut Graph, anchor: NodeId) {
        let uses = graph.uses_of_kind(anchor, Edge::Dependency);
        let movable: Vec<_> = uses.filter(|edge| self.invariance.holds(graph, edge.user)).collect();
        let moved = graph.append_to_edge(self.invariance.body.header, ENTRY, Op::Anchor, &[]);
        movable.iter().for_each(|edge| graph.set_input(edge.user, edge.index(), moved));
    }

    /// Checks only the phi's first value. If the check is for equality, returns the constant that the phi always is.
    fn move_inductive(
        &self,
        graph: &mut Graph,
        preheader: &mut Preheader,
        check: &Check,
        phi: NodeId,
    ) -> Option<NodeId> {
        let header = self.invariance.body.header;
        let (condition, holds) = check.plain_condition(graph);
        let at_entry =
            Substitution::on_edge(graph, header, ENTRY).apply(graph, condition, |node| node == condition);
        self.require_check(graph, preheader, check, at_entry);
        check.discharge(graph, header);
        let is_equality = graph.op(condition) == if holds { Op::Eq } else { Op::Ne };
        graph.inputs(condition).iter().copied().find(|&side| is_equality && side != phi)
    }

    fn apply_sweeps(&self, graph: &mut Graph, preheader: &mut Preheader, hoisted: &mut Hoisted) {
        let Some(count) = self.count.as_ref().filter(|_| !self.sweeps.is_empty()) else { return };
        let body = self.invariance.body;
        graph.inherit_origin(body.header);
        let back_edges = preheader.count(graph, count);
        let mut is_short = false;
        for (sweep, checks) in &self.sweeps {
            graph.inherit_origin(checks[0].0.node);
            let offsets = checks.iter().map(|&(_, offset)| offset);
            let offsets = offsets.clone().min().zip(offsets.max()).expect("a sweep has a check");
            let tests = sweep.tests(graph, count, &back_edges, offsets);
            if tests.iter().any(|&test| graph.as_bool(test) == Some(false)) {
                continue;
            }
            for test in tests {
                preheader.require(graph, test);
            }
            // The tests speak only of iterations that begin, so what they make safe stays in the loop.
            checks.iter().for_each(|(check, _)| check.discharge(graph, body.header));
            hoisted.ranges += checks.len();
            is_short |= sweep.bounds_the_count(graph, count);
        }
        hoisted.safepoints = is_short && body.is_leaf(graph) && body.remove_safepoints(graph);
    }
}

fn compare(graph: &mut Graph, op: Op, a: &Polynomial, b: &Polynomial) -> NodeId {
    let inputs = [a.emit(graph), b.emit(graph)];
    graph.make(op, &inputs)
}

impl Sweep {
    /// The size of the step, and whether it is taken to go down. A test confirms a guess.
    fn stride(&self, count: &TripCount) -> (Polynomial, bool) {
        let falls = self.step != count.speed && (self.step.seems_negative() || -&self.step == count.speed);
        (if falls { -&self.step } else { self.step.clone() }, falls)
    }

    /// Conditions that together imply the checks at all offsets from `least` to `most`, in every iteration.
    fn tests(
        &self,
        graph: &mut Graph,
        count: &TripCount,
        back_edges: &Polynomial,
        (least, most): (i64, i64),
    ) -> Vec<NodeId> {
        let mut tests = Vec::new();
        let (stride, falls) = self.stride(count);
        // At the loop's own speed the span is at most the distance, which fits.
        if least != most || !(stride.is(1) || stride == count.speed) {
            tests.push(compare(graph, Op::LtU, &count.distance, &SMALL.into()));
            tests.push(compare(graph, Op::LtU, &stride, &SMALL.into()));
        }
        let span = &stride * back_edges;
        let lowest = if falls { self.start.clone() - &span } else { self.start.clone() };
        let (lowest, highest) = (lowest.clone() + least, lowest + &span + most);
        match self.order {
            Order::Different => tests.push(compare(graph, Op::LtU, &span, &(self.bound.clone() - &lowest))),
            Order::Below { signed, .. } => {
                tests.push(compare(graph, Order::Below { signed, strict: false }.op(), &lowest, &highest));
                let (low, high) =
                    if self.bound_is_above { (&highest, &self.bound) } else { (&self.bound, &lowest) };
                tests.push(compare(graph, self.order.op(), low, high));
            }
        }
        tests
    }

    /// Whether passing means that each iteration has an element of an array to itself.
    fn bounds_the_count(&self, graph: &Graph, count: &TripCount) -> bool {
        let stride = self.stride(count).0;
        let loads_length = |node| matches!(graph.op(node), Op::Load(access) if access.width == Width::U32);
        let is_length = match &self.bound.terms[..] {
            [] => (0..SMALL).contains(&self.bound.constant),
            [(factors, 1)] => {
                factors.len() == 1 && loads_length(factors[0]) && self.bound.constant.unsigned_abs() <= 1
            }
            _ => false,
        };
        is_length
            && self.bound_is_above
            && matches!(self.order, Order::Below { signed: false, .. })
            && (stride == count.speed || stride.as_constant().is_some_and(|stride| stride > 0))
    }
}
