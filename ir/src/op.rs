//! The operations, and the one table of what each takes, gives, reads and writes.

use crate::memory::{Access, Groups};
use crate::vector::Lanewise;

/// What a node produces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// A 64-bit integer, pointer or tag.
    I64,
    F64,
    Bool,
    /// Two 64-bit lanes, or sixteen bytes.
    V128,
    /// A place in the control flow. Some such nodes are memory states too: see [`Op::is_memory_state`].
    Control,
    Memory,
    /// A frame state or a part of one. It describes values and computes nothing.
    State,
}

impl Type {
    /// Whether a node of this type has a value at run time.
    pub fn is_value(self) -> bool {
        !matches!(self, Type::Control | Type::Memory | Type::State)
    }
}

/// How likely a branch is to take its true arm, in ten-thousandths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Probability(u16);

impl Probability {
    const SCALE: u16 = 10_000;
    pub const EVEN: Self = Self(Self::SCALE / 2);

    /// Clamps `p` so that neither arm is impossible.
    pub fn new(p: f64) -> Self {
        Self(((p * f64::from(Self::SCALE)).round() as u16).clamp(1, Self::SCALE - 1))
    }

    pub fn get(self) -> f64 {
        f64::from(self.0) / f64::from(Self::SCALE)
    }

    /// The probability of the other arm.
    pub fn inverse(self) -> Self {
        Self(Self::SCALE - self.0)
    }
}

/// How far the loop passes may speculate on a loop.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum LoopPolicy {
    /// Checks may be replaced by guards before the loop.
    #[default]
    Predicate,
    /// A hoisted guard has failed before: test and choose between two copies instead.
    Version,
    /// Neither.
    Plain,
}

/// Set in the reason of a guard that was hoisted out of a loop. The other bits are the loop's id, or the
/// guard's old reason if the first iteration would have failed it too.
pub const HOISTED: u32 = 1 << 31;

/// What the front end knows about a loop. Copies of a loop share its id.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct LoopInfo {
    pub id: u32,
    pub policy: LoopPolicy,
    /// The average number of iterations per entry, or zero if unknown.
    pub trips: u32,
    /// Bits by which the loop passes remember what they did to this loop. Zero in a new graph.
    pub marks: u8,
}

/// The convention of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CallKind {
    /// Compiled code: six arguments and two results.
    Native,
    /// A C function of up to six arguments.
    Runtime,
    /// A rarely called C function with at most one result. All registers survive it.
    Cold,
}

/// The fixed properties of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CallInfo {
    pub kind: CallKind,
    pub reads: Groups,
    pub writes: Groups,
    /// How many integers it returns, at most two.
    pub results: u8,
    /// Whether the last input is a frame state. Such a call may collect garbage and inspect the state.
    pub has_state: bool,
}

/// An operation. Each comment starts with the node's inputs.
///
/// *Control* nodes are chained from [`Op::Start`] through their first input. *Pinned* nodes hang on the
/// control node that is their first input. All others *float*: the scheduler places them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// `()`: the first control node, and the initial memory state.
    Start,
    /// `(control, condition)`: followed by one `IfTrue` and one `IfFalse`.
    Branch(Probability),
    /// `(branch)`
    IfTrue,
    /// `(branch)`
    IfFalse,
    /// `(control...)`
    Merge,
    /// `(entry, back edge)`
    Loop(LoopInfo),
    /// `(loop, state)`: the state that resumes at the top of the current iteration. It directly follows its
    /// loop, emits no code, and goes away with the exit markers.
    LoopState,
    /// `(control, loop)`: marks an edge that leaves the loop. It directly follows the branch arm, or the exit
    /// of the next inner loop.
    LoopExit,
    /// `(control)`: does nothing. A dependency on a guard or branch arm needs only that one condition, and moves
    /// when the test does. A dependency on any other control node, such as this, needs every test before it.
    Anchor,
    /// `(control, condition, state)`: leaves the code unless the condition holds.
    Guard {
        reason: u32,
    },
    /// `(control, memory, base, index?, value)`
    Store(Access),
    /// `(control, base, index)`: the sixteen bytes from an element on. Alias analysis does not look into it, so
    /// it keeps its place among the stores.
    VectorLoad(Access),
    /// `(control, memory, base, index, vector)`: likewise. It counts as writing its whole group.
    VectorStore(Access),
    /// `(control)`: fresh uninitialised memory. It never collects or fails.
    Alloc {
        size: u32,
    },
    /// `(control, object, tag, value, is_reference)`: the generational write barrier.
    Barrier,
    /// `(control, memory, target, argument..., state?)`
    Call(CallInfo),
    /// `(control, memory, state)`: polls a flag, and may then collect garbage or leave the code.
    Safepoint {
        writes: Groups,
    },
    /// `(control, state)`: always leaves the code.
    Deopt {
        reason: u32,
    },
    /// `(control, a, b)`
    Return,
    /// `(control, target, six arguments)`
    TailCall,

    /// `(merge or loop, one input per predecessor)`
    Phi(Type),
    /// `(loop exit, value)`: a value of the loop, as seen after it.
    LoopExitValue,
    /// `(loop exit, memory)`: every exit has exactly one.
    LoopExitEffect,
    /// `(call)`: one of its results.
    CallResult(u8),

    Int(i64),
    /// The bits of a float.
    Float(u64),
    Bool(bool),
    /// Any value. It lowers to zero.
    Undef(Type),
    Param(u8),
    /// The address of this activation's frame record.
    FrameAddress,

    /// `(memory, base, index?, dependency...)`, zero-extended.
    Load(Access),
    /// `(a, b?)`: a C function of one or two floats that has no effects.
    PureCall {
        address: u64,
    },
    /// `(condition, if true, if false)`
    Select,

    Add,
    Sub,
    Mul,
    And,
    Or,
    Xor,
    /// Shift counts are taken modulo 64.
    Shl,
    ShrU,
    ShrS,
    /// The upper half of the unsigned 128-bit product.
    MulHiU,
    /// `(a, b, dependency...)`, like the next two. The dependencies ensure that `b` is not zero.
    FloorDiv,
    FloorMod,
    UDiv,
    FAdd,
    FSub,
    FMul,
    FDiv,
    FNeg,
    FAbs,
    FSqrt,
    FFloor,
    FCeil,
    IntToFloat,
    /// Truncates. Out of range the result is unspecified, but it never traps.
    FloatToInt,
    FloatToBits,
    BitsToFloat,
    Eq,
    Ne,
    Lt,
    Le,
    LtU,
    LeU,
    FEq,
    FLt,
    FLe,
    Not,
    BoolAnd,
    BoolOr,
    BoolToInt,

    /// `(vector, vector or count?)`
    Lanewise(Lanewise),
    /// `(a, b)`: a vector of two integers or two floats.
    Pack,
    /// `(vector)`
    Lane {
        index: u8,
        is_float: bool,
    },
    /// `(mask, if set, if clear)`: a select in each lane.
    Blend,

    /// `(value..., parent frame state?)`: what the interpreter needs in order to resume at `site`.
    FrameState {
        site: u32,
    },
    /// `(frame state, virtual object...)`: a frame state with the current contents of every virtual object
    /// that it reaches. It is never a parent.
    VirtualState,
    /// `(virtual field...)`: an object that was never allocated.
    VirtualObject {
        object: u32,
        size: u32,
    },
    /// `(value)`
    VirtualField {
        offset: i32,
        width: crate::Width,
    },
    /// `()`: a pointer into a virtual object. Only frame states and virtual fields may use it.
    VirtualRef {
        object: u32,
        offset: i32,
    },
}

/// What an input means to its user.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edge {
    /// The user is this control node's successor.
    Control,
    /// The user belongs to this control node: a phi to its merge, a marker or exit to its exit or loop, a
    /// result to its call.
    Owner,
    /// The user is safe only after this control node.
    Dependency,
    Memory,
    /// A value or a frame state.
    Data,
}

/// What an operation does to memory. A load or store touches only its own class within the group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Effects {
    pub reads: Groups,
    pub writes: Groups,
    /// Whether objects that its frame state does not reach may be freed.
    pub collects: bool,
}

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
    /// What the operation reads and writes. Whatever may leave the code reads everything.
    pub fn effects(self) -> Effects {
        let none = Effects::default();
        match self {
            Op::Load(access) | Op::VectorLoad(access) => Effects { reads: access.alias.groups(), ..none },
            Op::Store(access) | Op::VectorStore(access) => Effects { writes: access.alias.groups(), ..none },
            Op::Call(call) if call.has_state => {
                Effects { reads: Groups::ALL, writes: call.writes, collects: true }
            }
            Op::Call(call) => Effects { reads: call.reads, writes: call.writes, collects: false },
            Op::Safepoint { writes } => Effects { reads: Groups::ALL, writes, collects: true },
            Op::Guard { .. } | Op::Deopt { .. } | Op::LoopState | Op::Return | Op::TailCall => {
                Effects { reads: Groups::ALL, ..none }
            }
            _ => none,
        }
    }

    /// The meaning of input number `index`.
    pub fn edge(self, index: usize) -> Edge {
        match (self, index) {
            (Op::Merge | Op::Loop(_), _) => Edge::Control,
            (Op::LoopExit, 1) => Edge::Owner,
            (_, 0) if self.is_control() => Edge::Control,
            (_, 0) if self.is_pinned() => Edge::Owner,
            (Op::Phi(Type::Memory) | Op::LoopExitEffect, _) | (Op::Load(_), 0) => Edge::Memory,
            (Op::Store(_) | Op::VectorStore(_) | Op::Call(_) | Op::Safepoint { .. }, 1) => Edge::Memory,
            _ if self.first_dependency().is_some_and(|first| index >= first) => Edge::Dependency,
            _ => Edge::Data,
        }
    }

    /// The index at which the dependencies start, for the operations that are unsafe without them.
    pub fn first_dependency(self) -> Option<usize> {
        match self {
            Op::Load(access) => Some(2 + usize::from(access.indexed)),
            Op::FloorDiv | Op::FloorMod | Op::UDiv => Some(2),
            _ => None,
        }
    }

    /// Whether the node is on the control chain.
    pub fn is_control(self) -> bool {
        self.starts_block()
            || self.ends_block()
            || matches!(
                self,
                Op::LoopState
                    | Op::LoopExit
                    | Op::Anchor
                    | Op::Guard { .. }
                    | Op::Store(_)
                    | Op::VectorLoad(_)
                    | Op::VectorStore(_)
                    | Op::Alloc { .. }
                    | Op::Barrier
                    | Op::Call(_)
                    | Op::Safepoint { .. }
            )
    }

    pub fn starts_block(self) -> bool {
        matches!(self, Op::Start | Op::IfTrue | Op::IfFalse | Op::Merge | Op::Loop(_))
    }

    /// Whether it is a branch or a terminator. Other blocks end by falling into a merge or loop.
    pub fn ends_block(self) -> bool {
        matches!(self, Op::Branch(_)) || self.is_terminator()
    }

    pub fn is_terminator(self) -> bool {
        matches!(self, Op::Deopt { .. } | Op::Return | Op::TailCall)
    }

    /// Whether control flow joins here, so that it can own phis.
    pub fn is_join(self) -> bool {
        matches!(self, Op::Merge | Op::Loop(_))
    }

    pub fn is_pinned(self) -> bool {
        matches!(self, Op::Phi(_) | Op::LoopExitValue | Op::LoopExitEffect | Op::CallResult(_))
    }

    pub fn is_floating(self) -> bool {
        !self.is_control() && !self.is_pinned()
    }

    /// Whether the node can be a memory input.
    pub fn is_memory_state(self) -> bool {
        matches!(
            self,
            Op::Start
                | Op::Store(_)
                | Op::VectorStore(_)
                | Op::Call(_)
                | Op::Safepoint { .. }
                | Op::Phi(Type::Memory)
                | Op::LoopExitEffect
        )
    }

    /// Whether its last input is a frame state at which execution may resume.
    pub fn takes_state(self) -> bool {
        match self {
            Op::Call(call) => call.has_state,
            _ => matches!(self, Op::Guard { .. } | Op::Deopt { .. } | Op::Safepoint { .. } | Op::LoopState),
        }
    }

    pub fn is_constant(self) -> bool {
        matches!(self, Op::Int(_) | Op::Float(_) | Op::Bool(_) | Op::Undef(_))
    }

    pub fn is_bitcast(self) -> bool {
        matches!(self, Op::FloatToBits | Op::BitsToFloat)
    }

    pub fn is_commutative(self) -> bool {
        use Op::*;
        matches!(self, Add | Mul | And | Or | Xor | MulHiU | Eq | Ne | FEq | BoolAnd | BoolOr)
    }

    /// For an integer comparison, the one that gives the opposite answer when its operands are swapped.
    pub fn opposite(self) -> Option<Op> {
        let pairs = [(Op::Eq, Op::Ne), (Op::Lt, Op::Le), (Op::LtU, Op::LeU)];
        pairs.into_iter().find_map(|(a, b)| (self == a).then_some(b).or((self == b).then_some(a)))
    }

    /// Roughly how many simple instructions a processor could issue instead of computing this value or doing this store.
    pub fn cost(self) -> u32 {
        match self {
            Op::PureCall { .. } => 80,
            Op::FSqrt | Op::FloorDiv | Op::FloorMod | Op::UDiv => 28,
            Op::FDiv => 16,
            Op::FloatToInt => 3,
            Op::IntToFloat | Op::Store(_) => 2,
            Op::Phi(_) => 0,
            _ => 1,
        }
    }

    /// The result type, unless it is that of the second input.
    pub(crate) fn result_type(self) -> Option<Type> {
        Some(match self {
            Op::Select | Op::LoopExitValue => return None,
            Op::Phi(ty) | Op::Undef(ty) => ty,
            Op::Load(access) => access.width.ty(),
            Op::Int(_) | Op::Param(_) | Op::FrameAddress | Op::CallResult(_) => Type::I64,
            Op::Alloc { .. } | Op::VirtualRef { .. } => Type::I64,
            Op::Float(_) | Op::PureCall { .. } => Type::F64,
            Op::Bool(_) => Type::Bool,
            Op::VectorLoad(_) | Op::Lanewise(_) | Op::Pack | Op::Blend => Type::V128,
            Op::Lane { is_float, .. } => {
                if is_float {
                    Type::F64
                } else {
                    Type::I64
                }
            }
            Op::LoopExitEffect => Type::Memory,
            Op::FrameState { .. } | Op::VirtualState | Op::VirtualObject { .. } | Op::VirtualField { .. } => {
                Type::State
            }
            _ => self.signature().map_or(Type::Control, |(_, result)| result),
        })
    }
}
