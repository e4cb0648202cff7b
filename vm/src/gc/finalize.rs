//! Calling `__gc`.

use super::{Collector, is_marked};
use crate::error::{Result, Throw};
use crate::heap::Header;
use crate::names::Event;
use crate::object::Role;
use crate::signals::Signal;
use crate::value::Value;
use crate::vm::Vm;

impl Collector {
    /// The objects whose `__gc` is now due, in the order of calling: the last to get one comes first.
    pub(super) fn take_unmarked_finalizable(&mut self) -> Vec<Value> {
        let mut dead: Vec<Value> =
            self.finalizable.extract_if(self.old_finalizable.., |object| !is_marked(*object)).collect();
        dead.reverse();
        self.old_finalizable = self.finalizable.len();
        dead
    }
}

impl Vm {
    pub(crate) fn register_finalizer(&mut self, object: Value) {
        if let Some(header) = object.header()
            && !header.has(Header::FINALIZABLE)
            && !self.gc.is_closing
        {
            header.set(Header::FINALIZABLE);
            self.gc.finalizable.push(object);
        }
    }

    /// Collects garbage now, in full or only among new objects, and calls the finalizers.
    pub fn collect_garbage(&mut self, full: bool) -> Result<()> {
        self.collect(full);
        self.call_finalizers()
    }

    /// Whether a finalizer is running, during which scripts may not control the collector.
    pub(crate) fn is_finalizing(&self) -> bool {
        self.gc.is_finalizing
    }

    /// Errors in finalizers become warnings, unless the script has been interrupted.
    pub(crate) fn call_finalizers(&mut self) -> Result<()> {
        self.signals.take(Signal::Finalize);
        if std::mem::replace(&mut self.gc.is_finalizing, true) {
            return Ok(());
        }
        let outcome = self.without_hooks(Vm::call_pending_finalizers);
        self.gc.is_finalizing = false;
        outcome
    }

    fn call_pending_finalizers(&mut self) -> Result<()> {
        while let Some(object) = self.gc.pending.pop_front() {
            object.header().inspect(|header| header.clear(Header::FINALIZABLE));
            let finalizer = self.metamethod(object, Event::Gc);
            if finalizer.is_nil() {
                continue;
            }
            let slot = self.push_all(&[finalizer, object]);
            let outcome = self.protected_call_as(Role::Finalizer, slot, None);
            self.stack.top = slot;
            if self.is_interrupted() {
                return Err(Throw::Error);
            }
            if let Err(error) = outcome {
                let message =
                    error.as_str().map_or(&b"error object is not a string"[..], |message| message.as_bytes());
                self.warn(&[b"error in __gc (", message, b")"].concat());
            }
        }
        Ok(())
    }

    /// Calls every finalizer, whether or not its object is dead, as the VM is about to be dropped.
    pub(crate) fn finalize_all(&mut self) {
        self.gc.pending.extend(self.gc.finalizable.drain(..).rev());
        self.gc.old_finalizable = 0;
        (self.gc.is_finalizing, self.gc.is_closing) = (false, true);
        // An interrupt only cuts this short.
        let _ = self.call_finalizers();
    }
}
