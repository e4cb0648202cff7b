//! Loading source text, dumps and files.

use std::os::unix::ffi::OsStrExt;
use std::panic::Location;
use std::path::{Path, PathBuf};

use moontide_stdlib::{is_file_error, load_file};
use moontide_vm::{self as vm, Loaded, Vm};

use crate::convert::{FromLuaMulti, IntoLuaMulti};
use crate::error::{Error, ErrorKind, Result};
use crate::handles::{Function, Table};
use crate::lua::Lua;

/// The one kind of chunk to accept.
///
/// ```
/// # let lua = moontide::Lua::new();
/// assert!(lua.load("return 1").set_mode(moontide::ChunkMode::Binary).exec().is_err());
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChunkMode {
    /// Source text.
    Text,
    /// A dump, if the VM was built to [allow](crate::Builder::binary_chunks) them.
    Binary,
}

enum Source<'a> {
    Bytes(Box<dyn AsRef<[u8]> + 'a>),
    /// Or else standard input.
    File(Option<PathBuf>),
}

/// Code that has yet to be loaded. Name it, give it an environment, then run it.
///
/// ```
/// # let lua = moontide::Lua::new();
/// let environment = lua.create_table_from([("width", 6)])?;
/// assert_eq!(lua.load("width * 7").set_environment(environment).eval::<i64>()?, 42);
/// # Ok::<(), moontide::Error>(())
/// ```
#[must_use = "a chunk does nothing until it is run"]
pub struct Chunk<'a> {
    pub(crate) lua: &'a Lua,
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
    pub fn load<'a>(&'a self, code: impl AsRef<[u8]> + 'a) -> Chunk<'a> {
        let caller = Location::caller();
        self.chunk(Source::Bytes(Box::new(code))).set_name(format!("@{}:{}", caller.file(), caller.line()))
    }

    /// The chunk in a file, which is named by its path. A byte-order mark and a first line that
    /// starts with `#` are skipped.
    pub fn load_file(&self, path: impl AsRef<Path>) -> Chunk<'_> {
        self.chunk(Source::File(Some(path.as_ref().into())))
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
        match &self.source {
            Source::Bytes(code) => self.compile_bytes((**code).as_ref()),
            Source::File(path) => self.compile_file(path.as_deref()),
        }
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
        self.into_expression()?.call(())
    }

    /// Compiles the chunk as a list of expressions, or else as statements.
    pub(crate) fn into_expression(self) -> Result<Function> {
        if let Source::Bytes(code) = &self.source
            && let Ok(expression) = self.compile_bytes(&[b"return ", (**code).as_ref()].concat())
        {
            return Ok(expression);
        }
        self.into_function()
    }

    fn compile_bytes(&self, code: &[u8]) -> Result<Function> {
        self.compile(|vm, mode, environment| vm.load(code, &self.name, mode, vm.slot(environment)))
    }

    fn compile_file(&self, path: Option<&Path>) -> Result<Function> {
        let path = path.map(|path| path.as_os_str().as_bytes());
        self.compile(|vm, mode, environment| load_file(vm, path, mode, environment)).map_err(|mut error| {
            if is_file_error(error.message_bytes()) {
                error.0.kind = ErrorKind::File;
            }
            error
        })
    }

    /// `load` gets the mode and the slot of the environment, and pushes a function or says why it refuses.
    fn compile(&self, load: impl FnOnce(&mut Vm, &[u8], usize) -> vm::Result<Loaded>) -> Result<Function> {
        let mut refusal = Vec::new();
        let function: Option<Function> = self.lua.operate(self.environment.clone(), |vm, slot| {
            let environment = vm.push(vm.slot(slot).as_table().unwrap_or(vm.globals()));
            match load(vm, self.mode_letters(), environment)? {
                Ok(function) => Ok(function),
                Err(message) => {
                    refusal = message;
                    Ok(vm.top())
                }
            }
        })?;
        function.ok_or_else(|| Error::new(ErrorKind::Syntax, refusal))
    }

    /// The mode as Lua's `load` takes it.
    fn mode_letters(&self) -> &'static [u8] {
        match self.mode {
            Some(ChunkMode::Text) => b"t",
            Some(ChunkMode::Binary) => b"b",
            None => b"bt",
        }
    }
}
