//! Does what the `lua` command does (manual, §7): `arg`, `LUA_INIT`, `-e`, `-l`, the script and the prompt.

use std::cell::Cell;
use std::ffi::OsStr;
use std::io::IsTerminal;
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;
use std::rc::Rc;

use moontide::{Chunk, Error, Lua, MultiValue, Result, Value};

use crate::arguments::{Action, Invocation};
use crate::console::{call, report, write_now};
use crate::failure::Failure;
use crate::prompt::Prompt;
use crate::records::{Records, ToolRecord};
use crate::session::Session;

const VERSION: &str = concat!("Lua 5.4 (moontide ", env!("CARGO_PKG_VERSION"), ")\n");

pub(crate) fn run(invocation: Invocation, tool: Option<Box<dyn ToolRecord>>) -> Result<ExitCode, Failure> {
    let records = Records::open(&invocation.options, invocation.script_path(), tool)?;
    let session = Session::start(&invocation.options, records, invocation.ignore_environment)?;
    let program = invocation.words.first().map_or(&b"moontide"[..], |name| name.as_bytes());
    let prefix = [program, b": "].concat();
    let has_traceback = !invocation.hides_traceback;
    let has_started = Rc::new(Cell::new(false));
    let outcome = follow_in_host_function(session.lua(), invocation, Rc::clone(&has_started));
    if let Err(error) = &outcome {
        report(session.lua(), &prefix, error, has_traceback);
    }
    if outcome.is_err() && !has_started.get() {
        session.discard_records();
    }
    Ok(session.finish(outcome.as_ref().err()))
}

/// There the stack is as deep as under `lua`, which `debug` and tracebacks show. An error goes
/// around that function, since raising it again would call its `__tostring` twice.
fn follow_in_host_function(lua: &Lua, invocation: Invocation, has_started: Rc<Cell<bool>>) -> Result<()> {
    let outcome = Rc::new(Cell::new(Ok(())));
    let sink = Rc::clone(&outcome);
    let main = lua.create_function(move |lua, ()| {
        sink.set(follow(lua, &invocation, &has_started));
        Ok(())
    })?;
    let called = main.call::<()>(());
    outcome.replace(Ok(())).and(called)
}

/// Does what the command line says, in the order that the manual gives. `has_started` is set once
/// the script has compiled, or if there is none, the code that stands in for it.
fn follow(lua: &Lua, invocation: &Invocation, has_started: &Cell<bool>) -> Result<()> {
    if invocation.show_version {
        write_now(lua, VERSION.as_bytes());
    }
    // The script's name goes to index 0, or the program's if there is no script.
    let indices = -(invocation.script.unwrap_or(0) as i64)..;
    lua.globals().set("arg", lua.create_table_from(indices.zip(invocation.words.iter().cloned()))?)?;
    let is_bare = invocation.reads_stdin_by_default();
    let wants_prompt = invocation.interactive || is_bare && std::io::stdin().is_terminal();
    let prompt = wants_prompt.then(|| Prompt::new(lua, !invocation.ignore_environment)).transpose()?;
    if !invocation.ignore_environment {
        run_init(lua)?;
    }
    let start = |chunk: Chunk<'_>| chunk.into_function().inspect(|_| has_started.set(true));
    for action in &invocation.actions {
        match action {
            Action::Execute(source) => {
                let chunk = lua.load(source).set_name("=(command line)");
                let function = if invocation.script.is_none() { start(chunk) } else { chunk.into_function() };
                call(lua, function?, ())?
            }
            Action::Require { global, module } => require(lua, global, module)?,
            Action::EnableWarnings => lua.enable_warnings(true),
        }
    }
    if let Some(position) = invocation.script {
        let path = &invocation.words[position];
        let script = if invocation.script_is_stdin { lua.load_stdin() } else { lua.load_file(path) };
        call::<()>(lua, start(script)?, script_arguments(lua)?)?;
    }
    match prompt {
        Some(prompt) => {
            if is_bare {
                write_now(lua, VERSION.as_bytes());
            }
            has_started.set(true);
            prompt.run(lua)
        }
        None if is_bare => call(lua, start(lua.load_stdin())?, ()),
        None => Ok(()),
    }
}

/// They come from `arg`, which earlier chunks may have changed.
fn script_arguments(lua: &Lua) -> Result<MultiValue> {
    let Value::Table(arg) = lua.globals().get("arg")? else {
        return Err(Error::runtime("'arg' is not a table"));
    };
    (1..=arg.raw_len()).map(|index| arg.raw_get(index)).collect()
}

fn run_init(lua: &Lua) -> Result<()> {
    let variable = |name| Some((name, std::env::var_os(name)?));
    let Some((name, value)) = variable("LUA_INIT_5_4").or_else(|| variable("LUA_INIT")) else {
        return Ok(());
    };
    match value.as_bytes() {
        [b'@', path @ ..] => execute(lua, lua.load_file(OsStr::from_bytes(path))),
        source => execute(lua, lua.load(source).set_name(format!("={name}"))),
    }
}

fn require(lua: &Lua, global: &[u8], module: &[u8]) -> Result<()> {
    let require: Value = lua.globals().get("require")?;
    let loaded: Value = call(lua, require, OsStr::from_bytes(module))?;
    lua.globals().set(OsStr::from_bytes(global), loaded)
}

fn execute(lua: &Lua, chunk: Chunk<'_>) -> Result<()> {
    call(lua, chunk.into_function()?, ())
}
