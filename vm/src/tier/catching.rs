//! Errors that compiled code catches itself.
//!
//! A `pcall` that has been inlined may have a *landing pad*: each call under it tests for
//! [`Packed::THROWN`], and then goes on as the `pcall` would after an error. The native frames in
//! between pass that result on, and no frame is saved.

use moontide_heap::object::{Frame, FrameKind, Role};
use moontide_heap::value::Value;

use super::{CallAddress, Packed, Resume};
use crate::error::Throw;
use crate::interpreter::to_close;
use crate::machine::Machine;

/// A protected call that has been inlined.
#[derive(Clone, Copy)]
pub enum Protection {
    /// It has a landing pad, and this message handler if it is an `xpcall`.
    Lands { handler: Option<Value> },
    /// Only the interpreter can catch an error for it.
    Exits,
}

/// What the calls of a segment do about an error.
enum Search {
    Lands {
        handler: Option<Value>,
    },
    /// This protected call has no landing pad.
    Exits(CallAddress),
    /// A variable has to be closed before any call catches it.
    MustClose,
    Passes,
}

impl Machine {
    /// Raises an error, or a yield, in the newest native frame of a segment.
    #[cold]
    pub(super) fn throw_into(&mut self, segment: usize, throw: Throw) -> Packed {
        if throw == Throw::Yield {
            self.report_unwinding_yield(segment);
        }
        let is_ordinary = throw == Throw::Error && !self.is_interrupted() && !self.must_collect_after_error();
        if is_ordinary && !self.must_leave(segment) {
            match self.search_segment(segment) {
                Search::Lands { handler } if self.has_nothing_to_close_above(segment) => {
                    return self.land(segment, handler);
                }
                Search::Exits(call) => self.shared_tier().could_not_catch(self, call),
                // Nobody will look at these frames again, so they need not be decoded.
                Search::Passes if self.is_called_by_pcall(segment) => {
                    self.tiering.segments[segment].saved = Some(self.new_saved_frames());
                }
                Search::Lands { .. } | Search::MustClose | Search::Passes => {}
            }
        }
        self.unwind(segment, Resume::Throw(throw))
    }

    fn search_segment(&self, segment: usize) -> Search {
        let mut next = self.locate_call(segment, 0);
        while let Ok(address) = next {
            let call = self.tier().describe_call(address);
            match call.protection {
                Some(Protection::Lands { handler }) => return Search::Lands { handler },
                Some(Protection::Exits) => return Search::Exits(address),
                None => {}
            }
            if let Some((proto, next)) = call.position {
                let closables = proto.function().closables.iter();
                let mut in_scope = closables.filter(|it| (it.start..it.end).contains(&(next as u32 - 1)));
                let value = |reg| self.tier().read_register(address, reg);
                if in_scope.any(|it| value(it.reg).is_none_or(|value| to_close(value).is_some())) {
                    return Search::MustClose;
                }
            }
            next = self.tier().locate_call(address.record, address.depth + 1);
        }
        Search::Passes
    }

    /// Whether a script's `pcall`, which has no message handler, waits for the segment.
    fn is_called_by_pcall(&self, segment: usize) -> bool {
        matches!(
            self.stack.frames[..self.tiering.segments[segment].depth],
            [.., Frame { kind: FrameKind::Protected { has_handler: false }, role: Role::Call, .. }]
        )
    }

    /// Whether the calls that the segment has made through the VM, and that the error has ended, can be dropped.
    fn has_nothing_to_close_above(&mut self, segment: usize) -> bool {
        let above = self.tiering.segments[segment].depth + 1;
        self.expand_segments(above);
        self.pending_closables(above).is_empty()
    }

    /// Ends the error, and has the native frames return to the landing pad.
    fn land(&mut self, segment: usize, handler: Option<Value>) -> Packed {
        let error = match handler {
            Some(handler) => self.call_message_handler(handler),
            None => self.take_error(Throw::Error),
        };
        // The handler may have done anything.
        if handler.is_some()
            && (self.must_leave(segment)
                || self.is_interrupted()
                || !self.has_nothing_to_close_above(segment))
        {
            let frames = &mut self.save_segment(segment).frames;
            let catcher = frames.iter_mut().rfind(|frame| frame.catches_errors());
            catcher.expect("the search found it").kind = FrameKind::Protected { has_handler: false };
            let throw = self.throw(error);
            return self.unwind(segment, Resume::Throw(throw));
        }
        self.stack.frames.truncate(self.tiering.segments[segment].depth + 1);
        self.leave_hook_if_unwound();
        self.set_operands(&[error]);
        Packed::THROWN
    }
}
