//! The interactive prompt.

mod complete;
mod inspect;
mod names;

use std::io::IsTerminal;
use std::path::PathBuf;

use moontide::{ChunkMode, Error, ErrorKind, Function, Lua, LuaString, MultiValue, Result, Value};
use rustyline::error::ReadlineError;
use rustyline::history::DefaultHistory;
use rustyline::{CompletionType, Config, Editor};

use crate::console::{call, report, write_now};
use crate::output::has_lua_name;
use complete::Completions;

pub(crate) struct Prompt {
    input: Input,
    history_file: Option<PathBuf>,
}

enum Input {
    Terminal(Box<Editor<Completions, DefaultHistory>>),
    /// A Lua function that reads a line. Going through `io.stdin` shares its
    /// buffer, so that a statement can read the lines that follow it.
    Stream(Function),
}

enum Line {
    Text(Vec<u8>),
    /// Ctrl-C, which drops the statement being typed.
    Cancelled,
    End,
}

/// A statement's function, or its syntax error.
type Compiled = Result<Function>;

fn compile(lua: &Lua, source: &[u8]) -> Compiled {
    lua.load(source).set_name("=stdin").set_mode(ChunkMode::Text).into_function()
}

/// As an expression whose values are returned, or else as a statement. `=x` is the older way to ask
/// for a value.
fn compile_input(lua: &Lua, source: &[u8]) -> Compiled {
    let as_expression = |text: &[u8]| compile(lua, &[b"return ", text].concat());
    match source.strip_prefix(b"=") {
        Some(expression) => as_expression(expression),
        None => as_expression(source).or_else(|_| compile(lua, source)),
    }
}

impl Prompt {
    /// To be called before any script has had a chance to change `io`.
    pub(crate) fn new(lua: &Lua, use_environment: bool) -> Result<Prompt> {
        let config = Config::builder().completion_type(CompletionType::List).build();
        if std::io::stdin().is_terminal()
            && let Ok(mut editor) = Editor::with_config(config)
        {
            editor.set_helper(Some(Completions::new(lua)?));
            let history_file = use_environment.then(history_file).flatten();
            if let Some(path) = &history_file {
                // The first session finds no file.
                let _ = editor.load_history(path);
            }
            return Ok(Prompt { input: Input::Terminal(Box::new(editor)), history_file });
        }
        let reader =
            lua.load("local file, read = io.stdin, io.stdin.read return function() return read(file) end");
        Ok(Prompt { input: Input::Stream(reader.call(())?), history_file: None })
    }

    /// Runs statements until the input ends.
    pub(crate) fn run(mut self, lua: &Lua) -> Result<()> {
        // A program that reads the output gets what PUC Lua would write.
        let shows_contents = matches!(self.input, Input::Terminal(_)) && std::io::stdout().is_terminal();
        while let Some(compiled) = self.read_statement(lua)? {
            match compiled.and_then(|function| evaluate(lua, &function, shows_contents)) {
                Err(error) if error.kind() == ErrorKind::Timeout => return Err(error),
                Err(error) => report(lua, b"", &error, true),
                Ok(()) => {}
            }
        }
        if matches!(self.input, Input::Stream(_)) {
            write_now(lua, b"\n");
        }
        Ok(())
    }

    /// Reads lines until they make an expression or a statement, or cannot be continued to one.
    fn read_statement(&mut self, lua: &Lua) -> Result<Option<Compiled>> {
        let mut source = Vec::new();
        let mut unfinished = None;
        loop {
            let prompt = if unfinished.is_none() {
                prompt_text(lua, "_PROMPT", "> ")
            } else {
                prompt_text(lua, "_PROMPT2", ">> ")
            }?;
            match self.read_line(lua, &prompt)? {
                Line::End => return Ok(unfinished.map(Err)),
                Line::Cancelled => {
                    unfinished = None;
                    continue;
                }
                Line::Text(line) if unfinished.is_none() => source = line,
                Line::Text(line) => source.extend([&b"\n"[..], &line].concat()),
            }
            match compile_input(lua, &source) {
                Err(error) if error.is_incomplete_input() => unfinished = Some(error),
                compiled => {
                    self.remember(&source);
                    return Ok(Some(compiled));
                }
            }
        }
    }

    fn read_line(&mut self, lua: &Lua, prompt: &[u8]) -> Result<Line> {
        match &mut self.input {
            Input::Terminal(editor) => {
                lua.flush_output();
                let line = editor.readline(&*String::from_utf8_lossy(prompt));
                lua.check_interrupt()?;
                Ok(match line {
                    Ok(line) => Line::Text(line.into_bytes()),
                    Err(ReadlineError::Interrupted) => Line::Cancelled,
                    Err(_) => Line::End,
                })
            }
            Input::Stream(reader) => {
                write_now(lua, prompt);
                let Some(line) = reader.call::<Option<LuaString>>(())? else { return Ok(Line::End) };
                // The echo makes the output read like a session at a terminal.
                write_now(lua, &[&*line.as_bytes(), b"\n"].concat());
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

/// `MOONTIDE_HISTORY` names the file; if it is empty or names a Lua source, none is kept.
fn history_file() -> Option<PathBuf> {
    match std::env::var_os("MOONTIDE_HISTORY") {
        Some(path) => (!path.is_empty() && !has_lua_name(path.as_ref())).then(|| path.into()),
        None => Some(std::env::home_dir()?.join(".moontide_history")),
    }
}

fn prompt_text(lua: &Lua, name: &str, default: &str) -> Result<Vec<u8>> {
    Ok(match lua.globals().get(name)? {
        Value::Nil => default.into(),
        prompt => lua.tostring(prompt)?.as_bytes().to_vec(),
    })
}

/// Runs a statement and prints its results, tables by their contents if `shows_contents`.
fn evaluate(lua: &Lua, function: &Function, shows_contents: bool) -> Result<()> {
    let mut results: MultiValue = call(lua, function, ())?;
    if results.is_empty() {
        return Ok(());
    }
    if shows_contents {
        results = results.into_iter().map(|value| inspect::spell_out(lua, value)).collect::<Result<_>>()?;
    }
    lua.call(lua.globals().get::<Value>("print")?, results).map_err(|error| match error.kind() {
        ErrorKind::Timeout => error,
        _ => Error::runtime(format_args!("error calling 'print' ({error})")),
    })
}
