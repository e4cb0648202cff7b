//! What a script's author can do about a finding.

use std::time::Duration;

use moontide::jit::Reason;

use super::findings::{Finding, Kind};

/// A change is worth making only if it can save this much time, and this share of the run.
const LEAST_TIME: Duration = Duration::from_millis(5);
const LEAST_SHARE: f64 = 0.01;

/// None if nothing needs to change.
pub(super) fn advise(finding: &Finding, run_time: Duration) -> Option<&'static str> {
    let is_costly = finding.time_lost >= LEAST_TIME.max(run_time.mul_f64(LEAST_SHARE));
    match finding.kind {
        Kind::Uncompilable => Some("If --profile shows time there, move the hot part into a small function."),
        Kind::Invalidated if is_costly => Some("Make this change before the hot code first runs."),
        Kind::Exit(reason) if is_costly => remedy(reason),
        Kind::BetterInterpreted | Kind::Invalidated | Kind::Exit(_) => None,
    }
}

fn remedy(reason: Reason) -> Option<&'static str> {
    use Reason::*;
    Some(match reason {
        Type => "Keep it to one type. Nil, integer and float are three types, so start a float as 0.0.",
        Arguments => "Pass the same number and types of arguments in each call.",
        ArrayKind => "Give all the elements of the array one type.",
        Shape | Slot => {
            "Give these tables the same fields in the same order, with false for one that is unset."
        }
        Bounds => {
            "Keep the array free of nil and of mixed types from 1 to its end, and keep indexes within that."
        }
        Target => "Let this call always reach the same function.",
        Count => "Let the function always return the same number of values.",
        Changed => "Make this change before the hot code first runs.",
        // These are part of warming up, or follow from what the script has to compute.
        Unreached | Entry | Metatable | Hoisted | Range | Step | Hot | Error | LoopLeft | Stack | Signal
        | Stress => {
            return None;
        }
    })
}
