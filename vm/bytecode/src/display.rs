//! Listings of bytecode, for people and for tests.

use std::fmt::{self, Display, Formatter};

use super::{Chunk, Constant, Function};

/// Shows one function: a row for each instruction, with its place and its source line.
pub struct Listing<'a> {
    pub chunk: &'a Chunk,
    pub function: &'a Function,
}

impl Listing<'_> {
    fn constant(&self, f: &mut Formatter<'_>, k: u32) -> fmt::Result {
        match self.function.constants[k as usize] {
            Constant::Bool(value) => write!(f, " {value}"),
            Constant::Int(int) => write!(f, " {int}"),
            Constant::Float(float) => write!(f, " {float:?}"),
            Constant::Str(string) => write!(f, " \"{}\"", self.chunk.strings[string as usize].escape_ascii()),
        }
    }
}

impl Display for Listing<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (pc, instr) in self.function.code.iter().enumerate() {
            write!(f, "{pc:<3} ")?;
            if let Some(line) = self.function.lines.get(pc) {
                write!(f, "[{line}] ")?;
            }
            write!(f, "{instr:?}")?;
            if let Some(k) = instr.constant() {
                self.constant(f, k)?;
            }
            if let Some(target) = instr.jump_target(pc) {
                write!(f, " -> {target}")?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}

/// Lists every function, nested ones first.
impl Display for Chunk {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (index, function) in self.functions.iter().enumerate() {
            let Function { first_line, last_line, params, registers, .. } = function;
            let varargs = if function.is_vararg { "+" } else { "" };
            write!(f, "function {index}, lines {first_line}-{last_line}: ")?;
            writeln!(f, "{params}{varargs} parameters, {registers} registers")?;
            Listing { chunk: self, function }.fmt(f)?;
        }
        Ok(())
    }
}
