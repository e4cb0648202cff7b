//! Splits the command line as `lua` does: its options count in order, and end at the script.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::failure::Failure;
use crate::options::Options;

/// Something to do before the script runs.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Action {
    /// `-e`
    Execute(Vec<u8>),
    /// `-l`
    Require { global: Vec<u8>, module: Vec<u8> },
    /// `-W`
    EnableWarnings,
}

impl Action {
    /// `global=module`, or a module whose name up to a hyphen is also the global's.
    fn require(operand: &[u8]) -> Action {
        let (global, module) = match operand.iter().position(|&byte| byte == b'=') {
            Some(at) => (&operand[..at], &operand[at + 1..]),
            None => (operand.split(|&byte| byte == b'-').next().unwrap_or_default(), operand),
        };
        Action::Require { global: global.to_vec(), module: module.to_vec() }
    }
}

/// What the command line asks for.
#[derive(Default)]
pub(crate) struct Invocation {
    /// The whole line, starting with the program's name.
    pub words: Vec<OsString>,
    /// The script's position in `words`.
    pub script: Option<usize>,
    /// The script is `-`, and does not follow `--`.
    pub script_is_stdin: bool,
    pub actions: Vec<Action>,
    pub interactive: bool,
    pub show_version: bool,
    pub ignore_environment: bool,
    /// Set by `moontide explore`, which gives an error one line.
    pub hides_traceback: bool,
    pub options: Options,
}

impl Invocation {
    pub(crate) fn parse(words: Vec<OsString>) -> Result<Invocation, Failure> {
        let mut invocation = Invocation::default();
        let mut long_options = Vec::new();
        let mut rest = words.iter().enumerate().skip(1);
        while let Some((position, word)) = rest.next() {
            match word.as_bytes() {
                b"--" => {
                    invocation.script = rest.next().map(|(position, _)| position);
                    break;
                }
                b"-i" => (invocation.interactive, invocation.show_version) = (true, true),
                b"-v" | b"--version" => invocation.show_version = true,
                b"-E" => invocation.ignore_environment = true,
                b"-W" => invocation.actions.push(Action::EnableWarnings),
                [b'-', letter @ (b'e' | b'l'), attached @ ..] => {
                    let operand = match attached {
                        [] => detached_operand(word, rest.next().map(|(_, next)| next))?,
                        attached => attached,
                    };
                    invocation.actions.push(match letter {
                        b'e' => Action::Execute(operand.to_vec()),
                        _ => Action::require(operand),
                    });
                }
                [b'-', b'-', name @ ..] if name.first().is_some_and(u8::is_ascii_alphabetic) => {
                    long_options.push(word);
                    if Options::takes_next_word(name) {
                        long_options.extend(rest.next().map(|(_, value)| value));
                    }
                }
                [b'-', _, ..] => return Err(misuse(format!("unrecognized option '{}'", word.display()))),
                name => {
                    (invocation.script, invocation.script_is_stdin) = (Some(position), name == b"-");
                    break;
                }
            }
        }
        if !long_options.is_empty() {
            invocation.options = Options::from_words(long_options);
        }
        Ok(Invocation { words, ..invocation })
    }

    /// The script's file, unless there is no script or it is standard input.
    pub(crate) fn script_path(&self) -> Option<&Path> {
        self.script.filter(|_| !self.script_is_stdin).map(|position| Path::new(&self.words[position]))
    }

    /// Whether nothing on the line replaces the default, which is to read standard input.
    pub(crate) fn reads_stdin_by_default(&self) -> bool {
        let executes = self.actions.iter().any(|action| matches!(action, Action::Execute(_)));
        self.script.is_none() && !executes && !self.show_version
    }
}

/// The word after `option`, unless that is an option too.
fn detached_operand<'a>(option: &OsString, next: Option<&'a OsString>) -> Result<&'a [u8], Failure> {
    let operand = next.map(|next| next.as_bytes()).filter(|next| !next.starts_with(b"-"));
    operand.ok_or_else(|| misuse(format!("'{}' needs argument", option.display())))
}

fn misuse(problem: String) -> Failure {
    format!("{problem}\nusage: moontide [options] [script [args]]\n'moontide --help' lists the options")
        .into()
}
