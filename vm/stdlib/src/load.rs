//! `load`, `loadfile` and `dofile`.

use moontide_bytecode::dump;
use moontide_vm::{Buffer, Call, Loaded, Raised, Result, Return, Str, Table, Throw, Value, Vm};

use crate::export;
use crate::io::source;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(super) fn open_files(vm: &Vm) -> Result<Table<'_>> {
    export(vm, vm.globals(), &[("dofile", do_file, None), ("loadfile", load_file_function, None)])
}

/// Loads the file at `path`, or standard input, without a byte-order mark or a first line that starts
/// with `#`. Its globals are in the slot `env`.
pub fn load_file(vm: &mut Vm, path: Option<&[u8]>, mode: &[u8], env: usize) -> Result<Loaded> {
    let contents = match source::read_file(vm, path)? {
        Ok(contents) => contents,
        Err(message) => return Ok(Err(message)),
    };
    let mut chunk = contents.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&contents);
    if chunk.starts_with(b"#") {
        // The line break stays, so that line numbers are right.
        chunk = &chunk[memchr::memchr(b'\n', chunk).unwrap_or(chunk.len())..];
        chunk = chunk.get(1..).filter(|rest| dump::is_dump(rest)).unwrap_or(chunk);
    }
    vm.load(chunk, &path.map_or(b"=stdin".to_vec(), |path| [b"@", path].concat()), mode, vm.slot(env))
}

/// Whether [`load_file`] has refused because the file could not be read, and not for what is in it.
pub fn is_file_error(refusal: &[u8]) -> bool {
    refusal.starts_with(b"cannot open ") || refusal.starts_with(b"cannot read ")
}

/// As in PUC Lua, running out of memory is one more reason for refusing a chunk.
fn return_loaded(call: &Call<'_>, loaded: Result<Loaded>) -> Result<Return> {
    let message = match loaded {
        Ok(Ok(function)) => return call.ret_from(function),
        Ok(Err(message)) => call.new_string(message)?,
        Err(Throw::OutOfMemory) if !call.is_unwinding() => call.out_of_memory_message(),
        Err(throw) => return Err(throw),
    };
    call.ret_all(&[Value::NIL, message.into()])
}

/// The slot of argument `n` if there is one, and else of the globals.
fn environment(call: &Call<'_>, n: usize) -> usize {
    if call.arg_count() >= n { call.arg_slot(n) } else { call.push(call.globals()) }
}

pub(super) fn load(call: &mut Call<'_>) -> Result<Return> {
    let (mode, env) = (call.optional(3, &b"bt"[..], Call::bytes)?, environment(call, 4));
    if call.arg(1).is_text() {
        let chunk = call.bytes(1)?;
        let name = call.optional(2, chunk, Call::bytes)?;
        return return_loaded(call, call.load(chunk, name, mode, call.slot(env)));
    }
    let (name, function) = (call.optional(2, &b"=(load)"[..], Call::bytes)?, call.function(1)?);
    let reader = Reader { function, handler: call.message_handler().map(|handler| call.push(handler)) };
    let mut failure = None;
    let read = |vm: &mut Vm, text: &mut Buffer| {
        reader.read(vm, text).unwrap_or_else(|reason| {
            failure = Some(reason);
            false
        })
    };
    let loaded = call.load_pieces(read, name, mode, env);
    match failure {
        None => return_loaded(call, loaded),
        Some(Failure::Raised { slot }) => call.ret_all(&[Value::NIL, call.slot(slot)]),
        Some(Failure::Thrown(throw)) => return_loaded(call, Err(throw)),
    }
}

/// The function that gives `load` its chunk.
struct Reader<'a> {
    function: Value<'a>,
    /// As in PUC Lua, the reader's error goes through the message handler around `load`. This is its slot.
    handler: Option<usize>,
}

enum Failure {
    /// An error for `load` to return.
    Raised {
        slot: usize,
    },
    Thrown(Throw),
}

impl From<Throw> for Failure {
    fn from(throw: Throw) -> Self {
        Self::Thrown(throw)
    }
}

impl Reader<'_> {
    /// Appends the next piece to `text`, and says whether there was one.
    fn read(&self, vm: &mut Vm, text: &mut Buffer) -> std::result::Result<bool, Failure> {
        let slot = vm.push(self.function);
        self.call(vm, slot)?;
        let piece = vm.take_slot(slot);
        if piece.is_nil() || piece.as_str().is_some_and(Str::is_empty) {
            return Ok(false);
        }
        if !text.add_value(vm, piece)? {
            let message = [&vm.position_prefix(1)[..], b"reader function must return a string"].concat();
            vm.push(vm.new_function(|call| Err(call.throw(call.arg(1)))));
            vm.push(vm.new_string(message)?);
            self.call(vm, slot)?;
        }
        Ok(true)
    }

    fn call(&self, vm: &mut Vm, slot: usize) -> std::result::Result<(), Failure> {
        let outcome = vm.protected_call(slot, self.handler);
        vm.check_interrupt()?;
        outcome.map_err(|Raised| Failure::Raised { slot })
    }
}

fn path<'a>(call: &Call<'a>) -> Result<Option<&'a [u8]>> {
    call.optional(1, None, |call, n| call.bytes(n).map(Some))
}

fn load_file_function(call: &mut Call<'_>) -> Result<Return> {
    let (path, mode, env) = (path(call)?, call.optional(2, &b"bt"[..], Call::bytes)?, environment(call, 3));
    let loaded = load_file(call, path, mode, env);
    return_loaded(call, loaded)
}

fn do_file(call: &mut Call<'_>) -> Result<Return> {
    let (path, env) = (path(call)?, call.push(call.globals()));
    match load_file(call, path, b"bt", env)? {
        Ok(function) => call.ret_call(function),
        Err(message) => Err(call.error_at(0, message)),
    }
}
