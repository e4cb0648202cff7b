//! The one place that says what each operation takes, gives, reads, writes and costs.
//!
//! No match that decides a property has a wildcard, so a new operation does not compile until each
//! has been decided for it. Operations that agree in all of them are named once, as a family.

use super::{Op, Type};
use crate::Groups;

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

/// Where a node stands in relation to control flow.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Placement {
    Control,
    /// It belongs to a control node.
    Pinned,
    /// The scheduler chooses its place.
    Floating,
}

/// Control nodes that only give the graph its structure.
macro_rules! structure {
    () => {
        Op::Branch(_) | Op::IfTrue | Op::IfFalse | Op::Merge | Op::Loop(_) | Op::LoopExit | Op::Anchor
    };
}

/// Values without inputs.
macro_rules! leaf {
    () => {
        Op::Int(_) | Op::Float(_) | Op::Bool(_) | Op::Undef(_) | Op::Param(_) | Op::FrameAddress
    };
}

/// Operations on scalars that cannot fault, and cost one instruction.
#[rustfmt::skip]
macro_rules! simple {
    () => {
        Op::Add | Op::Sub | Op::Mul | Op::MulHiU | Op::And | Op::Or | Op::Xor | Op::Shl | Op::ShrU | Op::ShrS
            | Op::FAdd | Op::FSub | Op::FMul | Op::FNeg | Op::FAbs | Op::FFloor | Op::FCeil
            | Op::FloatToBits | Op::BitsToFloat
            | Op::Eq | Op::Ne | Op::Lt | Op::Le | Op::LtU | Op::LeU | Op::FEq | Op::FLt | Op::FLe
            | Op::Not | Op::BoolAnd | Op::BoolOr | Op::BoolToInt
    };
}

/// All operations on scalars that cannot fault.
macro_rules! arithmetic {
    () => {
        simple!()
            | Op::FDiv
            | Op::FSqrt
            | Op::IntToFloat
            | Op::FloatToInt
            | Op::FloatToSingle
            | Op::SingleToFloat
    };
}

/// Integer divisions, which fault unless a test has come first.
macro_rules! division {
    () => {
        Op::FloorDiv | Op::FloorMod | Op::UDiv
    };
}

macro_rules! vector {
    () => {
        Op::Lanewise(_) | Op::Pack | Op::Lane { .. } | Op::Blend
    };
}

/// The parts of a frame state.
macro_rules! state {
    () => {
        Op::FrameState { .. } | Op::VirtualState | Op::VirtualObject { .. } | Op::VirtualField { .. }
    };
}

/// Floating nodes that depend on nothing but their operands.
#[rustfmt::skip]
macro_rules! pure {
    () => {
        leaf!() | arithmetic!() | vector!() | state!() | Op::VirtualRef { .. } | Op::PureCall { .. } | Op::Select
    };
}

macro_rules! pinned {
    () => {
        Op::Phi(_) | Op::LoopExitValue | Op::LoopExitEffect | Op::CallResult(_)
    };
}

/// Control nodes at which execution may leave the code.
macro_rules! exit {
    () => {
        Op::Guard { .. } | Op::Deopt { .. } | Op::LoopState | Op::Return | Op::TailCall
    };
}

/// Control nodes that work on memory.
#[rustfmt::skip]
macro_rules! action {
    () => {
        Op::Store(_) | Op::VectorLoad(_) | Op::VectorStore(_) | Op::Alloc { .. } | Op::Barrier | Op::Call(_)
            | Op::Safepoint { .. }
    };
}

impl Op {
    /// What the operation reads and writes. Whatever may leave the code reads everything.
    pub(crate) fn effects(self) -> Effects {
        let none = Effects::default();
        match self {
            Op::Load(access) | Op::VectorLoad(access) => Effects { reads: access.alias.groups(), ..none },
            Op::Store(access) | Op::VectorStore(access) => Effects { writes: access.alias.groups(), ..none },
            Op::Call(call) if call.has_state => {
                Effects { reads: Groups::ALL, writes: call.writes, collects: true }
            }
            Op::Call(call) => Effects { reads: call.reads, writes: call.writes, collects: false },
            Op::Safepoint { writes } => Effects { reads: Groups::ALL, writes, collects: true },
            exit!() => Effects { reads: Groups::ALL, ..none },
            // They touch only the collector's own state, which no load or store can name.
            Op::Alloc { .. } | Op::Barrier => none,
            Op::Start | structure!() | pinned!() | pure!() | division!() => none,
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
    pub(crate) fn first_dependency(self) -> Option<usize> {
        match self {
            Op::Load(access) => Some(2 + usize::from(access.indexed)),
            division!() => Some(2),
            Op::Start | structure!() | exit!() | action!() | pinned!() | pure!() => None,
        }
    }

    fn placement(self) -> Placement {
        match self {
            Op::Start | structure!() | exit!() | action!() => Placement::Control,
            pinned!() => Placement::Pinned,
            pure!() | division!() | Op::Load(_) => Placement::Floating,
        }
    }

    /// Whether the node is on the control chain.
    pub fn is_control(self) -> bool {
        self.placement() == Placement::Control
    }

    /// Whether it is `Start`, a branch arm or a join.
    pub fn starts_block(self) -> bool {
        matches!(self, Op::Start | Op::IfTrue | Op::IfFalse | Op::Merge | Op::Loop(_))
    }

    /// Whether it is a branch or a terminator. Other blocks end by falling into a merge or loop.
    pub fn ends_block(self) -> bool {
        matches!(self, Op::Branch(_)) || self.is_terminator()
    }

    pub(crate) fn is_arm(self) -> bool {
        matches!(self, Op::IfTrue | Op::IfFalse)
    }

    pub(crate) fn is_terminator(self) -> bool {
        matches!(self, Op::Deopt { .. } | Op::Return | Op::TailCall)
    }

    /// Whether control flow joins here, so that it can own phis.
    pub(crate) fn is_join(self) -> bool {
        matches!(self, Op::Merge | Op::Loop(_))
    }

    pub fn is_pinned(self) -> bool {
        self.placement() == Placement::Pinned
    }

    pub(crate) fn is_floating(self) -> bool {
        self.placement() == Placement::Floating
    }

    /// Whether the node can be a memory input.
    pub fn is_memory_state(self) -> bool {
        match self {
            Op::Start | Op::Store(_) | Op::VectorStore(_) | Op::Call(_) | Op::Safepoint { .. } => true,
            Op::Phi(Type::Memory) | Op::LoopExitEffect => true,
            Op::Phi(_) | Op::LoopExitValue | Op::CallResult(_) => false,
            Op::Load(_) | Op::VectorLoad(_) | Op::Alloc { .. } | Op::Barrier => false,
            structure!() | exit!() | pure!() | division!() => false,
        }
    }

    /// Whether its last input is a frame state at which execution may resume.
    pub(crate) fn takes_state(self) -> bool {
        match self {
            Op::Call(call) => call.has_state,
            Op::Guard { .. } | Op::Deopt { .. } | Op::Safepoint { .. } | Op::LoopState => true,
            Op::Return | Op::TailCall | Op::Alloc { .. } | Op::Barrier => false,
            Op::Load(_) | Op::Store(_) | Op::VectorLoad(_) | Op::VectorStore(_) => false,
            Op::Start | structure!() | pinned!() | pure!() | division!() => false,
        }
    }

    pub fn is_constant(self) -> bool {
        matches!(self, Op::Int(_) | Op::Float(_) | Op::Bool(_) | Op::Undef(_))
    }

    /// Roughly how many simple instructions a processor could issue in the time that this value or store takes.
    pub fn cost(self) -> u32 {
        match self {
            Op::PureCall { .. } => 80,
            Op::FSqrt | division!() => 28,
            Op::FDiv => 16,
            Op::FloatToInt | Op::FloatToSingle | Op::SingleToFloat => 3,
            Op::IntToFloat | Op::Store(_) => 2,
            Op::Phi(_) => 0,
            simple!() | leaf!() | vector!() | Op::Select => 1,
            Op::Load(_) | Op::VectorLoad(_) | Op::VectorStore(_) => 1,
            Op::Alloc { .. } | Op::Barrier | Op::Call(_) | Op::CallResult(_) | Op::Safepoint { .. } => 1,
            Op::Start | structure!() | exit!() | Op::LoopExitValue | Op::LoopExitEffect => 1,
            state!() | Op::VirtualRef { .. } => 1,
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
            Op::Lane { is_float: true, .. } => Type::F64,
            Op::Lane { is_float: false, .. } => Type::I64,
            Op::LoopExitEffect => Type::Memory,
            state!() => Type::State,
            arithmetic!() | division!() => self.signature().expect("arithmetic has a signature").1,
            Op::Start | structure!() | exit!() => Type::Control,
            Op::Store(_) | Op::VectorStore(_) | Op::Barrier | Op::Call(_) | Op::Safepoint { .. } => {
                Type::Control
            }
        })
    }
}
