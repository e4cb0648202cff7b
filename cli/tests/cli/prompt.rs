//! The interactive prompt.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::FromRawFd;
use std::ptr::null_mut;

use crate::support::{Folder, Outcome, Run, moontide};

/// A session from a file, without the line with the version.
fn session(set_up: &str, input: &str) -> Outcome {
    let outcome = moontide().args(["-e", set_up, "-i"]).run_on(input);
    Outcome { stdout: outcome.stdout.split_once('\n').unwrap().1.into(), ..outcome }
}

#[test]
fn expressions_are_printed_and_statements_continued() {
    let output = session("", "x = [[a\nb]]\n#x, nil\n=1 +\n2\nmath.max(1,\n5)").success();
    assert_eq!(
        output,
        "> x = [[a\n>> b]]\n> #x, nil\n3\tnil\n> =1 +\n>> 2\n3\n> math.max(1,\n>> 5)\n5\n> \n"
    );
}

#[test]
fn errors_do_not_end_the_session() {
    let outcome = session("", "x = = 1\nerror'oops'\nprint = nil\n1\nif x then");
    let messages: Vec<&str> = outcome.stderr.lines().filter(|line| !line.starts_with('\t')).collect();
    let expected = [
        "stdin:1: unexpected symbol near '='",
        "stdin:1: oops",
        "stack traceback:",
        "error calling 'print' (attempt to call a nil value)",
        "stdin:1: 'end' expected near <eof>",
    ];
    assert_eq!(messages, expected);
    outcome.success();
}

#[test]
fn prompts_can_be_changed() {
    let set_up = "_PROMPT = 1 _PROMPT2 = setmetatable({}, { __tostring = function() return '+' end })";
    assert_eq!(session(set_up, "do\nend\n").success(), "1do\n+end\n1\n");
}

#[test]
fn a_statement_can_read_the_lines_after_it() {
    assert_eq!(session("", "io.read():upper()\ndata\n").success(), "> io.read():upper()\nDATA\n> \n");
}

/// The controlling end of a new pseudo-terminal, and the end for a program.
fn terminal() -> (File, File) {
    let (mut controller, mut device) = (0, 0);
    // SAFETY: the optional arguments are null, and on success both descriptors are new.
    unsafe {
        assert_eq!(libc::openpty(&mut controller, &mut device, null_mut(), null_mut(), null_mut()), 0);
        (File::from_raw_fd(controller), File::from_raw_fd(device))
    }
}

#[test]
fn a_terminal_gets_editing_and_history() {
    let folder = Folder::with(&[("history", "40 + 2\n")]);
    let (mut screen, device) = terminal();
    let mut command = folder.moontide();
    command.arg("--timeout=60").env("MOONTIDE_HISTORY", "history").env("TERM", "xterm");
    let mut child = command.stdin(device.try_clone().unwrap()).stdout(device).spawn().unwrap();
    drop(command);
    // Up, backspace and 3 turn the saved line into a new one; Ctrl-C drops a line; Ctrl-D ends the session.
    for (awaited, keys) in
        [("> ", "\x1b[A\x7f3\r"), ("43\r\n", ""), ("> ", "junk\x03"), ("\n", ""), ("> ", "\x04")]
    {
        let mut seen = Vec::new();
        while !seen.ends_with(awaited.as_bytes()) {
            let mut byte = [0];
            screen.read_exact(&mut byte).unwrap();
            seen.extend(byte);
        }
        screen.write_all(keys.as_bytes()).unwrap();
    }
    assert!(child.wait().unwrap().success());
    assert!(folder.read("history").ends_with("40 + 2\n40 + 3\n"));
}
