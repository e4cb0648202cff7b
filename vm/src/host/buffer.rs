//! Building a result string in memory that the VM reuses from call to call.

use std::ops::{Deref, DerefMut};

use moontide_bytecode::number::{Number, write_number};
use moontide_heap::memory::Reservation;

use super::{Str, Value, Vm};
use crate::error::{Result, Throw};

/// A buffer that has grown past this is freed rather than kept.
const MAX_KEPT: usize = 1 << 20;
const MIN_CAPACITY: usize = 256;
/// Room for any number as `tostring` writes it.
const NUMBER_ROOM: usize = 32;

/// Growth through [`Buffer::reserve`] and the `add` methods respects the memory limit, and fails
/// rather than aborts. Write to the vector directly only within what was reserved.
pub struct Buffer {
    bytes: Vec<u8>,
    /// Callbacks can nest buffers deeply, so each counts against the limit while it lives.
    reservation: Option<Reservation>,
}

impl Buffer {
    /// Takes the VM's spare buffer, so a nested call starts one of its own.
    #[inline]
    pub fn take(vm: &Vm) -> Self {
        vm.raw().scratch.clear();
        Self { bytes: std::mem::take(&mut vm.raw().scratch), reservation: None }
    }

    #[inline]
    pub fn reserve(&mut self, vm: &Vm, additional: usize) -> Result<()> {
        if self.bytes.capacity() - self.bytes.len() >= additional {
            Ok(())
        } else {
            self.grow(vm, additional)
        }
    }

    #[cold]
    fn grow(&mut self, vm: &Vm, additional: usize) -> Result<()> {
        let needed = self.bytes.len().saturating_add(additional).max(MIN_CAPACITY);
        // Doubling is quickest, but near the limit an eighth more may be all that fits.
        let ample = needed.max(2 * self.bytes.capacity());
        let tight = needed.max(self.bytes.capacity() + self.bytes.capacity() / 8);
        self.reservation = None;
        let capacity = if vm.raw().heap.memory.has_room(ample.saturating_mul(2)) { ample } else { tight };
        self.reservation = Some(vm.reserve(capacity)?);
        self.bytes.try_reserve_exact(capacity - self.bytes.len()).map_err(|_| Throw::OutOfMemory)
    }

    #[inline]
    pub fn add(&mut self, vm: &Vm, bytes: &[u8]) -> Result<()> {
        self.reserve(vm, bytes.len())?;
        moontide_bytecode::bytes::append(&mut self.bytes, bytes);
        Ok(())
    }

    pub fn add_number(&mut self, vm: &Vm, number: Number) -> Result<()> {
        self.reserve(vm, NUMBER_ROOM)?;
        write_number(number, &mut self.bytes);
        Ok(())
    }

    /// Adds a string or a number, and says whether `value` was one.
    #[inline]
    pub fn add_value(&mut self, vm: &Vm, value: Value<'_>) -> Result<bool> {
        match (value.as_str(), value.as_number()) {
            (Some(string), _) => self.add(vm, string.as_bytes())?,
            (_, Some(number)) => self.add_number(vm, number)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    #[inline]
    pub fn finish(self, vm: &Vm) -> Result<Str<'_>> {
        let string = vm.new_string(&self.bytes);
        self.give_back(vm);
        string
    }

    #[inline]
    pub fn give_back(self, vm: &Vm) {
        if self.bytes.capacity() <= MAX_KEPT {
            vm.raw().scratch = self.bytes;
        }
    }
}

impl Deref for Buffer {
    type Target = Vec<u8>;

    #[inline]
    fn deref(&self) -> &Vec<u8> {
        &self.bytes
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }
}
