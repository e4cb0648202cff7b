//! What a script cannot check by itself: that the library respects interrupts and the memory limit.

use std::sync::Arc;
use std::time::Duration;

use super::Library;
use crate::{Signal, Vm};

/// The error that `source` ends in.
fn error_of(source: &str, prepare: impl FnOnce(&mut Vm)) -> String {
    let mut vm = Vm::new(Some(1));
    Library::ALL.iter().try_for_each(|library| library.open(&mut vm)).unwrap();
    let chunk = vm.load(source.as_bytes(), b"=test", b"t", vm.globals().into()).unwrap().unwrap();
    prepare(&mut vm);
    let slot = vm.push(chunk);
    let error = vm.protected_call(slot, None).expect_err(source);
    String::from_utf8_lossy(error.as_str().unwrap().as_bytes()).into_owned()
}

#[test]
fn endless_library_calls_can_be_interrupted() {
    for source in [
        "string.rep('a', 200):find(('a*'):rep(40) .. 'ab')",
        "string.rep('(', 1e7):find('%b()')",
        "table.move({}, 1, 1 << 60, 2)",
        "table.insert(setmetatable({}, { __len = function() return 1 << 60 end }), 1, 0)",
        "table.sort(setmetatable({}, { __len = function() return 1 << 30 end }), function() end)",
    ] {
        let error = error_of(source, |vm| {
            let signals = Arc::clone(vm.signals());
            std::thread::spawn(move || {
                std::thread::sleep(Duration::from_millis(30));
                signals.raise(Signal::Timeout);
            });
        });
        assert!(error.ends_with("timed out"), "{source}: {error}");
    }
}

#[test]
fn growing_results_stop_at_the_memory_limit() {
    for source in [
        "string.rep('x', 1 << 30)",
        "local s = ('x'):rep(1 << 20) s:gsub('.', s)",
        "local s, t = ('x'):rep(1 << 20), {} for i = 1, 1e5 do t[i] = s end table.concat(t)",
        "string.pack('c2000000000', '')",
        "io.open('/dev/zero'):read('a')",
        "io.open('/dev/zero'):read('l')",
        "package.searchpath(('x'):rep(1 << 20), ('?'):rep(1 << 20))",
    ] {
        let error = error_of(source, |vm| vm.set_memory_limit(Some(8 << 20)));
        assert_eq!(error, "not enough memory", "{source}");
    }
}
