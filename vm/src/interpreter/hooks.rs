//! Debug hooks. While a coroutine has one, it runs in a second copy of the dispatch loop.

use moontide_bytecode::Instr;
use moontide_heap::object::{Frame, FrameKind, Hook, Proto, Role, Thread};
use moontide_heap::signals::Signal;
use moontide_heap::value::Value;

use super::Step;
use crate::error::{Result, Throw};
use crate::machine::Machine;

/// Why a hook is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HookEvent {
    Call,
    Return,
    Line,
    Count,
    TailCall,
}

impl HookEvent {
    /// In the order in which Lua's C API numbers them, as the variants are.
    pub const ALL: [HookEvent; 5] =
        [HookEvent::Call, HookEvent::Return, HookEvent::Line, HookEvent::Count, HookEvent::TailCall];

    /// What a hook gets as its first argument.
    pub fn name(self) -> &'static str {
        match self {
            HookEvent::Call => "call",
            HookEvent::Return => "return",
            HookEvent::Line => "line",
            HookEvent::Count => "count",
            HookEvent::TailCall => "tail call",
        }
    }
}

#[derive(Default)]
pub(crate) struct HookState {
    /// Whether the running coroutine has a hook that may be called now.
    is_live: bool,
    /// While a hook or finalizer runs, the number of frames below it.
    pub running: Option<usize>,
    /// The instruction that the newest Lua frame last ran.
    pub last_pc: usize,
    /// How many instructions have started since the last count hook.
    instructions: u32,
    /// While `instructions` stays below this, no hook is due before an instruction. Zero if one may always be.
    quiet_until: u32,
    /// The hook that is running has asked for its coroutine to yield when it returns.
    wants_preemption: bool,
    /// The next instruction has had its hooks already, before its coroutine was preempted.
    is_repeating: bool,
    /// For a call or return hook: the first value passed, counted from the frame's base, and how many.
    pub transfer: (usize, usize),
}

impl Machine {
    #[inline(always)]
    pub(crate) fn hooks_are_live(&self) -> bool {
        self.hooks.is_live
    }

    /// Counts the instruction that is about to run, if that is all that [`Machine::hook_instruction`]
    /// would do. Returns whether it has.
    #[inline(always)]
    pub(super) fn count_quietly(&mut self) -> bool {
        let count = self.hooks.instructions.wrapping_add(1);
        let is_quiet = count < self.hooks.quiet_until;
        if is_quiet {
            self.hooks.instructions = count;
        }
        is_quiet
    }

    /// Whether hooks are live, and have no interest in lines.
    #[inline(always)]
    pub(super) fn hooks_ignore_lines(&self) -> bool {
        self.hooks.quiet_until != 0
    }

    pub(crate) fn set_hook(&mut self, thread: Thread, hook: Option<Hook>) {
        thread.hook.set(hook);
        self.heap.memory.remember(thread.into());
        self.hooks.instructions = 0;
        self.update_hook_signal();
        self.heap.leave_compiled_code();
    }

    pub(super) fn update_hook_signal(&mut self) {
        self.hooks.is_live = self.thread.hook.get().is_some() && self.hooks.running.is_none();
        self.hooks.quiet_until = match self.thread.hook.get().map(|hook| hook.mask) {
            Some(mask) if self.hooks.is_live && !mask.lines && !self.hooks.is_repeating => {
                if mask.count == 0 { u32::MAX } else { mask.count }
            }
            _ => 0,
        };
        if self.hooks.is_live {
            self.signals.raise(Signal::Hook);
        } else if self.signals.take(Signal::Hook) {
            self.signals.rearm(self.limits.compiled_stack_end);
        }
    }

    /// Runs `body` with hooks off. After an error they stay off until its frames are unwound.
    pub(crate) fn without_hooks(&mut self, body: impl FnOnce(&mut Machine) -> Result<()>) -> Result<()> {
        let (outer, last_pc) = (self.hooks.running, self.hooks.last_pc);
        self.hooks.running = outer.or(Some(self.stack.frames.len()));
        self.update_hook_signal();
        body(self)?;
        (self.hooks.running, self.hooks.last_pc) = (outer, last_pc);
        self.update_hook_signal();
        Ok(())
    }

    pub(crate) fn leave_hook_if_unwound(&mut self) {
        if self.hooks.running.take_if(|below| *below >= self.stack.frames.len()).is_some() {
            self.update_hook_signal();
        }
    }

    fn call_hook(&mut self, event: HookEvent, line: Option<u32>) -> Result<()> {
        let Some(Hook { function, mask }) = self.thread.hook.get() else { return Ok(()) };
        let is_wanted = match event {
            HookEvent::Call | HookEvent::TailCall => mask.calls,
            HookEvent::Return => mask.returns,
            HookEvent::Line => mask.lines,
            HookEvent::Count => true,
        };
        if !is_wanted {
            return Ok(());
        }
        let top = self.stack.top;
        self.raise_top_past_frame();
        self.without_hooks(|vm| {
            let (slot, name) = (vm.push(Value::NIL), vm.heap.intern(event.name()));
            vm.stack.frames.push(Frame { role: Role::Hook, ..Frame::new(FrameKind::Host, slot) });
            vm.call_one(function, &[name.into(), line.map(i64::from).into()])?;
            vm.stack.frames.pop();
            Ok(())
        })?;
        self.stack.top = top;
        Ok(())
    }

    /// Reports that the newest frame takes or gives the values from `first` on.
    #[cold]
    pub(super) fn hook_transfer(&mut self, event: HookEvent, first: usize) -> Result<()> {
        self.hooks.transfer = (first - self.stack.frame().base as usize + 1, self.stack.top - first);
        self.call_hook(event, None)
    }

    #[cold]
    pub(super) fn hook_lua_call(&mut self, proto: Proto) -> Result<()> {
        let frame = *self.stack.frame();
        debug_assert!(frame.is_lua());
        self.stack.top = frame.base as usize + usize::from(proto.params);
        self.hooks.last_pc = 0;
        self.hook_transfer(
            if frame.is_tail_call { HookEvent::TailCall } else { HookEvent::Call },
            frame.base as usize,
        )
    }

    /// Called before the instruction at `pc` runs, with the frame's `pc` already past it.
    pub(super) fn hook_instruction(&mut self, proto: Proto, pc: usize) -> Result<()> {
        if std::mem::take(&mut self.hooks.is_repeating) {
            self.hooks.last_pc = pc;
            self.update_hook_signal();
            return Ok(());
        }
        self.hooks.wants_preemption = false;
        self.call_instruction_hooks(proto, pc)?;
        if self.hooks.wants_preemption { Err(self.preempt()) } else { Ok(()) }
    }

    /// Whether the newest frame is that of a hook, called from code that could yield.
    pub(crate) fn can_preempt_after_hook(&self) -> bool {
        matches!(self.stack.frames[..], [.., Frame { role: Role::Hook, .. }, _])
            && self.limits.unyieldable == 1
            && !self.resumers.is_empty()
    }

    pub(crate) fn preempt_after_hook(&mut self) {
        self.hooks.wants_preemption = true;
    }

    /// Yields nothing, from before the instruction that the newest frame is about to run.
    pub(super) fn preempt(&mut self) -> Throw {
        let height = (self.stack.top as u32).saturating_sub(self.stack.frame().base);
        self.raise_top_past_frame();
        let slot = self.push(Value::NIL);
        self.stack
            .frames
            .push(Frame { role: Role::Operation, ..Frame::new(FrameKind::Preempted { height }, slot) });
        Throw::Yield
    }

    /// Goes on after a hook's preemption.
    pub(super) fn resume_preempted(&mut self, height: u32) -> Step {
        self.hooks.is_repeating = self.hooks_are_live();
        self.update_hook_signal();
        self.end_preemption(height)
    }

    pub(super) fn end_preemption(&mut self, height: u32) -> Step {
        self.stack.frames.pop();
        self.stack.frame().jump(-1);
        self.stack.top = (self.stack.frame().base + height) as usize;
        Step::Execute
    }

    fn call_instruction_hooks(&mut self, proto: Proto, pc: usize) -> Result<()> {
        let Some(hook) = self.thread.hook.get() else { return Ok(()) };
        if !super::slow::holds_open_values(proto, pc) {
            self.stack.top = 0;
        }
        self.hooks.instructions = self.hooks.instructions.wrapping_add(1);
        if hook.mask.count != 0 && self.hooks.instructions >= hook.mask.count {
            self.hooks.instructions = 0;
            self.call_hook(HookEvent::Count, None)?;
        }
        let last_pc = std::mem::replace(&mut self.hooks.last_pc, pc);
        // A generic `for` reports its own line next, as if its test were at the bottom.
        if let Instr::Loop { offset } = proto.code[pc].instr
            && let Instr::ForInCall { .. } = proto.code[(pc + 1).wrapping_add_signed(offset as isize)].instr
        {
            return Ok(());
        }
        if pc <= last_pc || proto.line(pc) != proto.line(last_pc) {
            self.call_hook(HookEvent::Line, proto.line(pc))?;
        }
        Ok(())
    }
}
