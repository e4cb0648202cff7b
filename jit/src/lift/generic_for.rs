//! The generic `for` loop. Over `pairs` and `ipairs` it steps without a call.

use moontide_bytecode::Reg;
use moontide_heap::{HostFunction, Intrinsic, Tag, TagSet};

use super::calls::{Return, Want};
use super::emit::layout::END;
use super::emit::{List, Val, Vals, Vm, helpers};
use super::paths::LIKELY;
use super::{Flow, Lifter};
use crate::reason::Reason;

impl Lifter<'_> {
    /// The library iterator that the `ForInCall` at `pc` may step without a call.
    fn library_iterator(&self, base: Reg, pc: usize) -> Option<(HostFunction, Intrinsic)> {
        self.guess().at(pc).library_iterator(self.as_constant(self.get(base)))
    }

    /// Before the header of a loop over `next`: puts its position where the interpreter keeps it.
    pub(super) fn prepare_cursor(&mut self, base: Reg, header: usize) -> Flow {
        let (closing, control) = (self.get(base + 3), self.get(base + 2));
        if !matches!(self.library_iterator(base, header), Some((_, Intrinsic::Next)))
            || closing.is(Tag::Cursor)
        {
            return Ok(());
        }
        if closing.may_be(Tag::Nil)
            && control.may_be(Tag::Nil)
            && self.guess().may_assume(Reason::Type)
            && !closing.may_be(Tag::Cursor)
        {
            self.expect_tag(closing, Tag::Nil)?;
            self.expect_tag(control, Tag::Nil)?;
            let first = self.emit.word(1);
            let cursor = self.emit.with_tag(Tag::Cursor, first);
            self.set(base + 3, cursor);
        }
        Ok(())
    }

    pub(super) fn for_in_call(&mut self, base: Reg, results: u8) -> Flow {
        let pc = self.scope.pc;
        self.require_reached(self.scope.proto.call_site(pc).calls() != 0)?;
        let iterator = self
            .library_iterator(base, pc)
            .filter(|&(_, kind)| kind == Intrinsic::IpairsStep || self.get(base + 3).is(Tag::Cursor));
        let Some((host, kind)) = iterator else {
            let closing = self.get(base + 3);
            if closing.may_be(Tag::Cursor) {
                // A call moves on without the cursor, which would then be out of date.
                let closing = self.either_tag(
                    (closing, TagSet::of(Tag::Cursor)),
                    0.5,
                    |lifter, _| Ok(lifter.emit.nil()),
                    |_, other| Ok(other),
                )?;
                self.set(base + 3, closing);
            }
            let [iterator, state, control] = self.loop_operands(base);
            let want = Want::Fixed { count: results, seen: TagSet::EMPTY };
            let values = self.call_profiled(iterator, List::of(&[state, control]), Return::Here(want))?;
            return self.set_results(base + 4, results, values);
        };
        self.expect_constant(self.get(base), host.into(), Reason::Target)?;
        let table = self.expect_tag(self.get(base + 1), Tag::Table)?;
        let exit = self.scope.proto.code[pc + 1].instr.jump_target(pc + 1).expect("a `ForInTest` follows");
        let entry = if kind == Intrinsic::Next {
            self.step_pairs(base, table, exit)
        } else {
            self.step_ipairs(base, table, exit)
        }?;
        let value = self.as_profiled(entry[1])?;
        entry.get(2).into_iter().for_each(|&cursor| self.set(base + 3, cursor));
        self.set_results(base + 4, results, List::of(&[entry[0], value]))
    }

    /// Leaves the loop, as the `ForInTest` after the current instruction would.
    fn end_traversal(&mut self, exit: usize) -> Flow {
        self.count_skipped_instruction();
        self.goto(exit)
    }

    /// The next index and value, unless the loop ends and goes to `exit`.
    fn step_ipairs(&mut self, base: Reg, table: Val, exit: usize) -> Flow<Vals> {
        let previous = self.expect_tag(self.get(base + 2), Tag::Int)?;
        let (index, end) = (self.emit.add(previous.word(), 1), self.emit.load(table, END));
        let is_inside = self.emit.lt_u(index, end);
        let finish = |lifter: &mut Self| {
            if lifter.guess().may_assume(Reason::Metatable) {
                lifter.require_no_metatable(table)?;
            } else {
                let key = lifter.emit.int_val(index);
                let inherited = lifter.inherit_without_call(table, key)?;
                lifter.expect_tag(inherited, Tag::Nil)?;
            }
            lifter.end_traversal(exit).map(|()| lifter.emit.nil())
        };
        let unless_nil = |lifter: &mut Self, value: Val| {
            if lifter.guess().may_assume(Reason::Bounds) {
                let tags = lifter.guess().expected_tags(lifter.feedback().seen()).unwrap_or(TagSet::NOT_NIL);
                return lifter.expect(value, tags, Reason::Bounds);
            }
            lifter.either_tag(
                (value, TagSet::NIL),
                1.0 - LIKELY,
                |lifter, _| finish(lifter),
                |_, value| Ok(value),
            )
        };
        let value = self.choose(
            is_inside,
            self.guess().probability_of_another_iteration(),
            |lifter| {
                let proof = lifter.emit.arm();
                let value = lifter.load_any_element(table, index, Some(proof));
                unless_nil(lifter, value)
            },
            |lifter| match lifter.load_outside_array(
                table,
                index,
                !lifter.guess().may_assume(Reason::Bounds),
            )? {
                value if value.is(Tag::Nil) => finish(lifter),
                value => unless_nil(lifter, value),
            },
        )?;
        Ok(Vals::from_slice(&[self.emit.int_val(index), value]))
    }

    /// The next key, value and cursor, unless the loop ends and goes to `exit`.
    fn step_pairs(&mut self, base: Reg, table: Val, exit: usize) -> Flow<Vals> {
        let present = TagSet::NOT_NIL;
        let position = self.get(base + 3).word();
        let keys = self.scope.proto.code[self.scope.pc + 1].feedback.seen().without(TagSet::NIL);
        let probability = self.guess().probability_of_another_iteration();
        let ask = |lifter: &mut Self, probability: f64| {
            let next = lifter.emit.call_leaf(helpers::NEXT_ENTRY, (Vm, table, position));
            let is_over = lifter.emit.eq(next, 0);
            lifter.when(is_over, 1.0 - probability, |lifter| lifter.end_traversal(exit))?;
            let [key, value] = [0, 1].map(|index| {
                let place = lifter.emit.transfer_place(index);
                lifter.emit.load_value(&place, present)
            });
            let key = match keys.single().filter(|_| lifter.guess().may_assume(Reason::Type)) {
                Some(tag) => lifter.expect_tag(key, tag)?,
                None => key,
            };
            Ok(Vals::from_slice(&[key, value, lifter.emit.with_tag(Tag::Cursor, next)]))
        };
        if !keys.contains(Tag::Int) {
            return ask(self, probability);
        }
        // An element that is there needs no call.
        let end = self.emit.load(table, END);
        let is_inside = self.emit.lt_u(position, end);
        let element = self.choose(
            is_inside,
            probability,
            |lifter| {
                let proof = lifter.emit.arm();
                Ok(lifter.load_any_element(table, position, Some(proof)))
            },
            |lifter| Ok(lifter.emit.nil()),
        )?;
        let is_present = self.emit.has_tag_in(element, present);
        self.either(
            is_present,
            probability,
            |lifter| {
                let next = lifter.emit.add(position, 1);
                Ok(Vals::from_slice(&[
                    lifter.emit.int_val(position),
                    lifter.in_arm(element, present),
                    lifter.emit.with_tag(Tag::Cursor, next),
                ]))
            },
            |lifter| ask(lifter, 0.5),
        )
    }
}
