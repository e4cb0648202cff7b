//! Functions as values: Lua closures and host functions.

use std::cell::Cell;

use crate::memory::{Gc, Header};
use crate::object::{Proto, Role, VarCell};
use crate::value::Value;
use crate::watch::Watch;
use crate::{Field, Heap, field};

/// One cell per upvalue of the prototype follows.
#[repr(C)]
pub struct ClosureObject {
    header: Header,
    pub proto: Proto,
}

impl ClosureObject {
    pub const PROTO: Field<Proto> = field!(ClosureObject, proto);

    pub const fn cell(index: usize) -> Field<VarCell> {
        Field::at(ClosureObject::cell_offset(index))
    }

    pub const fn cell_offset(index: usize) -> usize {
        size_of::<ClosureObject>() + index * size_of::<VarCell>()
    }
}

pub type Closure = Gc<ClosureObject>;

impl Closure {
    #[inline(always)]
    pub fn cells<'a>(self) -> &'a [Cell<VarCell>] {
        // SAFETY: `new_closure` wrote this many.
        unsafe { std::slice::from_raw_parts(self.trailer(), self.proto.shared_cells.len()) }
    }
}

/// A library function whose meaning the interpreter or the JIT knows, so that they can do its
/// common cases without calling it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
#[rustfmt::skip]
pub enum Intrinsic {
    Assert, GetMetatable, Ipairs, IpairsStep, Next, Pairs, Pcall, RawEqual, RawGet, RawLen, RawSet, Select,
    SetMetatable, ToNumber, ToString, Type,
    Error, Xpcall,
    Resume, ResumeWrapped, Yield,
    Abs, Ceil, Cos, Exp, Floor, Fmod, Log, MathType, Max, Min, Pow, Sin, Sqrt, Tan, ToInteger,
    Byte, Char, StrLen, Sub,
    Insert, Pack, Remove, Unpack,
}

impl Intrinsic {
    #[inline(always)]
    pub fn switches_coroutines(self) -> bool {
        matches!(self, Intrinsic::Resume | Intrinsic::ResumeWrapped | Intrinsic::Yield)
    }
}

/// Code outside the VM. The heap only stores it: the layer above knows how to call it.
pub struct HostCode {
    pub entry: *const (),
    /// Whatever `entry` needs, such as a Rust closure.
    pub context: *mut (),
    /// Frees `context`, when the function has been collected.
    pub free: Option<unsafe fn(*mut ())>,
}

impl Drop for HostCode {
    fn drop(&mut self) {
        if let Some(free) = self.free {
            // SAFETY: whoever made this paired the two, and the function can no longer be called.
            unsafe { free(self.context) };
        }
    }
}

/// Its upvalues follow.
#[repr(C)]
pub struct HostObject {
    header: Header,
    pub intrinsic: Cell<Option<Intrinsic>>,
    pub is_getter: Cell<bool>,
    /// That of its frames.
    pub role: Cell<Role>,
    upvalue_count: u8,
    pub code: HostCode,
}

pub type HostFunction = Gc<HostObject>;

impl HostFunction {
    #[inline]
    pub fn intrinsic(self) -> Option<Intrinsic> {
        self.get_ref().intrinsic.get()
    }

    #[inline]
    pub fn upvalues<'a>(self) -> &'a [Cell<Value>] {
        // SAFETY: `new_host_function` wrote this many.
        unsafe { std::slice::from_raw_parts(self.trailer(), self.upvalue_count.into()) }
    }
}

impl Heap {
    #[inline(always)]
    pub fn new_closure(
        &mut self,
        proto: Proto,
        mut cell: impl FnMut(&mut Heap, usize) -> VarCell,
    ) -> Closure {
        let count = proto.shared_cells.len();
        let closure = self
            .memory
            .place(ClosureObject { header: Header::default(), proto }, count * size_of::<VarCell>());
        for index in 0..count {
            let cell = cell(self, index);
            self.note_capture(proto, index, Some(cell));
            // SAFETY: within the trailer, and no collection happens before it is filled.
            unsafe { closure.trailer::<VarCell>().add(index).write(cell) };
        }
        closure
    }

    /// Makes upvalue `index` of `closure` refer to `cell`.
    pub fn join_upvalue(&mut self, closure: Closure, index: usize, cell: VarCell) {
        self.note_capture(closure.proto, index, None);
        // Until the first join, all code takes it that different variables have different cells.
        let is_first = !std::mem::replace(&mut self.has_joined_upvalues, true);
        self.fire(if is_first { Watch::Everything } else { Watch::Upvalues(closure.proto) });
        closure.cells()[index].set(cell);
        self.memory.barrier(closure, cell.into());
    }

    #[inline]
    pub fn set_host_upvalue(&mut self, host: HostFunction, index: usize, value: Value) {
        host.upvalues()[index].set(value);
        self.memory.barrier(host, value);
    }

    /// A host function with up to 255 upvalues, whose code has nothing to free.
    pub fn new_host_function(&mut self, code: HostCode, upvalues: &[Value]) -> HostFunction {
        assert!(code.free.is_none());
        let count = u8::try_from(upvalues.len()).expect("a function has at most 255 upvalues");
        let host = self.memory.place(HostObject::new(code, count), size_of_val(upvalues));
        // SAFETY: the trailer has this size.
        unsafe { host.trailer::<Value>().copy_from_nonoverlapping(upvalues.as_ptr(), upvalues.len()) };
        host
    }

    /// A host function whose code owns `bytes` of memory, and that has no upvalues.
    pub fn new_owning_host_function(&mut self, code: HostCode, bytes: usize) -> HostFunction {
        self.memory.place_owner(HostObject::new(code, 0), bytes)
    }
}

impl HostObject {
    pub const INTRINSIC: Field<Option<Intrinsic>> = field!(HostObject, intrinsic);
    /// Where its first upvalue starts, if it has any.
    pub const UPVALUES: usize = size_of::<HostObject>();

    fn new(code: HostCode, upvalue_count: u8) -> HostObject {
        let (intrinsic, is_getter, role) = (Cell::new(None), Cell::new(false), Cell::new(Role::Call));
        HostObject { header: Header::default(), intrinsic, is_getter, role, upvalue_count, code }
    }
}
