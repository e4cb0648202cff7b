//! The running C function's view of the stack. Its index 1 is the VM's floor.

use std::ffi::c_int;

use moontide_vm::{Pending, Result, Table, Value, Vm};
use smallvec::SmallVec;

use crate::abi::{REGISTRY_INDEX, Type};

/// Values on their way from a stack to somewhere else. Nothing keeps them alive.
pub(crate) type Values<'a> = SmallVec<[Value<'a>; 8]>;

/// A position on the stack, from either end, or a pseudo-index.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Index(pub c_int);

impl Index {
    pub(crate) const TOP: Index = Index(-1);

    #[inline(always)]
    pub(crate) fn is_pseudo(self) -> bool {
        self.0 <= REGISTRY_INDEX
    }

    /// The slot of an index that is no pseudo-index.
    #[inline(always)]
    pub(crate) fn slot(self, vm: &Vm) -> usize {
        let origin = if self.0 > 0 { vm.floor().wrapping_sub(1) } else { vm.top() };
        origin.wrapping_add_signed(self.0 as isize)
    }

    /// The value, unless the index is beyond the top or the upvalues.
    #[inline(always)]
    pub(crate) fn find(self, vm: &Vm) -> Option<Value<'_>> {
        if self.0 == REGISTRY_INDEX {
            Some(vm.registry().into())
        } else if self.is_pseudo() {
            self.upvalue(vm).map(|(function, index)| vm.upvalue_of(function, index))
        } else {
            let slot = self.slot(vm);
            (slot < vm.top()).then(|| vm.slot(slot))
        }
    }

    /// [`Index::find`], or nil.
    #[inline(always)]
    pub(crate) fn get(self, vm: &Vm) -> Value<'_> {
        self.find(vm).unwrap_or_default()
    }

    #[inline(always)]
    pub(crate) fn type_of(self, vm: &Vm) -> Type {
        self.find(vm).map_or(Type::NONE, Type::of)
    }

    /// The table, for a raw access. PUC Lua would crash on anything else.
    #[inline(always)]
    pub(crate) fn table(self, vm: &Vm) -> Result<Table<'_>> {
        self.get(vm).as_table().ok_or_else(|| vm.runtime_error("table expected"))
    }

    #[inline(always)]
    pub(crate) fn set<'a>(self, vm: &Vm, value: impl Into<Value<'a>>) {
        if !self.is_pseudo() {
            vm.set_slot(self.slot(vm), value);
        } else if let Some((function, index)) = self.upvalue(vm) {
            vm.set_upvalue_of(function, index, value.into());
        }
    }

    /// The running function, and which of its upvalues this is.
    #[inline(always)]
    fn upvalue(self, vm: &Vm) -> Option<(Value<'_>, usize)> {
        let (function, index) = (vm.slot(vm.floor().wrapping_sub(1)), (REGISTRY_INDEX - 1 - self.0) as usize);
        (index < function.as_host()?.upvalue_count()).then_some((function, index))
    }
}

/// How many values the running function has.
#[inline(always)]
pub(crate) fn height(vm: &Vm) -> usize {
    vm.top() - vm.floor()
}

/// The slot of the first of the last `count` values, or of all if there are fewer.
#[inline(always)]
pub(crate) fn last_slots(vm: &Vm, count: c_int) -> usize {
    vm.top() - height(vm).min(count.max(0) as usize)
}

#[inline(always)]
pub(crate) fn pop(vm: &Vm) -> Value<'_> {
    vm.take_slot(vm.top().wrapping_sub(1))
}

/// Pushes a value, and gives its type.
#[inline(always)]
pub(crate) fn push_typed(vm: &Vm, value: Value<'_>) -> Type {
    vm.push(value);
    Type::of(value)
}

/// Drops the values from `slot` on, except for the last.
#[inline(always)]
pub(crate) fn keep_last(vm: &Vm, slot: usize) -> Type {
    let value = pop(vm);
    vm.truncate(slot);
    push_typed(vm, value)
}

/// Runs an operation, and puts its result in the place of the last `operands` values before it.
#[inline(always)]
pub(crate) fn replace_operands(vm: &mut Vm, operands: usize, operation: Pending) -> Result<Type> {
    let slot = operation.push(vm)?;
    Ok(keep_last(vm, slot.saturating_sub(operands)))
}

/// Drops `count` values from `slot` on, and moves those above them down.
#[inline]
pub(crate) fn remove(vm: &Vm, slot: usize, count: usize) {
    vm.rotate(slot, vm.top() - slot - count);
    vm.truncate(vm.top() - count);
}

/// Drops values or pushes nils, until `top` is the first free slot.
#[inline(always)]
pub(crate) fn adjust(vm: &Vm, top: usize) {
    vm.truncate(top);
    while vm.top() < top {
        vm.push(Value::NIL);
    }
}
