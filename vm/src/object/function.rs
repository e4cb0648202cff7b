//! Functions as values: Lua closures and host functions.

use std::cell::Cell;
use std::mem::offset_of;

use crate::error::Result;
use crate::heap::{Gc, Header};
use crate::host::{Call, HostFn, Return};
use crate::object::{Proto, VarCell};
use crate::value::Value;
use crate::vm::Vm;
use crate::watch::Watch;

/// One cell per upvalue of the prototype follows.
#[repr(C)]
pub struct ClosureObject {
    header: Header,
    pub proto: Proto,
}

impl ClosureObject {
    pub const PROTO: usize = offset_of!(ClosureObject, proto);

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
#[rustfmt::skip]
pub enum Intrinsic {
    Assert, GetMetatable, Ipairs, IpairsStep, Next, Pairs, Pcall, RawEqual, RawGet, RawLen, RawSet, Select,
    SetMetatable, ToNumber, ToString, Type,
    Resume, ResumeWrapped, Yield,
    Abs, Ceil, Cos, Exp, Floor, Fmod, Log, MathType, Max, Min, Pow, Sin, Sqrt, Tan, ToInteger,
    Byte, Char, StrLen, Sub,
    Insert, Remove, Unpack,
}

impl Intrinsic {
    #[inline(always)]
    pub(crate) fn switches_coroutines(self) -> bool {
        matches!(self, Intrinsic::Resume | Intrinsic::ResumeWrapped | Intrinsic::Yield)
    }
}

type HostClosure = dyn Fn(&mut Call<'_>) -> Result<Return>;

pub(crate) enum HostBody {
    Plain(HostFn),
    Boxed(Box<HostClosure>),
}

#[repr(C)]
pub struct HostObject {
    header: Header,
    pub(crate) intrinsic: Cell<Option<Intrinsic>>,
    pub(crate) is_getter: Cell<bool>,
    pub(crate) body: HostBody,
    upvalue_count: usize,
}

pub type HostFunction = Gc<HostObject>;

impl HostFunction {
    #[inline]
    pub fn intrinsic(self) -> Option<Intrinsic> {
        self.get_ref().intrinsic.get()
    }

    /// Makes this stand for its result when it is among a userdata's [`Members`](super::Members).
    pub fn make_getter(self) {
        self.is_getter.set(true);
    }

    #[inline]
    pub fn upvalues<'a>(self) -> &'a [Cell<Value>] {
        // SAFETY: `new_function_with` wrote this many.
        unsafe { std::slice::from_raw_parts(self.trailer(), self.upvalue_count) }
    }
}

impl Vm {
    #[inline(always)]
    pub(crate) fn new_closure(
        &mut self,
        proto: Proto,
        mut cell: impl FnMut(&mut Vm, usize) -> VarCell,
    ) -> Closure {
        let count = proto.shared_cells.len();
        let closure =
            self.heap.place(ClosureObject { header: Header::default(), proto }, count * size_of::<VarCell>());
        for index in 0..count {
            let cell = cell(self, index);
            self.note_capture(proto, index, Some(cell));
            // SAFETY: within the trailer, and no collection happens before it is filled.
            unsafe { closure.trailer::<VarCell>().add(index).write(cell) };
        }
        closure
    }

    /// Makes upvalue `index` of `closure` refer to `cell`.
    pub(crate) fn join_upvalue(&mut self, closure: Closure, index: usize, cell: VarCell) {
        self.note_capture(closure.proto, index, None);
        self.has_joined_upvalues = true;
        self.fire(Watch::Everything);
        closure.cells()[index].set(cell);
        self.heap.barrier(closure, cell.into());
    }

    /// A host function.
    pub fn new_function(&mut self, function: HostFn) -> HostFunction {
        self.new_function_with(function, &[])
    }

    /// A host function with up to 255 values that it can reach through [`Call::upvalue`].
    pub(crate) fn new_function_with(&mut self, function: HostFn, upvalues: &[Value]) -> HostFunction {
        assert!(upvalues.len() <= 255);
        let host = self
            .heap
            .place(HostObject::new(HostBody::Plain(function), upvalues.len()), size_of_val(upvalues));
        // SAFETY: the trailer has this size.
        unsafe { host.trailer::<Value>().copy_from_nonoverlapping(upvalues.as_ptr(), upvalues.len()) };
        host
    }

    /// A host function that owns Rust data. The collector does not see values in that data.
    pub fn new_boxed_function(
        &mut self,
        function: impl Fn(&mut Call<'_>) -> Result<Return> + 'static,
    ) -> HostFunction {
        let size = size_of_val(&function);
        self.heap.place_owner(HostObject::new(HostBody::Boxed(Box::new(function)), 0), size)
    }
}

impl HostObject {
    fn new(body: HostBody, upvalue_count: usize) -> HostObject {
        HostObject {
            header: Header::default(),
            intrinsic: Cell::new(None),
            is_getter: Cell::new(false),
            body,
            upvalue_count,
        }
    }
}
