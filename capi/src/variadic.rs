//! C's variable argument lists, which stable Rust can neither receive nor read.
//!
//! Both calling conventions pass variable arguments like named ones. The callee spills the argument
//! registers, and a `va_list` tracks how many of them, and of the stack's words, have been taken.

/// A `va_list`. As a parameter it is passed by its address on both processors.
#[cfg(target_arch = "x86_64")]
#[repr(C)]
pub(crate) struct Arguments {
    /// Offsets into `registers`, which has six words and then eight vectors.
    next_word: u32,
    next_float: u32,
    stack: *const u64,
    registers: *const u8,
}

/// A `va_list`. As a parameter it is passed by its address on both processors.
#[cfg(target_arch = "aarch64")]
#[repr(C)]
pub(crate) struct Arguments {
    stack: *const u64,
    words_end: *const u8,
    floats_end: *const u8,
    /// Offsets from those two ends, which are negative while a register is left.
    next_word: i32,
    next_float: i32,
}

impl Arguments {
    #[cfg(target_arch = "x86_64")]
    fn take_register(&mut self, is_float: bool) -> Option<*const u8> {
        let (next, size, end) =
            if is_float { (&mut self.next_float, 16, 176) } else { (&mut self.next_word, 8, 48) };
        (*next < end).then(|| self.registers.wrapping_add(std::mem::replace(next, *next + size) as usize))
    }

    #[cfg(target_arch = "aarch64")]
    fn take_register(&mut self, is_float: bool) -> Option<*const u8> {
        let (next, size, end) = if is_float {
            (&mut self.next_float, 16, self.floats_end)
        } else {
            (&mut self.next_word, 8, self.words_end)
        };
        (*next < 0).then(|| end.wrapping_offset(std::mem::replace(next, *next + size) as isize))
    }

    /// The bits of the next argument. Above an `int` they are arbitrary.
    ///
    /// # Safety
    ///
    /// There is one, and it is a `double` if `is_float` and else an integer or a pointer.
    pub(crate) unsafe fn take(&mut self, is_float: bool) -> u64 {
        let place = self.take_register(is_float).map(<*const u8>::cast).unwrap_or_else(|| {
            let place = self.stack;
            self.stack = place.wrapping_add(1);
            place
        });
        // SAFETY: the caller's contract.
        unsafe { place.read() }
    }
}

/// The body of a naked function with two named words and then `...`. It returns what `$target`
/// does for those two and a `&mut Arguments`, or else makes a tail call of `$next` with that.
#[cfg(target_arch = "x86_64")]
macro_rules! forward_variadic {
    ($target:path $(, then $next:path)?) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "sub rsp, 200",
            ".cfi_def_cfa_offset 208",
            "mov [rsp + 16], rdx",
            "mov [rsp + 24], rcx",
            "mov [rsp + 32], r8",
            "mov [rsp + 40], r9",
            ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
            r"movaps [rsp + 48 + 16 * \n], xmm\n",
            ".endr",
            "lea rdx, [rsp + 176]",
            "mov dword ptr [rdx], 16",
            "mov dword ptr [rdx + 4], 48",
            "lea rax, [rsp + 208]",
            "mov [rdx + 8], rax",
            "mov [rdx + 16], rsp",
            "call {target}",
            "add rsp, 200",
            ".cfi_def_cfa_offset 8",
            $(concat!("mov rdi, rax; jmp {next} /* ", stringify!($next), " */"),)?
            "ret",
            ".cfi_endproc",
            target = sym $target,
            $(next = sym $next,)?
        )
    };
}

/// The body of a naked function with two named words and then `...`. It returns what `$target`
/// does for those two and a `&mut Arguments`, or else makes a tail call of `$next` with that.
#[cfg(target_arch = "aarch64")]
macro_rules! forward_variadic {
    ($target:path $(, then $next:path)?) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "stp x29, x30, [sp, #-224]!",
            ".cfi_def_cfa_offset 224",
            ".cfi_offset x29, -224",
            ".cfi_offset x30, -216",
            "mov x29, sp",
            "stp q0, q1, [sp, #48]",
            "stp q2, q3, [sp, #80]",
            "stp q4, q5, [sp, #112]",
            "stp q6, q7, [sp, #144]",
            "stp x2, x3, [sp, #176]",
            "stp x4, x5, [sp, #192]",
            "stp x6, x7, [sp, #208]",
            "add x2, sp, #16",
            "add x9, sp, #224",
            "stp x9, x9, [x2]",
            "add x9, sp, #176",
            "str x9, [x2, #16]",
            "mov w9, #-48",
            "mov w10, #-128",
            "stp w9, w10, [x2, #24]",
            "bl {target}",
            "ldp x29, x30, [sp], #224",
            ".cfi_def_cfa_offset 0",
            $(concat!("b {next} /* ", stringify!($next), " */"),)?
            "ret",
            ".cfi_endproc",
            target = sym $target,
            $(next = sym $next,)?
        )
    };
}

pub(crate) use forward_variadic;
