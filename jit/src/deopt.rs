//! Reading compiled frames back as interpreter frames.

use moontide_bytecode::Reg;
use moontide_heap::{Tag, Value};
use moontide_ir::Width;
use moontide_vm::tier::{CompiledCall, Machine, Packed, Protection, Resume, SavedFrames, TAIL_CALLED};
use smallvec::SmallVec;

use crate::backend::{CALLER_WORD, Frame, Layout, Location, SITE_WORD, STAMP, Site, split_site_word};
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

    /// Tells its code and its site from all others.
    pub(crate) fn site_word(self) -> u64 {
        self.word(SITE_WORD) & !STAMP
    }

    /// Sets its [`STAMP`], and returns whether that was set.
    pub(crate) fn stamp(self) -> bool {
        let word = self.word(SITE_WORD);
        // SAFETY: the type's invariant. Code never reads this word.
        unsafe { self.0.add(SITE_WORD as usize).cast_mut().write(word | STAMP) };
        word & STAMP != 0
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
    #[inline]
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

    /// What to return at once, if it stopped only because a call returned [`Packed::UNWIND`] or
    /// [`Packed::THROWN`]. Its frames are then saved already, or are not needed.
    pub(crate) fn unwinding(&self) -> Option<Packed> {
        let frame = self.layout.frames().next_back()?;
        matches!(self.unit.tables.states[frame.site as usize], StateLayout::Results)
            .then(|| Packed { tags: self.read(frame.values[0]), first: 0 })
            .filter(|results| results.is_unwinding())
    }

    /// How many instructions it has run without counting them for hooks, if it has stopped at an exit.
    pub(crate) fn uncounted_instructions(&self) -> i32 {
        if let &StateLayout::Lua { uncounted, .. } = self.state_at(0).0 { uncounted } else { 0 }
    }

    /// If it is running a coroutine in place: how many calls it has from the one that resumed that on.
    pub(crate) fn frames_from_resume(&self) -> Option<usize> {
        let is_resume = |frame: Frame<'_>| {
            matches!(self.unit.tables.states[frame.site as usize], StateLayout::Resume { .. })
        };
        self.layout.frames().position(is_resume).map(|older| self.call_count() - older)
    }

    /// The exit to blame when an error finds no landing pad at the call that has `depth` newer ones.
    pub(crate) fn exit_of_protected_call(&self, depth: usize) -> Option<u32> {
        if let &StateLayout::Protected { exit, .. } = self.state_at(depth).0 { exit } else { None }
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

    /// How many calls it is running. It is stopped in a call or at a safepoint.
    pub(crate) fn call_count(&self) -> usize {
        self.layout.frames().len()
    }

    /// The state of the call that has `depth` newer ones, and where its values are.
    #[inline]
    fn state_at(&self, depth: usize) -> (&'a StateLayout, &'a [Location]) {
        let frame = self.layout.frame(self.call_count() - 1 - depth);
        (&self.unit.tables.states[frame.site as usize], frame.values)
    }

    /// The value that `locations` start with, unless it is an object that has been removed.
    #[inline]
    fn existing_value(&self, encoding: Encoding, locations: &[Location]) -> Option<Value> {
        let locations = &locations[..word_count(encoding)];
        let mut words = locations.iter().map(|&location| self.read(location));
        let is_removed = locations.iter().any(|location| matches!(location, Location::Object { .. }));
        (!is_removed).then(|| decode(encoding, &mut || words.next().expect("they were counted")))
    }

    /// The call that has `depth` newer ones.
    #[inline]
    pub(crate) fn call(&self, depth: usize) -> CompiledCall {
        match self.state_at(depth) {
            (&StateLayout::Lua { proto, closure, pc, is_tail_call, .. }, locations) => CompiledCall {
                function: self.existing_value(closure, locations),
                position: Some((proto, pc)),
                is_tail_call: is_tail_call || depth + 1 == self.call_count() && self.record.is_tail_call(),
                protection: None,
            },
            (&StateLayout::Protected { function, handler, exit }, locations) => {
                let handler =
                    handler.map(|handler| self.existing_value(handler, &locations[word_count(function)..]));
                let protection = match (exit, handler) {
                    (Some(_), _) | (_, Some(None)) => Protection::Exits,
                    (None, handler) => Protection::Lands { handler: handler.flatten() },
                };
                let function = self.existing_value(function, locations);
                CompiledCall { function, position: None, is_tail_call: false, protection: Some(protection) }
            }
            (StateLayout::Resume { .. } | StateLayout::Results | StateLayout::Arguments, _) => {
                unreachable!("only exits have these states")
            }
        }
    }

    /// A register of that call, unless it holds an object that has been removed.
    pub(crate) fn register(&self, depth: usize, reg: Reg) -> Option<Value> {
        let (StateLayout::Lua { closure, varargs, registers, .. }, locations) = self.state_at(depth) else {
            unreachable!("only a Lua call has registers");
        };
        let mut start = word_count(*closure) + varargs.values.iter().copied().map(word_count).sum::<usize>();
        for &(live, encoding) in registers {
            if live == reg {
                return self.existing_value(encoding, &locations[start..]);
            }
            start += word_count(encoding);
        }
        Some(Value::NIL)
    }

    /// Adds the objects that it holds to `roots`, and returns how many calls it has. It declines if escape
    /// analysis has removed any objects, for those have to be [built](Stopped::copy) to be read.
    pub(crate) fn list_roots(&self, roots: &mut Vec<Value>) -> Option<usize> {
        if !self.layout.objects().is_empty() {
            return None;
        }
        for frame in self.layout.frames() {
            let mut words = frame.values.iter().map(|&location| self.read(location));
            let mut next = || words.next().expect("a state has the values that its layout lists");
            self.unit.tables.states[frame.site as usize].for_each_encoding(|encoding| {
                roots.extend(Some(decode(encoding, &mut next)).filter(|value| value.is_reference()));
            });
        }
        Some(self.call_count())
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
            &StateLayout::Protected { function, handler, .. } => {
                saved.push_pcall(
                    decode(function, &mut next),
                    handler.map(|handler| decode(handler, &mut next)),
                );
            }
            &StateLayout::Resume { function, thread, is_wrapped } => {
                saved.push_resume(decode(function, &mut next), decode(thread, &mut next), is_wrapped);
            }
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
                StateLayout::Protected { .. } | StateLayout::Resume { .. } => {
                    self.push_call(depth, frame, saved)
                }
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
        self.frames_from_resume().map_or(resume, Resume::InCoroutine)
    }
}

/// How many words [`decode`] takes.
fn word_count(encoding: Encoding) -> usize {
    match encoding {
        Encoding::Constant(_) => 0,
        Encoding::Typed(_) => 1,
        Encoding::Tagged => 2,
        Encoding::Number => 3,
    }
}

#[inline]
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
