//! The operations, each with its inputs.

mod arithmetic;
mod attributes;
mod properties;

pub(crate) use self::attributes::PARAMETERS;
pub use self::attributes::{CallInfo, CallKind, HOISTED, LoopInfo, LoopPolicy, Probability, Type};
pub use self::properties::{Edge, Effects};
use crate::{Access, Groups, Lanewise, Width};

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
    /// Rounds to single precision, and gives those 32 bits, zero-extended.
    FloatToSingle,
    /// The number whose single-precision form is the low 32 bits.
    SingleToFloat,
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
        width: Width,
    },
    /// `()`: a pointer into a virtual object. Only frame states and virtual fields may use it.
    VirtualRef {
        object: u32,
        offset: i32,
    },
}
