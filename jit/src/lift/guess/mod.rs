//! The part of the lifter that chooses guesses.
//!
//! It weighs the *profile*, which is what the interpreter has seen, against the *history*, which is
//! where earlier code guessed wrong. It emits nothing and asks the heap nothing. Every guess is
//! guarded, so a change here can make code slower, but not wrong.

mod inlining;
mod loops;
mod stage;

use moontide_heap::profile::{Feedback, IndexUse, ValueCount};
use moontide_heap::{Proto, Tag, TagSet};

pub(super) use self::inlining::{CallContext, Inlining};
pub(crate) use self::stage::Stage;
use crate::history::{History, Mistakes};
use crate::reason::Reason;

/// An instruction that was wrong in this many compilations takes its general form.
const MAX_STRIKES: u8 = 4;

/// How boldly one compilation may guess.
#[derive(Clone, Copy)]
pub(crate) struct Speculation {
    /// False once recompilation has gone on too long: every instruction then takes its general form.
    pub may_guess: bool,
    pub may_inline: bool,
    pub stage: Stage,
    /// False in eager mode, which has seen so few iterations that every loop would seem too short to optimize.
    pub trusts_trip_counts: bool,
}

/// The guesses that one instruction may make.
#[derive(Clone, Copy)]
pub(super) struct Guesses<'a> {
    pub speculation: Speculation,
    pub proto: Proto,
    pub history: &'a History,
    pub pc: usize,
}

impl<'a> Guesses<'a> {
    /// Those of another instruction of the same function.
    pub(super) fn at(self, pc: usize) -> Guesses<'a> {
        Guesses { pc, ..self }
    }

    pub(super) fn feedback(&self) -> &'a Feedback {
        &self.proto.get_ref().code[self.pc].feedback
    }

    pub(super) fn mistakes(&self) -> Mistakes {
        self.history.mistakes(self.pc)
    }

    /// Whether the instruction may be specialized to its profile, which learns from each failure.
    pub(super) fn trusts_profile(&self) -> bool {
        self.speculation.may_guess && self.mistakes().strikes < MAX_STRIKES
    }

    /// Whether it may make a guess that no profile backs, which is so until that has been wrong once.
    pub(super) fn may_assume(&self, reason: Reason) -> bool {
        self.trusts_profile() && !self.mistakes().has(reason)
    }

    /// Whether a site that has been wrong for `reason`, and now knows so many cases, had better expect more.
    pub(super) fn keeps_finding_cases(&self, reason: Reason, cases: usize) -> bool {
        self.mistakes().has(reason) && (cases > 2 || self.mistakes().strikes > 1)
            || self.speculation.stage != Stage::Final && cases > 2
    }

    /// The tags to expect of a result for which the profile has `seen`, if that narrows it usefully.
    pub(super) fn expected_tags(&self, seen: TagSet) -> Option<TagSet> {
        match seen {
            _ if seen.is_empty() || !self.trusts_profile() => None,
            _ if seen.is_within(TagSet::BOOLEAN) => Some(TagSet::BOOLEAN),
            _ => seen.single().map(TagSet::of),
        }
    }

    /// The most values to expect of a list whose length has varied, if it has stayed short.
    pub(super) fn bound(&self, counts: ValueCount) -> Option<usize> {
        const MAX_BOUND: u8 = 8;
        /// Room for a value or two more costs less than a wrong guess.
        const MIN_BOUND: u8 = 3;
        match counts {
            ValueCount::AtMost(count @ ..=MAX_BOUND) if self.trusts_profile() => {
                Some(count.max(MIN_BOUND).into())
            }
            _ => None,
        }
    }

    /// The one tag that the elements of every array at this site had, if a guard on kinds may rely on it.
    pub(super) fn uniform_kind(&self) -> Option<Tag> {
        let (kinds, uses) = (self.feedback().indexing().array_kinds(), self.feedback().indexing().uses());
        let kind = kinds.single().filter(|&kind| kind.has_payload() && self.may_assume(Reason::ArrayKind))?;
        (!uses.has(IndexUse::ZERO) || self.feedback().seen() == kinds).then_some(kind)
    }
}
