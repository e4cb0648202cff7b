//! A host's `lua_Alloc`.
//!
//! Objects live in the VM's own pages, which compiled code allocates from. What hosts do with an
//! allocator is to count memory and to limit it, so theirs is asked for *ballast*: blocks that add
//! up to the heap's size and are never touched. When it refuses, the heap may not grow.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::{self, NonNull};
use std::rc::Rc;

use moontide_vm::{Lender, Vm};

pub(crate) type AllocFunction = unsafe extern "C" fn(*mut c_void, *mut c_void, usize, usize) -> *mut c_void;

#[derive(Clone, Copy)]
pub(crate) struct Allocator {
    pub function: AllocFunction,
    pub data: *mut c_void,
}

/// The allocator of a state that was not given one. Modules use it for memory of their own.
unsafe extern "C" fn system(_: *mut c_void, block: *mut c_void, _: usize, size: usize) -> *mut c_void {
    if size == 0 {
        // SAFETY: the block is null or has come from here.
        unsafe { libc::free(block) };
        ptr::null_mut()
    } else {
        // SAFETY: likewise.
        unsafe { libc::realloc(block, size) }
    }
}

/// The host's allocator, if it has set one.
#[derive(Clone, Default)]
pub(crate) struct SharedAllocator(Rc<Cell<Option<Allocator>>>);

impl SharedAllocator {
    pub(crate) fn get(&self) -> Allocator {
        self.0.get().unwrap_or(Allocator { function: system, data: ptr::null_mut() })
    }

    /// As in PUC Lua, a later allocator has to free the blocks of an earlier one.
    pub(crate) fn set(&self, vm: &mut Vm, allocator: Allocator) {
        if self.0.replace(Some(allocator)).is_none() {
            vm.set_lender(Box::new(Ballast { allocator: self.clone(), blocks: Vec::new(), total: 0 }));
        }
    }
}

struct Ballast {
    allocator: SharedAllocator,
    blocks: Vec<(NonNull<c_void>, usize)>,
    total: usize,
}

impl Ballast {
    fn add(&mut self, size: usize) -> bool {
        let Allocator { function, data } = self.allocator.get();
        // SAFETY: this is how a `lua_Alloc` is asked for a new block.
        let block = NonNull::new(unsafe { function(data, ptr::null_mut(), 0, size) });
        self.blocks.extend(block.map(|block| (block, size)));
        self.total += if block.is_some() { size } else { 0 };
        block.is_some()
    }

    /// Frees the newest blocks, as far as `kept` bytes do not need them.
    fn trim(&mut self, kept: usize) {
        let Allocator { function, data } = self.allocator.get();
        while let Some((block, size)) = self.blocks.pop_if(|&mut (_, size)| self.total - size >= kept) {
            // SAFETY: the block has come from the allocator, with this size.
            unsafe { function(data, block.as_ptr(), size, 0) };
            self.total -= size;
        }
        // The last one may be far larger than its share.
        if let Some((block, size)) = self.blocks.last_mut().filter(|_| self.total > kept + kept / 8) {
            let smaller = *size - (self.total - kept);
            // SAFETY: likewise.
            if let Some(shrunk) = NonNull::new(unsafe { function(data, block.as_ptr(), *size, smaller) }) {
                (*block, *size, self.total) = (shrunk, smaller, kept);
            }
        }
    }
}

impl Lender for Ballast {
    fn charge(&mut self, bytes: usize) -> bool {
        if bytes <= self.total {
            self.trim(bytes);
            return true;
        }
        // Growing by a share of the total keeps the blocks few.
        let (needed, step) = (bytes - self.total, self.total / 16);
        (step > needed && self.add(step)) || self.add(needed)
    }

    fn charged(&self) -> usize {
        self.total
    }
}

impl Drop for Ballast {
    fn drop(&mut self) {
        self.trim(0);
    }
}
