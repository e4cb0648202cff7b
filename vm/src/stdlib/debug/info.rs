//! `debug.getinfo`.

use moontide_bytecode::short_source;

use super::{activation_at, target, upvalue_count};
use crate::{Activation, Call, Result, Return, Table, Value, Vm};

/// Adds the fields that one option letter stands for.
type Describe = fn(&Info, &mut Vm) -> Result<()>;

const OPTIONS: [(u8, Describe); 8] = [
    (b'S', Info::source),
    (b'l', Info::current_line),
    (b'u', Info::signature),
    (b'n', Info::name),
    (b'r', Info::transfer),
    (b't', Info::tail_call),
    (b'L', Info::active_lines),
    (b'f', |info, vm| vm.set_named(info.table, "func", info.function)),
];

/// A function, perhaps with a call of it, and the table that describes them.
struct Info {
    table: Table,
    function: Value,
    activation: Option<Activation>,
}

pub(super) fn get_info(call: &mut Call<'_>) -> Result<Return> {
    let (thread, n) = target(call);
    let letters = call.optional(n + 1, &b"flnSrtu"[..], Call::bytes)?;
    if letters.starts_with(b">") {
        return Err(call.bad_arg(n + 1, "invalid option '>'"));
    }
    let (function, activation) = match call.arg(n) {
        function if function.is_function() => (function, None),
        _ => match activation_at(call, thread, n)? {
            Some(activation) => (call.function_of(&activation), Some(activation)),
            None => return call.ret(Value::NIL),
        },
    };
    let info = Info { table: call.heap.new_table(), function, activation };
    let mut is_done = [false; OPTIONS.len()];
    for &letter in letters {
        call.check_interrupt()?;
        let option = OPTIONS.iter().position(|&(known, _)| known == letter);
        let option = option.ok_or_else(|| call.bad_arg(n + 1, "invalid option"))?;
        if !std::mem::replace(&mut is_done[option], true) {
            OPTIONS[option].1(&info, call)?;
        }
    }
    call.ret(info.table)
}

impl Info {
    fn set_text(&self, vm: &mut Vm, name: &str, text: impl AsRef<[u8]>) -> Result<()> {
        let text = vm.heap.new_string(text)?;
        vm.set_named(self.table, name, text)
    }

    fn set_line(&self, vm: &mut Vm, name: &str, line: Option<u32>) -> Result<()> {
        vm.set_named(self.table, name, line.map_or(-1, i64::from))
    }

    fn source(&self, vm: &mut Vm) -> Result<()> {
        let proto = self.function.as_closure().map(|closure| closure.proto.get_ref());
        let source = proto.map_or(&b"=[C]"[..], |proto| proto.chunk.source.as_deref().unwrap_or(b"=?"));
        let first_line = proto.map(|proto| proto.function().first_line);
        self.set_text(vm, "source", source)?;
        self.set_text(vm, "short_src", short_source(source))?;
        self.set_line(vm, "linedefined", first_line)?;
        self.set_line(vm, "lastlinedefined", proto.map(|proto| proto.function().last_line))?;
        let what = match first_line {
            None => "C",
            Some(0) => "main",
            Some(_) => "Lua",
        };
        self.set_text(vm, "what", what)
    }

    fn current_line(&self, vm: &mut Vm) -> Result<()> {
        self.set_line(vm, "currentline", self.activation.as_ref().and_then(Activation::line))
    }

    fn signature(&self, vm: &mut Vm) -> Result<()> {
        let proto = self.function.as_closure().map(|closure| closure.proto);
        vm.set_named(self.table, "nups", upvalue_count(self.function) as i64)?;
        vm.set_named(self.table, "nparams", proto.map_or(0, |proto| i64::from(proto.params)))?;
        vm.set_named(self.table, "isvararg", proto.is_none_or(|proto| proto.is_vararg))
    }

    fn name(&self, vm: &mut Vm) -> Result<()> {
        let Some(name) = self.activation.as_ref().and_then(Activation::name) else {
            return self.set_text(vm, "namewhat", "");
        };
        self.set_text(vm, "name", name.name)?;
        self.set_text(vm, "namewhat", name.kind)
    }

    fn transfer(&self, vm: &mut Vm) -> Result<()> {
        let (first, count) = self.activation.as_ref().map_or((0, 0), |activation| vm.transferred(activation));
        vm.set_named(self.table, "ftransfer", first as i64)?;
        vm.set_named(self.table, "ntransfer", count as i64)
    }

    fn tail_call(&self, vm: &mut Vm) -> Result<()> {
        vm.set_named(
            self.table,
            "istailcall",
            self.activation.is_some_and(|activation| activation.is_tail_call),
        )
    }

    fn active_lines(&self, vm: &mut Vm) -> Result<()> {
        let Some(closure) = self.function.as_closure() else { return Ok(()) };
        let lines = vm.heap.new_table();
        for &line in &closure.proto.function().lines {
            vm.raw_set(lines, i64::from(line), true)?;
        }
        vm.set_named(self.table, "activelines", lines)
    }
}
