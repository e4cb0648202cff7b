//! To-be-closed variables.

use moontide_bytecode::Reg;
use moontide_heap::{Event, Tag, TagSet};

use super::emit::{Val, Vm, helpers};
use super::{Flow, Lifter};
use crate::reason::Reason;

/// What a to-be-closed register may hold without there being anything to close.
const NOTHING_TO_CLOSE: TagSet = TagSet::FALSY.with(Tag::Cursor);

impl Lifter<'_> {
    pub(super) fn check_closable(&mut self, val: Val) -> Flow {
        let shape = val.is(Tag::Table).then(|| self.known_shape(val)).flatten();
        if shape
            .and_then(|(shape, _)| self.heap.handler_of(shape, Event::Close))
            .is_some_and(|handler| !handler.is_nil())
        {
            return Ok(());
        }
        let needs_handler = self.emit.has_tag_in(val, val.tags.without(NOTHING_TO_CLOSE));
        self.when(needs_handler, 0.5, |lifter| {
            let has_handler = lifter.has_metamethod(val, Event::Close);
            lifter.guard(has_handler, Reason::Error).map(drop)
        })
    }

    /// Whether an error at the current instruction may have to close a variable of the current scope.
    pub(super) fn may_have_to_close(&self) -> bool {
        let mut closables = self.scope.proto.function().closables.iter();
        closables.any(|it| {
            (it.start..it.end).contains(&(self.scope.pc as u32))
                && !self.get(it.reg).tags.is_within(NOTHING_TO_CLOSE)
        })
    }

    pub(super) fn close(&mut self, reg: Reg) -> Flow {
        let (val, nil) = (self.get(reg), self.emit.nil());
        let needs_closing = self.emit.has_tag_in(val, val.tags.without(NOTHING_TO_CLOSE));
        if self.feedback().seen().is_empty() && self.guess().may_assume(Reason::Unreached) {
            self.guard_not(needs_closing, Reason::Unreached)?;
            return Ok(());
        }
        self.checkpoint();
        self.when(needs_closing, 0.5, |lifter| {
            let general = |lifter: &mut Self| lifter.operate(helpers::CLOSE, (Vm, [val]), TagSet::EMPTY);
            let call = |lifter: &mut Self, handler| lifter.call_metamethod(handler, &[val, nil]);
            lifter.by_handler(val, Event::Close, call, general).map(drop)
        })
    }
}
