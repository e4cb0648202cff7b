//! Information about functions and active calls.

use std::ffi::{c_char, c_int};
use std::mem::MaybeUninit;

use moontide_bytecode::short_source;
use moontide_vm::{Activation, CallId, Definition, Origin, Result, Subject, Vm};

use crate::abi::Text;
use crate::indices::{Index, pop};
use crate::state::State;

const SHORT_SOURCE_SIZE: usize = 60;

/// `lua_Debug`. Each function fills in only some fields, and C code leaves the rest uninitialised.
#[repr(C)]
pub(crate) struct Record {
    pub event: MaybeUninit<c_int>,
    name: MaybeUninit<Option<Text>>,
    name_kind: MaybeUninit<Option<Text>>,
    what: MaybeUninit<Text>,
    source: MaybeUninit<*const c_char>,
    source_length: MaybeUninit<usize>,
    pub current_line: MaybeUninit<c_int>,
    first_line: MaybeUninit<c_int>,
    last_line: MaybeUninit<c_int>,
    upvalues: MaybeUninit<u8>,
    parameters: MaybeUninit<u8>,
    is_vararg: MaybeUninit<bool>,
    is_tail_call: MaybeUninit<bool>,
    first_transferred: MaybeUninit<u16>,
    transferred: MaybeUninit<u16>,
    short_source: MaybeUninit<[u8; SHORT_SOURCE_SIZE]>,
    pub call: MaybeUninit<CallId>,
}

impl Record {
    pub(crate) fn blank() -> Record {
        // SAFETY: every field may be uninitialised.
        unsafe { std::mem::zeroed() }
    }

    /// The call that `lua_getstack` or a hook has put here, if it is still active.
    fn activation<'a>(&self, vm: &'a Vm) -> Option<Activation<'a>> {
        // SAFETY: the manual asks for a record from one of those two.
        vm.find_activation(vm.running_thread(), unsafe { self.call.assume_init() })
    }

    fn describe_source(&mut self, subject: &Subject<'_>) {
        let origin = subject.origin();
        self.source.write(subject.definition().map_or(Origin::HOST.as_ptr(), Definition::c_source));
        self.source_length.write(origin.source.len());
        let short = short_source(origin.source);
        let length = short.len().min(SHORT_SOURCE_SIZE - 1);
        self.short_source.write([0; _])[..length].copy_from_slice(&short[..length]);
        self.first_line.write(line_number(origin.first_line));
        self.last_line.write(line_number(origin.last_line));
        self.what.write(Text::from(origin.what));
    }

    fn describe_name(&mut self, state: &State, activation: Option<&Activation<'_>>) {
        let (name, namer) = (activation.and_then(Activation::name), activation.and_then(Activation::namer));
        self.name.write(name.as_ref().and_then(|name| lasting_name(state, namer, &name.name)));
        self.name_kind.write(state.global().names.word(name.map_or("", |name| name.kind).as_bytes()));
    }
}

fn line_number(line: Option<u32>) -> c_int {
    line.map_or(-1, |line| line as c_int)
}

/// A name as a C string. One from the source lasts as long as the code that it occurs in.
fn lasting_name(state: &State, code: Option<Definition<'_>>, name: &[u8]) -> Option<Text> {
    // SAFETY: see above.
    code.map_or_else(|| state.global().names.word(name), |code| unsafe { Text::new(code.c_name(name)) })
}

#[unsafe(no_mangle)]
extern "C" fn lua_getstack(state: &State, level: c_int, record: &mut Record) -> c_int {
    let activation =
        usize::try_from(level).ok().and_then(|level| state.vm().activation(state.thread(), level));
    activation.map(|activation| record.call.write(activation.id())).is_some().into()
}

#[unsafe(no_mangle)]
extern "C" fn lua_getinfo(state: &State, options: Text, record: &mut Record) -> c_int {
    state.with(|vm| match options.bytes() {
        [b'>', options @ ..] => describe(state, vm, Subject::Function(pop(vm)), options, record),
        options => record
            .activation(vm)
            .map_or(Ok(0), |call| describe(state, vm, Subject::Call(call), options, record)),
    })
}

/// Fills in what the options ask for. Says whether all the options are known.
fn describe<'a>(
    state: &State,
    vm: &'a Vm,
    subject: Subject<'a>,
    options: &[u8],
    record: &mut Record,
) -> Result<c_int> {
    let activation = subject.activation();
    let mut are_known = true;
    for option in options {
        match option {
            b'S' => record.describe_source(&subject),
            b'l' => _ = record.current_line.write(line_number(activation.and_then(Activation::line))),
            b'n' => record.describe_name(state, activation),
            b't' => _ = record.is_tail_call.write(activation.is_some_and(Activation::is_tail_call)),
            b'u' => {
                let signature = subject.signature(vm);
                record.upvalues.write(signature.upvalues);
                record.parameters.write(signature.parameters);
                record.is_vararg.write(signature.is_vararg);
            }
            b'r' => {
                let (first, count) = activation.map_or((0, 0), |activation| vm.transferred(activation));
                record.first_transferred.write(first as u16);
                record.transferred.write(count as u16);
            }
            b'f' | b'L' => {}
            _ => are_known = false,
        }
    }
    if options.contains(&b'f') {
        vm.push(subject.function(vm));
    }
    if options.contains(&b'L') {
        vm.push(subject.definition().map(|definition| vm.active_lines(definition)).transpose()?);
    }
    Ok(are_known.into())
}

#[unsafe(no_mangle)]
extern "C" fn lua_getlocal(state: &State, record: Option<&Record>, n: c_int) -> Option<Text> {
    state.look(|vm| {
        let Some(record) = record else {
            let code = Index::TOP.get(vm).as_closure()?.definition();
            return lasting_name(state, Some(code), code.parameter_name(n.into())?);
        };
        let activation = record.activation(vm)?;
        let (name, value) = vm.local(&activation, n.into())?;
        vm.push(value);
        lasting_name(state, activation.definition(), name)
    })
}

#[unsafe(no_mangle)]
extern "C" fn lua_setlocal(state: &State, record: &Record, n: c_int) -> Option<Text> {
    state.look(|vm| {
        let activation = record.activation(vm)?;
        let name = vm.set_local(&activation, n.into(), Index::TOP.get(vm))?;
        pop(vm);
        lasting_name(state, activation.definition(), &name)
    })
}
