//! Output and files, as the processes around the command see them.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use crate::support::{Folder, Outcome, Run, moontide, run};

/// Runs a line of the shell in `folder`, where `lua` is the command with `source` for its script.
fn shell(folder: &Folder, line: &str, source: &str) -> Outcome {
    folder.write("script.lua", source);
    let command = moontide();
    let mut shell = Command::new("/bin/sh");
    shell.current_dir(folder.path(".")).arg("-c").arg(line.replace("lua", "\"$0\" \"$@\" script.lua"));
    shell.arg(command.get_program()).args(command.get_args()).run()
}

fn output_of(line: &str, source: &str) -> String {
    shell(&Folder::with(&[]), line, source).success()
}

#[test]
fn a_printed_line_reaches_its_reader_before_the_script_waits() {
    let mut command = moontide();
    command.args(["--timeout=60", "-e", "for n in io.lines(nil, 'n') do print(n * 2) end"]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut answers = BufReader::new(child.stdout.take().unwrap()).lines();
    for (question, answer) in [("21\n", "42"), ("4\n", "8")] {
        child.stdin.as_ref().unwrap().write_all(question.as_bytes()).unwrap();
        assert_eq!(answers.next().unwrap().unwrap(), answer);
    }
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_printed_line_survives_a_kill() {
    assert_eq!(run(&["-e", "print'last words' os.execute'kill -9 $PPID'"]).stdout, "last words\n");
}

#[test]
fn output_comes_in_the_order_of_flushing() {
    let source = "local other = io.open('/dev/stderr', 'w')
        print(1) other:write'2\\n':flush() io.write'5\\n' io.stderr:write'3\\n' os.execute'echo 4'
        io.popen('echo 6', 'w'):close()";
    assert_eq!(output_of("lua 2>&1 | cat", source), "1\n2\n3\n4\n5\n6\n");
}

#[test]
fn a_failed_write_is_reported_by_the_flush() {
    let source = "assert(io.write'data') io.stderr:write'done' local _ = io.read() assert(io.flush())";
    shell(&Folder::with(&[]), "lua >&-", source).fails_with("Bad file descriptor");
    #[cfg(target_os = "linux")]
    shell(&Folder::with(&[]), "lua >/dev/full", source).fails_with("No space left on device");
}

#[test]
fn a_file_does_not_take_the_place_of_a_closed_standard_output() {
    let source = "local file = io.open('out', 'w') print'stray' file:write'own'";
    assert_eq!(output_of("lua >&-; cat out", source), "own");
}

#[test]
fn unread_input_is_left_for_the_next_command() {
    for ending in ["", "os.exit()"] {
        let source = format!("print('read ' .. io.read()) {ending}");
        assert_eq!(output_of("printf 'a\\nb\\n' >rows; { lua; cat; } <rows", &source), "read a\nb\n");
    }
}

#[test]
fn ctrl_c_during_a_command_is_that_commands_business() {
    assert_eq!(run(&["-e", "print(os.execute'kill -INT $PPID')"]).success(), "true\texit\t0\n");
    assert_eq!(run(&["-e", "print(os.execute'kill -INT $$')"]).success(), "nil\tsignal\t2\n");
}

#[test]
fn an_ignored_sigpipe_stays_ignored() {
    let source = "print(io.popen('true', 'w'):write(('x'):rep(1 << 20)))";
    assert_eq!(output_of("trap '' PIPE; lua", source), "nil\tBroken pipe\t32\n");
}

#[test]
fn dropped_files_make_way_when_descriptors_run_out() {
    let source = "
        local function with_none_left(use, ...)
          local files = {}
          repeat local file = io.open'm.lua' files[#files + 1] = file until not file
          files = nil
          return assert(use(...))
        end
        for _, use in ipairs { io.open, io.lines, io.input, dofile, loadfile } do with_none_left(use, 'm.lua') end
        with_none_left(require, 'm')
        with_none_left(io.popen, 'true')
        with_none_left(io.tmpfile)
        os.remove(with_none_left(os.tmpname))";
    shell(&Folder::with(&[("m.lua", "return 1")]), "ulimit -n 40; lua", source).success();
}

#[test]
fn dropped_files_and_processes_do_not_pile_up() {
    let source = "
        local function most_open(open, rounds, kept)
          local all, recent, most = setmetatable({}, { __mode = 'k' }), {}, 0
          for round = 1, rounds do
            recent[round % kept] = assert(open())
            all[recent[round % kept]] = true
            local count = 0
            for file in pairs(all) do count = count + (io.type(file) == 'file' and 1 or 0) end
            most = math.max(most, count)
          end
          return most
        end
        assert(most_open(function() return io.popen'true' end, 300, 1) < 200)
        assert(most_open(function() return io.open'/dev/null' end, 3000, 20) < 400)";
    run(&["-e", source]).success();
}

#[test]
fn a_timeout_keeps_what_was_written() {
    // The command lasts as long as its parent, and the script cannot be interrupted while it waits.
    for wait in ["while true do end", "os.execute'exec >&- 2>&-; while kill -0 $PPID; do sleep 0.1; done'"] {
        let folder = Folder::with(&[]);
        let source = format!("local log = io.open('log', 'w'):write'saved' io.write'shown' {wait}");
        let outcome = folder.run(&["--timeout=1", "-e", &source]);
        assert_eq!(
            (outcome.status.code(), &*outcome.stdout, &*folder.read("log")),
            (Some(124), "shown", "saved")
        );
    }
}

#[test]
fn a_timeout_overrides_the_status_of_an_exit_that_it_cuts_short() {
    let source = "x = setmetatable({}, { __gc = function() while true do end end }) os.exit(0, true)";
    let outcome = run(&["--timeout=0.2", "-e", source]);
    assert!(outcome.status.code() == Some(124) && outcome.stderr.contains("timed out"), "{outcome:?}");
}
