//! Guesses about loops: how long they run, what may be hoisted out of them, and what they iterate with.

use moontide_heap::profile::Target;
use moontide_heap::{HostFunction, Intrinsic, Value};
use moontide_ir::{Budget, LoopPolicy};

use super::Guesses;

/// An iterator that was wrong in this many compilations is called like any function.
const MAX_ITERATOR_STRIKES: u8 = 3;

impl Guesses<'_> {
    /// The average number of iterations for each time that the loop was entered.
    pub(crate) fn trips(&self, index: usize, budget: &Budget) -> u32 {
        let (found, code) = (&self.history.structure(self.proto).loops[index], &self.proto.code);
        let iterations = u32::from(code[found.end].feedback.back_edge().iterations());
        let entries: u32 = if found.is_counted {
            code[found.header - 1].feedback.branch().counts().1.into()
        } else {
            budget.charge(found.end - found.header);
            let exits = (found.header..found.end)
                .filter(|&pc| code[pc].instr.jump_target(pc).is_some_and(|target| target > found.last));
            exits.map(|pc| u32::from(code[pc].feedback.branch().counts().0)).sum()
        };
        const UNKNOWN_ENTRIES_TRIPS: u32 = 16;
        let estimate = iterations
            .checked_div(entries)
            .map_or(iterations.min(UNKNOWN_ENTRIES_TRIPS), |trips| trips + u32::from(found.is_counted));
        let highest = &self.history.entry_point(self.proto, Some(index)).trips;
        highest.set(highest.get().max(estimate));
        highest.get()
    }

    /// For a back edge: how the optimizer may hoist checks out of its loop.
    pub(crate) fn loop_policy(&self) -> LoopPolicy {
        if self.speculation.may_guess { self.mistakes().loop_policy() } else { LoopPolicy::Plain }
    }

    /// For a `ForInCall`: the library iterator that it has always stepped without a call. `known` is the
    /// iterator if that is a constant.
    pub(crate) fn library_iterator(&self, known: Option<Value>) -> Option<(HostFunction, Intrinsic)> {
        let site = self.proto.call_site(self.pc);
        let host = match known {
            Some(iterator) => iterator.as_host()?,
            None => match site.targets().all()?.collect::<Vec<_>>()[..] {
                [Target::Host(host)] => host,
                _ => return None,
            },
        };
        let is_plain = self.speculation.may_guess
            && !site.is_called.get()
            && self.mistakes().strikes < MAX_ITERATOR_STRIKES;
        host.intrinsic()
            .filter(|&kind| is_plain && matches!(kind, Intrinsic::Next | Intrinsic::IpairsStep))
            .map(|kind| (host, kind))
    }

    /// For a `ForInCall`.
    pub(crate) fn probability_of_another_iteration(&self) -> f64 {
        let (ended, continued) = self.at(self.pc + 1).feedback().branch().counts();
        (f64::from(continued) + 1.0) / (f64::from(continued) + f64::from(ended) + 1.1)
    }
}
