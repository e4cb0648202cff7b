//! Names for host functions that are in no module, such as iterators and methods, from the code that calls them.

use moontide_bytecode::{Instr, Reg, describe_callee, describe_register};
use moontide_heap::Proto;

use crate::log::text;

/// What the function is called that the instruction at `pc` calls. An iterator is named after the
/// function that made it, as in `for line in io.lines()`.
pub(super) fn name_at_call(proto: Proto, pc: usize) -> Option<String> {
    let Instr::ForInCall { base, .. } = proto.code[pc].instr else { return callee_name(proto, pc) };
    let writer = last_writer(proto, pc, base)?;
    match proto.code[writer].instr {
        Instr::Call { .. } => Some(format!("{} iterator", callee_name(proto, writer)?)),
        _ => register_name(proto, writer + 1, base),
    }
}

/// A field is given with the name of its table.
fn callee_name(proto: Proto, pc: usize) -> Option<String> {
    let name = known(&describe_callee(&proto.chunk, proto.function(), pc)?.name)?;
    let table_name = || {
        let (Instr::Call { func, .. } | Instr::TailCall { func, .. }) = proto.code[pc].instr else {
            return None;
        };
        let writer = last_writer(proto, pc, func)?;
        let Instr::GetField { object, .. } = proto.code[writer].instr else { return None };
        register_name(proto, writer, object)
    };
    Some(table_name().map(|table| format!("{table}.{name}")).unwrap_or(name))
}

fn register_name(proto: Proto, pc: usize, reg: Reg) -> Option<String> {
    known(&describe_register(&proto.chunk, proto.function(), pc, reg)?.name)
}

fn known(name: &[u8]) -> Option<String> {
    (!matches!(name, b"?" | b"integer index")).then(|| text(name))
}

/// The last instruction before `pc` that computes a value for `reg`.
fn last_writer(proto: Proto, pc: usize, reg: Reg) -> Option<usize> {
    let function = proto.function();
    (0..pc).rfind(|&earlier| function.access(earlier).writes.contains(reg))
}
