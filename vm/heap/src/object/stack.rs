//! The stack of a coroutine: values, and the frames of its active calls.

use crate::object::{Closure, Frame, MAX_FRAME_SLOTS, Proto};
use crate::value::Value;

/// Values and the frames that divide them.
///
/// Invariant: every slot of `values` holds a valid value. The collector marks those in use and
/// clears the rest, so a dead register is at worst stale, never dangling.
#[derive(Default)]
pub struct Stack {
    pub values: Vec<Value>,
    pub frames: Vec<Frame>,
    /// The end of the values in use. A running Lua frame updates it only for open counts.
    pub top: usize,
}

impl Stack {
    #[inline(always)]
    pub fn frame(&mut self) -> &mut Frame {
        self.frames.last_mut().expect("a call is active")
    }

    /// The closure that a Lua frame runs.
    #[inline]
    pub fn closure(&self, frame: &Frame) -> Closure {
        self.values[frame.func as usize].as_closure().expect("a Lua frame runs a closure")
    }

    /// The function of a Lua frame, and the index of its next instruction.
    #[inline(always)]
    pub fn position(&self, frame: &Frame) -> Option<(Proto, usize)> {
        let pc = frame.pc()?;
        let proto = self.closure(frame).proto;
        Some((proto, proto.pc_of(pc)))
    }

    #[inline(always)]
    pub fn reserve(&mut self, end: usize) {
        if end > self.values.len() {
            self.grow(end);
        }
    }

    /// The end of the slots that are in use, or are registers of a frame.
    pub fn reach(&self) -> usize {
        // Only the newest frames can reach past the top.
        (self.frames.iter().rev())
            .take_while(|frame| frame.base as usize + MAX_FRAME_SLOTS > self.top)
            .filter(|frame| frame.is_lua())
            .map(|frame| frame.base as usize + usize::from(self.closure(frame).proto.registers))
            .fold(self.top, usize::max)
    }

    /// Leaves no slot to spare, so that the next call has to ask for one, and meets the limits.
    #[cold]
    fn grow(&mut self, end: usize) {
        self.values.resize(end, Value::NIL);
    }

    #[inline(always)]
    pub fn push(&mut self, value: Value) {
        let slot = self.top;
        let Some(place) = self.values.get_mut(slot) else { return self.grow_and_push(value) };
        *place = value;
        self.top = slot + 1;
    }

    #[cold]
    #[inline(never)]
    fn grow_and_push(&mut self, value: Value) {
        self.top += 1;
        self.grow(self.top);
        self.values[self.top - 1] = value;
    }

    /// Makes room for one value at `slot`.
    pub fn insert(&mut self, slot: usize, value: Value) {
        let last = self.values[slot..self.top]
            .iter_mut()
            .fold(value, |carried, slot| std::mem::replace(slot, carried));
        self.push(last);
    }

    /// Moves the values from `first` to the top down to `slot`.
    #[inline(always)]
    pub fn move_down(&mut self, first: usize, slot: usize) {
        let count = self.top - first;
        for index in 0..count {
            self.values[slot + index] = self.values[first + index];
        }
        self.top = slot + count;
    }

    /// Parks this stack in `parked`, which is empty, and takes the contents of `next` instead.
    ///
    /// It moves a word at a time: the wide loads of `mem::swap` stall on lengths that were just stored.
    #[inline(always)]
    pub fn rotate(&mut self, parked: &mut Stack, next: &mut Stack) {
        let [this, parked, next] =
            [self, parked, next].map(|stack| std::ptr::from_mut(stack).cast::<*mut ()>());
        for word in 0..size_of::<Stack>() / size_of::<usize>() {
            // SAFETY: a stack is made of words without padding, and each of the three ends up whole in another's place.
            unsafe {
                let [running, empty, resumed] =
                    [this, parked, next].map(|stack| stack.add(word).read_volatile());
                parked.add(word).write(running);
                this.add(word).write(resumed);
                next.add(word).write(empty);
            }
        }
    }

    /// The end of the slots that have not changed since [`Stack::note_scan`].
    ///
    /// A call cannot run while its callee's frame is there. So of the frames that are left from that
    /// time, only the newest can have changed its slots. Returns need no barrier for this.
    pub(crate) fn unchanged_end(&self) -> usize {
        self.frames[..self.scanned_frames()].last().map_or(0, |frame| frame.func as usize)
    }

    fn scanned_frames(&self) -> usize {
        self.frames.partition_point(|frame| frame.is_scanned)
    }

    pub(crate) fn note_scan(&mut self) {
        let known = self.scanned_frames();
        self.frames[known..].iter_mut().for_each(|frame| frame.is_scanned = true);
    }

    /// The barrier for changing the slots of the frame at `index`, or of a newer one, while that waits for a call.
    #[inline]
    pub fn note_change(&mut self, index: usize) {
        let newer = self.frames.iter_mut().skip(index + 1).take_while(|frame| frame.is_scanned);
        newer.for_each(|frame| frame.is_scanned = false);
    }

    /// Gives up the room that deeper calls once needed.
    pub(crate) fn give_back_memory(&mut self) {
        self.values.truncate(self.reach());
        self.values.shrink_to(2 * self.values.len() + 16);
        self.frames.shrink_to(2 * self.frames.len() + 4);
    }

    pub(crate) fn allocated_bytes(&self) -> usize {
        self.values.capacity() * size_of::<Value>() + self.frames.capacity() * size_of::<Frame>()
    }
}
