//! Control flow: forking the current path, and joining paths again with phis.

use moontide_bytecode::Reg;
use moontide_heap::{Tag, TagSet};
use moontide_ir::{Label, NodeId};
use smallvec::SmallVec;

use super::counting::Count;
use super::emit::{Form, List, Val, Vals};
use super::facts::Facts;
use super::{Ended, Flow, Lifter, Stage};
use crate::reason::Reason;

/// The probability of a case that is expected, and of one that is not.
pub(super) const LIKELY: f64 = 0.99;
pub(super) const RARE: f64 = 0.001;

/// What the lifter knows at one point of one path.
#[derive(Clone)]
pub(super) struct State {
    /// Those of the current scope. Facts may say more about them.
    pub registers: Vec<Val>,
    /// Values left for the next instruction that takes an open count, and the register they start at.
    pub open: Option<(Reg, List)>,
    pub facts: Facts,
    /// A frame state from which the interpreter would get here again without doing anything twice.
    /// Guards share it until the next side effect, so that there are few states and few exits.
    pub checkpoint: Option<NodeId>,
    /// The objects made since then. Storing in them is no side effect.
    pub fresh: SmallVec<[NodeId; 4]>,
    /// How often the path is expected to run for each entry of the code.
    pub frequency: f64,
    pub count: Count,
}

impl State {
    pub(super) fn new(registers: Vec<Val>) -> State {
        State {
            registers,
            open: None,
            facts: Facts::default(),
            checkpoint: None,
            fresh: SmallVec::new(),
            frequency: 1.0,
            count: Count::UNKNOWN,
        }
    }
}

/// A path that has been set aside, in a block that is not finished.
pub(super) struct Path {
    block: Label,
    pub state: State,
}

/// Lifts what happens when none of the expected cases applies.
pub(super) type OtherCase<'c, L, T> = &'c mut dyn FnMut(&mut L) -> Flow<T>;

impl Lifter<'_> {
    pub(super) fn get(&self, reg: Reg) -> Val {
        self.refined(self.state.registers[usize::from(reg)])
    }

    pub(super) fn set(&mut self, reg: Reg, val: Val) {
        self.state.registers[usize::from(reg)] = val;
    }

    /// Whether the current path runs too seldom to be worth much code.
    pub(super) fn is_cold(&self) -> bool {
        self.state.frequency < if self.speculation.stage == Stage::Quick { 0.5 } else { 0.2 }
    }

    pub(super) fn suspend(&mut self) -> Path {
        Path {
            block: self.emit.current_block(),
            state: std::mem::replace(&mut self.state, State::new(Vec::new())),
        }
    }

    pub(super) fn resume(&mut self, path: Path) {
        self.emit.switch_to(path.block);
        self.state = path.state;
    }

    /// Lifts both arms of a test, and joins those that do not end.
    pub(super) fn either(
        &mut self,
        condition: NodeId,
        probability: f64,
        then: impl FnOnce(&mut Self) -> Flow<Vals>,
        otherwise: impl FnOnce(&mut Self) -> Flow<Vals>,
    ) -> Flow<Vals> {
        if let Some(holds) = self.emit.as_bool(condition) {
            return if holds { then(self) } else { otherwise(self) };
        }
        let other = self.fork(condition, probability);
        let mut arms = Vec::with_capacity(2);
        arms.extend(then(self).ok().map(|values| (self.suspend(), values)));
        self.resume(other);
        arms.extend(otherwise(self).ok().map(|values| (self.suspend(), values)));
        self.join(arms)
    }

    /// [`Lifter::either`], for arms that give one value.
    pub(super) fn choose(
        &mut self,
        condition: NodeId,
        probability: f64,
        then: impl FnOnce(&mut Self) -> Flow<Val>,
        otherwise: impl FnOnce(&mut Self) -> Flow<Val>,
    ) -> Flow<Val> {
        let one = |val| Vals::from_slice(&[val]);
        Ok(self.either(
            condition,
            probability,
            |lifter| then(lifter).map(one),
            |lifter| otherwise(lifter).map(one),
        )?[0])
    }

    /// [`Lifter::either`], for arms that give nothing.
    pub(super) fn branch(
        &mut self,
        condition: NodeId,
        probability: f64,
        then: impl FnOnce(&mut Self) -> Flow,
        otherwise: impl FnOnce(&mut Self) -> Flow,
    ) -> Flow {
        let none = |()| Vals::new();
        self.either(
            condition,
            probability,
            |lifter| then(lifter).map(none),
            |lifter| otherwise(lifter).map(none),
        )
        .map(drop)
    }

    pub(super) fn when(
        &mut self,
        condition: NodeId,
        probability: f64,
        then: impl FnOnce(&mut Self) -> Flow,
    ) -> Flow {
        self.branch(condition, probability, then, |_| Ok(()))
    }

    /// Lifts `case` for each of `cases` in turn, where `test` tells it from those after it. A value
    /// that is none of them goes to `other`, or else leaves the code for `reason`. Gives the paths
    /// that do not end.
    pub(super) fn dispatch<C: Copy, T>(
        &mut self,
        cases: &[C],
        reason: Reason,
        mut test: impl FnMut(&mut Self, C) -> NodeId,
        mut case: impl FnMut(&mut Self, C, Option<NodeId>) -> Flow<T>,
        other: Option<OtherCase<'_, Self, T>>,
    ) -> Vec<(Path, T)> {
        let mut arms = Vec::new();
        for (index, &which) in cases.iter().enumerate() {
            let (condition, left) = (test(self, which), cases.len() - index + usize::from(other.is_some()));
            let (proof, rest) = match self.emit.as_bool(condition) {
                Some(false) => continue,
                Some(true) => (Ok(None), None),
                None if left == 1 => (self.guard(condition, reason), None),
                None => {
                    let is_last_of_several = index + 1 == cases.len() && index != 0;
                    let rest = self.fork(condition, if is_last_of_several { 0.9 } else { 1.0 / left as f64 });
                    (Ok(Some(self.emit.arm())), Some(rest))
                }
            };
            arms.extend(
                proof.and_then(|proof| case(self, which, proof)).ok().map(|result| (self.suspend(), result)),
            );
            match rest {
                Some(rest) => self.resume(rest),
                None => return arms,
            }
        }
        let last = match other {
            Some(other) => other(self),
            None => Err(self.exit(reason)),
        };
        arms.extend(last.ok().map(|result| (self.suspend(), result)));
        arms
    }

    /// Goes on where `condition` holds, and returns the path on which it does not.
    pub(super) fn fork(&mut self, condition: NodeId, probability: f64) -> Path {
        let (then, otherwise) = (self.emit.block(&[]), self.emit.block(&[]));
        self.emit.branch(condition, probability, then, otherwise);
        let mut other = Path { block: otherwise, state: self.state.clone() };
        other.state.frequency *= 1.0 - probability;
        self.state.frequency *= probability;
        self.emit.switch_to(then);
        other
    }

    /// In an arm of a test of its tag: `val`, now known to have one of `tags`.
    pub(super) fn in_arm(&mut self, val: Val, tags: TagSet) -> Val {
        let left = val.tags.intersection(tags);
        let needs_proof = left != val.tags && left.single().is_some_and(|tag| tag >= Tag::FIRST_REFERENCE);
        let proof = needs_proof.then(|| self.emit.arm());
        self.after_guard(val, tags, proof)
    }

    /// Lifts both arms of a test of `val`'s tag. Each gets `val` with what the test tells.
    pub(super) fn either_tag(
        &mut self,
        (val, tags): (Val, TagSet),
        probability: f64,
        then: impl FnOnce(&mut Self, Val) -> Flow<Val>,
        otherwise: impl FnOnce(&mut Self, Val) -> Flow<Val>,
    ) -> Flow<Val> {
        let condition = self.emit.has_tag_in(val, tags);
        self.choose(
            condition,
            probability,
            |lifter| lifter.in_arm_or_end(val, tags).and_then(|val| then(lifter, val)),
            |lifter| lifter.in_arm_or_end(val, val.tags.without(tags)).and_then(|val| otherwise(lifter, val)),
        )
    }

    fn in_arm_or_end(&mut self, val: Val, tags: TagSet) -> Flow<Val> {
        if val.tags.overlaps(tags) { Ok(self.in_arm(val, tags)) } else { Err(self.exit(Reason::Type)) }
    }

    /// Ends the path with a jump forwards.
    pub(super) fn goto(&mut self, target: usize) -> Flow {
        let structure = self.scope.structure;
        let leaves_code = self.callers.is_empty()
            && self.root.loop_index().is_some_and(|index| !structure.loops[index].contains(target));
        if leaves_code {
            return Err(self.exit_at(target, Reason::LoopLeft));
        }
        self.leave_loops(target);
        if let Some(index) = structure.loop_entered_sideways(self.scope.pc, target) {
            // This has the header visited, even if no other path leads there.
            self.scope.pending.entry(structure.loops[index].header).or_default();
            return Err(self.enter_loop_later(index, target));
        }
        let path = self.suspend();
        self.scope.pending.entry(target).or_default().push(path);
        Err(Ended)
    }

    /// Joins the paths that reach the instruction at `pc`.
    pub(super) fn join_at(&mut self, pc: usize, mut paths: Vec<Path>) -> Flow {
        paths.iter_mut().for_each(|path| self.clear_dead_registers(path, pc));
        self.join(paths.into_iter().map(|path| (path, Vals::new())).collect()).map(drop)
    }

    /// Spares the phis for what a path no longer needs at `pc`.
    pub(super) fn clear_dead_registers(&mut self, path: &mut Path, pc: usize) {
        let (live, nil) = (self.scope.structure.liveness.live_in(pc), self.emit.nil());
        (0..)
            .zip(&mut path.state.registers)
            .filter(|&(reg, _)| !live.contains(reg))
            .for_each(|(_, dead)| *dead = nil);
    }

    /// Goes on where the paths meet. Each brings as many values, which are joined like its registers.
    pub(super) fn join(&mut self, mut arms: Vec<(Path, Vals)>) -> Flow<Vals> {
        if arms.len() <= 1 {
            let (path, values) = arms.pop().ok_or(Ended)?;
            self.resume(path);
            return Ok(values);
        }
        let mut state = arms[0].0.state.clone();
        for (Path { state: other, .. }, _) in &arms[1..] {
            state.facts = self.facts.join(state.facts, other.facts);
            state.checkpoint = state.checkpoint.filter(|_| state.checkpoint == other.checkpoint);
            state.fresh.retain(|object| other.fresh.contains(object));
            state.frequency += other.frequency;
            state.count.uncounted = state.count.uncounted.min(other.count.uncounted);
            state.count.unchecked = state.count.unchecked.max(other.count.unchecked);
        }
        let registers = state.registers.len();
        let mut rows: Vec<Vec<Val>> = arms
            .iter_mut()
            .map(|(path, values)| path.state.registers.drain(..).chain(values.drain(..)).collect())
            .collect();
        let mut joined = rows[0].clone();
        let mut phis = Vec::new();
        for column in 0..joined.len() {
            if rows.iter().any(|row| row[column] != joined[column]) {
                rows.iter_mut().zip(&arms).for_each(|(row, (path, _))| {
                    row[column] = self.facts.refine(path.state.facts, row[column])
                });
                phis.push((
                    column,
                    Form(rows.iter().fold(TagSet::EMPTY, |tags, row| tags.union(row[column].tags))),
                ));
            }
        }
        let block = self.emit.block(&phis.iter().flat_map(|(_, form)| form.types()).collect::<Vec<_>>());
        for (row, (path, _)) in rows.iter().zip(&arms) {
            self.emit.switch_to(path.block);
            if self.add_to_counter(path.state.count.uncounted - state.count.uncounted) {
                state.checkpoint = None;
            }
            self.emit.jump_with(block, phis.iter().map(|&(column, form)| (row[column], form)));
        }
        self.emit.switch_to(block);
        let received = self.receive(block, phis.iter().map(|&(_, form)| form));
        phis.iter().zip(received).for_each(|(&(column, _), val)| joined[column] = val);
        let values = joined.drain(registers..).collect();
        self.state = State { registers: joined, ..state };
        Ok(values)
    }

    fn receive(&mut self, block: Label, forms: impl Iterator<Item = Form>) -> Vec<Val> {
        self.emit.parameters(block, forms).into_iter().map(|val| self.anchored(val)).collect()
    }

    /// A joined value whose type rests on the tests of all the paths that led here. Its phi may be
    /// folded away, so it cannot be left to that to keep loads below them.
    pub(super) fn anchored(&mut self, val: Val) -> Val {
        let needs_proof = val.tags.single().is_some_and(|tag| tag >= Tag::FIRST_REFERENCE)
            && self.as_constant(val).is_none();
        Val { proof: needs_proof.then(|| self.emit.control()), ..val }
    }
}
