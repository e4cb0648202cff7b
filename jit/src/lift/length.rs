//! The length operator.

use moontide_heap::table::TableObject;
use moontide_heap::{Event, Tag, TagSet};

use super::emit::layout::{END, KINDS, OVERFLOW, STRING_LENGTH};
use super::emit::{Val, Vm, helpers};
use super::{Flow, Lifter};
use crate::reason::Reason;

impl Lifter<'_> {
    pub(super) fn length(&mut self, val: Val) -> Flow<Val> {
        let (operands, others) = self.feedback().operands().seen();
        self.require_reached(!operands.is_empty())?;
        let val = match operands.single().filter(|_| self.guess().trusts_profile()) {
            Some(tag) if val.tags.single().is_none() => self.expect_tag(val, tag)?,
            _ => val,
        };
        if val.is(Tag::Str) {
            return Ok(self.string_length(val));
        }
        let general =
            |lifter: &mut Self| lifter.operate(helpers::LENGTH, (Vm, [val]), lifter.feedback().seen());
        let has_called = self
            .scope
            .proto
            .receiver_shapes(self.scope.pc)
            .all()
            .is_none_or(|mut shapes| shapes.next().is_some());
        if !val.is(Tag::Table) || has_called || !self.guess().trusts_profile() {
            return self.binary_metamethod(Event::Len, val, val, general);
        }
        if others.contains(Tag::Table) || self.heap.is_unused(Event::Len) {
            self.require_no_metamethod(val, Event::Len)?;
        } else {
            self.require_no_metatable(val)?;
        }
        self.raw_length(val)
    }

    pub(super) fn string_length(&mut self, string: Val) -> Val {
        let known = self.as_constant(string).and_then(|string| string.as_str());
        let length = match known {
            Some(string) => self.emit.word(string.len()),
            None => self.emit.load(string, STRING_LENGTH),
        };
        self.emit.int_val(length)
    }

    /// `#table`, without metamethods. An array without holes ends where it says.
    pub(super) fn raw_length(&mut self, table: Val) -> Flow<Val> {
        let (end, kinds, overflow) =
            (self.emit.load(table, END), self.emit.load(table, KINDS), self.emit.load(table, OVERFLOW));
        let (holes, has_storage) = (self.emit.and(kinds, usize::from(TagSet::NIL.0)), self.emit.ne(end, 0));
        let (is_dense, has_slots) =
            (self.emit.eq(holes, 0), self.emit.ne(overflow, usize::from(TableObject::DICTIONARY)));
        let zero_slot = self.emit.bool_to_int(has_storage);
        let length = self.emit.sub(end, zero_slot);
        if self.guess().may_assume(Reason::Bounds) {
            self.guard(is_dense, Reason::Bounds)?;
            self.guard(has_slots, Reason::Bounds)?;
            return Ok(self.emit.int_val(length));
        }
        let is_plain = self.emit.bool_and(is_dense, has_slots);
        self.choose(
            is_plain,
            0.5,
            |lifter| Ok(lifter.emit.int_val(length)),
            |lifter| {
                let length = lifter.emit.call_leaf(helpers::RAW_LENGTH, (table,));
                Ok(lifter.emit.int_val(length))
            },
        )
    }
}
