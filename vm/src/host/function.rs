//! Rust functions and closures as Lua functions.

use std::ptr::NonNull;

use moontide_heap::Intrinsic;
use moontide_heap::object::{HostCode, Role};

use super::value::raw_values;
use super::{Call, HostFn, HostFunction, Return, Value, Vm};
use crate::error::Result;
use crate::machine::Machine;

impl Vm {
    /// A host function.
    pub fn new_function(&self, function: HostFn) -> HostFunction<'_> {
        self.new_function_with(function, &[])
    }

    /// A host function with up to 255 values that it can reach through [`Call::upvalue`].
    pub fn new_function_with(&self, function: HostFn, upvalues: &[Value<'_>]) -> HostFunction<'_> {
        HostFunction::assume_alive(
            self.raw().heap.new_host_function(plain_code(function), raw_values(upvalues)),
        )
    }

    /// [`Vm::new_function_with`] for a body that serves many functions, which `context` tells apart.
    /// Its upvalues are the values from the slot `first` on.
    #[inline]
    pub fn new_function_in(&self, function: HostFn, context: NonNull<()>, first: usize) -> HostFunction<'_> {
        let code = HostCode { entry: function as *const (), context: context.as_ptr(), free: None };
        let Machine { heap, stack, .. } = self.raw();
        HostFunction::assume_alive(heap.new_host_function(code, &stack.values[first..stack.top]))
    }

    /// A host function that owns Rust data.
    pub fn new_boxed_function<F>(&self, function: F) -> HostFunction<'_>
    where
        F: Fn(&mut Call<'_>) -> Result<Return> + 'static,
    {
        // SAFETY: this is the entry of a function with that context, which its frame keeps alive.
        let entry: HostFn = |call| unsafe { (*call.callee().raw.code.context.cast::<F>())(call) };
        // SAFETY: called once, with the box below.
        let free: unsafe fn(*mut ()) = |context| drop(unsafe { Box::from_raw(context.cast::<F>()) });
        let context = Box::into_raw(Box::new(function)).cast();
        let code = HostCode { entry: entry as *const (), context, free: Some(free) };
        HostFunction::assume_alive(self.raw().heap.new_owning_host_function(code, size_of::<F>()))
    }
}

impl HostFunction<'_> {
    /// Says that this function does what `intrinsic` stands for. The interpreter and the JIT may
    /// then do its common cases without calling it.
    pub fn with_intrinsic(self, intrinsic: Option<Intrinsic>) -> Self {
        self.raw.intrinsic.set(intrinsic);
        self
    }

    /// What [`Vm::new_function`] or [`Vm::new_function_with`] made it from.
    pub fn plain_body(self) -> Option<HostFn> {
        self.raw.code.context.is_null().then(|| erased_entry(self.raw.code.entry))
    }

    /// What [`Vm::new_function_in`] was given as the context.
    #[inline(always)]
    pub fn context(self) -> Option<NonNull<()>> {
        NonNull::new(self.raw.code.context).filter(|_| self.raw.code.free.is_none())
    }

    /// Whether it was made from `body`, which must be kept in a static to be sure of having one address.
    pub fn has_body(self, body: HostFn) -> bool {
        self.raw.code.entry == body as *const ()
    }

    /// Keeps its calls from hooks, tracebacks and `debug`.
    pub fn hidden(self) -> Self {
        self.raw.role.set(Role::Operation);
        self
    }

    pub fn is_hidden(self) -> bool {
        self.raw.role.get() != Role::Call
    }

    /// Makes this stand for its result when it is a member of a [`Class`](super::Class).
    pub fn make_getter(self) {
        self.raw.is_getter.set(true);
    }

    #[inline]
    pub fn upvalue_count(self) -> usize {
        self.raw.upvalues().len()
    }
}

pub(crate) fn plain_code(function: HostFn) -> HostCode {
    HostCode { entry: function as *const (), context: std::ptr::null_mut(), free: None }
}

/// The entry of a host function, or a frame's continuation, which the heap stores without its type.
#[inline(always)]
pub(crate) fn erased_entry(entry: *const ()) -> HostFn {
    // SAFETY: this crate stores only `HostFn`s in those places.
    unsafe { std::mem::transmute::<*const (), HostFn>(entry) }
}
