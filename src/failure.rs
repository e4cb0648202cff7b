//! Carries errors across the boundary: Lua's error values to [`Error`]s, and back.

use moontide_vm::{self as vm, Call, Caught, Event, Return, Signal, Throw, Vm};

use crate::error::{Error, ErrorKind, Result};
use crate::lua::Lua;
use crate::panics::Contained;
use crate::stack::{Raw, Stack};
use crate::userdata::own_metatable;
use crate::value::Value;

/// The contents of the userdata that scripts catch in place of an `Error`.
struct Wrapped(Contained<Error>);

impl Lua {
    /// What a script passed to `error`, if that was not a string and `error` comes from this VM.
    pub fn error_value(&self, error: &Error) -> Option<Value> {
        self.with_vm(|vm| Some(Value::rooted(self, vm, raised_value(vm, error)?))).ok()?
    }
}

impl Value {
    /// The Rust error that this stands for, if a script has caught it or was given it as a value.
    pub fn as_error(&self) -> Option<Error> {
        self.as_userdata()?.0.peek(unwrap).ok()?
    }

    /// Whether [`Value::as_error`] gives anything.
    pub fn is_error(&self) -> bool {
        self.as_error().is_some()
    }
}

/// Pushes what a script raised for `error`, or else a userdata that keeps all of it.
pub(crate) fn push_error(stack: Stack<'_>, error: &Error) -> Result<()> {
    let pushed = stack.0.with_vm(|vm| {
        raised_value(vm, error).map_or_else(|| wrap(vm, error.clone()), Ok).map(|value| _ = vm.push(value))
    })?;
    pushed.map_err(|_| Error::out_of_memory())
}

/// The error that raising the value would be, but with no call of its `__tostring`.
pub(crate) fn read_error(raw: Raw<'_>) -> Result<Error> {
    raw.inspect(|vm, value| match (unwrap(value), value.as_str()) {
        (Some(error), _) => error,
        (None, Some(text)) => Error::new(ErrorKind::Runtime, text.as_bytes()),
        (None, None) => {
            let number = value.as_number().map(|number| vm.number_to_string(number).as_bytes().to_vec());
            error_for(vm, value, number.unwrap_or_else(|| describe_by_type(value)))
        }
    })
}

/// The error for a raised value that is no string.
fn error_for(vm: &Vm, value: vm::Value<'_>, message: Vec<u8>) -> Error {
    let mut error = Error::new(ErrorKind::Runtime, message);
    error.0.value = Some(vm.issue_ticket(value));
    error
}

fn raised_value<'a>(vm: &'a Vm, error: &Error) -> Option<vm::Value<'a>> {
    vm.redeem(error.0.value.as_ref()?)
}

/// The `Error` for a value that has reached the host. At the outermost level this also readies the
/// VM for its next call.
#[cold]
pub(crate) fn receive(vm: &mut Vm, Caught { traceback }: Caught) -> Error {
    let mut error = classify(vm, vm.top() - 1);
    let has_calls = traceback.contains(&b'\n');
    if has_calls && error.0.traceback.is_none() {
        error.0.traceback = Some(String::from_utf8_lossy(&traceback).into_owned());
    }
    if !vm.is_running() {
        vm.signals().take(Signal::Interrupt);
        if error.kind() == ErrorKind::Memory {
            vm.signals().raise(Signal::CollectAll);
        }
    }
    error
}

fn classify(vm: &mut Vm, slot: usize) -> Error {
    let value = vm.slot(slot);
    let text = value.as_str().map(|text| text.as_bytes());
    if vm.signals().is_raised(Signal::Timeout) {
        return Error::new(ErrorKind::Timeout, text.unwrap_or(b"timed out"));
    }
    if vm.is_interrupted() {
        return Error::new(ErrorKind::Interrupted, text.unwrap_or(b"interrupted!"));
    }
    if let Some(text) = text {
        let is_memory = value.as_str() == Some(vm.out_of_memory_message());
        return Error::new(if is_memory { ErrorKind::Memory } else { ErrorKind::Runtime }, text);
    }
    if let Some(error) = unwrap(value) {
        return error;
    }
    let message = describe(vm, slot);
    error_for(vm, vm.slot(slot), message)
}

fn describe(vm: &mut Vm, slot: usize) -> Vec<u8> {
    let value = vm.slot(slot);
    let has_text = value.as_number().is_some() || !vm.metamethod(value, Event::ToString).is_nil();
    if has_text && let Ok(text) = vm.catch(|vm| Ok(vm.to_display(slot)?.1.as_bytes().to_vec())) {
        return text;
    }
    describe_by_type(vm.slot(slot))
}

fn describe_by_type(value: vm::Value<'_>) -> Vec<u8> {
    format!("(error object is a {} value)", value.type_name()).into()
}

/// Raises the error that a callback has returned. One that came from Lua keeps its traceback.
#[cold]
pub(crate) fn raise(call: &Call<'_>, error: Error) -> Throw {
    // Its cause is the host's, and may be dropped here.
    let error = Contained::from(error);
    match (value_to_raise(call, &error), error.traceback()) {
        (Ok(value), Some(traceback)) => call.rethrow(value, traceback.into()),
        (Ok(value), None) => call.throw(value),
        (Err(throw), _) => throw,
    }
}

/// What a script catches for `error`, unless the VM raises an error of its own instead.
fn value_to_raise<'a>(call: &'a Call<'_>, error: &Error) -> vm::Result<vm::Value<'a>> {
    if call.is_interrupted() && matches!(error.kind(), ErrorKind::Timeout | ErrorKind::Interrupted) {
        return Ok(call.new_string(error.message_bytes())?.into());
    }
    call.check_interrupt()?;
    if let Some(value) = raised_value(call, error) {
        return Ok(value);
    }
    match (error.kind(), error.0.argument) {
        (ErrorKind::Memory, _) => Err(Throw::OutOfMemory),
        (ErrorKind::Conversion, Some(position)) => Err(call.bad_arg(position, error.message_bytes())),
        (ErrorKind::Runtime, _) => Ok(call.new_string(error.message_bytes())?.into()),
        _ => wrap(call, error.clone()),
    }
}

fn wrap(vm: &Vm, error: Error) -> vm::Result<vm::Value<'_>> {
    let metatable = own_metatable(
        vm,
        "error",
        &[(Event::ToString, error_to_string), (Event::Concat, concat_with_error)],
    )?;
    Ok(vm.new_userdata(Wrapped(error.into()), Some(metatable)).into())
}

fn unwrap(value: vm::Value<'_>) -> Option<Error> {
    Some(value.as_userdata()?.data::<Wrapped>()?.borrow().0.clone())
}

/// Argument `n` as text: an error's message, a string or a number.
fn text_of(call: &Call<'_>, n: usize) -> vm::Result<Vec<u8>> {
    match unwrap(call.arg(n)) {
        Some(error) => Ok(error.message_bytes().to_vec()),
        None => Ok(call.bytes(n)?.to_vec()),
    }
}

fn error_to_string(call: &mut Call<'_>) -> vm::Result<Return> {
    let text = text_of(call, 1)?;
    call.ret_bytes(text)
}

fn concat_with_error(call: &mut Call<'_>) -> vm::Result<Return> {
    let text = [text_of(call, 1)?, text_of(call, 2)?].concat();
    call.ret_bytes(text)
}
