//! What the back end's own code calls: exits, safepoints, allocation and the write barrier.

use moontide_heap::memory::{Header, cell_size};
use moontide_heap::{Tag, Value};
use moontide_ir::HOISTED;
use moontide_vm::tier::{Machine, Packed, TAIL_CALLED};

use crate::backend::{Runtime, SiteKind, SizeClass};
use crate::deopt::{Record, Stopped};
use crate::history::History;
use crate::jit::Jit;
use crate::reason::Reason;
use crate::unit::{EntryGuess, Exit, Unit};

/// Compiled code allocates objects up to this size by itself.
const MAX_INLINE_ALLOCATION: usize = 1024;

impl Jit {
    pub(crate) fn describe_runtime(&self, vm: &mut Machine) -> Runtime {
        let sizes = std::iter::successors(Some(cell_size(1)), |&size| Some(cell_size(size + 1)));
        let class =
            |size: usize| SizeClass { cell_size: size as u32, free_run: vm.heap.memory.run_address(size) };
        Runtime {
            context: std::ptr::from_ref(self) as usize,
            exit: exit as *const () as usize,
            forward: interpret as *const () as usize,
            poll: poll as *const () as usize,
            refill: refill as *const () as usize,
            barrier: barrier as *const () as usize,
            size_classes: sizes.take_while(|&size| size <= MAX_INLINE_ALLOCATION).map(class).collect(),
            poll_flag: vm.signals().pending_address(),
            scanned_mask: Header::SCANNED,
            exempt_flag: vm.heap.memory.exempt_flag_address(),
        }
    }

    /// The VM, for a function that compiled code has called.
    fn running_vm<'a>(&self) -> &'a mut Machine {
        // SAFETY: the VM lends itself to compiled code for as long as that runs.
        unsafe { &mut *self.vm }
    }

    /// Remembers a wrong guess for the next compilation.
    pub(crate) fn learn_from_mistake(&self, vm: &mut Machine, unit: &Unit, exit: &Exit) {
        let source = unit.tables.sources[exit.source as usize];
        let is_new_object = matches!(exit.entry_guess, Some(EntryGuess::Identity(_)));
        if !(is_new_object && unit.root.entry_point().repays_specializing_again()) {
            History::of(source.proto).add_mistake(source.pc, exit.reason, exit.known);
        }
        if let Some(EntryGuess::Type(reg, _)) = exit.entry_guess {
            unit.root.entry_point().varying_registers.borrow_mut().insert(reg);
        }
        self.count_mistake(unit, exit);
        self.note_exit(vm, unit, exit);
    }

    /// Schedules the next stress exit, and now and then has all compiled callers leave too.
    fn continue_stress(&self, vm: &mut Machine) {
        let mut random = self.random.borrow_mut();
        let magnitude = random.below(14);
        self.stress_countdown.set(1 + random.below(1 << magnitude) as i64);
        if random.below(4) == 0 {
            vm.heap.leave_compiled_code();
        }
    }
}

extern "C" fn exit(jit: &Jit, record: usize) -> Packed {
    // SAFETY: the code has filled its record, and waits for this to return.
    let record = unsafe { Record::at(record) }.expect("an exit has a record");
    let (vm, unit) = (jit.running_vm(), jit.unit(record.owner()));
    let mut stopped = Stopped::new(&unit, record);
    if let Some(unwinding) = stopped.unwinding() {
        return unwinding;
    }
    let had_mistakes = unit.mistakes.get() != 0;
    vm.enter_runtime(record.address());
    let mut saved = vm.new_saved_frames();
    let resume = stopped.save(vm, &mut saved);
    if let SiteKind::Exit { reason } = stopped.site.kind {
        vm.add_instructions(stopped.uncounted_instructions());
        let exit = &unit.tables.exits[(reason & !HOISTED) as usize];
        if exit.reason == Reason::Stress {
            jit.continue_stress(vm);
        } else if exit.reason == Reason::Hot && unit.is_intact() {
            jit.tier_up(vm, &unit);
        } else if exit.reason.is_mistake() && unit.is_intact() {
            jit.learn_from_mistake(vm, &unit, exit);
            // The first mistake has not taught the profile anything yet.
            if had_mistakes {
                jit.reconsider(vm, &unit);
            }
        }
    }
    unit.exiting.set(unit.exiting.get() + 1);
    let results = vm.exit_to_interpreter(record.caller().map_or(0, Record::address), saved, resume);
    unit.exiting.set(unit.exiting.get() - 1);
    results
}

/// Stands in for the code of a function that has none.
extern "C" fn interpret(jit: &Jit, &[caller, closure, tags, a, b, c]: &[u64; 6]) -> Packed {
    let vm = jit.running_vm();
    vm.enter_runtime(caller as usize & !TAIL_CALLED);
    // SAFETY: compiled code has just passed these by the convention.
    let (callee, slot) = unsafe {
        let callee = Value::from_raw(Tag::Closure, closure);
        let slot = vm.push(callee);
        vm.push_packed(tags, &[a, b, c]);
        (callee, slot)
    };
    match callee.as_closure().filter(|_| caller as usize & TAIL_CALLED == 0) {
        Some(closure) => vm.interpret_for_compiled(closure, slot),
        None => vm.call_from_compiled(slot, true),
    }
}

extern "C" fn poll(jit: &Jit, record: usize) -> u64 {
    // While a coroutine runs in place, the VM's idea of the stack is wrong until the code is left.
    let is_in_coroutine = jit.stopped_at(record, |stopped| stopped.frames_from_resume().is_some());
    (is_in_coroutine || !jit.running_vm().poll_from_compiled(record)).into()
}

extern "C" fn refill(jit: &Jit, size: usize) -> *mut u8 {
    jit.running_vm().heap.memory.allocate_small(size)
}

extern "C" fn barrier(jit: &Jit, object: u64, tag: u64, bits: u64) {
    // SAFETY: compiled code stores valid values, and only in tables and cells, which start with their flags.
    let (object, value) = unsafe {
        let is_cell = *(object as *const u8) & Header::CELL != 0;
        (
            Value::from_raw(if is_cell { Tag::Cell } else { Tag::Table }, object),
            Value::from_raw(Tag::from_bits(tag), bits),
        )
    };
    jit.running_vm().heap.memory.record_store(object, value);
}
