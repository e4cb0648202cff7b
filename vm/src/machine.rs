//! The state of one virtual machine.

use std::any::{Any, TypeId};
use std::rc::Rc;
use std::sync::Arc;

use moontide_heap::Heap;
use moontide_heap::object::{Stack, Thread};
use moontide_heap::signals::Signals;
use moontide_heap::table::Table;
use moontide_heap::value::Value;

use crate::host::{ChunkCache, Vm};
use crate::interpreter::{HookState, Limits, Operations, Resumer, Strands, Tasks};
use crate::sampling::Sampler;
use crate::tier::Tiering;
use crate::warnings::Warnings;

/// All the state of a VM. It does not move while it has a tier, whose code holds the addresses of its fields.
pub struct Machine {
    /// The running coroutine's stack.
    pub(crate) stack: Stack,
    /// The slots below this are out of the [host interface](crate::host)'s reach.
    pub(crate) floor: usize,
    pub(crate) signals: Arc<Signals>,
    pub(crate) thread: Thread,
    pub(crate) main_thread: Thread,
    /// The coroutines that are waiting for one they resumed.
    pub(crate) resumers: Vec<Resumer>,
    /// The value of the error that is being raised.
    pub(crate) error: Value,
    /// The value and traceback of the latest error, if [`Machine::rethrow`] raised it.
    pub(crate) rethrown: Option<(Value, Vec<u8>)>,
    pub(crate) limits: Limits,
    pub(crate) hooks: HookState,
    pub(crate) operations: Operations,
    pub(crate) globals: Table,
    pub(crate) registry: Table,
    /// A buffer for building strings, kept for its capacity.
    pub(crate) scratch: Vec<u8>,
    pub(crate) allows_dumps: bool,
    pub(crate) chunks: ChunkCache,
    pub(crate) flush_handler: Option<fn()>,
    pub(crate) request_handler: Option<fn(&Vm)>,
    pub(crate) states: Vec<(TypeId, Rc<dyn Any>)>,
    /// The one of those that was last asked for. At first it has a type that no state can have.
    pub(crate) last_state: (TypeId, *const ()),
    pub(crate) warnings: Warnings,
    /// Whether a finalizer is running.
    pub(crate) is_finalizing: bool,
    pub(crate) tasks: Tasks,
    pub(crate) strands: Strands,
    pub(crate) tiering: Tiering,
    pub(crate) sampler: Option<Rc<dyn Sampler>>,
    pub heap: Heap,
}

impl Machine {
    pub(crate) fn new(seed: u64) -> Machine {
        // SAFETY: this crate keeps to the rules, as its documentation says.
        #[expect(unsafe_code)]
        let mut heap = unsafe { Heap::new(seed) };
        let (signals, main_thread) = (Arc::clone(heap.signals()), heap.new_main_thread());
        let mut vm = Machine {
            stack: Stack::default(),
            floor: 0,
            signals,
            sampler: None,
            thread: main_thread,
            main_thread,
            resumers: Vec::new(),
            error: Value::NIL,
            rethrown: None,
            limits: Limits::default(),
            hooks: HookState::default(),
            operations: Operations::new(&mut heap),
            globals: heap.new_table(),
            registry: heap.new_table(),
            scratch: Vec::new(),
            allows_dumps: true,
            chunks: ChunkCache::default(),
            flush_handler: None,
            request_handler: None,
            states: Vec::new(),
            last_state: (TypeId::of::<Machine>(), std::ptr::null()),
            warnings: Warnings::default(),
            is_finalizing: false,
            tasks: Tasks::default(),
            strands: Strands::default(),
            tiering: Tiering::default(),
            heap,
        };
        let (globals, registry) = (vm.globals, vm.registry);
        vm.heap.to_dictionary(globals, 64).expect("the table is small");
        vm.heap.make_singleton(globals);
        for (key, value) in [(1, main_thread.into()), (2, globals.into())] {
            vm.heap.set_int(registry, key, value).expect("the table is small");
        }
        vm
    }

    /// For interrupting the VM from another thread or a signal handler.
    pub fn signals(&self) -> &Arc<Signals> {
        &self.signals
    }

    /// Whether a call is in progress.
    #[inline]
    pub(crate) fn is_running(&self) -> bool {
        self.thread != self.main_thread || !self.stack.frames.is_empty() || self.strands.has_any_aside()
    }

    #[inline]
    pub(crate) fn stack_of(&self, thread: Thread) -> &Stack {
        if thread == self.thread { &self.stack } else { thread.parked_stack() }
    }

    #[inline]
    pub(crate) fn stack_of_mut(&mut self, thread: Thread) -> &mut Stack {
        if thread == self.thread { &mut self.stack } else { thread.parked_stack() }
    }

    /// Brings the heap's count of a coroutine's stack up to date.
    #[inline]
    pub(crate) fn count_stack(&mut self, thread: Thread) {
        let stack = if thread == self.thread { &self.stack } else { &*thread.parked_stack() };
        self.heap.count_stack(thread, stack);
    }

    /// What the VM itself keeps alive, apart from the running stack.
    pub(crate) fn roots(&self) -> impl Iterator<Item = Value> {
        let threads = self
            .resumers
            .iter()
            .map(|resumer| resumer.thread)
            .chain([self.thread, self.main_thread])
            .chain(self.tasks.spare_threads.iter().copied())
            .map(Value::from);
        let tables = [self.globals, self.registry].map(Value::from);
        threads.chain(tables).chain(self.operations.roots()).chain(self.strands.roots()).chain([self.error])
    }

    /// Closes the main coroutine's pending variables and calls all finalizers, as dropping the VM does.
    pub(crate) fn close(&mut self) {
        self.close_main_thread();
        self.finalize_all();
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.close();
        }
    }
}
