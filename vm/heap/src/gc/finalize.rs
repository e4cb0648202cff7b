//! Which objects are waiting for their `__gc`.

use super::{Collector, is_marked};
use crate::Heap;
use crate::memory::Header;
use crate::value::Value;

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

impl Heap {
    pub(crate) fn register_finalizer(&mut self, object: Value) {
        if let Some(header) = object.header()
            && !header.has(Header::FINALIZABLE)
            && !self.gc.is_closing
        {
            header.set(Header::FINALIZABLE);
            self.gc.finalizable.push(object);
        }
    }

    /// The next object whose `__gc` is due.
    pub fn next_to_finalize(&mut self) -> Option<Value> {
        let object = self.gc.pending.pop_front()?;
        object.header().inspect(|header| header.clear(Header::FINALIZABLE));
        Some(object)
    }

    /// Makes every `__gc` due, whether or not its object is dead, and registers no more.
    pub fn finalize_everything(&mut self) {
        self.gc.pending.extend(self.gc.finalizable.drain(..).rev());
        (self.gc.old_finalizable, self.gc.is_closing) = (0, true);
    }
}
