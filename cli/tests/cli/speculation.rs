//! Common idioms become code that allocates nothing and stays compiled.

use crate::support::Folder;

/// Runs the loop body `step` until it has settled, and then checks a long run of it.
#[track_caller]
fn check_is_free(set_up: &str, step: &str) {
    // The collector stops before the warm-up. Eager mode compiles a constructor after one sample of what its
    // tables grow into, and a collection would discard that sample.
    let script = format!(
        "collectgarbage('stop')
        {set_up}
        local function run(n) local sum = 0 for i = 1, n do {step} end return sum end
        for _ = 1, 30 do run(30) end
        local before = collectgarbage('count')
        run(20000)
        print(collectgarbage('count') - before < 4)"
    );
    let folder = Folder::with(&[("idiom.lua", &script)]);
    assert_eq!(folder.run(&["--jit=off", "idiom.lua"]).success(), "false\n", "the idiom must allocate");
    assert_eq!(folder.run(&["--jit=eager", "--jit-stats=stats.json", "idiom.lua"]).success(), "true\n");
    let deopts = folder.json("stats.json")["deopts"].as_u64().unwrap();
    assert!(deopts < 40, "{deopts} deopts");
}

const VECTOR: &str = "
    local V = {} V.__index = V
    local function new(x) return setmetatable({ x = x }, V) end
    function V.__add(a, b) return new(a.x + b.x) end
    function V.__mul(k, a) return new(k * a.x) end
    function V.__eq(a, b) return a.x == b.x end
    function V.__lt(a, b) return a.x < b.x end
    function V.__len(a) return a.x end
    function V.__call(a, x) return a.x + x end
    function V.__concat(a, b) return new(a.x - b.x) end
    function V.__close() end";

#[test]
fn operators_on_objects() {
    check_is_free(VECTOR, "sum = sum + #(new(i) + 2 * new(1) .. new(3)) + new(i)(1)");
    check_is_free(VECTOR, "if new(i) == new(7) or new(i) < new(5) then sum = sum + 1 end");
    check_is_free(VECTOR, "local v <close> = new(i) sum = sum + v.x");
}

#[test]
fn a_metatable_for_each_object() {
    let class = "local C = {} function C:get() return self.x end";
    check_is_free(class, "sum = sum + setmetatable({ x = i }, { __index = C }):get()");
    for constructor in [
        "local mt = { __index = C } return setmetatable({ x = x }, mt)",
        "local mt = {} mt.__index = C return setmetatable({ x = x }, mt)",
        "local self, mt = {}, { __index = C } setmetatable(self, mt) self.x = x return self",
        "return setmetatable({ x = x }, inherit(C))",
    ] {
        let inherit = "local function inherit(class) return { __index = class } end";
        check_is_free(
            &format!("{class} {inherit} local function new(x) {constructor} end"),
            "sum = sum + new(i):get()",
        );
    }
}

#[test]
fn classes_that_are_their_own_metatables() {
    let classes = "
        local A = { x = 1 }
        function A:new() self.__index = self return setmetatable({}, self) end
        local B = A:new()";
    check_is_free(classes, "sum = sum + A:new().x + B:new().x");
}

#[test]
fn closures_and_their_cells() {
    let twice = "local function twice(f) f() f() end";
    check_is_free(twice, "local n = i twice(function() n = n + 1 end) sum = sum + n");
    check_is_free("", "sum = sum + select(2, pcall(function() return i end))");
}

#[test]
fn a_generator_is_inlined_into_its_loop() {
    let script = "local function give(x) coroutine.yield(x) end
        local numbers = coroutine.wrap(function() for i = 1, 5000 do give(i) end end)
        local sum = 0
        for x in numbers do sum = sum + x end
        print(sum)";
    let folder = Folder::with(&[("idiom.lua", script)]);
    let outcome = folder.run(&["--jit=eager", "--jit-report=full", "idiom.lua"]);
    assert_eq!(outcome.stdout, "12502500\n");
    assert!(outcome.stderr.contains("inlined the calls at idiom.lua:2, idiom.lua:4"), "{outcome:#?}");
}

#[test]
fn errors_that_are_caught_nearby() {
    let halve = "local function halve(x) if x % 2 == 1 then error({ odd = x }) end return { odd = 0 } end";
    check_is_free(halve, "local _, outcome = pcall(halve, i) sum = sum + outcome.odd");
}

#[test]
fn varargs_and_short_lists() {
    let last = "local function last(...) local all = { ... } return all[#all] end";
    check_is_free(last, "sum = sum + last(1, 2, i)");
}

#[test]
fn looking_at_compiled_frames_leaves_them_compiled() {
    let source = "local function look()
          local name, value = debug.getlocal(2, 1)
          collectgarbage('step')
          return debug.getinfo(2, 'Sln').currentline + #debug.traceback() * 0 + #name + value
        end
        local function work(n)
          local point = {x = n}
          return look() + point.x
        end
        local sum = 0
        for i = 1, 3000 do sum = sum + work(i) end
        print(sum)";
    let folder = Folder::with(&[("script.lua", source)]);
    let output = folder.run(&["--jit=eager", "--jit-stats=stats", "script.lua"]).success();
    assert_eq!(output, format!("{}\n", 3000 * 9 + 3000 * 3001));
    let stats = folder.json("stats");
    assert!(stats["compilations"].as_u64() > Some(0) && stats["deopts"].as_u64().unwrap() < 100, "{stats}");
}

#[test]
fn short_lists_of_varying_length() {
    // Without inlining, the lists also cross the calling convention.
    let script = "
        local function some(i) if i % 3 == 0 then return elseif i % 3 == 1 then return i end return i, 1, 2 end
        local function rest(first, ...) if first == nil then return nil end return ... end
        local function count(...) return select('#', ...) + table.pack(...).n end
        local function run(n) local sum = 0 for i = 1, n do sum = sum + count(rest(some(i))) end return sum end
        for _ = 1, 30 do run(30) end
        collectgarbage('stop')
        local before = collectgarbage('count')
        print(run(30000), collectgarbage('count') - before < 4)";
    let folder = Folder::with(&[("lists.lua", script)]);
    assert_eq!(folder.run(&["--jit=off", "lists.lua"]).success(), "60000\tfalse\n");
    assert_eq!(folder.run(&["--jit=eager", "lists.lua"]).success(), "60000\ttrue\n");
    assert_eq!(folder.run(&["--jit=eager", "--jit-disable=inline", "lists.lua"]).success(), "60000\ttrue\n");
}

/// One of the JIT's counters after running `script` in eager mode.
fn counter_after(script: &str, counter: &str) -> u64 {
    let folder = Folder::with(&[("script.lua", script)]);
    folder.run(&["--jit=eager", "--jit-stats=stats.json", "script.lua"]).success();
    folder.json("stats.json")[counter].as_u64().unwrap()
}

#[test]
fn a_metatable_that_is_never_asked_costs_one_recompilation() {
    let script = |metatable: &str| {
        format!(
            "local plain, object = {{}}, setmetatable({{ key = 1 }}, {metatable})
            local function get(t, k) return t[k] end
            local function both(k) get(plain, k) get(object, k) end
            for _ = 1, 10 do get(plain, 'key') get(plain, 'key') end
            string.gsub(('key '):rep(2000), '%a+', both)"
        )
    };
    let compilations = |metatable| counter_after(&script(metatable), "compilations");
    assert!(
        compilations("{}") <= compilations("nil") + 2,
        "{} and {}",
        compilations("{}"),
        compilations("nil")
    );
}

#[test]
fn joining_upvalues_again_leaves_other_code_alone() {
    let script = "
        local function other(n) local sum = 0 for i = 1, n do sum = sum + i end return sum end
        local function join(env) debug.upvaluejoin(load('return x'), 1, function() return env end, 1) end
        join({})
        for _ = 1, 500 do other(20) join({}) end";
    assert_eq!(counter_after(script, "invalidations"), 0);
}
