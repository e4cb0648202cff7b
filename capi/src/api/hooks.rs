//! Hooks that are C functions.

use std::ffi::{c_int, c_void};
use std::ptr::NonNull;

use moontide_vm::{Call, Hook, HookEvent, HookMask, HostFn, Result, Return, Thread, Vm};

use super::debug::Record;
use crate::abi::{light_userdata, pointer_of};
use crate::state::State;

/// The body of every hook that is a C function. A static has one address, by which they are recognized.
static C_HOOK: HostFn = run_hook;

/// The arguments of `lua_sethook`.
#[derive(Clone, Copy, Default)]
pub(crate) struct CHook {
    pub function: Option<NonNull<c_void>>,
    /// Bit `n` asks for the event with that number.
    pub mask: c_int,
    pub count: c_int,
}

#[unsafe(no_mangle)]
extern "C" fn lua_sethook(state: &State, function: Option<NonNull<c_void>>, mask: c_int, count: c_int) {
    let is_off = function.is_none() || mask == 0;
    let hook = if is_off { CHook { count, ..CHook::default() } } else { CHook { function, mask, count } };
    state.global().hook_requests.submit(state, hook);
}

/// The VM's hook is a hidden function that has the three arguments as its upvalues.
pub(crate) fn install(vm: &Vm, thread: Thread<'_>, hook: CHook) {
    let [calls, returns, lines, counts] = [0, 1, 2, 3].map(|event| hook.mask >> event & 1 != 0);
    let mask = HookMask { calls, returns, lines, count: if counts { hook.count.max(0) as u32 } else { 0 } };
    let function = hook.function.map(|function| {
        let arguments =
            [light_userdata(function.as_ptr()), i64::from(hook.mask).into(), i64::from(hook.count).into()];
        vm.new_function_with(C_HOOK, &arguments).hidden()
    });
    vm.set_hook(thread, function.map(|function| Hook { function: function.into(), mask }));
}

fn run_hook(call: &mut Call<'_>) -> Result<Return> {
    let (state, mut record) = (State::running(call), Record::blank());
    // A hook that has switched itself off and raised an error has passed no safepoint since.
    state.global().hook_requests.answer(call);
    let (Some(function), Some(activation)) = (current(state).function, call.activation(state.thread(), 0))
    else {
        return call.ret_none();
    };
    record.event.write(call.hook_event()? as c_int);
    record.current_line.write(call.arg(2).as_int().map_or(-1, |line| line as c_int));
    record.call.write(activation.id());
    // SAFETY: the arguments have been read.
    let vm = unsafe { call.release_arguments() };
    vm.truncate(0);
    // SAFETY: it is a `lua_Hook`.
    unsafe { state.call_back(vm, function, [(&raw mut record).expose_provenance(), 0, 0]) }?;
    call.ret_none()
}

/// What `lua_gethook` gives for a hook of `debug.sethook`. Hosts save hooks and put them back, and
/// so this calls the function that the script has set.
extern "C" fn script_hook(state: &State, record: &Record) {
    // SAFETY: a hook gets a record with these two fields.
    let (event, line) = unsafe { (record.event.assume_init(), record.current_line.assume_init()) };
    state.with(|vm| {
        let hooks = vm.get_named(vm.registry(), moontide_stdlib::HOOKS_KEY).as_table();
        let Some(function) =
            hooks.map(|hooks| vm.raw_get(hooks, state.thread())).filter(|hook| hook.is_function())
        else {
            return Ok(());
        };
        let arguments = [
            vm.intern(HookEvent::ALL[event as usize].name()).into(),
            (line >= 0).then_some(i64::from(line)).into(),
        ];
        vm.prepare_call(function, &arguments).run(vm)
    });
}

fn current(state: &State) -> CHook {
    state.hook_request.pending().unwrap_or_else(|| {
        let vm = state.vm();
        let Some(Hook { function, mask }) = vm.hook(state.thread()) else { return CHook::default() };
        if function.as_host().is_some_and(|host| host.has_body(C_HOOK)) {
            let [code, mask, count] = [0, 1, 2].map(|index| vm.upvalue_of(function, index));
            return CHook {
                function: NonNull::new(pointer_of(code)),
                mask: mask.bits() as c_int,
                count: count.bits() as c_int,
            };
        }
        let events = [mask.calls, mask.returns, mask.lines, mask.count != 0];
        CHook {
            function: NonNull::new(script_hook as *mut c_void),
            mask: (0..).zip(events).map(|(event, is_on)| c_int::from(is_on) << event).sum(),
            count: mask.count as c_int,
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn lua_gethook(state: &State) -> Option<NonNull<c_void>> {
    current(state).function
}

#[unsafe(no_mangle)]
extern "C" fn lua_gethookmask(state: &State) -> c_int {
    current(state).mask
}

#[unsafe(no_mangle)]
extern "C" fn lua_gethookcount(state: &State) -> c_int {
    current(state).count
}
