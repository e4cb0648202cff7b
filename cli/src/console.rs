//! What scripts and the prompt share of the terminal: Ctrl-C, error messages and the command's own output.

use std::io::Write;

use moontide::{Error, ErrorKind, FromLuaMulti, IntoLua, IntoLuaMulti, Lua, Result, Value};

use crate::signals;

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
