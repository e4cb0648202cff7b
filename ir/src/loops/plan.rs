//! Decides which checks of a loop can be made once, before it. Predication and versioning both carry this out.
//!
//! Any check that the analysis understands could legally move. The choice here is about profit: a test before
//! the loop should fail only if the loop would have failed too, and cost less than what it replaces.

use foldhash::{HashMap, HashSet};

use super::induction::{Order, Relation};
use super::shape::controls;
use super::{Affine, Body, Check, Invariance, Polynomial, SMALL, Shape, TripCount};
use crate::{BlockId, Graph, NodeId, Op, fold};

/// The trip count that a loop without a profile is taken to have.
const USUAL_TRIPS: f64 = 16.0;
/// How often an invariant branch must go one way for the checks on that side to count as unconditional.
const LIKELY: f64 = 0.95;

/// What moves before the loop unchanged, or as it is in the first iteration.
pub(super) enum Move {
    /// A check of an invariant condition.
    Invariant(Check),
    /// An invariant branch with both arms in the loop, and the arm to take for granted.
    Choice(Check),
    /// A check on a phi that only ever keeps its value or gets one that passes.
    Inductive(Check, NodeId),
    /// An anchor that only moved checks precede.
    Anchor(NodeId),
}

/// Checks that compare `start + offset + k * step`, at several constant offsets, with one invariant bound.
#[derive(PartialEq, Eq, Hash, Clone)]
pub(super) struct Sweep {
    pub start: Polynomial,
    pub step: Polynomial,
    pub order: Order,
    pub bound: Polynomial,
    pub bound_is_above: bool,
}

/// Why a block may not run in an iteration.
#[derive(Clone, Copy, Default)]
struct Reach {
    /// It may well never run: it follows the test of a `while` loop, or a real choice on an invariant.
    maybe_never: bool,
    /// It runs only for some values of an induction variable.
    some_indices: bool,
    /// It is on the other side of a choice that the plan makes.
    never: bool,
}

/// What a plan may take out of a loop.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scope {
    Checks,
    /// Invariant branches, which needs a second copy of the loop.
    Choices,
    Both,
}

/// The checks to take out of one loop.
pub(crate) struct Plan<'b> {
    pub(super) invariance: Invariance<'b>,
    pub(super) moves: Vec<Move>,
    /// Each sweep with its checks and their offsets.
    pub(super) sweeps: Vec<(Sweep, Vec<(Check, i64)>)>,
    pub count: Option<TripCount>,
    /// The checks that the first iteration is all but sure to make.
    pub(super) certain: HashSet<NodeId>,
    scope: Scope,
}

impl<'b> Plan<'b> {
    pub(crate) fn new(graph: &Graph, shape: &Shape, body: &'b Body, scope: Scope) -> Self {
        let invariance = Invariance::new(graph, body);
        let mut plan = Self {
            invariance,
            moves: Vec::new(),
            sweeps: Vec::new(),
            count: None,
            certain: HashSet::default(),
            scope,
        };
        let trips = match body.info(graph).trips {
            0 => USUAL_TRIPS,
            trips => f64::from(trips),
        };
        let cfg = shape.cfg;
        let runs = |block: BlockId| {
            if shape.always_runs(block) {
                trips
            } else {
                trips * cfg[block].frequency / cfg[cfg[shape.id].header].frequency
            }
        };
        let leading = shape.checks.iter().take_while(|check| check.deoptimizes);
        plan.certain
            .extend(leading.filter(|check| runs(check.block) >= LIKELY * trips).map(|check| check.node));
        let variant = plan.find_moves(graph, shape, |block| runs(block) >= 1.0);
        plan.count = shape.trip_count(graph, &mut plan.invariance);
        plan.find_sweeps(graph, shape, &variant);
        let saved: f64 = plan.sweeps.iter().flat_map(|sweep| &sweep.1).map(|check| runs(check.0.block)).sum();
        if plan.count.as_ref().is_some_and(|count| saved <= plan.cost_of_sweeps(count)) {
            plan.sweeps.clear();
        }
        plan
    }

    /// How many checks leave the loop.
    pub(crate) fn checks(&self) -> usize {
        let moved = self.moves.iter().filter(|step| !matches!(step, Move::Anchor(_))).count();
        moved + self.sweeps.iter().map(|sweep| sweep.1.len()).sum::<usize>()
    }

    /// Whether a check that every iteration makes is invariant.
    pub(crate) fn has_invariant_check(&self, shape: &Shape) -> bool {
        self.moves.iter().any(|step| match step {
            Move::Invariant(check) | Move::Inductive(check, _) => shape.always_runs(check.block),
            Move::Choice(_) | Move::Anchor(_) => false,
        })
    }

    /// The choice that is all that the plan consists of.
    pub(crate) fn only_choice(&self) -> Option<Check> {
        let choice = |step: &Move| if let Move::Choice(choice) = *step { Some(choice) } else { None };
        self.moves.iter().find_map(choice).filter(|_| self.checks() == 1)
    }

    /// In checks: one per sweep, and the trip count that they share. That takes a division if the speed varies.
    fn cost_of_sweeps(&self, count: &TripCount) -> f64 {
        const WITH_DIVISION: usize = 8;
        let shared = if count.speed.as_constant().is_some() { 1 } else { WITH_DIVISION };
        (self.sweeps.len() + shared) as f64
    }

    /// Returns the checks that stay and are worth a sweep.
    fn find_moves(&mut self, graph: &Graph, shape: &Shape, is_hot: impl Fn(BlockId) -> bool) -> Vec<Check> {
        let (cfg, header) = (shape.cfg, shape.header());
        let top_test = shape.top_test(graph).map(|test| test.passed);
        let mut checks = shape.checks.iter().copied().peekable();
        let (mut reaches, mut variant) = (HashMap::<BlockId, Reach>::default(), Vec::new());
        // The last control node up to which the iteration has only passed checks that move.
        let mut prefix = header;
        self.invariance.assume_hoisted(header);
        self.moves.push(Move::Anchor(header));
        for &block in &cfg[shape.id].blocks {
            let mut reach = reaches.get(&cfg[block].dominator).copied().unwrap_or_default();
            reach.maybe_never |= top_test == Some(cfg.first(block));
            self.narrow(graph, shape, block, &mut reach);
            reaches.insert(block, reach);
            for node in controls(graph, cfg.first(block)) {
                let follows_prefix = graph.input(node, 0) == prefix;
                let Some(check) = checks.next_if(|check| check.node == node) else {
                    if follows_prefix && graph.op(node) == Op::Anchor {
                        self.invariance.assume_hoisted(node);
                        self.moves.push(Move::Anchor(node));
                    }
                    if follows_prefix && matches!(graph.op(node), Op::Anchor | Op::LoopState | Op::Store(_)) {
                        prefix = node;
                    }
                    continue;
                };
                let condition = graph.input(node, 1);
                let is_expected = check.deoptimizes && !reach.maybe_never && !reach.never && is_hot(block);
                if self.scope == Scope::Choices || !is_expected || graph.op(condition).is_constant() {
                    continue;
                }
                if self.invariance.holds(graph, condition) {
                    self.invariance.assume_hoisted(check.passed);
                    self.moves.push(Move::Invariant(check));
                    prefix = if follows_prefix { check.passed } else { prefix };
                } else if let Some(phi) = inductive_phi(graph, self.invariance.body, &check) {
                    self.moves.push(Move::Inductive(check, phi));
                } else if !reach.some_indices {
                    variant.push(check);
                }
            }
        }
        variant
    }

    /// Accounts for the branch of which `block` is an arm, if both arms stay in the loop.
    fn narrow(&mut self, graph: &Graph, shape: &Shape, block: BlockId, reach: &mut Reach) {
        let (cfg, from) = (shape.cfg, shape.cfg[block].dominator);
        let stays = |&arm: &BlockId| cfg[arm].in_loop == cfg[from].in_loop;
        if !graph.op(cfg.first(block)).is_arm() || !cfg[from].successors.iter().all(stays) {
            return;
        }
        let (node, passed) = (cfg.last(from), cfg.first(block));
        let choice = Check { node, passed, block: from, deoptimizes: false };
        let condition = choice.plain_condition(graph).0;
        if self.invariance.holds(graph, condition) {
            let probability = cfg.edge_probability(graph, from, block);
            let is_choice = self.scope != Scope::Checks
                && !(reach.never || reach.maybe_never)
                && cfg[from].frequency * 2.0 >= cfg[cfg[shape.id].header].frequency
                && cfg[from].in_loop == Some(shape.id)
                && cfg[from].successors.iter().all(|&arm| !cfg[arm].cold);
            if !is_choice {
                reach.maybe_never |= probability < LIKELY;
            } else if probability > 0.5 || probability == 0.5 && choice.expected(graph) {
                self.invariance.assume_hoisted(passed);
                self.moves.push(Move::Choice(choice));
            } else {
                reach.never = true;
            }
        } else {
            let moves = |&side: &NodeId| {
                Affine::of(graph, &mut self.invariance, side).is_some_and(|side| !side.is_invariant())
            };
            reach.some_indices |= graph.inputs(condition).iter().any(moves);
        }
    }

    fn find_sweeps(&mut self, graph: &Graph, shape: &Shape, variant: &[Check]) {
        let Some(count) = &self.count else { return };
        if count.distance.as_constant().is_some_and(|distance| !(0..SMALL).contains(&distance)) {
            return;
        }
        // The last iteration does not get past the counted test, so later checks cover one iteration less.
        let comes_later = |check: &Check| {
            if count.test.node == count.test.passed {
                check.node == count.test.node
            } else {
                shape.cfg.block_dominates(shape.cfg.block_of(count.test.passed), check.block)
            }
        };
        let mut numbers = HashMap::<Sweep, usize>::default();
        for &check in variant.iter().filter(|&check| *check != count.test && !comes_later(check)) {
            let Some(Relation { low, order, high }) = Relation::of(graph, &mut self.invariance, &check)
            else {
                continue;
            };
            let bound_is_above = high.is_invariant();
            let (Affine { mut start, step }, bound) = if bound_is_above { (low, high) } else { (high, low) };
            let is_small = |constant: i64| constant.unsigned_abs() < SMALL as u64;
            if !bound.is_invariant() || !is_small(step.constant) {
                continue;
            }
            // A sweep for inequality covers the gaps between its offsets too, so it takes only one.
            let shares = order != Order::Different && is_small(start.constant);
            let offset = if shares { std::mem::take(&mut start.constant) } else { 0 };
            let sweep = Sweep { start, step, order, bound: bound.start, bound_is_above };
            let number = *numbers.entry(sweep.clone()).or_insert(self.sweeps.len());
            if number == self.sweeps.len() {
                self.sweeps.push((sweep, Vec::new()));
            }
            self.sweeps[number].1.push((check, offset));
        }
    }
}

/// The header phi that a check compares with a constant, if passing in one iteration implies passing in the next.
fn inductive_phi(graph: &Graph, body: &Body, check: &Check) -> Option<NodeId> {
    let (condition, holds) = check.plain_condition(graph);
    let &[a, b] = graph.inputs(condition) else { return None };
    let phi = [a, b].into_iter().find(|&side| graph.is_phi_of(side, body.header))?;
    let passes = |value: NodeId| {
        let bits = |side| graph.constant_bits(if side == phi { value } else { side });
        Some(fold(graph.op(condition), bits(a)?, bits(b)?)? == u64::from(holds))
    };
    let (mut stack, mut seen) = (vec![graph.back_value(phi)], HashSet::from_iter([phi]));
    while let Some(value) = stack.pop() {
        match graph.op(value) {
            _ if !seen.insert(value) => {}
            Op::Phi(_) | Op::LoopExitValue
                if body.contains(value) && !graph.is_phi_of(value, body.header) =>
            {
                stack.extend(&graph.inputs(value)[1..]);
            }
            _ if passes(value) == Some(true) => {}
            _ => return None,
        }
    }
    let other_is_constant = graph.op(if a == phi { b } else { a }).is_constant();
    (other_is_constant && passes(graph.entry_value(phi)) != Some(false)).then_some(phi)
}
