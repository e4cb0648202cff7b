//! The life of machine code: it is installed, *retired* when it is replaced or its assumptions break,
//! and freed at the first major collection that finds no activation of it.

use std::mem::transmute;
use std::rc::Rc;

use moontide_heap::Value;
use moontide_heap::watch::Watch;
use moontide_vm::tier::{Machine, Trampoline};

use crate::explain::describe_change;
use crate::history::Status;
use crate::jit::Jit;
use crate::lift::{self};
use crate::log::{Culprit, Event};
use crate::unit::{Entry, Life, Root, Unit};
use crate::worker::{Finished, Product};

impl Jit {
    /// Returns the number that its frame records carry as their owner.
    pub(crate) fn add_unit(&self, unit: Unit) -> u32 {
        let mut units = self.units.borrow_mut();
        let owner = self.free_owners.borrow_mut().pop().unwrap_or_else(|| {
            units.push(None);
            units.len() as u32 - 1
        });
        units[owner as usize] = Some(Rc::new(unit));
        owner
    }

    fn remove_unit(&self, vm: &mut Machine, owner: usize) {
        if let Some(unit) = self.units.borrow_mut()[owner].take() {
            vm.heap.memory.account_overhead(unit.installed_bytes(), 0);
        }
        self.free_owners.borrow_mut().push(owner as u32);
    }

    /// Puts the product of a compilation to use, unless its assumptions broke while it was being made.
    pub(crate) fn install(&self, vm: &mut Machine, Finished { owner, duration, outcome }: Finished) {
        let unit = self.unit(owner as usize);
        self.stats.borrow_mut().compile_time += duration;
        self.queued.set(self.queued.get() - 1);
        self.pacer.expire_price();
        if unit.is_intact() {
            unit.root.entry_point().status.set(Status::Idle);
        }
        let Product { code, sites, origins, report, forms } = match outcome {
            Ok(product) if unit.assumptions.hold() => product,
            Err(refusal) if unit.is_intact() => {
                self.refuse(unit.root, refusal);
                return self.remove_unit(vm, owner as usize);
            }
            _ => return self.remove_unit(vm, owner as usize),
        };
        let entry = code.entry();
        self.note_compilation(&unit, code.range(), duration, report, forms);
        unit.origins.get_or_init(|| origins);
        unit.activate(code, sites);
        vm.heap.memory.account_overhead(0, unit.installed_bytes());
        if let Some(old) = unit.root.entry_point().unit.replace(Some(Rc::clone(&unit))) {
            self.retire_if_broken(&old);
            old.retire();
        }

        let (stubs, Root { proto, entry: way_in }) =
            (self.shared.stubs().expect("the code uses them"), unit.root);
        // SAFETY: the back end follows the convention, and returns the two words of a `Packed`. The stubs
        // live as long as the VM's reference to this JIT.
        unsafe { vm.set_stubs(transmute::<usize, Trampoline>(stubs.enter_address()), stubs.forwarder()) };
        match way_in {
            // SAFETY: a unit is freed only once it is retired and has no activation.
            Entry::Start => unsafe { vm.heap.install_code(proto, entry, Rc::clone(&unit.assumptions)) },
            // The loop asks for its code when it next reports.
            Entry::Loop(index) => {
                proto.code[lift::back_edge(proto, index)].feedback.back_edge().set_countdown(1)
            }
            Entry::AfterCall(_) => vm.forget_reentries(),
        }
    }

    /// `blame` finds the instruction that fired a watch, for the log.
    pub(crate) fn retire_all_broken(&self, blame: impl Fn(Watch) -> Option<Culprit>) {
        self.units.borrow().iter().flatten().for_each(|unit| self.retire_and_blame(unit, &blame));
    }

    /// Counts and logs the end of installed code whose assumptions are broken.
    pub(crate) fn retire_if_broken(&self, unit: &Unit) {
        self.retire_and_blame(unit, |_| None);
    }

    fn retire_and_blame(&self, unit: &Unit, blame: impl Fn(Watch) -> Option<Culprit>) {
        if let Some(watch) = unit.assumptions.broken_by().filter(|_| unit.life() == Life::Active) {
            unit.retire();
            let cause = describe_change(watch, &unit.tables);
            tracing::info!(number = unit.number, subject = %unit.subject, cause, "invalidated");
            self.stats.borrow_mut().invalidations += 1;
            self.record(|| Event::Invalidated {
                number: unit.number,
                subject: unit.subject.clone(),
                cause,
                culprit: blame(watch),
            });
        }
    }

    /// After a major collection's marking: drops the code that refers to dead objects, and frees what is retired.
    pub(crate) fn free_unused_code(&self, vm: &mut Machine, is_live: &dyn Fn(Value) -> bool) {
        let may_free = !vm.has_saved_segments();
        let units = self.units.borrow().clone();
        for (owner, unit) in
            units.iter().enumerate().filter_map(|(owner, unit)| Some((owner, unit.as_ref()?)))
        {
            self.retire_if_broken(unit);
            let is_whole = || {
                unit.tables.objects.iter().all(|&object| is_live(object))
                    && unit.tables.shapes.iter().all(|&shape| vm.heap.is_shape_live(shape))
            };
            if unit.is_intact() && !is_whole() {
                if is_live(unit.root.proto.into()) && unit.life() == Life::Compiling {
                    unit.root.entry_point().status.set(Status::Idle);
                }
                unit.lose_object();
                vm.heap.break_assumptions(&unit.assumptions, Watch::Everything);
            }
            let is_running = unit.was_seen.replace(false) || unit.exiting.get() != 0;
            if matches!(unit.life(), Life::Retired | Life::Orphaned) && !is_running && may_free {
                self.remove_unit(vm, owner);
            }
        }
    }
}
