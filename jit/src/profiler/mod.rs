//! A sampling profiler for both tiers.
//!
//! A tick notes the machine instruction that it interrupted, and the VM shows its stack at its next
//! opportunity. If that instruction is compiled code, its origin gives the exact line and the
//! functions inlined around it, and the stack supplies their callers. Each sample weighs the
//! processor time since the one before, so waiting counts for nothing.

mod host_names;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashMap;
use moontide_bytecode::Chunk;
use moontide_heap::{Proto, Signal, Signals, Value};
use moontide_platform::clock::thread_time;
use moontide_platform::ticker::Ticker;
use moontide_vm::tier::{FrameView, Machine, Sampler};

use crate::explain::find_culprit;
use crate::jit::{Jit, record_of};
use crate::log::{FunctionName, text};
use crate::unit::Unit;

/// A profile tells apart this many functions and stacks. Further functions count as one without a
/// name, and the time of further stacks goes to the empty one.
const MAX_FUNCTIONS: usize = 100_000;
const MAX_STACKS: usize = 200_000;
/// The most functions whose names are cached. Each keeps its chunk in memory.
const MAX_KNOWN: usize = 4096;

/// What the VM's thread was doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Activity {
    /// Running bytecode.
    Interpreter,
    /// Running machine code, or an operation such as `..` on its behalf.
    Compiled,
    /// Running a function of the library or of the host.
    Library,
    /// Collecting garbage.
    Collector,
    /// Compiling. Work on other threads is not counted.
    Compiler,
}

/// A function in a profile.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Callee {
    /// One written in Lua.
    Lua(FunctionName),
    /// One of the library or the host, with its name in a loaded module, or else the name that its
    /// caller has for it.
    Host(Option<String>),
}

/// An active call in a profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallSite {
    /// An index into [`Profile::functions`].
    pub function: usize,
    /// Zero if it has none.
    pub line: u32,
}

/// Where the time of a run went.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    /// How many samples were taken.
    pub samples: u64,
    /// The functions that were seen.
    pub functions: Vec<Callee>,
    /// Processor time by stack, outermost call first, and by activity. Inlined calls are included.
    pub stacks: std::collections::BTreeMap<(Vec<CallSite>, Activity), Duration>,
    /// By the number of a compilation, the processor time in its code and in the library functions that it called.
    pub compilations: std::collections::BTreeMap<u32, Duration>,
}

pub(crate) struct Profiler {
    ticker: Ticker,
    last_time: Cell<Duration>,
    /// Whether the pending tick came while this thread was compiling.
    pub was_compiling: Cell<bool>,
    recording: RefCell<Recording>,
}

#[derive(Default)]
struct Recording {
    profile: Profile,
    numbers: HashMap<Callee, usize>,
    /// Saves looking for a function's name again. Holding the chunk keeps its address unique.
    known: HashMap<(*const Chunk, u32), (Rc<Chunk>, usize)>,
}

/// The calls of a sample, newest first, each with the native frame's code if it has any.
type Calls = Vec<(CallSite, Option<u32>)>;

impl Profiler {
    pub(crate) fn start(signals: Arc<Signals>) -> std::io::Result<Profiler> {
        Ok(Profiler {
            ticker: Ticker::start(signals)?,
            last_time: Cell::new(thread_time()),
            was_compiling: Cell::new(false),
            recording: RefCell::default(),
        })
    }

    pub(crate) fn profile(&self) -> Profile {
        self.recording.borrow().profile.clone()
    }
}

impl Recording {
    fn number(&mut self, callee: Callee) -> usize {
        let has_room = self.numbers.len() < MAX_FUNCTIONS || self.numbers.contains_key(&callee);
        let callee = if has_room { callee } else { Callee::Host(None) };
        *self.numbers.entry(callee).or_insert_with_key(|callee| {
            self.profile.functions.push(callee.clone());
            self.profile.functions.len() - 1
        })
    }

    fn lua_call(&mut self, proto: Proto, pc: usize) -> CallSite {
        let key = (Rc::as_ptr(&proto.chunk), proto.index);
        let function = self.known.get(&key).map(|known| known.1).unwrap_or_else(|| {
            let number = self.number(Callee::Lua(FunctionName::new(proto)));
            if self.known.len() == MAX_KNOWN {
                self.known.clear();
            }
            self.known.insert(key, (Rc::clone(&proto.chunk), number));
            number
        });
        CallSite { function, line: proto.line(pc).unwrap_or(0) }
    }

    fn add_sample(&mut self, stack: Vec<CallSite>, activity: Activity, weight: Duration) {
        let (stacks, key) = (&mut self.profile.stacks, (stack, activity));
        let has_room = stacks.len() < MAX_STACKS || stacks.contains_key(&key);
        *stacks.entry(if has_room { key } else { (Vec::new(), activity) }).or_default() += weight;
        self.profile.samples += 1;
    }

    fn add_compiled_time(&mut self, number: u32, weight: Duration) {
        let times = &mut self.profile.compilations;
        if times.len() < MAX_FUNCTIONS || times.contains_key(&number) {
            *times.entry(number).or_default() += weight;
        }
    }

    fn host_call(&mut self, vm: &mut Machine, host: Value, caller: Option<&FrameView>) -> CallSite {
        let at_call_site = || caller?.position.and_then(|(proto, pc)| host_names::name_at_call(proto, pc));
        let name = vm.library_name(host).map(|name| text(&name)).or_else(at_call_site);
        CallSite { function: self.number(Callee::Host(name)), line: 0 }
    }

    /// Adds the instruction at `origin`, and the calls that it was inlined at.
    fn add_inlined(&mut self, calls: &mut Calls, unit: &Unit, origin: u32) {
        let mut next = Some(origin).filter(|_| unit.is_intact());
        while let Some(source) = next.map(|origin| unit.tables.sources[origin as usize]) {
            calls.push((self.lua_call(source.proto, source.pc), Some(unit.number)));
            next = source.caller;
        }
    }
}

impl Jit {
    /// The code and the origin of the machine instruction at `address`.
    fn locate(&self, address: usize) -> Option<(Rc<Unit>, u32)> {
        let unit = self.units.borrow().iter().flatten().find(|unit| unit.contains(address)).cloned()?;
        let (offset, origins) = ((address - unit.entry()?) as u32, unit.origins.get()?);
        let index = origins.partition_point(|&(start, _)| start <= offset).saturating_sub(1);
        let origin = origins.get(index)?.1;
        Some((unit, origin))
    }
}

impl Sampler for Jit {
    fn sample(&self, vm: &mut Machine, frames: &[FrameView], was_collecting: bool) {
        if vm.signals().is_raised(Signal::Tier) {
            self.retire_all_broken(|watch| find_culprit(watch, frames));
        }
        let Some(profiler) = &self.profiler else { return };
        let weight = thread_time().saturating_sub(profiler.last_time.get());
        let recording = &mut *profiler.recording.borrow_mut();
        // `ends` is where the calls of each native frame end.
        let (mut calls, mut ends) = (Calls::new(), Vec::new());
        for (index, frame) in frames.iter().enumerate() {
            let call = match frame.position {
                Some((proto, pc)) => recording.lua_call(proto, pc),
                None => recording.host_call(vm, frame.function.into(), frames.get(index + 1)),
            };
            calls.push((call, frame.record().map(|record| self.unit(record_of(record).owner()).number)));
            if frame.record().is_some()
                && frames.get(index + 1).is_none_or(|caller| caller.record() != frame.record())
            {
                ends.push(calls.len());
            }
        }
        let mut activity = match frames.first() {
            _ if profiler.was_compiling.take() => Activity::Compiler,
            _ if was_collecting => Activity::Collector,
            Some(frame) if frame.record().is_some() => Activity::Compiled,
            Some(frame) if frame.position.is_some() => Activity::Interpreter,
            _ => Activity::Library,
        };
        if let Some((unit, origin)) = self.locate(profiler.ticker.take_interrupted_address()) {
            // The code has moved on since the tick. If it is still on the stack, that frame and all
            // newer ones give way. If it has returned, a library function that was called next does.
            let own_end = ends.iter().copied().find(|&end| end > 0 && calls[end - 1].1 == Some(unit.number));
            let stale = own_end.unwrap_or(usize::from(activity == Activity::Library && !calls.is_empty()));
            let callers = calls.split_off(stale);
            calls.clear();
            recording.add_inlined(&mut calls, &unit, origin);
            calls.extend(callers);
            activity = Activity::Compiled;
        }
        // The host's own function, from which it runs the script, says nothing.
        let functions = &recording.profile.functions;
        let is_wrapped = calls.len() > 1;
        calls.pop_if(|(call, _)| is_wrapped && functions[call.function] == Callee::Host(None));
        let newest_in_lua = calls.iter().find(|(call, _)| matches!(functions[call.function], Callee::Lua(_)));
        if let (Some(&(_, Some(number))), Activity::Compiled | Activity::Library) = (newest_in_lua, activity)
        {
            recording.add_compiled_time(number, weight);
        }
        let stack = calls.iter().rev().map(|&(call, _)| call).collect();
        recording.add_sample(stack, activity, weight);
        // Taking the sample is not the script's time.
        profiler.last_time.set(thread_time());
    }
}
