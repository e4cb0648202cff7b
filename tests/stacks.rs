//! Scripts run, and overflow is an error, whatever native stack the host calls from.
//!
//! `.ci/install` also runs this file against unoptimized crates, whose frames are the largest.

use std::cell::{Cell, RefCell};
use std::process::{Command, Output};
use std::rc::Rc;
use std::thread;

use corosensei::stack::{DefaultStack, Stack, StackPointer};
use corosensei::{Coroutine, CoroutineResult, Yielder, on_stack};
use moontide::jit::{Config, Mode};
use moontide::{ErrorKind, Function, Lua, StdLib};

const SMALL: usize = 128 << 10;

const RECURSION: &str = "
    local function depth(n, t) if n == 0 then return 0 end local a = depth(n - 1, t) t[1] = a return a + 1 end
    for _ = 1, 100 do assert(depth(20, {}) == 20) end
    assert(depth(50000, {}) == 50000)";

const DEMANDING: &str = r#"
    for i = 1, 150 do package.preload["m" .. i] = function() return i == 150 or require("m" .. i + 1) end end
    assert(require "m1")

    local nests = {
        "return " .. ("{"):rep(190) .. ("}"):rep(190),
        "return " .. ("("):rep(190) .. "1" .. (")"):rep(190),
        "return " .. ("function() return "):rep(95) .. (" end"):rep(95),
        ("if x then "):rep(190) .. (" end"):rep(190),
    }
    local function recurse_in_the_library()
        for _, source in ipairs(nests) do assert(load(string.dump(assert(load(source))))) end
        assert(("a"):rep(190):find(("a?"):rep(190) .. "$"))
        local list = {}
        for i = 1, 200 do list[i] = i * 7919 % 200 end
        table.sort(list)
    end
    local levels = 0
    local function down()
        levels = levels + 1
        if levels % 50 == 49 then recurse_in_the_library() end
        ("x"):gsub("x", down)
    end
    local _, message = pcall(down)
    assert(message:find("C stack overflow") and levels == 200, message .. " at " .. levels)

    local function endless() return 1 + endless() end
    assert(select(2, pcall(endless)):find("stack overflow"))

    -- This runs when the VM is dropped.
    last = setmetatable({}, { __gc = function() levels = 0 pcall(down) finalized(levels) end })
"#;

fn eager_vm() -> Lua {
    let config = Config { mode: Mode::Eager, ..Config::default() };
    Lua::builder().libraries(StdLib::ALL).binary_chunks(true).jit(config).build().unwrap()
}

fn fiber_stack() -> DefaultStack {
    DefaultStack::new(SMALL).unwrap()
}

/// A VM's whole life, with everything that needs much stack.
fn use_a_vm() {
    let (lua, levels) = (eager_vm(), Rc::new(Cell::new(0)));
    let seen = Rc::clone(&levels);
    let finalized = lua.create_function(move |_, levels: u32| Ok(seen.replace(levels))).unwrap();
    lua.globals().set("finalized", finalized).unwrap();
    lua.load(RECURSION).exec().unwrap();
    assert!(lua.jit_stats().compilations > 0);
    lua.load(DEMANDING).exec().unwrap();
    lua.load(format!("return {}{}", "{".repeat(190), "}".repeat(190))).exec().unwrap();
    // The host's own allocations and collections stay on its stack.
    (0..50_000).for_each(|_| drop(lua.create_table().unwrap()));
    lua.gc_collect().unwrap();
    drop(lua);
    assert_eq!(levels.get(), 200);
}

#[test]
fn a_small_thread_is_enough() {
    thread::Builder::new().stack_size(SMALL).spawn(use_a_vm).unwrap().join().unwrap();
}

#[test]
fn a_small_fiber_is_enough() {
    on_stack(fiber_stack(), use_a_vm);
}

#[test]
fn a_fiber_may_lie_inside_its_threads_stack() {
    const MARGIN: usize = 4 * SMALL;
    #[repr(align(16))]
    struct Local([u8; MARGIN + SMALL]);
    // SAFETY: it is aligned and large. The margin, which the test checks, stands in for a guard page.
    unsafe impl Stack for Local {
        fn base(&self) -> StackPointer {
            StackPointer::new(self.0.as_ptr_range().end as usize).unwrap()
        }

        fn limit(&self) -> StackPointer {
            StackPointer::new(self.0.as_ptr() as usize + MARGIN).unwrap()
        }
    }

    let run = || {
        let mut stack = Local([0xa5; MARGIN + SMALL]);
        on_stack(&mut stack, use_a_vm);
        assert!(stack.0[..MARGIN].iter().all(|&byte| byte == 0xa5));
    };
    thread::Builder::new().stack_size(16 << 20).spawn(run).unwrap().join().unwrap();
}

#[test]
fn a_callback_may_call_back_from_another_fiber() {
    let lua = eager_vm();
    let elsewhere = lua.create_function(|_, f: Function| on_stack(fiber_stack(), || f.call::<()>(())));
    lua.globals().set("elsewhere", elsewhere.unwrap()).unwrap();
    let code = format!(
        "local function recurse() {RECURSION} end
        elsewhere(function() recurse() elsewhere(recurse) recurse() end)
        recurse()
        local function endless() elsewhere(endless) end
        endless()"
    );
    assert!(lua.load(code).exec().unwrap_err().message().contains("C stack overflow"));
}

#[test]
fn callbacks_with_large_frames_nest_as_deeply() {
    let lua = eager_vm();
    let greedy = lua.create_function(|_, f: Function| {
        let mut buffer = [0u8; 200 << 10];
        std::hint::black_box(&mut buffer);
        f.call::<()>(()).map(|()| buffer[0])
    });
    lua.globals().set("greedy", greedy.unwrap()).unwrap();
    let code = "local n = 0 local function down() n = n + 1 greedy(down) end pcall(down) return n";
    assert_eq!(lua.load(code).eval::<u32>().unwrap(), 200);
}

#[test]
fn a_callback_has_as_much_stack_as_its_thread() {
    let run = || {
        let lua = Lua::new();
        let greedy = lua.create_function(|_, ()| {
            let mut buffer = [1u8; 12 << 20];
            Ok(std::hint::black_box(&mut buffer)[0])
        });
        assert_eq!(greedy.unwrap().call::<u8>(()).unwrap(), 1);
    };
    thread::Builder::new().stack_size(64 << 20).spawn(run).unwrap().join().unwrap();
}

/// A fiber that will run `code`, which suspends it by calling `pause`.
fn fiber_running(lua: &Rc<Lua>, code: &'static str) -> Coroutine<(), i64, moontide::Result<i64>> {
    let lua = Rc::clone(lua);
    Coroutine::with_stack(fiber_stack(), move |yielder: &Yielder<(), i64>, ()| {
        let yielder = std::ptr::from_ref(yielder);
        let pause = lua.create_function(move |_, value: i64| {
            // SAFETY: only `code` has this function, and that runs on this fiber.
            unsafe { &*yielder }.suspend(value);
            Ok(())
        })?;
        lua.load(format!("local pause = ... {code}")).into_function()?.call(pause)
    })
}

/// Runs one of the ignored tests in a process of its own, under a `ulimit` option.
fn run_alone(test: &str, limit: &str) -> Output {
    let script = format!("ulimit {limit} && exec \"$0\" --ignored --nocapture --exact {test}");
    Command::new("sh").arg("-c").arg(script).arg(std::env::current_exe().unwrap()).output().unwrap()
}

#[test]
fn fibers_may_switch_away_inside_callbacks() {
    let code =
        "local function sum(n) if n == 0 then return 0 end pause(n) return n + sum(n - 1) end return sum(30)";
    let mut fibers: Vec<_> = (0..10).map(|_| fiber_running(&Rc::new(eager_vm()), code)).collect();
    for n in (1..=30).rev() {
        fibers.iter_mut().for_each(|fiber| assert_eq!(fiber.resume(()).as_yield(), Some(n)));
    }
    // Dropping a suspended fiber unwinds it.
    fibers.truncate(5);
    for mut fiber in fibers {
        assert!(matches!(fiber.resume(()), CoroutineResult::Return(Ok(465))));
    }
}

#[test]
fn fibers_that_share_a_vm_may_go_on_in_any_order() {
    let lua = Rc::new(eager_vm());
    let code = "local function sum(n)
            if n == 0 then return 0 end
            local kept = { n }
            assert(not pcall(function() pause(n) collectgarbage() error('caught') end))
            return sum(n - 1) + kept[1]
        end
        return coroutine.wrap(sum)(20)";
    let mut fibers = [(); 3].map(|()| fiber_running(&lua, code));
    for (n, first) in (1..=20).rev().zip([0, 2, 1, 1].into_iter().cycle()) {
        for turn in 0..3 {
            assert_eq!(fibers[(first + turn) % 3].resume(()).as_yield(), Some(n));
        }
        assert_eq!(lua.load("return 6 * 7").eval::<i64>().unwrap(), 42);
    }
    lua.load(RECURSION).exec().unwrap();
    for index in [0, 2, 1] {
        assert!(matches!(fibers[index].resume(()), CoroutineResult::Return(Ok(210))));
    }
    assert!(lua.load("return select(2, coroutine.running())").eval::<bool>().unwrap());
}

#[test]
#[cfg(target_os = "linux")]
fn running_out_of_address_space_is_an_error() {
    let output = run_alone("suspend_calls_until_no_stack_is_left", "-v 1000000");
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
}

#[test]
#[ignore = "`running_out_of_address_space_is_an_error` runs it"]
fn suspend_calls_until_no_stack_is_left() {
    use_a_vm();
    let mut fibers: Vec<_> =
        (0..200).map(|_| fiber_running(&Rc::new(Lua::new()), "pause(1) return 2")).collect();
    let failure = fibers.iter_mut().find_map(|fiber| fiber.resume(()).as_return());
    assert_eq!(failure.unwrap().unwrap_err().kind(), ErrorKind::Memory);
    drop(fibers);
    use_a_vm();
}

#[test]
fn a_panic_on_a_fiber_is_an_error() {
    on_stack(fiber_stack(), || {
        let lua = eager_vm();
        let fail = lua.create_function::<(), ()>(|_, ()| std::panic::resume_unwind(Box::new("staged")));
        assert_eq!(fail.unwrap().call::<()>(()).unwrap_err().kind(), ErrorKind::Panic);
        lua.load(RECURSION).exec().unwrap();
    });
}

#[test]
fn the_vms_of_a_thread_share_one_stack() {
    let address_of_a_local = |lua: &Lua| {
        let probe = |_: &Lua, ()| Ok(std::ptr::from_ref(std::hint::black_box(&Cell::new(0))).addr());
        lua.create_function(probe).unwrap().call::<usize>(()).unwrap()
    };
    let vms: Vec<Lua> = (0..1000).map(|_| Lua::new()).collect();
    assert!(vms.iter().all(|lua| address_of_a_local(lua) == address_of_a_local(&vms[0])));
}

#[test]
fn finalizers_run_while_a_thread_ends() {
    thread_local!(static VM: RefCell<Option<Lua>> = const { RefCell::new(None) });
    let (sender, receiver) = std::sync::mpsc::channel();
    let run = move || {
        // Being the first thread-local value, it is destroyed after those of the VM.
        VM.with_borrow_mut(|vm| {
            let lua = vm.insert(Lua::new());
            let report = lua.create_function(move |_, n: i64| Ok(sender.send(n).is_ok())).unwrap();
            let code = "local report = ... last = setmetatable({}, { __gc = function() report(load 'return 7' ()) end })";
            lua.load(code).into_function().unwrap().call::<()>(report).unwrap();
        });
    };
    thread::Builder::new().stack_size(SMALL).spawn(run).unwrap().join().unwrap();
    assert_eq!(receiver.try_recv(), Ok(7));
}
