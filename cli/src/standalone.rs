//! Does what the `lua` command does (manual, §7): `arg`, `LUA_INIT`, `-e`, `-l`, the script and the prompt.

use std::cell::Cell;
use std::ffi::OsStr;
use std::io::{IsTerminal, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;
use std::rc::Rc;

use moontide::{
    Chunk, Error, ErrorKind, FromLuaMulti, IntoLua, IntoLuaMulti, Lua, MultiValue, Result, Value,
};

use crate::arguments::{Action, Invocation};
use crate::prompt::Prompt;
use crate::session::Session;
use crate::{Failure, signals};

const VERSION: &str = concat!("Lua 5.4 (moontide ", env!("CARGO_PKG_VERSION"), ")\n");

pub(crate) fn run(invocation: Invocation) -> Result<ExitCode, Failure> {
    let session = Session::start(&invocation.options, invocation.ignore_environment)?;
    let program = invocation.words.first().map_or(&b"moontide"[..], |name| name.as_bytes());
    let prefix = [program, b": "].concat();
    let has_traceback = !invocation.hides_traceback;
    let outcome = follow_in_host_function(session.lua(), invocation);
    if let Err(error) = &outcome {
        report(session.lua(), &prefix, error, has_traceback);
    }
    Ok(session.finish(if outcome.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }))
}

/// There the stack is as deep as under `lua`, which `debug` and tracebacks show. An error goes
/// around that function, since raising it again would call its `__tostring` twice.
fn follow_in_host_function(lua: &Lua, invocation: Invocation) -> Result<()> {
    let outcome = Rc::new(Cell::new(Ok(())));
    let sink = Rc::clone(&outcome);
    let main = lua.create_function(move |lua, ()| {
        sink.set(follow(lua, &invocation));
        Ok(())
    })?;
    let called = main.call::<()>(());
    outcome.replace(Ok(())).and(called)
}

/// Does what the command line says, in the order that the manual gives.
fn follow(lua: &Lua, invocation: &Invocation) -> Result<()> {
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
    invocation.actions.iter().try_for_each(|action| perform(lua, action))?;
    if let Some(position) = invocation.script {
        let path = &invocation.words[position];
        let script = if invocation.script_is_stdin { lua.load_stdin() } else { lua.load_file(path) };
        call::<()>(lua, script.into_function()?, script_arguments(lua)?)?;
    }
    match prompt {
        Some(prompt) => {
            if is_bare {
                write_now(lua, VERSION.as_bytes());
            }
            prompt.run(lua)
        }
        None if is_bare => execute(lua, lua.load_stdin()),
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

fn perform(lua: &Lua, action: &Action) -> Result<()> {
    match action {
        Action::Execute(source) => execute(lua, lua.load(source).set_name("=(command line)")),
        Action::Require { global, module } => {
            let require: Value = lua.globals().get("require")?;
            let loaded: Value = call(lua, require, OsStr::from_bytes(module))?;
            lua.globals().set(OsStr::from_bytes(global), loaded)
        }
        Action::EnableWarnings => {
            lua.enable_warnings(true);
            Ok(())
        }
    }
}

fn execute(lua: &Lua, chunk: Chunk<'_>) -> Result<()> {
    call(lua, chunk.into_function()?, ())
}

/// A call that Ctrl-C can interrupt.
pub(crate) fn call<R: FromLuaMulti>(lua: &Lua, callee: impl IntoLua, args: impl IntoLuaMulti) -> Result<R> {
    signals::with_ctrl_c(|| lua.call(callee, args))
}

/// Shows an error on standard error, after all that the script has printed.
pub(crate) fn report(lua: &Lua, prefix: &[u8], error: &Error, has_traceback: bool) {
    let mut text = [prefix, error.message_bytes(), b"\n"].concat();
    if has_traceback
        && matches!(error.kind(), ErrorKind::Runtime | ErrorKind::Timeout)
        && !describes_itself(lua, error)
        && let Some(traceback) = error.traceback()
    {
        text.extend(traceback.bytes().chain(*b"\n"));
    }
    lua.flush_output();
    // There is nowhere to report that this failed.
    let _ = std::io::stderr().write_all(&text);
}

/// Whether the message comes from a `__tostring`, which then has the last word.
fn describes_itself(lua: &Lua, error: &Error) -> bool {
    matches!(lua.error_value(error), Some(Value::Table(_) | Value::UserData(_)))
        && !error.message_bytes().starts_with(b"(error object is a ")
}

/// Writes to standard output, after all that the script has printed. As with `print`, a failure goes unreported.
pub(crate) fn write_now(lua: &Lua, text: &[u8]) {
    lua.flush_output();
    let mut stdout = std::io::stdout();
    let _ = stdout.write_all(text).and_then(|()| stdout.flush());
}
