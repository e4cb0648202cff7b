//! One compilation, and all that is needed to leave its code again.

use std::cell::{Cell, OnceCell};
use std::ops::Range;
use std::rc::Rc;

use moontide_bytecode::Reg;
use moontide_heap::table::ShapeId;
use moontide_heap::watch::Assumptions;
use moontide_heap::{Proto, Tag, Value};
use moontide_vm::tier::Suspension;

use crate::backend::{Code, SiteTable};
use crate::explain::Expectations;
use crate::history::{EntryPoint, History, Mistakes};
use crate::log::{FunctionName, Position, Subject};
use crate::reason::Reason;

/// Where a compilation starts.
#[derive(Clone, Copy)]
pub(crate) struct Root {
    pub proto: Proto,
    pub entry: Entry,
}

/// A way into a function. All but its start take over a running interpreter frame.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Entry {
    Start,
    /// The loop with this index. Its code covers only that loop.
    Loop(usize),
    /// Just after the call at this instruction, which has yielded.
    AfterCall(usize),
}

impl Root {
    pub(crate) fn entry_point<'a>(self) -> &'a EntryPoint {
        let history = History::of(self.proto);
        match self.entry {
            Entry::AfterCall(pc) => &history.yields_of_call(self.proto, pc).reentry,
            _ => history.entry_point(self.proto, self.loop_index()),
        }
    }

    pub(crate) fn loop_index(self) -> Option<usize> {
        if let Entry::Loop(index) = self.entry { Some(index) } else { None }
    }

    /// The instructions that its code covers.
    pub(crate) fn instructions(self) -> Range<usize> {
        let loops = || &History::of(self.proto).structure(self.proto).loops;
        self.loop_index().map_or(0..self.proto.code.len(), |index| loops()[index].instructions())
    }

    pub(crate) fn subject(self) -> Subject {
        let loops = &History::of(self.proto).structure(self.proto).loops;
        // A back edge carries the line of its loop's first or last token, which reads better than the body's.
        let pc = match self.entry {
            Entry::Start => 0,
            Entry::Loop(index) if loops[index].is_counted => loops[index].end,
            Entry::Loop(index) => loops[index].header,
            Entry::AfterCall(pc) => pc,
        };
        Subject {
            position: Position::new(self.proto, pc),
            function: FunctionName::new(self.proto),
            is_loop: self.loop_index().is_some(),
            is_after_yield: matches!(self.entry, Entry::AfterCall(_)),
        }
    }
}

/// How a Lua value is spread over the values of a frame state.
#[derive(Clone, Copy)]
pub(crate) enum Encoding {
    /// It takes none.
    Constant(Value),
    /// Its payload.
    Typed(Tag),
    /// Its tag, then its payload.
    Tagged,
    /// Its tag, then its payload if that is `Int`, then its payload if that is `Float`.
    Number,
}

/// A list of values, the last of which may be an array that stands for any number more.
#[derive(Clone, Default)]
pub(crate) struct ListLayout {
    pub values: Vec<Encoding>,
    pub ends_in_pack: bool,
}

/// What the values of a frame state mean. Its `site` is an index into [`Tables::states`].
#[derive(Clone)]
pub(crate) enum StateLayout {
    /// The closure, the varargs, the registers, then any open values and the register they start at.
    Lua {
        proto: Proto,
        closure: Encoding,
        /// The instruction to go on at. In a call, the one after it.
        pc: usize,
        /// Unless it is inlined, a frame is also a tail call if its record says so.
        is_tail_call: bool,
        /// Whether `pc` starts a function or an iteration, where signals can be dealt with.
        is_safepoint: bool,
        /// The instructions that an exit to this state must add to the count for hooks.
        uncounted: i32,
        varargs: ListLayout,
        registers: Vec<(Reg, Encoding)>,
        open: Option<(usize, ListLayout)>,
    },
    /// A `pcall` or an `xpcall` whose function is running. It has a landing pad, or else an exit to
    /// blame when an error finds none.
    Protected { function: Encoding, handler: Option<Encoding>, exit: Option<u32> },
    /// A function that resumes a coroutine. The states inside this one are that coroutine's.
    Resume { function: Encoding, thread: Encoding, is_wrapped: bool },
    /// The two words that the parent state's call has just returned.
    Results,
    /// The closure and the four words of arguments that the code was called with.
    Arguments,
}

impl StateLayout {
    /// Visits the values of a call, in the order of their words.
    #[inline]
    pub(crate) fn for_each_encoding(&self, mut visit: impl FnMut(Encoding)) {
        match self {
            StateLayout::Lua { closure, varargs, registers, open, .. } => {
                visit(*closure);
                varargs.values.iter().copied().for_each(&mut visit);
                registers.iter().for_each(|&(_, encoding)| visit(encoding));
                open.iter().flat_map(|(_, list)| &list.values).copied().for_each(visit);
            }
            &StateLayout::Protected { function, handler, .. } => {
                std::iter::once(function).chain(handler).for_each(visit)
            }
            &StateLayout::Resume { function, thread, .. } => [function, thread].into_iter().for_each(visit),
            StateLayout::Results | StateLayout::Arguments => unreachable!("these states are no calls"),
        }
    }
}

/// An instruction, in the function that was compiled or in one that was inlined.
#[derive(Clone, Copy)]
pub(crate) struct Source {
    pub proto: Proto,
    pub pc: usize,
    /// The source of the call that it was inlined at.
    pub caller: Option<u32>,
}

/// A way out of the code. A guard's `reason`, and a loop's id, is an index into [`Tables::exits`].
pub(crate) struct Exit {
    pub reason: Reason,
    /// An index into [`Tables::sources`].
    pub source: u32,
    /// The instruction's record when the code was compiled.
    pub known: Mistakes,
    /// For an exit from the entry of a loop, the guess that it checks.
    pub entry_guess: Option<EntryGuess>,
    /// Where the log counts this exit, once it has been taken.
    pub logged_at: Cell<Option<usize>>,
}

/// What the code of a loop takes for granted of a register when it is entered.
#[derive(Clone, Copy)]
pub(crate) enum EntryGuess {
    /// It holds a value of this type.
    Type(Reg, Tag),
    /// It holds the very object that it held when the loop was compiled.
    Identity(Reg),
}

/// A call that the code expects a yield from.
pub(crate) struct YieldingCall {
    pub proto: Proto,
    pub pc: usize,
    /// Whether such yields were rare, so that the code only counts the call, and does not park for it.
    pub is_counted: bool,
}

/// What the numbers in a lifted graph stand for, and what it refers to.
#[derive(Default)]
pub(crate) struct Tables {
    pub states: Vec<StateLayout>,
    pub exits: Vec<Exit>,
    /// Indexed by a node's origin.
    pub sources: Vec<Source>,
    /// The objects and shapes in the code. It holds them weakly, and dies with any of them.
    pub objects: Vec<Value>,
    pub shapes: Vec<ShapeId>,
    /// What the code passes to helpers by address.
    pub suspensions: Vec<Rc<[Suspension]>>,
    pub yielding_calls: Vec<YieldingCall>,
    /// The instruction that it starts at.
    pub first_pc: usize,
}

/// The stages of a unit's life.
///
/// ```text
/// Compiling ─▶ Active ─▶ Retired
///     │          │          │
///     ▼          ▼          │
/// Abandoned   Orphaned ◀────┘
/// ```
///
/// A unit without code is freed when its compilation ends. A retired or orphaned one is freed by the
/// first major collection that finds no activation of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Life {
    Compiling,
    /// One of its objects was freed while it was being compiled, so its code will be thrown away.
    Abandoned,
    /// It is the code of its entry point. Its assumptions may have broken without that being noticed yet.
    Active,
    /// It has been replaced or invalidated, but may still have activations.
    Retired,
    /// One of its objects has been freed, and its code may still have activations.
    Orphaned,
}

/// A function or loop, from the start of its compilation until its code is freed.
pub(crate) struct Unit {
    /// Counts from 1, in the order in which compilations were started.
    pub number: u32,
    pub root: Root,
    pub subject: Subject,
    pub assumptions: Rc<Assumptions>,
    pub tables: Tables,
    /// Empty unless events are logged.
    pub expectations: Expectations,
    /// For the profiler: offsets into the code in ascending order, and the origin from each on.
    pub origins: OnceCell<Vec<(u32, u32)>>,
    /// Set when the back end is done.
    machine: OnceCell<(Code, SiteTable)>,
    /// Wrong guesses since the last recompilation was started.
    pub mistakes: Cell<u32>,
    life: Cell<Life>,
    /// Activations that have left the code, but whose native frame is still waiting for the interpreter.
    pub exiting: Cell<u32>,
    /// Whether an activation has been seen since the last collection.
    pub was_seen: Cell<bool>,
}

impl Unit {
    pub(crate) fn new(number: u32, root: Root, assumptions: Rc<Assumptions>, tables: Tables) -> Unit {
        Unit {
            number,
            root,
            subject: root.subject(),
            assumptions,
            tables,
            expectations: Expectations::default(),
            origins: OnceCell::new(),
            machine: OnceCell::new(),
            mistakes: Cell::new(0),
            life: Cell::new(Life::Compiling),
            exiting: Cell::new(0),
            was_seen: Cell::new(false),
        }
    }

    pub(crate) fn life(&self) -> Life {
        self.life.get()
    }

    /// Whether all its objects are alive. Otherwise nothing in `root` or `tables` may be used.
    pub(crate) fn is_intact(&self) -> bool {
        !matches!(self.life(), Life::Abandoned | Life::Orphaned)
    }

    pub(crate) fn activate(&self, code: Code, sites: SiteTable) {
        assert!(self.life.replace(Life::Active) == Life::Compiling, "a unit gets code once");
        self.machine.get_or_init(|| (code, sites));
    }

    /// Takes it out of use, if it was in use.
    pub(crate) fn retire(&self) {
        if self.life() == Life::Active {
            self.life.set(Life::Retired);
        }
    }

    /// One of its objects is about to be freed.
    pub(crate) fn lose_object(&self) {
        self.life.set(match self.life() {
            Life::Compiling | Life::Abandoned => Life::Abandoned,
            Life::Active | Life::Retired | Life::Orphaned => Life::Orphaned,
        });
    }

    /// The sites of its code, once it has any.
    pub(crate) fn sites(&self) -> Option<&SiteTable> {
        self.machine.get().map(|(_, sites)| sites)
    }

    pub(crate) fn contains(&self, address: usize) -> bool {
        self.machine.get().is_some_and(|(code, _)| code.range().contains(&address))
    }

    /// About how much memory it takes once it has code: the pages of that, and the tables for leaving it.
    pub(crate) fn installed_bytes(&self) -> usize {
        /// A partly used page, and the module that owns it.
        const PER_UNIT: usize = 8 << 10;
        /// The lifter's and the back end's lists of a state's values.
        const PER_STATE: usize = 400;
        let Tables { states, exits, sources, .. } = &self.tables;
        let tables = states.len() * PER_STATE + size_of_val(&exits[..]) + size_of_val(&sources[..]);
        self.machine.get().map_or(0, |(code, _)| PER_UNIT + code.range().len() + tables)
    }

    /// The name of its code for `perf`.
    pub(crate) fn symbol(&self) -> String {
        format!("{} #{}", self.subject, self.number)
    }

    pub(crate) fn entry(&self) -> Option<usize> {
        self.machine.get().map(|(code, _)| code.entry())
    }
}
