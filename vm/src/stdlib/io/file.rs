//! File handles and their methods.

use std::cell::RefMut;
use std::io::{self, SeekFrom};

use smallvec::SmallVec;

use super::read::{Format, ReadError};
use super::stream::{Buffering, Stream};
use super::streams::Handle;
use crate::host::write_number;
use crate::stdlib::new_library;
use crate::stdlib::outcome::{error_text, ret_failure, ret_outcome, ret_status};
use crate::stdlib::sys::Standard;
use crate::{Call, Event, Result, Return, Table, Value, Vm};

pub(super) const TYPE_NAME: &str = "FILE*";
const MAX_LINES_FORMATS: usize = 250;

pub(super) fn new_metatable(vm: &mut Vm) -> Result<Table> {
    let methods = new_library(
        vm,
        &[
            ("close", |call| method(call, close), None),
            ("flush", |call| method(call, flush), None),
            ("lines", |call| method(call, |call, file| ret_lines(call, file, false)), None),
            ("read", |call| method(call, |call, file| read(call, file, 2)), None),
            ("seek", |call| method(call, seek), None),
            ("setvbuf", |call| method(call, setvbuf), None),
            ("write", |call| method(call, |call, file| write(call, file, 2)), None),
        ],
    )?;
    let metatable = new_library(
        vm,
        &[("__close", release, None), ("__gc", release, None), ("__tostring", tostring, None)],
    )?;
    let name = vm.intern(TYPE_NAME);
    vm.set_field(metatable, vm.names[Event::Name], name)?;
    vm.set_field(metatable, vm.names[Event::Index], methods)?;
    Ok(metatable)
}

/// A file's userdata and its stream. No Lua code may run while the stream is borrowed.
pub(super) struct File {
    pub value: Value,
    handle: Handle,
}

impl File {
    #[inline]
    pub(super) fn of(value: Value) -> Option<Self> {
        Some(Self { value, handle: value.as_userdata()?.data::<Handle>()?.borrow().clone() })
    }

    /// `value`, which errors call the first argument.
    #[inline]
    fn any(call: &mut Call<'_>, value: Value) -> Result<Self> {
        Self::of(value).ok_or_else(|| call.bad_type(1, TYPE_NAME))
    }

    /// As [`File::any`], unless the file is closed.
    #[inline]
    pub(super) fn open(call: &mut Call<'_>, value: Value) -> Result<Self> {
        Some(Self::any(call, value)?)
            .filter(Self::is_open)
            .ok_or_else(|| call.error("attempt to use a closed file"))
    }

    #[inline]
    pub(super) fn is_open(&self) -> bool {
        self.stream().is_open()
    }

    #[inline]
    fn stream(&self) -> RefMut<'_, Stream> {
        self.handle.borrow_mut()
    }
}

/// Runs `body` on the open file in the first argument.
#[inline]
fn method(call: &mut Call<'_>, body: impl FnOnce(&mut Call<'_>, File) -> Result<Return>) -> Result<Return> {
    let file = File::open(call, call.arg(1))?;
    body(call, file)
}

pub(super) fn close(call: &mut Call<'_>, file: File) -> Result<Return> {
    if file.stream().standard().is_some() {
        let message = call.intern("cannot close standard file");
        return call.ret_all(&[Value::NIL, message.into()]);
    }
    if file.stream().is_process() {
        call.library.streams.flush_stdout();
    }
    match file.stream().close() {
        Ok(Some(status)) => ret_status(call, status),
        closed => ret_outcome(call, closed.map(|_| true), None),
    }
}

fn release(call: &mut Call<'_>) -> Result<Return> {
    let file = File::any(call, call.arg(1))?;
    close(call, file)?;
    call.ret_none()
}

fn tostring(call: &mut Call<'_>) -> Result<Return> {
    let file = File::any(call, call.arg(1))?;
    let state = if file.is_open() { format!("{:#x}", file.value.bits()) } else { "closed".to_owned() };
    call.ret_bytes(format!("file ({state})"))
}

pub(super) fn flush(call: &mut Call<'_>, file: File) -> Result<Return> {
    ret_outcome(call, file.stream().flush().map(|()| true), None)
}

fn seek(call: &mut Call<'_>, file: File) -> Result<Return> {
    let start: fn(i64) -> SeekFrom = |offset| SeekFrom::Start(offset as u64);
    let origin =
        call.option(2, Some("cur"), &[("set", start), ("cur", SeekFrom::Current), ("end", SeekFrom::End)])?;
    let target = origin(call.optional(3, 0, Call::int)?);
    ret_outcome(call, file.stream().seek(target).map(|position| position as i64), None)
}

fn setvbuf(call: &mut Call<'_>, file: File) -> Result<Return> {
    let modes = [("no", Buffering::None), ("line", Buffering::Line), ("full", Buffering::Full)];
    let buffering = call.option(2, None, &modes)?;
    // The size is only a hint.
    call.optional(3, 0, Call::int)?;
    ret_outcome(call, file.stream().set_buffering(buffering).map(|()| true), None)
}

/// Writes the arguments from `first` on.
pub(super) fn write(call: &mut Call<'_>, file: File, first: usize) -> Result<Return> {
    let mut stream = file.stream();
    if stream.standard() == Some(Standard::Error) {
        call.library.streams.flush_stdout();
    }
    let mut outcome = Ok(());
    for index in first..=call.arg_count() {
        call.check_interrupt()?;
        outcome = outcome.and(match call.arg(index).as_number() {
            Some(number) => stream.write_with(|output| {
                write_number(number, output);
                // Unlike `tostring`, this does not mark a whole float as one.
                if call.arg(index).as_float().is_some() && output.ends_with(b".0") {
                    output.truncate(output.len() - 2);
                }
            }),
            None => stream.write_bytes(call.bytes(index)?),
        });
    }
    ret_outcome(call, outcome.map(|()| file.value), None)
}

/// Pushes a value for each of `count` formats, up to the first nil.
#[inline]
fn push_reads(
    call: &mut Call<'_>,
    file: &File,
    count: usize,
    format: impl Fn(&mut Call<'_>, usize) -> Result<Format>,
) -> Result<io::Result<()>> {
    let mut stream = file.stream();
    if stream.buffered().is_empty() && (stream.standard() == Some(Standard::Input) || stream.is_process()) {
        call.library.streams.flush_stdout();
    }
    for index in 0..count.max(1) {
        let format = if count == 0 { Format::DEFAULT } else { format(call, index)? };
        let value = match format.read(call, &mut stream) {
            Ok(value) => value,
            Err(ReadError::Lua(throw)) => return Err(throw),
            Err(ReadError::System(error)) => return Ok(Err(error)),
        };
        call.push(value);
        if value.is_nil() {
            break;
        }
    }
    Ok(Ok(()))
}

/// Reads by the formats in the arguments from `first` on.
pub(super) fn read(call: &mut Call<'_>, file: File, first: usize) -> Result<Return> {
    let (results, count) = (call.top(), call.arg_count() + 1 - first);
    match push_reads(call, &file, count, |call, index| {
        Format::parse(call, call.arg(first + index), first + index)
    })? {
        Ok(()) => call.ret_from(results),
        Err(error) => ret_failure(call, &error, None),
    }
}

// The upvalues of a `lines` iterator.
const FILE: usize = 0;
const CLOSES_AT_END: usize = 1;
const FIRST_FORMAT: usize = 2;

/// Returns an iterator over the formats from the second argument on. If it is to close the file at
/// the end, the file is also the loop's closing value.
pub(super) fn ret_lines(call: &mut Call<'_>, file: File, closes_at_end: bool) -> Result<Return> {
    let formats = call.args().get(1..).unwrap_or_default();
    if formats.len() > MAX_LINES_FORMATS {
        return Err(call.bad_arg(MAX_LINES_FORMATS + 2, "too many arguments"));
    }
    let state = [file.value, closes_at_end.into()];
    let upvalues: SmallVec<[Value; 8]> = state.iter().chain(formats).copied().collect();
    let iterator = call.new_function_with(lines_step, &upvalues).into();
    if closes_at_end {
        call.ret_all(&[iterator, Value::NIL, Value::NIL, file.value])
    } else {
        call.ret(iterator)
    }
}

fn lines_step(call: &mut Call<'_>) -> Result<Return> {
    let Some(file) = File::of(call.upvalue(FILE)).filter(File::is_open) else {
        return Err(call.error("file is already closed"));
    };
    let (results, count) = (call.top(), call.upvalue_count() - FIRST_FORMAT);
    let format =
        |call: &mut Call<'_>, index| Format::parse(call, call.upvalue(FIRST_FORMAT + index), index + 2);
    if let Err(error) = push_reads(call, &file, count, format)? {
        call.check_interrupt()?;
        return Err(call.error(error_text(&error)));
    }
    if !call.slot(results).is_nil() {
        return call.ret_from(results);
    }
    if call.upvalue(CLOSES_AT_END).is_truthy() {
        close(call, file)?;
    }
    call.ret_none()
}
