//! Conditional jumps. One that has always gone the same way becomes a guard.

use moontide_bytecode::Reg;
use moontide_heap::TagSet;
use moontide_ir::NodeId;

use super::emit::Val;
use super::{Flow, Lifter};
use crate::reason::Reason;

impl Lifter<'_> {
    /// Jumps if `val` has one of `tags`, or, unless `when`, if it has none. A jump also copies it to `copy`.
    pub(super) fn jump_on_tag(
        &mut self,
        val: Val,
        tags: TagSet,
        when: bool,
        target: usize,
        copy: Option<Reg>,
    ) -> Flow {
        let jumps_on = if when { val.tags.intersection(tags) } else { val.tags.without(tags) };
        let condition = self.emit.has_tag_in(val, jumps_on);
        self.jump_if(condition, target, |lifter, is_taken, guard| {
            let tags = if is_taken { jumps_on } else { val.tags.without(jumps_on) };
            let narrow =
                if guard.is_some() { lifter.after_guard(val, tags, guard) } else { lifter.in_arm(val, tags) };
            copy.filter(|_| is_taken).into_iter().for_each(|reg| lifter.set(reg, narrow));
        })
    }

    /// Jumps if `condition` holds. A way that has never been taken becomes a guard, unless it leaves
    /// a loop. `inform` is told the way taken, and the guard if there is one.
    pub(super) fn jump_if(
        &mut self,
        condition: NodeId,
        target: usize,
        inform: impl Fn(&mut Self, bool, Option<NodeId>),
    ) -> Flow {
        let (taken, not_taken) = self.feedback().branch().counts();
        if self.emit.as_bool(condition).is_none()
            && (taken == 0 || not_taken == 0)
            && self.guess().trusts_profile()
        {
            self.require_reached(taken != 0 || not_taken != 0)?;
            let is_taken = taken != 0;
            if !self.leaves_loop(if is_taken { self.scope.pc + 1 } else { target }) {
                let guard = if is_taken {
                    self.guard(condition, Reason::Unreached)
                } else {
                    self.guard_not(condition, Reason::Unreached)
                }?;
                inform(self, is_taken, guard);
                return if is_taken { self.goto(target) } else { Ok(()) };
            }
        }
        let probability = (f64::from(taken) + 0.01) / (f64::from(taken) + f64::from(not_taken) + 0.02);
        self.branch(
            condition,
            probability,
            |lifter| {
                inform(lifter, true, None);
                lifter.goto(target)
            },
            |lifter| {
                inform(lifter, false, None);
                Ok(())
            },
        )
    }

    /// Whether going to `target` is how the innermost loop, which is not a counted one, ends.
    fn leaves_loop(&self, target: usize) -> bool {
        let structure = self.scope.structure;
        let innermost = structure.innermost_loop(self.scope.pc).map(|index| &structure.loops[index]);
        innermost.is_some_and(|found| !found.is_counted && !found.contains(target))
    }
}
