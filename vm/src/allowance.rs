//! Holds work that knows nothing of the VM, such as compiling, to its memory limit and its interrupts.

use std::cell::{Cell, RefCell};

use moontide_bytecode::Allowance;

use crate::error::{Result, Throw};
use crate::machine::Machine;

impl Machine {
    /// The result of `work`, unless it was refused memory or was interrupted. It has the native
    /// stack to recurse as deeply as source may nest, and may use the VM between its questions.
    pub(crate) fn within_allowance<T>(
        &mut self,
        work: impl FnOnce(Allowance<'_>, &RefCell<&mut Machine>) -> T,
    ) -> Result<T> {
        let is_spent = Cell::new(false);
        let result = self.with_native_room(|vm| {
            let shared = RefCell::new(vm);
            let allowance = |bytes| {
                let vm = shared.borrow();
                is_spent.set(is_spent.get() || vm.should_stop() || vm.heap.memory.check_room(bytes).is_err());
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
