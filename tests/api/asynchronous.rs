//! Async functions, and calls and coroutines as futures. Most tests poll by hand.

use std::cell::Cell;
use std::future::{pending, poll_fn};
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use futures_core::Stream;
use moontide::{
    Error, ErrorKind, Function, Lua, MetaMethod, MultiValue, Result, Thread, ThreadStatus, UserData,
    UserDataMethods,
};

use crate::{each_kind_of_vm, eval, fail, kind};

fn poll<F: Future + Unpin>(future: &mut F) -> Poll<F::Output> {
    Pin::new(future).poll(&mut Context::from_waker(Waker::noop()))
}

/// The future's output, and how often it was pending.
fn finish<T>(future: impl Future<Output = T>) -> (T, usize) {
    let mut future = pin!(future);
    (0..)
        .find_map(
            |polls| if let Poll::Ready(output) = poll(&mut future) { Some((output, polls)) } else { None },
        )
        .unwrap()
}

async fn wait_once() {
    let mut has_waited = false;
    poll_fn(|context| {
        context.waker().wake_by_ref();
        if std::mem::replace(&mut has_waited, true) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}

/// Adds `echo`, which waits once and returns its arguments, and `forever`.
fn with_functions(lua: Lua) -> Lua {
    let echo = lua.create_async_function(|_, values: MultiValue| async {
        wait_once().await;
        Ok(values)
    });
    lua.globals().set("echo", echo.unwrap()).unwrap();
    lua.globals()
        .set("forever", lua.create_async_function(|_, ()| pending::<Result<()>>()).unwrap())
        .unwrap();
    lua.load("log = '' function closer(name) return setmetatable({}, {__close = function() log = log .. name end}) end").exec().unwrap();
    lua
}

/// A VM for each way of running code.
fn vms() -> Vec<Lua> {
    each_kind_of_vm().into_iter().map(with_functions).collect()
}

#[test]
fn a_script_awaits_wherever_it_could_yield() {
    let bodies = [
        "sum = sum + echo(i)",
        "sum = sum + select(2, pcall(echo, i))",
        "sum = sum + select(2, pcall(function() error(echo(i)) end))",
        "sum = sum + setmetatable({}, {__index = function(_, k) return echo(k) end})[i]",
        "local c <close> = setmetatable({}, {__close = function() sum = sum + echo(i) end})",
        "for _, v in echo, true, i do sum = sum + v break end",
        "sum = sum + coroutine.wrap(echo)(i)",
        "sum = sum + select(2, coroutine.resume(coroutine.create(function() error(echo(i)) end)))",
        "sum = sum + outer(i)",
    ];
    for lua in vms() {
        for body in bodies {
            let code = format!(
                "local inner = coroutine.wrap(function(n) while true do n = coroutine.yield(echo(n)) end end)
                 local outer = coroutine.wrap(function(n) while true do n = coroutine.yield(inner(n)) end end)
                 local sum = 0 for i = 1, 300 do {body} if i % 50 == 0 then collectgarbage() end end return sum"
            );
            let (sum, polls) = finish(lua.load(code).eval_async::<i64>());
            assert_eq!((sum.unwrap(), polls), (45_150, 300), "{body}");
        }
    }
}

#[test]
fn hot_loops_await_among_their_own_yields() {
    let source = "local function twice(n) return select(2, pcall(echo, n)) * 2 end
        local numbers = coroutine.wrap(function() for i = 1, 5000 do coroutine.yield(twice(i)) end end)
        local sum = 0
        for i = 1, 5000 do sum = sum + numbers() + echo(i) end
        return sum";
    for lua in vms() {
        let (sum, polls) = finish(lua.load(source).eval_async::<i64>());
        assert_eq!((sum.unwrap(), polls), (3 * 5000 * 5001 / 2, 10_000));
    }
}

#[test]
fn waiting_coroutines_are_out_of_reach_and_alive() {
    for lua in vms() {
        let code = "task = coroutine.running()
                    return coroutine.wrap(function() inner = coroutine.running() return echo({'kept'})[1] end)()";
        let mut future = lua.load(code).eval_async::<String>();
        assert!(poll(&mut future).is_pending());
        for name in ["task", "inner"] {
            assert_eq!(eval::<String>(&lua, &format!("coroutine.status({name})")), "normal");
            assert!(!eval::<bool>(
                &lua,
                &format!("coroutine.resume({name}) or pcall(coroutine.close, {name})")
            ));
            assert!(eval::<String>(&lua, &format!("debug.traceback({name})")).contains("asynchronous.rs"));
            let thread: Thread = eval(&lua, name);
            assert!(
                thread.resume::<()>(()).is_err()
                    && thread.close().is_err()
                    && thread.into_async::<()>(()).is_err()
            );
        }
        lua.load("task, inner = nil collectgarbage() for i = 1, 1e4 do garbage = {i} end").exec().unwrap();
        assert_eq!(finish(future).0.unwrap(), "kept");
    }
}

#[test]
fn awaiting_is_refused_where_rust_code_waits() {
    for lua in vms() {
        assert_eq!(fail(&lua, "echo()").message(), "test:1: attempt to await outside an async call");
        assert!(fail(&lua, "coroutine.wrap(echo)()").message().ends_with("outside an async call"));
        lua.globals().set("call", lua.create_function(|_, f: Function| f.call::<()>(())).unwrap()).unwrap();
        for code in ["table.sort({1, 2}, echo)", "call(echo)", "call(coroutine.wrap(echo))"] {
            let error = finish(lua.load(code).exec_async()).0.unwrap_err();
            assert!(error.message().ends_with("across a call that cannot yield"), "{error}");
        }
    }
}

#[test]
fn dropping_a_future_closes_its_variables() {
    for lua in vms() {
        let code = "local a <close> = closer('a')
                    pcall(coroutine.wrap(function()
                        local b <close> = closer('b')
                        local fails <close> = setmetatable({}, {__close = echo})
                        forever()
                    end))";
        let mut future = lua.load(code).exec_async();
        assert!(poll(&mut future).is_pending() && poll(&mut future).is_pending());
        assert_eq!(eval::<String>(&lua, "log"), "");
        drop(future);
        drop(lua.load(code).exec_async());
        assert_eq!(eval::<String>(&lua, "log"), "ba");
    }
}

#[test]
fn an_error_closes_variables_and_keeps_its_cause() {
    let lua = with_functions(Lua::new());
    let failing = lua.create_async_function(|_, panics: bool| async move {
        wait_once().await;
        assert!(!panics);
        Err::<(), _>(Error::external(std::fmt::Error))
    });
    lua.globals().set("failing", failing.unwrap()).unwrap();
    let run = |code: &str| finish(lua.load(code).set_name("=test").exec_async()).0.unwrap_err();
    let error = run("local a <close> = closer('a')\nfailing(false)");
    assert!(
        error.downcast_ref::<std::fmt::Error>().is_some() && error.traceback().unwrap().contains("test:2")
    );
    assert_eq!(run("local b <close> = closer('b') failing(true)").kind(), ErrorKind::Panic);
    assert_eq!(eval::<String>(&lua, "log"), "ab");
    assert_eq!(
        run("local c <close> = setmetatable({}, {__close = function() error('new', 0) end}) failing()")
            .message(),
        "new"
    );
    assert_eq!(run("not Lua").kind(), ErrorKind::Syntax);
}

#[test]
fn async_functions_call_back_and_are_cancelled_throughout() {
    let lua = with_functions(Lua::new());
    let call = lua.create_async_function(|_, f: Function| f.call_async::<MultiValue>(()));
    lua.globals().set("call", call.unwrap()).unwrap();
    let nest = "local function nest(n, last) local c <close> = closer(n % 10)
                    return n == 0 and last(1) or call(function() return nest(n - 1, last) end) + 1 end
                return nest(...)";
    let last = |name| lua.globals().get::<Function>(name).unwrap();
    let mut cancelled = lua.load(nest).call_async::<i64>((3, last("forever")));
    assert!(poll(&mut cancelled).is_pending());
    drop(cancelled);
    assert_eq!(eval::<String>(&lua, "log"), "0123");
    assert_eq!(finish(lua.load(nest).call_async::<i64>((20, last("echo")))).0.unwrap(), 21);
    let too_deep = finish(lua.load(nest).call_async::<i64>((1000, last("echo")))).0.unwrap_err();
    assert!(too_deep.message().contains("stack overflow"), "{too_deep}");
}

#[test]
fn a_pending_future_keeps_its_vm_only_until_it_is_dropped() {
    let lua = Lua::new();
    let hold = lua.create_async_function(|lua, ()| async move {
        pending::<()>().await;
        lua.gc_collect()
    });
    let (weak, hold) = (lua.weak(), hold.unwrap());
    let (mut waiting, late) = (hold.call_async::<()>(()), hold.call_async::<()>(()));
    assert!(poll(&mut waiting).is_pending());
    drop(lua);
    assert!(weak.try_upgrade().is_some());
    drop(waiting);
    assert!(weak.try_upgrade().is_none());
    assert_eq!(kind(finish(late).0), ErrorKind::Closed);
}

#[test]
fn a_coroutine_is_a_stream_of_its_yields() {
    let lua = with_functions(Lua::new());
    let body: Function = eval(
        &lua,
        "function(n) local c <close> = closer('c') for i = 1, n do coroutine.yield(echo(i)) end return 0 end",
    );
    let start = || lua.create_thread(body.clone()).unwrap();
    let mut stream = start().into_async::<i64>(3).unwrap();
    let items = std::iter::from_fn(|| finish(poll_fn(|context| Pin::new(&mut stream).poll_next(context))).0);
    assert_eq!(items.collect::<Result<Vec<_>>>().unwrap(), [1, 2, 3, 0]);
    assert_eq!(finish(start().into_async::<i64>(3).unwrap()).0.unwrap(), 0);

    let thread = start();
    let mut abandoned = thread.clone().into_async::<i64>(3).unwrap();
    finish(poll_fn(|context| Pin::new(&mut abandoned).poll_next(context))).0.unwrap().unwrap();
    drop(abandoned);
    assert_eq!((thread.status(), eval::<String>(&lua, "log")), (ThreadStatus::Finished, "ccc".into()));
}

struct Account(i64);

impl UserData for Account {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_async_method("balance", |_, this, ()| async move { Ok(this.0) });
        methods.add_async_method_mut("deposit", |_, mut this, amount: i64| async move {
            wait_once().await;
            this.0 += amount;
            Ok(())
        });
        methods.add_async_meta_method(MetaMethod::Len, |_, this, ()| async move {
            wait_once().await;
            Ok(this.0)
        });
    }
}

#[test]
fn an_async_method_borrows_until_it_ends_or_is_cancelled() {
    let lua = Lua::new();
    let account = lua.create_userdata(Account(1)).unwrap();
    let mut deposit = account.call_async_method::<()>("deposit", 100);
    assert!(poll(&mut deposit).is_pending());
    assert_eq!(kind(finish(account.call_async_method::<i64>("balance", ())).0), ErrorKind::Borrow);
    drop(deposit);
    let script = lua.load("local a = ... a:deposit(2) return #a, a:balance()");
    assert_eq!(finish(script.call_async::<(i64, i64)>(account)).0.unwrap(), (3, 3));
}

#[test]
fn a_deadline_ends_only_its_own_task() {
    let (lua, runtime) =
        (with_functions(Lua::new()), tokio::runtime::Builder::new_current_thread().build().unwrap());
    let mut neighbour = lua.load("echo(7)").eval_async::<i64>();
    assert!(poll(&mut neighbour).is_pending());
    for code in
        ["while true do end", "while true do pcall(forever) end", "while true do coroutine.wrap(echo)() end"]
    {
        let limited = lua.load(code).exec_async().deadline(Instant::now() + Duration::from_millis(10));
        assert_eq!(kind(runtime.block_on(limited)), ErrorKind::Timeout, "{code}");
    }
    assert_eq!(finish(neighbour).0.unwrap(), 7);
}

#[test]
fn a_spinning_script_yields_after_its_time_slice() {
    let spinners = [
        "while not stop do end",
        "local function spin() if not stop then return spin() end end spin()",
        "pcall(coroutine.wrap(function() local function step() return stop end repeat until step() end))",
        "repeat table.sort({1, 2}, function() for i = 1, 100 do end end) until stop",
        "call(function() while not stop do end end)",
        "repeat call(function() end) until stop",
    ];
    for lua in vms() {
        lua.set_time_slice(Some(Duration::from_micros(200)));
        let call = lua.create_async_function(|_, f: Function| f.call_async::<()>(()));
        lua.globals().set("call", call.unwrap()).unwrap();
        for code in spinners {
            let mut future = lua.load(format!("stop = false {code}")).exec_async();
            for _ in 0..10 {
                assert!(poll(&mut future).is_pending(), "{code}");
            }
            lua.load("stop = true").exec().unwrap();
            finish(future).0.unwrap();
        }
    }
}

#[cfg(feature = "jit")]
#[test]
fn preemption_does_not_cost_a_loop_its_compiled_code() {
    let lua = vms().pop().unwrap();
    lua.set_time_slice(Some(Duration::from_micros(200)));
    let mut future = lua.load("local n = 0 while true do n = n + 1 end").exec_async();
    let mut stats_after = |polls| {
        (0..polls).for_each(|_| assert!(poll(&mut future).is_pending()));
        let stats = lua.jit_stats();
        (stats.compilations, stats.invalidations)
    };
    while stats_after(1).0 == 0 {}
    assert_eq!(stats_after(50), stats_after(100));
}

#[test]
fn a_task_does_not_see_what_the_last_one_left() {
    let lua = with_functions(Lua::new());
    let code = "local a, b, c = ... collectgarbage() return select('#', ...), c, coroutine.running()";
    let function = lua.load(code).into_function().unwrap();
    let mut threads = Vec::new();
    for count in [3, 0, 1000, 2, 3] {
        let call = function.call_async((0..count).map(|n| [n]).collect::<moontide::Variadic<_>>());
        lua.gc_collect().unwrap();
        let (seen, third, thread): (i64, Option<[i64; 1]>, Thread) = finish(call).0.unwrap();
        assert_eq!((seen, third), (count, (count > 2).then_some([2])));
        assert!(!threads.contains(&thread) && thread.status() == ThreadStatus::Finished);
        threads.push(thread);
    }
}

#[test]
fn preemption_changes_no_result() {
    let code = "local function fib(n, ...) if n < 2 then return n + select('#', ...) end return fib(n - 1) + fib(n - 2) end
                local rounds, c <close> = 0, closer('c')
                repeat
                    local list, sum = {}, 0.5
                    for i = 1, 200 do list[i] = {i} end
                    for _, item in ipairs(list) do sum = sum + item[1] end
                    assert(sum == 20100.5 and fib(12) == 144)
                until done()";
    for lua in vms() {
        lua.set_time_slice(Some(Duration::ZERO));
        let polls = Rc::new(Cell::new(0));
        let seen = Rc::clone(&polls);
        lua.globals().set("done", lua.create_function(move |_, ()| Ok(seen.get() > 200)).unwrap()).unwrap();
        let mut future = lua.load(code).exec_async();
        let outcome = loop {
            match poll(&mut future) {
                Poll::Ready(outcome) => break outcome,
                Poll::Pending => polls.set(polls.get() + 1),
            }
            lua.gc_collect().unwrap();
        };
        outcome.unwrap();
        assert_eq!(eval::<String>(&lua, "log"), "c");
    }
}

/// A function that yields its argument and then waits once if asked to, and the token that its futures hold.
fn with_ask(lua: &Lua) -> Rc<()> {
    let token = Rc::new(());
    let shared = Rc::downgrade(&token);
    let ask = lua.create_async_function(move |lua, (question, waits): (i64, bool)| {
        let token = shared.upgrade();
        async move {
            let answer: i64 = lua.yield_with(question).await?;
            if waits {
                wait_once().await;
            }
            Ok(token.map(|_| answer))
        }
    });
    lua.globals().set("ask", ask.unwrap()).unwrap();
    token
}

#[test]
fn a_future_yields_to_whoever_has_resumed_its_coroutine() {
    let code = "local co, waits = coroutine.wrap(function(waits) local sum = 0 for i = 1, 200 do sum = sum + ask(i, waits) end return -sum end), ...
                local n = co(waits)
                while n > 0 do n = co(2 * n) if n % 50 == 0 then collectgarbage() end end
                return n";
    for lua in vms() {
        let _token = with_ask(&lua);
        assert_eq!(lua.load(code).call::<i64>(false).unwrap(), -40_200);
        assert_eq!(finish(lua.load(code).call_async::<i64>(true)).0.unwrap(), -40_200);
        assert!(lua.load(code).call::<i64>(true).unwrap_err().message().ends_with("outside an async call"));
        assert!(
            finish(lua.yield_with::<()>(())).0.unwrap_err().message().ends_with("outside an async function")
        );
    }
}

#[test]
fn a_future_that_has_yielded_ends_with_its_coroutine() {
    let lua = vms().pop().unwrap();
    let (token, weak) = (with_ask(&lua), lua.weak());
    let endings = [
        "coroutine.close(co)",
        "co = nil collectgarbage()",
        "for n = 1, 3 do pcall(function() local c <close> = select(2, debug.getlocal(co, 0, n)) end) end
         assert(select(2, coroutine.resume(co, 1)):find('closed'))",
    ];
    for ending in endings {
        lua.load("co = coroutine.create(ask) coroutine.resume(co, 1)").exec().unwrap();
        assert_eq!(Rc::strong_count(&token), 2);
        lua.load(ending).exec().unwrap();
        assert_eq!(Rc::strong_count(&token), 1, "{ending}");
    }
    lua.load("co = coroutine.wrap(ask) co(1)").exec().unwrap();
    drop(lua);
    assert!(weak.try_upgrade().is_none() && Rc::strong_count(&token) == 1);
}

#[test]
fn an_async_call_inherits_the_hosts_hook() {
    let lua = Lua::new();
    lua.set_global_hook(moontide::HookTriggers::EVERY_LINE, |_, _| Err(Error::runtime("hooked"))).unwrap();
    assert_eq!(finish(lua.load("local x = 1").exec_async()).0.unwrap_err().message(), "hooked");
}

#[test]
fn a_coroutine_that_a_script_has_seen_serves_no_later_task() {
    for lua in vms() {
        let code = "local look = ... if look then seen[#seen + 1] = coroutine.running() end
                    for i = 1, #seen - (look and 1 or 0) do assert(coroutine.status(seen[i]) == 'dead') end
                    return echo({look})[1]";
        let function = lua.load(code).into_function().unwrap();
        lua.load("seen = {}").exec().unwrap();
        for round in 0..20 {
            // More at once than there are spare coroutines, and no more than one that looks.
            let calls =
                Vec::from_iter((0..20).map(|n| (n == round, function.call_async::<bool>(n == round))));
            lua.gc_collect().unwrap();
            calls.into_iter().for_each(|(look, call)| assert_eq!(finish(call).0.unwrap(), look));
        }
    }
}
