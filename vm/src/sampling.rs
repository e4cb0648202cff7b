//! The hook for a sampling profiler.
//!
//! A timer raises [`Signal::Sample`]. While a sampler is attached, the interpreter answers that
//! after every instruction. Host functions and the collector answer when they end, and compiled
//! code at its next safepoint.

use std::ops::ControlFlow;
use std::rc::Rc;

use moontide_heap::object::Role;
use moontide_heap::signals::Signal;

use crate::frames::FrameView;
use crate::machine::Machine;

/// The most stack frames that a sample looks at, so that deep recursion does not slow sampling down.
const MAX_SAMPLED_FRAMES: usize = 256;

/// Is shown where the script is whenever [`Signal::Sample`] has been raised.
pub trait Sampler {
    /// `frames` are those of the running coroutine and of its resumers, newest first.
    fn sample(&self, vm: &mut Machine, frames: &[FrameView], was_collecting: bool);
}

impl Machine {
    /// Attaches a sampler. It takes effect when the interpreter is next entered.
    pub fn attach_sampler(&mut self, sampler: Rc<dyn Sampler>) {
        self.sampler = Some(sampler);
    }

    /// Takes a sample if one is due. The newest frame's `pc` must be past the instruction to blame.
    #[cold]
    pub(crate) fn sample_if_due(&mut self, was_collecting: bool) {
        let is_due = self.signals.take(Signal::Sample);
        let Some(sampler) = self.sampler.clone().filter(|_| is_due) else { return };
        let mut frames = Vec::new();
        let mut threads =
            [self.thread].into_iter().chain(self.resumers.iter().rev().map(|resumer| resumer.thread));
        let _ = threads.try_for_each(|thread| {
            self.walk_frames(thread, |frame| {
                frames.extend((frame.role == Role::Call).then_some(frame));
                if frames.len() < MAX_SAMPLED_FRAMES {
                    ControlFlow::Continue(())
                } else {
                    ControlFlow::Break(())
                }
            })
        });
        sampler.sample(self, &frames, was_collecting);
        self.signals.rearm(self.limits.compiled_stack_end);
    }
}
