//! Vectors: `vectorize` runs several iterations of a loop at once, and `distribute` splits off what prevents that.
//!
//! Both work on innermost counted loops from which predication or versioning has taken every check.

mod dependence;
pub(super) mod distribute;
mod kernel;
mod plan;
mod strip;
pub(super) mod vectorize;

use std::fmt;

pub(super) use kernel::is_straight_but_for_diamonds;

/// Why a loop stays scalar. Of several reasons, the first is the most useful to report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Obstacle {
    Call,
    Allocation,
    SlowPath,
    References,
    Check,
    Branch,
    Uncounted,
    Brief,
    Large,
    IrregularAddress,
    Stride,
    CarriedInVariable,
    CarriedInMemory,
    TooManyArrays,
    NoGain,
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Obstacle::Call => "it makes a call",
            Obstacle::Allocation => "it allocates",
            Obstacle::SlowPath => "it has a slow path, such as for growing an array",
            Obstacle::References => "it stores references",
            Obstacle::Check => "a check remains in it",
            Obstacle::Branch => "it has a branch or a second exit",
            Obstacle::Uncounted => "its number of iterations is not known when it starts",
            Obstacle::Brief => "it has too few iterations",
            Obstacle::Large => "it is too large",
            Obstacle::IrregularAddress => "an address does not advance steadily",
            Obstacle::Stride => "it stores to elements that are not consecutive, or not in one direction",
            Obstacle::CarriedInVariable => "it stores a value that depends on the iteration before",
            Obstacle::CarriedInMemory => "neighbouring iterations use the same element",
            Obstacle::TooManyArrays => "too many of its arrays might be the same",
            Obstacle::NoGain => "vectors would not be faster",
        })
    }
}
