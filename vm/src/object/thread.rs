//! Coroutines as objects. The interpreter switches between them.

use std::cell::{Cell, UnsafeCell};

use crate::heap::{Gc, Header, Heap};
use crate::interpreter::Hook;
use crate::object::Stack;
use crate::value::Value;
use crate::vm::Vm;

/// What `coroutine.status` reports, but for "running" and "normal", which are both `Active`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// Not started. Its function is the only value on its stack.
    Fresh,
    Yielded,
    Active,
    Finished,
    /// Ended by the error on top of its stack. Its frames remain, for tracebacks.
    Failed,
}

#[repr(C)]
pub struct ThreadObject {
    header: Header,
    pub(crate) status: Cell<Status>,
    /// Empty while this is the running coroutine, for the VM then holds its stack.
    stack: UnsafeCell<Stack>,
    pub(crate) hook: Cell<Option<Hook>>,
    /// The size of the stack when the heap last counted it.
    pub(crate) counted_bytes: Cell<usize>,
}

pub type Thread = Gc<ThreadObject>;

impl Thread {
    #[inline]
    pub fn status(self) -> Status {
        self.get_ref().status.get()
    }

    /// The stack, unless this is the running coroutine. Callers keep the borrow short.
    #[inline(always)]
    pub(crate) fn parked_stack<'a>(self) -> &'a mut Stack {
        // SAFETY: a VM runs on one thread, and no caller holds the borrow across a call that takes it again.
        unsafe { &mut *self.get_ref().stack.get() }
    }

    pub(crate) fn new(heap: &mut Heap, status: Status) -> Thread {
        let thread = ThreadObject {
            header: Header::default(),
            status: status.into(),
            stack: UnsafeCell::default(),
            hook: Cell::new(None),
            counted_bytes: Cell::new(0),
        };
        heap.place_owner(thread, 0)
    }
}

impl Vm {
    /// A coroutine that will run `function`.
    pub fn new_thread(&mut self, function: Value) -> Thread {
        const FIRST_SLOTS: usize = 16;
        let thread = Thread::new(&mut self.heap, Status::Fresh);
        thread.parked_stack().values.reserve_exact(FIRST_SLOTS);
        thread.parked_stack().push(function);
        self.gc.threads.push(thread);
        self.count_stack(thread);
        thread
    }

    #[inline]
    pub(crate) fn stack_of(&mut self, thread: Thread) -> &mut Stack {
        if thread == self.thread { &mut self.stack } else { thread.parked_stack() }
    }

    /// Brings the heap's count of a coroutine's stack up to date.
    #[inline]
    pub(crate) fn count_stack(&mut self, thread: Thread) {
        let bytes = self.stack_of(thread).allocated_bytes();
        if bytes != thread.counted_bytes.get() {
            self.heap.account(thread.counted_bytes.replace(bytes), bytes);
        }
    }
}
