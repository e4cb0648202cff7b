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

use assembler::{Assembler, Label};
use pool::Pool;

use super::ast::{Block, ExprId, Tree};
use super::symbols::Symbols;
use super::tables::memory;
use crate::allowance::Allowance;
use crate::{Function, Instr, Reg};

/// Keeps every count of registers below `OPEN`.
const MAX_REGISTERS: usize = 254;

/// How many instructions are made between two looks at the allowance.
const CODE_PER_CHECK: u32 = 4096;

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
    /// The to-be-closed variables in scope, as indices into [`Function::closables`].
    closables: Vec<usize>,
}

/// Why a function got no code.
pub(super) enum Failure {
    /// It needs more registers than there are.
    Registers { line: u32 },
    /// The allowance refused.
    Stopped,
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
    closables: &'a mut Vec<usize>,
    /// How many of [`Function::locals`] have come into scope.
    locals_seen: u32,
    /// The first unused register.
    free: Reg,
    allowance: Allowance<'a>,
    /// The length of the code at which to call [`Generator::check_allowance`].
    next_check: u32,
    /// Once this is set, the loops over the tree end early and the output is dropped.
    failure: Option<Failure>,
}

/// Completes `function`, of which the parser has filled in what [`Tree::function`] lists.
pub(super) fn generate(
    function: Function,
    tree: &Tree,
    body: &Block,
    symbols: &Symbols,
    scratch: &mut Scratch,
    allowance: Allowance<'_>,
) -> Result<Function, Failure> {
    let Scratch { asm, pool, spine, scope, loops, closables } = scratch;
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
        closables,
        locals_seen: 0,
        free: 0,
        allowance,
        next_check: CODE_PER_CHECK,
        failure: None,
    };
    generator.function_body(body);
    let Generator { mut function, asm, pool, failure, .. } = generator;
    if let Some(failure) = failure {
        return Err(failure);
    }
    (function.code, function.lines) = asm.finish();
    (function.constants, function.templates) = pool.finish();
    Ok(function)
}

impl Generator<'_> {
    #[inline]
    fn emit(&mut self, instr: Instr, line: u32) {
        self.asm.emit(instr, line);
    }

    #[cold]
    fn fail(&mut self, failure: Failure) {
        self.failure.get_or_insert(failure);
        self.next_check = 0;
    }

    /// Whether to give up. Statements, expressions and conditions ask before they start, so none
    /// names a local that a skipped statement would have declared.
    #[inline]
    fn has_failed(&mut self) -> bool {
        self.asm.pc() >= self.next_check && !self.check_allowance()
    }

    /// Whether generation may go on.
    #[cold]
    fn check_allowance(&mut self) -> bool {
        if self.failure.is_none() {
            self.next_check = self.asm.pc() + CODE_PER_CHECK;
            if !(self.allowance)(self.asm.memory() + self.pool.memory() + memory(self.spine)) {
                self.fail(Failure::Stopped);
            }
        }
        self.failure.is_none()
    }

    /// Makes the frame hold `count` registers from `free` on, and says whether it can.
    #[inline]
    fn make_room(&mut self, count: usize) -> bool {
        let needed = usize::from(self.free) + count;
        if needed > MAX_REGISTERS {
            self.fail(Failure::Registers { line: self.asm.last_line() });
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
