//! The interpreter: a register machine that doubles as the profiler.
//!
//! [`dispatch`] runs the common case of each instruction. All else is a [`Step`] of a trampoline
//! here, which is why no Lua call, metamethod or `pcall` uses the native stack. It also means that
//! the frames alone say how to go on, so a coroutine can be resumed, and a deoptimized function
//! finished, by delivering results to the newest frame.

mod calls;
mod concat;
mod coroutine;
mod cursor;
mod dispatch;
mod hooks;
mod indexing;
mod loops;
mod operators;
mod slow;
mod unwind;

pub(crate) use calls::Continuation;
pub(crate) use coroutine::Resumer;
pub(crate) use hooks::HookState;
pub use hooks::{Hook, HookMask};
pub use loops::int_loop_limit;
pub(crate) use operators::primitive_less;
pub use unwind::to_close;

use crate::error::{Result, Throw};
use crate::object::{Role, Status};
use crate::os;
use crate::signals::Signal;
use crate::value::Value;
use crate::vm::Vm;

/// What the trampoline does next.
#[derive(Clone, Copy)]
pub(crate) enum Step {
    /// Run the newest frame, which is a Lua one, from its `pc`.
    Execute,
    /// `Execute`, at the start of a function or loop, after dealing with signals.
    Poll,
    /// Call the function in this slot with the values above it.
    Call(u32),
    /// `Call`, on behalf of a frame that is gone.
    TailCall(u32),
    /// Give the values from this slot on to the newest frame, as the results of its call.
    Deliver(u32),
}

/// How an operation that may need a metamethod ends.
#[derive(Clone, Copy)]
pub enum Outcome {
    Done(Value),
    /// The result is the first of a call that is laid out on the stack from this slot.
    Call(usize),
}

const MAX_STACK_SLOTS: usize = 1_000_000;
/// How deep Rust code and Lua code may call each other, resumes included.
const MAX_NATIVE_CALLS: u32 = 200;
/// The native stack that one more such call may use, the compiler's recursion included.
const NATIVE_CALL_RESERVE: usize = 192 << 10;
/// Compiled frames leave this much of the native stack to those calls.
const COMPILED_RESERVE: usize = 768 << 10;
/// And they take no more than this, which keeps deep recursion within the Lua stack's limit.
const MAX_COMPILED_STACK: usize = 4 << 20;

pub(crate) struct Limits {
    pub stack_slots: usize,
    native_calls: u32,
    /// Native calls since the running coroutine was resumed. It can yield only if there are none.
    unyieldable: u32,
    native_stack_end: usize,
    pub compiled_stack_end: usize,
    /// Below this native address, compiled code is taken to be in a deep recursion.
    pub shallow_stack_end: usize,
    /// While an error unwinds: no frame from here on catches it.
    searched_frames: usize,
    /// How often a stack has overflowed.
    overflows: usize,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits {
            stack_slots: MAX_STACK_SLOTS,
            native_calls: 0,
            unyieldable: 1,
            native_stack_end: 0,
            compiled_stack_end: 0,
            shallow_stack_end: 0,
            searched_frames: usize::MAX,
            overflows: 0,
        }
    }
}

impl Vm {
    /// Takes steps until only `floor` frames are left and results are delivered, which are then on
    /// top of the stack from the slot returned. An error or a yield leaves its frames in place.
    #[inline]
    pub(crate) fn run(&mut self, step: Step, floor: usize) -> Result<usize> {
        self.run_from(Ok(step), floor, self.resumers.len())
    }

    /// `floor` counts frames of the coroutine that has so many `resumers`. Those that it resumes
    /// run here too, down to their last frame.
    #[inline]
    fn run_from(&mut self, mut next: Result<Step>, floor: usize, resumers: usize) -> Result<usize> {
        loop {
            let step = next.or_else(|throw| self.unwind_coroutines(throw, floor, resumers))?;
            next = match step {
                Step::Deliver(first)
                    if self.stack.frames.len() == floor && self.resumers.len() == resumers =>
                {
                    return Ok(first as usize);
                }
                Step::Deliver(first) if self.stack.frames.is_empty() => {
                    self.end_resume(Status::Finished, first as usize)
                }
                Step::Deliver(first) => self.deliver(first as usize),
                Step::Execute if self.hooks_are_live() => self.dispatch::<true, false>(),
                Step::Execute if self.sampler.is_some() => self.dispatch::<false, true>(),
                Step::Execute => self.dispatch::<false, false>(),
                Step::Poll => self.poll_in_frame(),
                Step::Call(func) => self.begin_call(func as usize, false),
                Step::TailCall(func) => self.begin_call(func as usize, true),
            };
        }
    }

    /// Finds who goes on after an error or a yield, unless that is below this level of [`Vm::run`].
    #[inline(never)]
    fn unwind_coroutines(&mut self, mut throw: Throw, floor: usize, resumers: usize) -> Result<Step> {
        loop {
            let is_own = self.resumers.len() == resumers;
            let caught = if throw == Throw::Yield {
                Err(throw)
            } else {
                self.recover(throw, if is_own { floor } else { 0 })
            };
            match caught {
                Err(uncaught) if !is_own => match self.stop_coroutine(uncaught) {
                    Ok(step) => return Ok(step),
                    Err(raised) => throw = raised,
                },
                caught => return caught,
            }
        }
    }

    /// Runs `body` as one more level of native recursion.
    #[inline(always)]
    fn nested<T>(&mut self, body: impl FnOnce(&mut Vm) -> Result<T>) -> Result<T> {
        let here = os::stack_pointer();
        if self.limits.native_calls == 0 {
            self.measure_native_stack(here);
        }
        if self.limits.native_calls >= MAX_NATIVE_CALLS
            || here < self.limits.native_stack_end + NATIVE_CALL_RESERVE
        {
            return Err(self.runtime_error("C stack overflow"));
        }
        self.limits.native_calls += 1;
        let outcome = body(self);
        self.limits.native_calls -= 1;
        outcome
    }

    #[inline]
    fn measure_native_stack(&mut self, here: usize) {
        const SHALLOW: usize = 32 << 10;
        self.limits.shallow_stack_end = here.saturating_sub(SHALLOW);
        let end = os::stack_end();
        let compiled_end = (end + COMPILED_RESERVE).max(here.saturating_sub(MAX_COMPILED_STACK) & !0xffff);
        if (end, compiled_end) != (self.limits.native_stack_end, self.limits.compiled_stack_end) {
            (self.limits.native_stack_end, self.limits.compiled_stack_end) = (end, compiled_end);
            self.signals.rearm(compiled_end);
        }
    }

    /// Calls the function in `slot` with the values above it, and leaves all its results from
    /// `slot` on. The call cannot yield.
    pub fn call(&mut self, slot: usize) -> Result<()> {
        assert!(slot < self.stack.top);
        let floor = self.stack.frames.len();
        self.run_unyieldable(slot, |vm| {
            // Compiled code that returns needs no trampoline.
            let step = match vm.stack.values[slot].as_closure() {
                Some(closure) if vm.can_call_compiled(closure) => vm.call_compiled(closure, slot, false),
                _ => Ok(Step::Call(slot as u32)),
            };
            match step {
                Ok(Step::Deliver(first)) if vm.stack.frames.len() == floor => Ok(first as usize),
                step => step.or_else(|throw| vm.recover(throw, floor)).and_then(|step| vm.run(step, floor)),
            }
        })
    }

    /// Moves the results whose slot `run` returns to `slot`.
    #[inline(always)]
    fn run_unyieldable(&mut self, slot: usize, run: impl FnOnce(&mut Vm) -> Result<usize>) -> Result<()> {
        self.limits.unyieldable += 1;
        let first = self.nested(run);
        self.limits.unyieldable -= 1;
        if first? != slot {
            self.stack.move_down(first?, slot);
        }
        Ok(())
    }

    /// [`Vm::call`] that catches errors, also an interrupt. `handler` gets to see and replace the
    /// error before the stack is unwound. After an error the top is `slot`.
    pub fn protected_call(&mut self, slot: usize, handler: Option<Value>) -> std::result::Result<(), Value> {
        self.protected_call_as(Role::Host, slot, handler)
    }

    /// Completes an operation for Rust code, which cannot yield.
    #[inline(always)]
    fn complete(&mut self, outcome: Outcome) -> Result<Value> {
        match outcome {
            Outcome::Done(value) => Ok(value),
            Outcome::Call(slot) => self.call(slot).map(|()| self.pop_result(slot)),
        }
    }

    /// Whether the script is being stopped. That lasts until [`Vm::clear_interrupt`].
    #[inline]
    pub fn is_interrupted(&self) -> bool {
        self.signals.is_raised(Signal::Interrupt) || self.signals.is_raised(Signal::Timeout)
    }

    /// Whether [`Vm::check_interrupt`] would raise an error.
    #[inline]
    pub fn should_stop(&self) -> bool {
        self.signals.any() && (self.is_interrupted() || self.signals.is_raised(Signal::Break))
    }

    /// Lets the VM run again after an interrupt.
    pub fn clear_interrupt(&mut self) {
        self.signals.take(Signal::Interrupt);
        self.signals.take(Signal::Timeout);
    }

    /// Raises the error for an interrupt, if there is one. Long-running host functions call this.
    #[inline]
    pub fn check_interrupt(&mut self) -> Result<()> {
        if !self.should_stop() {
            return Ok(());
        }
        self.signals.take(Signal::Break);
        let message = if self.signals.is_raised(Signal::Timeout) { "timed out" } else { "interrupted!" };
        let level = usize::from(self.running_instruction().is_none());
        Err(self.error_at(level, message))
    }

    /// A safepoint: deals with all signals. Every value in use must be below the stack's top.
    #[cold]
    pub(crate) fn poll(&mut self) -> Result<()> {
        self.check_interrupt()?;
        self.poll_quietly()?;
        if self.signals.is_raised(Signal::Finalize) {
            self.call_finalizers()?;
            self.signals.rearm(self.limits.compiled_stack_end);
        }
        Ok(())
    }

    /// The part of [`Vm::poll`] that runs no Lua code.
    pub(crate) fn poll_quietly(&mut self) -> Result<()> {
        self.sample_if_due(false);
        if self.signals.take(Signal::Flush) {
            self.library.flush_stdout();
        }
        if self.signals.take(Signal::Tier)
            && let Some(tier) = self.tiering.tier.clone()
        {
            tier.signalled(self);
        }
        if self.signals.is_raised(Signal::Collect) || self.signals.is_raised(Signal::CollectAll) {
            self.collect_as_due()?;
        }
        self.signals.rearm(self.limits.compiled_stack_end);
        Ok(())
    }

    /// At the start of a function or a loop only locals are live, so no dead temporary keeps garbage.
    fn poll_in_frame(&mut self) -> Result<Step> {
        let frame = *self.stack.frame();
        let proto = self.stack.closure(&frame).proto;
        let pc = proto.pc_of(frame.pc);
        self.stack.top = frame.base as usize + loops::live_registers(proto.function(), pc);
        // Errors are attributed to the instruction before the frame's `pc`.
        self.stack.frame().pc = frame.pc.wrapping_add(1);
        self.poll()?;
        self.stack.frame().pc = frame.pc;
        Ok(Step::Execute)
    }
}
