//! The types of nodes, and the fixed data that operations carry.

use crate::Groups;

/// What a node produces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    /// A 64-bit integer, pointer or tag.
    I64,
    F64,
    Bool,
    /// Two 64-bit lanes, or sixteen bytes.
    V128,
    /// A place in the control flow. Some such nodes are memory states too: see
    /// [`Op::is_memory_state`](super::Op::is_memory_state).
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
    pub(crate) const EVEN: Self = Self(Self::SCALE / 2);

    /// Clamps `p` so that neither arm is impossible.
    pub fn new(p: f64) -> Self {
        Self(((p * f64::from(Self::SCALE)).round() as u16).clamp(1, Self::SCALE - 1))
    }

    pub fn get(self) -> f64 {
        f64::from(self.0) / f64::from(Self::SCALE)
    }

    /// The probability of the other arm.
    pub(crate) fn inverse(self) -> Self {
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

/// How many parameters compiled code has, and the most arguments of any call.
pub(crate) const PARAMETERS: usize = 6;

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
