//! Rust closures as debug hooks.

use std::cell::RefCell;
use std::ops::{BitOr, BitOrAssign};
use std::rc::Rc;

use moontide_vm::{self as vm, Call, Hook, HookMask, Return};

use crate::debug::Debug;
use crate::error::Result;
use crate::failure::raise;
use crate::handles::{Function, Thread};
use crate::lua::Lua;
use crate::panics::{Contained, contain};
use crate::threading::MaybeSend;

/// When a [hook](Lua::set_hook) is called. Combine them with `|`.
///
/// ```
/// use moontide::HookTriggers;
///
/// let triggers = HookTriggers::ON_CALLS | HookTriggers::new().every_nth_instruction(1000);
/// assert!(triggers.on_calls && !triggers.every_line);
/// ```
#[derive(Clone, Copy, std::fmt::Debug, Default)]
pub struct HookTriggers {
    /// When a function starts.
    pub on_calls: bool,
    /// When a function returns.
    pub on_returns: bool,
    /// When a line starts.
    pub every_line: bool,
    /// After each so many instructions.
    pub every_nth_instruction: Option<u32>,
}

impl HookTriggers {
    /// Only when a function starts.
    pub const ON_CALLS: Self = HookTriggers::new().on_calls();
    /// Only when a function returns.
    pub const ON_RETURNS: Self = HookTriggers::new().on_returns();
    /// Only when a line starts.
    pub const EVERY_LINE: Self = HookTriggers::new().every_line();

    /// Never.
    pub const fn new() -> Self {
        HookTriggers { on_calls: false, on_returns: false, every_line: false, every_nth_instruction: None }
    }

    /// Also when a function starts.
    pub const fn on_calls(self) -> Self {
        HookTriggers { on_calls: true, ..self }
    }

    /// Also when a function returns.
    pub const fn on_returns(self) -> Self {
        HookTriggers { on_returns: true, ..self }
    }

    /// Also when a line starts.
    pub const fn every_line(self) -> Self {
        HookTriggers { every_line: true, ..self }
    }

    /// Also after each `count` instructions.
    pub const fn every_nth_instruction(self, count: u32) -> Self {
        HookTriggers { every_nth_instruction: Some(count), ..self }
    }

    fn mask(self) -> HookMask {
        let count = self.every_nth_instruction.unwrap_or(0);
        HookMask { calls: self.on_calls, returns: self.on_returns, lines: self.every_line, count }
    }
}

/// Of two counts of instructions, the first holds.
impl BitOr for HookTriggers {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        HookTriggers {
            on_calls: self.on_calls | other.on_calls,
            on_returns: self.on_returns | other.on_returns,
            every_line: self.every_line | other.every_line,
            every_nth_instruction: self.every_nth_instruction.or(other.every_nth_instruction),
        }
    }
}

impl BitOrAssign for HookTriggers {
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

/// What a coroutine does after its [hook](Lua::set_hook).
///
/// ```
/// use moontide::{HookTriggers, VmState};
///
/// # let lua = moontide::Lua::new();
/// let thread = lua.create_thread(lua.load("while true do end").into_function()?)?;
/// thread.set_hook(HookTriggers::new().every_nth_instruction(100), |_, _| Ok(VmState::Yield))?;
/// thread.resume::<()>(())?;
/// assert!(thread.is_resumable());
/// # Ok::<(), moontide::Error>(())
/// ```
#[derive(Clone, Copy, std::fmt::Debug, PartialEq, Eq)]
pub enum VmState {
    /// It goes on.
    Continue,
    /// It yields nothing, if the event is a line or a count and it can yield there. Otherwise it goes on.
    Yield,
}

type Callback = Contained<Box<dyn Fn(&Lua, &Debug<'_>) -> Result<VmState>>>;

/// What [`Lua::set_global_hook`] was given last.
#[derive(Default)]
struct GlobalHook(RefCell<Option<(Rc<Callback>, HookMask)>>);

/// Runs `callback` as the hook that is being called.
fn run(lua: &Lua, call: &mut Call<'_>, callback: &Callback) -> vm::Result<Return> {
    let event = Some(call.hook_event()?);
    let body = || lua.inspect_call(0, event, |debug| callback(lua, debug)).transpose();
    match lua.state().lend(call, || contain(body)) {
        Ok(Some(VmState::Yield)) if call.can_preempt_after_hook() => call.preempt_after_hook(),
        Ok(_) => {}
        Err(error) => return Err(raise(call, error)),
    }
    call.ret_none()
}

/// The body of every coroutine's copy of the global hook, which follows when that is replaced or removed.
fn run_global(lua: &Lua, call: &mut Call<'_>) -> vm::Result<Return> {
    let (global, thread) = (call.state::<GlobalHook>().0.borrow().clone(), call.running_thread());
    let wanted = global.as_ref().map(|&(_, mask)| mask);
    if call.hook(thread).map(|own| own.mask) != wanted {
        call.set_hook(thread, wanted.map(|mask| Hook { function: call.callee().into(), mask }));
        return call.ret_none();
    }
    global.map_or(call.ret_none(), |(callback, _)| run(lua, call, &callback))
}

impl Thread {
    /// [`Lua::set_hook`] for this coroutine.
    pub fn set_hook(
        &self,
        triggers: HookTriggers,
        callback: impl Fn(&Lua, &Debug<'_>) -> Result<VmState> + MaybeSend + 'static,
    ) -> Result<()> {
        let (lua, callback) = (self.0.lua.view(), Callback::new(Box::new(callback)));
        self.install_hook(triggers, &self.0.lua.create_host_function(move |call| run(&lua, call, &callback))?)
    }

    fn install_hook(&self, triggers: HookTriggers, function: &Function) -> Result<()> {
        self.0.lua.with_vm(|vm| {
            let function = function.0.raw(vm).as_host().expect("it is a callback").hidden().into();
            vm.set_hook(self.raw(vm), Some(Hook { function, mask: triggers.mask() }));
        })
    }

    /// Removes its hook, if it has one.
    pub fn remove_hook(&self) {
        // A VM that has been dropped has no hooks.
        let _ = self.0.lua.with_vm(|vm| vm.set_hook(self.raw(vm), None));
    }
}

impl Lua {
    /// Has the running coroutine call `callback` at `triggers`, as do the coroutines and async calls that
    /// it starts from now on. An error that the callback returns is raised in the script.
    ///
    /// Code is only interpreted while it has a hook, and a script can catch the error. To limit a
    /// script, a [deadline](Lua::set_deadline) is therefore both faster and safer.
    ///
    /// ```
    /// use moontide::{HookTriggers, VmState};
    ///
    /// # let lua = moontide::Lua::new();
    /// lua.set_app_data(Vec::<usize>::new());
    /// lua.set_hook(HookTriggers::EVERY_LINE, |lua, debug| {
    ///     lua.app_data_mut::<Vec<usize>>().unwrap().extend(debug.current_line());
    ///     Ok(VmState::Continue)
    /// })?;
    /// lua.load("local x = 1\nif x > 1 then\nx = 2\nend\nreturn x").exec()?;
    /// assert_eq!(lua.remove_app_data::<Vec<usize>>().unwrap(), [1, 2, 5]);
    /// # Ok::<(), moontide::Error>(())
    /// ```
    pub fn set_hook(
        &self,
        triggers: HookTriggers,
        callback: impl Fn(&Lua, &Debug<'_>) -> Result<VmState> + MaybeSend + 'static,
    ) -> Result<()> {
        self.current_thread().set_hook(triggers, callback)
    }

    /// Removes the running coroutine's hook.
    pub fn remove_hook(&self) {
        self.current_thread().remove_hook();
    }

    /// [`Lua::set_hook`] for the main coroutine and the running one. Coroutines that have inherited a
    /// global hook change to this one at their next event.
    pub fn set_global_hook(
        &self,
        triggers: HookTriggers,
        callback: impl Fn(&Lua, &Debug<'_>) -> Result<VmState> + MaybeSend + 'static,
    ) -> Result<()> {
        let (_lease, lua) = (self.lease()?, self.view());
        self.replace_global_hook(Some((Rc::new(Callback::new(Box::new(callback))), triggers.mask())));
        let function = self.create_host_function(move |call| run_global(&lua, call))?;
        self.make::<Thread>(|vm| Ok(vm.main_thread().into()))?.install_hook(triggers, &function)?;
        self.current_thread().install_hook(triggers, &function)
    }

    /// Removes the global hook from all coroutines that have it.
    pub fn remove_global_hook(&self) {
        self.replace_global_hook(None);
    }

    fn replace_global_hook(&self, hook: Option<(Rc<Callback>, HookMask)>) {
        let _lease = self.lease();
        // The old callback is dropped out here, where its destructors can use the VM.
        drop(self.expect_vm(|vm| vm.state::<GlobalHook>().0.replace(hook)));
    }
}
