//! Building a result string in memory that the VM reuses from call to call.

use std::ops::{Deref, DerefMut};

use crate::heap::OutOfMemory;
use crate::host::write_number;
use crate::number::Number;
use crate::{Str, Value, Vm};

/// A buffer that has grown past this is freed rather than kept.
const MAX_KEPT: usize = 1 << 20;
/// Room for any number as `tostring` writes it.
const NUMBER_ROOM: usize = 32;

/// Growth through [`Buffer::reserve`] and the `add` methods respects the memory limit, and fails
/// rather than aborts. Write to the vector directly only within what was reserved.
pub(super) struct Buffer(Vec<u8>);

impl Buffer {
    /// Takes the VM's spare buffer, so a nested call starts one of its own.
    #[inline]
    pub fn take(vm: &mut Vm) -> Self {
        vm.scratch.clear();
        Self(std::mem::take(&mut vm.scratch))
    }

    #[inline]
    pub fn reserve(&mut self, vm: &Vm, additional: usize) -> Result<(), OutOfMemory> {
        if self.0.capacity() - self.0.len() >= additional { Ok(()) } else { self.grow(vm, additional) }
    }

    #[cold]
    fn grow(&mut self, vm: &Vm, additional: usize) -> Result<(), OutOfMemory> {
        vm.heap.check_room(self.0.len().saturating_add(additional))?;
        self.0.try_reserve(additional.max(256)).map_err(|_| OutOfMemory)
    }

    #[inline]
    pub fn add(&mut self, vm: &Vm, bytes: &[u8]) -> Result<(), OutOfMemory> {
        self.reserve(vm, bytes.len())?;
        crate::bytes::append(&mut self.0, bytes);
        Ok(())
    }

    pub fn add_number(&mut self, vm: &Vm, number: Number) -> Result<(), OutOfMemory> {
        self.reserve(vm, NUMBER_ROOM)?;
        write_number(number, &mut self.0);
        Ok(())
    }

    /// Adds a string or a number, and says whether `value` was one.
    #[inline]
    pub fn add_value(&mut self, vm: &Vm, value: Value) -> Result<bool, OutOfMemory> {
        match (value.as_str(), value.as_number()) {
            (Some(string), _) => self.add(vm, string.as_bytes())?,
            (_, Some(number)) => self.add_number(vm, number)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    #[inline]
    pub fn finish(self, vm: &mut Vm) -> Result<Str, OutOfMemory> {
        let string = vm.new_string(&self.0);
        self.give_back(vm);
        string
    }

    #[inline]
    pub fn give_back(self, vm: &mut Vm) {
        if self.0.capacity() <= MAX_KEPT {
            vm.scratch = self.0;
        }
    }
}

impl Deref for Buffer {
    type Target = Vec<u8>;

    #[inline]
    fn deref(&self) -> &Vec<u8> {
        &self.0
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut Vec<u8> {
        &mut self.0
    }
}
