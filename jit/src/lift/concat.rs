//! The `..` operator.

use moontide_heap::Event;

use super::emit::{Val, Vm, helpers};
use super::{Flow, Lifter};
use crate::reason::Reason;

impl Lifter<'_> {
    pub(super) fn concat(&mut self, operands: &[Val]) -> Flow<Val> {
        self.require_reached(!self.feedback().seen().is_empty())?;
        if !self.guess().trusts_profile() || !self.feedback().operands().seen().0.is_empty() {
            let general = |lifter: &mut Self| {
                lifter.operate(helpers::CONCAT, (Vm, [], operands), lifter.feedback().seen())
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
        let joined = self.emit.call_leaf(helpers::CONCAT_TEXT, (Vm, operands));
        self.made_object(joined, reason)
    }
}
