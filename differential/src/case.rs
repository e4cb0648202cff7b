//! Compares the runs of one program.

use std::collections::BTreeSet;
use std::fmt;

use crate::isolate::{ENDLESS, isolated};
use crate::puc;
use crate::shrink::shrink;
use crate::transcript::difference;
use crate::variant::Variant;

/// Seconds of processor time for each variant. Most programs take milliseconds, but about one in
/// ten thousand takes seconds even in PUC Lua, and far more in an emulator.
const LIMIT: u32 = 60;
/// Shrinking makes many programs that never end, so it waits less for the reference and the variant.
const SHRINK_REFERENCE_LIMIT: u32 = 1;
const SHRINK_LIMIT: u32 = 4;

#[derive(Clone, Copy)]
pub(crate) struct Case<'a> {
    pub program: &'a str,
    /// For the VM's hashing and stress schedules.
    pub seed: u64,
}

pub(crate) struct Failure {
    /// Absent if no variant fails when it is run alone.
    pub variant: Option<Variant>,
    pub symptom: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.variant {
            Some(variant) => write!(f, "{variant}: {}", self.symptom),
            None => write!(f, "not repeatable: {}", self.symptom),
        }
    }
}

impl Case<'_> {
    /// On success, the names of what happened in the plain modes.
    pub(crate) fn check(self, variants: &[Variant]) -> Result<Vec<String>, Failure> {
        match self.compare(variants, LIMIT) {
            Ok(events) => Ok(events.lines().map(String::from).collect()),
            Err(symptom) => Err(variants
                .iter()
                .find_map(|&variant| {
                    Some(Failure { variant: Some(variant), symptom: self.compare(&[variant], LIMIT).err()? })
                })
                .unwrap_or(Failure { variant: None, symptom })),
        }
    }

    /// Whether the failure is only that PUC Lua does not end, so that there is nothing to compare with.
    pub(crate) fn is_too_slow_to_judge(self, failure: &Failure) -> bool {
        failure.symptom == ENDLESS && isolated(LIMIT, || self.expected()).is_err_and(|why| why == ENDLESS)
    }

    fn expected(self) -> Result<String, String> {
        puc::run(self.program).ok_or_else(|| "the program is not valid Lua".into())
    }

    fn compare(self, variants: &[Variant], seconds_each: u32) -> Result<String, String> {
        isolated(seconds_each * variants.len() as u32, || self.compare_here(variants))
    }

    fn compare_here(self, variants: &[Variant]) -> Result<String, String> {
        let expected = self.expected()?;
        let mut events = BTreeSet::new();
        for &variant in variants {
            let (found, stats) = variant.run(self.program, self.seed).map_err(|error| error.to_string())?;
            difference(&expected, &found).map_or(Ok(()), Err)?;
            if stats.declined != 0 {
                return Err("the compiler declined hot code".into());
            }
            if Variant::PLAIN.contains(&variant) {
                let counts = [
                    ("compile", stats.compilations),
                    ("deoptimize", stats.deopts),
                    ("invalidate", stats.invalidations),
                ];
                events.extend(
                    counts.into_iter().chain(stats.passes).filter(|event| event.1 > 0).map(|event| event.0),
                );
            }
        }
        Ok(Vec::from_iter(events).join("\n"))
    }

    /// A smaller program that fails in the same way.
    pub(crate) fn shrink(self, variant: Variant, symptom: &str) -> String {
        // The start of a symptom tells a wrong result from a crash, and one panic from another.
        let kind = |symptom: &str| symptom.lines().next().unwrap_or_default().replace(char::is_numeric, "");
        shrink(self.program, |program| {
            let smaller = Case { program, ..self };
            isolated(SHRINK_REFERENCE_LIMIT, || smaller.expected()).is_ok()
                && smaller.compare(&[variant], SHRINK_LIMIT).is_err_and(|other| kind(&other) == kind(symptom))
        })
    }
}
