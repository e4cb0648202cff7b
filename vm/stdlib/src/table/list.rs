//! The argument of a `table` function: a table, or any value whose metamethods make it act as one.

use moontide_vm::{Call, Event, Result, Table, Value, Vm};

/// The metamethods that a value other than a table must have.
pub(super) struct Access(&'static [Event]);

impl Access {
    pub(super) const READ: Self = Self(&[Event::Index]);
    pub(super) const WRITE: Self = Self(&[Event::NewIndex]);
    pub(super) const MEASURE: Self = Self(&[Event::Index, Event::Len]);
    pub(super) const ALL: Self = Self(&[Event::Index, Event::NewIndex, Event::Len]);
}

#[derive(Clone, Copy)]
pub(super) struct List<'a> {
    pub value: Value<'a>,
}

impl<'a> List<'a> {
    pub(super) fn new(value: Value<'a>) -> Self {
        Self { value }
    }

    #[inline]
    pub(super) fn argument(call: &Call<'a>, index: usize, access: Access) -> Result<Self> {
        let value = call.arg(index);
        if value.as_table().is_none() && access.0.iter().any(|&event| call.metamethod(value, event).is_nil())
        {
            return Err(call.bad_type(index, "table"));
        }
        Ok(Self { value })
    }

    /// The table, if no metamethod can have a say. Any call into Lua may change that.
    #[inline(always)]
    pub(super) fn plain(self) -> Option<Table<'a>> {
        self.value.as_table().filter(|table| !table.has_metatable())
    }

    /// The table, if it has no handler for `event`.
    #[inline(always)]
    fn without(self, vm: &Vm, event: Event) -> Option<Table<'a>> {
        self.value.as_table().filter(|&table| !table.has_metatable() || vm.metamethod(table, event).is_nil())
    }

    #[inline(always)]
    pub(super) fn len(self, call: &mut Call<'_>) -> Result<i64> {
        match self.without(call, Event::Len) {
            Some(table) => Ok(table.raw_len()),
            None => {
                let length = call.length(self.value)?.value(call)?.to_int();
                length.ok_or_else(|| call.error("object length is not an integer"))
            }
        }
    }

    /// The element, if that takes no metamethod.
    #[inline(always)]
    pub(super) fn own<'v>(self, vm: &'v Vm, key: i64) -> Option<Value<'v>> {
        Some(vm.get_int(self.value.as_table()?, key)).filter(|value| !value.is_nil())
    }

    /// Pushes an element, and returns its slot.
    #[inline(always)]
    pub(super) fn push(self, vm: &mut Vm, key: i64) -> Result<usize> {
        match self.own(vm, key) {
            Some(value) => Ok(vm.push(value)),
            None => self.push_slowly(vm, key),
        }
    }

    /// A long chain of `__index` tables runs no Lua code that could notice an interrupt.
    fn push_slowly(self, vm: &mut Vm, key: i64) -> Result<usize> {
        vm.check_interrupt()?;
        vm.index(self.value, key)?.push(vm)
    }

    /// Stores the value in `slot`.
    #[inline(always)]
    pub(super) fn set(self, vm: &mut Vm, key: i64, slot: usize) -> Result<()> {
        match self.without(vm, Event::NewIndex) {
            Some(table) => vm.set_int(table, key, vm.slot(slot)),
            None => vm.set_index(self.value, key, vm.slot(slot))?.run(vm),
        }
    }

    /// `target[to] = self[from]`.
    #[inline(always)]
    pub(super) fn copy_one(self, vm: &mut Vm, from: i64, target: Self, to: i64) -> Result<()> {
        if let (Some(value), Some(table)) = (self.own(vm, from), target.plain()) {
            return vm.set_int(table, to, value);
        }
        let slot = self.push(vm, from)?;
        target.set(vm, to, slot).map(|()| vm.truncate(slot))
    }

    /// Copies `count` elements from `from` on to `target`, from `to` on. Neither range wraps around.
    pub(super) fn copy(
        self,
        vm: &mut Vm,
        from: i64,
        target: Self,
        to: i64,
        count: u64,
        backwards: bool,
    ) -> Result<()> {
        if let Some(table) = self.value.as_table()
            && self.value.is_identical(target.value)
            && (!table.has_metatable() || table.is_dense())
            && let (Ok(from), Ok(to)) = (usize::try_from(from), usize::try_from(to))
            && vm.copy_elements_within(table, from..from + count as usize, to)
        {
            return Ok(());
        }
        for step in 0..count {
            vm.check_interrupt()?;
            let offset = if backwards { count - 1 - step } else { step };
            self.copy_one(vm, from.wrapping_add_unsigned(offset), target, to.wrapping_add_unsigned(offset))?;
        }
        Ok(())
    }
}
