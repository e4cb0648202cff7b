//! The command as a replacement for `lua`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::support::{Folder, Run, moontide, run};

#[test]
fn options_act_in_order_before_the_script() {
    let folder =
        Folder::with(&[("first.lua", "print(order) return 'value'"), ("s.lua", "print(order, first)")]);
    let output = folder.run(&["-eorder=1", "-l", "first", "-e", "order=2", "s.lua"]).success();
    assert_eq!(output, "1\n2\tvalue\n");
}

#[test]
fn a_module_can_get_another_global() {
    let folder = Folder::with(&[("lib-v2.lua", "return 2")]);
    assert_eq!(folder.run(&["-lm=math", "-llib-v2", "-e", "print(m == math, lib)"]).success(), "true\t2\n");
    folder.run(&["-labsent"]).fails_with("module 'absent' not found");
}

#[test]
fn arg_holds_the_whole_line_around_the_script() {
    let folder = Folder::with(&[("s.lua", "print(table.concat(arg, '|', -3), arg[-5], ...)")]);
    let output = folder.run(&["--seed", "1", "--", "s.lua", "-e", "--jit=x"]).success();
    assert_eq!(output, "--seed|1|--|s.lua|-e|--jit=x\tnil\t-e\t--jit=x\n");
    assert_eq!(run(&["-e", "print(#arg, arg[1])"]).success(), "2\t-e\n");
}

#[test]
fn script_arguments_come_from_arg() {
    assert_eq!(moontide().args(["-e", "arg[2] = 7", "-", "a"]).run_on("print(...)").success(), "a\t7\n");
    run(&["-e", "arg = nil", "-"]).fails_with("'arg' is not a table");
}

#[test]
fn standard_input_is_the_default_script() {
    assert_eq!(moontide().arg("-W").run_on("print(\n1)").success(), "1\n");
    assert_eq!(moontide().args(["-e", ""]).run_on("print(1)").success(), "");
    moontide().run_on("error('x')").fails_with("stdin:1: x");
}

#[test]
fn a_script_may_have_the_name_of_an_option_or_a_tool() {
    let folder = Folder::with(&[("-", "print'dash'"), ("bench", "print'bench'")]);
    assert_eq!(folder.run(&["--", "-"]).success(), "dash\n");
    assert_eq!(folder.run(&["./bench"]).success(), "bench\n");
}

#[test]
fn version_and_help() {
    let output = moontide().args(["-e", "print(1)", "-v"]).run().success();
    assert_eq!(output, format!("Lua 5.4 (moontide {})\n1\n", env!("CARGO_PKG_VERSION")));
    assert!(run(&["--help"]).success().contains("--jit-stats"));
}

#[test]
fn wrong_options_are_named() {
    for option in ["-x", "-iv", "-Ex", "---"] {
        run(&[option]).fails_with(&format!("unrecognized option '{option}'"));
    }
    run(&["-e"]).fails_with("'-e' needs argument");
    run(&["-l", "-v"]).fails_with("'-l' needs argument");
    run(&["--jit=fast"]).fails_with("on, off, eager");
    run(&["--jit-stat=x"]).fails_with("--jit-stats");
    run(&["--max-memory=lots"]).fails_with("--max-memory");
    run(&["--timeout=-1"]).fails_with("positive");
    moontide().env("MOONTIDE_LOG", "a=b=c").run().fails_with("MOONTIDE_LOG");
}

#[test]
fn lua_init_runs_first_unless_ignored() {
    let folder = Folder::with(&[("init.lua", "x = 'file'")]);
    let x = |variables: &[(&str, &str)], option| {
        folder.moontide().envs(variables.iter().copied()).args([option, "-e", "print(x)"]).run()
    };
    assert_eq!(x(&[("LUA_INIT", "x = arg[1]")], "-W").success(), "-W\n");
    assert_eq!(x(&[("LUA_INIT", "@init.lua")], "-W").success(), "file\n");
    assert_eq!(x(&[("LUA_INIT", "x = 1"), ("LUA_INIT_5_4", "x = 2")], "-W").success(), "2\n");
    assert_eq!(x(&[("LUA_INIT", "x = 1")], "-E").success(), "nil\n");
    x(&[("LUA_INIT", "error'early'")], "-W").fails_with("LUA_INIT:1: early");
}

#[test]
fn search_paths_come_from_the_environment_unless_ignored() {
    let path = |variables: &[(&str, &str)], option| {
        moontide()
            .envs(variables.iter().copied())
            .args([option, "-e", "io.write(package.path)"])
            .run()
            .success()
    };
    let default = path(&[], "-W");
    assert!(default.contains("/usr/share/lua/5.4/?.lua"));
    assert_eq!(path(&[("LUA_PATH", "a"), ("LUA_PATH_5_4", "b")], "-W"), "b");
    assert_eq!(path(&[("LUA_PATH", "a;;b")], "-W"), format!("a;{default};b"));
    assert_eq!(path(&[("LUA_PATH", "a")], "-E"), default);
}

#[test]
fn warnings_are_off_until_asked_for() {
    assert_eq!(run(&["-e", "warn'a'", "-W", "-e", "warn('b', 'c')"]).stderr, "Lua warning: bc\n");
}

#[test]
fn an_error_comes_with_a_traceback_after_the_output() {
    let folder = Folder::with(&[("s.lua", "io.write'before'\nlocal function f() error'oops' end\nf()")]);
    let outcome = folder.run(&["s.lua"]).fails_with(
        "moontide: s.lua:2: oops\nstack traceback:\n\t[C]: in function 'error'\n\ts.lua:2: in local 'f'\n\
         \ts.lua:3: in main chunk\n\t[C]: in ?\n",
    );
    assert_eq!(outcome.stdout, "before");
}

#[test]
fn errors_of_every_kind_are_shown() {
    run(&["-e", "error{}"]).fails_with("(error object is a table value)");
    run(&["-e", "error(42)"]).fails_with(": 42\n");
    run(&["-e", "error(setmetatable({}, { __tostring = function() return 'own' end }))"])
        .fails_with(": own\n");
    run(&["-e", "x ="]).fails_with("(command line):1: unexpected symbol near <eof>");
    run(&["absent.lua"]).fails_with("cannot open absent.lua");
    run(&["-e", "local function f() return f() + 1 end f()"]).fails_with("stack overflow");
}

#[test]
fn every_way_out_flushes_files() {
    for (ending, status) in [("", 0), ("error'x'", 1), ("os.exit(3)", 3), ("os.exit(false, true)", 1)] {
        let folder = Folder::with(&[]);
        let outcome =
            folder.run(&["-e", &format!("f = io.open('out', 'w'):write'file' io.write'text' {ending}")]);
        assert_eq!(
            (outcome.status.code(), &*outcome.stdout, &*folder.read("out")),
            (Some(status), "text", "file")
        );
    }
}

#[test]
fn exiting_closes_the_main_coroutines_variables_once() {
    let source = "
        local function guard(name, after)
          return setmetatable({}, { __close = function() print(name) if after then after() end end })
        end
        local function leave(round) if round == 2000 then os.exit(3, true) end end
        local function nested(round)
          local inner <close> = round == 2000 and guard'coroutine'
          coroutine.wrap(leave)(round)
        end
        local function step(round)
          local last <close> = round == 2000 and guard('step', collectgarbage)
          coroutine.wrap(nested)(round)
        end
        local first <close> = guard('first', function() os.exit(4, true) end)
        for round = 1, 2000 do step(round) end";
    for mode in ["--jit=off", "--jit=eager"] {
        let outcome = run(&[mode, "-e", source]);
        assert_eq!((outcome.status.code(), &*outcome.stdout), (Some(4), "step\nfirst\n"), "{outcome:?}");
    }
}

#[test]
fn finalizers_run_at_exit_newest_first() {
    let source = "
        local function keep(name, after)
          _G[name] = setmetatable({}, { __gc = function() print(name) if after then after() end end })
        end
        keep('old')
        keep('new', function() keep('late') os.exit(true, true) end)";
    assert_eq!(run(&["-e", source]).success(), "new\nold\n");
}

#[test]
fn files_are_read_as_people_save_them() {
    let folder = Folder::with(&[]);
    let line_three = "print(debug.getinfo(1).currentline, #'\u{e9}')";
    for start in [&b"\n\n"[..], b"\xef\xbb\xbf\r\n\r\n", b"\r\r", b"\xef\xbb\xbf#!/bin/x\r\n--\xff\xfe\n"] {
        folder.write("s.lua", [start, line_three.as_bytes()].concat());
        assert_eq!(folder.run(&["s.lua"]).success(), "3\t2\n");
    }
    folder.run(&["-e", "io.open('s.lua', 'w'):write('#!/bin/x\\n', string.dump(load'print(1)'))"]).success();
    assert_eq!(folder.run(&["s.lua"]).success(), "1\n");
}

#[test]
fn arguments_need_not_be_utf8() {
    let words = [&b"-eprint(#'\xff')"[..], b"-", b"\xfe\xfd"].map(OsStr::from_bytes);
    assert_eq!(moontide().args(words).run_on("print((...):byte(1, -1))").success(), "1\n254\t253\n");
}

/// macOS has no such file names.
#[cfg(target_os = "linux")]
#[test]
fn file_names_need_not_be_utf8() {
    let (folder, name) = (Folder::with(&[]), OsStr::from_bytes(b"\xe9.lua"));
    folder.write(name, "print(arg[0]:byte())");
    assert_eq!(folder.moontide().arg(name).run().success(), "233\n");
}
