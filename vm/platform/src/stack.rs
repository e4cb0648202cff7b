//! Native stacks of our own, for work that must know how much stack it has.
//!
//! The caller's stack cannot be measured. It may be a fiber's, of which the system knows nothing,
//! and a fiber's may even lie inside its thread's. Switching stacks takes only a few instructions.
//!
//! A stack is taken for one piece of work and then goes back to the thread, which keeps a few and
//! unmaps them when it ends. Work that is suspended with its fiber keeps its stack meanwhile.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::ptr;

use corosensei::stack::StackPointer;
use corosensei::stack::valgrind::ValgrindStackRegistration;

/// The least that a stack has, even when address space is short.
pub const MIN_SIZE: usize = 2 << 20;
/// A stack is as large as its thread's, within these bounds, so that code which the work calls back
/// has the room that the thread was given for it. Only the pages that are touched take memory.
const USUAL_SIZES: Range<usize> = 8 << 20..256 << 20;
/// The inaccessible bytes below a stack: a whole number of pages on every system.
const GUARD_SIZE: usize = 64 << 10;
/// How many idle stacks a thread keeps besides its first.
const MAX_SPARES: usize = 3;

thread_local! {
    /// Most threads never need more than their first stack. This is all that taking it involves, and
    /// it has no destructor, which would cost a test at every use.
    static FIRST: First = const { First { span: Cell::new(Span { start: 0, end: 0 }), is_idle: Cell::new(false) } };

    static KEPT: RefCell<Kept> = const { RefCell::new(Kept { first: None, spares: Vec::new() }) };
    static USUAL_SIZE: usize =
        thread_stack_size().clamp(USUAL_SIZES.start, USUAL_SIZES.end).next_multiple_of(GUARD_SIZE);
}

struct First {
    span: Cell<Span>,
    is_idle: Cell<bool>,
}

/// The stacks that a thread owns.
struct Kept {
    first: Option<Mapping>,
    spares: Vec<Mapping>,
}

impl Drop for Kept {
    fn drop(&mut self) {
        // `exit` destroys thread-local values on whichever stack it is called.
        if !FIRST.with(|first| first.is_idle.replace(false)) {
            std::mem::forget(self.first.take());
        }
    }
}

/// An address in the current native frame.
#[inline(always)]
pub fn pointer() -> usize {
    let probe = std::mem::MaybeUninit::<u8>::uninit();
    probe.as_ptr() as usize
}

/// A stack that nothing is running on. Dropping it gives it back to the thread.
pub struct NativeStack {
    span: Span,
    /// `None` for the thread's first stack, which the thread goes on owning.
    mapping: Option<Box<Mapping>>,
    /// The thread's [`FIRST`]. In a shared library it takes a call to find that.
    first: *const First,
}

impl NativeStack {
    /// Gives `None` if the system refuses the address space.
    #[inline(always)]
    pub fn take() -> Option<NativeStack> {
        let first = FIRST.with(ptr::from_ref);
        // SAFETY: a thread-local value without a destructor lasts as long as its thread.
        let First { span, is_idle } = unsafe { &*first };
        let (span, mapping) = if is_idle.replace(false) {
            (span.get(), None)
        } else {
            let mapping = take_another()?;
            (mapping.span, Some(mapping))
        };
        Some(NativeStack { span, mapping, first })
    }

    /// The addresses that may be used. The stack grows down from their end.
    #[inline(always)]
    pub fn bounds(&self) -> Range<usize> {
        self.span.start + GUARD_SIZE..self.span.end
    }

    /// Runs `work` on this stack. A panic goes on in the caller.
    #[inline(always)]
    pub fn run<T>(self, work: impl FnOnce() -> T) -> T {
        corosensei::on_stack(self.span, work)
    }
}

impl Drop for NativeStack {
    #[inline(always)]
    fn drop(&mut self) {
        match self.mapping.take() {
            // SAFETY: as in `take`, and the pointer keeps this value on its thread.
            None => unsafe { &*self.first }.is_idle.set(true),
            Some(mapping) => keep(mapping),
        }
    }
}

#[cold]
fn take_another() -> Option<Box<Mapping>> {
    let spare = KEPT.try_with(|kept| kept.borrow_mut().spares.pop()).ok().flatten();
    let map = || Mapping::new(USUAL_SIZE.with(|size| *size)).or_else(|| Mapping::new(MIN_SIZE));
    spare.or_else(map).map(Box::new)
}

/// Unmaps the stack instead if the thread has enough, or is ending.
#[cold]
fn keep(mapping: Box<Mapping>) {
    let _ = KEPT.try_with(|kept| {
        let kept = &mut *kept.borrow_mut();
        if kept.first.is_none() {
            FIRST.with(|first| {
                first.span.set(kept.first.insert(*mapping).span);
                first.is_idle.set(true);
            });
        } else if kept.spares.len() < MAX_SPARES {
            kept.spares.push(*mapping);
        }
    });
}

/// The addresses of a stack, guard included.
#[derive(Clone, Copy)]
struct Span {
    start: usize,
    end: usize,
}

/// The memory of a stack.
struct Mapping {
    span: Span,
    /// Without it, Valgrind takes a switch for a huge frame.
    _registration: ValgrindStackRegistration,
}

impl Mapping {
    fn new(size: usize) -> Option<Mapping> {
        // `MAP_STACK` keeps Linux from backing the first touch with a huge page.
        #[cfg(target_os = "linux")]
        const FLAGS: i32 = libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_NORESERVE | libc::MAP_STACK;
        #[cfg(not(target_os = "linux"))]
        const FLAGS: i32 = libc::MAP_PRIVATE | libc::MAP_ANON;

        let length = GUARD_SIZE + size;
        // SAFETY: the system chooses unused addresses.
        let memory =
            unsafe { libc::mmap(ptr::null_mut(), length, libc::PROT_READ | libc::PROT_WRITE, FLAGS, -1, 0) };
        if memory == libc::MAP_FAILED {
            return None;
        }
        let (start, _registration) = (memory as usize, ValgrindStackRegistration::new(memory.cast(), length));
        let mapping = Mapping { span: Span { start, end: start + length }, _registration };
        // SAFETY: the range is the start of the new mapping.
        (unsafe { libc::mprotect(memory, GUARD_SIZE, libc::PROT_NONE) } == 0).then_some(mapping)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is ours, and a mapping is not dropped while a `NativeStack` stands for it.
        unsafe { libc::munmap(self.span.start as *mut libc::c_void, self.span.end - self.span.start) };
    }
}

// SAFETY: only `NativeStack::run` uses one as a stack, while it has its mapping to itself. That is
// page-aligned, begins with a guard, and has at least `MIN_SIZE` bytes above it.
unsafe impl corosensei::stack::Stack for Span {
    #[inline]
    fn base(&self) -> StackPointer {
        // SAFETY: the end of a mapping is above its start.
        unsafe { StackPointer::new_unchecked(self.end) }
    }

    fn limit(&self) -> StackPointer {
        StackPointer::new(self.start).expect("nothing is mapped at zero")
    }
}

/// The size of the calling thread's own stack, or zero if the system does not say.
#[cfg(target_os = "linux")]
fn thread_stack_size() -> usize {
    let (mut attributes, mut size) = (std::mem::MaybeUninit::uninit(), 0);
    // SAFETY: the attributes are read and destroyed only after a call that initialised them.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstacksize(attributes.as_ptr(), &mut size);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    size
}

#[cfg(not(target_os = "linux"))]
fn thread_stack_size() -> usize {
    // SAFETY: a query about the calling thread.
    unsafe { libc::pthread_get_stacksize_np(libc::pthread_self()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nest(depth: usize) {
        if depth > 0 {
            let stack = NativeStack::take().unwrap();
            let bounds = stack.bounds();
            stack.run(|| {
                assert!(bounds.contains(&pointer()));
                nest(depth - 1);
            });
        }
    }

    #[test]
    fn a_stack_is_used_again() {
        let used = || NativeStack::take().unwrap().run(pointer);
        assert_eq!(used(), used());
    }

    #[test]
    fn a_thread_keeps_only_a_few() {
        nest(10 * MAX_SPARES);
        assert_eq!(KEPT.with_borrow(|kept| kept.spares.len()), MAX_SPARES);
    }

    #[test]
    fn a_panic_reaches_the_caller() {
        let panic = || NativeStack::take().unwrap().run(|| std::panic::resume_unwind(Box::new(7)));
        assert_eq!(std::panic::catch_unwind(panic).unwrap_err().downcast_ref(), Some(&7));
        nest(2);
    }
}
