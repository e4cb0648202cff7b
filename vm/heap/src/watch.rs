//! Watchpoints: facts that caches and compiled code rely on until a write makes them false.

use std::cell::Cell;
use std::rc::{Rc, Weak};

use hashbrown::HashMap;

use crate::Heap;
use crate::memory::Header;
use crate::names::Event;
use crate::object::{Proto, Str, VarCell};
use crate::table::Table;
use crate::value::Value;

/// A fact that can be relied on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Watch {
    /// A cell keeps its value.
    Cell(VarCell),
    /// A field of a singleton table keeps its value, which may be nil.
    Field(Table, Str),
    /// A singleton table's entries stay where they are.
    Entries(Table),
    /// A singleton table keeps its metatable.
    Metatable(Table),
    /// No metatable of the form `{__index = table}` is changed.
    Delegate(Table),
    /// All closures of a prototype share the cell of one upvalue.
    Capture(Proto, u8),
    /// Each closure of a prototype keeps the cells that it has.
    Upvalues(Proto),
    /// No table has the key that names this event.
    Unused(Event),
    /// Nothing happens that is too rare to deserve a watchpoint of its own, such as a new
    /// metatable for strings. All compiled code relies on this.
    Everything,
}

impl Watch {
    /// The object that the fact is about.
    pub fn subject(self) -> Value {
        match self {
            Watch::Cell(cell) => cell.into(),
            Watch::Field(table, _)
            | Watch::Entries(table)
            | Watch::Metatable(table)
            | Watch::Delegate(table) => table.into(),
            Watch::Capture(proto, _) | Watch::Upvalues(proto) => proto.into(),
            Watch::Unused(_) | Watch::Everything => Value::NIL,
        }
    }
}

/// How often a cell or a field has changed, and whether anything relies on its value.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Stability(pub u8);

impl Stability {
    pub const WATCHED: u8 = 0x80;
    /// A variable may be set, and then replaced once, and still count as a constant.
    pub const MUTABLE: Stability = Stability(3);

    #[inline(always)]
    pub fn initial(value: Value) -> Stability {
        Stability(u8::from(!value.is_nil()))
    }

    /// A mutable variable is never watched, so writing it needs no check.
    #[inline(always)]
    pub(crate) fn is_mutable(self) -> bool {
        self == Stability::MUTABLE
    }

    #[inline(always)]
    pub(crate) fn is_watched(self) -> bool {
        self.0 & Stability::WATCHED != 0
    }

    /// Starts to watch the variable, unless it is mutable.
    pub fn watch(stability: &Cell<Stability>) -> bool {
        let is_constant = !stability.get().is_mutable();
        if is_constant {
            stability.set(Stability(stability.get().0 | Stability::WATCHED));
        }
        is_constant
    }
}

/// The standing of one piece of compiled code: whether all that it relies on still holds.
pub struct Assumptions {
    /// The function whose entry this code is, or will be.
    pub function: Cell<Option<Proto>>,
    broken_by: Cell<Option<Watch>>,
}

impl Assumptions {
    #[inline]
    pub fn hold(&self) -> bool {
        self.broken_by.get().is_none()
    }

    /// The first fact that stopped being true. Its objects may be gone after the next collection.
    pub fn broken_by(&self) -> Option<Watch> {
        self.broken_by.get()
    }
}

#[derive(Default)]
pub(crate) struct Watchers(HashMap<Watch, Vec<Weak<Assumptions>>>);

impl Watchers {
    /// Forgets dead objects, and code that is gone.
    pub(crate) fn retain(&mut self, is_live: impl Fn(Value) -> bool) {
        self.0.retain(|watch, dependents| {
            dependents
                .retain(|assumptions| assumptions.upgrade().is_some_and(|assumptions| assumptions.hold()));
            !dependents.is_empty() && is_live(watch.subject())
        });
    }
}

impl Heap {
    /// An empty set of assumptions.
    pub fn new_assumptions(&mut self) -> Rc<Assumptions> {
        let assumptions = Rc::new(Assumptions { function: Cell::new(None), broken_by: Cell::new(None) });
        self.assume(&assumptions, Watch::Everything);
        assumptions
    }

    /// Has `assumptions` break when `watch` fires.
    pub fn assume(&mut self, assumptions: &Rc<Assumptions>, watch: Watch) {
        self.memory.promote(watch.subject());
        let dependents = self.watchers.0.entry(watch).or_default();
        if dependents.last().is_none_or(|last| last.as_ptr() != Rc::as_ptr(assumptions)) {
            dependents.push(Rc::downgrade(assumptions));
        }
    }

    /// The value of `cell`, if it can be relied on.
    pub fn assume_cell(&mut self, assumptions: &Rc<Assumptions>, cell: VarCell) -> Option<Value> {
        Stability::watch(&cell.stability).then(|| {
            self.assume(assumptions, Watch::Cell(cell));
            cell.get()
        })
    }

    /// Whether no table has ever had the key for `event`.
    #[inline(always)]
    pub(crate) fn is_unused(&self, event: Event) -> bool {
        Value::from(self.names[event]).header().is_some_and(|name| name.has(Header::UNUSED_EVENT))
    }

    /// [`Heap::is_unused`], which `assumptions` then rely on.
    pub fn assume_unused(&mut self, assumptions: &Rc<Assumptions>, event: Event) -> bool {
        let is_unused = self.is_unused(event);
        if is_unused {
            self.assume(assumptions, Watch::Unused(event));
        }
        is_unused
    }

    /// Called when a table may be about to have a value under `key`.
    #[inline(always)]
    pub(crate) fn note_key(&mut self, key: Value) {
        if let Some(header) = key.header().filter(|header| header.has(Header::UNUSED_EVENT)) {
            header.clear(Header::UNUSED_EVENT);
            let event = Event::ALL.iter().find(|&&event| key.as_str() == Some(self.names[event]));
            event.into_iter().for_each(|&event| self.fire(Watch::Unused(event)));
        }
    }

    /// Lets compiled code write `cell` without telling anyone.
    pub fn make_cell_mutable(&mut self, cell: VarCell) {
        self.make_mutable(&cell.stability, Watch::Cell(cell));
    }

    pub(crate) fn make_mutable(&mut self, stability: &Cell<Stability>, watch: Watch) {
        if stability.replace(Stability::MUTABLE).is_watched() {
            self.fire(watch);
        }
    }

    /// Counts a change to a variable that is not yet mutable.
    #[inline(always)]
    pub(crate) fn note_change(&mut self, stability: &Cell<Stability>, watch: Watch) {
        let before = stability.get();
        // Compiled code does not count its writes, so a value that proved wrong once is not trusted again.
        let was_trusted = before.0 > Stability::WATCHED;
        stability.set(if was_trusted {
            Stability::MUTABLE
        } else {
            Stability((before.0 & !Stability::WATCHED) + 1)
        });
        if before.is_watched() {
            self.fire(watch);
        }
    }

    /// Declares that `watch` no longer holds.
    #[cold]
    pub fn fire(&mut self, watch: Watch) {
        if !matches!(watch, Watch::Cell(_) | Watch::Capture(..) | Watch::Upvalues(_)) {
            self.lookups.expire();
        }
        for assumptions in self.watchers.0.remove(&watch).iter().flatten().filter_map(Weak::upgrade) {
            self.break_assumptions(&assumptions, watch);
        }
    }

    /// Stops the code from being entered, and has any activation of it leave when control returns there.
    pub fn break_assumptions(&mut self, assumptions: &Assumptions, watch: Watch) {
        if assumptions.hold() {
            assumptions.broken_by.set(Some(watch));
            if let Some(proto) = assumptions.function.get() {
                self.remove_code(proto);
            }
            self.signals.raise(crate::Signal::Tier);
            // A sampler is shown the very next instruction, and so can tell which one made the change.
            self.signals.raise(crate::Signal::Sample);
            self.leave_compiled_code();
        }
    }
}
