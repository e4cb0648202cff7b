//! Starting and ending calls of every kind.

use moontide_heap::names::Event;
use moontide_heap::object::{Closure, Frame, FrameKind, HostFunction, Role};
use moontide_heap::value::Value;

use super::Step;
use super::hooks::HookEvent;
use super::limits::MAX_STACK_SLOTS;
use crate::error::{Culprit, Result};
use crate::host::{Call, Return, erased_entry};
use crate::machine::Machine;

impl Machine {
    /// Starts the call of whatever is in slot `func`, with the values above it.
    pub(super) fn begin_call(&mut self, func: usize, is_tail_call: bool) -> Result<Step> {
        if let Some(thread) = self.stack.values[func].as_thread()
            && let Some(Frame { kind: FrameKind::Resuming { .. }, .. }) = self.stack.frames.last()
        {
            return self.begin_resume(thread, func + 1);
        }
        let callee = self.resolve_callee(func)?;
        if let Some(closure) = callee.as_closure() {
            if self.can_call_compiled(closure) {
                return self.call_compiled(closure, func, is_tail_call);
            }
            self.push_lua_frame(closure, func, Frame::DELIVER, is_tail_call)?;
            return self.enter_function(closure);
        }
        let ended = self.call_host(callee.as_host().expect("the callee is a function"), func)?;
        if ended.is_call {
            return Ok(Step::Call(ended.first));
        }
        // A `Close` takes the place of the results for the end of the values that it keeps.
        self.stack.move_down(ended.first as usize, func);
        Ok(Step::Deliver(func as u32))
    }

    /// Puts `__call` handlers in front of a value until that is something to call.
    #[inline(always)]
    pub(super) fn resolve_callee(&mut self, func: usize) -> Result<Value> {
        loop {
            let callee = self.stack.values[func];
            if callee.is_function() {
                return Ok(callee);
            }
            self.insert_call_handler(func)?;
        }
    }

    #[inline(never)]
    fn insert_call_handler(&mut self, func: usize) -> Result<()> {
        let callee = self.stack.values[func];
        let handler = self.heap.metamethod(callee, Event::Call);
        if handler.is_nil() {
            return Err(self.type_error("call", callee, Culprit::Callee));
        }
        self.check_interrupt()?;
        self.ensure_stack(self.stack.top + 1)?;
        self.stack.insert(func, handler);
        Ok(())
    }

    /// Makes the slots below `end` exist, within the limit.
    #[inline(always)]
    pub(super) fn ensure_stack(&mut self, end: usize) -> Result<()> {
        if end > self.stack.values.len() { self.grow_stack(end) } else { Ok(()) }
    }

    #[cold]
    fn grow_stack(&mut self, end: usize) -> Result<()> {
        if end > self.limits.stack_slots {
            self.limits.overflows += 1;
            // Only a message handler that deals with an overflow has a higher limit.
            if self.limits.stack_slots > MAX_STACK_SLOTS {
                let message = self.heap.intern("error in error handling");
                return Err(self.throw(message));
            }
            return Err(self.runtime_error("stack overflow"));
        }
        self.stack.reserve(end + (end / 4).min(4096));
        self.count_stack(self.thread);
        Ok(())
    }

    /// Returns the frame's base.
    #[inline(always)]
    pub(super) fn push_lua_frame(
        &mut self,
        closure: Closure,
        func: usize,
        wanted: u8,
        is_tail_call: bool,
    ) -> Result<usize> {
        let (proto, top) = (closure.proto, self.stack.top);
        let (params, args) = (usize::from(proto.params), top - func - 1);
        let varargs = if proto.is_vararg { args.saturating_sub(params) } else { 0 };
        let base = if varargs == 0 { func + 1 } else { top };
        self.ensure_stack((base + usize::from(proto.registers)).max(top + 1))?;
        if varargs != 0 {
            for index in 0..params {
                self.stack.values[base + index] = std::mem::take(&mut self.stack.values[func + 1 + index]);
            }
        } else if args < params {
            self.stack.values[top..base + params].fill(Value::NIL);
        }
        let kind = FrameKind::Lua { pc: proto.code.as_ptr(), varargs: varargs as u32 };
        self.stack.frames.push(Frame { base: base as u32, wanted, is_tail_call, ..Frame::new(kind, func) });
        Ok(base)
    }

    /// Starts the newest frame, in compiled code if there is any.
    #[inline(always)]
    pub(super) fn enter_function(&mut self, closure: Closure) -> Result<Step> {
        let proto = closure.proto;
        if !self.hooks_allow_compiling() {
            self.hook_lua_call(proto)?;
        } else if proto.countdown.get() > 1 {
            proto.countdown.set(proto.countdown.get() - 1);
        } else if let Some(step) = self.try_compiled_call(closure) {
            return step;
        }
        Ok(if self.signals.any_but_hook() { Step::Poll } else { Step::Execute })
    }

    /// Runs a host function. Its frame stays only if it ends in a call or an error.
    #[inline(always)]
    pub(crate) fn call_host(&mut self, host: HostFunction, func: usize) -> Result<Return> {
        let role = host.role.get();
        self.stack.frames.push(Frame { role, ..Frame::new(FrameKind::Host, func) });
        if self.hooks_are_live() && role == Role::Call {
            self.hook_transfer(HookEvent::Call, func + 1)?;
        }
        let ended =
            Call::run(self, host, erased_entry(host.code.entry), func + 1, self.stack.top - func - 1)?;
        if !ended.is_call {
            if self.signals.any() {
                self.poll_before_return(ended.first as usize)?;
            }
            self.stack.frames.pop();
        }
        Ok(ended)
    }

    #[cold]
    fn poll_before_return(&mut self, first: usize) -> Result<()> {
        if self.signals.any_but_hook() {
            self.poll()?;
        }
        if self.hooks_are_live() && self.stack.frame().role == Role::Call {
            self.hook_transfer(HookEvent::Return, first)?;
        }
        Ok(())
    }

    /// Ends the newest frame, whose results start at `first`.
    #[inline(always)]
    pub(super) fn return_from(&mut self, first: usize) -> Result<Step> {
        if self.hooks_are_live() && self.stack.frame().role == Role::Call {
            self.hook_transfer(HookEvent::Return, first)?;
        }
        let func = self.stack.frame().func;
        self.stack.frames.pop();
        self.stack.move_down(first, func as usize);
        Ok(Step::Deliver(func))
    }

    /// Gives the newest frame the results of its call, which start at `first`.
    #[inline]
    pub(super) fn deliver(&mut self, first: usize) -> Result<Step> {
        let &mut Frame { kind, base, is_parked, .. } = self.stack.frame();
        match kind {
            FrameKind::Lua { .. } => {
                self.finish_instruction(first);
                if is_parked { self.reenter_frame() } else { Ok(Step::Execute) }
            }
            FrameKind::Compiled { .. } => unreachable!("compiled code takes its results itself"),
            FrameKind::Host | FrameKind::Resuming { .. } => self.return_from(first),
            FrameKind::Continuing { continuation, kept } => {
                self.stack.move_down(first, (base + kept) as usize);
                self.stack.frame().kind = FrameKind::Host;
                let host = self.stack.values[base as usize - 1].as_host().expect("it is below its arguments");
                let ended = Call::run(self, host, erased_entry(continuation), base as usize, kept as usize)?;
                if ended.is_call {
                    return Ok(Step::Call(ended.first));
                }
                if self.signals.any() {
                    self.poll()?;
                }
                self.return_from(ended.first as usize)
            }
            FrameKind::Preempted { height } => Ok(self.resume_preempted(height)),
            FrameKind::Protected { .. } => {
                if self.hooks_are_live() {
                    self.stack.insert(first, true.into());
                    return self.return_from(first);
                }
                // With no hook to look at the frame, all of it below the results is free.
                self.stack.values[first - 1] = true.into();
                self.return_from(first - 1)
            }
            FrameKind::Closing { has_handler, kept } => {
                self.stack.top = (base + kept) as usize;
                self.close_next(has_handler)
            }
        }
    }
}
