//! What the fuzz targets share: a VM that runs for a bounded time.

use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use moontide_vm::stdlib::Library;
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

/// Runs a chunk with these arguments. Returns its error, unless that is for reaching a limit.
pub fn run(chunk: &[u8], arguments: &[&[u8]]) -> Option<String> {
    let mut vm = Vm::new(Some(0));
    for library in [Library::Base, Library::Coroutine, Library::String, Library::Table, Library::Math] {
        library.open(&mut vm).unwrap();
    }
    for name in ["print", "warn"] {
        vm.set_named(vm.globals(), name, false).unwrap();
    }
    vm.set_memory_limit(Some(MEMORY_LIMIT));
    let Ok(Ok(function)) = vm.load(chunk, b"=fuzz", b"bt", vm.globals().into()) else {
        return Some("invalid".into());
    };
    let slot = vm.push(function);
    for argument in arguments {
        let string = vm.new_string(argument).unwrap();
        vm.push(string);
    }
    WATCHDOG.send(Arc::clone(vm.signals())).unwrap();
    let error = vm.protected_call(slot, None).err().filter(|_| !vm.is_interrupted())?;
    let message = String::from_utf8_lossy(error.as_str().map_or(&[], |message| message.as_bytes()));
    (message != "not enough memory").then(|| message.into_owned())
}

/// Runs a script on the two parts of `input`, before and after its first line break. The script
/// catches the errors that bad input may cause, so any that it raises is a fault.
pub fn check(script: &str, input: &[u8]) {
    let mut parts = input.splitn(2, |&byte| byte == b'\n');
    let arguments = [(); 2].map(|()| parts.next().unwrap_or_default());
    assert_eq!(run(script.as_bytes(), &arguments), None);
}
