//! Debug hooks. While a coroutine has one, it runs in a second copy of the dispatch loop.
//!
//! Sandboxes run whole scripts under a hook that only counts. Once that has gone on for a while, all
//! compiled code is made anew to count its instructions too, and may then run under such a hook.

use moontide_bytecode::Instr;
use moontide_heap::object::{Frame, FrameKind, Hook, HookMask, Proto, Role, Thread};
use moontide_heap::signals::Signal;
use moontide_heap::value::Value;
use moontide_heap::watch::Watch;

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

/// Compiled code runs only while a count hook is further off than so many instructions.
pub const COUNTED_STRETCH: u32 = 32;
/// Compiled code is left for each call of the hook, so one that comes more often than this is better off without it.
const MIN_COMPILED_COUNT: u32 = 500;
/// Counting slows all compiled code down, so it starts only after so many instructions under such hooks.
const INSTRUCTIONS_BEFORE_COUNTING: u64 = 1 << 20;

#[derive(Default)]
pub(crate) struct HookState {
    /// Whether the running coroutine has a hook that may be called now.
    is_live: bool,
    /// While a hook or finalizer runs, the number of frames below it.
    pub running: Option<usize>,
    /// The instruction that the newest Lua frame last ran.
    pub last_pc: usize,
    /// How many instructions have started since the last count hook.
    instructions: u64,
    /// That number while no hook is live, for compiled code goes on counting then.
    paused_instructions: u64,
    /// While `instructions` stays below this, no hook is due before an instruction. Zero if one may always be.
    quiet_until: u64,
    /// Compiled code may run while `instructions` stays below this. Zero if it may not at all.
    compiled_until: CompiledLimit,
    /// How many instructions had started under hooks that allow compiled code, as of the last reset.
    countable_instructions: u64,
    /// Whether compiled code counts its instructions.
    is_code_counting: bool,
    /// The hook that is running has asked for its coroutine to yield when it returns.
    wants_preemption: bool,
    /// The next instruction has had its hooks already, before its coroutine was preempted.
    is_repeating: bool,
    /// For a call or return hook: the first value passed, counted from the frame's base, and how many.
    pub transfer: (usize, usize),
}

struct CompiledLimit(u64);

impl Default for CompiledLimit {
    fn default() -> CompiledLimit {
        CompiledLimit(u64::MAX)
    }
}

fn only_counts(HookMask { calls, returns, lines, count }: HookMask) -> bool {
    !(calls || returns || lines) && count >= MIN_COMPILED_COUNT
}

impl Machine {
    /// Whether there is no live hook, or one that compiled code can count for.
    #[inline(always)]
    pub(crate) fn hooks_allow_compiling(&self) -> bool {
        self.hooks.compiled_until.0 != 0
    }

    /// Whether compiled code that is entered now would get anywhere before a hook is due.
    #[inline(always)]
    pub(crate) fn hooks_are_far_off(&self) -> bool {
        self.hooks.instructions + 2 * u64::from(COUNTED_STRETCH) < self.hooks.compiled_until.0
    }

    /// If new code must count its instructions: the addresses of the counter and of its limit, both `u64`.
    pub fn hook_counter_addresses(&self) -> Option<[usize; 2]> {
        let words = [&self.hooks.instructions, &self.hooks.compiled_until.0];
        self.hooks.is_code_counting.then(|| words.map(|word| std::ptr::from_ref(word).expose_provenance()))
    }

    /// Adds the instructions that compiled code had not counted when it was left.
    pub fn add_instructions(&mut self, count: i32) {
        self.hooks.instructions = self.hooks.instructions.saturating_add_signed(count.into());
    }

    fn restart_count(&mut self) {
        let counted =
            if self.hooks.is_live { self.hooks.instructions } else { self.hooks.paused_instructions };
        if self.thread.hook.get().is_some_and(|hook| only_counts(hook.mask)) {
            self.hooks.countable_instructions = self.hooks.countable_instructions.saturating_add(counted);
        }
        (self.hooks.instructions, self.hooks.paused_instructions) = (0, 0);
    }

    /// How far the count must get before compiled code should start to count, unless it never should.
    fn count_that_starts_counting(&self, mask: HookMask) -> Option<u64> {
        (only_counts(mask) && !self.hooks.is_code_counting && self.tiering.tier.is_some())
            .then(|| INSTRUCTIONS_BEFORE_COUNTING.saturating_sub(self.hooks.countable_instructions).max(1))
    }

    #[inline(always)]
    pub(crate) fn hooks_are_live(&self) -> bool {
        self.hooks.is_live
    }

    /// Counts the instruction that is about to run, if that is all that [`Machine::hook_instruction`]
    /// would do. Returns whether it has.
    #[inline(always)]
    pub(super) fn count_quietly(&mut self) -> bool {
        let count = self.hooks.instructions + 1;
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
        self.restart_count();
        thread.hook.set(hook);
        thread.close_stack();
        self.heap.memory.remember(thread.into());
        self.update_hook_signal();
        self.heap.leave_compiled_code();
    }

    pub(super) fn update_hook_signal(&mut self) {
        let mask = self.thread.hook.get().filter(|_| self.hooks.running.is_none()).map(|hook| hook.mask);
        if std::mem::replace(&mut self.hooks.is_live, mask.is_some()) != mask.is_some() {
            std::mem::swap(&mut self.hooks.instructions, &mut self.hooks.paused_instructions);
        }
        (self.hooks.quiet_until, self.hooks.compiled_until.0) = match mask {
            None => (0, u64::MAX),
            Some(mask) if mask.lines || self.hooks.is_repeating => (0, 0),
            Some(HookMask { count: 0, .. }) => (u64::MAX, 0),
            Some(mask) if only_counts(mask) && self.hooks.is_code_counting => {
                (mask.count.into(), mask.count.into())
            }
            Some(mask) => {
                (self.count_that_starts_counting(mask).unwrap_or(u64::MAX).min(mask.count.into()), 0)
            }
        };
        if !self.hooks_allow_compiling() {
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
        self.hooks.instructions += 1;
        if self.count_that_starts_counting(hook.mask).is_some_and(|count| self.hooks.instructions >= count) {
            self.hooks.is_code_counting = true;
            self.heap.fire(Watch::Everything);
            self.update_hook_signal();
        }
        if hook.mask.count != 0 && self.hooks.instructions >= hook.mask.count.into() {
            self.restart_count();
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
