//! Rust functions and closures as Lua functions.

use moontide_heap::object::{HostCode, HostFunction};
use moontide_heap::value::Value;

use super::{Call, HostFn, Return};
use crate::error::Result;
use crate::vm::Vm;

impl Vm {
    /// A host function.
    pub fn new_function(&mut self, function: HostFn) -> HostFunction {
        self.new_function_with(function, &[])
    }

    /// A host function with up to 255 values that it can reach through [`Call::upvalue`].
    pub(crate) fn new_function_with(&mut self, function: HostFn, upvalues: &[Value]) -> HostFunction {
        self.heap.new_host_function(plain_code(function), upvalues)
    }

    /// A host function that owns Rust data. The collector does not see values in that data.
    pub fn new_boxed_function<F>(&mut self, function: F) -> HostFunction
    where
        F: Fn(&mut Call<'_>) -> Result<Return> + 'static,
    {
        let entry: HostFn = |call| {
            let host = call.stack.values[call.base - 1].as_host().expect("it is being called");
            // SAFETY: this is the entry of a function with that context, which its frame keeps alive.
            unsafe { (*host.code.context.cast::<F>())(call) }
        };
        // SAFETY: called once, with the box below.
        let free: unsafe fn(*mut ()) = |context| drop(unsafe { Box::from_raw(context.cast::<F>()) });
        let context = Box::into_raw(Box::new(function)).cast();
        let code = HostCode { entry: entry as *const (), context, free: Some(free) };
        self.heap.new_owning_host_function(code, size_of::<F>())
    }
}

/// The entry of a host function, or a frame's continuation, which the heap stores without its type.
#[inline(always)]
pub(crate) fn erased_entry(entry: *const ()) -> HostFn {
    // SAFETY: this crate stores only `HostFn`s in those places.
    unsafe { std::mem::transmute::<*const (), HostFn>(entry) }
}

pub(crate) fn plain_code(function: HostFn) -> HostCode {
    HostCode { entry: function as *const (), context: std::ptr::null_mut(), free: None }
}
