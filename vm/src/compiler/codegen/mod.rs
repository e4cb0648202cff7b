//! Generates the bytecode of one function from its tree.
//!
//! Registers form a stack: the locals in scope, and above them temporaries, which last no longer
//! than their statement. This is PUC Lua's layout, which `debug.getlocal` exposes.

mod assembler;
mod branch;
mod expr;
mod pool;
mod stmt;
mod table;

use super::ast::{Block, ExprId, Tree};
use super::symbols::Symbols;
use crate::bytecode::{Function, Instr, Reg};
use assembler::{Assembler, Label};
use pool::Pool;

/// Keeps every count of registers below `OPEN`.
const MAX_REGISTERS: usize = 254;

/// Tables that the functions of a chunk take turns to use.
#[derive(Default)]
pub(super) struct Scratch {
    asm: Assembler,
    pool: Pool,
    /// The operations that wait for their left operand, innermost last.
    spine: Vec<ExprId>,
    /// The locals in scope, by register.
    scope: Vec<ActiveLocal>,
    /// The enclosing loops, innermost last.
    loops: Vec<Exit>,
}

/// A function needs more registers than there are.
pub(super) struct RegisterOverflow {
    pub(super) line: u32,
}

#[derive(Clone, Copy)]
struct ActiveLocal {
    /// An index into [`Function::locals`].
    index: u32,
    is_cell: bool,
}

/// The target of a `break` or `goto`.
#[derive(Clone, Copy)]
struct Exit {
    label: Label,
    /// How many registers hold locals there.
    level: Reg,
}

struct Generator<'a> {
    tree: &'a Tree,
    symbols: &'a Symbols,
    function: Function,
    asm: &'a mut Assembler,
    pool: &'a mut Pool,
    spine: &'a mut Vec<ExprId>,
    scope: &'a mut Vec<ActiveLocal>,
    loops: &'a mut Vec<Exit>,
    /// The to-be-closed variables in scope, as indices into [`Function::closables`].
    closables: Vec<usize>,
    /// How many of [`Function::locals`] have come into scope.
    locals_seen: u32,
    /// The first unused register.
    free: Reg,
    /// Once this is set, generation runs on to the end and its output is dropped.
    overflow: Option<RegisterOverflow>,
}

/// Completes `function`, of which the parser has filled in what [`Tree::function`] lists.
pub(super) fn generate(
    function: Function,
    tree: &Tree,
    body: &Block,
    symbols: &Symbols,
    scratch: &mut Scratch,
) -> Result<Function, RegisterOverflow> {
    let Scratch { asm, pool, spine, scope, loops } = scratch;
    asm.start(tree.label_levels.len());
    let mut generator = Generator {
        tree,
        symbols,
        function,
        asm,
        pool,
        spine,
        scope,
        loops,
        closables: Vec::new(),
        locals_seen: 0,
        free: 0,
        overflow: None,
    };
    generator.function_body(body);
    let Generator { mut function, asm, pool, overflow, .. } = generator;
    (function.code, function.lines) = asm.finish();
    (function.constants, function.templates) = pool.finish();
    overflow.map_or(Ok(function), Err)
}

/// Moves the items of a scratch table into a vector of their exact size. A large table is given
/// away instead, so that it never exists twice.
fn hand_over<T>(table: &mut Vec<T>) -> Vec<T> {
    if table.len() > 4096 {
        table.shrink_to_fit();
        return std::mem::take(table);
    }
    let mut items = Vec::with_capacity(table.len());
    items.append(table);
    items
}

impl Generator<'_> {
    #[inline]
    fn emit(&mut self, instr: Instr, line: u32) {
        self.asm.emit(instr, line);
    }

    /// Makes the frame hold `count` registers from `free` on, and says whether it can.
    #[inline]
    fn make_room(&mut self, count: usize) -> bool {
        let needed = usize::from(self.free) + count;
        if needed > MAX_REGISTERS {
            self.overflow.get_or_insert(RegisterOverflow { line: self.asm.last_line() });
            return false;
        }
        self.function.registers = self.function.registers.max(needed as u8);
        true
    }

    /// Takes `count` registers and gives the first.
    #[inline]
    fn reserve(&mut self, count: usize) -> Reg {
        let first = self.free;
        if self.make_room(count) {
            self.free += count as u8;
        }
        first
    }

    /// How many registers hold locals.
    fn level(&self) -> Reg {
        self.scope.len() as Reg
    }
}
