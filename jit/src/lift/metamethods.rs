//! Finding metamethods at compile time, and ruling them out.

use moontide_heap::table::ShapeId;
use moontide_heap::{Event, Tag, TagSet, Value};
use moontide_ir::NodeId;

use super::calls::{Return, Want};
use super::emit::layout::METATABLE;
use super::emit::{List, Val, Vals, Vm, helpers};
use super::{Flow, Lifter};
use crate::reason::Reason;

impl Lifter<'_> {
    /// Asks at run time whether a value has a handler.
    pub(super) fn has_metamethod(&mut self, val: Val, event: Event) -> NodeId {
        self.emit.call_leaf(helpers::HAS_METAMETHOD, (Vm, val, event))
    }

    /// Leaves the code if `val` has a handler for `event`.
    pub(super) fn require_no_metamethod(&mut self, val: Val, event: Event) -> Flow {
        let shape = val.is(Tag::Table).then(|| self.known_shape(val)).flatten();
        if self.heap.is_unused(event)
            || shape.and_then(|(shape, _)| self.heap.handler_of(shape, event)).is_some_and(Value::is_nil)
        {
            return Ok(());
        }
        let may_have_one = if val.is(Tag::Table) {
            let metatable = self.emit.load(val, METATABLE);
            self.emit.ne(metatable, 0)
        } else {
            self.emit.has_tag_in(val, TagSet::of(Tag::Table).with(Tag::Userdata))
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
            receiver.is(Tag::Table) || receiver.may_be(Tag::Table) && self.guess().may_assume(Reason::Type);
        if shapes.is_empty() || !is_plausible || !self.guess().trusts_profile() {
            return general(self);
        }
        let table = self.expect_tag(receiver, Tag::Table)?;
        let arms = self.by_shape(
            table,
            &shapes,
            |lifter, shaped| {
                let result =
                    match lifter.heap.handler_of(shaped.shape, event).filter(|handler| handler.is_function())
                    {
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
        let tag = if lhs.is_number() { Tag::Int } else { Tag::Str };
        let has_none = is_primitive && self.heap.type_lacks_metamethod(tag, event);
        self.by_handler(
            if has_none { rhs } else { lhs },
            event,
            |lifter, handler| lifter.call_metamethod(handler, &[lhs, rhs]),
            general,
        )
    }

    /// The value for a key that `table` lacks, after a guard that finding it takes no call.
    pub(super) fn inherit_without_call(&mut self, table: Val, key: Val) -> Flow<Val> {
        let metatable = self.emit.load(table, METATABLE);
        let has_metatable = self.emit.ne(metatable, 0);
        let ask = |lifter: &mut Self| {
            let found = lifter.emit.call_leaf(helpers::INDEX_WITHOUT_CALL, (Vm, table, key));
            lifter.guard(found.exists, Reason::Metatable).map(|_| found.val)
        };
        self.choose(has_metatable, 0.5, ask, |lifter| Ok(lifter.emit.nil()))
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
