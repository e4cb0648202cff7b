//! Loading source text, dumps and files.

use std::os::unix::ffi::OsStrExt;
use std::panic::Location;
use std::path::Path;

use moontide_vm::stdlib::{Permissions, load_file};
use moontide_vm::{self as vm, Closure, Vm};

use crate::convert::{FromLuaMulti, IntoLuaMulti};
use crate::error::{Error, ErrorKind, Result};
use crate::handles::{Function, LuaString, Table};
use crate::lua::Lua;
use crate::value::Value;

/// The one kind of chunk to accept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChunkMode {
    /// Source text.
    Text,
    /// A dump, if the VM was built to [allow](crate::Builder::binary_chunks) them.
    Binary,
}

enum Source<'a> {
    Bytes(&'a [u8]),
    /// Or else standard input.
    File(Option<&'a Path>),
}

/// Code that has yet to be loaded. Name it, give it an environment, then run it.
#[must_use = "a chunk does nothing until it is run"]
pub struct Chunk<'a> {
    lua: &'a Lua,
    source: Source<'a>,
    name: Vec<u8>,
    mode: Option<ChunkMode>,
    environment: Option<Table>,
}

impl Lua {
    /// A chunk of source text, or a dump. Its name is at first the Rust line that calls this.
    ///
    /// ```
    /// # let lua = moontide::Lua::new();
    /// let error = lua.load("error('no')").set_name("@rules.lua").exec().unwrap_err();
    /// assert_eq!(error.to_string(), "rules.lua:1: no");
    /// ```
    #[track_caller]
    pub fn load<'a>(&'a self, code: &'a (impl AsRef<[u8]> + ?Sized)) -> Chunk<'a> {
        let caller = Location::caller();
        self.chunk(Source::Bytes(code.as_ref())).set_name(format!("@{}:{}", caller.file(), caller.line()))
    }

    /// The chunk in a file, which is named by its path. A byte-order mark and a first line that
    /// starts with `#` are skipped.
    pub fn load_file<'a>(&'a self, path: &'a (impl AsRef<Path> + ?Sized)) -> Chunk<'a> {
        self.chunk(Source::File(Some(path.as_ref())))
    }

    /// [`Lua::load_file`] for all of standard input.
    pub fn load_stdin(&self) -> Chunk<'_> {
        self.chunk(Source::File(None))
    }

    fn chunk<'a>(&'a self, source: Source<'a>) -> Chunk<'a> {
        Chunk { lua: self, source, name: Vec::new(), mode: None, environment: None }
    }
}

impl Chunk<'_> {
    /// Names a chunk that is not a file. As in Lua, messages show `@name` and `=name` as `name`,
    /// and anything else as `[string "name"]`.
    pub fn set_name(self, name: impl Into<Vec<u8>>) -> Self {
        Chunk { name: name.into(), ..self }
    }

    /// Refuses the other kind of chunk.
    pub fn set_mode(self, mode: ChunkMode) -> Self {
        Chunk { mode: Some(mode), ..self }
    }

    /// The table that holds the chunk's global variables, in place of [`Lua::globals`].
    pub fn set_environment(self, environment: Table) -> Self {
        Chunk { environment: Some(environment), ..self }
    }

    /// Compiles the chunk without running it.
    pub fn into_function(self) -> Result<Function> {
        self.compile(&self.source)
    }

    /// Runs the chunk.
    pub fn exec(self) -> Result<()> {
        self.call(())
    }

    /// Runs the chunk with `args` as its `...`, and gives what it returns.
    pub fn call<R: FromLuaMulti>(self, args: impl IntoLuaMulti) -> Result<R> {
        self.into_function()?.call(args)
    }

    /// Gives the values of a list of expressions, or else what the chunk returns.
    pub fn eval<R: FromLuaMulti>(self) -> Result<R> {
        let expression = match self.source {
            Source::Bytes(code) => self.compile(&Source::Bytes(&[b"return ", code].concat())).ok(),
            Source::File(_) => None,
        };
        expression.map_or_else(|| self.into_function(), Ok)?.call(())
    }

    fn compile(&self, source: &Source<'_>) -> Result<Function> {
        let environment = self.environment.clone().unwrap_or_else(|| self.lua.globals());
        let outcome = self.lua.operate(environment, |vm, slot| {
            let outcome: vm::Value = match self.load(vm, source, vm.slot(slot))? {
                Ok(closure) => closure.into(),
                Err(message) => vm.new_string(message)?.into(),
            };
            Ok(vm.push(outcome))
        })?;
        match outcome {
            Value::String(message) => Err(refusal(source, &message)),
            function => self.lua.through_stack(function),
        }
    }

    fn load(&self, vm: &mut Vm, source: &Source<'_>, env: vm::Value) -> vm::Result<Result<Closure, Vec<u8>>> {
        let mode: &[u8] = match (self.mode, vm.state::<Permissions>().text_chunks_only.get()) {
            (Some(ChunkMode::Text), _) | (None, true) => b"t",
            (Some(ChunkMode::Binary), true) => b"",
            (Some(ChunkMode::Binary), false) => b"b",
            (None, false) => b"bt",
        };
        match source {
            Source::Bytes(code) => vm.load(code, &self.name, mode, env),
            Source::File(path) => load_file(vm, path.map(|path| path.as_os_str().as_bytes()), mode, env),
        }
    }
}

fn refusal(source: &Source<'_>, message: &LuaString) -> Error {
    let message = message.as_bytes();
    let is_unreadable = matches!(source, Source::File(_))
        && (message.starts_with(b"cannot open ") || message.starts_with(b"cannot read "));
    Error::new(if is_unreadable { ErrorKind::File } else { ErrorKind::Syntax }, &*message)
}
