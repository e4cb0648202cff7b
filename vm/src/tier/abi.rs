//! How values pass to and from compiled code.
//!
//! A compiled function takes six words: its caller's frame record (zero for the interpreter) with
//! [`TAIL_CALLED`], its closure, the packed tags of its arguments, and the first three
//! payloads. It returns the packed tags of its results and the first payload. What does not fit
//! goes through the VM's [`Transfer`] buffer.
//!
//! Code that takes over a running frame gets the frame's registers and its packed varargs after the closure.

use moontide_heap::value::{Tag, Value};
use moontide_heap::{Field, field};

use crate::machine::Machine;

/// Added to the caller's record when a tail call has removed frames in between. It is `true` as a word.
pub const TAIL_CALLED: usize = 1;

/// The results of compiled code.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Packed {
    /// A tag per byte for the first seven values, which is nil past their end, and then their count.
    pub tags: u64,
    pub first: u64,
}

impl Packed {
    /// There are no results: the segment has been saved, and each native frame returns this.
    pub const UNWIND: Packed = Packed { tags: u64::MAX, first: 0 };
    /// There are no results, but an error for a landing pad, as the first operand. Each native frame
    /// without a pad returns this.
    pub const THROWN: Packed = Packed { tags: !(1 << Packed::COUNT_SHIFT), first: 0 };
    pub const TAGS: usize = 7;
    pub const COUNT_SHIFT: u32 = 56;
    /// From this count on, the real one is in the buffer.
    pub const MANY: usize = 127;
    pub const ARGUMENT_REGISTERS: usize = 3;

    #[inline(always)]
    pub fn one(value: Value) -> Packed {
        Packed { tags: value.tag as u64 | 1 << Packed::COUNT_SHIFT, first: value.bits }
    }

    #[inline(always)]
    pub fn is_unwinding(self) -> bool {
        (self.tags as i64) < 0
    }
}

/// Values in transit, by position. It is not a root: no collection happens while it is in use.
#[repr(C)]
pub struct Transfer {
    count: usize,
    values: [Value; Transfer::CAPACITY],
    /// Those past the capacity, which compiled code can only pass on.
    overflow: Vec<Value>,
}

impl Default for Transfer {
    fn default() -> Transfer {
        Transfer { count: 0, values: [Value::NIL; Transfer::CAPACITY], overflow: Vec::new() }
    }
}

impl Transfer {
    const CAPACITY: usize = 256;
    pub const COUNT: Field<usize> = field!(Transfer, count);

    /// The tag and the payload of the value at `index` in an array of values.
    pub const fn value_fields(index: usize) -> (Field<Tag>, Field<u64>) {
        let start = index * size_of::<Value>();
        (field!(Value, tag).shifted(start), field!(Value, bits).shifted(start))
    }

    pub const VALUES: Field<[Value; Transfer::CAPACITY]> = field!(Transfer, values);

    /// The packed tags of `values`, and the first `N` payloads.
    #[inline(always)]
    pub(super) fn pack<const N: usize>(&mut self, values: &[Value]) -> (u64, [u64; N]) {
        // Each of the usual counts gets code without loops.
        match values.len() {
            0 => self.pack_any(&values[..0]),
            1 => self.pack_any(&values[..1]),
            2 if N >= 2 => self.pack_any(&values[..2]),
            3 if N >= 3 => self.pack_any(&values[..3]),
            _ => self.pack_any(values),
        }
    }

    #[inline(always)]
    fn pack_any<const N: usize>(&mut self, values: &[Value]) -> (u64, [u64; N]) {
        let mut tags = (values.len().min(Packed::MANY) as u64) << Packed::COUNT_SHIFT;
        for (index, value) in values.iter().take(Packed::TAGS).enumerate() {
            tags |= (value.tag as u64) << (8 * index);
        }
        if values.len() > N {
            let (near, far) = values.split_at(values.len().min(Transfer::CAPACITY));
            self.values.iter_mut().zip(near).skip(N).for_each(|(slot, &value)| *slot = value);
            self.count = values.len();
            self.overflow.clear();
            if !far.is_empty() {
                self.overflow.extend_from_slice(far);
            }
        }
        (tags, std::array::from_fn(|index| values.get(index).map_or(0, |value| value.bits)))
    }
}

impl Machine {
    pub fn transfer_address(&self) -> usize {
        &raw const self.tiering.transfer as usize
    }

    /// The operands that compiled code has stored in the buffer for a call into the VM.
    ///
    /// # Safety
    ///
    /// It has stored `count` of them, and they are read before the buffer is next used.
    #[inline(always)]
    pub unsafe fn operands<'a>(&self, count: usize) -> &'a [Value] {
        // SAFETY: the caller's contract.
        unsafe { std::slice::from_raw_parts(self.tiering.transfer.values.as_ptr(), count) }
    }

    /// Leaves values in the buffer for compiled code to load.
    #[inline(always)]
    pub fn set_operands(&mut self, values: &[Value]) {
        self.tiering.transfer.values.iter_mut().zip(values).for_each(|(slot, &value)| *slot = value);
    }

    /// Pushes values that compiled code passed with the first `payloads` in registers, and returns
    /// the first one's slot.
    ///
    /// # Safety
    ///
    /// They follow the convention, and nothing has used the buffer or collected garbage since.
    #[inline(always)]
    pub unsafe fn push_packed(&mut self, tags: u64, payloads: &[u64]) -> usize {
        let transfer = &self.tiering.transfer;
        let count = Some((tags >> Packed::COUNT_SHIFT) as usize)
            .filter(|&count| count < Packed::MANY)
            .unwrap_or(transfer.count);
        let first = self.stack.top;
        self.stack.reserve(first + count);
        self.stack.top += count;
        for (index, slot) in self.stack.values[first..first + count].iter_mut().enumerate() {
            *slot = if index < Packed::TAGS {
                let bits = payloads.get(index).copied().unwrap_or(transfer.values[index].bits);
                Value { tag: Tag::from_bits(tags >> (8 * index)), bits }
            } else {
                *transfer.values.get(index).unwrap_or_else(|| &transfer.overflow[index - Transfer::CAPACITY])
            };
        }
        first
    }

    /// [`Machine::push_packed`] for results.
    ///
    /// # Safety
    ///
    /// As there.
    #[inline(always)]
    pub unsafe fn push_results(&mut self, results: Packed) -> usize {
        if results.tags >> Packed::COUNT_SHIFT == 1 {
            return self.push(Value { tag: Tag::from_bits(results.tags), bits: results.first });
        }
        // SAFETY: the caller's contract.
        unsafe { self.push_packed(results.tags, &[results.first]) }
    }

    /// Takes the values from `slot` on off the stack, as results for compiled code.
    #[inline(always)]
    pub fn pop_results(&mut self, slot: usize) -> Packed {
        let top = std::mem::replace(&mut self.stack.top, slot);
        if top == slot + 1 {
            return Packed::one(self.stack.values[slot]);
        }
        if let [first, second] = self.stack.values[slot..top] {
            self.tiering.transfer.values[1] = second;
            return Packed {
                tags: first.tag as u64 | (second.tag as u64) << 8 | 2 << Packed::COUNT_SHIFT,
                first: first.bits,
            };
        }
        let (tags, [first]) = self.tiering.transfer.pack(&self.stack.values[slot..top]);
        Packed { tags, first }
    }
}
