//! File handles and their methods.

use std::io::{self, SeekFrom};

use moontide_bytecode::number::Number;
use moontide_bytecode::number::write_number;
use moontide_vm::{Buffer, Call, Event, HostFn, Result, Return, Value, Vm};
use smallvec::SmallVec;

use super::open_files;
use super::read::{Format, ReadError};
use super::stream::{Buffering, Closed, Stream};
use crate::native::native_code_of_process;
use crate::outcome::{error_text, push_failure, push_status, ret_failure, ret_outcome};
use crate::{export, new_library, registry_table};

pub(super) const TYPE_NAME: &str = "FILE*";
const MAX_LINES_FORMATS: usize = 250;
const DEFAULT_BUFFER_SIZE: i64 = moontide_platform::file::USUAL_BUFFER_SIZE as i64;

pub(super) fn define_metatable(vm: &Vm) -> Result<()> {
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
    // C code may have made the table already, for files of its own.
    let metatable = export(
        vm,
        registry_table(vm, TYPE_NAME)?,
        &[("__close", release, None), ("__gc", release, None), ("__tostring", tostring, None)],
    )?;
    let name = vm.intern(TYPE_NAME);
    vm.set_field(metatable, vm.event_name(Event::Name), name)?;
    vm.set_field(metatable, vm.event_name(Event::Index), methods)
}

/// A file's userdata and the stream in it.
pub(super) struct File<'a> {
    pub value: Value<'a>,
    stream: &'a Stream,
}

impl<'a> File<'a> {
    #[inline]
    pub(super) fn of(vm: &Vm, value: Value<'a>) -> Option<Self> {
        Some(Self { value, stream: Stream::of(vm, value.as_userdata()?)? })
    }

    /// `value`, which errors call the first argument.
    #[inline]
    fn any(call: &Call<'_>, value: Value<'a>) -> Result<Self> {
        Self::of(call, value).ok_or_else(|| call.bad_type(1, TYPE_NAME))
    }

    /// As [`File::any`], unless the file is closed.
    #[inline]
    pub(super) fn open(call: &Call<'_>, value: Value<'a>) -> Result<Self> {
        Some(Self::any(call, value)?)
            .filter(Self::is_open)
            .ok_or_else(|| call.error("attempt to use a closed file"))
    }

    #[inline]
    pub(super) fn is_open(&self) -> bool {
        self.stream.is_open()
    }
}

/// Runs `body` on the open file in the first argument.
#[inline]
fn method(call: &Call<'_>, body: impl FnOnce(&Call<'_>, File<'_>) -> Result<Return>) -> Result<Return> {
    let file = File::open(call, call.arg(1))?;
    body(call, file)
}

pub(super) fn close(call: &Call<'_>, file: File<'_>) -> Result<Return> {
    close_then(call, file, |call, results| call.ret_from(results), |call| call.ret_from(call.args_end()))
}

fn close_quietly(call: &Call<'_>, file: File<'_>) -> Result<Return> {
    close_then(call, file, |call, _| call.ret_none(), |call| call.ret_none())
}

/// Closes the file, and goes on in `at_once` with the results' slot, or after C code has run in `later`.
fn close_then(
    call: &Call<'_>,
    file: File<'_>,
    at_once: fn(&Call<'_>, usize) -> Result<Return>,
    later: HostFn,
) -> Result<Return> {
    match file.stream.close() {
        Ok(Closed::Foreign(close)) => {
            let slot = (native_code_of_process().push_function)(call, close)?;
            call.push(file.value);
            call.call_then(slot, later)
        }
        outcome => at_once(call, push_closed(call, outcome)?),
    }
}

/// Pushes what `close` returns, and gives the first slot.
pub(super) fn push_closed(vm: &Vm, outcome: io::Result<Closed>) -> Result<usize> {
    match outcome {
        Ok(Closed::File | Closed::Foreign(_)) => Ok(vm.push(true)),
        Ok(Closed::Process(status)) => Ok(push_status(vm, status)),
        Ok(Closed::Refused) => Ok(vm.push_all(&[Value::NIL, vm.intern("cannot close standard file").into()])),
        Err(error) => vm.check_interrupt().and_then(|()| push_failure(vm, &error, None)),
    }
}

fn release(call: &mut Call<'_>) -> Result<Return> {
    close_quietly(call, File::any(call, call.arg(1))?)
}

fn tostring(call: &mut Call<'_>) -> Result<Return> {
    let file = File::any(call, call.arg(1))?;
    let state = if file.is_open() { format!("{:#x}", file.value.bits()) } else { "closed".to_owned() };
    call.ret_bytes(format!("file ({state})"))
}

pub(super) fn flush(call: &Call<'_>, file: File<'_>) -> Result<Return> {
    ret_outcome(call, file.stream.flush().map(|()| true), None)
}

fn seek(call: &Call<'_>, file: File<'_>) -> Result<Return> {
    let start: fn(i64) -> SeekFrom = |offset| SeekFrom::Start(offset as u64);
    let origin =
        call.option(2, Some("cur"), &[("set", start), ("cur", SeekFrom::Current), ("end", SeekFrom::End)])?;
    let target = origin(call.optional(3, 0, Call::int)?);
    ret_outcome(call, file.stream.seek(target), None)
}

fn setvbuf(call: &Call<'_>, file: File<'_>) -> Result<Return> {
    let modes = [("no", Buffering::None), ("line", Buffering::Line), ("full", Buffering::Full)];
    let buffering = call.option(2, None, &modes)?;
    let size = call.optional(3, DEFAULT_BUFFER_SIZE, Call::int)?;
    if file.stream.is_stdout() {
        open_files(call).flushes_lines = false;
    }
    ret_outcome(call, file.stream.set_buffering(buffering, size as usize).map(|()| true), None)
}

/// Writes the arguments from `first` on.
pub(super) fn write(call: &Call<'_>, file: File<'_>, first: usize) -> Result<Return> {
    let stream = file.stream;
    let flushes_lines = open_files(call).flushes_lines && stream.is_stdout();
    let (lock, mut outcome, mut must_flush) = (stream.lock(), Ok(()), false);
    let mut digits = Buffer::take(call);
    for index in first..=call.arg_count() {
        call.check_interrupt()?;
        let text = match call.arg(index).as_number() {
            Some(number) => numeral(number, &mut digits),
            None => call.bytes(index)?,
        };
        must_flush |= flushes_lines && text.contains(&b'\n');
        outcome = outcome.and_then(|()| lock.write(text));
    }
    digits.give_back(call);
    if must_flush {
        outcome = outcome.and_then(|()| stream.flush());
    }
    ret_outcome(call, outcome.map(|()| file.value), None)
}

/// Unlike `tostring`, `write` does not mark a whole float as one.
#[inline]
fn numeral(number: Number, text: &mut Vec<u8>) -> &[u8] {
    text.clear();
    write_number(number, text);
    text.strip_suffix(b".0").unwrap_or(text)
}

/// Pushes a value for each of `count` formats, up to the first nil.
#[inline]
fn push_reads(
    call: &Call<'_>,
    file: &File<'_>,
    count: usize,
    format: impl Fn(&Call<'_>, usize) -> Result<Format>,
) -> Result<io::Result<()>> {
    let stream = file.stream;
    let mut reader = stream.reader();
    for index in 0..count.max(1) {
        let format = if count == 0 { Format::DEFAULT } else { format(call, index)? };
        let value = match format.read(call, &mut reader) {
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
pub(super) fn read(call: &Call<'_>, file: File<'_>, first: usize) -> Result<Return> {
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
pub(super) fn ret_lines(call: &Call<'_>, file: File<'_>, closes_at_end: bool) -> Result<Return> {
    let formats = (2..call.arg_count() + 1).map(|n| call.arg(n));
    if formats.len() > MAX_LINES_FORMATS {
        return Err(call.bad_arg(MAX_LINES_FORMATS + 2, "too many arguments"));
    }
    let state = [file.value, closes_at_end.into()];
    let upvalues: SmallVec<[Value; 8]> = state.into_iter().chain(formats).collect();
    let iterator = call.new_function_with(lines_step, &upvalues).into();
    if closes_at_end {
        call.ret_all(&[iterator, Value::NIL, Value::NIL, file.value])
    } else {
        call.ret(iterator)
    }
}

fn lines_step(call: &mut Call<'_>) -> Result<Return> {
    let Some(file) = File::of(call, call.upvalue(FILE)).filter(File::is_open) else {
        return Err(call.error("file is already closed"));
    };
    let (results, count) = (call.top(), call.callee().upvalue_count() - FIRST_FORMAT);
    let format = |call: &Call<'_>, index| Format::parse(call, call.upvalue(FIRST_FORMAT + index), index + 2);
    if let Err(error) = push_reads(call, &file, count, format)? {
        call.check_interrupt()?;
        return Err(call.error(error_text(&error)));
    }
    if !call.slot(results).is_nil() {
        return call.ret_from(results);
    }
    if call.upvalue(CLOSES_AT_END).is_truthy() { close_quietly(call, file) } else { call.ret_none() }
}
