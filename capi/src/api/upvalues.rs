//! The upvalues of any function.

use std::ffi::c_int;

use moontide_vm::{Value, Vm};

use crate::abi::Text;
use crate::indices::{Index, pop};
use crate::state::State;

/// The function at `index`, and its upvalue `n` counted from 0, if it has so many.
fn find(vm: &Vm, index: Index, n: c_int) -> Option<(Value<'_>, usize)> {
    let (function, upvalue) = (index.get(vm), (n as usize).wrapping_sub(1));
    (upvalue < function.upvalue_count()).then_some((function, upvalue))
}

fn name_of(function: Value<'_>, upvalue: usize) -> Option<Text> {
    let Some(closure) = function.as_closure() else { return Some(c"".into()) };
    // SAFETY: the name lasts as long as the function's code.
    unsafe { Text::new(closure.definition().c_name(function.upvalue_name(upvalue))) }
}

#[unsafe(no_mangle)]
extern "C" fn lua_getupvalue(state: &State, index: Index, n: c_int) -> Option<Text> {
    state.look(|vm| {
        let (function, upvalue) = find(vm, index, n)?;
        vm.push(vm.upvalue_of(function, upvalue));
        name_of(function, upvalue)
    })
}

#[unsafe(no_mangle)]
extern "C" fn lua_setupvalue(state: &State, index: Index, n: c_int) -> Option<Text> {
    state.look(|vm| {
        let (function, upvalue) = find(vm, index, n)?;
        vm.set_upvalue_of(function, upvalue, pop(vm));
        name_of(function, upvalue)
    })
}

#[unsafe(no_mangle)]
extern "C" fn lua_upvalueid(state: &State, index: Index, n: c_int) -> usize {
    state.look(|vm| find(vm, index, n).map_or(0, |(function, upvalue)| function.upvalue_id(upvalue)))
}

#[unsafe(no_mangle)]
extern "C" fn lua_upvaluejoin(state: &State, index: Index, n: c_int, source: Index, source_n: c_int) {
    state.look(|vm| {
        let in_lua = |index, n| {
            find(vm, index, n).and_then(|(function, upvalue)| Some((function.as_closure()?, upvalue)))
        };
        in_lua(index, n)
            .zip(in_lua(source, source_n))
            .map(|(target, source)| vm.join_upvalues(target, source))
    });
}
