//! Looking at the calls that are in progress.

use std::borrow::Cow;

use moontide_bytecode::short_source;
use moontide_vm::{Activation, CallId, Definition};

use crate::error::Result;
use crate::handles::{Function, LuaString, Root, Thread};
use crate::lua::Lua;

/// A call in progress, as [`Lua::inspect_stack`] shows it.
///
/// ```
/// # let lua = moontide::Lua::new();
/// let here = lua.create_function(|lua, ()| {
///     Ok(lua.inspect_stack(1, |caller| {
///         format!("{}:{}", caller.source().short_src.unwrap(), caller.current_line().unwrap())
///     }))
/// })?;
/// assert_eq!(lua.load("\n return ((...)())").set_name("@rules.lua").call::<String>(here)?, "rules.lua:2");
/// # Ok::<(), moontide::Error>(())
/// ```
pub struct Debug<'a> {
    lua: &'a Lua,
    thread: Thread,
    call: CallId,
}

/// What the calling code calls a function: the result of [`Debug::names`].
#[derive(Clone, std::fmt::Debug)]
pub struct DebugNames<'a> {
    /// The name, if the code gives one.
    pub name: Option<Cow<'a, str>>,
    /// What it is the name of: `global`, `local`, `method`, `field` and so on.
    pub name_what: Option<&'static str>,
}

/// Where a function is defined: the result of [`Debug::source`].
#[derive(Clone, std::fmt::Debug)]
pub struct DebugSource<'a> {
    /// The chunk's name.
    pub source: Option<Cow<'a, str>>,
    /// That name as messages show it.
    pub short_src: Option<Cow<'a, str>>,
    /// The first line of a Lua function.
    pub line_defined: Option<usize>,
    /// Its last line.
    pub last_line_defined: Option<usize>,
    /// `Lua`, `main` for a chunk, or `C` for a function of the host.
    pub what: &'static str,
}

fn text(bytes: &[u8]) -> Cow<'static, str> {
    String::from_utf8_lossy(bytes).into_owned().into()
}

impl Debug<'_> {
    fn read<T>(&self, read: impl FnOnce(&moontide_vm::Vm, Activation<'_>) -> T) -> T {
        let found = self.lua.expect_vm(|vm| {
            vm.find_activation(self.thread.raw(vm), self.call).map(|activation| read(vm, activation))
        });
        found.expect("a call outlasts its inspection")
    }

    /// The function that is running.
    pub fn function(&self) -> Function {
        self.read(|vm, call| Function(Root::new(self.lua, vm, vm.function_of(&call))))
    }

    /// What the caller calls it.
    pub fn names(&self) -> DebugNames<'_> {
        let name = self.read(|_, call| call.name());
        DebugNames { name_what: name.as_ref().map(|name| name.kind), name: name.map(|name| text(&name.name)) }
    }

    /// Where it is defined.
    pub fn source(&self) -> DebugSource<'_> {
        self.read(|_, call| {
            let source = call.definition().map_or(&b"=[C]"[..], Definition::source);
            let function = call.definition().map(Definition::function);
            DebugSource {
                source: Some(text(source)),
                short_src: Some(text(&short_source(source))),
                line_defined: function.map(|function| function.first_line as usize),
                last_line_defined: function.map(|function| function.last_line as usize),
                what: function.map_or("C", |function| if function.first_line == 0 { "main" } else { "Lua" }),
            }
        })
    }

    /// The line that a Lua function has reached.
    pub fn current_line(&self) -> Option<usize> {
        self.read(|_, call| call.line()).map(|line| line as usize)
    }

    /// Whether the call has replaced its caller.
    pub fn is_tail_call(&self) -> bool {
        self.read(|_, call| call.is_tail_call())
    }
}

impl Lua {
    /// Shows `inspect` the call at `level` of the running coroutine, if there is one. In a callback,
    /// level 0 is the callback and level 1 its caller.
    pub fn inspect_stack<R>(&self, level: usize, inspect: impl FnOnce(&Debug<'_>) -> R) -> Option<R> {
        let _lease = self.lease().ok()?;
        let call = self.with_vm(|vm| Some(vm.activation(vm.running_thread(), level)?.id())).ok()??;
        Some(inspect(&Debug { lua: self, thread: self.current_thread(), call }))
    }

    /// What `debug.traceback(message, level)` gives, with levels as for [`Lua::inspect_stack`].
    pub fn traceback(&self, message: Option<&str>, level: usize) -> Result<LuaString> {
        let heading = message.map_or_else(String::new, |message| format!("{message}\n"));
        self.make(|vm| {
            Ok(vm.join_strings(&[heading.as_bytes(), &vm.traceback(vm.running_thread(), level)])?.into())
        })
    }

    /// The running coroutine, or the main one.
    pub fn current_thread(&self) -> Thread {
        Thread(self.expect_vm(|vm| Root::new(self, vm, vm.running_thread())))
    }
}
