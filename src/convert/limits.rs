//! Holds conversions to the deadline, the memory limit and the native stack.
//!
//! A small table can stand for a huge Rust value, since a child that is shared is copied once for
//! each parent, and a cycle stands for an endless one. So all the conversions that are nested in one
//! another share one meter, which the outermost of them resets. The meters belong to the VM, because
//! the nesting may pass through the host's own `FromLua` and `IntoLua`.

use std::cell::Cell;

use moontide_platform::stack::{self, NativeStack};
use moontide_vm::Signal;

use crate::error::{Error, Result};
use crate::lua::Lua;

/// Work is counted in steps. A value is one step, and so are this many bytes.
const BYTES_PER_STEP: usize = 64;
const STEPS_PER_TABLE: usize = 8;
/// A table usually becomes one allocation, to which the allocator adds about this many bytes.
const ALLOCATION_OVERHEAD: usize = 16;
/// A conversion shorter than this is never checked, so a host can read small results after a timeout.
const STEPS_BETWEEN_CHECKS: usize = 1024;
/// Even without a memory limit, reading takes at most one step for each byte of the VM and this many
/// more. Data that is neither shared nor sparse takes far fewer.
const SPARE_STEPS: usize = 4 << 20;
/// How many conversions may be inside one another. It also keeps the result shallow enough for the
/// host to drop on a small stack.
const MAX_DEPTH: usize = 500;
/// Conversions up to this depth stay on the caller's native stack, whose size is unknown.
const SHALLOW_DEPTH: usize = 4;

#[derive(Default)]
pub(crate) struct Meters {
    reading: Meter,
    writing: Meter,
    /// The lowest and the highest address of the stack that deep conversions are running on.
    stack: Cell<(usize, usize)>,
}

#[derive(Default)]
struct Meter {
    /// How many conversions are in progress.
    depth: Cell<usize>,
    steps: Cell<usize>,
    next_check: Cell<usize>,
    /// An estimate of what the Rust value takes so far.
    bytes: Cell<usize>,
}

impl Meter {
    /// Counts `steps`, and says whether the limits are due to be checked.
    #[inline]
    fn advance(&self, steps: usize) -> bool {
        self.steps.set(self.steps.get().saturating_add(steps));
        self.steps.get() >= self.next_check.get()
    }

    /// Not called after a check that failed, so a conversion that ignores the error gets it again.
    fn schedule_check(&self) {
        self.next_check.set(self.steps.get().saturating_add(STEPS_BETWEEN_CHECKS));
    }
}

/// Gives a cell its earlier value back, also when a conversion panics.
struct Restore<'a, T: Copy>(&'a Cell<T>, T);

impl<T: Copy> Drop for Restore<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.0.set(self.1);
    }
}

/// Runs `convert` one level deeper than the conversions that `meter` is measuring.
#[inline]
fn nest<T>(lua: &Lua, meter: &Meter, convert: impl FnOnce() -> Result<T>) -> Result<T> {
    let depth = meter.depth.get();
    let _restore = Restore(&meter.depth, meter.depth.replace(depth + 1));
    if depth == 0 {
        meter.steps.set(0);
        meter.bytes.set(0);
        meter.schedule_check();
    }
    match depth {
        ..SHALLOW_DEPTH => convert(),
        SHALLOW_DEPTH..MAX_DEPTH => on_own_stack(lua, convert),
        _ => Err(too_deep()),
    }
}

/// Runs `convert` on a native stack of known size, most of which is free.
pub(crate) fn on_own_stack<T>(lua: &Lua, convert: impl FnOnce() -> Result<T>) -> Result<T> {
    let state = lua.state();
    let current = &state.meters.stack;
    let ((low, high), here) = (current.get(), stack::pointer());
    if (low..high).contains(&here) {
        // Only a type with very large frames gets this far. The rest is for serde, which recurses
        // without any check when it replays what it has buffered for an untagged enum.
        return if high - here < (high - low) / 3 { convert() } else { Err(too_deep()) };
    }
    let stack = NativeStack::take().ok_or_else(Error::out_of_memory)?;
    let _restore = Restore(current, current.replace((stack.bounds().start, stack.bounds().end)));
    stack.run(convert)
}

#[cold]
pub(crate) fn too_deep() -> Error {
    Error::misfit("tables are nested too deeply, or form a cycle")
}

/// A conversion from Lua to Rust. Its methods may collect garbage.
#[derive(Clone, Copy)]
pub(crate) struct Reading<'a>(&'a Lua);

impl<'a> Reading<'a> {
    /// Runs `read` as a part of the conversion that is in progress, or else as a new one.
    #[inline]
    pub(crate) fn run<T>(lua: &'a Lua, read: impl FnOnce(Self) -> Result<T>) -> Result<T> {
        nest(lua, &lua.state().meters.reading, || read(Reading(lua)))
    }

    /// [`Reading::run`] for the contents of a table.
    pub(crate) fn table<T>(lua: &'a Lua, read: impl FnOnce(Self) -> Result<T>) -> Result<T> {
        Reading::run(lua, |reading| {
            spend(lua, STEPS_PER_TABLE, ALLOCATION_OVERHEAD).and_then(|()| read(reading))
        })
    }

    /// Counts one value, which takes `bytes` in Rust.
    #[inline]
    pub(crate) fn count(&self, bytes: usize) -> Result<()> {
        spend(self.0, 1, bytes)
    }

    /// Counts the copy of a string, if that is part of a larger conversion.
    #[inline(always)]
    pub(crate) fn count_copy(lua: &Lua, bytes: usize) -> Result<()> {
        if lua.state().meters.reading.depth.get() == 0 { Ok(()) } else { spend(lua, 0, bytes) }
    }
}

/// About what a map or a set of `count` entries takes. A hash table and a B-tree may both be half
/// empty, and the smallest B-tree has room for eleven entries.
pub(crate) fn map_bytes(count: usize, entry_size: usize) -> usize {
    if count == 0 { 0 } else { (2 * count).max(11).saturating_mul(entry_size) }
}

fn spend(lua: &Lua, steps: usize, bytes: usize) -> Result<()> {
    let state = lua.state();
    let meter = &state.meters.reading;
    meter.bytes.set(meter.bytes.get().saturating_add(bytes));
    if meter.advance(steps + bytes / BYTES_PER_STEP) { check_reading(lua, meter) } else { Ok(()) }
}

#[cold]
fn check_reading(lua: &Lua, meter: &Meter) -> Result<()> {
    lua.check_interrupt()?;
    if meter.steps.get() > lua.with_vm(|vm| vm.used_memory())? + SPARE_STEPS {
        return Err(Error::misfit("sparse or shared tables stand for too many values"));
    }
    let has_room = || lua.with_vm(|vm| vm.check_room(meter.bytes.get()).is_ok());
    // Garbage counts against the limit until it is collected.
    if !has_room()? && !lua.gc_collect().and_then(|()| has_room())? {
        return Err(Error::out_of_memory());
    }
    meter.schedule_check();
    Ok(())
}

/// A conversion from Rust to Lua. Its methods may collect garbage.
pub(crate) struct Writing<'a>(&'a Lua);

impl<'a> Writing<'a> {
    /// Runs `write` as a part of the conversion that is in progress, or else as a new one.
    #[inline]
    pub(crate) fn run<T>(lua: &'a Lua, write: impl FnOnce(Self) -> Result<T>) -> Result<T> {
        nest(lua, &lua.state().meters.writing, || write(Writing(lua)))
    }

    /// Counts one value that has been stored.
    #[inline]
    pub(crate) fn count(&self) -> Result<()> {
        if self.0.state().meters.writing.advance(1) || self.wants_full_collection()? {
            self.check()
        } else {
            Ok(())
        }
    }

    #[inline]
    fn wants_full_collection(&self) -> Result<bool> {
        self.0.with_vm(|vm| vm.signals().is_raised(Signal::CollectAll))
    }

    #[cold]
    fn check(&self) -> Result<()> {
        // This also runs the collection that is due. The VM then asks for another only if what has
        // survived is over the memory limit, which outside a call is no error by itself.
        self.0.check_interrupt()?;
        if self.wants_full_collection()? {
            return Err(Error::out_of_memory());
        }
        self.0.state().meters.writing.schedule_check();
        Ok(())
    }
}
