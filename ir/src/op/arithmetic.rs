//! The table of arithmetic operations: their names, their types and their algebra. `fold.rs` has their meaning.

use super::{Op, Type};

/// Defines the arithmetic operations' names and types, each in one row.
macro_rules! arithmetic {
    ($($op:ident $name:literal ($($input:ident),*) -> $result:ident;)*) => {
        impl Op {
            /// Every operation that has a [`Op::signature`].
            pub const ARITHMETIC: &[Op] = &[$(Op::$op),*];

            /// The operand and result types of an arithmetic operation.
            pub fn signature(self) -> Option<(&'static [Type], Type)> {
                match self {
                    $(Op::$op => Some((&[$(Type::$input),*], Type::$result)),)*
                    _ => None,
                }
            }

            /// The name of an arithmetic operation in the text form.
            pub fn arithmetic_name(self) -> Option<&'static str> {
                match self {
                    $(Op::$op => Some($name),)*
                    _ => None,
                }
            }
        }
    };
}

arithmetic! {
    Add "add" (I64, I64) -> I64;
    Sub "sub" (I64, I64) -> I64;
    Mul "mul" (I64, I64) -> I64;
    And "and" (I64, I64) -> I64;
    Or "or" (I64, I64) -> I64;
    Xor "xor" (I64, I64) -> I64;
    Shl "shl" (I64, I64) -> I64;
    ShrU "shr_u" (I64, I64) -> I64;
    ShrS "shr_s" (I64, I64) -> I64;
    MulHiU "mul_hi_u" (I64, I64) -> I64;
    FloorDiv "floor_div" (I64, I64) -> I64;
    FloorMod "floor_mod" (I64, I64) -> I64;
    UDiv "div_u" (I64, I64) -> I64;
    FAdd "fadd" (F64, F64) -> F64;
    FSub "fsub" (F64, F64) -> F64;
    FMul "fmul" (F64, F64) -> F64;
    FDiv "fdiv" (F64, F64) -> F64;
    FNeg "fneg" (F64) -> F64;
    FAbs "fabs" (F64) -> F64;
    FSqrt "fsqrt" (F64) -> F64;
    FFloor "ffloor" (F64) -> F64;
    FCeil "fceil" (F64) -> F64;
    IntToFloat "int_to_float" (I64) -> F64;
    FloatToInt "float_to_int" (F64) -> I64;
    FloatToBits "float_to_bits" (F64) -> I64;
    BitsToFloat "bits_to_float" (I64) -> F64;
    FloatToSingle "float_to_single" (F64) -> I64;
    SingleToFloat "single_to_float" (I64) -> F64;
    Eq "eq" (I64, I64) -> Bool;
    Ne "ne" (I64, I64) -> Bool;
    Lt "lt" (I64, I64) -> Bool;
    Le "le" (I64, I64) -> Bool;
    LtU "lt_u" (I64, I64) -> Bool;
    LeU "le_u" (I64, I64) -> Bool;
    FEq "feq" (F64, F64) -> Bool;
    FLt "flt" (F64, F64) -> Bool;
    FLe "fle" (F64, F64) -> Bool;
    Not "not" (Bool) -> Bool;
    BoolAnd "bool_and" (Bool, Bool) -> Bool;
    BoolOr "bool_or" (Bool, Bool) -> Bool;
    BoolToInt "bool_to_int" (Bool) -> I64;
}

impl Op {
    pub(crate) fn is_bitcast(self) -> bool {
        matches!(self, Op::FloatToBits | Op::BitsToFloat)
    }

    pub(crate) fn is_commutative(self) -> bool {
        use Op::*;
        matches!(self, Add | Mul | And | Or | Xor | MulHiU | Eq | Ne | FEq | BoolAnd | BoolOr)
    }

    pub(crate) fn compares_integers(self) -> bool {
        self.opposite().is_some()
    }

    /// For an integer comparison, the one that gives the opposite answer when its operands are swapped.
    pub(crate) fn opposite(self) -> Option<Op> {
        Some(match self {
            Op::Eq => Op::Ne,
            Op::Ne => Op::Eq,
            Op::Lt => Op::Le,
            Op::Le => Op::Lt,
            Op::LtU => Op::LeU,
            Op::LeU => Op::LtU,
            _ => return None,
        })
    }
}
