//! Calls, and the operations that may call a metamethod.
//!
//! Their operands borrow the VM, and running Lua code needs it exclusively. So each takes two steps:
//! the first moves the operands to the stack and gives a [`Pending`], and the second runs that.
//!
//! ```
//! # fn example(vm: &mut moontide_vm::Vm) -> moontide_vm::Result<bool> {
//! let has_print = vm.index(vm.globals(), vm.intern("print"))?.value(vm)?.is_function();
//! # Ok(has_print) }
//! ```

use moontide_bytecode::number::ArithOp;
use moontide_heap::object::Role;

use super::value::raw_values;
use super::{HostFn, Str, Value, Vm};
use crate::error::Result;
use crate::interpreter::Outcome;
use crate::machine::Machine;

/// The floor while the frames of an error are still on the stack. Nothing may be dropped then.
pub(super) const UNWINDING: usize = usize::MAX;

/// An operation that lies on top of the stack: either its result, or a call that gives it.
#[must_use = "an operation that needs a call does nothing until it is run"]
pub struct Pending {
    slot: usize,
    is_call: bool,
}

/// A protected call has failed. Its error is on top of the stack.
#[derive(Debug)]
pub struct Raised;

impl Pending {
    /// Leaves the operation's first result on top of the stack, and returns that slot.
    #[inline(always)]
    pub fn push(self, vm: &mut Vm) -> Result<usize> {
        if self.is_call {
            vm.call(self.slot)?;
            vm.push(vm.take_slot(self.slot));
        }
        Ok(self.slot)
    }

    /// The operation's first result. To use the VM along with it, [push](Pending::push) it.
    #[inline(always)]
    pub fn value(self, vm: &mut Vm) -> Result<Value<'_>> {
        if self.is_call {
            vm.call(self.slot)?;
        }
        Ok(vm.take_slot(self.slot))
    }

    /// Runs the operation for its effect.
    #[inline(always)]
    pub fn run(self, vm: &mut Vm) -> Result<()> {
        self.value(vm).map(drop)
    }
}

impl Vm {
    /// Copies the elements of `table` at `source` to start at `destination`, if both lie between 1 and
    /// the end of the array part. Returns whether it did.
    #[inline]
    pub fn copy_elements_within(
        &self,
        table: super::Table<'_>,
        source: std::ops::Range<usize>,
        destination: usize,
    ) -> bool {
        self.raw().heap.copy_elements_within(table.raw, source, destination)
    }

    /// Lends the machine to `body`, which may run Lua code and leaves no frame behind.
    #[inline(always)]
    pub(super) fn running_code<T>(&mut self, body: impl FnOnce(&mut Machine) -> T) -> T {
        let machine = self.0.get_mut();
        let floor = machine.floor;
        let outcome = body(machine);
        machine.floor = floor;
        outcome
    }

    /// [`Vm::running_code`] for a `body` whose error leaves its frames on the stack.
    #[inline(always)]
    pub(super) fn try_running_code<T>(&mut self, body: impl FnOnce(&mut Machine) -> Result<T>) -> Result<T> {
        self.running_code(body).inspect_err(|_| {
            let machine = self.0.get_mut();
            machine.raise_top_past_frame();
            machine.floor = UNWINDING;
        })
    }

    /// Checks that an operation may consume the values from `slot` on.
    #[inline(always)]
    pub(super) fn assert_operands_from(&self, slot: usize) {
        let machine = self.raw();
        assert!(machine.floor <= slot && slot < machine.stack.top, "an operand is out of reach");
    }

    #[inline(always)]
    fn pending(&self, outcome: Outcome) -> Pending {
        match outcome {
            Outcome::Done(value) => Pending { slot: self.raw().push(value), is_call: false },
            Outcome::Call(slot) => Pending { slot, is_call: true },
        }
    }

    /// `function(arguments)`.
    #[inline(always)]
    pub fn prepare_call<'a>(&self, function: impl Into<Value<'a>>, arguments: &[Value<'_>]) -> Pending {
        let slot = self.push(function);
        self.push_all(arguments);
        Pending { slot, is_call: true }
    }

    /// `object[key]`.
    #[inline]
    pub fn index<'a>(&self, object: impl Into<Value<'a>>, key: impl Into<Value<'a>>) -> Result<Pending> {
        let (object, key) = (object.into(), key.into());
        self.raw().try_index(object.raw, key.raw).map(|outcome| self.pending(outcome))
    }

    /// `object[key] = value`.
    #[inline]
    pub fn set_index<'a>(
        &self,
        object: impl Into<Value<'a>>,
        key: impl Into<Value<'a>>,
        value: impl Into<Value<'a>>,
    ) -> Result<Pending> {
        let (object, key, value) = (object.into(), key.into(), value.into());
        self.raw().try_set_index(object.raw, key.raw, value.raw, false).map(|outcome| self.pending(outcome))
    }

    /// `object.name = value`, for a name that similar tables will have too.
    #[inline]
    pub fn set_index_field(&self, object: Value<'_>, name: Str<'_>, value: Value<'_>) -> Result<Pending> {
        self.raw()
            .try_set_index(object.raw, name.raw.into(), value.raw, true)
            .map(|outcome| self.pending(outcome))
    }

    /// `a .. b .. c` for two or more operands.
    pub fn concat(&self, operands: &[Value<'_>]) -> Result<Pending> {
        self.raw().try_concat(raw_values(operands)).map(|outcome| self.pending(outcome))
    }

    /// `#value`.
    pub fn length<'a>(&self, value: impl Into<Value<'a>>) -> Result<Pending> {
        let value = value.into();
        self.raw().try_length(value.raw).map(|outcome| self.pending(outcome))
    }

    /// `lhs op rhs`. A unary operator takes its operand twice.
    pub fn arith(&self, op: ArithOp, lhs: Value<'_>, rhs: Value<'_>) -> Result<Pending> {
        self.raw().try_arith(op, lhs.raw, rhs.raw).map(|outcome| self.pending(outcome))
    }

    /// `lhs == rhs`. The result counts by its truth.
    pub fn equals(&self, lhs: Value<'_>, rhs: Value<'_>) -> Pending {
        let outcome = self.raw().try_equals(lhs.raw, rhs.raw);
        self.pending(outcome)
    }

    /// `lhs < rhs`, or `lhs <= rhs` if `or_equal`. The result counts by its truth.
    #[inline]
    pub fn less(&self, lhs: Value<'_>, rhs: Value<'_>, or_equal: bool) -> Result<Pending> {
        self.raw().try_less(lhs.raw, rhs.raw, or_equal).map(|outcome| self.pending(outcome))
    }

    /// What `tostring` gives for the value in `slot`, along with the VM that it borrows.
    #[inline]
    pub fn to_display(&mut self, slot: usize) -> Result<(&Vm, Str<'_>)> {
        let text = self.try_running_code(|machine| machine.display(machine.slot(slot)))?;
        Ok((self, Str::assume_alive(text)))
    }

    /// Calls the function in `slot` with the values above it, and leaves all its results from
    /// `slot` on. The call cannot yield.
    #[inline(always)]
    pub fn call(&mut self, slot: usize) -> Result<()> {
        self.assert_operands_from(slot);
        self.try_running_code(|machine| machine.call(slot))
    }

    /// [`Vm::call`] by the running host function, and the call may yield. If it does, this fails with
    /// [`Throw::Yield`](crate::Throw::Yield), and the function later goes on as after [`Call::call_then`](super::Call::call_then).
    pub fn call_yielding(&mut self, slot: usize, continuation: HostFn) -> Result<()> {
        self.assert_operands_from(slot);
        self.try_running_code(|machine| machine.call_yielding(slot, continuation as *const ()))
    }

    /// [`Vm::call`] that catches errors, also an interrupt, and leaves the error in `slot`. The
    /// function in the slot `handler` gets to see and replace it before the stack is unwound.
    #[inline]
    pub fn protected_call(&mut self, slot: usize, handler: Option<usize>) -> std::result::Result<(), Raised> {
        self.assert_operands_from(slot);
        self.running_code(|machine| {
            machine.protected_call_as(Role::Host, slot, handler.map(|slot| machine.slot(slot)))
        })
    }

    pub(super) fn push_raised(&mut self, error: moontide_heap::Value) -> Raised {
        self.raw().push(error);
        Raised
    }
}
