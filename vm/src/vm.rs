//! The state of one virtual machine.

use std::any::{Any, TypeId};
use std::hash::BuildHasher;
use std::rc::Rc;
use std::sync::Arc;

use moontide_bytecode::{compiler, dump};
use moontide_heap::Heap;
use moontide_heap::object::{Closure, Stack, Thread};
use moontide_heap::signals::Signals;
use moontide_heap::table::Table;
use moontide_heap::value::Value;

use crate::error::Result;
use crate::interpreter::{HookState, Limits, Operations, Resumer};
use crate::sampling::Sampler;
use crate::stdlib;
use crate::tier::Tiering;

/// Receives warnings while they are enabled.
pub type WarningHandler = Box<dyn FnMut(&[u8])>;

/// A Lua state. It is always boxed, because compiled code holds the addresses of its fields.
pub struct Vm {
    /// The running coroutine's stack.
    pub(crate) stack: Stack,
    pub(crate) signals: Arc<Signals>,
    pub(crate) thread: Thread,
    pub(crate) main_thread: Thread,
    /// The coroutines that are waiting for one they resumed.
    pub(crate) resumers: Vec<Resumer>,
    /// The value of the error that is being raised.
    pub(crate) error: Value,
    /// The value and traceback of the latest error, if [`Vm::rethrow`] raised it.
    pub(crate) rethrown: Option<(Value, Vec<u8>)>,
    pub(crate) limits: Limits,
    pub(crate) hooks: HookState,
    pub(crate) operations: Operations,
    globals: Table,
    registry: Table,
    /// A buffer for building strings, kept for its capacity.
    pub(crate) scratch: Vec<u8>,
    pub(crate) library: stdlib::State,
    states: Vec<(TypeId, Rc<dyn Any>)>,
    warning_handler: Option<WarningHandler>,
    /// What `warn("@on")` and `warn("@off")` switch.
    pub warnings_enabled: bool,
    /// Whether a finalizer is running.
    pub(crate) is_finalizing: bool,
    pub(crate) tiering: Tiering,
    pub(crate) sampler: Option<Rc<dyn Sampler>>,
    pub heap: Heap,
}

impl Vm {
    /// A VM with empty globals. `seed` fixes hashing and `math.random`; without one they differ by run.
    pub fn new(seed: Option<u64>) -> Box<Vm> {
        let seed = seed.unwrap_or_else(|| std::hash::RandomState::new().hash_one(0));
        // SAFETY: this crate keeps to the rules, as its documentation says.
        #[expect(unsafe_code)]
        let mut heap = unsafe { Heap::new(seed) };
        let (signals, main_thread) = (Arc::clone(heap.signals()), heap.new_main_thread());
        let mut vm = Box::new(Vm {
            stack: Stack::default(),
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
            library: stdlib::State::new(seed),
            states: Vec::new(),
            warning_handler: None,
            warnings_enabled: false,
            is_finalizing: false,
            tiering: Tiering::default(),
            heap,
        });
        let (globals, registry) = (vm.globals, vm.registry);
        vm.heap.to_dictionary(globals, 64).expect("the table is small");
        vm.heap.make_singleton(globals);
        for (key, value) in [(1, main_thread.into()), (2, globals.into())] {
            vm.heap.set_int(registry, key, value).expect("the table is small");
        }
        vm
    }

    pub fn globals(&self) -> Table {
        self.globals
    }

    /// The table that `debug.getregistry` returns. What it holds is never collected.
    pub fn registry(&self) -> Table {
        self.registry
    }

    /// For interrupting the VM from another thread or a signal handler.
    pub fn signals(&self) -> &Arc<Signals> {
        &self.signals
    }

    /// This VM's one value of type `T`, made on first use. The collector does not look inside it.
    #[inline]
    pub fn state<T: Any + Default>(&mut self) -> Rc<T> {
        let known = self.states.iter().position(|(id, _)| *id == TypeId::of::<T>());
        let index = known.unwrap_or_else(|| {
            self.states.push((TypeId::of::<T>(), Rc::new(T::default())));
            self.states.len() - 1
        });
        Rc::clone(&self.states[index].1).downcast().expect("a state is filed under its own type")
    }

    /// Replaces the warning handler. Without one, warnings go to standard error.
    pub fn set_warning_handler(&mut self, handler: Option<WarningHandler>) {
        self.warning_handler = handler;
    }

    pub fn warn(&mut self, message: &[u8]) {
        match &mut self.warning_handler {
            _ if !self.warnings_enabled => {}
            Some(handler) => handler(message),
            None => stdlib::write_stderr(&[b"Lua warning: ", message, b"\n"].concat()),
        }
    }

    /// Compiles source text or reads a dump, as far as `mode` allows `t`ext and `b`inary. The
    /// inner error is the message for a chunk that is refused.
    pub fn load(
        &mut self,
        chunk: &[u8],
        name: &[u8],
        mode: &[u8],
        env: Value,
    ) -> Result<std::result::Result<Closure, Vec<u8>>> {
        let is_binary = dump::is_dump(chunk);
        let kind = if is_binary { "binary" } else { "text" };
        if !mode.contains(&kind.as_bytes()[0]) {
            return Ok(Err(
                [b"attempt to load a ", kind.as_bytes(), b" chunk (mode is '", mode, b"')"].concat()
            ));
        }
        let translate = if is_binary { dump::undump_within } else { compiler::compile_within };
        match self.within_allowance(|allowance| translate(chunk, name, allowance))? {
            Ok(chunk) => Ok(Ok(self.heap.instantiate(chunk, env)?)),
            Err(error) => Ok(Err(error.message)),
        }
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
            .map(Value::from);
        let tables = [self.globals, self.registry].map(Value::from);
        threads
            .chain(tables)
            .chain(self.operations.roots())
            .chain([self.error])
            .chain(self.library.default_files)
    }

    /// Closes the main coroutine's pending variables and calls all finalizers, as dropping the VM does.
    pub fn close(&mut self) {
        self.close_main_thread();
        self.finalize_all();
    }
}

impl Drop for Vm {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.close();
        }
    }
}
