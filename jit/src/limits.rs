//! The bounds on one compilation, and the reasons why code stays interpreted.
//!
//! None of the bounds is a time, so the same code is compiled on every run and every machine.

use std::fmt;

use moontide_ir::Stop;

use crate::backend;

/// The most instructions in a function or loop.
pub(crate) const MAX_INSTRUCTIONS: usize = 12_000;
/// The most levels of loops. Each value that leaves a nest is marked at every level, and each loop
/// pass looks at an inner loop once for every loop around it.
pub(crate) const MAX_LOOP_LEVELS: usize = 24;
/// The [steps](moontide_ir::Budget) for lifting, optimizing, scheduling and lowering together.
pub(crate) const MAX_STEPS: u64 = 100_000_000;
/// The most instructions and values that Cranelift is given.
pub(crate) const MAX_LOWERED_SIZE: usize = 250_000;
/// The most pairs of a value and a block that it is live into, which is what register allocation pays for.
pub(crate) const MAX_LIVE_RANGES: usize = 2_000_000;

/// Why a compilation gave no code.
#[derive(Debug)]
pub(crate) enum Refusal {
    TooLarge,
    TooDeep,
    OverBudget,
    /// The bytecode comes from a dump, and breaks a convention that the lifter relies on.
    Irregular,
    YieldsSoon,
    ManyVarargs,
    /// The script was interrupted, or its VM is gone. Only after this is the code tried again.
    Cancelled,
    /// The system or the compiler failed, for this cause.
    Failed(String),
}

impl Refusal {
    /// Whether it is a choice, because compiled code would be slower.
    pub(crate) fn is_quicker(&self) -> bool {
        matches!(self, Refusal::YieldsSoon | Refusal::ManyVarargs)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Refusal::TooLarge => "it is too large unless split into smaller functions",
            Refusal::TooDeep => "its loops nest too deeply",
            Refusal::OverBudget => "it takes too long to compile unless split into smaller functions",
            Refusal::Irregular => "its bytecode is not as the compiler writes it",
            Refusal::YieldsSoon => "it yields so often that interpreting it is quicker",
            Refusal::ManyVarargs => "it does so little with its many varargs that interpreting it is quicker",
            Refusal::Cancelled => "compiling it was interrupted",
            Refusal::Failed(cause) => cause,
        })
    }
}

impl From<Stop> for Refusal {
    fn from(stop: Stop) -> Refusal {
        match stop {
            Stop::OverBudget => Refusal::OverBudget,
            Stop::Cancelled => Refusal::Cancelled,
        }
    }
}

impl From<backend::Error> for Refusal {
    fn from(error: backend::Error) -> Refusal {
        Refusal::Failed(error.to_string())
    }
}
