//! The `..` operator.

use moontide_heap::{Event, Tag};

use super::layout::TRANSFER;
use super::value::Val;
use super::{Flow, Lifter};
use crate::reason::Reason;
use crate::runtime::helper;

impl Lifter<'_> {
    pub(super) fn concat(&mut self, operands: &[Val]) -> Flow<Val> {
        self.require_reached(!self.feedback().seen().is_empty())?;
        if !self.trusts_profile() || !self.feedback().operands().seen().0.is_empty() {
            let general = |lifter: &mut Self| {
                lifter.operate(helper!(concat), operands, Some(operands.len()), lifter.feedback().seen())
            };
            return match *operands {
                [lhs, rhs] => self.binary_metamethod(Event::Concat, lhs, rhs, general),
                _ => general(self),
            };
        }
        self.join_text(operands, Reason::Type)
    }

    /// Joins strings and numbers. Anything else, or a lack of memory, leaves the code for `reason`.
    pub(super) fn join_text(&mut self, operands: &[Val], reason: Reason) -> Flow<Val> {
        self.pass_operands(operands);
        let arguments = [self.vm_address(), self.word(operands.len())];
        let joined = self.query(helper!(concat_text), TRANSFER, &arguments, 1)[0];
        self.made_object(Tag::Str, joined, reason)
    }
}
