//! The files that the tools write: what they may replace, and when.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::{Folder, Outcome, Run};

const SCRIPT: &str = "print('ran')";

/// Every way of having a script run and a report written. The report's path completes the last word.
const TOOLS: [&[&str]; 5] = [
    &["--jit-stats="],
    &["--profile="],
    &["explore", "--output="],
    &["bench", "--runs=1", "--json="],
    &["bench", "--runs=1", "--svg="],
];

fn run_tool(folder: &Folder, tool: &[&str], report: &str, script: &str) -> Outcome {
    let (option, words) = tool.split_last().unwrap();
    folder.moontide().args(words).arg(format!("{option}{report}")).arg(script).run()
}

fn file_count(folder: &Folder) -> usize {
    folder.path("").read_dir().unwrap().count()
}

#[test]
fn a_lua_source_or_a_wrong_path_is_refused_before_the_run() {
    let files = [("script", "not Lua yet"), ("other.lua", "x = = 1"), ("module", "#!/bin/lua\nreturn {}")];
    let folder = Folder::with(&files);
    fs::hard_link(folder.path("script"), folder.path("hard")).unwrap();
    for (link, target) in [("soft", "script"), ("to-other", "other.lua"), ("loop", "loop")] {
        symlink(target, folder.path(link)).unwrap();
    }
    for tool in TOOLS {
        for (report, reason) in [
            ("./script", "that would overwrite the script"),
            ("hard", "that would overwrite the script"),
            ("soft", "that would overwrite the script"),
            ("other.lua", "that is the name of a Lua source"),
            ("to-other", "that is the name of a Lua source"),
            ("new.LUA", "that is the name of a Lua source"),
            ("module", "that would overwrite Lua code"),
            ("absent/report", "No such file"),
            ("absent/", "is a directory"),
            (".", "is a directory"),
            ("loop", "Too many levels"),
        ] {
            let outcome = run_tool(&folder, tool, report, "script");
            assert_eq!(
                outcome.fails_with(&format!("cannot write {report}: {reason}")).stderr.lines().count(),
                1
            );
        }
    }
    assert!(files.iter().all(|(name, contents)| folder.read(name) == *contents));
    assert_eq!(file_count(&folder), 7);
}

#[test]
fn inputs_and_other_reports_are_spared() {
    let folder = Folder::with(&[("s.lua", SCRIPT), ("data", "1 2 3")]);
    let piped =
        folder.moontide().arg("--profile=data").stdin(File::open(folder.path("data")).unwrap()).output();
    assert_eq!(piped.unwrap().status.code(), Some(1));
    folder.run(&["bench", "s.lua", "--input=data", "--json=data"]).fails_with("or its input");
    assert_eq!(folder.read("data"), "1 2 3");
    folder.run(&["--profile=both", "--jit-stats=./both", "s.lua"]).fails_with("another report goes there");

    let generate = "assert(io.open('made', 'w')):write('return 1'):close() dofile('made')";
    folder.run(&["--jit-stats=made", "-e", generate]).fails_with("would overwrite Lua code");
    assert_eq!(folder.read("made"), "return 1");
}

#[test]
fn dumps_replace_only_dumps() {
    let folder = Folder::with(&[("s.lua", "for i = 1, 100 do x = i end")]);
    let dump =
        || folder.run(&["--jit=eager", "--jit-dump=bytecode,ir,clif,asm", "--jit-dump-dir=dumps", "s.lua"]);
    dump().success();
    dump().success();
    let first = folder.path("dumps").read_dir().unwrap().next().unwrap().unwrap().path();
    fs::write(&first, SCRIPT).unwrap();
    dump().fails_with("would overwrite Lua code");
    assert_eq!(fs::read_to_string(first).unwrap(), SCRIPT);
}

#[test]
fn a_script_that_never_starts_leaves_the_last_report() {
    let folder = Folder::with(&[("broken.lua", "x = = 1"), ("report", "good")]);
    for tool in TOOLS {
        for script in ["broken.lua", "absent.lua"] {
            run_tool(&folder, tool, "report", script).fails_with(script);
            run_tool(&folder, tool, "new", script).fails_with(script);
        }
    }
    folder.run(&["--jit-stats=report", "-e", "x = 1", "broken.lua"]).fails_with("broken.lua");
    folder.run(&["--jit-stats=report", "-e", "x = = 1"]).fails_with("unexpected symbol");
    assert_eq!((&*folder.read("report"), file_count(&folder)), ("good", 2));
}

#[test]
fn a_report_replaces_the_last_one_whole_and_keeps_links_and_permissions() {
    let folder = Folder::with(&[("s.lua", SCRIPT)]);
    symlink("report", folder.path("link")).unwrap();
    // The first run finds a link that leads nowhere, and each later one the report of another tool.
    for tool in TOOLS.iter().chain(&TOOLS[..1]) {
        run_tool(&folder, tool, "link", "s.lua").success();
    }
    assert!(folder.json("report")["passes"].is_object());

    folder.write("report", "good");
    fs::set_permissions(folder.path("report"), Permissions::from_mode(0o640)).unwrap();
    let reader = File::open(folder.path("report")).unwrap();
    let seen = folder.run(&["--jit-stats=link", "-e", "print(io.open('report'):read('a'))"]).success();
    assert_eq!((&*seen, &*std::io::read_to_string(reader).unwrap()), ("good\n", "good"));
    assert!(folder.json("report")["passes"].is_object() && folder.path("link").is_symlink());
    assert_eq!(folder.path("report").metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(file_count(&folder), 3);
}

#[test]
fn a_report_to_standard_output_follows_what_was_printed() {
    let folder = Folder::with(&[("s.lua", SCRIPT)]);
    let args = ["--jit-stats=/dev/stdout", "s.lua"];
    assert!(folder.run(&args).success().starts_with("ran\n{"));
    let buffered = folder.run(&["--jit-stats=/dev/stdout", "-e", "io.write('ran') os.exit(0)"]);
    assert!(buffered.success().starts_with("ran{"));
    let log = File::create(folder.path("log")).unwrap();
    folder.moontide().args(args).stdout(log).run().success();
    assert!(folder.read("log").starts_with("ran\n{"));
    assert_eq!(folder.run(&["--jit-stats=/dev/null", "--profile=/dev/null", "s.lua"]).success(), "ran\n");
}

#[test]
fn a_report_can_go_to_a_named_pipe() {
    let folder = Folder::with(&[("s.lua", SCRIPT)]);
    let pipe = folder.path("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let reader = std::thread::spawn(|| fs::read_to_string(pipe).unwrap());
    folder.run(&["--jit-stats=pipe", "s.lua"]).success();
    assert!(reader.join().unwrap().contains("compilations"));
}
