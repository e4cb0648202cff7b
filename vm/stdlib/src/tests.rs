//! What a script cannot check by itself: that the library respects interrupts and the memory limit.

use std::sync::Arc;
use std::time::Duration;

use moontide_vm::{Call, Result, Return, Signal, Vm};

use super::Library;

#[expect(unsafe_code)]
pub(crate) fn new_vm() -> Box<Vm> {
    // SAFETY: no test has two.
    unsafe { Vm::new(Some(1)) }
}

/// The error that `source` ends in.
fn error_of(source: &str, prepare: impl FnOnce(&Vm)) -> String {
    let mut vm = new_vm();
    Library::ALL.iter().try_for_each(|library| library.open(&vm)).unwrap();
    let slot = vm.load(source.as_bytes(), b"=test", b"t", vm.globals().into()).unwrap().unwrap();
    prepare(&vm);
    vm.protected_call(slot, None).expect_err(source);
    String::from_utf8_lossy(vm.slot(slot).as_str().unwrap().as_bytes()).into_owned()
}

/// Gives a version of a library function that starts after a timeout which no Lua code has had the
/// chance to notice. It ends in "finished" if that function does not notice either.
fn too_late(call: &mut Call<'_>) -> Result<Return> {
    let body = call.arg(1).as_host().and_then(|function| function.plain_body()).expect("a library function");
    call.ret(call.new_boxed_function(move |call| {
        call.signals().raise(Signal::Timeout);
        body(call)?;
        Err(call.error("finished"))
    }))
}

#[test]
fn long_library_calls_notice_a_timeout() {
    for arguments in [
        "string.find, ('a'):rep(200), ('a*'):rep(40) .. 'ab'",
        "string.find, ('('):rep(1e5), '%b()'",
        "string.find, '', ('.'):rep(1e5)",
        "string.find, '', '[' .. ('a-z'):rep(1e5) .. ']'",
        "string.format, ('%%'):rep(1e5)",
        "string.pack, (' '):rep(1e5)",
        "string.packsize, ('b'):rep(1e5)",
        "string.unpack, (' '):rep(1e5), ''",
        "table.move, {}, 1, 1 << 60, 2",
        "table.move, list, 1, #list, 1, {}",
        "table.concat, list",
        "table.sort, list",
        "math.max, table.unpack(list)",
        "warn, table.unpack(list)",
        "package.searchpath, 'x', (';'):rep(1e5)",
        "os.date, ('%n'):rep(1e5)",
        "debug.getinfo, print, ('S'):rep(1e5)",
        "load, (';'):rep(1e5)",
        "load, string.dump(load(('x=1 '):rep(1e5)))",
        "loadfile, '/dev/zero'",
    ] {
        let list = "local list = {} for i = 1, 100 do list[i] = ('x'):rep(2000) end";
        let error =
            error_of(&format!("{list}; (function(f, ...) too_late(f)(...) end)({arguments})"), |vm| {
                let function = vm.new_function(too_late);
                vm.set_named(vm.globals(), "too_late", function).unwrap();
            });
        assert!(error.ends_with("timed out"), "{arguments}: {error}");
    }
}

#[test]
fn endless_library_calls_can_be_interrupted() {
    for source in [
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
        "local s, t = ('x'):rep(1 << 20), {} for i = 1, 1e5 do t[i] = s end warn(table.unpack(t))",
        "local s = ('x'):rep(1 << 20) for i = 1, 1e5 do package.searchers[i] = function() return s end end require 'x'",
        "string.find('', ('.'):rep(1 << 20))",
        "local p = ('%f[a]'):rep(1e4) local function f() string.gsub('a', p, f) end f()",
        "dofile('/dev/zero')",
    ] {
        let error = error_of(source, |vm| vm.set_memory_limit(Some(8 << 20)));
        assert_eq!(error, "not enough memory", "{source}");
    }
}

#[test]
fn loading_stops_at_the_memory_limit() {
    for source in [
        "'return {' .. ('{a,b},'):rep(3e5) .. '}'",
        "'return a' .. ('()'):rep(15e4)",
        // Each `return` takes an instruction for each variable.
        "('local x <close> '):rep(190) .. ('do return end '):rep(1e4)",
        "function() return 'x = 1 ' end",
        "dump",
    ] {
        let function =
            moontide_bytecode::compiler::compile("x = 1 ".repeat(200_000).as_bytes(), b"=big").unwrap();
        let dump = moontide_bytecode::dump::dump(&function, 0, true);
        let error = error_of(&format!("error(select(2, load({source})), 0)"), |vm| {
            let dump = vm.new_string(dump).unwrap();
            vm.set_named(vm.globals(), "dump", dump).unwrap();
            vm.set_memory_limit(Some(8 << 20));
        });
        assert_eq!(error, "not enough memory", "{source}");
    }
}

#[test]
fn a_function_counts_for_all_of_its_chunk() {
    let source = "local source, kept = '--' .. ('x'):rep(1 << 20) .. '\\n return function() end', {}
        for i = 1, 100 do
          local chunk, message = load(source)
          kept[i] = chunk and chunk() or error(message, 0)
        end";
    assert_eq!(error_of(source, |vm| vm.set_memory_limit(Some(8 << 20))), "not enough memory");
}

#[test]
fn overwritten_upvalues_of_iterators_cause_no_panic() {
    let source = "for _, make in ipairs {
          function() return io.lines('/dev/zero', 1) end,
          function() return ('abc'):gmatch('.') end,
          function() return coroutine.wrap(os.clock) end,
        } do
          for index = 1, 4 do
            for _, value in ipairs {-1, 1000, math.mininteger, 'x', false} do
              local iterator = make()
              debug.setupvalue(iterator, index, value)
              pcall(iterator)
            end
          end
        end
        error('survived', 0)";
    assert_eq!(error_of(source, |_| {}), "survived");
}
