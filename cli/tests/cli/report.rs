//! `--jit-report`: its words, its order and its length.

use crate::support::Folder;

fn report(option: &str, script: &str) -> String {
    Folder::with(&[("s.lua", script)]).run(&["--jit=eager", option, "s.lua"]).stderr
}

/// The report on a function `f` that is called many times with one list of arguments, then with another.
fn after_change(definition: &str, before: &str, after: &str) -> String {
    let calls = |arguments| format!("for i = 1, 20 do coroutine.wrap(f)({arguments}) end");
    // In a coroutine of its own, `f` is not inlined.
    report("--jit-report", &format!("{definition}\n{} {}", calls(before), calls(after)))
}

#[test]
fn causes_use_the_names_and_types_of_the_script() {
    for (definition, before, after, expected) in [
        (
            "function f(p) return p.x + 1 end",
            "{x = 1}",
            "{x = 1.5}",
            "field `x` was an integer, then a float; recompiled once",
        ),
        (
            "A = {} local B = {} function A.a() return B end function B:b() end function f(g) return (g()) end",
            "A.a",
            "A.a().b",
            "`g` was a (s.lua:1), then b (s.lua:1)",
        ),
        ("function f(n) return n * 2 end", "1", "'2'", "argument `n` was an integer, then a string"),
        ("function f(p) return p.x end", "{x = 1}", "{y = 1, x = 1}", "`p` was {x}, then {y, x}"),
        (
            "function f(a) return a[1] + 1 end",
            "{1}",
            "{1.5}",
            "an element of `a` was an integer, then a float",
        ),
        (
            "function f(a) for _ in ipairs(a) do end end",
            "{1}",
            "setmetatable({1}, {__index = {}})",
            "the metatable of `a` had to be asked",
        ),
        ("function f(g) return (g(1)) end", "math.abs", "math.sin", "`g` was math.abs, then math.sin"),
        ("function f(a, i) return a[i] end", "{1}, 1", "{1}, 2", "an index was outside the array `a`"),
    ] {
        let report = after_change(definition, before, after);
        assert!(report.contains(&format!("s.lua:1: {expected}")), "{expected}\n{report}");
    }
}

#[test]
fn an_invalidation_just_before_the_end_is_reported() {
    for ending in ["", "os.exit()", "error()"] {
        let script = format!(
            "local k = 1\nfunction f() return k end\nfor i = 1, 9 do end f() f() f() f() f() k = 2 {ending}"
        );
        let report = report("--jit-report", &script);
        assert!(
            report.contains("s.lua:3: `k` looked constant, and was assigned; compiled code dropped"),
            "{report}"
        );
    }
}

#[test]
fn the_brief_report_fits_a_screen() {
    let function = "do local function f(p) if p.y then return 0 end return p.x + 1 end \
                    for _, p in ipairs(points) do coroutine.wrap(f)(p) end end\n";
    let points = "local points = {} for i = 1, 60 do points[i] = {x = i > 20 and 0.5 or 1, y = i > 40} end\n";
    let script = format!("{points}{}", function.repeat(30));
    let (brief, full) = (report("--jit-report", &script), report("--jit-report=full", &script));
    assert!(brief.lines().count() <= 24 && brief.contains("more, which --jit-report=full lists"), "{brief}");
    assert!(!full.contains("more, which") && full.contains("s.lua:31: "), "{full}");
}

#[test]
fn an_invalidation_points_at_the_change() {
    for (change, cause) in [
        ("k = 2", "`k` looked constant"),
        ("G = 2", "`G` looked constant"),
        ("_ENV[('g'):upper()] = 2", "`G` looked constant"),
        ("for i = 1, 100 do G = i // 90 + 1 end", "`G` looked constant"),
        ("rawset(_G, 'G', 2)", "`G` looked constant"),
    ] {
        let script = format!(
            "local k = 1 G = 1 for _ = 1, 0 do end\nlocal function f() return k + G end\nf() f() f() f() f() f()\nlocal x = 1\n{change}\nx = 2\nf()"
        );
        let report = report("--jit-report=full", &script);
        assert!(report.contains(&format!("s.lua:5: {cause}")), "{change}\n{report}");
    }
}

#[test]
fn a_loop_that_starts_with_other_values_names_the_variable_and_its_own_line() {
    let script = "local function f(sum, t)
        for _ in pairs(t) do
          sum = sum + 1
        end
      end
      f(0, { 1, 2, 3, 4, 5, 6, 7 }) f(0.5, { ('x'):rep(50):byte(1, -1) })";
    let report = report("--jit-report=full", script);
    let expected = "s.lua:2: the loop was compiled for `sum` as an integer, then met another type";
    assert!(report.contains(expected) && report.contains("loop in f (s.lua:2)"), "{report}");
}

#[test]
fn the_full_report_has_the_remarks_of_passes() {
    let script =
        std::fs::read_to_string(crate::support::root().join("programs/c2_infinite_split.lua")).unwrap();
    let report = report("--jit-report=full", &script);
    assert!(
        report.lines().any(|line| line.contains("split-through-phi at s.lua:") && line.ends_with(" phis")),
        "{report}"
    );
}
