//! Containing a panic in the compiler, so that the script goes on in the interpreter.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use crate::limits::Refusal;

const STAGED: &str = "the stress schedule asked for it";

/// Turns a panic into the reason why the code stays interpreted. A build with debug assertions
/// aborts instead, so that no test passes over a bug.
pub(crate) fn contain_failure<T>(compile: impl FnOnce() -> Result<T, Refusal>) -> Result<T, Refusal> {
    catch_unwind(AssertUnwindSafe(compile)).unwrap_or_else(|panic| {
        let message = match panic.downcast_ref::<String>() {
            Some(message) => message,
            None => panic.downcast_ref::<&str>().copied().unwrap_or("no reason given"),
        };
        if cfg!(debug_assertions) && message != STAGED {
            std::process::abort();
        }
        Err(Refusal::Failed(format!("the compiler failed: {}", message.lines().next().unwrap_or_default())))
    })
}

/// The panic of [`Stress::panic`](crate::Stress::panic). It prints nothing.
pub(crate) fn stage_failure() -> ! {
    resume_unwind(Box::new(STAGED))
}
