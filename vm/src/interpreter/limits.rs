//! How deep calls may go, on the Lua stack and on the native one.
//!
//! Lua code never runs on the host's native stack, whose size cannot be known. A call from the host
//! switches to a [`NativeStack`]. A nested call stays there if it finds enough room. If it does not,
//! or if it comes from a fiber that a callback has switched to, it takes a further stack.
//!
//! ```text
//! high │ compiled frames, and anything else │ anything else │ RESERVE │ guard │ low
//!                          compiled_stack_end ┘               └ no nested call starts below
//! ```

use std::ops::Range;

use moontide_platform::stack::{self, NativeStack};

use crate::error::{Result, Throw};
use crate::machine::Machine;

/// The size of one coroutine's stack.
pub(super) const MAX_STACK_SLOTS: usize = 1_000_000;
/// How deep Rust code and Lua code may call each other, resumes included.
pub(super) const MAX_NATIVE_CALLS: usize = 200;
/// The native stack that each such call starts with, at least. It covers all recursion that has a
/// fixed limit, such as the parser's and the pattern matcher's, even in an unoptimized build.
const RESERVE: usize = 1 << 20;
/// What compiled frames may take of a VM's first native stack. This keeps deep recursion within the
/// Lua stack's limit.
const MAX_COMPILED_STACK: usize = 4 << 20;
/// What they may take of each further one, of which there can be one for every nested call.
const MAX_FURTHER_COMPILED_STACK: usize = 256 << 10;
/// How much of the first stack does not count as deep recursion.
const SHALLOW_STACK: usize = 32 << 10;

const _: () = assert!(RESERVE <= stack::MIN_SIZE / 2);

pub(crate) struct Limits {
    pub stack_slots: usize,
    pub(super) native_calls: usize,
    /// Native calls since the running coroutine was resumed. It can yield only if there are none.
    pub(super) unyieldable: u32,
    /// The native addresses from which a nested call needs no other stack. Empty between calls.
    roomy_addresses: Range<usize>,
    /// The stack that the latest call from the host ran on. The limits below are still those for it.
    first_stack: Range<usize>,
    /// The lowest native address that compiled frames may have.
    pub compiled_stack_end: usize,
    /// Below this native address, compiled code is taken to be in a deep recursion.
    pub shallow_stack_end: usize,
    /// While an error unwinds: no frame from here on catches it.
    pub(super) searched_frames: usize,
    /// How often a stack has overflowed.
    pub(super) overflows: usize,
}

/// The limits for a native stack that a nested call has left for a further one.
struct OuterStack {
    roomy_addresses: Range<usize>,
    compiled_end: usize,
    shallow_end: usize,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits {
            stack_slots: MAX_STACK_SLOTS,
            native_calls: 0,
            unyieldable: 1,
            roomy_addresses: 0..0,
            first_stack: 0..0,
            compiled_stack_end: 0,
            shallow_stack_end: 0,
            searched_frames: usize::MAX,
            overflows: 0,
        }
    }
}

impl Limits {
    /// Whether a call from the host is in progress.
    #[inline(always)]
    pub(crate) fn is_in_call(&self) -> bool {
        self.roomy_addresses.end != 0
    }

    /// Whether the caller runs on the native stack of the newest such call.
    #[inline(always)]
    pub(crate) fn is_callers_stack(&self) -> bool {
        (self.roomy_addresses.start.saturating_sub(RESERVE)..self.roomy_addresses.end)
            .contains(&stack::pointer())
    }
}

impl Machine {
    /// How many calls between Rust code and Lua code, and how many resumes, are in progress.
    #[inline(always)]
    pub(crate) fn nesting(&self) -> usize {
        self.limits.native_calls
    }

    /// Runs `body` as one more level of native recursion.
    #[inline(always)]
    pub(super) fn nested<T>(&mut self, body: impl FnOnce(&mut Machine) -> Result<T>) -> Result<T> {
        if self.limits.native_calls >= MAX_NATIVE_CALLS {
            return Err(self.runtime_error("C stack overflow"));
        }
        self.limits.native_calls += 1;
        let outcome = self.with_native_room(body);
        self.limits.native_calls -= 1;
        outcome
    }

    /// Runs `body` with at least [`RESERVE`] bytes of native stack.
    #[inline(always)]
    pub(crate) fn with_native_room<T>(&mut self, body: impl FnOnce(&mut Machine) -> Result<T>) -> Result<T> {
        if self.limits.roomy_addresses.contains(&stack::pointer()) {
            return body(self);
        }
        let stack = NativeStack::take().ok_or(Throw::OutOfMemory)?;
        let outer = self.enter_stack(stack.bounds());
        // What crosses the switch would be written in parts and copied whole, which stalls the processor
        // for longer than all the rest takes. So only one pointer does, and each part is read by itself.
        let mut work = (&mut *self, Some(body), None, Throw::Error);
        let parts = &mut work;
        stack.run(
            #[inline(always)]
            move || {
                let (machine, body, result, throw) = parts;
                match body.take().expect("it runs once")(machine) {
                    Ok(value) => *result = Some(value),
                    Err(thrown) => *throw = thrown,
                }
            },
        );
        let outcome = work.2.take().ok_or(work.3);
        drop(work);
        match outer {
            None => self.limits.roomy_addresses.end = 0,
            Some(outer) => self.return_to_stack(*outer),
        }
        outcome
    }

    /// Sets the limits for `stack`. Gives those of the stack that the VM is already running on, if any.
    #[inline(always)]
    fn enter_stack(&mut self, stack: Range<usize>) -> Option<Box<OuterStack>> {
        if self.limits.is_in_call() {
            return Some(self.enter_further_stack(stack));
        }
        if stack != self.limits.first_stack {
            self.adopt_first_stack(stack.clone());
        }
        self.limits.roomy_addresses.end = stack.end;
        None
    }

    #[cold]
    fn adopt_first_stack(&mut self, stack: Range<usize>) {
        (self.limits.first_stack, self.limits.shallow_stack_end) = (stack.clone(), stack.end - SHALLOW_STACK);
        self.set_native_limits(stack, MAX_COMPILED_STACK);
    }

    #[cold]
    fn enter_further_stack(&mut self, stack: Range<usize>) -> Box<OuterStack> {
        let outer = OuterStack {
            roomy_addresses: self.limits.roomy_addresses.clone(),
            compiled_end: self.limits.compiled_stack_end,
            shallow_end: std::mem::replace(&mut self.limits.shallow_stack_end, usize::MAX),
        };
        self.set_native_limits(stack, MAX_FURTHER_COMPILED_STACK);
        Box::new(outer)
    }

    #[cold]
    fn return_to_stack(&mut self, outer: OuterStack) {
        (self.limits.roomy_addresses, self.limits.shallow_stack_end) =
            (outer.roomy_addresses, outer.shallow_end);
        self.set_compiled_stack_end(outer.compiled_end);
    }

    /// Prepares for running on `stack`, of which compiled frames may take `compiled_bytes`.
    fn set_native_limits(&mut self, stack: Range<usize>, compiled_bytes: usize) {
        self.limits.roomy_addresses = stack.start + RESERVE..stack.end;
        self.set_compiled_stack_end(stack.end - compiled_bytes.min(stack.end - stack.start - RESERVE));
    }

    fn set_compiled_stack_end(&mut self, end: usize) {
        if self.limits.compiled_stack_end != end {
            self.limits.compiled_stack_end = end;
            self.signals.rearm(end);
        }
    }
}
