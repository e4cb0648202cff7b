//! Counting instructions, in a VM whose scripts run under a count hook.
//!
//! The count is exact, so a hook is called at the same instruction in both tiers. Code does not call
//! the hook itself. It checks now and then that the hook is more than a *stretch* of instructions away, and
//! otherwise leaves those to the interpreter.
//!
//! The VM's counter is brought up to date only where paths join or other code runs. In between, each frame
//! state says how many instructions an exit has to add.

use moontide_vm::tier::COUNTED_STRETCH;

use super::emit::layout::Group;
use super::{Flow, Lifter};
use crate::reason::Reason;

/// The instructions of one path that the VM's counter does not have yet, and those since the last check.
#[derive(Clone, Copy)]
pub(super) struct Count {
    pub uncounted: i32,
    pub unchecked: u32,
}

impl Count {
    /// The counter is up to date, and may be close to its limit.
    pub(super) const UNKNOWN: Count = Count { uncounted: 0, unchecked: COUNTED_STRETCH };
}

impl Lifter<'_> {
    /// Counts the instruction that is starting.
    pub(super) fn count_instruction(&mut self) -> Flow {
        let Some(addresses) = self.emit.addresses.hook_counter else { return Ok(()) };
        self.state.count.uncounted += 1;
        if self.state.count.unchecked >= COUNTED_STRETCH {
            let [counted, limit] = addresses.map(|address| {
                let address = self.emit.global(Group::Counter, address);
                self.emit.load_at(address, &[])
            });
            // One more, for the test of a generic `for` that ends without being lifted.
            let end = self.emit.add(counted, self.state.count.uncounted + COUNTED_STRETCH as i32 + 1);
            let has_room = self.emit.lt_u(end, limit);
            self.guard(has_room, Reason::Signal)?;
            self.state.count.unchecked = 0;
        }
        self.state.count.unchecked += 1;
        Ok(())
    }

    /// Counts an instruction whose work the current one has done too.
    pub(super) fn count_skipped_instruction(&mut self) {
        if self.emit.addresses.hook_counter.is_some() {
            self.state.count.uncounted += 1;
            self.state.count.unchecked += 1;
        }
    }

    /// Brings the counter up to date, before a call, a return or a loop's header.
    pub(super) fn store_count(&mut self) {
        let uncounted = std::mem::replace(&mut self.state.count, Count::UNKNOWN).uncounted;
        if self.add_to_counter(uncounted) {
            self.note_effect();
        }
    }

    /// Returns whether that has taken a store, after which earlier frame states would count twice.
    pub(super) fn add_to_counter(&mut self, instructions: i32) -> bool {
        let counter = self.emit.addresses.hook_counter.filter(|_| instructions != 0);
        counter.map(|[counter, _]| self.emit.count_down(counter, -i64::from(instructions))).is_some()
    }
}
