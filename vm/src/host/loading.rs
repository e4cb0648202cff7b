//! Turning source text and dumps into functions.

use std::rc::Rc;

use moontide_bytecode::compiler::{self, SyntaxError};
use moontide_bytecode::{Chunk, dump};

use super::chunk_cache::Request;
use super::{Buffer, Closure, Value, Vm};
use crate::error::Result;

/// Why a chunk was not loaded, such as `script.lua:3: unexpected symbol near '}'`.
pub type Refusal = Vec<u8>;

/// The slot of a chunk's function, which is on top of the stack.
pub type Loaded = std::result::Result<usize, Refusal>;

impl Vm {
    /// Whether dumps may be loaded at all, whatever mode is asked for. At first they may.
    pub fn allow_dumps(&self, are_allowed: bool) {
        self.raw().allows_dumps = are_allowed;
    }

    /// Refuses a kind of chunk that `mode` has no letter for: `t` for text, `b` for a dump.
    fn check_mode(&self, is_dump: bool, mode: &[u8]) -> std::result::Result<(), Refusal> {
        let kind = if is_dump { "binary" } else { "text" };
        let mode = if is_dump && !self.raw().allows_dumps { b"t" } else { mode };
        if mode.contains(&kind.as_bytes()[0]) {
            return Ok(());
        }
        Err([b"attempt to load a ", kind.as_bytes(), b" chunk (mode is '", mode, b"')"].concat())
    }

    fn push_chunk(
        &self,
        chunk: std::result::Result<Rc<Chunk>, SyntaxError>,
        env: Value<'_>,
    ) -> Result<Loaded> {
        match chunk {
            Ok(chunk) => {
                let closure = Closure::assume_alive(self.raw().heap.instantiate(chunk, env.raw)?);
                Ok(Ok(self.push(closure)))
            }
            Err(error) => Ok(Err(error.message)),
        }
    }

    /// Compiles source text or reads a dump, and pushes its function, whose globals are in `env`.
    pub fn load(&self, chunk: &[u8], name: &[u8], mode: &[u8], env: Value<'_>) -> Result<Loaded> {
        let is_dump = dump::is_dump(chunk);
        if let Err(refusal) = self.check_mode(is_dump, mode) {
            return Ok(Err(refusal));
        }
        let request = Request::new(chunk, name);
        if let Some(known) = self.raw().chunks.find(request) {
            return self.push_chunk(Ok(known), env);
        }
        let translate = if is_dump { dump::undump_within } else { compiler::compile_within };
        let translated = self.within_allowance(|allowance| translate(chunk, name, allowance))?.map(Rc::new);
        self.push_chunk(translated.inspect(|chunk| self.raw().chunks.offer(request, chunk)), env)
    }

    /// [`Vm::load`] for a chunk that comes in pieces, with its globals in the slot `env`. `read`
    /// appends the next piece, and says whether there was one. Source text is compiled as it is
    /// read, so that a syntax error ends the reading.
    pub fn load_pieces(
        &mut self,
        mut read: impl FnMut(&mut Vm, &mut Buffer) -> bool,
        name: &[u8],
        mode: &[u8],
        env: usize,
    ) -> Result<Loaded> {
        let mut text = Buffer::take(self);
        let has_more = read(self, &mut text);
        let is_dump = dump::is_dump(&text);
        if !has_more || is_dump || self.check_mode(is_dump, mode).is_err() {
            while has_more && self.check_mode(is_dump, mode).is_ok() && read(self, &mut text) {}
            return self.load(&text, name, mode, self.slot(env));
        }
        let first = std::mem::take(&mut *text);
        let compiled = self.0.get_mut().within_allowance(|allowance, machine| {
            // The source grows in the buffer, which counts against the memory limit.
            let mut extend = |source: &mut Vec<u8>| {
                std::mem::swap(source, &mut text);
                let has_more = read(Vm::of(&mut machine.borrow_mut()), &mut text);
                std::mem::swap(source, &mut text);
                has_more
            };
            compiler::compile_pieces(first, &mut extend, name, allowance)
        })?;
        self.push_chunk(compiled.map(Rc::new), self.slot(env))
    }
}
