//! The phase between marking and sweeping, which drops every reference to a dead object that is left:
//! in weak keys, caches, profiles and the collector's own lists.
//!
//! The program runs meanwhile, and must not get hold of such an object. So a traversal passes over dead
//! keys, the interner revives a dead string that it finds, and the compiler has the profiles cleaned
//! before it reads them. The interpreter only compares what a profile holds with what it meets.

use super::cycle::Phase;
use super::doubts::DoubtfulKeys;
use super::{is_marked, is_traced};
use crate::Heap;
use crate::memory::Fuel;
use crate::object::{Proto, SharedCell};
use crate::value::Value;
use crate::watch::Watch;

/// The fuel for looking at one site of a profile.
const SITE_COST: usize = 4;

impl Heap {
    pub(super) fn begin_forgetting(&mut self, doubtful_keys: DoubtfulKeys) {
        self.gc.cycle.dead_keys = doubtful_keys;
        self.lookups.clear();
        self.watchers.retain(is_traced);
        self.interner.begin_sweep();
        self.gc.protos.begin_sweep();
        self.gc.threads.begin_sweep();
        self.memory.begin_dropping_owners();
        let frees_unused = self.shapes.should_free_unused();
        self.shapes.free_dead(frees_unused, is_traced);
        if frees_unused {
            // Constructors and stores would go on giving tables the shapes that they have cached.
            self.make_profiles_current();
        }
    }

    /// Returns whether the phase is over.
    pub(super) fn forget(&mut self, fuel: &mut Fuel) -> bool {
        self.forget_weak_keys(fuel)
            && self.forget_in_profiles(fuel)
            && self.interner.sweep(fuel)
            && self.gc.threads.sweep(fuel, |&thread, _| thread.survives(is_traced, &mut self.memory))
            // Prototypes and coroutines are owners, so this has to come last.
            && self.memory.drop_owners(fuel)
    }

    /// Whether `value` survives the cycle whose marking has ended. Between steps there are young
    /// objects, which the cycle knows nothing of.
    fn survives_cycle(&self, value: Value) -> bool {
        is_traced(value) || !self.gc.cycle.is_full && !is_marked(value)
    }

    /// Whether `value` is about to be freed, although a weak key or a profile may still refer to it.
    #[inline(always)]
    pub fn is_found_dead(&self, value: Value) -> bool {
        self.gc.cycle.phase == Phase::Forgetting && !self.survives_cycle(value)
    }

    pub(super) fn forget_weak_keys(&mut self, fuel: &mut Fuel) -> bool {
        let (piece_length, mut tables) =
            (self.gc.pacing.piece_length(), std::mem::take(&mut self.gc.cycle.dead_keys));
        let has_cleared = tables.clear(fuel, piece_length, |key| self.survives_cycle(key));
        let is_done = tables.is_empty();
        self.gc.has_cleared_entries |= has_cleared || !is_done;
        if !is_done {
            self.gc.cycle.dead_keys = tables;
        }
        is_done
    }

    /// Has all profiles drop their dead objects and shapes now, and not in the coming steps. Whoever
    /// would keep or describe what a profile refers to must call this first.
    pub fn make_profiles_current(&mut self) {
        self.forget_in_profiles(&mut { Fuel::UNLIMITED });
    }

    fn forget_in_profiles(&mut self, fuel: &mut Fuel) -> bool {
        let mut protos = std::mem::take(&mut self.gc.protos);
        let is_done = protos.sweep(fuel, |&proto, fuel| {
            let survives = self.proto_survives(proto, is_traced);
            if survives {
                fuel.spend(SITE_COST * (2 + proto.field_sites.len() + proto.call_sites.len()));
                self.forget_in_profile(proto);
            }
            survives
        });
        self.gc.protos = protos;
        if is_done {
            self.shapes.reuse_freed();
        }
        is_done
    }

    fn forget_in_profile(&mut self, proto: Proto) {
        if self.shapes.has_freed() {
            proto.retain_shapes(|shape| self.shapes.is_live(shape));
        }
        proto.call_sites.iter().for_each(|site| site.retain_targets(|target| self.survives_cycle(target)));
        for (upvalue, shared) in proto.shared_cells.iter().enumerate() {
            if matches!(shared.get(), SharedCell::Same(cell) if !self.survives_cycle(cell.into())) {
                shared.set(SharedCell::NoClosures);
                self.fire(Watch::Capture(proto, upvalue as u8));
            }
        }
    }
}
