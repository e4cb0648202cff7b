//! Lua's operators, with their metamethods.

use std::ffi::c_int;

use moontide_bytecode::number::ArithOp;

use crate::indices::{Index, Values, last_slots, replace_operands};
use crate::state::State;

/// In the order of `LUA_OPADD` and the rest.
const OPERATORS: [ArithOp; 14] = {
    use ArithOp::*;
    [Add, Sub, Mul, Mod, Pow, Div, IDiv, BAnd, BOr, BXor, Shl, Shr, Neg, BNot]
};

const EQUAL: c_int = 0;
const LESS_OR_EQUAL: c_int = 2;

#[unsafe(no_mangle)]
extern "C" fn lua_arith(state: &State, operator: c_int) {
    let operator = OPERATORS[operator as usize];
    let operands = if matches!(operator, ArithOp::Neg | ArithOp::BNot) { 1 } else { 2 };
    state.with(|vm| {
        let operation = vm.arith(operator, Index(-operands).get(vm), Index::TOP.get(vm))?;
        replace_operands(vm, operands as usize, operation)
    });
}

#[unsafe(no_mangle)]
extern "C" fn lua_rawequal(state: &State, lhs: Index, rhs: Index) -> c_int {
    state.look(move |vm| lhs.find(vm).zip(rhs.find(vm)).is_some_and(|(lhs, rhs)| lhs.raw_equals(rhs)).into())
}

#[unsafe(no_mangle)]
extern "C" fn lua_compare(state: &State, lhs: Index, rhs: Index, relation: c_int) -> c_int {
    state.with(|vm| {
        let Some((lhs, rhs)) = lhs.find(vm).zip(rhs.find(vm)) else { return Ok(0) };
        let operation = if relation == EQUAL {
            vm.equals(lhs, rhs)
        } else {
            vm.less(lhs, rhs, relation == LESS_OR_EQUAL)?
        };
        Ok(operation.value(vm)?.is_truthy().into())
    })
}

#[unsafe(no_mangle)]
extern "C" fn lua_len(state: &State, index: Index) {
    state.with(|vm| vm.length(index.get(vm))?.push(vm));
}

#[unsafe(no_mangle)]
extern "C" fn lua_concat(state: &State, count: c_int) {
    state.allocating(|vm| match count {
        ..=0 => Ok(_ = vm.push(vm.intern(""))),
        1 => Ok(()),
        _ => {
            let operation = vm.concat(&vm.slots_from(last_slots(vm, count)).collect::<Values>())?;
            replace_operands(vm, count as usize, operation).map(drop)
        }
    });
}
