//! Finding metamethods at compile time, and ruling them out.

use moontide_heap::table::{Meta, ShapeId};
use moontide_heap::{Event, Tag, TagSet, Value};
use moontide_ir::NodeId;

use super::calls::{Return, Want};
use super::layout::{METATABLE, TABLES};
use super::value::{List, Val, Vals};
use super::{Flow, Lifter};
use crate::reason::Reason;
use crate::runtime::helper;

impl Lifter<'_> {
    /// The handler that tables of `shape` have for `event`, which may be nil, if it can be relied on.
    pub(super) fn handler_of(&mut self, shape: ShapeId, event: Event) -> Option<Value> {
        let meta = self.vm.heap.meta_of(shape, Some(&self.assumptions));
        self.vm.heap.constant_metamethod(meta, event, Some(&self.assumptions))
    }

    /// Asks at run time whether a value has a handler.
    pub(super) fn has_metamethod(&mut self, val: Val, event: Event) -> NodeId {
        let ([tag, bits], vm, event) = (self.halves(val), self.vm_address(), self.word(event as usize));
        let answer = self.query(helper!(has_metamethod), TABLES, &[vm, tag, bits, event], 1)[0];
        self.ne(answer, 0)
    }

    /// Leaves the code if `val` has a handler for `event`.
    pub(super) fn require_no_metamethod(&mut self, val: Val, event: Event) -> Flow {
        let shape = val.is(Tag::Table).then(|| self.known_shape(val)).flatten();
        if self.vm.heap.assume_unused(&self.assumptions, event)
            || shape.and_then(|(shape, _)| self.handler_of(shape, event)).is_some_and(Value::is_nil)
        {
            return Ok(());
        }
        let may_have_one = if val.is(Tag::Table) {
            let metatable = self.load(val, METATABLE);
            self.ne(metatable, 0)
        } else {
            self.has_tag_in(val, TagSet::of(Tag::Table).with(Tag::Userdata))
        };
        self.when(may_have_one, 0.5, |lifter| {
            let has_one = lifter.has_metamethod(val, event);
            lifter.guard_not(has_one, Reason::Metatable).map(drop)
        })
    }

    /// Calls a handler on behalf of the current instruction, and gives its first result.
    pub(super) fn call_metamethod(&mut self, handler: Value, arguments: &[Val]) -> Flow<Val> {
        let seen = if self.instr().destination().is_some() { self.feedback().seen() } else { TagSet::EMPTY };
        let (callee, want) = (self.constant(handler), Want::Fixed { count: 1, seen });
        let results = self.call_known(callee, List::of(arguments), Return::Here(want))?;
        Ok(self.adjust(&results, 1)[0])
    }

    /// Lifts `with_handler` for each shape that `receiver` has had when this instruction called a
    /// handler for `event`, and `general` where that tells nothing.
    pub(super) fn by_handler(
        &mut self,
        receiver: Val,
        event: Event,
        mut with_handler: impl FnMut(&mut Self, Value) -> Flow<Val>,
        general: impl Fn(&mut Self) -> Flow<Val>,
    ) -> Flow<Val> {
        let shapes: Vec<ShapeId> =
            self.scope.proto.receiver_shapes(self.scope.pc).all().into_iter().flatten().collect();
        let receiver = self.refined(receiver);
        let is_plausible =
            receiver.is(Tag::Table) || receiver.may_be(Tag::Table) && self.may_assume(Reason::Type);
        if shapes.is_empty() || !is_plausible || !self.trusts_profile() {
            return general(self);
        }
        let table = self.expect_tag(receiver, Tag::Table)?;
        let arms = self.by_shape(
            table,
            &shapes,
            |lifter, shaped| {
                let result =
                    match lifter.handler_of(shaped.shape, event).filter(|handler| handler.is_function()) {
                        Some(handler) => with_handler(lifter, handler),
                        None => general(lifter),
                    };
                result.map(|val| Vals::from_slice(&[val]))
            },
            Some(&mut |lifter| Ok(Vals::from_slice(&[general(lifter)?]))),
        );
        Ok(self.join(arms)?[0])
    }

    /// An operator's metamethod, which is the left operand's unless that is a number or a string without one.
    pub(super) fn binary_metamethod(
        &mut self,
        event: Event,
        lhs: Val,
        rhs: Val,
        general: impl Fn(&mut Self) -> Flow<Val>,
    ) -> Flow<Val> {
        let is_primitive = lhs.is_number() || lhs.is(Tag::Str);
        let meta = self
            .vm
            .heap
            .type_metatable(if lhs.is_number() { Tag::Int } else { Tag::Str })
            .map_or(Meta::None, Meta::Table);
        let has_none = is_primitive
            && self
                .vm
                .heap
                .constant_metamethod(meta, event, Some(&self.assumptions))
                .is_some_and(Value::is_nil);
        self.by_handler(
            if has_none { rhs } else { lhs },
            event,
            |lifter, handler| lifter.call_metamethod(handler, &[lhs, rhs]),
            general,
        )
    }

    /// The value for a key that `table` lacks, after a guard that finding it takes no call.
    pub(super) fn inherit_without_call(&mut self, table: Val, key: Val) -> Flow<Val> {
        let metatable = self.load(table, METATABLE);
        let has_metatable = self.ne(metatable, 0);
        let ask = |lifter: &mut Self| {
            let (vm, [tag, bits]) = (lifter.vm_address(), lifter.halves(key));
            let val = lifter.query_value(helper!(index_without_call), TABLES, &[vm, table.word(), tag, bits]);
            let is_found = lifter.ne(val.tag, Tag::Cursor);
            lifter.guard(is_found, Reason::Metatable).map(|_| val)
        };
        self.choose(has_metatable, 0.5, ask, |lifter| Ok(lifter.nil()))
    }

    /// `__index` or `__newindex`, for a table that lacks the key. The operands start with that table.
    pub(super) fn index_metamethod(
        &mut self,
        event: Event,
        operands: &[Val],
        general: impl Fn(&mut Self) -> Flow<Val>,
    ) -> Flow<Val> {
        self.by_handler(
            operands[0],
            event,
            |lifter, handler| lifter.call_metamethod(handler, operands),
            general,
        )
    }
}
