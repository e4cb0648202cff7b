//! The state of one virtual machine.

use std::any::{Any, TypeId};
use std::hash::BuildHasher;
use std::rc::Rc;
use std::sync::Arc;

use crate::error::Result;
use crate::gc::{Collector, Pacing};
use crate::heap::Heap;
use crate::interpreter::{HookState, Limits, Resumer};
use crate::names::Names;
use crate::object::{Closure, Interner, Stack, Status, Thread};
use crate::sampling::Sampler;
use crate::signals::Signals;
use crate::table::{Lookups, Shapes, Table};
use crate::tier::Tiering;
use crate::value::Value;
use crate::watch::Watchers;
use crate::{compiler, dump, stdlib};

/// Receives warnings while they are enabled.
pub type WarningHandler = Box<dyn FnMut(&[u8])>;

/// A Lua state. It is always boxed, because compiled code holds the addresses of its fields.
pub struct Vm {
    /// The running coroutine's stack.
    pub(crate) stack: Stack,
    pub(crate) signals: Arc<Signals>,
    pub(crate) lookups: Lookups,
    pub(crate) shapes: Shapes,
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
    pub(crate) seed: u64,
    globals: Table,
    registry: Table,
    pub(crate) type_metatables: [Option<Table>; 16],
    pub(crate) interner: Interner,
    pub(crate) watchers: Watchers,
    pub(crate) gc: Collector,
    /// A buffer for building strings, kept for its capacity.
    pub(crate) scratch: Vec<u8>,
    pub(crate) library: stdlib::State,
    states: Vec<(TypeId, Rc<dyn Any>)>,
    warning_handler: Option<WarningHandler>,
    /// What `warn("@on")` and `warn("@off")` switch.
    pub warnings_enabled: bool,
    /// Whether `debug.upvaluejoin` has given one cell to variables of different names.
    pub has_joined_upvalues: bool,
    pub names: Names,
    pub(crate) tiering: Tiering,
    pub(crate) sampler: Option<Rc<dyn Sampler>>,
    pub heap: Heap,
}

impl Vm {
    /// A VM with empty globals. `seed` fixes hashing and `math.random`; without one they differ by run.
    pub fn new(seed: Option<u64>) -> Box<Vm> {
        let seed = seed.unwrap_or_else(|| std::hash::RandomState::new().hash_one(0));
        let signals = Arc::new(Signals::default());
        let mut heap = Heap::new(Arc::clone(&signals), Pacing::FIRST_THRESHOLD);
        let mut interner = Interner::new(seed as u32);
        let main_thread = Thread::new(&mut heap, Status::Active);
        let mut vm = Box::new(Vm {
            stack: Stack::default(),
            signals,
            sampler: None,
            lookups: Lookups::new(),
            shapes: Shapes::new(),
            thread: main_thread,
            main_thread,
            resumers: Vec::new(),
            error: Value::NIL,
            rethrown: None,
            limits: Limits::default(),
            hooks: HookState::default(),
            seed,
            globals: Table::empty(&mut heap),
            registry: Table::empty(&mut heap),
            type_metatables: [None; 16],
            names: Names::new(&mut interner, &mut heap),
            interner,
            watchers: Watchers::default(),
            gc: Collector::default(),
            scratch: Vec::new(),
            library: stdlib::State::new(seed),
            states: Vec::new(),
            warning_handler: None,
            warnings_enabled: false,
            has_joined_upvalues: false,
            tiering: Tiering::default(),
            heap,
        });
        let (globals, registry) = (vm.globals, vm.registry);
        vm.to_dictionary(globals, 64).expect("the table is small");
        vm.pin(globals);
        for (key, value) in [(1, main_thread.into()), (2, globals.into())] {
            vm.set_int(registry, key, value).expect("the table is small");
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

    pub fn seed(&self) -> u64 {
        self.seed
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
            Ok(chunk) => Ok(Ok(self.instantiate(chunk, env)?)),
            Err(error) => Ok(Err(error.message)),
        }
    }

    /// What the VM itself keeps alive, apart from the running stack. Those that never change are
    /// included only if `constants`.
    pub(crate) fn roots(&self, constants: bool) -> impl Iterator<Item = Value> {
        let names = constants.then(|| self.names.all()).into_iter().flatten().map(Value::from);
        let threads = self
            .resumers
            .iter()
            .map(|resumer| resumer.thread)
            .chain([self.thread, self.main_thread])
            .map(Value::from);
        let tables =
            self.type_metatables.into_iter().flatten().chain([self.globals, self.registry]).map(Value::from);
        names.chain(threads).chain(tables).chain([self.error]).chain(self.library.default_files)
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
