//! The one place that says what each operation takes, gives, reads, writes and costs.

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
    pub(crate) fn first_dependency(self) -> Option<usize> {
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
        matches!(self, Op::Phi(_) | Op::LoopExitValue | Op::LoopExitEffect | Op::CallResult(_))
    }

    pub(crate) fn is_floating(self) -> bool {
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
    pub(crate) fn takes_state(self) -> bool {
        match self {
            Op::Call(call) => call.has_state,
            _ => matches!(self, Op::Guard { .. } | Op::Deopt { .. } | Op::Safepoint { .. } | Op::LoopState),
        }
    }

    pub fn is_constant(self) -> bool {
        matches!(self, Op::Int(_) | Op::Float(_) | Op::Bool(_) | Op::Undef(_))
    }

    /// Roughly how many simple instructions a processor could issue in the time that this value or store takes.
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
            Op::Lane { is_float: true, .. } => Type::F64,
            Op::Lane { is_float: false, .. } => Type::I64,
            Op::LoopExitEffect => Type::Memory,
            Op::FrameState { .. } | Op::VirtualState | Op::VirtualObject { .. } | Op::VirtualField { .. } => {
                Type::State
            }
            _ => self.signature().map_or(Type::Control, |(_, result)| result),
        })
    }
}
