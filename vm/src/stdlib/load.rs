//! `load`, `loadfile` and `dofile`.

use std::io::{self, Read};

use super::outcome::{error_text, os_str};
use super::{Permissions, export};
use crate::{Call, Closure, Result, Return, Table, Value, Vm, dump};

/// A chunk's function, or the message for why it was refused.
type Loaded = std::result::Result<Closure, Vec<u8>>;

pub(super) fn open_files(vm: &mut Vm) -> Result<Table> {
    export(vm, vm.globals(), &[("dofile", do_file, None), ("loadfile", load_file_function, None)])
}

fn load_permitted(vm: &mut Vm, chunk: &[u8], name: &[u8], mode: &[u8], env: Value) -> Result<Loaded> {
    let is_refused = dump::is_dump(chunk) && vm.state::<Permissions>().text_chunks_only.get();
    vm.load(chunk, name, if is_refused { b"t" } else { mode }, env)
}

/// Loads the file at `path`, or standard input, without a byte-order mark or a first line that starts with `#`.
pub fn load_file(vm: &mut Vm, path: Option<&[u8]>, mode: &[u8], env: Value) -> Result<Loaded> {
    let mut contents = Vec::new();
    let read = match path {
        Some(path) => match std::fs::File::open(os_str(path)) {
            Ok(mut file) => file.read_to_end(&mut contents).map_err(|error| ("read", error)),
            Err(error) => Err(("open", error)),
        },
        None => io::stdin().read_to_end(&mut contents).map_err(|error| ("read", error)),
    };
    if let Err((action, error)) = read {
        let reason = error_text(&error);
        return Ok(Err([
            b"cannot ",
            action.as_bytes(),
            b" ",
            path.unwrap_or(b"stdin"),
            b": ",
            reason.as_bytes(),
        ]
        .concat()));
    }
    let mut chunk = contents.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&contents);
    if chunk.starts_with(b"#") {
        // The line break stays, so that line numbers are right.
        chunk = &chunk[memchr::memchr(b'\n', chunk).unwrap_or(chunk.len())..];
        chunk = chunk.get(1..).filter(|rest| dump::is_dump(rest)).unwrap_or(chunk);
    }
    load_permitted(vm, chunk, &path.map_or(b"=stdin".to_vec(), |path| [b"@", path].concat()), mode, env)
}

fn return_loaded(call: &mut Call<'_>, loaded: Loaded) -> Result<Return> {
    match loaded {
        Ok(function) => call.ret(function),
        Err(message) => {
            let message = call.new_string(message)?;
            call.ret_all(&[Value::NIL, message.into()])
        }
    }
}

fn environment(call: &Call<'_>, n: usize) -> Value {
    if call.arg_count() >= n { call.arg(n) } else { call.globals().into() }
}

pub(super) fn load(call: &mut Call<'_>) -> Result<Return> {
    let mode = call.optional(3, &b"bt"[..], Call::bytes)?;
    let mut pieces = Vec::new();
    let (chunk, default_name) = if call.arg(1).as_str().is_some() || call.arg(1).as_number().is_some() {
        (call.bytes(1)?, call.bytes(1)?)
    } else {
        call.function(1)?;
        if let Err(error) = read_pieces(call, &mut pieces)? {
            return call.ret_all(&[Value::NIL, error]);
        }
        (&pieces[..], &b"=(load)"[..])
    };
    let (name, env) = (call.optional(2, default_name, Call::bytes)?, environment(call, 4));
    let loaded = load_permitted(call, chunk, name, mode, env)?;
    return_loaded(call, loaded)
}

/// Calls the reader in argument 1 until it has no more. The inner error is for `load` to return.
fn read_pieces(call: &mut Call<'_>, chunk: &mut Vec<u8>) -> Result<std::result::Result<(), Value>> {
    loop {
        let reader = call.arg(1);
        let slot = call.push(reader);
        let outcome = call.protected_call(slot, None);
        call.check_interrupt()?;
        let piece = match outcome {
            Ok(()) => call.pop_result(slot),
            Err(error) => return Ok(Err(error)),
        };
        match piece.as_str().or_else(|| Some(call.number_to_string(piece.as_number()?))) {
            Some(piece) if piece.is_empty() => return Ok(Ok(())),
            Some(piece) => {
                call.heap.check_room(2 * (chunk.len() + piece.len()))?;
                chunk.extend_from_slice(piece.as_bytes());
            }
            None if piece.is_nil() => return Ok(Ok(())),
            None => {
                let message =
                    [&call.position_prefix(1)[..], b"reader function must return a string"].concat();
                return Ok(Err(call.new_string(message)?.into()));
            }
        }
    }
}

fn path<'vm>(call: &mut Call<'vm>) -> Result<Option<&'vm [u8]>> {
    call.optional(1, None, |call, n| call.bytes(n).map(Some))
}

fn load_file_function(call: &mut Call<'_>) -> Result<Return> {
    let (path, mode, env) = (path(call)?, call.optional(2, &b"bt"[..], Call::bytes)?, environment(call, 3));
    let loaded = load_file(call, path, mode, env)?;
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
