//! Coroutines as objects. The interpreter switches between them.

use std::any::Any;
use std::cell::{Cell, OnceCell, RefCell, UnsafeCell};

use crate::memory::{Gc, Header, Memory};
use crate::object::Stack;
use crate::value::Value;
use crate::{Field, Heap, field};

/// What `coroutine.status` reports, but for "running" and "normal", which are both `Active`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// Not started. Its function is on top of its stack.
    Fresh,
    Yielded,
    Active,
    Finished,
    /// Ended by the error on top of its stack. Its frames remain, for tracebacks.
    Failed,
}

impl Status {
    /// This status, once the host has left so many values on the stack. A coroutine without calls
    /// can be started if it has any.
    #[inline]
    pub fn with_values(self, count: usize) -> Status {
        match self {
            Status::Fresh | Status::Finished if count == 0 => Status::Finished,
            Status::Finished => Status::Fresh,
            status => status,
        }
    }
}

/// The events that a hook asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HookMask {
    pub calls: bool,
    pub returns: bool,
    pub lines: bool,
    /// Call it after each this many instructions, unless zero.
    pub count: u32,
}

#[derive(Clone, Copy)]
pub struct Hook {
    pub function: Value,
    pub mask: HookMask,
}

#[repr(C)]
pub struct ThreadObject {
    header: Header,
    pub status: Cell<Status>,
    /// Whether it was made for a task, and has never been given out as a value. It can then be used again.
    pub is_anonymous: Cell<bool>,
    /// Empty while this is the running coroutine, for the VM then holds its stack.
    stack: UnsafeCell<Stack>,
    /// While the stack is [open](Heap::open_stack): what compiled code calls the arrangement of its
    /// frames, and its first slot. Otherwise zero.
    suspension: Cell<u64>,
    slots: Cell<*mut Value>,
    pub hook: Cell<Option<Hook>>,
    /// The size of the stack when the heap last counted it.
    pub(crate) counted_bytes: Cell<usize>,
    /// The slots that host code has marked to be closed, oldest first, each from its frame's base. The
    /// frames say how many are whose, and any beyond those are left over from frames that are gone.
    pub closable_offsets: RefCell<Vec<u32>>,
    /// How many of those were marked while there was no frame.
    pub frameless_closables: Cell<u16>,
    /// What the host keeps for this coroutine.
    pub extension: OnceCell<Box<dyn Any>>,
}

impl ThreadObject {
    pub const SUSPENSION: Field<u64> = field!(ThreadObject, suspension);
    pub const SLOTS: Field<*mut Value> = field!(ThreadObject, slots);
}

pub type Thread = Gc<ThreadObject>;

impl Thread {
    #[inline]
    pub fn status(self) -> Status {
        self.get_ref().status.get()
    }

    /// The stack, unless this is the running coroutine. Callers keep the borrow short.
    #[inline(always)]
    pub fn parked_stack<'a>(self) -> &'a mut Stack {
        self.close_stack();
        // SAFETY: a VM runs on one thread, and no caller holds the borrow across a call that takes it again.
        unsafe { &mut *self.get_ref().stack.get() }
    }

    /// Has compiled code ask again before it uses the stack.
    #[inline(always)]
    pub fn close_stack(self) {
        self.suspension.set(0);
    }

    pub fn new(memory: &mut Memory, status: Status) -> Thread {
        let thread = ThreadObject {
            header: Header::default(),
            status: status.into(),
            is_anonymous: false.into(),
            stack: UnsafeCell::default(),
            suspension: Cell::new(0),
            slots: Cell::new(std::ptr::null_mut()),
            hook: Cell::new(None),
            counted_bytes: Cell::new(0),
            closable_offsets: RefCell::default(),
            frameless_closables: Cell::new(0),
            extension: OnceCell::new(),
        };
        memory.place_owner(thread, 0)
    }
}

impl Heap {
    /// A coroutine that will run `function`.
    pub fn new_thread(&mut self, function: Value) -> Thread {
        const FIRST_SLOTS: usize = 16;
        let mut stack = Stack { values: Vec::with_capacity(FIRST_SLOTS), ..Stack::default() };
        stack.push(function);
        self.new_thread_on(stack, Status::Fresh)
    }

    /// A coroutine that owns `stack`.
    #[inline]
    fn new_thread_on(&mut self, stack: Stack, status: Status) -> Thread {
        let thread = Thread::new(&mut self.memory, status);
        *thread.parked_stack() = stack;
        self.gc.threads.push(thread);
        self.count_stack(thread, thread.parked_stack());
        thread
    }

    /// Lets compiled code read and write the slots of a suspended coroutine, and returns the first.
    ///
    /// The stack stays *open* until anything else looks at it. That includes the collector, which is
    /// told here to do so, and therefore the code's stores need no barrier.
    #[inline]
    pub fn open_stack(&mut self, thread: Thread, suspension: u64) -> *mut Value {
        self.memory.remember(thread.into());
        thread.parked_stack().note_change(0);
        thread.slots.set(thread.parked_stack().values.as_mut_ptr());
        thread.suspension.set(suspension);
        thread.slots.get()
    }

    /// Brings the count of a coroutine's stack up to date.
    #[inline]
    pub fn count_stack(&mut self, thread: Thread, stack: &Stack) {
        let bytes = stack.allocated_bytes();
        if bytes != thread.counted_bytes.get() {
            self.memory.account(thread.counted_bytes.replace(bytes), bytes);
        }
    }

    /// The coroutine that a VM starts in.
    pub fn new_main_thread(&mut self) -> Thread {
        Thread::new(&mut self.memory, Status::Active)
    }
}
