//! `luaL_Buffer`.
//!
//! A buffer in use owns one slot of the stack. While its text fits in the C struct, the slot has a
//! placeholder. After that it has a userdata with the text, so an error leaks nothing.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::ptr::NonNull;

use memchr::memmem;
use moontide_vm::{Buffer, Result, Vm};

use crate::abi::{Text, counted_bytes, light_userdata};
use crate::api::pushing::{push_block, push_text};
use crate::api::reading::string_at;
use crate::indices::{Index, pop};
use crate::state::State;

const INLINE_CAPACITY: usize = 1024;

/// The start of a `luaL_Buffer`, which the header's macros use. The inline storage follows it.
#[repr(C)]
struct Head<'a> {
    bytes: NonNull<u8>,
    capacity: usize,
    length: usize,
    state: &'a State,
}

impl Head<'_> {
    /// Where the next `more` bytes go. `owner` is the buffer's slot.
    #[inline(always)]
    fn make_room(&mut self, more: usize, owner: Index) -> *mut u8 {
        if self.capacity - self.length < more {
            self.grow(more, owner);
        }
        self.bytes.as_ptr().wrapping_add(self.length)
    }

    #[inline(never)]
    fn grow(&mut self, more: usize, owner: Index) {
        self.state.allocating(|vm| {
            let needed = self.length.checked_add(more).ok_or_else(|| vm.error_at(1, "buffer too large"))?;
            let capacity = needed.max(2 * self.capacity);
            let block = push_block(vm, capacity, 0)?;
            // SAFETY: the old storage has `length` bytes, and the new one has room for them.
            unsafe { block.copy_from_nonoverlapping(self.bytes, self.length) };
            (self.bytes, self.capacity) = (block, capacity);
            let userdata = pop(vm);
            owner.set(vm, userdata);
            Ok(())
        });
    }

    #[inline(always)]
    fn add(&mut self, bytes: &[u8], owner: Index) {
        // SAFETY: there is room, and the bytes are not among those after the text.
        unsafe { self.make_room(bytes.len(), owner).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        self.length += bytes.len();
    }
}

/// # Safety
///
/// `buffer` has the size of a whole `luaL_Buffer`.
#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_buffinit<'a>(state: &'a State, buffer: NonNull<MaybeUninit<Head<'a>>>) {
    // SAFETY: the caller's contract.
    unsafe {
        buffer.cast().write(Head { bytes: buffer.add(1).cast(), capacity: INLINE_CAPACITY, length: 0, state })
    };
    state.look(move |vm| vm.push(light_userdata(buffer.as_ptr().cast())));
}

/// # Safety
///
/// As for [`luaL_buffinit`].
#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_buffinitsize<'a>(
    state: &'a State,
    buffer: NonNull<MaybeUninit<Head<'a>>>,
    size: usize,
) -> *mut u8 {
    // SAFETY: the caller's contract, and then it is initialised.
    unsafe {
        luaL_buffinit(state, buffer);
        luaL_prepbuffsize(buffer.cast().as_mut(), size)
    }
}

#[unsafe(no_mangle)]
extern "C" fn luaL_prepbuffsize(buffer: &mut Head<'_>, size: usize) -> *mut u8 {
    buffer.make_room(size, Index::TOP)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn luaL_addlstring(buffer: &mut Head<'_>, start: *const c_char, length: usize) {
    // SAFETY: the manual asks this of the caller.
    buffer.add(unsafe { counted_bytes(start, length) }, Index::TOP);
}

#[unsafe(no_mangle)]
extern "C" fn luaL_addstring(buffer: &mut Head<'_>, text: Text) {
    buffer.add(text.bytes(), Index::TOP);
}

#[unsafe(no_mangle)]
extern "C" fn luaL_addvalue(buffer: &mut Head<'_>) {
    let text =
        buffer.state.with(|vm| Ok(string_at(vm, Index::TOP)?.map(|text| NonNull::from(text.as_bytes()))));
    // SAFETY: the string stays on the stack until it has been copied.
    buffer.add(text.map_or(&[], |text| unsafe { text.as_ref() }), Index(-2));
    buffer.state.look(|vm| _ = pop(vm));
}

#[unsafe(no_mangle)]
extern "C" fn luaL_pushresult(buffer: &Head<'_>) {
    // SAFETY: so many bytes have been added.
    let text = unsafe { counted_bytes(buffer.bytes.as_ptr().cast(), buffer.length) };
    buffer.state.allocating(move |vm| vm.new_string(text).map(|string| Index::TOP.set(vm, string)));
}

#[unsafe(no_mangle)]
extern "C" fn luaL_pushresultsize(buffer: &mut Head<'_>, size: usize) {
    buffer.length += size;
    luaL_pushresult(buffer);
}

/// Gives `add` the pieces of `text`, with `replacement` for each occurrence of `pattern`.
fn replace_all(
    text: Text,
    pattern: Text,
    replacement: Text,
    mut add: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let (mut rest, pattern) = (text.bytes(), pattern.bytes());
    while let Some(start) = memmem::find(rest, pattern).filter(|_| !pattern.is_empty()) {
        add(&rest[..start])?;
        add(replacement.bytes())?;
        rest = &rest[start + pattern.len()..];
    }
    add(rest)
}

#[unsafe(no_mangle)]
extern "C" fn luaL_addgsub(buffer: &mut Head<'_>, text: Text, pattern: Text, replacement: Text) {
    // Adding does not return an error, but jumps.
    let _ = replace_all(text, pattern, replacement, |piece| {
        buffer.add(piece, Index::TOP);
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "C" fn luaL_gsub(state: &State, text: Text, pattern: Text, replacement: Text) -> Text {
    state.allocating(|vm: &mut Vm| {
        let mut result = Buffer::take(vm);
        replace_all(text, pattern, replacement, |piece| result.add(vm, piece))?;
        Ok(push_text(vm, result.finish(vm)?))
    })
}
