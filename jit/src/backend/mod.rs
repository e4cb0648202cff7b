//! The back end: turns a scheduled graph into machine code. It knows `ir` and Cranelift, not Lua.
//!
//! Cranelift selects instructions and allocates registers; everything else is decided before it runs.
//! Every compiled function takes six words and returns two, in Cranelift's `tail` convention.
//!
//! ```text
//! let stubs = Stubs::new(runtime)?;                    once per virtual machine
//! let mut backend = Backend::new(Target::Host)?;       once per compiler thread
//! let compiled = backend.compile(&graph, &schedule, &stubs, request)?;
//! let code = Code::install(&compiled.code, name)?;
//! ```
//!
//! The C function at [`Stubs::enter_address`] then calls `code.entry()`.

mod heat;
mod live_ranges;
mod lower;
#[expect(unsafe_code)]
mod memory;
mod perf_map;
mod runtime;
mod sites;
mod spill_slots;
mod stubs;
mod target;
#[cfg(test)]
#[expect(unsafe_code)]
mod tests;

use std::convert::Infallible;
use std::fmt;
use std::ops::Range;

use cranelift_codegen::Context;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::{Signature, Value};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_module::{FuncId, ModuleReloc};
use moontide_ir::{Graph, NodeId, Schedule};

pub(crate) use memory::{Code, MachineCode};
pub(crate) use perf_map::PerfMap;
pub(crate) use runtime::{Runtime, SizeClass};
pub(crate) use sites::{
    CALLER_WORD, Field, Frame, Layout, Location, SITE_WORD, STAMP, Site, SiteKind, SiteTable, VirtualObject,
    split_site_word,
};
pub(crate) use stubs::Stubs;
pub use target::Target;

use crate::limits::{MAX_LIVE_RANGES, Refusal};

/// A code generator. Reuse it: it keeps its buffers from one compilation to the next.
pub(crate) struct Backend {
    target: Target,
    isa: OwnedTargetIsa,
    context: Context,
    builder_context: FunctionBuilderContext,
}

/// What to produce besides the code.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Request {
    /// The upper half of every frame record's [`SITE_WORD`].
    pub owner: u32,
    /// Fill [`Compiled::source_map`].
    pub source_map: bool,
    /// Fill [`Compiled::listing`] and [`Compiled::source_map`].
    pub listing: bool,
}

/// The result of a compilation.
pub(crate) struct Compiled {
    /// The code, to be given to [`Code::install`].
    pub code: MachineCode,
    /// How to read its frame records.
    pub sites: SiteTable,
    /// The node that each range of the code came from, in ascending order.
    pub source_map: Vec<(Range<u32>, NodeId)>,
    /// The code as text.
    pub listing: Option<Listing>,
}

/// The code in Cranelift's text forms.
#[derive(Clone, Debug)]
pub struct Listing {
    /// The input to Cranelift. An instruction's `@` prefix is the index of its node, in hexadecimal.
    pub clif: String,
    /// The machine instructions after register allocation, before branches are simplified.
    pub assembly: String,
}

/// Code could not be generated or installed: the host is unsupported, or a limit or memory ran out.
#[derive(Clone, Debug)]
pub(crate) struct Error(String);

impl Backend {
    /// A code generator for `target`.
    pub(crate) fn new(target: Target) -> Result<Backend, Error> {
        Ok(Backend {
            target,
            isa: target.isa()?,
            context: Context::new(),
            builder_context: FunctionBuilderContext::new(),
        })
    }

    /// Generates code for a fully optimized graph, within its budget. After a failure the generator
    /// holds half a function, and must be dropped.
    pub(crate) fn compile(
        &mut self,
        graph: &Graph,
        schedule: &Schedule,
        stubs: &Stubs,
        request: Request,
    ) -> Result<Compiled, Refusal> {
        let isa = self.isa.clone();
        let request = Request { source_map: request.source_map || request.listing, ..request };
        let sites = self.build(stubs::compiled_signature(), |builder, parameters| {
            lower::function(builder, parameters, lower::Input { graph, schedule, stubs, isa: &*isa, request })
        })?;
        if !live_ranges::are_at_most(&self.context.func, MAX_LIVE_RANGES) {
            return Err(Refusal::TooLarge);
        }
        let clif = request.listing.then(|| self.context.func.display().to_string());
        self.context.set_disasm(request.listing);
        let code = self.generate()?;
        let output = self.context.take_compiled_code().expect("code was just generated");
        let located = output.buffer.get_srclocs_sorted().iter().filter(|range| !range.loc.is_default());
        let source_map =
            located.map(|range| (range.start..range.end, NodeId::new(range.loc.bits()))).collect();
        let listing = clif.zip(output.vcode).map(|(clif, assembly)| Listing { clif, assembly });
        Ok(Compiled { code, sites, source_map, listing })
    }

    fn assemble(
        &mut self,
        signature: Signature,
        body: impl FnOnce(&mut FunctionBuilder<'_>, &[Value]),
    ) -> Result<MachineCode, Error> {
        let Ok(()) = self.build::<_, Infallible>(signature, |builder, parameters| {
            body(builder, parameters);
            Ok(())
        });
        self.generate()
    }

    /// Starts a new function and has `body` fill it, from its entry block and its parameters.
    fn build<T, E>(
        &mut self,
        signature: Signature,
        body: impl FnOnce(&mut FunctionBuilder<'_>, &[Value]) -> Result<T, E>,
    ) -> Result<T, E> {
        self.context.clear();
        self.context.func.signature = signature;
        let mut builder = FunctionBuilder::new(&mut self.context.func, &mut self.builder_context);
        let entry = builder.create_block();
        builder.append_block_params_for_function_params(entry);
        builder.switch_to_block(entry);
        let parameters = builder.block_params(entry).to_vec();
        let result = body(&mut builder, &parameters)?;
        builder.seal_all_blocks();
        builder.finalize(self.isa.frontend_config());
        Ok(result)
    }

    fn generate(&mut self) -> Result<MachineCode, Error> {
        let outcome = self.context.compile(&*self.isa, &mut ControlPlane::default());
        outcome.map_err(|error| Error(format!("{:?}", error.inner)))?;
        let output = self.context.compiled_code().expect("code was just generated");
        let relocation = |found| ModuleReloc::from_mach_reloc(found, &self.context.func, FuncId::from_u32(0));
        let relocations = output.buffer.relocs().iter().map(relocation).collect();
        Ok(MachineCode { target: self.target, bytes: output.code_buffer().to_vec(), relocations })
    }
}

impl Error {
    fn new(cause: impl fmt::Display) -> Error {
        Error(cause.to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot generate code: {}", self.0)
    }
}

impl std::error::Error for Error {}
