//! Reading compiled frames back as interpreter frames.

use moontide_heap::{Tag, Value};
use moontide_ir::Width;
use moontide_vm::tier::{CompiledCall, Machine, Packed, Resume, SavedFrames, TAIL_CALLED};
use smallvec::SmallVec;

use crate::backend::{CALLER_WORD, Frame, Layout, Location, SITE_WORD, Site, split_site_word};
use crate::history::History;
use crate::unit::{Encoding, ListLayout, StateLayout, Unit};

type Values = SmallVec<[Value; 8]>;

/// The record of a native frame that is stopped at a site.
#[derive(Clone, Copy)]
pub(crate) struct Record(*const u64);

impl Record {
    /// # Safety
    ///
    /// `address` is zero or that of such a record, which stays stopped for as long as this is used.
    pub(crate) unsafe fn at(address: usize) -> Option<Record> {
        (address != 0).then_some(Record(address as *const u64))
    }

    fn word(self, index: u32) -> u64 {
        // SAFETY: the type's invariant; indices come from the site's layout.
        unsafe { *self.0.add(index as usize) }
    }

    pub(crate) fn address(self) -> usize {
        self.0 as usize
    }

    /// The compiled frame that called this one.
    pub(crate) fn caller(self) -> Option<Record> {
        // SAFETY: a caller is stopped at its call for as long as the callee runs.
        unsafe { Record::at(self.word(CALLER_WORD) as usize & !TAIL_CALLED) }
    }

    fn is_tail_call(self) -> bool {
        self.word(CALLER_WORD) as usize & TAIL_CALLED != 0
    }

    /// The index of its code in the JIT's table.
    pub(crate) fn owner(self) -> usize {
        split_site_word(self.word(SITE_WORD)).0 as usize
    }
}

/// A stopped activation of a unit's code.
pub(crate) struct Stopped<'a> {
    unit: &'a Unit,
    record: Record,
    pub site: Site,
    layout: &'a Layout,
    /// The addresses of the objects that escape analysis removed, once they have been made.
    objects: SmallVec<[u64; 4]>,
}

impl<'a> Stopped<'a> {
    pub(crate) fn new(unit: &'a Unit, record: Record) -> Stopped<'a> {
        let sites = unit.sites().expect("the code is running");
        let index = split_site_word(record.word(SITE_WORD)).1;
        Stopped {
            unit,
            record,
            site: sites.sites()[index as usize],
            layout: sites.layout(index),
            objects: SmallVec::new(),
        }
    }

    fn read(&self, location: Location) -> u64 {
        match location {
            Location::Constant(bits) => bits,
            Location::Word(index) => self.record.word(index),
            Location::Object { index, offset } => {
                self.objects[index as usize].wrapping_add_signed(offset.into())
            }
        }
    }

    /// Whether it stopped only because a call returned [`Packed::UNWIND`]. Its frames are saved already.
    pub(crate) fn is_unwinding(&self) -> bool {
        self.layout.frames().next_back().is_some_and(|frame| {
            matches!(self.unit.tables.states[frame.site as usize], StateLayout::Results)
                && Packed { tags: self.read(frame.values[0]), first: 0 }.is_unwinding()
        })
    }

    /// Lays out the removed objects in the memory that `allocate` gives for each size.
    fn build_objects(&mut self, mut allocate: impl FnMut(usize) -> *mut u8) {
        self.objects =
            self.layout.objects().iter().map(|object| allocate(object.size as usize) as u64).collect();
        for (object, &address) in self.layout.objects().iter().zip(&self.objects) {
            for field in &object.fields {
                let (place, value) =
                    (address.wrapping_add_signed(field.offset.into()) as *mut u8, self.read(field.value));
                // SAFETY: these are the stores that the code would have made to an object of this size.
                unsafe {
                    match field.width {
                        Width::U8 => place.write(value as u8),
                        Width::U16 => place.cast::<u16>().write(value as u16),
                        Width::U32 => place.cast::<u32>().write(value as u32),
                        _ => place.cast::<u64>().write(value),
                    }
                }
            }
        }
    }

    /// Its calls, oldest first. It is stopped in a call or at a safepoint.
    pub(crate) fn calls(&self) -> impl Iterator<Item = CompiledCall> {
        self.layout.frames().enumerate().map(|(depth, frame)| {
            match self.unit.tables.states[frame.site as usize] {
                StateLayout::Lua { proto, closure, pc, is_tail_call, .. } => {
                    let mut words = frame.values.iter();
                    let is_removed = !matches!(closure, Encoding::Constant(_))
                        && matches!(frame.values[0], Location::Object { .. });
                    let mut next = || self.read(*words.next().expect("a state starts with its closure"));
                    CompiledCall {
                        function: (!is_removed).then(|| decode(closure, &mut next)),
                        position: Some((proto, pc)),
                        is_tail_call: is_tail_call || depth == 0 && self.record.is_tail_call(),
                    }
                }
                StateLayout::Pcall(pcall) => {
                    CompiledCall { function: Some(pcall), position: None, is_tail_call: false }
                }
                StateLayout::Results | StateLayout::Arguments => unreachable!("only exits have these states"),
            }
        })
    }

    /// Adds its calls to `copy`, and changes nothing else. It is stopped in a call or at a safepoint.
    pub(crate) fn copy(&mut self, copy: &mut SavedFrames) {
        self.build_objects(|size| copy.new_image(size));
        self.layout.frames().enumerate().for_each(|(depth, frame)| self.push_call(depth, frame, copy));
    }

    fn push_call(&self, depth: usize, frame: Frame<'_>, saved: &mut SavedFrames) {
        let mut words = frame.values.iter().map(|&location| self.read(location));
        let mut next = || words.next().expect("a state has the values that its layout lists");
        match &self.unit.tables.states[frame.site as usize] {
            StateLayout::Lua { closure, pc, is_tail_call, varargs, registers, open, .. } => {
                let closure = decode(*closure, &mut next).as_closure().expect("a frame runs a closure");
                let varargs = decode_list(varargs, &mut next, saved);
                let live: SmallVec<[Value; 32]> =
                    registers.iter().map(|&(_, encoding)| decode(encoding, &mut next)).collect();
                let open = open.as_ref().map(|(start, list)| (*start, decode_list(list, &mut next, saved)));
                let open_top = open.as_ref().map(|(start, values)| start + values.len());
                let is_tail_call = *is_tail_call || depth == 0 && self.record.is_tail_call();
                let slots = saved.push_lua(closure, *pc, is_tail_call, &varargs, open_top);
                registers.iter().zip(live).for_each(|(&(reg, _), value)| slots[usize::from(reg)] = value);
                open.iter()
                    .for_each(|(start, values)| slots[*start..][..values.len()].copy_from_slice(values));
            }
            StateLayout::Pcall(pcall) => saved.push_pcall(*pcall),
            StateLayout::Results | StateLayout::Arguments => unreachable!("these states are no calls"),
        }
    }

    /// Adds its frames, inlined ones included, to `saved`. Results that the newest is waiting for
    /// are pushed on the VM's stack. Returns how to go on, if it stopped at an exit or a safepoint.
    pub(crate) fn save(&mut self, vm: &mut Machine, saved: &mut SavedFrames) -> Resume {
        self.build_objects(|size| vm.heap.memory.allocate_small(size));
        let mut resume = Resume::Execute;
        for (depth, frame) in self.layout.frames().enumerate() {
            let mut words = frame.values.iter().map(|&location| self.read(location));
            let mut next = || words.next().expect("a state has the values that its layout lists");
            let was_tail_called = depth == 0 && self.record.is_tail_call();
            match &self.unit.tables.states[frame.site as usize] {
                StateLayout::Lua { is_safepoint, .. } => {
                    self.push_call(depth, frame, saved);
                    resume = if *is_safepoint && vm.signals().any() { Resume::Poll } else { Resume::Execute };
                }
                StateLayout::Pcall(_) => self.push_call(depth, frame, saved),
                StateLayout::Results => {
                    // SAFETY: only the exit has run since the call returned them.
                    let first = unsafe { vm.push_results(Packed { tags: next(), first: next() }) };
                    resume = Resume::Deliver(vm.top() - first);
                }
                StateLayout::Arguments => {
                    let closure = decode(Encoding::Typed(Tag::Closure), &mut next)
                        .as_closure()
                        .expect("it was just tagged");
                    // SAFETY: only the exit has run since the caller passed them.
                    let first = unsafe { vm.push_packed(next(), &[next(), next(), next()]) };
                    let mut args = Values::from_slice(vm.slots_from(first));
                    vm.truncate(first);
                    let count = usize::from(closure.proto.params);
                    args.resize(
                        if closure.proto.is_vararg { args.len().max(count) } else { count },
                        Value::NIL,
                    );
                    let (params, varargs) = args.split_at(count);
                    History::of(closure.proto).see_arguments(params, varargs.len());
                    saved.push_lua(closure, 0, was_tail_called, varargs, None)[..count]
                        .copy_from_slice(params);
                }
            }
        }
        resume
    }
}

fn decode(encoding: Encoding, next: &mut impl FnMut() -> u64) -> Value {
    let (tag, bits) = match encoding {
        Encoding::Constant(value) => return value,
        Encoding::Typed(tag) => (tag, next()),
        Encoding::Tagged => (Tag::from_bits(next()), next()),
        Encoding::Number => {
            let (tag, int, float) = (Tag::from_bits(next()), next(), next());
            (tag, if tag == Tag::Int { int } else { float })
        }
    };
    // SAFETY: the lifter encoded a valid value so, and frame states are roots.
    unsafe { Value::from_raw(tag, bits) }
}

fn decode_list(layout: &ListLayout, next: &mut impl FnMut() -> u64, saved: &mut SavedFrames) -> Values {
    let mut values: Values = layout.values.iter().map(|&encoding| decode(encoding, next)).collect();
    if layout.ends_in_pack
        && let Some(pack) = values.pop().and_then(Value::as_table)
    {
        saved.keep(pack.into());
        values.extend((1..).map_while(|index| pack.element(index)));
    }
    values
}
