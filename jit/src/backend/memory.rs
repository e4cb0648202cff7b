//! Executable memory: one `cranelift-jit` module per compilation, freed when it is dropped.

use std::io;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use cranelift_codegen::ir::Signature;
use cranelift_jit::{
    BranchProtection, JITBuilder, JITMemoryKind, JITMemoryProvider, JITModule, SystemMemoryProvider,
};
use cranelift_module::{Linkage, Module, ModuleReloc, ModuleResult, default_libcall_names};

use super::{Error, Target};

const CACHE_LINE: usize = 64;
/// The distance at which addresses share a set of a typical instruction cache.
const CACHE_WAY: usize = 4096;

/// Position-independent code that is not yet executable.
#[derive(Clone)]
pub(crate) struct MachineCode {
    pub(super) target: Target,
    pub(super) bytes: Vec<u8>,
    /// Calls of the C library, where the processor lacks an instruction for rounding.
    pub(super) relocations: Vec<ModuleReloc>,
}

impl MachineCode {
    /// The instructions, followed by their constants.
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

/// Executable code. Drop it only when no activation of it is on a stack.
pub(crate) struct Code {
    module: ManuallyDrop<JITModule>,
    range: Range<usize>,
}

// SAFETY: a shared `Code` gives access only to `range`; the module is touched again only by `drop`.
unsafe impl Sync for Code {}

impl Code {
    /// Copies `code` into executable memory. Any thread may do this, and any may then run it.
    ///
    /// Under `perf record`, `cranelift-jit` writes `name` to the same file as [`super::PerfMap`] does, and
    /// `perf` may take either line.
    pub(crate) fn install(code: &MachineCode, name: &str) -> Result<Code, Error> {
        if code.target != Target::Host {
            return Err(Error::new("code for another target cannot be installed"));
        }
        let mut builder = JITBuilder::with_isa(Target::Host.isa()?, default_libcall_names());
        builder.memory_provider(Box::new(Pages { system: SystemMemoryProvider::new(), written: 0..0 }));
        let mut installed = Code { module: ManuallyDrop::new(JITModule::new(builder)), range: 0..0 };
        let module = &mut *installed.module;
        // The module never calls the function, so the declared signature does not matter.
        let signature = Signature::new(module.isa().default_call_conv());
        let id = module.declare_function(name, Linkage::Local, &signature).map_err(Error::new)?;
        module
            .define_function_bytes(id, CACHE_LINE as u64, &code.bytes, &code.relocations)
            .map_err(Error::new)?;
        module.finalize_definitions().map_err(Error::new)?;
        let start = module.get_finalized_function(id).expose_provenance();
        installed.range = start..start + code.bytes.len();
        Ok(installed)
    }

    /// The address to call.
    pub(crate) fn entry(&self) -> usize {
        self.range.start
    }

    /// The addresses that the code occupies.
    pub(crate) fn range(&self) -> Range<usize> {
        self.range.clone()
    }
}

impl Drop for Code {
    fn drop(&mut self) {
        // SAFETY: the module is not used after this. Calling the code is unsafe, and obliges the
        // caller to keep this value alive meanwhile.
        unsafe { ManuallyDrop::take(&mut self.module).free_memory() }
    }
}

/// Fresh pages for one function.
struct Pages {
    system: SystemMemoryProvider,
    written: Range<usize>,
}

impl JITMemoryProvider for Pages {
    /// If every function began at the start of a page, all their entries would compete for the same
    /// few cache sets. Each therefore begins where it would if all were packed together.
    fn allocate(&mut self, size: usize, align: u64, kind: JITMemoryKind) -> io::Result<*mut u8> {
        static PACKED_END: AtomicUsize = AtomicUsize::new(0);
        let skew = PACKED_END.fetch_add(size.next_multiple_of(CACHE_LINE), Ordering::Relaxed) % CACHE_WAY;
        let start = self.system.allocate(skew + size, align, kind)?.wrapping_add(skew);
        self.written = start.addr()..start.addr() + size;
        Ok(start)
    }

    unsafe fn free_memory(&mut self) {
        // SAFETY: the caller's obligations are the same.
        unsafe { self.system.free_memory() }
    }

    fn finalize(&mut self, branch_protection: BranchProtection) -> ModuleResult<()> {
        clean_data_cache(self.written.clone());
        self.system.finalize(branch_protection)
    }
}

/// Makes written code visible to instruction fetch. `cranelift-jit` invalidates the instruction
/// cache and flushes every thread's pipeline, but does not write the data cache back first.
#[cfg(target_arch = "aarch64")]
fn clean_data_cache(range: Range<usize>) {
    unsafe extern "C" {
        fn __clear_cache(start: usize, end: usize);
    }
    // SAFETY: the range is mapped, and cache maintenance does not change its contents.
    unsafe { __clear_cache(range.start, range.end) }
}

/// x86-64 keeps its caches coherent.
#[cfg(not(target_arch = "aarch64"))]
fn clean_data_cache(_: Range<usize>) {}
