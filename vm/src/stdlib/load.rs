//! `load`, `loadfile` and `dofile`.

use super::buffer::Buffer;
use super::io::source;
use super::{Permissions, export};
use crate::{Call, Closure, Result, Return, Str, Table, Tag, Throw, Value, Vm, dump};

/// A chunk's function, or the message for why it was refused.
pub type Loaded = std::result::Result<Closure, Vec<u8>>;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(super) fn open_files(vm: &mut Vm) -> Result<Table> {
    export(vm, vm.globals(), &[("dofile", do_file, None), ("loadfile", load_file_function, None)])
}

fn load_permitted(vm: &mut Vm, chunk: &[u8], name: &[u8], mode: &[u8], env: Value) -> Result<Loaded> {
    let is_refused = dump::is_dump(chunk) && vm.state::<Permissions>().text_chunks_only.get();
    vm.load(chunk, name, if is_refused { b"t" } else { mode }, env)
}

/// Loads the file at `path`, or standard input, without a byte-order mark or a first line that starts with `#`.
pub fn load_file(vm: &mut Vm, path: Option<&[u8]>, mode: &[u8], env: Value) -> Result<Loaded> {
    let slot = vm.push(env);
    let contents = source::read_file(vm, path)?;
    vm.truncate(slot);
    let contents = match contents {
        Ok(contents) => contents,
        Err(message) => return Ok(Err(message)),
    };
    let mut chunk = contents.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&contents);
    if chunk.starts_with(b"#") {
        // The line break stays, so that line numbers are right.
        chunk = &chunk[memchr::memchr(b'\n', chunk).unwrap_or(chunk.len())..];
        chunk = chunk.get(1..).filter(|rest| dump::is_dump(rest)).unwrap_or(chunk);
    }
    load_permitted(vm, chunk, &path.map_or(b"=stdin".to_vec(), |path| [b"@", path].concat()), mode, env)
}

/// As in PUC Lua, running out of memory is one more reason for refusing a chunk.
fn return_loaded(call: &mut Call<'_>, loaded: Result<Loaded>) -> Result<Return> {
    let message = match loaded {
        Ok(Ok(function)) => return call.ret(function),
        Ok(Err(message)) => call.new_string(message)?,
        Err(Throw::OutOfMemory) => call.names.out_of_memory,
        Err(throw) => return Err(throw),
    };
    call.ret_all(&[Value::NIL, message.into()])
}

fn environment(call: &Call<'_>, n: usize) -> Value {
    if call.arg_count() >= n { call.arg(n) } else { call.globals().into() }
}

pub(super) fn load(call: &mut Call<'_>) -> Result<Return> {
    let (mode, env) = (call.optional(3, &b"bt"[..], Call::bytes)?, environment(call, 4));
    if matches!(call.arg(1).tag(), Tag::Str | Tag::Int | Tag::Float) {
        let chunk = call.bytes(1)?;
        let name = call.optional(2, chunk, Call::bytes)?;
        let loaded = load_permitted(call, chunk, name, mode, env);
        return return_loaded(call, loaded);
    }
    let (name, reader) = (call.optional(2, &b"=(load)"[..], Call::bytes)?, call.function(1)?);
    let loaded = match read_pieces(call, reader) {
        Ok(Ok(chunk)) => load_permitted(call, &chunk, name, mode, env),
        Ok(Err(error)) => return call.ret_all(&[Value::NIL, error]),
        Err(throw) => Err(throw),
    };
    return_loaded(call, loaded)
}

/// Calls `reader` until it has no more. The inner error is for `load` to return.
fn read_pieces(call: &mut Call<'_>, reader: Value) -> Result<std::result::Result<Buffer, Value>> {
    let mut chunk = Buffer::take(call);
    loop {
        let slot = call.push(reader);
        let outcome = call.protected_call(slot, None);
        call.check_interrupt()?;
        let piece = match outcome {
            Ok(()) => call.pop_result(slot),
            Err(error) => return Ok(Err(error)),
        };
        if piece.is_nil() || piece.as_str().is_some_and(Str::is_empty) {
            return Ok(Ok(chunk));
        }
        if !chunk.add_value(call, piece)? {
            let message = [&call.position_prefix(1)[..], b"reader function must return a string"].concat();
            return Ok(Err(call.new_string(message)?.into()));
        }
    }
}

fn path<'vm>(call: &mut Call<'vm>) -> Result<Option<&'vm [u8]>> {
    call.optional(1, None, |call, n| call.bytes(n).map(Some))
}

fn load_file_function(call: &mut Call<'_>) -> Result<Return> {
    let (path, mode, env) = (path(call)?, call.optional(2, &b"bt"[..], Call::bytes)?, environment(call, 3));
    let loaded = load_file(call, path, mode, env);
    return_loaded(call, loaded)
}

fn do_file(call: &mut Call<'_>) -> Result<Return> {
    let (path, env) = (path(call)?, call.globals().into());
    match load_file(call, path, b"bt", env)? {
        Ok(function) => {
            let slot = call.push(function);
            call.ret_call(slot)
        }
        Err(message) => Err(call.error_at(0, message)),
    }
}
