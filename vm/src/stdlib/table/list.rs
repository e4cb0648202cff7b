//! The argument of a `table` function: a table, or any value whose metamethods make it act as one.

use crate::{Call, Event, Result, Table, Tag, Value, Vm};

/// The metamethods that a value other than a table must have.
pub(super) struct Access(&'static [Event]);

impl Access {
    pub(super) const READ: Self = Self(&[Event::Index]);
    pub(super) const WRITE: Self = Self(&[Event::NewIndex]);
    pub(super) const MEASURE: Self = Self(&[Event::Index, Event::Len]);
    pub(super) const ALL: Self = Self(&[Event::Index, Event::NewIndex, Event::Len]);
}

#[derive(Clone, Copy)]
pub(super) struct List {
    pub value: Value,
}

impl List {
    pub(super) fn new(value: Value) -> Self {
        Self { value }
    }

    #[inline]
    pub(super) fn argument(call: &mut Call<'_>, index: usize, access: Access) -> Result<Self> {
        let value = call.arg(index);
        if value.as_table().is_none()
            && access.0.iter().any(|&event| call.heap.metamethod(value, event).is_nil())
        {
            return Err(call.bad_type(index, "table"));
        }
        Ok(Self { value })
    }

    /// The table, if no metamethod can have a say. Any call into Lua may change that.
    #[inline(always)]
    pub(super) fn plain(self) -> Option<Table> {
        self.value.as_table().filter(|table| !table.has_metatable())
    }

    /// The table, if it has no handler for `event`.
    #[inline(always)]
    fn without(self, vm: &Vm, event: Event) -> Option<Table> {
        self.value
            .as_table()
            .filter(|&table| !table.has_metatable() || vm.heap.metamethod(table, event).is_nil())
    }

    #[inline(always)]
    pub(super) fn len(self, call: &mut Call<'_>) -> Result<i64> {
        match self.without(call, Event::Len) {
            Some(table) => Ok(table.raw_len()),
            None => {
                call.length(self.value)?.to_int().ok_or_else(|| call.error("object length is not an integer"))
            }
        }
    }

    #[inline(always)]
    pub(super) fn get(self, vm: &mut Vm, key: i64) -> Result<Value> {
        match self.value.as_table().and_then(|table| table.element(key)) {
            Some(value) if !value.is_nil() => Ok(value),
            _ => self.get_slowly(vm, key),
        }
    }

    /// A long chain of `__index` tables runs no Lua code that could notice an interrupt.
    fn get_slowly(self, vm: &mut Vm, key: i64) -> Result<Value> {
        vm.check_interrupt()?;
        vm.index(self.value, key)
    }

    #[inline(always)]
    pub(super) fn set(self, vm: &mut Vm, key: i64, value: Value) -> Result<()> {
        match self.without(vm, Event::NewIndex) {
            Some(table) => Ok(vm.heap.set_int(table, key, value)?),
            None => vm.set_index(self.value, key, value),
        }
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
            && (!table.has_metatable() || !table.kinds().contains(Tag::Nil))
            && let (Ok(from), Ok(to)) = (usize::try_from(from), usize::try_from(to))
            && table.copy_elements_within(from..from + count as usize, to)
        {
            return Ok(());
        }
        for step in 0..count {
            vm.check_interrupt()?;
            let offset = if backwards { count - 1 - step } else { step };
            let value = self.get(vm, from.wrapping_add_unsigned(offset))?;
            target.set(vm, to.wrapping_add_unsigned(offset), value)?;
        }
        Ok(())
    }
}
