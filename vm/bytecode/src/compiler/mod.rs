//! Source text to bytecode.
//!
//! ```text
//! source ─▶ lexer ─▶ parser ─▶ tree of one function ─▶ codegen ─▶ Function
//! ```
//!
//! The parser resolves names and labels and folds constants. Code is generated when a function
//! ends, because only then is it known which of its locals are captured and must live in cells.
//! Trees are flat arrays, and the next function and the next chunk reuse them, so a short chunk
//! allocates only its result.
//!
//! Native recursion follows only the nesting of the source, which is limited.

#![forbid(unsafe_code)]

mod ast;
mod chains;
mod codegen;
mod lexer;
mod parser;
mod source;
mod symbols;
mod tables;
#[cfg(test)]
mod tests;
mod token;

pub use lexer::write_utf8;
use source::Source;

use crate::allowance::{Allowance, UNLIMITED};
use crate::{Chunk, short_source};

/// Why a source text or a dump was refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SyntaxError {
    /// The whole message, such as `script.lua:3: unexpected symbol near '}'`.
    pub message: Vec<u8>,
}

impl std::fmt::Display for SyntaxError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&String::from_utf8_lossy(&self.message))
    }
}

impl std::error::Error for SyntaxError {}

/// The error is boxed so that results are returned in registers.
type Parsed<T = ()> = Result<T, Box<SyntaxError>>;

/// Compiles a chunk. A file's byte-order mark and `#!` line must already be gone.
pub fn compile(source: &[u8], chunk_name: &[u8]) -> Result<Chunk, SyntaxError> {
    compile_within(source, chunk_name, UNLIMITED)
}

/// [`compile`], which also fails if the allowance refuses.
pub fn compile_within(
    source: &[u8],
    chunk_name: &[u8],
    allowance: Allowance<'_>,
) -> Result<Chunk, SyntaxError> {
    compile_source(Source::whole(source), chunk_name, allowance)
}

/// [`compile_within`] for a text that starts with `first`. Whenever more is needed, `read` appends
/// some, or says that there is none.
pub fn compile_pieces(
    first: Vec<u8>,
    read: &mut dyn FnMut(&mut Vec<u8>) -> bool,
    chunk_name: &[u8],
    allowance: Allowance<'_>,
) -> Result<Chunk, SyntaxError> {
    compile_source(Source::in_pieces(first, Box::new(read)), chunk_name, allowance)
}

fn compile_source(
    source: Source<'_>,
    chunk_name: &[u8],
    allowance: Allowance<'_>,
) -> Result<Chunk, SyntaxError> {
    source.check_size(chunk_name).map_err(|error| *error)?;
    parser::parse(source, chunk_name, allowance).map_err(|error| *error)
}

#[cold]
fn error_at(chunk_name: &[u8], line: u32, message: &[u8]) -> Box<SyntaxError> {
    let message = [&short_source(chunk_name), format!(":{line}: ").as_bytes(), message].concat();
    Box::new(SyntaxError { message })
}
