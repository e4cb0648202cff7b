//! What each instruction reads and writes, where it jumps, and general views of its special forms.

use super::{Function, Instr, OPEN, Reg, RegSet};
use crate::number::ArithOp;

/// An operand of an arithmetic or comparing instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Reg(Reg),
    /// An index into [`Function::constants`].
    Const(u32),
}

/// A relational operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum CompareOp {
    Eq,
    Lt,
    Le,
    Gt,
    Ge,
}

impl CompareOp {
    /// The operator that means the same with its operands exchanged.
    pub fn mirrored(self) -> Self {
        match self {
            Self::Eq => Self::Eq,
            Self::Lt => Self::Gt,
            Self::Le => Self::Ge,
            Self::Gt => Self::Lt,
            Self::Ge => Self::Le,
        }
    }
}

/// A jump by `offset` that is taken if `lhs op rhs` gives `when`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Comparison {
    pub op: CompareOp,
    pub lhs: Reg,
    pub rhs: Operand,
    pub when: bool,
    pub offset: i32,
}

/// The registers that one instruction touches.
///
/// [`OPEN`] values are not registers and appear nowhere. Nor do the cells that a `Closure`
/// captures, which are locals in scope. Register 255 stands for any beyond the last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Access {
    pub reads: RegSet,
    /// Written when execution goes on to the next instruction.
    pub writes: RegSet,
    /// Written when the jump is taken.
    pub writes_on_jump: RegSet,
    /// Left with no usable value, unless also written.
    pub clobbers: RegSet,
}

/// Converts both ways between the forms of binary arithmetic and `(op, dst, lhs, rhs)`.
macro_rules! binary_forms {
    (commutative { $($both:ident $both_k:ident),* } other { $($op:ident $op_k:ident),* }) => {
        /// The operator, destination and operands, in source order, of binary arithmetic.
        #[inline]
        pub fn binary(self) -> Option<(ArithOp, Reg, Operand, Operand)> {
            use Operand::{Const, Reg};
            Some(match self {
                $(Self::$both { dst, lhs, rhs } => (ArithOp::$both, dst, Reg(lhs), Reg(rhs)),
                Self::$both_k { dst, lhs, swapped: false, k } => (ArithOp::$both, dst, Reg(lhs), Const(k)),
                Self::$both_k { dst, lhs, swapped: true, k } => (ArithOp::$both, dst, Const(k), Reg(lhs)),)*
                $(Self::$op { dst, lhs, rhs } => (ArithOp::$op, dst, Reg(lhs), Reg(rhs)),
                Self::$op_k { dst, lhs, k } => (ArithOp::$op, dst, Reg(lhs), Const(k)),)*
                _ => return None,
            })
        }

        /// The inverse of [`Self::binary`], if there is a form for these operands.
        pub fn from_binary(op: ArithOp, dst: Reg, lhs: Operand, rhs: Operand) -> Option<Self> {
            use Operand::{Const, Reg};
            Some(match (op, lhs, rhs) {
                $((ArithOp::$both, Reg(lhs), Reg(rhs)) => Self::$both { dst, lhs, rhs },
                (ArithOp::$both, Reg(lhs), Const(k)) => Self::$both_k { dst, lhs, swapped: false, k },
                (ArithOp::$both, Const(k), Reg(lhs)) => Self::$both_k { dst, lhs, swapped: true, k },)*
                $((ArithOp::$op, Reg(lhs), Reg(rhs)) => Self::$op { dst, lhs, rhs },
                (ArithOp::$op, Reg(lhs), Const(k)) => Self::$op_k { dst, lhs, k },)*
                _ => return None,
            })
        }
    };
}

impl Instr {
    binary_forms! {
        commutative { Add AddK, Mul MulK }
        other {
            Sub SubK, Div DivK, Mod ModK, IDiv IDivK, Pow PowK,
            BAnd BAndK, BOr BOrK, BXor BXorK, Shl ShlK, Shr ShrK
        }
    }

    /// The general view of a jump that compares two values.
    #[inline]
    pub fn comparison(self) -> Option<Comparison> {
        use CompareOp::{Eq, Ge, Gt, Le, Lt};
        let constant = |k: u8| Operand::Const(k.into());
        let (op, lhs, rhs, when, offset) = match self {
            Self::JumpEq { lhs, rhs, when, offset } => (Eq, lhs, Operand::Reg(rhs), when, offset),
            Self::JumpLt { lhs, rhs, when, offset } => (Lt, lhs, Operand::Reg(rhs), when, offset),
            Self::JumpLe { lhs, rhs, when, offset } => (Le, lhs, Operand::Reg(rhs), when, offset),
            Self::JumpEqK { lhs, k, when, offset } => (Eq, lhs, constant(k), when, offset),
            Self::JumpLtK { lhs, k, when, offset } => (Lt, lhs, constant(k), when, offset),
            Self::JumpLeK { lhs, k, when, offset } => (Le, lhs, constant(k), when, offset),
            Self::JumpGtK { lhs, k, when, offset } => (Gt, lhs, constant(k), when, offset),
            Self::JumpGeK { lhs, k, when, offset } => (Ge, lhs, constant(k), when, offset),
            _ => return None,
        };
        Some(Comparison { op, lhs, rhs, when, offset })
    }

    /// The inverse of [`Self::comparison`], if there is a form for these operands.
    pub fn from_comparison(Comparison { op, lhs, rhs, when, offset }: Comparison) -> Option<Self> {
        Some(match rhs {
            Operand::Reg(rhs) => match op {
                CompareOp::Eq => Self::JumpEq { lhs, rhs, when, offset },
                CompareOp::Lt => Self::JumpLt { lhs, rhs, when, offset },
                CompareOp::Le => Self::JumpLe { lhs, rhs, when, offset },
                CompareOp::Gt => Self::JumpLt { lhs: rhs, rhs: lhs, when, offset },
                CompareOp::Ge => Self::JumpLe { lhs: rhs, rhs: lhs, when, offset },
            },
            Operand::Const(k) => {
                let k = k.try_into().ok()?;
                match op {
                    CompareOp::Eq => Self::JumpEqK { lhs, k, when, offset },
                    CompareOp::Lt => Self::JumpLtK { lhs, k, when, offset },
                    CompareOp::Le => Self::JumpLeK { lhs, k, when, offset },
                    CompareOp::Gt => Self::JumpGtK { lhs, k, when, offset },
                    CompareOp::Ge => Self::JumpGeK { lhs, k, when, offset },
                }
            }
        })
    }

    /// The constant that a field access uses as its key.
    pub fn key(self) -> Option<u32> {
        match self {
            Self::GetUpField { key, .. }
            | Self::SetUpField { key, .. }
            | Self::GetField { key, .. }
            | Self::SetField { key, .. }
            | Self::GetMethod { key, .. } => Some(key),
            _ => None,
        }
    }

    /// The register that takes the result of a metamethod.
    pub fn destination(self) -> Option<Reg> {
        match self {
            Instr::GetUpField { dst, .. }
            | Instr::GetField { dst, .. }
            | Instr::GetMethod { dst, .. }
            | Instr::GetIndex { dst, .. }
            | Instr::GetItem { dst, .. }
            | Instr::Neg { dst, .. }
            | Instr::BNot { dst, .. }
            | Instr::Len { dst, .. }
            | Instr::Concat { first: dst, .. } => Some(dst),
            _ => self.binary().map(|(_, dst, _, _)| dst),
        }
    }

    /// The register whose value this instruction indexes.
    pub fn indexed_register(self) -> Option<Reg> {
        match self {
            Self::GetField { object, .. }
            | Self::SetField { object, .. }
            | Self::GetMethod { object, .. }
            | Self::GetIndex { object, .. }
            | Self::SetIndex { object, .. }
            | Self::GetItem { object, .. }
            | Self::SetItem { object, .. } => Some(object),
            _ => None,
        }
    }

    /// The constant that this instruction names, in whatever role.
    pub fn constant(self) -> Option<u32> {
        match (self, self.binary(), self.comparison()) {
            (Self::LoadConst { k, .. }, ..)
            | (_, Some((.., Operand::Const(k)) | (.., Operand::Const(k), _)), _)
            | (.., Some(Comparison { rhs: Operand::Const(k), .. })) => Some(k),
            _ => self.key(),
        }
    }

    /// The offset of a jump.
    #[inline]
    pub fn offset_mut(&mut self) -> Option<&mut i32> {
        match self {
            Self::Jump { offset }
            | Self::Loop { offset }
            | Self::JumpIf { offset, .. }
            | Self::JumpIfSet { offset, .. }
            | Self::JumpEq { offset, .. }
            | Self::JumpLt { offset, .. }
            | Self::JumpLe { offset, .. }
            | Self::JumpEqK { offset, .. }
            | Self::JumpLtK { offset, .. }
            | Self::JumpLeK { offset, .. }
            | Self::JumpGtK { offset, .. }
            | Self::JumpGeK { offset, .. }
            | Self::JumpNil { offset, .. }
            | Self::ForPrep { offset, .. }
            | Self::ForLoop { offset, .. }
            | Self::ForInTest { offset, .. } => Some(offset),
            _ => None,
        }
    }

    /// Where this instruction, standing at `pc`, may jump.
    #[inline]
    pub fn jump_target(mut self, pc: usize) -> Option<usize> {
        self.offset_mut().map(|offset| (pc + 1).wrapping_add_signed(*offset as isize))
    }

    /// Whether the next instruction may run after this one.
    #[inline]
    pub fn falls_through(self) -> bool {
        !matches!(self, Self::Jump { .. } | Self::Loop { .. } | Self::Return { .. })
    }

    /// The register from which this instruction leaves [`OPEN`] values.
    pub fn leaves_open(self) -> Option<Reg> {
        match self {
            Self::Call { func, results: OPEN, .. } | Self::TailCall { func, .. } => Some(func),
            Self::Vararg { dst, count: OPEN } => Some(dst),
            _ => None,
        }
    }

    /// The first register of the list that this instruction takes, if it ends in [`OPEN`] values.
    pub fn takes_open(self) -> Option<usize> {
        match self {
            Self::Call { func: before, args: OPEN, .. }
            | Self::TailCall { func: before, args: OPEN }
            | Self::SetList { table: before, count: OPEN, .. } => Some(usize::from(before) + 1),
            Self::Return { first, count: OPEN } => Some(first.into()),
            _ => None,
        }
    }
}

impl Function {
    /// The register at which the [`OPEN`] values begin that are pending at `pc`.
    pub fn open_start(&self, pc: usize) -> Option<Reg> {
        self.code[..pc].iter().rfind(|instr| !matches!(instr, Instr::Close { .. }))?.leaves_open()
    }

    /// The registers that the instruction at `pc` touches.
    pub fn access(&self, pc: usize) -> Access {
        use Instr::*;
        const NONE: RegSet = RegSet::EMPTY;
        let one = RegSet::single;
        // The registers at distances `from..to` above `base`.
        let span = |base: Reg, from: usize, to: usize| {
            RegSet::range(usize::from(base) + from..usize::from(base) + to)
        };
        let above = |first: Reg| span(first, 0, 256);
        // A list of `count` values, after `skip` other registers.
        let taken = |base: Reg, skip: usize, count: u8| match count {
            OPEN => span(base, 0, skip) | RegSet::range(base.into()..self.open_start(pc).unwrap_or(0).into()),
            _ => span(base, 0, skip + usize::from(count)),
        };
        let left = |first: Reg, count: u8| if count == OPEN { NONE } else { span(first, 0, count.into()) };
        let (mut writes_on_jump, mut clobbers) = (NONE, NONE);
        let (reads, writes) = match self.code[pc] {
            Jump { .. } | Loop { .. } => (NONE, NONE),
            LoadNil { dst, count } => (NONE, span(dst, 0, count.into())),
            LoadBool { dst, .. }
            | LoadInt { dst, .. }
            | LoadConst { dst, .. }
            | GetUpvalue { dst, .. }
            | GetUpField { dst, .. }
            | Closure { dst, .. }
            | NewTable { dst, .. } => (NONE, one(dst)),
            Move { dst, src }
            | GetCell { dst, cell: src }
            | GetField { dst, object: src, .. }
            | GetItem { dst, object: src, .. }
            | AddK { dst, lhs: src, .. }
            | SubK { dst, lhs: src, .. }
            | MulK { dst, lhs: src, .. }
            | DivK { dst, lhs: src, .. }
            | ModK { dst, lhs: src, .. }
            | IDivK { dst, lhs: src, .. }
            | PowK { dst, lhs: src, .. }
            | BAndK { dst, lhs: src, .. }
            | BOrK { dst, lhs: src, .. }
            | BXorK { dst, lhs: src, .. }
            | ShlK { dst, lhs: src, .. }
            | ShrK { dst, lhs: src, .. }
            | Neg { dst, src }
            | BNot { dst, src }
            | Not { dst, src }
            | Len { dst, src } => (one(src), one(dst)),
            GetIndex { dst, object: lhs, index: rhs }
            | Add { dst, lhs, rhs }
            | Sub { dst, lhs, rhs }
            | Mul { dst, lhs, rhs }
            | Div { dst, lhs, rhs }
            | Mod { dst, lhs, rhs }
            | IDiv { dst, lhs, rhs }
            | Pow { dst, lhs, rhs }
            | BAnd { dst, lhs, rhs }
            | BOr { dst, lhs, rhs }
            | BXor { dst, lhs, rhs }
            | Shl { dst, lhs, rhs }
            | Shr { dst, lhs, rhs } => (one(lhs) | one(rhs), one(dst)),
            SetUpvalue { src, .. }
            | SetUpField { src, .. }
            | CheckClosable { reg: src }
            | JumpIf { src, .. }
            | JumpNil { src, .. }
            | JumpEqK { lhs: src, .. }
            | JumpLtK { lhs: src, .. }
            | JumpLeK { lhs: src, .. }
            | JumpGtK { lhs: src, .. }
            | JumpGeK { lhs: src, .. } => (one(src), NONE),
            SetCell { cell: lhs, src: rhs }
            | SetField { object: lhs, src: rhs, .. }
            | SetItem { object: lhs, src: rhs, .. }
            | JumpEq { lhs, rhs, .. }
            | JumpLt { lhs, rhs, .. }
            | JumpLe { lhs, rhs, .. } => (one(lhs) | one(rhs), NONE),
            SetIndex { object, index, src } => (one(object) | one(index) | one(src), NONE),
            NewCell { reg } => (one(reg), one(reg)),
            Close { reg } => (one(reg), NONE),
            GetMethod { dst, object, .. } => (one(object), span(dst, 0, 2)),
            SetList { table, count, .. } => (taken(table, 1, count), NONE),
            Concat { first, count } => {
                clobbers = span(first, 0, count.into());
                (clobbers, one(first))
            }
            JumpIfSet { dst, src, .. } => {
                writes_on_jump = one(dst);
                (one(src), NONE)
            }
            ForPrep { base, .. } => (span(base, 0, 3), span(base, 0, 4)),
            ForLoop { base, .. } => {
                writes_on_jump = span(base, 0, 1) | span(base, 3, 4);
                (span(base, 0, 3), NONE)
            }
            ForInCall { base, results } => {
                clobbers = span(base, 4, 256);
                (span(base, 0, 4), span(base, 4, 4 + usize::from(results)))
            }
            ForInTest { base, .. } => (span(base, 4, 5), span(base, 2, 3)),
            Call { func, args, results } => {
                clobbers = above(func);
                (taken(func, 1, args), left(func, results))
            }
            TailCall { func, args } => {
                clobbers = above(func);
                (taken(func, 1, args), NONE)
            }
            Return { first, count } => (taken(first, 0, count), NONE),
            Vararg { dst, count } => {
                clobbers = if count == OPEN { above(dst) } else { NONE };
                (NONE, left(dst, count))
            }
        };
        Access { reads, writes, writes_on_jump, clobbers }
    }
}
