//! Reading Lua source. Standard input is read through the buffer of `io.stdin`, so that neither
//! takes what is meant for the other.

use std::fs::File;
use std::io;

use super::read::{Format, ReadError, read_all};
use super::stream::Stream;
use super::streams::Handle;
use crate::stdlib::buffer::Buffer;
use crate::stdlib::outcome::{error_text, os_str};
use crate::{Result, Str, Vm};

/// All of the file at `path`, or of standard input. The inner error is a message.
pub(in crate::stdlib) fn read_file(
    vm: &mut Vm,
    path: Option<&[u8]>,
) -> Result<std::result::Result<Buffer, Vec<u8>>> {
    let message = |action: &[u8], error: &io::Error| {
        [b"cannot ", action, b" ", path.unwrap_or(b"stdin"), b": ", error_text(error).as_bytes()].concat()
    };
    let contents = match path.map(|path| File::open(os_str(path))) {
        Some(Ok(file)) => read_all(vm, &mut Stream::file(file, false)),
        Some(Err(error)) => return Ok(Err(message(b"open", &error))),
        None => {
            let input = standard_input(vm);
            read_all(vm, &mut input.borrow_mut())
        }
    };
    Ok(raise_lua_error(vm, contents)?.map_err(|error| message(b"read", &error)))
}

/// The next line of standard input with its end, unless there is none or it cannot be read.
pub(in crate::stdlib) fn read_line(vm: &mut Vm) -> Result<Option<Str>> {
    let input = standard_input(vm);
    let line = Format::Line { keep_end: true }.read(vm, &mut input.borrow_mut());
    Ok(raise_lua_error(vm, line)?.ok().and_then(|line| line.as_str()))
}

fn standard_input(vm: &Vm) -> Handle {
    vm.library.streams.flush_stdout();
    vm.library.streams.stdin.clone()
}

/// Leaves only a failure of the system. An interrupt comes as one if it cuts a blocked read short.
fn raise_lua_error<T>(vm: &mut Vm, outcome: std::result::Result<T, ReadError>) -> Result<io::Result<T>> {
    match outcome {
        Ok(value) => Ok(Ok(value)),
        Err(ReadError::Lua(throw)) => Err(throw),
        Err(ReadError::System(error)) => vm.check_interrupt().map(|()| Err(error)),
    }
}
