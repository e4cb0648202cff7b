//! Holds work that knows nothing of the VM, such as compiling, to its memory limit and its interrupts.

use std::cell::{Cell, RefCell};

use moontide_bytecode::Allowance;

use crate::error::{Result, Throw};
use crate::machine::Machine;

/// The room is checked again once the work has grown by one part in so many. For a large size the check
/// makes system calls, and work may ask as often as once for each small function.
const GROWTH_PER_CHECK: usize = 64;

impl Machine {
    /// The result of `work`, unless it was refused memory or was interrupted. It has the native
    /// stack to recurse as deeply as source may nest, and may use the VM between its questions.
    pub(crate) fn within_allowance<T>(
        &mut self,
        work: impl FnOnce(Allowance<'_>, &RefCell<&mut Machine>) -> T,
    ) -> Result<T> {
        let (is_spent, next_check) = (Cell::new(false), Cell::new(0));
        let result = self.with_native_room(|vm| {
            let shared = RefCell::new(vm);
            let allowance = |bytes: usize| {
                let vm = shared.borrow();
                if !is_spent.get() && bytes >= next_check.get() {
                    next_check.set(bytes.saturating_add(bytes / GROWTH_PER_CHECK));
                    is_spent.set(vm.heap.memory.check_room(bytes).is_err());
                }
                is_spent.set(is_spent.get() || vm.should_stop());
                !is_spent.get()
            };
            Ok(work(&allowance, &shared))
        })?;
        if is_spent.get() {
            self.check_interrupt()?;
            return Err(Throw::OutOfMemory);
        }
        Ok(result)
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use moontide_heap::memory::Lender;

    use super::*;

    const MIB: usize = 1 << 20;

    /// Grants everything, and counts how often it is asked.
    struct Counting(Rc<Cell<usize>>);

    impl Lender for Counting {
        fn charge(&mut self, _: usize) -> bool {
            self.0.set(self.0.get() + 1);
            true
        }

        fn charged(&self) -> usize {
            0
        }
    }

    /// Grows from 8 to 32 MiB in small steps, and returns the size at which that was refused.
    fn first_refusal(vm: &mut Machine) -> Option<usize> {
        let mut refused = None;
        let result = vm.within_allowance(|allowance, _| {
            refused = (8 * MIB..32 * MIB).step_by(256).find(|&bytes| !allowance(bytes));
        });
        assert_eq!(result.is_err(), refused.is_some());
        refused
    }

    #[test]
    fn the_supplier_of_memory_is_not_asked_at_every_step() {
        let (mut vm, questions) = (Machine::new(0), Rc::new(Cell::new(0)));
        vm.heap.memory.set_lender(Box::new(Counting(Rc::clone(&questions))));
        assert_eq!(first_refusal(&mut vm), None);
        assert!((50..200).contains(&questions.get()), "{} questions", questions.get());
    }

    #[test]
    fn work_is_refused_soon_after_it_passes_the_limit() {
        let mut vm = Machine::new(0);
        vm.heap.set_memory_limit(Some(16 * MIB));
        let refused = first_refusal(&mut vm).expect("the work outgrows the limit");
        assert!((16 * MIB..17 * MIB).contains(&refused), "refused at {refused}");
    }
}
