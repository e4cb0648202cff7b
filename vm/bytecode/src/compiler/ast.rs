//! The tree of one function, with names already resolved to registers and upvalues.
//!
//! Expressions are 16-byte nodes in one array, since a data file is a single huge expression.

use std::ops::{Index, IndexMut};

use super::chains::{Chain, Chains};
use super::symbols::Symbol;
use super::tables::{hand_over, memory};
use crate::number::{ArithOp, Number};
use crate::{CompareOp, Function, Reg};

#[derive(Clone, Copy, Default)]
pub(super) struct ExprId(u32);

/// A sequence of expressions: the place of its length in [`Tree::lists`]. The items come before.
#[derive(Clone, Copy)]
pub(super) struct List(u32);

/// Drops the alignment of a value, to keep nodes small.
#[derive(Clone, Copy, PartialEq)]
#[repr(Rust, packed)]
pub(super) struct Packed<T: Copy>(pub(super) T);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Literal {
    Nil,
    Bool(bool),
    Int(Packed<i64>),
    Float(Packed<f64>),
    Str(Packed<Symbol>),
}

impl Literal {
    pub(super) fn is_truthy(self) -> bool {
        !matches!(self, Self::Nil | Self::Bool(false))
    }

    pub(super) fn number(self) -> Option<Number> {
        match self {
            Self::Int(int) => Some(Number::Int(int.0)),
            Self::Float(float) => Some(Number::Float(float.0)),
            _ => None,
        }
    }
}

impl From<Number> for Literal {
    fn from(number: Number) -> Self {
        match number {
            Number::Int(int) => Self::Int(Packed(int)),
            Number::Float(float) => Self::Float(Packed(float)),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum UnaryOp {
    Neg,
    BNot,
    Not,
    Len,
}

#[derive(Clone, Copy)]
#[rustfmt::skip]
pub(super) enum Expr {
    Literal(Literal),
    Local(Reg),
    Upvalue(u8),
    Vararg,
    /// An index into [`Function::functions`].
    Closure(u32),
    /// Its items are plain expressions and `Entry`s.
    Table(List),
    Entry { key: ExprId, value: ExprId },
    /// Also a global, whose object is `_ENV`.
    Index { object: ExprId, key: ExprId },
    Call { callee: ExprId, args: List },
    /// Only as the callee of a `Call`.
    Method { object: ExprId, name: Symbol },
    /// The first value of an expression.
    Single(ExprId),
    Unary { op: UnaryOp, operand: ExprId },
    Arith { op: ArithOp, lhs: ExprId, rhs: ExprId },
    /// `~=` is a negated `Eq`.
    Compare { op: CompareOp, negated: bool, lhs: ExprId, rhs: ExprId },
    Concat { lhs: ExprId, rhs: ExprId },
    /// The first operand whose truth is `stop_on`, or else the last: `or` if true, `and` if false.
    Logic { stop_on: bool, operands: List },
}

impl Expr {
    /// Whether it gives any number of values at the end of a list.
    pub(super) fn is_open(self) -> bool {
        matches!(self, Self::Call { .. } | Self::Vararg)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Node {
    pub(super) expr: Expr,
    /// The line of the instruction that produces the value.
    pub(super) line: u32,
}

const _: () = assert!(size_of::<Node>() == 16);

/// Statements that declare locals give only a count: they take the next entries of
/// [`Function::locals`], which is in source order.
#[rustfmt::skip]
pub(super) enum Stmt {
    Local { count: u8, closable: Option<u8>, values: List, line: u32 },
    LocalFunction(ExprId),
    Assign { targets: List, values: List, line: u32 },
    Call(ExprId),
    Do(Block),
    /// `arms` is in [`Tree::arms`].
    If { arms: Chain, otherwise: Option<Block> },
    While(Guarded),
    /// The condition is inside the scope of the body.
    Repeat(Guarded),
    NumericFor(ForLoop),
    GenericFor(ForLoop),
    Return { values: List, line: u32 },
    Break { line: u32 },
    /// `goto` indexes [`Tree::goto_labels`].
    Goto { goto: u32, line: u32 },
    /// `label` indexes [`Tree::label_levels`].
    Label { label: u32, line: u32 },
}

pub(super) struct Block {
    /// In [`Tree::statements`].
    pub(super) statements: Chain,
    /// The line of the last token before the keyword that ends the block.
    pub(super) last_line: u32,
}

pub(super) struct Guarded {
    pub(super) condition: ExprId,
    pub(super) body: Block,
}

/// The hidden variables of a numeric loop: index, limit and step.
pub(super) const NUMERIC_FOR_STATE: u8 = 3;
/// Those of a generic loop: iterator, state, control value and closing value.
pub(super) const GENERIC_FOR_STATE: u8 = 4;

pub(super) struct ForLoop {
    /// Start, limit and step, or the expressions after `in`.
    pub(super) values: List,
    pub(super) variables: u8,
    pub(super) body: Block,
    /// The line of the instructions that step the loop.
    pub(super) line: u32,
    pub(super) do_line: u32,
    pub(super) end_line: u32,
}

/// What the statements of a function refer to.
#[derive(Default)]
pub(super) struct Tree {
    nodes: Vec<Node>,
    lists: Vec<ExprId>,
    pub(super) statements: Chains<Stmt>,
    pub(super) arms: Chains<Guarded>,
    /// The signature, upvalues, nested functions and locals. Code generation adds the rest.
    pub(super) function: Function,
    /// For each local, whether a nested function uses it.
    pub(super) captured: Vec<bool>,
    /// For each label, how many registers hold locals there.
    pub(super) label_levels: Vec<Reg>,
    /// For each `goto`, its label.
    pub(super) goto_labels: Vec<u32>,
}

impl Tree {
    /// Empties the tree, whose function has been taken, but keeps its memory for the next one.
    pub(super) fn clear(&mut self) {
        let Self { nodes, lists, statements, arms, function: _, captured, label_levels, goto_labels } = self;
        nodes.clear();
        lists.clear();
        statements.clear();
        arms.clear();
        captured.clear();
        label_levels.clear();
        goto_labels.clear();
    }

    /// Takes [`Tree::function`], and leaves an empty one that has the memory of its locals.
    pub(super) fn take_function(&mut self) -> Function {
        let mut function = std::mem::take(&mut self.function);
        self.function.locals = function.locals;
        function.locals = hand_over(&mut self.function.locals);
        function
    }

    pub(super) fn memory(&self) -> usize {
        memory(&self.nodes)
            + memory(&self.lists)
            + self.statements.memory()
            + self.arms.memory()
            + self.function.memory()
            + memory(&self.goto_labels)
    }

    /// Whether `id` is a node of this tree, and the literal `string`.
    pub(super) fn is_string(&self, id: ExprId, string: Symbol) -> bool {
        (id.0 as usize) < self.nodes.len() && self.literal(id) == Some(Literal::Str(Packed(string)))
    }

    #[inline]
    pub(super) fn add(&mut self, expr: Expr, line: u32) -> ExprId {
        self.nodes.push(Node { expr, line });
        ExprId(self.nodes.len() as u32 - 1)
    }

    pub(super) fn add_list(&mut self, items: &[ExprId]) -> List {
        // Most lists are too short to pay for a call to `memcpy`.
        items.iter().for_each(|&item| self.lists.push(item));
        self.lists.push(ExprId(items.len() as u32));
        List(self.lists.len() as u32 - 1)
    }

    pub(super) fn list(&self, list: List) -> &[ExprId] {
        let end = list.0 as usize;
        &self.lists[end - self.lists[end].0 as usize..end]
    }

    pub(super) fn literal(&self, id: ExprId) -> Option<Literal> {
        match self[id].expr {
            Expr::Literal(literal) => Some(literal),
            _ => None,
        }
    }
}

impl Index<ExprId> for Tree {
    type Output = Node;

    fn index(&self, id: ExprId) -> &Node {
        &self.nodes[id.0 as usize]
    }
}

impl IndexMut<ExprId> for Tree {
    fn index_mut(&mut self, id: ExprId) -> &mut Node {
        &mut self.nodes[id.0 as usize]
    }
}
