//! What the fuzz targets share: a VM that runs for a bounded time.

use std::cell::RefCell;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use moontide_jit::{Config, Mode};
use moontide_stdlib::Library;
use moontide_vm::{Signal, Signals, Vm};

const TIME_LIMIT: Duration = Duration::from_millis(50);
const MEMORY_LIMIT: usize = 16 << 20;

/// Times out the VM that it was last sent, unless the next comes soon enough.
static WATCHDOG: LazyLock<Sender<Arc<Signals>>> = LazyLock::new(|| {
    let (sender, receiver) = channel::<Arc<Signals>>();
    std::thread::spawn(move || {
        let mut watched = None;
        loop {
            match receiver.recv_timeout(TIME_LIMIT) {
                Ok(signals) => watched = Some(signals),
                Err(RecvTimeoutError::Timeout) => watched.iter().for_each(|vm| vm.raise(Signal::Timeout)),
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    });
    sender
});

fn new_vm() -> Box<Vm> {
    // SAFETY: no value is kept outside its VM's stack.
    let vm = unsafe { Vm::new(Some(0)) };
    for library in [Library::Base, Library::Coroutine, Library::String, Library::Table, Library::Math] {
        library.open(&vm).unwrap();
    }
    for name in ["print", "warn"] {
        vm.set_named(vm.globals(), name, false).unwrap();
    }
    vm.set_memory_limit(Some(MEMORY_LIMIT));
    vm
}

/// The slot of the chunk's function, unless it is refused.
fn load(vm: &Vm, chunk: &[u8]) -> Option<usize> {
    vm.load(chunk, b"=fuzz", b"bt", vm.globals().into()).ok()?.ok()
}

/// Returns the function's error, unless that is for reaching a limit.
fn call(vm: &mut Vm, function: usize, arguments: &[&[u8]]) -> Option<String> {
    let slot = vm.push(vm.slot(function));
    for argument in arguments {
        let string = vm.new_string(argument).unwrap();
        vm.push(string);
    }
    WATCHDOG.send(Arc::clone(vm.signals())).unwrap();
    vm.signals().take(Signal::Timeout);
    let outcome = vm.protected_call(slot, None);
    let error = vm.take_slot(slot);
    outcome.err().filter(|_| !vm.is_interrupted())?;
    let message = String::from_utf8_lossy(error.as_str().map_or(&[], |message| message.as_bytes()));
    (message != "not enough memory").then(|| message.into_owned())
}

/// Runs a chunk in a VM of its own, if it loads. Any error is fine.
pub fn run(chunk: &[u8]) {
    let mut vm = new_vm();
    if let Some(function) = load(&vm, chunk) {
        call(&mut vm, function, &[]);
    }
}

/// Like [`run`], in eager mode, and often enough for the chunk to be compiled with a profile and without.
pub fn run_compiled(chunk: &[u8]) {
    const CALLS: usize = 6;
    let mut vm = new_vm();
    moontide_jit::attach(&mut vm, Config { mode: Mode::Eager, ..Config::default() });
    let Some(function) = load(&vm, chunk) else { return };
    for _ in 0..CALLS {
        call(&mut vm, function, &[]);
        if vm.is_interrupted() {
            return;
        }
    }
}

/// Runs the target's one script on the two parts of `input`, before and after its first line break.
/// The script catches the errors that bad input may cause, so any that it raises is a fault.
pub fn check(script: &str, input: &[u8]) {
    // Making a VM would take most of the time, so all inputs share one. The script stays in slot zero.
    thread_local!(static VM: RefCell<Option<Box<Vm>>> = const { RefCell::new(None) });
    VM.with_borrow_mut(|vm| {
        let vm = vm.get_or_insert_with(|| {
            let vm = new_vm();
            load(&vm, script.as_bytes()).expect("the script is valid");
            vm
        });
        let mut parts = input.splitn(2, |&byte| byte == b'\n');
        let arguments = [(); 2].map(|()| parts.next().unwrap_or_default());
        assert_eq!(call(vm, 0, &arguments), None);
    });
}
