//! The interactive prompt.

use std::io::Write;

use crate::support::{Folder, Outcome, Run, moontide};
use crate::terminal::{read_until, terminal};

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

/// Plays a session at a terminal: waits for each text, and then presses the keys beside it.
fn converse(folder: &Folder, dialogue: &[(&str, &str)]) {
    let (mut screen, device) = terminal();
    let mut command = folder.moontide();
    command.arg("--timeout=60").env("MOONTIDE_HISTORY", "history").env("TERM", "xterm");
    let mut child = command.stdin(device.try_clone().unwrap()).stdout(device).spawn().unwrap();
    drop(command);
    for (awaited, keys) in dialogue {
        read_until(&mut screen, awaited);
        screen.write_all(keys.as_bytes()).unwrap();
    }
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_terminal_gets_editing_and_history() {
    let folder = Folder::with(&[("history", "40 + 2\n")]);
    // Up, backspace and 3 turn the saved line into a new one; Ctrl-C drops a line; Ctrl-D ends the session.
    converse(
        &folder,
        &[("> ", "\x1b[A\x7f3\r"), ("43\r\n", ""), ("> ", "junk\x03"), ("\n", ""), ("> ", "\x04")],
    );
    assert!(folder.read("history").ends_with("40 + 2\n40 + 3\n"));
}

#[test]
fn a_terminal_gets_completion_and_the_contents_of_tables() {
    let typed = "tab\t.pac\t(math.maxi\t), 'x'\r";
    let shown = "{ 9223372036854775807, n = 1 }\tx\r\n";
    converse(&Folder::with(&[]), &[("> ", typed), (shown, ""), ("> ", "\x04")]);
}

#[test]
fn without_a_terminal_a_table_shows_as_in_puc_lua() {
    assert!(session("", "{ 1 }\n").success().starts_with("> { 1 }\ntable: 0x"));
}
