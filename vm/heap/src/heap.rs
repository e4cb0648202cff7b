//! All the objects of one VM, and the tables that describe them.

use std::sync::Arc;

use crate::compiled::Uncompiled;
use crate::gc::{Collector, Pacing};
use crate::memory::Memory;
use crate::names::Names;
use crate::object::Interner;
use crate::signals::Signals;
use crate::table::{Lookups, Shapes, Table};
use crate::value::Value;
use crate::watch::Watchers;

/// Makes, changes and frees objects. It never runs Lua code, and collects only when it is told to.
pub struct Heap {
    pub(crate) lookups: Lookups,
    pub(crate) shapes: Shapes,
    pub(crate) code_epoch: u64,
    pub(crate) signals: Arc<Signals>,
    pub(crate) seed: u64,
    pub(crate) type_metatables: [Option<Table>; 16],
    pub(crate) interner: Interner,
    pub(crate) watchers: Watchers,
    pub(crate) uncompiled: Uncompiled,
    pub(crate) gc: Collector,
    /// Whether `debug.upvaluejoin` has given one cell to variables of different names.
    pub has_joined_upvalues: bool,
    pub names: Names,
    pub memory: Memory,
}

impl Heap {
    /// An empty heap, whose hashes follow from `seed`.
    ///
    /// # Safety
    ///
    /// The heap's values and handles are raw pointers, and their methods do not check them. The
    /// caller must see to it that each is used only with this heap, only while the heap exists, and
    /// after a collection only if that could reach it.
    pub unsafe fn new(seed: u64) -> Heap {
        let signals = Arc::new(Signals::default());
        let mut memory = Memory::new(Arc::clone(&signals), Pacing::FIRST_THRESHOLD);
        let mut interner = Interner::new(seed as u32);
        Heap {
            lookups: Lookups::new(),
            shapes: Shapes::new(),
            code_epoch: 0,
            signals,
            seed,
            type_metatables: [None; 16],
            names: Names::new(&mut interner, &mut memory),
            interner,
            watchers: Watchers::default(),
            uncompiled: Uncompiled::default(),
            gc: Collector::default(),
            has_joined_upvalues: false,
            memory,
        }
    }

    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// How the heap asks for a collection, and how other threads interrupt running code.
    #[inline]
    pub fn signals(&self) -> &Arc<Signals> {
        &self.signals
    }

    /// What the heap itself keeps alive.
    pub(crate) fn roots(&self) -> impl Iterator<Item = Value> {
        self.type_metatables.iter().flatten().map(|&metatable| metatable.into())
    }
}

#[cfg(test)]
impl Heap {
    pub(crate) fn for_test() -> Heap {
        // SAFETY: the tests follow the rules, or have the verifier stop them first.
        unsafe { Heap::new(0) }
    }

    /// Collects all that `values` do not reach.
    pub(crate) fn collect_keeping(&mut self, is_full: bool, values: &[Value]) {
        use crate::gc::Collection;
        self.step_keeping(if is_full { Collection::Full } else { Collection::MINOR }, values);
    }

    /// Takes a step with `values` for roots, and returns whether it has ended a cycle.
    pub(crate) fn step_keeping(&mut self, collection: crate::gc::Collection, values: &[Value]) -> bool {
        let (thread, stack) = (self.new_main_thread(), &mut Default::default());
        let literals = &Default::default;
        let mutator = crate::gc::Mutator {
            thread,
            stack,
            values,
            shapes: &[],
            compiled_frames: 0,
            has_more_roots: false,
            literals,
        };
        let marked = self.mark(collection, mutator);
        self.sweep(marked)
    }
}
