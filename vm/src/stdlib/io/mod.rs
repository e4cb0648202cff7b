//! The `io` library (manual §6.8): opening files, and the default input and output.

mod file;
mod read;
pub(super) mod source;
mod stream;
mod streams;

use std::fs::{self, OpenOptions};
use std::io;
use std::process::Stdio;

use file::File;
use stream::Stream;
use streams::Handle;
pub(super) use streams::Streams;

use super::new_library;
use super::outcome::{error_text, os_str, ret_failure, shell};
use super::sys::{self, Standard};
use crate::{Call, Result, Return, Table, Tag, Value, Vm};

/// One of the two default files.
#[derive(Clone, Copy)]
struct Role {
    name: &'static str,
    mode: &'static [u8],
    index: usize,
}

const INPUT: Role = Role { name: "input", mode: b"r", index: 0 };
const OUTPUT: Role = Role { name: "output", mode: b"w", index: 1 };

pub(super) fn open(vm: &mut Vm) -> Result<Table> {
    let io = new_library(
        vm,
        &[
            ("close", close, None),
            ("flush", |call| default_file(call, OUTPUT).and_then(|file| file::flush(call, file)), None),
            ("input", |call| redirect(call, INPUT), None),
            ("lines", lines, None),
            ("open", open_file, None),
            ("output", |call| redirect(call, OUTPUT), None),
            ("popen", popen, None),
            ("read", |call| default_file(call, INPUT).and_then(|file| file::read(call, file, 1)), None),
            ("tmpfile", tmpfile, None),
            ("type", file_type, None),
            ("write", |call| default_file(call, OUTPUT).and_then(|file| file::write(call, file, 1)), None),
        ],
    )?;
    let metatable = file::new_metatable(vm)?;
    vm.set_named(vm.registry(), file::TYPE_NAME, metatable)?;
    let streams = &mut vm.library.streams;
    for (name, handle, role) in [
        ("stdin", streams.stdin.clone(), Some(INPUT)),
        ("stdout", streams.stdout.clone(), Some(OUTPUT)),
        ("stderr", streams.add(Stream::from_standard(Standard::Error)), None),
    ] {
        let file = wrap(vm, handle);
        vm.set_named(io, name, file)?;
        if let Some(role) = role {
            vm.library.default_files[role.index] = file;
        }
    }
    Ok(io)
}

fn wrap(vm: &mut Vm, handle: Handle) -> Value {
    let metatable = vm.get_named(vm.registry(), file::TYPE_NAME).as_table();
    vm.new_userdata(handle, metatable, None).into()
}

/// Makes a file of the stream that `open` gives.
fn new_file(vm: &mut Vm, mut open: impl FnMut() -> io::Result<Stream>) -> Result<io::Result<Value>> {
    let mut stream = open();
    // Programs leave files for the collector to close, and ours runs less often than they expect.
    if stream.as_ref().is_err_and(|error| error.raw_os_error() == Some(libc::EMFILE)) {
        vm.collect_garbage(true)?;
        stream = open();
    }
    Ok(stream.map(|stream| {
        let handle = vm.library.streams.add(stream);
        wrap(vm, handle)
    }))
}

fn ret_file(
    call: &mut Call<'_>,
    name: Option<&[u8]>,
    open: impl FnMut() -> io::Result<Stream>,
) -> Result<Return> {
    match new_file(call, open)? {
        Ok(file) => call.ret(file),
        Err(error) => ret_failure(call, &error, name),
    }
}

/// `mode` is one that `io.open` accepts.
fn open_stream(name: &[u8], mode: &[u8]) -> io::Result<Stream> {
    let (access, update) = (mode[0], mode.contains(&b'+'));
    let writable = access != b'r' || update;
    let mut options = OpenOptions::new();
    options.read(access == b'r' || update).write(writable).create(access != b'r');
    let mut stream =
        Stream::file(options.truncate(access == b'w').append(access == b'a').open(os_str(name))?, writable);
    if access == b'a' && !update {
        // Only for `seek` to report, and a pipe has no position.
        let _ = stream.seek(io::SeekFrom::End(0));
    }
    Ok(stream)
}

fn open_or_raise(call: &mut Call<'_>, mode: &[u8]) -> Result<Value> {
    let name = call.bytes(1)?;
    new_file(call, || open_stream(name, mode))?.map_err(|error| {
        call.error([b"cannot open file '", name, b"' (", error_text(&error).as_bytes(), b")"].concat())
    })
}

fn open_file(call: &mut Call<'_>) -> Result<Return> {
    let (name, mode) = (call.bytes(1)?, call.optional(2, &b"r"[..], Call::bytes)?);
    match mode {
        [b'r' | b'w' | b'a', b'+', rest @ ..] | [b'r' | b'w' | b'a', rest @ ..]
            if rest.iter().all(|&byte| byte == b'b') =>
        {
            ret_file(call, Some(name), || open_stream(name, mode))
        }
        _ => Err(call.bad_arg(2, "invalid mode")),
    }
}

fn popen(call: &mut Call<'_>) -> Result<Return> {
    let text = call.bytes(1)?;
    let mut command = shell(text);
    match call.optional(2, &b"r"[..], Call::bytes)? {
        b"r" => command.stdout(Stdio::piped()),
        b"w" => command.stdin(Stdio::piped()),
        _ => return Err(call.bad_arg(2, "invalid mode")),
    };
    call.library.streams.flush_all();
    ret_file(call, Some(text), || command.spawn().map(Stream::process))
}

fn tmpfile(call: &mut Call<'_>) -> Result<Return> {
    ret_file(call, None, || {
        let (file, path) = sys::temporary_file()?;
        fs::remove_file(path)?;
        Ok(Stream::file(file, true))
    })
}

fn file_type(call: &mut Call<'_>) -> Result<Return> {
    let name =
        File::of(call.any(1)?).map(|file| call.intern(if file.is_open() { "file" } else { "closed file" }));
    call.ret(name)
}

#[inline]
fn current(vm: &Vm, role: Role) -> Value {
    vm.library.default_files[role.index]
}

#[inline]
fn default_file(call: &mut Call<'_>, role: Role) -> Result<File> {
    let file = File::of(current(call, role)).filter(File::is_open);
    file.ok_or_else(|| call.error(format!("default {} file is closed", role.name)))
}

/// `io.input` and `io.output`.
fn redirect(call: &mut Call<'_>, role: Role) -> Result<Return> {
    let file = match call.arg(1).tag() {
        Tag::Nil => current(call, role),
        Tag::Str | Tag::Int | Tag::Float => open_or_raise(call, role.mode)?,
        _ => File::open(call, call.arg(1))?.value,
    };
    call.library.default_files[role.index] = file;
    call.ret(file)
}

fn close(call: &mut Call<'_>) -> Result<Return> {
    let file = if call.arg_count() == 0 { current(call, OUTPUT) } else { call.arg(1) };
    let file = File::open(call, file)?;
    file::close(call, file)
}

fn lines(call: &mut Call<'_>) -> Result<Return> {
    let is_named = !call.arg(1).is_nil();
    let file = if is_named { open_or_raise(call, b"r")? } else { current(call, INPUT) };
    let file = File::open(call, file)?;
    file::ret_lines(call, file, is_named)
}
