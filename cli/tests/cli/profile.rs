//! `--profile`. Each script spends a fixed processor time nearly all in one place, which must then be found.

use crate::support::Folder;

/// The summary, and the collapsed stacks with their weights.
fn profile(mode: &str, definitions: &str, ending: &str) -> (String, Vec<(String, u64)>) {
    let script = format!(
        "{definitions}\nlocal stop = os.clock() + 0.4 repeat work() until os.clock() > stop {ending}"
    );
    let folder = Folder::with(&[("s.lua", &script)]);
    let summary = folder.run(&[mode, "--profile=stacks.txt", "s.lua"]).stderr;
    let parse = |line: &str| line.rsplit_once(' ').map(|(stack, time)| (stack.into(), time.parse().unwrap()));
    (summary, folder.read("stacks.txt").lines().map(|line| parse(line).unwrap()).collect())
}

const NESTED: &str = "local function mix(x)
  return (x * x + 1) % 1000003 * x % 999983 * x % 999979 * x % 999961
end
local function work()
  local x = 1
  for _ = 1, 1e5 do x = mix(x) end
  return x
end";

#[test]
fn both_tiers_show_the_same_stack_and_line() {
    for (mode, tier) in [("--jit=off", "interpreter"), ("--jit=eager", "compiled")] {
        let (summary, stacks) = profile(mode, &NESTED.replace("return x\n", "result = x\n"), "");
        let expected = "main chunk (s.lua);work (s.lua:4);mix (s.lua:1)";
        assert!(stacks.iter().any(|(stack, _)| stack.ends_with(expected)), "{stacks:?}");
        assert!(
            summary.lines().any(|line| line.contains("s.lua:2 in mix") && line.contains(tier)),
            "{summary}"
        );
    }
}

#[test]
fn the_library_and_the_collector_are_told_apart() {
    for (work, frame) in [
        ("local s = ('a'):rep(1e5) local function work() s:gsub('.', 'b') end", ";string.gsub"),
        ("local t = {} for i = 1, 1e5 do t[i] = {} end local work = collectgarbage", ";[collector]"),
    ] {
        let (_, stacks) = profile("--jit=on", work, "");
        assert!(stacks.iter().max_by_key(|(_, time)| time).unwrap().0.ends_with(frame), "{stacks:?}");
    }
}

#[test]
fn iterators_and_methods_are_named_by_their_calls() {
    for (work, frame) in [
        ("for _ in text:gmatch('%a+%d?') do end", ";gmatch iterator"),
        ("for _ in io.lines('/dev/zero', 1e6) do break end", ";io.lines iterator"),
        ("local step = text:gmatch('%a+%d?') step()", ";step"),
        ("file:read(1e6)", ";read"),
    ] {
        let definitions = format!(
            "local text, file = ('a'):rep(1e6), io.open('/dev/zero') local function work() {work} end"
        );
        for mode in ["--jit=off", "--jit=eager"] {
            let (_, stacks) = profile(mode, &definitions, "");
            assert!(stacks.iter().any(|(stack, _)| stack.ends_with(frame)), "{mode} {stacks:?}");
        }
    }
}

#[test]
fn the_perf_map_has_only_real_names_under_perf() {
    let mut command = crate::support::moontide();
    // `perf record` sets this, and then Cranelift writes to the map too.
    command.env("PERF_BUILDID_DIR", "set").args([
        "--jit=eager",
        "--jit-perf-map",
        "-e",
        "for _ = 1, 99 do end",
    ]);
    let mut child = command.spawn().unwrap();
    assert!(child.wait().unwrap().success());
    let path = format!("/tmp/perf-{}.map", child.id());
    let map = std::fs::read_to_string(&path).unwrap();
    std::fs::remove_file(path).unwrap();
    assert!(map.contains(" loop in main chunk ((command line):1) #1\n") && !map.contains(".Lfn"), "{map}");
}

#[test]
fn a_script_that_fails_or_exits_still_gets_its_profile() {
    for ending in ["error'x'", "os.exit(3)"] {
        let (summary, stacks) = profile("--jit=on", NESTED, ending);
        assert!(summary.contains("Profile: ") && !stacks.is_empty(), "{summary}");
    }
}

#[test]
fn the_flame_graph_shows_names_as_text() {
    let folder =
        Folder::with(&[("<a>&.lua", "local stop = os.clock() + 0.2 repeat until os.clock() > stop")]);
    folder.run(&["--profile=flame.svg", "<a>&.lua"]).success();
    let svg = folder.read("flame.svg");
    assert!(svg.contains("<svg") && svg.contains("main chunk (&lt;a&gt;&amp;.lua)"), "{svg}");
}
