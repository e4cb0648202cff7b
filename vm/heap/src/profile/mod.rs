//! What the interpreter records for the higher tier.

mod feedback;
mod sites;

pub use feedback::{BackEdge, Branch, Feedback, IndexUse, Indexing, Operands};
pub use sites::{CallSite, Few, FieldSite, Target, ValueCount};

use moontide_bytecode::Instr;

use crate::object::Proto;
use crate::table::{Lookup, ShapeId};
use crate::value::Value;

impl Proto {
    /// Notes the first table among the operands of an instruction that is calling a metamethod.
    pub fn see_receiver(self, pc: usize, operands: &[Value]) {
        let Some(table) = operands.iter().find_map(|operand| operand.as_table()) else { return };
        let mut receivers = self.get_ref().receivers.borrow_mut();
        let index = receivers.binary_search_by_key(&(pc as u32), |&(pc, _)| pc).unwrap_or_else(|index| {
            receivers.insert(index, (pc as u32, Few::default()));
            index
        });
        receivers[index].1.insert(table.shape());
    }

    /// The shapes of those tables.
    pub fn receiver_shapes(self, pc: usize) -> Few<ShapeId> {
        let receivers = self.get_ref().receivers.borrow();
        receivers
            .binary_search_by_key(&(pc as u32), |&(pc, _)| pc)
            .map_or(Few::default(), |index| receivers[index].1)
    }

    pub(crate) fn retain_shapes(self, is_live: impl Fn(ShapeId) -> bool) {
        self.field_sites.iter().for_each(|site| site.retain_shapes(&is_live));
        for site in
            self.table_sites.iter().filter(|site| site.shape.get().is_some_and(|shape| !is_live(shape)))
        {
            site.shape.set(None);
            site.plan.set(None);
        }
        self.receivers.borrow_mut().iter_mut().for_each(|(_, shapes)| shapes.retain(&is_live));
    }

    /// Halves the counts of all branches and loops, so that they can go on without saturating.
    pub fn halve_counts(self) {
        for (pc, op) in self.code.iter().enumerate() {
            match op.instr {
                Instr::Loop { .. } | Instr::ForLoop { .. } => op.feedback.back_edge().halve(),
                instr if instr.falls_through() && instr.jump_target(pc).is_some() => {
                    op.feedback.branch().halve()
                }
                _ => {}
            }
        }
    }

    /// Lets what happens from now on replace what was seen so far. Programs often start with
    /// types and shapes that never come back, such as `0` for a float.
    pub fn age_profile(self) {
        self.code.iter().for_each(|op| op.feedback.age());
        for site in &self.field_sites {
            site.is_stale.set(true);
            site.has_moved.set(false);
            site.cache.set(Lookup::empty());
        }
    }
}
