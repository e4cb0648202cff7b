//! The interpreter: a register machine that doubles as the profiler.
//!
//! [`dispatch`] runs the common case of each instruction. All else is a [`Step`] of a trampoline
//! here, which is why no Lua call, metamethod or `pcall` uses the native stack. It also means that
//! the frames alone say how to go on, so a coroutine can be resumed, and a deoptimized function
//! finished, by delivering results to the newest frame.

mod calls;
mod catch;
mod concat;
mod coroutine;
#[expect(unsafe_code)]
mod cursor;
mod dispatch;
mod display;
mod hooks;
mod indexing;
mod limits;
mod loops;
mod members;
mod operations;
mod operators;
mod safepoints;
mod slow;
mod stack;
mod strands;
mod tasks;
mod unwind;

use moontide_heap::object::{Closure, Frame, FrameKind, Role, Status};
use moontide_heap::value::Value;

pub(crate) use coroutine::Resumer;
pub(crate) use hooks::HookState;
pub use hooks::{COUNTED_STRETCH, HookEvent};
pub(crate) use limits::Limits;
pub use loops::int_loop_limit;
pub(crate) use operations::Operations;
pub(crate) use operators::primitive_less;
pub(crate) use strands::Strands;
pub(crate) use tasks::Tasks;
pub use unwind::to_close;

use crate::error::{Result, Throw};
use crate::machine::Machine;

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
    /// `Execute`, after a switch to the coroutines that so many of the newest frames belong to.
    EnterInlined(u32),
}

/// How an operation that may need a metamethod ends.
#[derive(Clone, Copy)]
pub enum Outcome {
    Done(Value),
    /// The result is the first of a call that is laid out on the stack from this slot.
    Call(usize),
}

impl Machine {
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
                Step::EnterInlined(frames) => {
                    self.enter_inlined_coroutines(frames as usize);
                    Ok(Step::Execute)
                }
                Step::Poll => self.poll_in_frame(),
                Step::Call(func) => self.begin_call(func as usize, false),
                Step::TailCall(func) => self.begin_call(func as usize, true),
            };
        }
    }

    /// Finds who goes on after an error or a yield, unless that is below this level of [`Machine::run`].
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

    /// Calls the function in `slot` with the values above it, and leaves all its results from
    /// `slot` on. The call cannot yield.
    pub fn call(&mut self, slot: usize) -> Result<()> {
        assert!(slot < self.stack.top);
        let floor = self.stack.frames.len();
        self.run_unyieldable(
            slot,
            #[inline(always)]
            move |vm| vm.run_call(slot, floor),
        )
    }

    /// [`Machine::run`] from the call in `slot`. Compiled code that returns needs no trampoline.
    #[inline(always)]
    fn run_call(&mut self, slot: usize, floor: usize) -> Result<usize> {
        let step = match self.stack.values[slot].as_closure() {
            Some(closure) if self.can_call_compiled(closure) => self.call_compiled(closure, slot, false),
            Some(closure) => return self.interpret_call(closure, slot),
            None => Ok(Step::Call(slot as u32)),
        };
        match step {
            Ok(Step::Deliver(first)) if self.stack.frames.len() == floor => Ok(first as usize),
            step => step.or_else(|throw| self.recover(throw, floor)).and_then(|step| self.run(step, floor)),
        }
    }

    /// [`Machine::run`] from the call of `closure` in `slot`. One that simply returns needs no trampoline.
    #[inline]
    pub(crate) fn interpret_call(&mut self, closure: Closure, slot: usize) -> Result<usize> {
        let (floor, resumers) = (self.stack.frames.len(), self.resumers.len());
        self.push_lua_frame(closure, slot, Frame::DELIVER, false)?;
        let mut next = self.enter_function(closure);
        if matches!(next, Ok(Step::Execute)) && !self.hooks_are_live() && self.sampler.is_none() {
            next = self.dispatch::<false, false>();
        }
        match next {
            Ok(Step::Deliver(first))
                if self.stack.frames.len() == floor && self.resumers.len() == resumers =>
            {
                Ok(first as usize)
            }
            next => self.run_from(next, floor, resumers),
        }
    }

    /// [`Machine::call`] for the newest frame's host function, and the call may yield. If it does,
    /// the function goes on in `continuation` in place of a return from here.
    pub(crate) fn call_yielding(&mut self, slot: usize, continuation: *const ()) -> Result<()> {
        let (floor, frame) = (self.stack.frames.len(), self.stack.frame());
        frame.kind = FrameKind::Continuing { continuation, kept: slot as u32 - frame.base };
        let first = self.nested(|machine| machine.run(Step::Call(slot as u32), floor))?;
        self.stack.move_down(first, slot);
        self.stack.frame().kind = FrameKind::Host;
        Ok(())
    }

    /// Moves the results whose slot `run` returns to `slot`.
    #[inline(always)]
    fn run_unyieldable(
        &mut self,
        slot: usize,
        run: impl FnOnce(&mut Machine) -> Result<usize>,
    ) -> Result<()> {
        self.limits.unyieldable += 1;
        let first = self.nested(run);
        self.limits.unyieldable -= 1;
        if first? != slot {
            self.stack.move_down(first?, slot);
        }
        Ok(())
    }

    /// [`Machine::call`] that catches errors, also an interrupt. `handler` gets to see and replace the
    /// error before the stack is unwound. After an error the top is `slot`.
    pub(crate) fn protected_call(
        &mut self,
        slot: usize,
        handler: Option<Value>,
    ) -> std::result::Result<(), Value> {
        self.protected_call_as(Role::Host, slot, handler).map_err(|_| self.pop_result(slot))
    }
}
