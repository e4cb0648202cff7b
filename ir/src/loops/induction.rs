//! Induction variables and trip counts. Integers wrap, so every claim here states what it assumes.

use super::polynomial::Factors;
use super::{Check, Invariance, Polynomial, SMALL};
use crate::{Graph, NodeId, Op};

/// How many operations an index may consist of.
const MAX_OPERATIONS: u32 = 12;

/// A value that is `start + k * step` in iteration `k`, counted from zero. Both parts are invariant.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Affine {
    pub start: Polynomial,
    pub step: Polynomial,
}

impl Affine {
    pub(crate) fn of(graph: &Graph, invariance: &mut Invariance, node: NodeId) -> Option<Self> {
        let header = invariance.body.header;
        let value = expand(graph, invariance, node, &mut { MAX_OPERATIONS })?;
        let mut affine = Self { start: value.constant.into(), ..Self::default() };
        for (factors, coefficient) in value.terms {
            let (phis, rest): (Vec<_>, Vec<_>) = factors.iter().partition(|&&f| graph.is_phi_of(f, header));
            let scale = Polynomial::product(Factors::from_vec(rest), coefficient);
            match phis[..] {
                [] => affine.start = affine.start + &scale,
                [phi] => {
                    let start = Polynomial::of(graph, graph.entry_value(phi));
                    affine.start = affine.start + &(&scale * &start);
                    affine.step = affine.step + &(&scale * &step_of(graph, invariance, phi)?);
                }
                _ => return None,
            }
        }
        Some(affine)
    }

    pub(crate) fn is_invariant(&self) -> bool {
        self.step.is(0)
    }
}

/// What each iteration adds to a phi of the header, if that is invariant.
fn step_of(graph: &Graph, invariance: &mut Invariance, phi: NodeId) -> Option<Polynomial> {
    let next = expand(graph, invariance, graph.back_value(phi), &mut { MAX_OPERATIONS })?;
    let step = next - &Polynomial::of(graph, phi);
    let varies = step.factors().any(|factor| graph.is_phi_of(factor, invariance.body.header));
    (!varies).then_some(step)
}

/// Writes a value as a polynomial over invariants and the header's phis.
fn expand(graph: &Graph, invariance: &mut Invariance, node: NodeId, budget: &mut u32) -> Option<Polynomial> {
    if graph.is_phi_of(node, invariance.body.header) || invariance.holds(graph, node) {
        return Some(Polynomial::of(graph, node));
    }
    *budget = budget.checked_sub(1)?;
    let mut operand = |index| expand(graph, invariance, graph.input(node, index), budget);
    match graph.op(node) {
        Op::Add => Some(operand(0)? + &operand(1)?),
        Op::Sub => Some(operand(0)? - &operand(1)?),
        Op::Mul => Some(&operand(0)? * &operand(1)?),
        Op::Shl => Some(&operand(0)? * &1i64.wrapping_shl(graph.as_int(graph.input(node, 1))? as u32).into()),
        _ => None,
    }
}

/// How two integers are ordered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Order {
    Below { signed: bool, strict: bool },
    Different,
}

impl Order {
    pub(super) fn op(self) -> Op {
        match self {
            Order::Below { signed: true, strict: true } => Op::Lt,
            Order::Below { signed: true, strict: false } => Op::Le,
            Order::Below { signed: false, strict: true } => Op::LtU,
            Order::Below { signed: false, strict: false } => Op::LeU,
            Order::Different => Op::Ne,
        }
    }
}

/// What a check demands of two affine values.
pub(crate) struct Relation {
    pub low: Affine,
    pub order: Order,
    pub high: Affine,
}

impl Relation {
    pub(super) fn of(graph: &Graph, invariance: &mut Invariance, check: &Check) -> Option<Self> {
        let (condition, holds) = check.plain_condition(graph);
        let below = |signed, strict| Order::Below { signed, strict: strict == holds };
        let order = match graph.op(condition) {
            Op::Lt => below(true, true),
            Op::Le => below(true, false),
            Op::LtU => below(false, true),
            Op::LeU => below(false, false),
            Op::Ne if holds => Order::Different,
            Op::Eq if !holds => Order::Different,
            _ => return None,
        };
        // That `a < b` fails means `b <= a`.
        let (low, high) = if holds { (0, 1) } else { (1, 0) };
        let mut side = |index| Affine::of(graph, invariance, graph.input(condition, index));
        Some(Self { low: side(low)?, order, high: side(high)? })
    }
}

/// A bound on the back edges that a loop takes: `distance / speed`, unsigned.
///
/// It comes from a test on every path around the loop, which passes while one value is below another that it
/// closes in on. The bound is exact if that is the only exit and the lower value does not start out more than
/// one step past the higher.
#[derive(Clone, Debug)]
pub(crate) struct TripCount {
    pub test: Check,
    pub distance: Polynomial,
    pub speed: Polynomial,
    /// Pairs `a <= b`, signed, that must hold before the loop: the speed is positive and nothing wraps.
    pub assumptions: Vec<(Polynomial, Polynomial)>,
}

impl TripCount {
    pub(crate) fn of(graph: &Graph, invariance: &mut Invariance, test: Check) -> Option<Self> {
        let Relation { low, order, high } = Relation::of(graph, invariance, &test)?;
        let (rise, fall) = (low.step, -&high.step);
        let (gap, speed) = (high.start.clone() - &low.start, rise.clone() + &fall);
        let count = |distance, speed, assumptions| Some(Self { test, distance, speed, assumptions });
        let Order::Below { signed, strict } = order else {
            // Steps of one hit every value, even if they have to wrap.
            let direction = speed.as_constant().filter(|speed| speed.wrapping_abs() == 1)?;
            return count(&gap * &direction.into(), 1.into(), Vec::new());
        };
        let both_move = !rise.is(0) && !fall.is(0);
        let is_small = |step: &Polynomial| step.as_constant().is_some_and(|step| (0..SMALL).contains(&step));
        let usable = |step: &Polynomial| is_small(step) || step.as_constant().is_none() && !both_move;
        let cannot_wrap = strict && speed.is(1);
        if speed.is(0) || !usable(&rise) || !usable(&fall) || !signed && !cannot_wrap {
            return None;
        }
        let mut assumptions = Vec::new();
        if speed.as_constant().is_none() {
            assumptions.push((1.into(), speed.clone()));
        }
        // The step after the last passed test must not wrap around to a value that passes again.
        let slack = i64::from(strict && !both_move);
        if !cannot_wrap && !rise.is(0) {
            assumptions.push((high.start, -&rise + i64::MAX + slack));
        }
        if !cannot_wrap && !fall.is(0) {
            assumptions.push((fall + i64::MIN + -slack, low.start));
        }
        count(gap + &speed + -i64::from(strict), speed, assumptions)
    }

    /// The bound, if it is known and assumes nothing that is not.
    pub(crate) fn constant(&self) -> Option<u64> {
        let holds = |(a, b): &(Polynomial, Polynomial)| Some(a.as_constant()? <= b.as_constant()?);
        let (distance, speed) = (self.distance.as_constant()?, self.speed.as_constant()?);
        self.assumptions.iter().all(|pair| holds(pair) == Some(true)).then(|| distance as u64 / speed as u64)
    }
}
