//! Translates between the interpreter's instructions and the operations of a dump.
//!
//! An operation says what is done, and its operands say to what. Choosing a special form for them
//! is left to loading, so forms can change while old dumps keep their meaning. No number in this
//! file may change within a version of the format.

use Arg::*;
use smallvec::{SmallVec, smallvec};

use crate::Instr::{self, *};
use crate::number::ArithOp;
use crate::{CompareOp, Comparison, Operand};

const COPY: u8 = 0;
const CLEAR: u8 = 1;
const NEW_CELL: u8 = 2;
const CLOSURE: u8 = 3;
const GET: u8 = 4;
const SET: u8 = 5;
const METHOD: u8 = 6;
const NEW_TABLE: u8 = 7;
const SET_LIST: u8 = 8;
const BINARY: u8 = 9;
const NEGATE: u8 = 10;
const COMPLEMENT: u8 = 11;
const NOT: u8 = 12;
const LENGTH: u8 = 13;
const CONCAT: u8 = 14;
const JUMP: u8 = 15;
const TEST: u8 = 16;
const COMPARE: u8 = 17;
const FOR_START: u8 = 18;
const FOR_STEP: u8 = 19;
const ITERATE: u8 = 20;
const ITERATE_TEST: u8 = 21;
const CALL: u8 = 22;
const TAIL_CALL: u8 = 23;
const RETURN: u8 = 24;
const VARARG: u8 = 25;
const CHECK_CLOSABLE: u8 = 26;
const CLOSE: u8 = 27;

/// The operators of `BINARY`, by number.
const BINARY_OPS: [ArithOp; 12] = {
    use ArithOp::*;
    [Add, Sub, Mul, Mod, Pow, Div, IDiv, BAnd, BOr, BXor, Shl, Shr]
};

/// The operators of `COMPARE`, by number.
const COMPARE_OPS: [CompareOp; 5] =
    [CompareOp::Eq, CompareOp::Lt, CompareOp::Le, CompareOp::Gt, CompareOp::Ge];

/// An operand of a stored operation.
#[derive(Clone, Copy)]
pub(super) enum Arg {
    Reg(u8),
    Const(u32),
    /// A count, an operator, or the index of a function or a template.
    Number(u32),
    Int(i32),
    /// The contents of the cell in a register.
    Cell(u8),
    Upvalue(u8),
    Bool(bool),
    Nil,
    Count(u8),
}

/// No operation has more operands.
pub(super) const MAX_ARGS: usize = 5;

type Args = SmallVec<[Arg; MAX_ARGS]>;

impl Arg {
    /// The operand as one number, with its kind in the low four bits.
    pub(super) fn to_bits(self) -> i64 {
        let (kind, value) = match self {
            Reg(reg) => (0, i64::from(reg)),
            Const(k) => (1, k.into()),
            Number(number) => (2, number.into()),
            Int(int) => (3, int.into()),
            Cell(reg) => (4, reg.into()),
            Upvalue(upvalue) => (5, upvalue.into()),
            Bool(value) => (6, value.into()),
            Nil => (7, 0),
            Count(count) => (8, count.into()),
        };
        value << 4 | kind
    }

    pub(super) fn from_bits(bits: i64) -> Option<Self> {
        let value = bits >> 4;
        Some(match bits & 15 {
            0 => Reg(value.try_into().ok()?),
            1 => Const(value.try_into().ok()?),
            2 => Number(value.try_into().ok()?),
            3 => Int(value.try_into().ok()?),
            4 => Cell(value.try_into().ok()?),
            5 => Upvalue(value.try_into().ok()?),
            6 => Bool(value.try_into().ok()?),
            7 => Nil,
            8 => Count(value.try_into().ok()?),
            _ => return None,
        })
    }

    fn from_operand(operand: Operand) -> Self {
        match operand {
            Operand::Reg(reg) => Reg(reg),
            Operand::Const(k) => Const(k),
        }
    }

    fn to_operand(self) -> Option<Operand> {
        match self {
            Reg(reg) => Some(Operand::Reg(reg)),
            Const(k) => Some(Operand::Const(k)),
            _ => None,
        }
    }
}

/// Each row is read in both directions: as a pattern on one side and an expression on the other.
macro_rules! direct_forms {
    ($($form:ident $fields:tt = $op:ident [$($arg:tt)*],)*) => {
        fn encode_direct(instr: Instr) -> Option<(u8, Args)> {
            match instr {
                $($form $fields => Some(($op, smallvec![$($arg)*])),)*
                _ => None,
            }
        }

        fn decode_direct(op: u8, args: &[Arg]) -> Option<Instr> {
            match (op, args) {
                $(($op, &[$($arg)*]) => Some($form $fields),)*
                _ => None,
            }
        }
    };
}

direct_forms! {
    Move { dst, src } = COPY [Reg(dst), Reg(src)],
    LoadBool { dst, value } = COPY [Reg(dst), Bool(value)],
    LoadInt { dst, value } = COPY [Reg(dst), Int(value)],
    LoadConst { dst, k } = COPY [Reg(dst), Const(k)],
    GetCell { dst, cell } = COPY [Reg(dst), Cell(cell)],
    SetCell { cell, src } = COPY [Cell(cell), Reg(src)],
    GetUpvalue { dst, upvalue } = COPY [Reg(dst), Upvalue(upvalue)],
    SetUpvalue { upvalue, src } = COPY [Upvalue(upvalue), Reg(src)],
    LoadNil { dst, count } = CLEAR [Reg(dst), Count(count)],
    NewCell { reg } = NEW_CELL [Reg(reg)],
    Closure { dst, function } = CLOSURE [Reg(dst), Number(function)],
    GetUpField { dst, upvalue, key } = GET [Reg(dst), Upvalue(upvalue), Const(key)],
    GetField { dst, object, key } = GET [Reg(dst), Reg(object), Const(key)],
    GetIndex { dst, object, index } = GET [Reg(dst), Reg(object), Reg(index)],
    GetItem { dst, object, index } = GET [Reg(dst), Reg(object), Int(index)],
    SetUpField { upvalue, src, key } = SET [Upvalue(upvalue), Const(key), Reg(src)],
    SetField { object, src, key } = SET [Reg(object), Const(key), Reg(src)],
    SetIndex { object, index, src } = SET [Reg(object), Reg(index), Reg(src)],
    SetItem { object, src, index } = SET [Reg(object), Int(index), Reg(src)],
    GetMethod { dst, object, key } = METHOD [Reg(dst), Reg(object), Const(key)],
    NewTable { dst, template } = NEW_TABLE [Reg(dst), Number(template)],
    SetList { table, count, first } = SET_LIST [Reg(table), Count(count), Number(first)],
    Neg { dst, src } = NEGATE [Reg(dst), Reg(src)],
    BNot { dst, src } = COMPLEMENT [Reg(dst), Reg(src)],
    Not { dst, src } = NOT [Reg(dst), Reg(src)],
    Len { dst, src } = LENGTH [Reg(dst), Reg(src)],
    Concat { first, count } = CONCAT [Reg(first), Count(count)],
    JumpIf { src, when, offset } = TEST [Reg(src), Bool(when), Int(offset)],
    JumpIfSet { dst, src, when, offset } = TEST [Reg(src), Bool(when), Int(offset), Reg(dst)],
    JumpNil { src, when, offset } = COMPARE [Number(0), Reg(src), Nil, Bool(when), Int(offset)],
    ForPrep { base, offset } = FOR_START [Reg(base), Int(offset)],
    ForLoop { base, offset } = FOR_STEP [Reg(base), Int(offset)],
    ForInCall { base, results } = ITERATE [Reg(base), Count(results)],
    ForInTest { base, offset } = ITERATE_TEST [Reg(base), Int(offset)],
    Call { func, args, results } = CALL [Reg(func), Count(args), Count(results)],
    TailCall { func, args } = TAIL_CALL [Reg(func), Count(args)],
    Return { first, count } = RETURN [Reg(first), Count(count)],
    Vararg { dst, count } = VARARG [Reg(dst), Count(count)],
    CheckClosable { reg } = CHECK_CLOSABLE [Reg(reg)],
    Close { reg } = CLOSE [Reg(reg)],
}

pub(super) fn encode(instr: Instr) -> (u8, Args) {
    fn number<T: PartialEq>(table: &[T], op: T) -> Arg {
        Number(table.iter().position(|entry| *entry == op).expect("every operator has a number") as u32)
    }
    if let Jump { offset } | Loop { offset } = instr {
        (JUMP, smallvec![Int(offset)])
    } else if let Some((op, dst, lhs, rhs)) = instr.binary() {
        (BINARY, smallvec![number(&BINARY_OPS, op), Reg(dst), Arg::from_operand(lhs), Arg::from_operand(rhs)])
    } else if let Some(Comparison { op, lhs, rhs, when, offset }) = instr.comparison() {
        (
            COMPARE,
            smallvec![number(&COMPARE_OPS, op), Reg(lhs), Arg::from_operand(rhs), Bool(when), Int(offset)],
        )
    } else {
        encode_direct(instr).expect("every instruction has a stored form")
    }
}

pub(super) fn decode(op: u8, args: &[Arg]) -> Option<Instr> {
    match (op, args) {
        (JUMP, &[Int(offset)]) => Some(if offset < 0 { Loop { offset } } else { Jump { offset } }),
        (BINARY, &[Number(op), Reg(dst), lhs, rhs]) => {
            Instr::from_binary(*BINARY_OPS.get(op as usize)?, dst, lhs.to_operand()?, rhs.to_operand()?)
        }
        (COMPARE, &[Number(op), Reg(lhs), rhs, Bool(when), Int(offset)])
            if let Some(rhs) = rhs.to_operand() =>
        {
            Instr::from_comparison(Comparison { op: *COMPARE_OPS.get(op as usize)?, lhs, rhs, when, offset })
        }
        _ => decode_direct(op, args),
    }
}
