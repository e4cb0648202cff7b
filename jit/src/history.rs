//! What the JIT remembers about each function between compilations.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use hashbrown::HashMap;
use moontide_bytecode::{Instr, RegSet, VariableId, upvalue_variables};
use moontide_heap::profile::ValueCount;
use moontide_heap::{Proto, TagSet, Value};
use moontide_ir::LoopPolicy;

use crate::lift::Structure;
use crate::payoff::Payoff;
use crate::reason::Reason;
use crate::unit::Unit;

/// Whether an entry point is being compiled, or may be.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Status {
    #[default]
    Idle,
    Compiling,
    /// It is never compiled again.
    Refused,
}

/// An entry point's progress from its first code to its [final](crate::lift::Stage::Final) code.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum TierUp {
    #[default]
    NotYet,
    /// The first code has run long enough, and the next compilation should start as soon as it can.
    Due,
    Done,
}

/// One way into a function's compiled code: its start, or the head of a loop. The latter is an *OSR entry*,
/// where on-stack replacement takes over a running interpreter frame.
#[derive(Default)]
pub(crate) struct EntryPoint {
    /// A measure of the time spent interpreting from here.
    pub heat: Cell<u32>,
    /// What compiling would cost and gain, and the heat at which that is next estimated.
    pub payoff: Cell<Payoff>,
    pub estimate_due: Cell<u32>,
    /// For a loop: the iterations from one report to the next.
    pub interval: Cell<u16>,
    /// How many compilations have been started.
    pub attempts: Cell<u32>,
    /// For a loop: the highest estimate of its trips. Once it has code, the interpreter counts its entries but
    /// not its iterations.
    pub trips: Cell<u32>,
    pub status: Cell<Status>,
    /// Code that is not final counts this down as it runs, and asks to tier up at zero.
    pub work_left: Cell<i64>,
    /// How much it will then have counted in all.
    pub work_counted: Cell<i64>,
    /// For a loop: the registers that it has been entered with another type in than its code expected.
    pub varying_registers: RefCell<RegSet>,
    pub tier_up: Cell<TierUp>,
    pub unit: RefCell<Option<Rc<Unit>>>,
}

impl EntryPoint {
    pub(crate) fn is(&self, status: Status) -> bool {
        self.status.get() == status
    }

    /// The code, unless it has been invalidated.
    pub(crate) fn code(&self) -> Option<usize> {
        self.unit.borrow().as_ref().filter(|unit| unit.assumptions.hold()).and_then(|unit| unit.entry())
    }
}

/// The wrong guesses made about one instruction.
#[derive(Clone, Copy, Default)]
pub(crate) struct Mistakes {
    reasons: u32,
    /// How many compilations in a row were wrong here, each knowing of the one before.
    pub strikes: u8,
    /// For a back edge: how often a check hoisted out of its loop was wrong, counted likewise.
    pub hoistings: u8,
}

impl Mistakes {
    pub(crate) fn has(self, reason: Reason) -> bool {
        self.reasons >> reason as u32 & 1 != 0
    }

    pub(crate) fn loop_policy(self) -> LoopPolicy {
        [LoopPolicy::Predicate, LoopPolicy::Version]
            .get(usize::from(self.hoistings))
            .copied()
            .unwrap_or(LoopPolicy::Plain)
    }
}

/// The yields that have happened while one call was waiting.
#[derive(Default)]
pub(crate) struct Yields {
    /// Each yield adds [`Yields::CALLS_PER_YIELD`], and each call by compiled code takes one away.
    pub credit: Cell<i64>,
    /// The way back into compiled code after the call.
    pub reentry: EntryPoint,
}

impl Yields {
    /// Saving a native frame for a yield costs about as much as parking for this many calls.
    const CALLS_PER_YIELD: i64 = 6;

    /// Whether code had better park before the call, which is at `pc`.
    pub(crate) fn are_frequent(&self, proto: Proto, pc: usize) -> bool {
        self.credit.get() > proto.call_site(pc).calls().into()
    }
}

#[derive(Default)]
pub(crate) struct History {
    pub start: EntryPoint,
    loops: OnceCell<Box<[EntryPoint]>>,
    structure: OnceCell<Structure>,
    upvalue_variables: OnceCell<Box<[VariableId]>>,
    /// Calls so far, up to the last time that the countdown ran out; and what it was then set to.
    pub calls: Cell<u32>,
    pub countdown: Cell<u32>,
    pub is_aged: Cell<bool>,
    /// Whether some of it has been left to the interpreter because that is quicker.
    pub is_quicker_interpreted: Cell<bool>,
    /// Whether `debug` has asked for a closure of it that compiled code had not allocated.
    pub is_inspected: Cell<bool>,
    /// How often its arrays have been [narrowed](crate::narrowing), and how many elements may be looked at for that.
    pub narrowings: Cell<u8>,
    pub scan_credit: Cell<usize>,
    /// By call site. Absent until a yield has crossed any.
    yields: OnceCell<Box<[OnceCell<Box<Yields>>]>>,
    /// Samples of the parameters' tags and of the number of varargs.
    pub params: RefCell<Vec<TagSet>>,
    pub varargs: Cell<ValueCount>,
    mistakes: RefCell<HashMap<u32, Mistakes>>,
}

impl History {
    /// Valid for as long as `proto` is.
    pub(crate) fn of<'a>(proto: Proto) -> &'a History {
        let state = proto.get_ref().tier_state.get_or_init(|| Box::new(History::default()));
        state.downcast_ref().expect("a VM has one tier")
    }

    pub(crate) fn structure(&self, proto: Proto) -> &Structure {
        self.structure.get_or_init(|| Structure::new(proto.function()))
    }

    pub(crate) fn upvalue_variables(&self, proto: Proto) -> &[VariableId] {
        self.upvalue_variables.get_or_init(|| upvalue_variables(&proto.chunk, proto.index))
    }

    /// The OSR entry of the loop with this index, or the function's start.
    pub(crate) fn entry_point(&self, proto: Proto, index: Option<usize>) -> &EntryPoint {
        let new = || self.structure(proto).loops.iter().map(|_| EntryPoint::default()).collect();
        index.map_or(&self.start, |index| &self.loops.get_or_init(new)[index])
    }

    pub(crate) fn has_yielded(&self) -> bool {
        self.yields.get().is_some()
    }

    /// The yields of the instruction at `pc`, if it is a call that has had any.
    pub(crate) fn yields_at(&self, proto: Proto, pc: usize) -> Option<&Yields> {
        self.yields.get()?[call_site_index(proto, pc)?].get().map(Box::as_ref)
    }

    pub(crate) fn yields_of_call(&self, proto: Proto, pc: usize) -> &Yields {
        let sites = self.yields.get_or_init(|| proto.call_sites.iter().map(|_| OnceCell::new()).collect());
        sites[call_site_index(proto, pc).expect("the instruction is a call")].get_or_init(Box::default)
    }

    /// Counts yields while the instruction at `pc` waits, unless it waits for a metamethod.
    pub(crate) fn add_yields(&self, proto: Proto, pc: usize, count: u32) -> Option<&Yields> {
        let yields = call_site_index(proto, pc).map(|_| self.yields_of_call(proto, pc))?;
        yields.credit.set(yields.credit.get() + Yields::CALLS_PER_YIELD * i64::from(count));
        Some(yields)
    }

    pub(crate) fn see_arguments(&self, params: &[Value], varargs: usize) {
        let mut seen = self.params.borrow_mut();
        seen.resize(params.len(), TagSet::EMPTY);
        seen.iter_mut().zip(params).for_each(|(seen, param)| *seen = seen.with(param.tag()));
        self.varargs.set(self.varargs.get().with(varargs));
    }

    pub(crate) fn mistakes(&self, pc: usize) -> Mistakes {
        self.mistakes.borrow().get(&(pc as u32)).copied().unwrap_or_default()
    }

    /// Records a wrong guess by code that was compiled when the instruction's record was `known`.
    pub(crate) fn add_mistake(&self, pc: usize, reason: Reason, known: Mistakes) {
        let mut mistakes = self.mistakes.borrow_mut();
        let mistakes = mistakes.entry(pc as u32).or_default();
        mistakes.reasons |= 1 << reason as u32;
        if reason == Reason::Hoisted {
            mistakes.hoistings = mistakes.hoistings.max(known.hoistings.saturating_add(1));
        } else {
            mistakes.strikes = mistakes.strikes.max(known.strikes.saturating_add(1));
        }
    }
}

fn call_site_index(proto: Proto, pc: usize) -> Option<usize> {
    let op = &proto.code[pc];
    matches!(op.instr, Instr::Call { .. } | Instr::TailCall { .. } | Instr::ForInCall { .. })
        .then(|| op.feedback.site())
}
