//! The types that cross the boundary between compiled code and its helpers.
//!
//! Each is one or two words, which the C convention passes in as many registers. Rust code cannot
//! make an argument: only compiled code does, and the lifter sees to it that what the type says is true.

use moontide_heap::{Table, Tag, Value};
use moontide_vm::Result;
use moontide_vm::tier::{Machine, Outcome, Packed, Suspension};

/// A valid Lua value, with its tag widened to a word.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct RawValue {
    tag: u64,
    bits: u64,
}

impl RawValue {
    #[inline(always)]
    pub(super) fn get(self) -> Value {
        // SAFETY: the type's invariant.
        unsafe { Value::from_raw(Tag::from_bits(self.tag), self.bits) }
    }
}

impl From<Value> for RawValue {
    #[inline(always)]
    fn from(value: Value) -> RawValue {
        RawValue { tag: value.tag() as u64, bits: value.bits() }
    }
}

/// An `Option<Value>` in two words.
#[repr(C)]
pub(crate) struct MaybeValue {
    tag: u64,
    bits: u64,
}

impl MaybeValue {
    /// The first word if there is no value. It is not a tag.
    pub(crate) const NONE: u64 = u64::MAX;
}

impl From<Option<Value>> for MaybeValue {
    #[inline(always)]
    fn from(value: Option<Value>) -> MaybeValue {
        match value.map(RawValue::from) {
            Some(RawValue { tag, bits }) => MaybeValue { tag, bits },
            None => MaybeValue { tag: MaybeValue::NONE, bits: 0 },
        }
    }
}

/// A `bool` that fills its register, as compiled code needs.
#[repr(transparent)]
pub(crate) struct Flag(u64);

impl From<bool> for Flag {
    #[inline(always)]
    fn from(holds: bool) -> Flag {
        Flag(holds.into())
    }
}

/// How many values compiled code has left in the transfer buffer.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Operands(usize);

impl Operands {
    #[inline(always)]
    pub(super) fn len(self) -> usize {
        self.0
    }

    #[inline(always)]
    pub(super) fn get<'a>(self, vm: &Machine) -> &'a [Value] {
        // SAFETY: that many have been stored, and each helper reads them before it runs any other code.
        unsafe { vm.operands(self.0) }
    }

    /// The first `N`, of which there must be as many.
    #[inline(always)]
    pub(super) fn first<const N: usize>(self, vm: &Machine) -> [Value; N] {
        let operands = self.get(vm);
        std::array::from_fn(|index| operands[index])
    }
}

/// Operands, and then the elements of a pack if there is one.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct ValueList {
    pub(super) operands: Operands,
    pub(super) pack: Option<Table>,
}

impl ValueList {
    /// Pushes all the values, and returns the first one's slot.
    #[inline(always)]
    pub(super) fn push(self, vm: &mut Machine) -> usize {
        let slot = vm.push_all(self.operands.get(vm));
        if let Some(pack) = self.pack {
            (1..).map_while(|index| pack.element(index)).for_each(|value| _ = vm.push(value));
        }
        slot
    }
}

/// The frame record of the calling code, which has left `N` operands in the transfer buffer.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Caller<const N: usize> {
    pub(super) record: usize,
}

impl<const N: usize> Caller<N> {
    #[inline(always)]
    pub(super) fn operands(self, vm: &Machine) -> [Value; N] {
        Operands(N).first(vm)
    }

    /// Does something for the caller that may run Lua code, raise an error or collect garbage.
    #[inline(always)]
    pub(super) fn operate(
        self,
        vm: &mut Machine,
        operation: impl FnOnce(&mut Machine) -> Result<Outcome>,
    ) -> Packed {
        vm.enter_runtime(self.record);
        vm.finish_runtime(operation)
    }
}

/// Suspensions that live as long as the calling code.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Suspensions {
    first: *const Suspension,
    count: usize,
}

impl Suspensions {
    pub(super) fn get<'a>(self) -> &'a [Suspension] {
        // SAFETY: the lifter passes a slice that the code's tables keep.
        unsafe { std::slice::from_raw_parts(self.first, self.count) }
    }
}
