//! `debug.getinfo`.

use moontide_bytecode::short_source;
use moontide_vm::{Activation, Call, Result, Return, Subject, Table, Value, Vm};

use super::{activation_at, target};

/// Adds the fields that one option letter stands for.
type Describe = fn(&Info<'_>) -> Result<()>;

const OPTIONS: [(u8, Describe); 8] = [
    (b'S', |info| info.source()),
    (b'l', |info| info.set_line("currentline", info.activation().and_then(Activation::line))),
    (b'u', |info| info.signature()),
    (b'n', |info| info.name()),
    (b'r', |info| info.transfer()),
    (b't', |info| info.set("istailcall", info.activation().is_some_and(Activation::is_tail_call))),
    (b'L', |info| info.active_lines()),
    (b'f', |info| info.set("func", info.subject.function(info.vm))),
];

/// A function or a call of one, and the table that describes it.
struct Info<'a> {
    vm: &'a Vm,
    table: Table<'a>,
    subject: Subject<'a>,
}

pub(super) fn get_info(call: &mut Call<'_>) -> Result<Return> {
    let (thread, n) = target(call);
    let letters = call.optional(n + 1, &b"flnSrtu"[..], Call::bytes)?;
    if letters.starts_with(b">") {
        return Err(call.bad_arg(n + 1, "invalid option '>'"));
    }
    let subject = match call.arg(n) {
        function if function.is_function() => Subject::Function(function),
        _ => match activation_at(call, thread, n)? {
            Some(activation) => Subject::Call(activation),
            None => return call.ret(Value::NIL),
        },
    };
    let info = Info { vm: call, table: call.new_table(), subject };
    let mut is_done = [false; OPTIONS.len()];
    for &letter in letters {
        call.check_interrupt()?;
        let option = OPTIONS.iter().position(|&(known, _)| known == letter);
        let option = option.ok_or_else(|| call.bad_arg(n + 1, "invalid option"))?;
        if !std::mem::replace(&mut is_done[option], true) {
            OPTIONS[option].1(&info)?;
        }
    }
    call.ret(info.table)
}

impl<'a> Info<'a> {
    fn activation(&self) -> Option<&Activation<'a>> {
        self.subject.activation()
    }

    fn set<'v>(&self, name: &str, value: impl Into<Value<'v>>) -> Result<()> {
        self.vm.set_named(self.table, name, value)
    }

    fn set_text(&self, name: &str, text: impl AsRef<[u8]>) -> Result<()> {
        self.set(name, self.vm.new_string(text)?)
    }

    fn set_line(&self, name: &str, line: Option<u32>) -> Result<()> {
        self.set(name, line.map_or(-1, i64::from))
    }

    fn source(&self) -> Result<()> {
        let origin = self.subject.origin();
        self.set_text("source", origin.source)?;
        self.set_text("short_src", short_source(origin.source))?;
        self.set_line("linedefined", origin.first_line)?;
        self.set_line("lastlinedefined", origin.last_line)?;
        self.set_text("what", origin.what.to_bytes())
    }

    fn signature(&self) -> Result<()> {
        let signature = self.subject.signature(self.vm);
        self.set("nups", i64::from(signature.upvalues))?;
        self.set("nparams", i64::from(signature.parameters))?;
        self.set("isvararg", signature.is_vararg)
    }

    fn name(&self) -> Result<()> {
        let Some(name) = self.activation().and_then(Activation::name) else {
            return self.set_text("namewhat", "");
        };
        self.set_text("name", name.name)?;
        self.set_text("namewhat", name.kind)
    }

    fn transfer(&self) -> Result<()> {
        let (first, count) = self.activation().map_or((0, 0), |activation| self.vm.transferred(activation));
        self.set("ftransfer", first as i64)?;
        self.set("ntransfer", count as i64)
    }

    fn active_lines(&self) -> Result<()> {
        let Some(definition) = self.subject.definition() else { return Ok(()) };
        self.set("activelines", self.vm.active_lines(definition)?)
    }
}
