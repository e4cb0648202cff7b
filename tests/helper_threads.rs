//! The threads behind deadlines, compilation and the profiler, when the host forks or its own threads end.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use moontide::jit::Config;
use moontide::{ErrorKind, Function, Lua};

/// Forks, and returns whether this is the child. A child that hangs is killed after a while.
fn fork() -> bool {
    const PATIENCE_SECONDS: u32 = 120;
    // SAFETY: the children use only the allocator, which allows for `fork`, and moontide.
    unsafe {
        let child = libc::fork();
        assert!(child >= 0);
        if child == 0 {
            libc::alarm(PATIENCE_SECONDS);
            return true;
        }
        let mut status = 0;
        while libc::waitpid(child, &mut status, 0) != child {}
        assert_eq!(status, 0, "the child failed");
        false
    }
}

fn exit(has_passed: bool) -> ! {
    // SAFETY: the call has no preconditions.
    unsafe { libc::_exit((!has_passed).into()) }
}

fn in_child(check: impl FnOnce()) {
    if fork() {
        exit(catch_unwind(AssertUnwindSafe(check)).is_ok());
    }
}

fn set_timeout(lua: &Lua, milliseconds: u64) {
    lua.set_deadline(Some(Instant::now() + Duration::from_millis(milliseconds))).unwrap();
}

fn run_until_timeout(lua: &Lua) {
    assert_eq!(lua.load("while true do end").exec().unwrap_err().kind(), ErrorKind::Timeout);
}

fn work_until(lua: &Lua, is_done: impl Fn() -> bool) {
    let work =
        lua.load("local sum = 0 for i = 1, 5000 do sum = sum + i end return sum").into_function().unwrap();
    while !is_done() {
        assert_eq!(work.call::<i64>(()).unwrap(), 12_502_500);
    }
}

fn compile_and_time_out(lua: &Lua) {
    let before = lua.jit_stats().compilations;
    work_until(lua, || lua.jit_stats().compilations > before);
    set_timeout(lua, 2);
    run_until_timeout(lua);
    lua.set_deadline(None).unwrap();
}

fn profiled_vm() -> Lua {
    Lua::builder().jit(Config { profile: true, ..Config::default() }).build().unwrap()
}

fn take_samples(lua: &Lua) {
    let before = lua.jit_profile().samples;
    work_until(lua, || lua.jit_profile().samples > before + 10);
}

#[test]
fn old_and_new_vms_work_in_children_and_grandchildren() {
    let old = Lua::new();
    compile_and_time_out(&old);
    in_child(|| {
        compile_and_time_out(&Lua::new());
        in_child(|| compile_and_time_out(&old));
        compile_and_time_out(&old);
    });
    compile_and_time_out(&old);
}

#[test]
fn a_deadline_from_before_the_fork_holds_in_both_processes() {
    let lua = Lua::new();
    set_timeout(&lua, 300);
    in_child(|| run_until_timeout(&lua));
    run_until_timeout(&lua);
}

#[test]
fn a_deadline_holds_when_a_callback_forks() {
    let (lua, parent) = (Lua::new(), std::process::id());
    lua.globals().set("fork", lua.create_function(|_, ()| Ok(fork())).unwrap()).unwrap();
    set_timeout(&lua, 300);
    let error = lua.load("fork() string.find(('a'):rep(100), ('a-'):rep(30) .. 'b')").exec().unwrap_err();
    if std::process::id() != parent {
        exit(error.kind() == ErrorKind::Timeout);
    }
    assert_eq!(error.kind(), ErrorKind::Timeout);
}

#[test]
fn compilations_in_flight_finish_in_both_processes() {
    // Each VM queues one compilation, and nothing below can start another. The loop gets hot at any
    // price, and is much quicker to run than to compile.
    let body = "x = (x * 3 + i) % 1000 ".repeat(60);
    let code = format!("local x = 0 for i = 1, 1600000 do if i < 2000 then {body} end end");
    let vms: Vec<Lua> = (0..12).map(|_| Lua::new()).collect();
    let loops: Vec<Function> = vms.iter().map(|lua| lua.load(&code).into_function().unwrap()).collect();
    loops.iter().for_each(|hot_loop| hot_loop.call::<()>(()).unwrap());
    let await_all = || {
        for lua in &vms {
            while lua.jit_stats().compilations == 0 {
                lua.check_interrupt().unwrap();
                thread::sleep(Duration::from_millis(1));
            }
        }
    };
    in_child(await_all);
    await_all();
}

#[test]
fn no_lock_of_another_thread_blocks_the_child() {
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                let lua = profiled_vm();
                (0..1000).for_each(|_| set_timeout(&lua, 60_000));
                compile_and_time_out(&lua);
            }
        });
        let outcome = catch_unwind(|| (0..20).for_each(|_| in_child(|| compile_and_time_out(&Lua::new()))));
        is_over.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });
}

#[test]
fn the_profiler_goes_on_in_the_child() {
    let old = profiled_vm();
    in_child(|| {
        take_samples(&old);
        drop(old);
        take_samples(&profiled_vm());
    });
}

#[test]
fn a_leaked_profiler_ends_with_its_thread() {
    // A stack this large is unmapped when its thread ends, and the thread's descriptor with it.
    let leak = || std::mem::forget(profiled_vm());
    thread::Builder::new().stack_size(64 << 20).spawn(leak).unwrap().join().unwrap();
    take_samples(&profiled_vm());
}

#[test]
fn the_newest_profiler_of_a_thread_outlives_an_older_one() {
    let (older, newer) = (profiled_vm(), profiled_vm());
    drop(older);
    take_samples(&newer);
}

#[test]
fn a_child_writes_its_own_perf_map() {
    let lua = Lua::builder().jit(Config { perf_map: true, ..Config::default() }).build().unwrap();
    let compile_and_take_map = || {
        let before = lua.jit_stats().compilations;
        work_until(&lua, || lua.jit_stats().compilations > before);
        let path = format!("/tmp/perf-{}.map", std::process::id());
        assert!(std::fs::read_to_string(&path).unwrap().contains("main chunk"));
        std::fs::remove_file(path).unwrap();
    };
    compile_and_take_map();
    in_child(compile_and_take_map);
}
