//! `debug.getinfo`.

use moontide_bytecode::short_source;
use moontide_vm::{Activation, Call, Closure, Definition, Result, Return, Table, Value, Vm};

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
    (b'f', |info| info.set("func", info.function())),
];

enum Subject<'a> {
    Function(Value<'a>),
    Call(Activation<'a>),
}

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
        if let Subject::Call(activation) = &self.subject { Some(activation) } else { None }
    }

    fn function(&self) -> Value<'a> {
        match &self.subject {
            Subject::Function(function) => *function,
            Subject::Call(activation) => self.vm.function_of(activation),
        }
    }

    fn definition(&self) -> Option<Definition<'a>> {
        match &self.subject {
            Subject::Function(function) => function.as_closure().map(Closure::definition),
            Subject::Call(activation) => activation.definition(),
        }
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
        let definition = self.definition();
        let source = definition.map_or(&b"=[C]"[..], Definition::source);
        let first_line = definition.map(|code| code.function().first_line);
        self.set_text("source", source)?;
        self.set_text("short_src", short_source(source))?;
        self.set_line("linedefined", first_line)?;
        self.set_line("lastlinedefined", definition.map(|code| code.function().last_line))?;
        let what = match first_line {
            None => "C",
            Some(0) => "main",
            Some(_) => "Lua",
        };
        self.set_text("what", what)
    }

    fn signature(&self) -> Result<()> {
        let function = self.definition().map(Definition::function);
        let upvalues =
            function.map_or_else(|| self.function().upvalue_count(), |function| function.upvalues.len());
        self.set("nups", upvalues as i64)?;
        self.set("nparams", function.map_or(0, |function| i64::from(function.params)))?;
        self.set("isvararg", function.is_none_or(|function| function.is_vararg))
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
        let Some(definition) = self.definition() else { return Ok(()) };
        self.set("activelines", self.vm.active_lines(definition)?)
    }
}
