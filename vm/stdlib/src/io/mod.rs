//! The `io` library (manual §6.8): opening files, and the default input and output.

mod file;
mod open_files;
mod read;
pub(super) mod source;
#[allow(unsafe_code)]
mod stream;

use std::cell::RefCell;
use std::io;

use moontide_vm::{Call, Result, Return, Root, Table, Tag, Userdata, Value, Vm};

use file::File;
use open_files::open_files;
pub(super) use open_files::with_descriptor;
pub use open_files::{buffer_output_by_line, flush_output};
pub(super) use stream::Stream;
pub use stream::{FileKind, close_own_file, stream_address};

use super::new_library;
use super::outcome::{c_string, error_text, ret_failure};

/// One of the two default files.
#[derive(Clone, Copy)]
struct Role {
    name: &'static str,
    access: u8,
    index: usize,
}

const INPUT: Role = Role { name: "input", access: b'r', index: 0 };
const OUTPUT: Role = Role { name: "output", access: b'w', index: 1 };

/// The default files, by their roles' indices.
#[derive(Default)]
struct DefaultFiles(RefCell<[Option<Root>; 2]>);

pub(super) fn open(vm: &Vm) -> Result<Table<'_>> {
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
    file::define_metatable(vm)?;
    let [stdin, stdout, stderr] =
        [Stream::stdin(), Stream::stdout(), Stream::stderr()].map(|stream| wrap(vm, stream));
    for (name, file) in [("stdin", stdin), ("stdout", stdout), ("stderr", stderr)] {
        vm.set_named(io, name, file)?;
    }
    open_files(vm).add(stdout);
    open_files(vm).add(stderr);
    set_current(vm, INPUT, stdin.into());
    set_current(vm, OUTPUT, stdout.into());
    Ok(io)
}

fn wrap(vm: &Vm, stream: Stream) -> Userdata<'_> {
    let metatable = vm.get_named(vm.registry(), file::TYPE_NAME).as_table();
    vm.new_userdata(stream, metatable)
}

/// Pushes a file of the stream that `open` gives, and returns its slot.
fn new_file(vm: &mut Vm, open: impl FnMut() -> io::Result<Stream>) -> Result<io::Result<usize>> {
    Ok(with_descriptor(vm, open)?.map(|stream| {
        let file = wrap(vm, stream);
        open_files(vm).add(file);
        vm.push(file)
    }))
}

fn ret_file(
    call: &mut Call<'_>,
    name: Option<&[u8]>,
    open: impl FnMut() -> io::Result<Stream>,
) -> Result<Return> {
    match new_file(call, open)? {
        Ok(slot) => call.ret_from(slot),
        Err(error) => ret_failure(call, &error, name),
    }
}

fn open_or_raise<'a>(call: &mut Call<'a>, access: u8) -> Result<Value<'a>> {
    let name = call.bytes(1)?;
    let opened = new_file(call, || Stream::open(&c_string(name), access, false))?;
    opened.map(|slot| call.keep(slot)).or_else(|error| {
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
    flush_output(call);
    ret_file(call, Some(command), || Stream::process(&c_string(command), access))
}

fn tmpfile(call: &mut Call<'_>) -> Result<Return> {
    ret_file(call, None, Stream::temporary)
}

fn file_type(call: &mut Call<'_>) -> Result<Return> {
    let name = File::of(call, call.any(1)?)
        .map(|file| call.intern(if file.is_open() { "file" } else { "closed file" }));
    call.ret(name)
}

#[inline]
fn current(vm: &Vm, role: Role) -> Value<'_> {
    vm.state::<DefaultFiles>().0.borrow()[role.index].as_ref().and_then(|file| file.get(vm)).into()
}

fn set_current(vm: &Vm, role: Role, file: Value<'_>) {
    vm.state::<DefaultFiles>().0.borrow_mut()[role.index] = Some(vm.root(file));
}

#[inline]
fn default_file<'a>(call: &'a Call<'_>, role: Role) -> Result<File<'a>> {
    let file = File::of(call, current(call, role)).filter(File::is_open);
    file.ok_or_else(|| call.error(format!("default {} file is closed", role.name)))
}

/// `io.input` and `io.output`.
fn redirect(call: &mut Call<'_>, role: Role) -> Result<Return> {
    let file = match call.arg(1).tag() {
        Tag::Nil => current(call, role),
        Tag::Str | Tag::Int | Tag::Float => open_or_raise(call, role.access)?,
        _ => File::open(call, call.arg(1))?.value,
    };
    set_current(call, role, file);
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
