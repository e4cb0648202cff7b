//! Carries errors across the boundary: Lua's error values to [`Error`]s, and back.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{Arc, Weak};

use moontide_vm::{self as vm, Call, Caught, Event, Return, Signal, Throw, Vm};

use crate::error::{Error, ErrorKind};
use crate::handles::Root;
use crate::lua::Lua;
use crate::stack::Raw;
use crate::value::Value;

/// Raised values that are not strings, by the address of the token in their `Error`s. The values
/// stay here because an `Error` is `Send`.
#[derive(Default)]
struct RaisedValues(RefCell<HashMap<*const (), (Weak<()>, Root)>>);

impl RaisedValues {
    fn keep(&self, value: Root) -> Arc<()> {
        let (token, mut values) = (Arc::new(()), self.0.borrow_mut());
        if values.len() == values.capacity() {
            values.retain(|_, (token, _)| token.strong_count() > 0);
            let live = values.len();
            values.reserve(live);
        }
        values.insert(Arc::as_ptr(&token), (Arc::downgrade(&token), value));
        token
    }

    fn find(&self, error: &Error) -> Option<vm::Value> {
        Some(self.0.borrow().get(&Arc::as_ptr(error.0.value.as_ref()?))?.1.raw())
    }
}

impl Lua {
    /// What a script passed to `error`, if that was not a string and `error` comes from this VM.
    pub fn error_value(&self, error: &Error) -> Option<Value> {
        let value = self.with_vm(|vm| vm.state::<RaisedValues>().find(error)).ok()??;
        Some(Raw::new(self, value).into_value())
    }

    /// The `Error` for a value that has reached the host. At the outermost level this also readies
    /// the VM for its next call.
    #[cold]
    pub(crate) fn error_from(&self, vm: &mut Vm, Caught { value, traceback }: Caught) -> Error {
        let wrapped = value.as_userdata().and_then(|userdata| userdata.data::<Wrapped>());
        let stopped =
            |kind, default: &[u8]| Error::new(kind, value.as_str().map_or(default, |text| text.as_bytes()));
        let mut error = match (value.as_str(), wrapped) {
            _ if vm.signals().is_raised(Signal::Timeout) => stopped(ErrorKind::Timeout, b"timed out"),
            _ if vm.is_interrupted() => stopped(ErrorKind::Interrupted, b"interrupted!"),
            (Some(text), _) if text == vm.names.out_of_memory => {
                Error::new(ErrorKind::Memory, text.as_bytes())
            }
            (Some(text), _) => Error::new(ErrorKind::Runtime, text.as_bytes()),
            (_, Some(wrapped)) => wrapped.borrow().0.clone(),
            _ => {
                let root = Root::new(self, value);
                let mut error = Error::new(ErrorKind::Runtime, describe(vm, value));
                error.0.value = Some(vm.state::<RaisedValues>().keep(root));
                error
            }
        };
        if error.0.traceback.is_none() && traceback.contains(&b'\n') {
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
}

fn describe(vm: &mut Vm, value: vm::Value) -> Vec<u8> {
    let has_text = value.as_number().is_some() || !vm.metamethod(value, Event::ToString).is_nil();
    match has_text.then(|| vm.catch(|vm| vm.to_display(value))) {
        Some(Ok(text)) => text.as_bytes().to_vec(),
        _ => format!("(error object is a {} value)", value.type_name()).into(),
    }
}

/// Raises the error that a callback has returned.
#[cold]
pub(crate) fn raise(call: &mut Call<'_>, error: Error) -> Throw {
    if let Err(throw) = call.check_interrupt() {
        return throw;
    }
    if let Some(value) = call.state::<RaisedValues>().find(&error) {
        return call.throw(value);
    }
    let value = match (error.kind(), error.0.argument) {
        (ErrorKind::Memory, _) => return Throw::OutOfMemory,
        (ErrorKind::Conversion, Some(position)) => return call.bad_arg(position, error.message()),
        (ErrorKind::Runtime, _) => call.new_string(error.message_bytes()).map(Into::into).map_err(Into::into),
        _ => wrap(call, error),
    };
    value.map_or_else(|throw| throw, |value| call.throw(value))
}

/// The contents of the userdata that scripts catch in place of an `Error`.
struct Wrapped(crate::callback::Contained<Error>);

fn wrap(vm: &mut Vm, error: Error) -> vm::Result<vm::Value> {
    let metatable = moontide_vm::stdlib::registry_table(vm, "moontide.error")?;
    if vm.raw_get_str(metatable, vm.names[Event::Name]).is_nil() {
        let (to_string, concat) = (vm.new_function(error_to_string), vm.new_function(concat_with_error));
        let fields: [(_, vm::Value); 4] = [
            (Event::Name, vm.intern("error").into()),
            (Event::Metatable, false.into()),
            (Event::ToString, to_string.into()),
            (Event::Concat, concat.into()),
        ];
        for (event, value) in fields {
            vm.raw_set(metatable, vm.names[event], value)?;
        }
    }
    Ok(vm.new_userdata(Wrapped(error.into()), Some(metatable), None).into())
}

fn text_of(call: &mut Call<'_>, n: usize) -> vm::Result<Vec<u8>> {
    match call.arg(n).as_userdata().and_then(|userdata| userdata.data::<Wrapped>()) {
        Some(wrapped) => Ok(wrapped.borrow().0.message_bytes().to_vec()),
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
