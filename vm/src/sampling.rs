//! The hook for a sampling profiler. Unlike `debug`, it looks at the stack without making compiled code leave.
//!
//! A timer raises [`Signal::Sample`]. While a sampler is attached, the interpreter answers that
//! after every instruction. Host functions and the collector answer when they end, and compiled
//! code at its next safepoint.

use std::rc::Rc;

use moontide_heap::object::{Frame, FrameKind, HostFunction, Proto, Role, Stack};
use moontide_heap::signals::Signal;

use crate::vm::Vm;

/// The most stack frames that a sample looks at, so that deep recursion does not slow sampling down.
pub const MAX_SAMPLED_FRAMES: usize = 256;

/// Is shown where the script is whenever [`Signal::Sample`] has been raised.
pub trait Sampler {
    /// `frames` are those of the running coroutine and of its resumers, newest first.
    fn sample(&self, vm: &mut Vm, frames: &[SampledFrame], was_collecting: bool);
}

/// An active call, or a run of them.
#[derive(Clone, Copy)]
pub enum SampledFrame {
    /// An interpreted function, at this instruction.
    Lua(Proto, usize),
    Host(HostFunction),
    /// Compiled frames, the newest of which has this frame record. Zero if there are none.
    Compiled(usize),
}

impl Vm {
    /// Attaches a sampler. It takes effect when the interpreter is next entered.
    pub fn attach_sampler(&mut self, sampler: Rc<dyn Sampler>) {
        self.sampler = Some(sampler);
    }

    /// Takes a sample if one is due. The newest frame's `pc` must be past the instruction to blame.
    #[cold]
    pub(crate) fn sample_if_due(&mut self, was_collecting: bool) {
        let is_due = self.signals.take(Signal::Sample);
        let Some(sampler) = self.sampler.clone().filter(|_| is_due) else { return };
        let resumers = self.resumers.iter().rev().map(|resumer| &*resumer.thread.parked_stack());
        let mut frames = Vec::new();
        for stack in [&self.stack].into_iter().chain(resumers) {
            for frame in stack.frames.iter().rev().take(MAX_SAMPLED_FRAMES.saturating_sub(frames.len())) {
                if frame.kind != FrameKind::Compiled {
                    frames.extend(describe(stack, frame));
                } else if let Some(saved) = self.saved_frames(frame) {
                    let newest = saved.frames.iter().rev().take(MAX_SAMPLED_FRAMES);
                    frames.extend(newest.filter_map(|frame| describe(saved, frame)));
                } else {
                    frames.push(SampledFrame::Compiled(self.newest_record(frame)));
                }
            }
        }
        sampler.sample(self, &frames, was_collecting);
        self.signals.rearm(self.limits.compiled_stack_end);
    }
}

fn describe(stack: &Stack, frame: &Frame) -> Option<SampledFrame> {
    if frame.kind == FrameKind::Lua {
        let proto = stack.closure(frame).proto;
        return Some(SampledFrame::Lua(proto, proto.pc_of(frame.pc).saturating_sub(1)));
    }
    (frame.role == Role::Call).then(|| stack.values[frame.func as usize].as_host())?.map(SampledFrame::Host)
}
