//! Leaving C frames without returning through them, as errors and yields must.
//!
//! [`call`] saves the registers that a callee preserves, and [`jump`] restores them and returns from
//! that call. Unlike `setjmp`, it returns only once, so the compiler needs to know nothing of it.
//!
//! The processor predicts each return from the calls that it has seen. Frames that a jump skips put
//! those out of step, and every return after it is then mispredicted, all the way out. So the API
//! [prepares](crate::state::State::prepare_exit) an exit in frames that return, and jumps by a tail call. If
//! C code has made a tail call too, as in `return lua_yield(L, 1)`, no frame is skipped at all.

use std::arch::naked_asm;
use std::ffi::c_int;

/// Where the saved registers are: an address in the frame of a [`call`] that is in progress.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Landing(std::ptr::NonNull<u8>);

/// Stores a landing, and calls `function` with the four words. After a jump the result is meaningless.
///
/// # Safety
///
/// `function` follows the C convention, and takes at most four integers or pointers.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn call(
    first: usize,
    second: usize,
    third: usize,
    fourth: usize,
    function: *const (),
    landing: *mut Option<Landing>,
) -> usize {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "sub rsp, 48",
        "mov [rsp], rbx",
        "mov [rsp + 8], r12",
        "mov [rsp + 16], r13",
        "mov [rsp + 24], r14",
        "mov [rsp + 32], r15",
        "mov [r9], rsp",
        "call r8",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        ".cfi_startproc",
        "stp x29, x30, [sp, #-160]!",
        ".cfi_def_cfa_offset 160",
        ".cfi_offset x29, -160",
        ".cfi_offset x30, -152",
        "mov x29, sp",
        "stp x19, x20, [sp, #16]",
        "stp x21, x22, [sp, #32]",
        "stp x23, x24, [sp, #48]",
        "stp x25, x26, [sp, #64]",
        "stp x27, x28, [sp, #80]",
        "stp d8, d9, [sp, #96]",
        "stp d10, d11, [sp, #112]",
        "stp d12, d13, [sp, #128]",
        "stp d14, d15, [sp, #144]",
        "str x29, [x5]",
        "blr x4",
        "ldp x29, x30, [sp], #160",
        ".cfi_def_cfa_offset 0",
        "ret",
        ".cfi_endproc",
    );
}

/// Ends the [`call`] that has stored `landing`, and never returns to its own caller. It is declared to
/// have a result only because the compiler makes no tail call of a function that cannot return.
///
/// # Safety
///
/// That call is in progress on this thread, and no Rust frame since then has anything to drop.
#[unsafe(naked)]
pub(crate) unsafe extern "C" fn jump(landing: Landing) -> c_int {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        "mov rbx, [rdi]",
        "mov r12, [rdi + 8]",
        "mov r13, [rdi + 16]",
        "mov r14, [rdi + 24]",
        "mov r15, [rdi + 32]",
        "lea rbp, [rdi + 48]",
        "lea rsp, [rdi - 8]",
        "ret",
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        "mov sp, x0",
        "ldp x19, x20, [sp, #16]",
        "ldp x21, x22, [sp, #32]",
        "ldp x23, x24, [sp, #48]",
        "ldp x25, x26, [sp, #64]",
        "ldp x27, x28, [sp, #80]",
        "ldp d8, d9, [sp, #96]",
        "ldp d10, d11, [sp, #112]",
        "ldp d12, d13, [sp, #128]",
        "ldp d14, d15, [sp, #144]",
        "ldp x29, x30, [sp], #160",
        "ret",
    );
}
