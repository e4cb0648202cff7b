//! Looking at the calls that are in progress.

use std::borrow::Cow;

use moontide_bytecode::short_source;
use moontide_vm::{Activation, CallId, HookEvent, Origin, Subject, Vm};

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
    event: Option<HookEvent>,
}

/// Why a [hook](Lua::set_hook) has been called: the result of [`Debug::event`].
///
/// ```
/// use moontide::{DebugEvent, HookTriggers, VmState};
///
/// # let lua = moontide::Lua::new();
/// lua.set_hook(HookTriggers::EVERY_LINE, |_, debug| {
///     assert_eq!(debug.event(), DebugEvent::Line);
///     Ok(VmState::Continue)
/// })?;
/// lua.load("local x = 1").exec()?;
/// # Ok::<(), moontide::Error>(())
/// ```
#[derive(Clone, Copy, std::fmt::Debug, PartialEq, Eq)]
pub enum DebugEvent {
    /// A function is starting.
    Call,
    /// A function is returning.
    Ret,
    /// A function is starting in the place of its caller.
    TailCall,
    /// A line is starting.
    Line,
    /// So many instructions have run.
    Count,
}

/// What a function takes and captures: the result of [`Debug::stack`].
///
/// ```
/// # let lua = moontide::Lua::new();
/// let count = lua.create_function(|lua, ()| Ok(lua.inspect_stack(1, |caller| caller.stack().num_params)))?;
/// assert_eq!(lua.load("local count = ... return (function(a, b) return (count()) end)()").call::<u8>(count)?, 2);
/// # Ok::<(), moontide::Error>(())
/// ```
#[derive(Clone, Copy, std::fmt::Debug)]
pub struct DebugStack {
    /// How many variables it captures.
    pub num_upvalues: u8,
    /// How many parameters it names.
    pub num_params: u8,
    /// Whether it takes `...`, as every function of the host does.
    pub is_vararg: bool,
}

/// Where a function is defined and what it takes: the result of [`Function::info`]. The fields are those
/// of [`DebugSource`] and [`DebugStack`].
///
/// ```
/// # let lua = moontide::Lua::new();
/// let info = lua.load("\nfunction(a, b) end").eval::<moontide::Function>()?.info();
/// assert_eq!((info.what, info.line_defined, info.num_params), ("Lua", Some(2), 2));
/// # Ok::<(), moontide::Error>(())
/// ```
#[derive(Clone, std::fmt::Debug)]
#[expect(missing_docs)]
pub struct FunctionInfo {
    pub what: &'static str,
    pub source: Option<String>,
    pub short_src: Option<String>,
    pub line_defined: Option<usize>,
    pub last_line_defined: Option<usize>,
    pub num_upvalues: u8,
    pub num_params: u8,
    pub is_vararg: bool,
}

/// What the calling code calls a function: the result of [`Debug::names`].
///
/// ```
/// # let lua = moontide::Lua::new();
/// let own_name = lua.create_function(|lua, ()| Ok(lua.inspect_stack(0, |own| own.names().name.map(String::from))))?;
/// assert_eq!(lua.load("local alias = ... return (alias())").call::<String>(own_name)?, "alias");
/// # Ok::<(), moontide::Error>(())
/// ```
#[derive(Clone, std::fmt::Debug)]
pub struct DebugNames<'a> {
    /// The name, if the code gives one.
    pub name: Option<Cow<'a, str>>,
    /// What it is the name of: `global`, `local`, `method`, `field` and so on.
    pub name_what: Option<&'static str>,
}

/// Where a function is defined: the result of [`Debug::source`].
///
/// ```
/// # let lua = moontide::Lua::new();
/// let kind = lua.create_function(|lua, ()| Ok(lua.inspect_stack(1, |caller| caller.source().what)))?;
/// assert_eq!(lua.load("return ((...)())").call::<String>(kind)?, "main");
/// # Ok::<(), moontide::Error>(())
/// ```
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

impl DebugSource<'_> {
    fn new(origin: Origin<'_>) -> DebugSource<'static> {
        DebugSource {
            source: Some(text(origin.source)),
            short_src: Some(text(&short_source(origin.source))),
            line_defined: origin.first_line.map(|line| line as usize),
            last_line_defined: origin.last_line.map(|line| line as usize),
            what: origin.what.to_str().expect("it is an English word"),
        }
    }
}

impl DebugStack {
    fn new<'a>(vm: &'a Vm, subject: Subject<'a>) -> DebugStack {
        let signature = subject.signature(vm);
        DebugStack {
            num_upvalues: signature.upvalues,
            num_params: signature.parameters,
            is_vararg: signature.is_vararg,
        }
    }
}

impl Function {
    /// What `debug.getinfo` says about it.
    ///
    /// # Panics
    ///
    /// If the VM has been dropped.
    pub fn info(&self) -> FunctionInfo {
        let (source, DebugStack { num_upvalues, num_params, is_vararg }) = self.0.lua.expect_vm(|vm| {
            let subject = Subject::Function(self.0.raw(vm));
            (DebugSource::new(subject.origin()), DebugStack::new(vm, subject))
        });
        FunctionInfo {
            what: source.what,
            source: source.source.map(String::from),
            short_src: source.short_src.map(String::from),
            line_defined: source.line_defined,
            last_line_defined: source.last_line_defined,
            num_upvalues,
            num_params,
            is_vararg,
        }
    }
}

impl Debug<'_> {
    fn read<T>(&self, read: impl for<'v> FnOnce(&'v Vm, Activation<'v>) -> T) -> T {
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
        self.read(|_, call| DebugSource::new(Subject::Call(call).origin()))
    }

    /// What it takes and captures.
    pub fn stack(&self) -> DebugStack {
        self.read(|vm, call| DebugStack::new(vm, Subject::Call(call)))
    }

    /// Why the hook has been called. Outside a hook, every call counts as a [`DebugEvent::Call`].
    pub fn event(&self) -> DebugEvent {
        match self.event {
            None | Some(HookEvent::Call) => DebugEvent::Call,
            Some(HookEvent::Return) => DebugEvent::Ret,
            Some(HookEvent::TailCall) => DebugEvent::TailCall,
            Some(HookEvent::Line) => DebugEvent::Line,
            Some(HookEvent::Count) => DebugEvent::Count,
        }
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
        self.inspect_call(level, None, inspect)
    }

    /// [`Lua::inspect_stack`], where a hook gives its `event`.
    pub(crate) fn inspect_call<R>(
        &self,
        level: usize,
        event: Option<HookEvent>,
        inspect: impl FnOnce(&Debug<'_>) -> R,
    ) -> Option<R> {
        let _lease = self.lease().ok()?;
        let call = self.with_vm(|vm| Some(vm.activation(vm.running_thread(), level)?.id())).ok()??;
        Some(inspect(&Debug { lua: self, thread: self.current_thread(), call, event }))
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
