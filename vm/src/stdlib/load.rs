//! `load`, `loadfile` and `dofile`.

use std::mem;

use moontide_bytecode::{compiler, dump};

use super::buffer::Buffer;
use super::io::source;
use super::{Permissions, export};
use crate::{Call, Closure, Result, Return, Str, Table, Tag, Throw, Value, Vm};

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
        Ok(Err(message)) => call.heap.new_string(message)?,
        Err(Throw::OutOfMemory) => call.heap.names.out_of_memory,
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
    let mut reader =
        Reader { function: reader, handler: call.message_handler(), text: Buffer::take(call), failure: None };
    let loaded = load_pieces(call, &mut reader, name, mode, env);
    match reader.failure {
        None => return_loaded(call, loaded),
        Some(Failure::Raised(error)) => call.ret_all(&[Value::NIL, error]),
        Some(Failure::Thrown(throw)) => return_loaded(call, Err(throw)),
    }
}

/// Source text is compiled as it is read, so that a syntax error ends the reading. The result means
/// nothing if the reader has failed.
fn load_pieces(vm: &mut Vm, reader: &mut Reader, name: &[u8], mode: &[u8], env: Value) -> Result<Loaded> {
    let has_more = reader.read(vm);
    let is_dump = dump::is_dump(&reader.text);
    if !has_more || is_dump || !mode.contains(&b't') {
        while is_dump && mode.contains(&b'b') && reader.read(vm) {}
        return load_permitted(vm, &reader.text, name, mode, env);
    }
    let first = mem::take(&mut *reader.text);
    let compiled = vm.within_shared_allowance(|allowance, vm| {
        // The text grows in the reader's buffer, which counts against the memory limit.
        let mut read = |text: &mut Vec<u8>| {
            mem::swap(text, &mut reader.text);
            let has_more = reader.read(&mut vm.borrow_mut());
            mem::swap(text, &mut reader.text);
            has_more
        };
        compiler::compile_pieces(first, &mut read, name, allowance)
    })?;
    match compiled {
        Ok(chunk) => Ok(Ok(vm.heap.instantiate(chunk, env)?)),
        Err(error) => Ok(Err(error.message)),
    }
}

/// The function that gives `load` its chunk. The stack keeps it and the handler alive.
struct Reader {
    function: Value,
    /// As in PUC Lua, the reader's error goes through the message handler around `load`.
    handler: Option<Value>,
    text: Buffer,
    /// No Lua code runs once there is one.
    failure: Option<Failure>,
}

enum Failure {
    /// An error for `load` to return.
    Raised(Value),
    Thrown(Throw),
}

impl<T: Into<Throw>> From<T> for Failure {
    fn from(throw: T) -> Self {
        Self::Thrown(throw.into())
    }
}

impl Reader {
    /// Appends the next piece to the text, and says whether there was one.
    fn read(&mut self, vm: &mut Vm) -> bool {
        self.try_read(vm).unwrap_or_else(|failure| {
            self.failure = Some(failure);
            false
        })
    }

    fn try_read(&mut self, vm: &mut Vm) -> std::result::Result<bool, Failure> {
        let piece = self.call(vm, &[self.function])?;
        if piece.is_nil() || piece.as_str().is_some_and(Str::is_empty) {
            return Ok(false);
        }
        if !self.text.add_value(vm, piece)? {
            let message = [&vm.position_prefix(1)[..], b"reader function must return a string"].concat();
            let raise = vm.new_function(|call| {
                let message = call.arg(1);
                Err(call.throw(message))
            });
            let message = vm.heap.new_string(message)?;
            self.call(vm, &[raise.into(), message.into()])?;
        }
        Ok(true)
    }

    fn call(&self, vm: &mut Vm, function_and_arguments: &[Value]) -> std::result::Result<Value, Failure> {
        let slot = vm.push_all(function_and_arguments);
        let outcome = vm.protected_call(slot, self.handler);
        vm.check_interrupt()?;
        outcome.map(|()| vm.pop_result(slot)).map_err(Failure::Raised)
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
