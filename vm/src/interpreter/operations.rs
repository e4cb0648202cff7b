//! Instructions that may take more than one call. Each is carried on by a host function that no
//! script can reach, whose frame holds the state between the calls.

use moontide_heap::object::{FrameKind, Role};
use moontide_heap::{Event, Heap, HostFunction, Value};
use smallvec::SmallVec;

use crate::error::{Culprit, Result};
use crate::host::{Call, HostFn, Return, plain_code};

pub(crate) struct Operations {
    /// Calls its first argument with the others, and returns the opposite of the result.
    pub negate: HostFunction,
    /// Joins its arguments as `..` does.
    pub concat: HostFunction,
}

impl Operations {
    pub(crate) fn new(heap: &mut Heap) -> Operations {
        let mut operation = |entry: HostFn| {
            let function = heap.new_host_function(plain_code(entry), &[]);
            function.role.set(Role::Operation);
            function
        };
        Operations { negate: operation(negate), concat: operation(concat) }
    }

    pub(crate) fn roots(&self) -> [Value; 2] {
        [self.negate.into(), self.concat.into()]
    }
}

fn negate(call: &mut Call<'_>) -> Result<Return> {
    call.call_then(call.arg_slot(1), |call| call.ret(!call.slot(call.arg_slot(1)).is_truthy()))
}

/// Joins the operands from the right, until it is done or needs `__concat`.
fn concat(call: &mut Call<'_>) -> Result<Return> {
    let (base, vm) = (call.arg_slot(1), call.machine());
    let texts = vm.slots_from(base).iter().rev().take_while(|value| value.is_text()).count();
    if texts >= 2 {
        let first = vm.stack.top - texts;
        let operands = SmallVec::<[Value; 8]>::from_slice(vm.slots_from(first));
        let joined = vm.concat_text(&operands).transpose()?;
        vm.stack.top = first;
        vm.push(joined);
    }
    let &[.., lhs, rhs] = vm.slots_from(base) else { return Ok(Return::values(base)) };
    vm.stack.top -= 2;
    let kept = vm.stack.top - base;
    match vm.push_binary_call(Event::Concat, lhs, rhs) {
        Some(slot) => {
            let continuation = concat_result as HostFn as *const ();
            vm.stack.frame().kind = FrameKind::Continuing { continuation, kept: kept as u32 };
            Ok(Return::call(slot))
        }
        None if lhs.is_text() => Err(vm.type_error("concatenate", rhs, Culprit::Operand(kept as u8 + 1))),
        None => Err(vm.type_error("concatenate", lhs, Culprit::Operand(kept as u8))),
    }
}

/// Takes the first result of `__concat` as the last operand.
fn concat_result(call: &mut Call<'_>) -> Result<Return> {
    let (results, vm) = (call.args_end(), call.machine());
    let result = vm.pop_result(results);
    vm.push(result);
    concat(call)
}
