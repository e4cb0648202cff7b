//! The virtual machine, and making objects in it.

use std::fmt;

use moontide_stdlib as stdlib;
use moontide_vm::{Vm, WarningHandler};

use crate::builder::Builder;
use crate::convert::{FromLuaMulti, IntoLua, IntoLuaMulti, Writing};
use crate::error::Result;
use crate::handles::{Function, LuaString, Root, Table, Thread};
use crate::panics::{Contained, contain};
use crate::sharing::{Shared, State};
use crate::threading::{Counted, MaybeSend};

/// A Lua virtual machine. Its clones stand for the same one.
///
/// Dropping the last clone calls all finalizers and frees all that the VM holds, closures and userdata
/// included. Handles do not keep it alive: after that, they give
/// [`ErrorKind::Closed`](crate::ErrorKind::Closed). A closure that captures a clone of its own VM does
/// keep it alive, for ever, so capture a [`WeakLua`].
///
/// ```
/// let lua = moontide::Lua::new();
/// lua.clone().globals().set("n", 6)?;
/// assert_eq!(lua.load("n * 7").eval::<i64>()?, 42);
/// # Ok::<(), moontide::Error>(())
/// ```
///
/// # Panics
///
/// The methods that return no `Result` panic where the others would give
/// [`ErrorKind::Busy`](crate::ErrorKind::Busy).
pub struct Lua {
    pub(crate) shared: Counted<Shared>,
    /// Whether this holds a lease on the VM. Handles and callbacks hold views, which do not.
    is_owner: bool,
}

impl Lua {
    /// A VM with the JIT on and [`StdLib::SAFE`](crate::StdLib::SAFE): its scripts have no access to
    /// files, processes, `debug` or binary chunks.
    pub fn new() -> Lua {
        Lua::builder().build().expect("the default libraries make only small allocations")
    }

    /// Starts from the settings of [`Lua::new`].
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// A reference to this VM that does not keep it alive.
    pub fn weak(&self) -> WeakLua {
        WeakLua(self.view())
    }

    pub(crate) fn empty(seed: Option<u64>) -> Lua {
        Lua { shared: Counted::new(Shared::new(State::new(seed))), is_owner: true }
    }

    #[inline]
    pub(crate) fn view(&self) -> Lua {
        Lua { shared: Counted::clone(&self.shared), is_owner: false }
    }

    /// Makes a view keep the VM alive, unless that is being freed.
    #[cfg(feature = "async")]
    #[inline]
    pub(crate) fn become_owner(&mut self) {
        self.is_owner = self.is_owner || self.state().retain().is_ok();
    }

    /// For what runs neither Lua code nor host code, and cannot raise an error.
    #[inline(always)]
    pub(crate) fn with_vm<T>(&self, body: impl FnOnce(&mut Vm) -> T) -> Result<T> {
        self.state().with_vm(body)
    }

    /// For `moontide-capi`, which adds to the VM what this crate leaves out.
    #[doc(hidden)]
    pub fn extend(&self, add: fn(&mut Vm) -> moontide_vm::Result<()>) -> Result<()> {
        self.operate((), |vm, slot| add(vm).map(|()| slot))
    }

    /// For the methods that return no `Result`. `body` may drop values of the host.
    pub(crate) fn expect_vm<T>(&self, body: impl FnOnce(&mut Vm) -> T) -> T {
        // There is none to be had only while the VM is being freed, which cannot begin again.
        let _lease = self.lease();
        self.with_vm(body).unwrap_or_else(|error| panic!("{error}"))
    }

    /// The table of global variables.
    pub fn globals(&self) -> Table {
        Table(self.expect_vm(|vm| Root::new(self, vm, vm.globals())))
    }

    /// Makes `globals` the environment of the chunks that are loaded from now on.
    pub fn set_globals(&self, globals: Table) -> Result<()> {
        self.operate(globals, |vm, slot| vm.set_globals(vm.slot(slot)).map(|()| slot))
    }

    /// An empty table.
    pub fn create_table(&self) -> Result<Table> {
        self.make(|vm| Ok(vm.new_table().into()))
    }

    /// An empty table with room for a list of so many `items`, or else for so many `fields`.
    pub fn create_table_with_capacity(&self, items: usize, fields: usize) -> Result<Table> {
        self.make(|vm| Ok(vm.new_table_for(items, fields)?.into()))
    }

    /// A table of these keys and values. As in a constructor, a nil value makes no entry.
    pub fn create_table_from<K: IntoLua, V: IntoLua>(
        &self,
        entries: impl IntoIterator<Item = (K, V)>,
    ) -> Result<Table> {
        let table = self.create_table()?;
        self.fill(table, entries)
    }

    /// A table with these values at 1, 2 and so on.
    pub fn create_sequence_from<V: IntoLua>(&self, values: impl IntoIterator<Item = V>) -> Result<Table> {
        let values = values.into_iter();
        let expected = values.size_hint().0;
        let table: Table = self.make(|vm| Ok(vm.new_array(expected)?.into()))?;
        self.fill(table, (1i64..).zip(values))
    }

    fn fill(
        &self,
        table: Table,
        entries: impl IntoIterator<Item = (impl IntoLua, impl IntoLua)>,
    ) -> Result<Table> {
        Writing::run(self, |writing| {
            for (key, value) in entries {
                table.raw_set(key, value)?;
                writing.count()?;
            }
            Ok(table)
        })
    }

    /// A string with a copy of any bytes.
    pub fn create_string(&self, bytes: impl AsRef<[u8]>) -> Result<LuaString> {
        let bytes = bytes.as_ref();
        self.make(|vm| Ok(vm.new_string(bytes)?.into()))
    }

    /// A coroutine that will run `function`.
    pub fn create_thread(&self, function: Function) -> Result<Thread> {
        self.operate(function, |vm, slot| {
            let thread = vm.new_thread(vm.slot(slot));
            Ok(vm.push(thread))
        })
    }

    /// [`Function::call`] for any value, which Lua calls by way of its `__call`.
    #[inline]
    pub fn call<R: FromLuaMulti>(&self, callee: impl IntoLua, args: impl IntoLuaMulti) -> Result<R> {
        self.operate((callee, args), |vm, slot| vm.call(slot).map(|()| slot))
    }

    /// What Lua's `tostring` gives, whatever a script has done to that global.
    pub fn tostring(&self, value: impl IntoLua) -> Result<LuaString> {
        self.operate(value, |vm, slot| vm.to_display(slot).map(|(vm, text)| vm.push(text)))
    }

    /// Switches warnings, as `warn("@on")` and `warn("@off")` do. They start off.
    pub fn enable_warnings(&self, are_enabled: bool) {
        self.expect_vm(|vm| vm.enable_warnings(are_enabled));
    }

    /// Emits a piece of a warning, as `warn` does. If it `continues`, the next piece belongs to it too.
    pub fn warning(&self, message: impl AsRef<str>, continues: bool) {
        let message = message.as_ref();
        self.expect_vm(|vm| vm.warn(message.as_bytes(), continues));
    }

    /// Switches warnings on, and sends them to `handler` instead of standard error. The handler
    /// cannot use the VM.
    pub fn set_warning_handler(&self, handler: impl Fn(&[u8]) + MaybeSend + 'static) {
        let handler = Contained::from(handler);
        let contained = move |message: &[u8]| {
            // A warning cannot fail, so the panic hook is all that reports a panic.
            let _ = contain(|| {
                handler(message);
                Ok(())
            });
        };
        self.expect_vm(|vm| vm.set_warning_handler(Some(WarningHandler::Messages(Box::new(contained)))));
        self.enable_warnings(true);
    }

    /// Has `handler` run when a script calls `os.exit`, just before the process ends.
    pub fn set_exit_handler(&self, handler: impl FnOnce(&Lua) + MaybeSend + 'static) {
        let (lua, mut handler) = (self.view(), Contained::from(handler));
        let contained = move |vm: &mut Vm| {
            let run = || Ok(handler.take().map(|handler| handler(&lua)));
            // The process ends whether or not the handler panics.
            let _ = lua.state().lend(vm, || contain(run));
        };
        self.expect_vm(|vm| stdlib::set_exit_handler(vm, Box::new(contained)));
    }

    /// Calls all finalizers as dropping the VM does, but leaves its memory to be freed then. A
    /// process that is about to end can call this and forget the VM, which is faster.
    pub fn finalize(&self) -> Result<()> {
        self.operate((), |vm, slot| {
            if vm.is_running() {
                return Err(vm.runtime_error("cannot finalize a running VM"));
            }
            vm.close();
            stdlib::flush_output(vm);
            Ok(slot)
        })
    }

    /// Writes out what the `io` library has buffered. Dropping the VM does so too.
    pub fn flush_output(&self) {
        self.expect_vm(|vm| stdlib::flush_output(vm));
    }
}

impl Default for Lua {
    fn default() -> Lua {
        Lua::new()
    }
}

impl Clone for Lua {
    #[inline]
    fn clone(&self) -> Lua {
        // No lease is to be had while the VM is being freed.
        Lua { is_owner: self.state().retain().is_ok(), shared: Counted::clone(&self.shared) }
    }
}

impl Drop for Lua {
    #[inline]
    fn drop(&mut self) {
        if self.is_owner {
            self.state().release();
        }
    }
}

impl fmt::Debug for Lua {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lua").finish_non_exhaustive()
    }
}

/// A reference to a VM that does not keep it alive.
///
/// ```
/// let lua = moontide::Lua::new();
/// let weak = lua.weak();
/// assert!(weak.try_upgrade().is_some());
/// drop(lua);
/// assert!(weak.try_upgrade().is_none());
/// ```
#[derive(Debug)]
pub struct WeakLua(Lua);

impl WeakLua {
    /// The VM, unless it has been dropped.
    pub fn try_upgrade(&self) -> Option<Lua> {
        let state = self.0.state();
        (!state.has_closed()).then(|| self.0.clone()).filter(|lua| lua.is_owner)
    }

    /// The VM.
    ///
    /// # Panics
    ///
    /// If it has been dropped.
    #[track_caller]
    pub fn upgrade(&self) -> Lua {
        self.try_upgrade().expect("the Lua VM has been dropped")
    }
}

impl Clone for WeakLua {
    fn clone(&self) -> WeakLua {
        self.0.weak()
    }
}

impl PartialEq for WeakLua {
    fn eq(&self, other: &WeakLua) -> bool {
        Counted::ptr_eq(&self.0.shared, &other.0.shared)
    }
}

impl Eq for WeakLua {}
