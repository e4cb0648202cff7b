//! New states, the standard libraries, and what a module's opening function needs.

use std::ffi::{c_int, c_void};
use std::io::Write;
use std::ptr::NonNull;

use moontide_stdlib::Library;
use moontide_vm::{Result, Value, Vm};

use crate::abi::{REGISTRY_INDEX, Text};
use crate::api::lifetime::new_state;
use crate::api::pushing::check_upvalue_count;
use crate::api::tables::{get, set_field};
use crate::functions::new_c_closure;
use crate::indices::{Index, keep_last, last_slots, pop};
use crate::state::State;

#[unsafe(no_mangle)]
extern "C" fn luaL_newstate<'a>() -> &'a State {
    let state = new_state();
    state.global().panic.set(Some(report_panic));
    state
}

unsafe extern "C" fn report_panic(state: *mut c_void) -> c_int {
    // SAFETY: a `lua_CFunction` gets a state.
    unsafe { &*state.cast::<State>() }.look(|vm| {
        let message =
            Index::TOP.get(vm).as_str().map_or(&b"error object is not a string"[..], |text| text.as_bytes());
        // There is nowhere to report that this failed.
        let _ = std::io::stderr()
            .write_all(&[b"PANIC: unprotected error in call to Lua API (", message, b")\n"].concat());
        0
    })
}

#[unsafe(no_mangle)]
extern "C" fn luaL_openlibs(state: &State) {
    state.allocating(|vm| Library::ALL.iter().try_for_each(|library| library.open(vm)));
}

macro_rules! openers {
    ($($name:ident: $($library:ident)+;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(state: &State) -> c_int {
            open(state, &[$(Library::$library),+])
        }
    )*};
}

openers! {
    luaopen_base: Files Base;
    luaopen_coroutine: Coroutine;
    luaopen_debug: Debug;
    luaopen_io: Io;
    luaopen_math: Math;
    luaopen_os: Os;
    luaopen_package: Package;
    luaopen_string: String;
    luaopen_table: Table;
    luaopen_utf8: Utf8;
}

/// Pushes the table that these parts of the library have in common.
fn open(state: &State, parts: &[Library]) -> c_int {
    state.allocating(|vm| {
        let table = parts.iter().try_fold(None, |_, part| part.build(vm).map(|(_, table)| Some(table)))?;
        vm.push(table);
        Ok(1)
    })
}

/// A `luaL_Reg`.
#[repr(C)]
struct Export {
    name: Option<Text>,
    function: Option<NonNull<c_void>>,
}

/// # Safety
///
/// An entry without a name ends the `exports`.
#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_setfuncs(state: &State, exports: *const Export, upvalues: c_int) {
    // SAFETY: the caller's contract.
    let exports = (0..)
        .map(|n| unsafe { exports.add(n).read() })
        .map_while(|export| Some((export.name?, export.function)));
    state.allocating(|vm| {
        check_upvalue_count(vm, upvalues)?;
        let first = last_slots(vm, upvalues);
        for (name, function) in exports {
            vm.push(match function {
                None => Value::from(false),
                Some(function) if upvalues == 0 => state.global().light_function(vm, function),
                Some(function) => new_c_closure(vm, function, first).into(),
            });
            set_named(vm, first.wrapping_sub(1), name.bytes())?;
        }
        vm.truncate(first);
        Ok(())
    });
}

/// Pushes the field `name` of the value in `slot`.
fn get_named(vm: &mut Vm, slot: usize, name: &[u8]) -> Result<()> {
    get(vm, 0, |vm| Ok((vm.slot(slot), vm.new_string(name)?.into()))).map(drop)
}

/// Pops a value into the field `name` of the value in `slot`.
fn set_named(vm: &mut Vm, slot: usize, name: &[u8]) -> Result<()> {
    set_field(vm, |vm| Ok((vm.slot(slot), vm.new_string(name)?)))
}

/// Pushes the table in the field `name` of the value at `index`, and says whether it was there already.
fn push_subtable(vm: &mut Vm, index: Index, name: &[u8]) -> Result<bool> {
    let owner = vm.push(index.get(vm));
    get_named(vm, owner, name)?;
    let was_there = Index::TOP.get(vm).as_table().is_some();
    if !was_there {
        vm.push_all(&[vm.new_table().into(); 2]);
        set_named(vm, owner, name)?;
    }
    keep_last(vm, owner);
    Ok(was_there)
}

#[unsafe(no_mangle)]
extern "C" fn luaL_getsubtable(state: &State, index: Index, name: Text) -> c_int {
    state.allocating(|vm| push_subtable(vm, index, name.bytes()).map(c_int::from))
}

#[unsafe(no_mangle)]
extern "C" fn luaL_requiref(state: &State, name: Text, opener: NonNull<c_void>, sets_global: c_int) {
    state.allocating(|vm| {
        let (loaded, name) = (vm.top(), name.bytes());
        push_subtable(vm, Index(REGISTRY_INDEX), b"_LOADED")?;
        get_named(vm, loaded, name)?;
        if !Index::TOP.get(vm).is_truthy() {
            pop(vm);
            vm.prepare_call(state.global().light_function(vm, opener), &[vm.new_string(name)?.into()])
                .push(vm)?;
            vm.push(Index::TOP.get(vm));
            set_named(vm, loaded, name)?;
        }
        keep_last(vm, loaded);
        if sets_global != 0 {
            vm.push(Index::TOP.get(vm));
            set_field(vm, |vm| Ok((vm.globals().into(), vm.new_string(name)?)))?;
        }
        Ok(())
    });
}
