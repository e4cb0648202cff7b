//! How `io` and `os` pass names to the system, and report what came of a call.

use std::ffi::{CString, OsStr};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use moontide_vm::{Call, Result, Return, Value, Vm};

/// A file name or a command. As in C, it ends at its first zero.
pub(super) fn os_str(bytes: &[u8]) -> &OsStr {
    OsStr::from_bytes(&bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())])
}

/// [`os_str`], for the C library.
pub fn c_string(bytes: &[u8]) -> CString {
    CString::new(os_str(bytes).as_bytes()).expect("it was cut at its first zero")
}

/// The system's words for an error, without the number that `Display` adds.
pub(super) fn error_text(error: &io::Error) -> String {
    if error.raw_os_error() == Some(0) {
        return "(no extra info)".to_owned();
    }
    let mut text = error.to_string();
    text.truncate(text.rfind(" (os error").unwrap_or(text.len()));
    text
}

/// Returns nil, a message that starts with the file's `name`, and the error's number.
#[cold]
pub(super) fn ret_failure(call: &Call<'_>, error: &io::Error, name: Option<&[u8]>) -> Result<Return> {
    // A signal that stops the script also cuts a blocked read short.
    call.check_interrupt()?;
    call.ret_from(push_failure(call, error, name)?)
}

/// Pushes what [`ret_failure`] returns, and gives the first slot.
pub fn push_failure(vm: &Vm, error: &io::Error, name: Option<&[u8]>) -> Result<usize> {
    let prefix = name.map(|name| [os_str(name).as_bytes(), b": "].concat()).unwrap_or_default();
    let message = vm.join_strings(&[&prefix, error_text(error).as_bytes()])?;
    Ok(vm.push_all(&[Value::NIL, message.into(), i64::from(error.raw_os_error().unwrap_or(0)).into()]))
}

/// Returns the value, or else as [`ret_failure`].
#[inline]
pub(super) fn ret_outcome<'a>(
    call: &Call<'_>,
    outcome: io::Result<impl Into<Value<'a>>>,
    name: Option<&[u8]>,
) -> Result<Return> {
    match outcome {
        Ok(value) => call.ret(value),
        Err(error) => ret_failure(call, &error, name),
    }
}

/// Returns true or nil, `"exit"` or `"signal"`, and the number that goes with that.
pub(super) fn ret_status(call: &Call<'_>, status: ExitStatus) -> Result<Return> {
    call.ret_from(push_status(call, status))
}

/// Pushes what [`ret_status`] returns, and gives the first slot.
pub fn push_status(vm: &Vm, status: ExitStatus) -> usize {
    let (how, number) =
        status.signal().map_or(("exit", status.code().unwrap_or(0)), |signal| ("signal", signal));
    let how = vm.intern(how);
    vm.push_all(&[status.success().then_some(true).into(), how.into(), i64::from(number).into()])
}
