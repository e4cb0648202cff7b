//! What the JIT learns about coroutines: where each call finds those that it resumes, and which
//! calls lead to a yield.
//!
//! The VM shows it a sample of the resumes, which thins out while it has nothing new to tell.

use std::cell::{Cell, RefCell};

use hashbrown::HashMap;
use moontide_heap::{Proto, TagSet, Value};
use moontide_vm::tier::{Machine, Resumption, Suspension};

use crate::deopt::Stopped;
use crate::history::History;
use crate::jit::{Jit, record_of};

/// One call looks for no more suspensions than this.
pub(crate) const MAX_SUSPENSIONS: usize = 5;
/// The longest wait between two samples. It is a prime, so as not to keep step with a scheduler.
const MAX_INTERVAL: u32 = 509;
/// How many of the calls that a yield crosses are told of it.
const MAX_CROSSED_CALLS: usize = 8;

#[derive(Clone)]
pub(crate) struct SeenSuspension {
    pub suspension: Suspension,
    /// The tags that each slot has had.
    pub tags: Vec<TagSet>,
}

/// The profile of a call that resumes coroutines.
#[derive(Clone)]
pub(crate) struct ResumeProfile {
    /// Whether it calls a function from `coroutine.wrap`, and not `coroutine.resume`.
    pub is_wrapped: bool,
    pub seen: Vec<SeenSuspension>,
    /// Whether it has met more suspensions than it can look for, as a scheduler of many kinds of task does.
    is_megamorphic: bool,
}

/// The profiles of all such calls. They hold functions weakly.
#[derive(Default)]
pub(crate) struct ResumeProfiles {
    by_call: RefCell<HashMap<(Proto, usize), ResumeProfile>>,
    /// How many resumes the next sample stands for.
    interval: Cell<u32>,
}

impl ResumeProfiles {
    /// The profile of the call at `pc`, if that has found its coroutines in a few places only.
    pub(crate) fn profile_of(&self, proto: Proto, pc: usize) -> Option<ResumeProfile> {
        self.by_call
            .borrow()
            .get(&(proto, pc))
            .filter(|it| !it.is_megamorphic && !it.seen.is_empty())
            .cloned()
    }

    /// Returns the functions that the profiles have come to refer to, if the sample was news.
    fn see(&self, resumption: &Resumption<'_>) -> Option<Vec<Proto>> {
        let (call, is_wrapped) = resumption.resumer()?;
        let mut by_call = self.by_call.borrow_mut();
        let add_tags = |seen: &mut SeenSuspension| {
            seen.tags
                .iter_mut()
                .zip(resumption.values())
                .for_each(|(tags, value)| *tags = tags.with(value.tag()));
        };
        if let Some(profile) = by_call.get_mut(&call) {
            profile.is_megamorphic |= profile.is_wrapped != is_wrapped;
            let known = profile.seen.iter_mut().find(|seen| resumption.is_in(&seen.suspension)).map(add_tags);
            if known.is_some() || profile.is_megamorphic {
                return None;
            }
        }
        let suspension = resumption.suspension()?;
        let protos = suspension.protos().chain([call.0]).collect();
        let profile = by_call.entry(call).or_insert(ResumeProfile {
            is_wrapped,
            seen: Vec::new(),
            is_megamorphic: false,
        });
        let mut seen = SeenSuspension { suspension, tags: vec![TagSet::EMPTY; resumption.values().len()] };
        add_tags(&mut seen);
        profile.seen.push(seen);
        if profile.seen.len() > MAX_SUSPENSIONS {
            (profile.seen, profile.is_megamorphic) = (Vec::new(), true);
        }
        Some(protos)
    }

    /// Forgets the functions that a major collection is about to free.
    pub(crate) fn retain(&self, is_live: &dyn Fn(Value) -> bool) {
        let mut by_call = self.by_call.borrow_mut();
        by_call.retain(|&(proto, _), profile| {
            profile.seen.retain(|seen| seen.suspension.protos().all(|proto| is_live(proto.into())));
            is_live(proto.into())
        });
        by_call.shrink_to_fit();
    }
}

impl Jit {
    /// Learns from the coroutine that is being resumed. Returns how many resumes to skip.
    pub(crate) fn sample_resume(&self, vm: &mut Machine) -> u32 {
        let (resumption, interval) = (vm.resumption(), self.resumes.interval.get().max(1));
        for (proto, pc) in resumption.waiting_calls().take(MAX_CROSSED_CALLS) {
            History::of(proto).add_yields(proto, pc, interval);
        }
        let news = self.resumes.see(&resumption);
        // Only a major collection tells the profiles what has died.
        news.iter().flatten().for_each(|&proto| vm.heap.memory.promote(proto.into()));
        let next = if news.is_some() { 1 } else { (interval + 1).min(MAX_INTERVAL) };
        self.resumes.interval.set(next);
        next - 1
    }

    /// A yield is about to save the native frames from the one at `record` on. That is a wrong guess by
    /// each whose code did not expect a yield from its call, or not so many.
    pub(crate) fn learn_from_yield(&self, vm: &mut Machine, record: usize) {
        let records = std::iter::successors(Some(record_of(record)), |record| record.caller());
        for record in records.take(MAX_CROSSED_CALLS) {
            let unit = self.unit(record.owner());
            if !unit.is_intact() {
                continue;
            }
            let stopped = Stopped::new(&unit, record);
            let position = (0..stopped.call_count()).find_map(|depth| stopped.call(depth).position);
            let Some((proto, pc)) = position.map(|(proto, next)| (proto, next - 1)) else { continue };
            let Some(yields) = History::of(proto).add_yields(proto, pc, 1) else { continue };
            let expected =
                unit.tables.yielding_calls.iter().find(|call| (call.proto, call.pc) == (proto, pc));
            if expected.is_none_or(|call| call.is_counted && yields.are_frequent(proto, pc)) {
                self.count_wrong_guess(vm, &unit);
            }
        }
    }
}
