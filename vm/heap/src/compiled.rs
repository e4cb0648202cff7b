//! What the heap knows of compiled code: where each function is entered, and when running code must stop.

use std::rc::Rc;

use crate::Heap;
use crate::object::Proto;
use crate::watch::Assumptions;

/// How a function starts out, before it has compiled code.
pub(crate) struct Uncompiled {
    /// Where compiled code calls it: a stub that interprets it.
    pub entry: usize,
    /// After how many calls, or iterations of a loop, the higher tier is first asked.
    pub calls: u32,
    pub iterations: u16,
}

impl Default for Uncompiled {
    fn default() -> Uncompiled {
        Uncompiled { entry: 0, calls: u32::MAX, iterations: u16::MAX }
    }
}

impl Heap {
    /// Sets the countdowns of the functions and loops that are loaded from now on.
    pub fn set_first_countdowns(&mut self, calls: u32, iterations: u16) {
        (self.uncompiled.calls, self.uncompiled.iterations) = (calls.max(1), iterations);
    }

    /// Sets where compiled code calls functions that have none.
    ///
    /// # Safety
    ///
    /// `stub` follows the calling convention, and stays mapped for as long as any code runs.
    pub unsafe fn set_interpreter_stub(&mut self, stub: usize) {
        if std::mem::replace(&mut self.uncompiled.entry, stub) != stub {
            self.gc.protos.iter().filter(|proto| !proto.has_code()).for_each(|proto| proto.set_entry(stub));
        }
    }

    /// Makes `entry` the code that calls of `proto` run, for as long as `assumptions` hold.
    ///
    /// # Safety
    ///
    /// `entry` follows the calling convention, and stays mapped until it is replaced or
    /// removed and no activation of it is left.
    pub unsafe fn install_code(&mut self, proto: Proto, entry: usize, assumptions: Rc<Assumptions>) {
        assert!(assumptions.hold());
        self.remove_code(proto);
        assumptions.function.set(Some(proto));
        proto.assumptions.replace(Some(assumptions));
        proto.set_entry(entry);
        proto.countdown.set(0);
    }

    /// Sends future calls of `proto` to the interpreter.
    pub(crate) fn remove_code(&mut self, proto: Proto) {
        if let Some(assumptions) = proto.assumptions.take() {
            assumptions.function.set(None);
            proto.set_entry(self.uncompiled.entry);
            proto.countdown.set(1);
        }
    }

    /// Has all compiled frames that are now active leave their code when control returns to them.
    pub fn leave_compiled_code(&mut self) {
        self.code_epoch += 1;
    }

    /// Compiled frames may go on for as long as this is what it was when they were entered.
    #[inline(always)]
    pub fn code_epoch(&self) -> u64 {
        self.code_epoch
    }
}
