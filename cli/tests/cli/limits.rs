//! Stopping a script from outside: limits, Ctrl-C and a closed pipe.

use std::io::{BufRead, BufReader, Lines};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ChildStdout, Stdio};

use crate::support::{Folder, moontide, root, run};

const MODES: [&str; 3] = ["--jit=off", "--jit=on", "--jit=eager"];

fn start(options: &[&str], source: &str) -> (Child, Lines<BufReader<ChildStdout>>) {
    let mut command = moontide();
    command.arg("--timeout=60").args(options).args(["-e", source]);
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines();
    (child, lines)
}

fn press_ctrl_c(child: &Child) {
    // SAFETY: the child has not been waited for, so the id is still its own.
    assert_eq!(unsafe { libc::kill(child.id() as libc::pid_t, libc::SIGINT) }, 0);
}

#[test]
fn a_timeout_cannot_be_caught() {
    for mode in MODES {
        let outcome =
            run(&[mode, "--timeout=0.3", "-e", "while true do pcall(function() while true do end end) end"]);
        assert!(outcome.status.code() == Some(124) && outcome.stderr.contains("timed out"), "{outcome:?}");
    }
}

/// A script of `tests/limits/`. The rows that need no options are in `tests/lua/limits/`.
fn script(name: &str) -> String {
    root().join("tests/limits").join(name).display().to_string()
}

#[test]
fn a_timeout_ends_every_kind_of_endless_work() {
    let script = script("endless.lua");
    for case in run(&[&script]).success().lines() {
        for mode in ["--jit=on", "--jit=eager"] {
            let outcome = run(&[mode, "--timeout=0.15", &script, case]);
            // The last resort, for a script that does not notice, gives no traceback.
            let was_noticed = outcome.stderr.contains("timed out\nstack traceback");
            assert!(outcome.status.code() == Some(124) && was_noticed, "{case} {mode}: {outcome:#?}");
        }
    }
}

#[test]
fn every_kind_of_growth_stops_at_the_memory_limit() {
    for mode in MODES {
        run(&[mode, "--max-memory=8M", "--timeout=120", &script("memory.lua")]).success();
    }
}

/// At 8 MB the array last grows to nearly one and a half times the limit, at 10 MB it is refused.
#[test]
fn memory_is_back_as_soon_as_the_error_is_caught() {
    for limit in ["--max-memory=8M", "--max-memory=10M"] {
        run(&[limit, &script("memory.lua"), "array"]).success();
    }
}

#[test]
fn a_panic_in_the_compiler_leaves_the_code_interpreted() {
    let source = "local sum = 0
        for n = 1, 40 do sum = sum + load('local s = 0 for i = 1, 1e4 do s = s + i end return s')() end
        print(sum)";
    let outcome = run(&["--jit=eager", "--jit-stress=panic", "--seed=1", "--jit-report", "-e", source]);
    let says_why = |line: &str| line.contains("the compiler failed") && line.ends_with("stays interpreted");
    assert!(outcome.stderr.lines().any(says_why), "{outcome:#?}");
    assert_eq!(outcome.success(), "2000200000\n");
}

#[test]
fn guesses_that_keep_failing_cause_only_so_many_compilations() {
    let folder = Folder::with(&[]);
    let compilations = |rounds| {
        folder.run(&["--jit=eager", "--jit-stats=stats", &script("unstable.lua"), rounds]).success();
        folder.json("stats")["compilations"].as_u64().unwrap()
    };
    let (early, late) = (compilations("500"), compilations("5000"));
    assert!(early > 0 && late < 2 * early && late < 100, "{early}, then {late}");
}

/// An emulator makes code of its own, so this cannot run in one.
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
#[test]
fn a_system_that_refuses_executable_memory_gets_the_interpreter() {
    use std::os::unix::process::CommandExt;

    use crate::support::Run;

    let mut command = moontide();
    let refuse = || {
        let [flags, unused] = [libc::PR_MDWE_REFUSE_EXEC_GAIN, 0].map(libc::c_ulong::from);
        // SAFETY: this sets a flag of the calling process, and takes no pointers.
        let failed = unsafe { libc::prctl(libc::PR_SET_MDWE, flags, unused, unused, unused) } != 0;
        if failed { Err(std::io::Error::last_os_error()) } else { Ok(()) }
    };
    // SAFETY: `refuse` makes one system call.
    unsafe { command.pre_exec(refuse) };
    let sum = "local s = 0 for i = 1, 1000 do s = s + i end print(s)";
    let outcome = command.args(["--jit=eager", "--jit-report", "-e", sum]).run();
    let says_why = |line: &str| line.contains("cannot generate code") && line.ends_with("stays interpreted");
    assert!(outcome.stderr.lines().any(says_why), "{outcome:#?}");
    assert_eq!(outcome.success(), "500500\n");
}

#[test]
fn a_timeout_ends_waits_and_finalizers() {
    for source in ["io.read()", "x = setmetatable({}, { __gc = function() while true do end end })"] {
        let (mut child, _lines) = start(&["--timeout=0.3"], source);
        let _open_input = child.stdin.take();
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.code(), Some(124));
        assert!(String::from_utf8_lossy(&output.stderr).contains("timed out"));
    }
}

#[test]
fn running_out_of_memory_is_a_lua_error() {
    let fill = "local function fill() local t = {} for i = 1, 1e9 do t[i] = { i } end end";
    for mode in MODES {
        let outcome = run(&[mode, "--max-memory=16M", "-e", &format!("{fill} print(pcall(fill)) fill()")]);
        assert_eq!(outcome.fails_with("not enough memory").stdout, "false\tnot enough memory\n");
    }
}

#[test]
fn the_first_ctrl_c_is_an_error_and_the_second_ends_the_process() {
    for mode in MODES {
        let (mut child, mut lines) =
            start(&[mode], "repeat print(pcall(function() print'ready' while true do end end)) until false");
        assert_eq!(lines.next().unwrap().unwrap(), "ready");
        press_ctrl_c(&child);
        assert!(lines.next().unwrap().unwrap().ends_with("interrupted!"));
        press_ctrl_c(&child);
        assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGINT));
    }
}

#[test]
fn a_closed_pipe_ends_the_script_quietly() {
    let (child, mut lines) = start(&[], "while true do print'y' end");
    assert_eq!(lines.next().unwrap().unwrap(), "y");
    drop(lines);
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.signal(), &output.stderr[..]), (Some(libc::SIGPIPE), &b""[..]));
}

#[test]
fn a_seed_makes_runs_repeat() {
    let output = |seed| run(&[seed, "-e", "print(math.random(0), (next(_G)))"]).success();
    assert_eq!(output("--seed=5"), output("--seed=5"));
    assert_ne!(output("--seed=5"), output("--seed=6"));
}

#[test]
fn with_a_seed_the_collector_does_not_depend_on_the_speed_of_the_script() {
    let sum_of_heap_sizes = |delay: &str| {
        let source = format!(
            "local delay, sum, kept = tonumber('{delay}'), 0, {{}}
            for i = 1, 40000 do
              kept[i % 100] = {{ i }}
              sum = sum + collectgarbage('count')
              local resume_at = i % 200 == 0 and os.clock() + delay or 0
              while resume_at > 0 and os.clock() < resume_at do end
            end
            print(sum)"
        );
        run(&["--jit=off", "--seed=1", "-e", &source]).success()
    };
    assert_eq!(sum_of_heap_sizes("0.000"), sum_of_heap_sizes("0.004"));
}
