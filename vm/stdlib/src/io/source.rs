//! Reading Lua source from a file or from standard input.

use std::io;

use moontide_vm::{Buffer, Result, Str, Vm};

use super::read::{Format, ReadError, read_up_to};
use super::stream::Stream;
use super::with_descriptor;
use crate::outcome::{c_string, error_text};

/// All of the file at `path`, or of standard input. The inner error is a message. This may collect garbage.
pub(crate) fn read_file(vm: &mut Vm, path: Option<&[u8]>) -> Result<std::result::Result<Buffer, Vec<u8>>> {
    let message = |action: &[u8], error: &io::Error| {
        [b"cannot ", action, b" ", path.unwrap_or(b"stdin"), b": ", error_text(error).as_bytes()].concat()
    };
    let opened = match path.map(c_string) {
        Some(path) => with_descriptor(vm, || Stream::open(&path, b'r', false))?,
        None => Ok(Stream::stdin()),
    };
    let stream = match opened {
        Ok(stream) => stream,
        Err(error) => return vm.check_interrupt().map(|()| Err(message(b"open", &error))),
    };
    let contents = read_up_to(vm, &mut stream.reader(), usize::MAX);
    Ok(raise_lua_error(vm, contents)?.map_err(|error| message(b"read", &error)))
}

/// The next line of standard input with its end, unless there is none or it cannot be read.
pub(crate) fn read_line(vm: &Vm) -> Result<Option<Str<'_>>> {
    let line = Format::Line { keep_end: true }.read(vm, &mut Stream::stdin().reader());
    Ok(raise_lua_error(vm, line)?.ok().and_then(|line| line.as_str()))
}

/// Leaves only a failure of the system. An interrupt comes as one if it cuts a blocked read short.
fn raise_lua_error<T>(vm: &Vm, outcome: std::result::Result<T, ReadError>) -> Result<io::Result<T>> {
    match outcome {
        Ok(value) => Ok(Ok(value)),
        Err(ReadError::Lua(throw)) => Err(throw),
        Err(ReadError::System(error)) => vm.check_interrupt().map(|()| Err(error)),
    }
}
