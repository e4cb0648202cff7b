//! Safepoints: where running code answers its [signals](crate::Signals).

use moontide_bytecode::{Function, Instr};
use moontide_heap::signals::Signal;

use super::Step;
use crate::error::Result;
use crate::host::Vm;
use crate::machine::Machine;

impl Machine {
    /// Whether the script is being stopped. That lasts until the host lowers the signal.
    #[inline]
    pub(crate) fn is_interrupted(&self) -> bool {
        self.signals.is_raised(Signal::Interrupt) || self.signals.is_raised(Signal::Timeout)
    }

    /// Whether [`Machine::check_interrupt`] would raise an error.
    #[inline]
    pub(crate) fn should_stop(&self) -> bool {
        self.signals.any() && (self.is_interrupted() || self.signals.is_raised(Signal::Break))
    }

    /// Raises the error for an interrupt, if there is one. Long-running host functions call this.
    #[inline]
    pub(crate) fn check_interrupt(&mut self) -> Result<()> {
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

    /// The part of [`Machine::poll`] that runs no Lua code.
    pub(crate) fn poll_quietly(&mut self) -> Result<()> {
        self.sample_if_due(false);
        self.answer_host_request();
        if self.signals.is_raised(Signal::Forked) && moontide_platform::fork::restart_threads() {
            self.signals.take(Signal::Forked);
        }
        if self.signals.take(Signal::Flush) {
            self.flush_handler.inspect(|flush| flush());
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

    pub(crate) fn answer_host_request(&mut self) {
        if let Some(handler) = self.request_handler.filter(|_| self.signals.take(Signal::Host)) {
            handler(Vm::of(self));
        }
    }

    /// At the start of a function or a loop only locals are live, so no dead temporary keeps garbage.
    pub(super) fn poll_in_frame(&mut self) -> Result<Step> {
        let frame = *self.stack.frame();
        let (proto, pc) = self.stack.position(&frame).expect("a Lua frame is starting");
        self.stack.top = frame.base as usize + live_registers(proto.function(), pc);
        // Errors are attributed to the instruction before the frame's `pc`.
        self.stack.frame().jump(1);
        self.poll()?;
        if self.is_preemption_due() {
            return Err(self.preempt_task());
        }
        self.stack.frame().jump(-1);
        Ok(Step::Execute)
    }
}

/// How many registers are in use at the start of a function or of a loop's iteration.
fn live_registers(function: &Function, pc: usize) -> usize {
    let in_scope = function.locals.iter().filter(|local| (local.start..local.end).contains(&(pc as u32)));
    let implied = match pc.checked_sub(1).map(|previous| function.code[previous]) {
        Some(Instr::ForPrep { base, .. }) => usize::from(base) + 4,
        _ => function.params.into(),
    };
    in_scope.map(|local| usize::from(local.reg) + 1).fold(implied, usize::max)
}
