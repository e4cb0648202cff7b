//! Arithmetic on strings that spell numbers, which Lua 5.4 leaves to their metatable.

use moontide_bytecode::number::ArithOp;
use moontide_vm::{Call, Result, Return};

use crate::Export;

pub(super) const METAMETHODS: &[Export] = &[
    ("__add", |call| apply(call, ArithOp::Add), None),
    ("__sub", |call| apply(call, ArithOp::Sub), None),
    ("__mul", |call| apply(call, ArithOp::Mul), None),
    ("__mod", |call| apply(call, ArithOp::Mod), None),
    ("__pow", |call| apply(call, ArithOp::Pow), None),
    ("__div", |call| apply(call, ArithOp::Div), None),
    ("__idiv", |call| apply(call, ArithOp::IDiv), None),
    ("__unm", |call| apply(call, ArithOp::Neg), None),
];

fn apply(call: &mut Call<'_>, op: ArithOp) -> Result<Return> {
    let (lhs, rhs) = (call.arg(1), call.arg(call.arg_count().clamp(1, 2)));
    if let (Some(lhs), Some(rhs)) = (lhs.to_number(), rhs.to_number()) {
        let result = call.arith(op, lhs.into(), rhs.into())?.push(call)?;
        return call.ret_from(result);
    }
    // This handler was found first, which must not keep the other operand's from running.
    let handler = call.metamethod(rhs, op.into());
    if rhs.as_str().is_some() || handler.is_nil() {
        let (name, lhs, rhs) = (op.name(), lhs.type_name(), rhs.type_name());
        return Err(call.error(format!("attempt to {name} a '{lhs}' with a '{rhs}'")));
    }
    let result = call.prepare_call(handler, &[lhs, rhs]).push(call)?;
    call.ret_from(result)
}
