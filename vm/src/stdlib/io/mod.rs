//! The `io` library (manual §6.8): opening files, and the default input and output.

mod file;
mod open_files;
mod read;
pub(super) mod source;
#[allow(unsafe_code)]
mod stream;

use std::io;

use file::File;
pub(super) use open_files::{OpenFiles, with_descriptor};
pub(super) use stream::Stream;

use super::new_library;
use super::outcome::{c_string, error_text, ret_failure};
use crate::{Call, Result, Return, Table, Tag, Userdata, Value, Vm};

/// One of the two default files.
#[derive(Clone, Copy)]
struct Role {
    name: &'static str,
    access: u8,
    index: usize,
}

const INPUT: Role = Role { name: "input", access: b'r', index: 0 };
const OUTPUT: Role = Role { name: "output", access: b'w', index: 1 };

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
    let [stdin, stdout, stderr] =
        [Stream::stdin(), Stream::stdout(), Stream::stderr()].map(|stream| wrap(vm, stream));
    for (name, file) in [("stdin", stdin), ("stdout", stdout), ("stderr", stderr)] {
        vm.set_named(io, name, file)?;
    }
    vm.library.files.add(stdout);
    vm.library.files.add(stderr);
    vm.library.default_files = [stdin.into(), stdout.into()];
    Ok(io)
}

fn wrap(vm: &mut Vm, stream: Stream) -> Userdata {
    let metatable = vm.heap.get_named(vm.registry(), file::TYPE_NAME).as_table();
    vm.heap.new_userdata(stream, metatable, None)
}

/// Makes a file of the stream that `open` gives.
fn new_file(vm: &mut Vm, open: impl FnMut() -> io::Result<Stream>) -> Result<io::Result<Value>> {
    Ok(with_descriptor(vm, open)?.map(|stream| {
        let file = wrap(vm, stream);
        vm.library.files.add(file);
        file.into()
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

fn open_or_raise(call: &mut Call<'_>, access: u8) -> Result<Value> {
    let name = call.bytes(1)?;
    new_file(call, || Stream::open(&c_string(name), access, false))?.or_else(|error| {
        call.check_interrupt()?;
        Err(call.error([b"cannot open file '", name, b"' (", error_text(&error).as_bytes(), b")"].concat()))
    })
}

fn open_file(call: &mut Call<'_>) -> Result<Return> {
    let (name, mode) = (call.bytes(1)?, call.optional(2, &b"r"[..], Call::bytes)?);
    match mode {
        [b'r' | b'w' | b'a', b'+', rest @ ..] | [b'r' | b'w' | b'a', rest @ ..]
            if rest.iter().all(|&byte| byte == b'b') =>
        {
            ret_file(call, Some(name), || Stream::open(&c_string(name), mode[0], mode.contains(&b'+')))
        }
        _ => Err(call.bad_arg(2, "invalid mode")),
    }
}

fn popen(call: &mut Call<'_>) -> Result<Return> {
    let command = call.bytes(1)?;
    let &[access @ (b'r' | b'w')] = call.optional(2, &b"r"[..], Call::bytes)? else {
        return Err(call.bad_arg(2, "invalid mode"));
    };
    call.flush_output();
    ret_file(call, Some(command), || Stream::process(&c_string(command), access))
}

fn tmpfile(call: &mut Call<'_>) -> Result<Return> {
    ret_file(call, None, Stream::temporary)
}

fn file_type(call: &mut Call<'_>) -> Result<Return> {
    let name = File::of(call.any(1)?)
        .map(|file| call.heap.intern(if file.is_open() { "file" } else { "closed file" }));
    call.ret(name)
}

#[inline]
fn current(vm: &Vm, role: Role) -> Value {
    vm.library.default_files[role.index]
}

#[inline]
fn default_file<'vm>(call: &mut Call<'vm>, role: Role) -> Result<File<'vm>> {
    let file = File::of(current(call, role)).filter(File::is_open);
    file.ok_or_else(|| call.error(format!("default {} file is closed", role.name)))
}

/// `io.input` and `io.output`.
fn redirect(call: &mut Call<'_>, role: Role) -> Result<Return> {
    let file = match call.arg(1).tag() {
        Tag::Nil => current(call, role),
        Tag::Str | Tag::Int | Tag::Float => open_or_raise(call, role.access)?,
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
    let file = if is_named { open_or_raise(call, b'r')? } else { current(call, INPUT) };
    let file = File::open(call, file)?;
    file::ret_lines(call, file, is_named)
}
