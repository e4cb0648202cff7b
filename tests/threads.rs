//! The feature `send`: one VM, used from many threads.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use moontide::{
    AnyUserData, AppDataRef, BorrowedStr, ErrorKind, Function, Lua, LuaString, Result, Table, UserData,
    UserDataMethods, UserDataRef, Value, WeakLua,
};

struct Counter(i64);

impl UserData for Counter {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_method_mut("add", |_, this, ()| {
            this.0 += 1;
            Ok(())
        });
        methods.add_async_method("later", |_, this, ()| async move {
            tokio::task::yield_now().await;
            Ok(this.0)
        });
    }
}

const _: () = {
    const fn is_shareable<T: Send + Sync>() {}
    is_shareable::<(Lua, WeakLua, Value, UserDataRef<Counter>, AppDataRef<'_, u8>, BorrowedStr<'_>)>();
};

fn on_four_threads(work: impl Fn() -> Result<()> + Sync) {
    thread::scope(|threads| (0..4).for_each(|_| _ = threads.spawn(|| work().unwrap())));
}

#[test]
fn threads_take_turns() -> Result<()> {
    let lua = Lua::new();
    let (counter, constant) = (lua.create_userdata(Counter(0))?, lua.create_userdata(Counter(5))?);
    let step: Function = lua
        .load("local n = 0 return function(c, list) c:add() n = n + #list return {{n}, tostring(n)} end")
        .eval()?;
    lua.set_app_data(7u8);
    on_four_threads(|| {
        for _ in 0..5000 {
            let pair: Table = step.clone().call((&counter, vec![vec![1], vec![2]]))?;
            let (number, text): (Vec<i64>, LuaString) = (pair.get(1)?, pair.get(2)?);
            assert_eq!(text.to_str()?, number[0].to_string());
            assert_eq!((constant.borrow::<Counter>()?.0, *lua.clone().app_data_ref::<u8>().unwrap()), (5, 7));
            lua.create_userdata(Counter(0))?;
        }
        Ok(())
    });
    assert_eq!(counter.borrow::<Counter>()?.0, 20_000);
    Ok(())
}

#[test]
fn a_vm_outlives_the_threads_that_made_and_warmed_it() {
    let sum = |lua: Lua| {
        assert_eq!(lua.load("sum(1e6)").eval::<i64>().unwrap(), 500_000_500_000);
        lua
    };
    let make = || {
        let builder = Lua::builder();
        #[cfg(feature = "jit")]
        let builder = builder.jit(moontide::jit::Config { profile: true, ..Default::default() });
        let lua = builder.build().unwrap();
        lua.load("function sum(n) local s = 0 for i = 1, n do s = s + i end return s end").exec().unwrap();
        lua
    };
    drop(
        (0..4).fold(thread::spawn(make).join().unwrap(), |lua, _| {
            thread::spawn(move || sum(lua)).join().unwrap()
        }),
    );
    let lua = make();
    thread::spawn(move || drop(sum(lua))).join().unwrap();
}

#[test]
fn a_vm_is_dropped_while_others_use_its_handles() -> Result<()> {
    let lua = Lua::new();
    let (globals, text, rounds) = (lua.globals(), lua.create_string("borrowed")?, AtomicUsize::new(0));
    thread::scope(|threads| {
        threads.spawn(|| {
            let text = text.to_str().unwrap();
            rounds.fetch_add(1 << 30, Ordering::SeqCst);
            while rounds.load(Ordering::SeqCst) < (1 << 30) + 1000 {
                thread::yield_now();
            }
            assert_eq!(text, "borrowed");
        });
        while rounds.load(Ordering::SeqCst) == 0 {
            thread::yield_now();
        }
        drop(lua);
        on_four_threads(|| {
            loop {
                rounds.fetch_add(1, Ordering::SeqCst);
                if let Err(error) = globals.clone().set("key", [1, 2]) {
                    assert_eq!(error.kind(), ErrorKind::Closed);
                    return Ok(());
                }
            }
        });
    });
    Ok(())
}

#[test]
fn another_thread_never_runs_a_scoped_closure() -> Result<()> {
    let (lua, not_send) = (Lua::new(), std::rc::Rc::new(1));
    let caller = lua.scope(|scope| {
        let function = scope.create_function(|_, ()| Ok(*not_send))?;
        let caller = thread::spawn(move || function.call::<i64>(()));
        thread::yield_now();
        Ok(caller)
    })?;
    assert_eq!(caller.join().unwrap().unwrap_err().kind(), ErrorKind::Borrow);
    Ok(())
}

#[test]
fn tasks_are_spawned_preempted_and_aborted() -> Result<()> {
    let (lua, closed) = (Lua::new(), Arc::new(AtomicUsize::new(0)));
    lua.set_time_slice(Some(Duration::from_micros(200)));
    let count = Arc::clone(&closed);
    let on_close = lua.create_function(move |_, ()| Ok(count.fetch_add(1, Ordering::SeqCst)))?;
    let counter: AnyUserData = lua.create_userdata(Counter(2))?;
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(4).build()?;

    let spin = "local c <close> = setmetatable({}, {__close = ...}) spinning = true while true do end";
    let spinner = runtime.spawn(lua.load(spin).call_async::<()>(on_close));
    let work: Function = lua
        .load("function(c) repeat c:later() until spinning return coroutine.wrap(function() local s = 0 for i = 1, 50 do s = s + c:later() end return s end)() end")
        .eval()?;
    let tasks: Vec<_> = (0..20).map(|_| runtime.spawn(work.call_async::<i64>(&counter))).collect();
    for task in tasks {
        assert_eq!(runtime.block_on(task).unwrap()?, 100);
    }
    spinner.abort();
    assert!(runtime.block_on(spinner).unwrap_err().is_cancelled());
    assert_eq!(closed.load(Ordering::SeqCst), 1);
    Ok(())
}
