//! The interactive prompt.

use std::io::IsTerminal;
use std::path::PathBuf;

use moontide_vm::{Closure, Result, Value, Vm};
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

use crate::standalone::{call_traced, global, report, write_now};

pub struct Prompt {
    input: Input,
    history_file: Option<PathBuf>,
}

enum Input {
    Terminal(Box<DefaultEditor>),
    /// The stack slot of a Lua function that reads a line. Going through `io.stdin` shares its
    /// buffer, so that a statement can read the lines that follow it.
    Stream(usize),
}

enum Line {
    Text(Vec<u8>),
    /// Ctrl-C, which drops the statement being typed.
    Cancelled,
    End,
}

/// A statement's function, or the message of its syntax error.
type Compiled = std::result::Result<Closure, Vec<u8>>;

fn compile(vm: &mut Vm, source: &[u8]) -> Result<Compiled> {
    vm.load(source, b"=stdin", b"t", vm.globals().into())
}

impl Prompt {
    /// To be called before any script has had a chance to change `io`.
    pub fn new(vm: &mut Vm, use_environment: bool) -> Result<Prompt> {
        if std::io::stdin().is_terminal()
            && let Ok(mut editor) = DefaultEditor::new()
        {
            let history_file = use_environment.then(history_file).flatten();
            if let Some(path) = &history_file {
                // The first session finds no file.
                let _ = editor.load_history(path);
            }
            return Ok(Prompt { input: Input::Terminal(Box::new(editor)), history_file });
        }
        let make_reader = compile(
            vm,
            b"local file, read = io.stdin, io.stdin.read return function() return read(file) end",
        )?;
        let reader = vm.call_one(make_reader.expect("the source is valid").into(), &[])?;
        Ok(Prompt { input: Input::Stream(vm.push(reader)), history_file: None })
    }

    /// Runs statements until the input ends.
    pub fn run(mut self, vm: &mut Vm) -> Result<()> {
        while let Some(compiled) = self.read_statement(vm)? {
            let slot = vm.top();
            let outcome = match compiled {
                Ok(function) => evaluate(vm, function)?,
                Err(message) => Err(vm.new_string(message)?.into()),
            };
            match outcome {
                Err(error) if vm.is_interrupted() => return Err(vm.throw(error)),
                Err(error) => report(vm, b"", error),
                Ok(()) => {}
            }
            vm.truncate(slot);
        }
        if matches!(self.input, Input::Stream(_)) {
            write_now(vm, b"\n");
        }
        Ok(())
    }

    /// Reads lines until they make an expression or a statement, or cannot be continued to one.
    fn read_statement(&mut self, vm: &mut Vm) -> Result<Option<Compiled>> {
        let mut source = Vec::new();
        let mut unfinished = None;
        loop {
            let prompt = if unfinished.is_none() {
                prompt_text(vm, "_PROMPT", "> ")
            } else {
                prompt_text(vm, "_PROMPT2", ">> ")
            }?;
            match self.read_line(vm, &prompt)? {
                Line::End => return Ok(unfinished.map(Err)),
                Line::Cancelled => {
                    unfinished = None;
                    continue;
                }
                Line::Text(line) if unfinished.is_none() => source = line,
                Line::Text(line) => source.extend([&b"\n"[..], &line].concat()),
            }
            // `=x` is the older way to ask for a value.
            let expression = [b"return ", source.strip_prefix(b"=").unwrap_or(&source)].concat();
            let compiled = match compile(vm, &expression)? {
                Err(_) if !source.starts_with(b"=") => compile(vm, &source)?,
                compiled => compiled,
            };
            match compiled {
                Err(message) if message.ends_with(b"<eof>") => unfinished = Some(message),
                compiled => {
                    self.remember(&source);
                    return Ok(Some(compiled));
                }
            }
        }
    }

    fn read_line(&mut self, vm: &mut Vm, prompt: &[u8]) -> Result<Line> {
        match &mut self.input {
            Input::Terminal(editor) => {
                vm.flush_output();
                let line = editor.readline(&*String::from_utf8_lossy(prompt));
                vm.check_interrupt()?;
                Ok(match line {
                    Ok(line) => Line::Text(line.into_bytes()),
                    Err(ReadlineError::Interrupted) => Line::Cancelled,
                    Err(_) => Line::End,
                })
            }
            &mut Input::Stream(reader) => {
                write_now(vm, prompt);
                let Some(line) = vm.call_one(vm.slot(reader), &[])?.as_str() else { return Ok(Line::End) };
                // The echo makes the output read like a session at a terminal.
                write_now(vm, &[line.as_bytes(), b"\n"].concat());
                Ok(Line::Text(line.as_bytes().to_vec()))
            }
        }
    }

    /// Saves each statement before it runs, as it may end the process. A prompt works without history.
    fn remember(&mut self, source: &[u8]) {
        if let Input::Terminal(editor) = &mut self.input {
            let _ = editor.add_history_entry(String::from_utf8_lossy(source));
            if let Some(path) = &self.history_file {
                let _ = editor.append_history(path);
            }
        }
    }
}

/// `MOONTIDE_HISTORY` names the file; if it is empty, none is kept.
fn history_file() -> Option<PathBuf> {
    match std::env::var_os("MOONTIDE_HISTORY") {
        Some(path) => (!path.is_empty()).then(|| path.into()),
        None => Some(std::env::home_dir()?.join(".moontide_history")),
    }
}

fn prompt_text(vm: &mut Vm, name: &str, default: &str) -> Result<Vec<u8>> {
    let prompt = global(vm, name)?;
    Ok(if prompt.is_nil() { default.as_bytes() } else { vm.to_display(prompt)?.as_bytes() }.to_vec())
}

/// Runs a statement and prints its results. The inner error is for the user to see.
fn evaluate(vm: &mut Vm, function: Closure) -> Result<std::result::Result<(), Value>> {
    // The first slot is kept for `print`, below the results.
    let slot = vm.push_all(&[Value::NIL, function.into()]);
    let outcome = call_traced(vm, slot + 1);
    if outcome.is_err() || vm.top() == slot + 1 {
        return Ok(outcome);
    }
    let print = global(vm, "print")?;
    vm.set_slot(slot, print);
    let Err(error) = vm.protected_call(slot, None) else { return Ok(Ok(())) };
    let reason = error.as_str().map_or(&b"?"[..], |reason| reason.as_bytes());
    Ok(Err(vm.new_string([b"error calling 'print' (", reason, b")"].concat())?.into()))
}
