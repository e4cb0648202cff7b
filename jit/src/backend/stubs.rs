//! Stubs: the few functions that convert between calling conventions.
//!
//! A call that rejoins hot code makes the register allocator spill around it, however rarely it
//! runs. Slow paths therefore call a `preserve_all` stub. Such a function cannot return values, and
//! arguments in fixed registers would constrain the hot code, so both pass through a *mailbox* at a
//! constant address. A stub reads it first and writes it last, so stubs may nest.

use std::sync::atomic::AtomicU64;

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    AbiParam, InstBuilder, MemFlagsData, Signature, StackSlotData, StackSlotKind, Value,
};
use cranelift_codegen::isa::CallConv;
use cranelift_frontend::FunctionBuilder;

use super::{Backend, Code, Error, Runtime, Target};

/// How many arguments and results compiled functions have.
pub(super) const ARGUMENTS: usize = 6;
pub(super) const RESULTS: usize = 2;
/// The mailbox word, after the arguments, that holds the address to call.
pub(super) const CALLEE_WORD: usize = ARGUMENTS;

/// A stub that preserves every register.
#[derive(Clone, Copy, Debug)]
pub(super) enum SlowPath {
    Poll,
    Refill,
    Barrier,
    /// Calls the C function in [`CALLEE_WORD`].
    CallRuntime,
    /// Calls the compiled function in [`CALLEE_WORD`].
    CallNative,
}

const SLOW_PATHS: [SlowPath; 5] =
    [SlowPath::Poll, SlowPath::Refill, SlowPath::Barrier, SlowPath::CallRuntime, SlowPath::CallNative];
const ENTER: usize = SLOW_PATHS.len();
const FORWARD: usize = ENTER + 1;

/// The stubs of one virtual machine. They must outlive all code that was compiled with them.
pub(crate) struct Stubs {
    runtime: Runtime,
    mailbox: Box<[AtomicU64; ARGUMENTS + 1]>,
    code: Code,
    /// Where each stub starts in `code`: the slow paths, then `ENTER` and `FORWARD`.
    offsets: Vec<usize>,
}

impl Stubs {
    /// Compiles and installs the stubs.
    pub(crate) fn new(runtime: Runtime) -> Result<Stubs, Error> {
        let mailbox = Box::new([const { AtomicU64::new(0) }; ARGUMENTS + 1]);
        let mut backend = Backend::new(Target::Host)?;
        let c = backend.isa.default_call_conv();
        let mut stubs = Vec::new();
        for path in SLOW_PATHS {
            stubs.push(backend.assemble(signature(CallConv::PreserveAll, 0, 0), |builder, _| {
                slow_path(builder, path, &runtime, mailbox.as_ptr().expose_provenance(), c);
            })?);
        }
        stubs.push(backend.assemble(signature(c, ARGUMENTS + 1, RESULTS), |builder, parameters| {
            let results = call(builder, CallConv::Tail, parameters[ARGUMENTS], &parameters[..ARGUMENTS]);
            builder.ins().return_(&results);
        })?);
        stubs.push(backend.assemble(compiled_signature(), |builder, parameters| {
            forward(builder, parameters, &runtime, c);
        })?);

        let mut all = stubs.remove(0);
        let mut offsets = vec![0];
        for stub in stubs {
            all.bytes.resize(all.bytes.len().next_multiple_of(32), 0);
            offsets.push(all.bytes.len());
            all.bytes.extend(stub.bytes);
        }
        Ok(Stubs { runtime, mailbox, code: Code::install(&all, "moontide stubs")?, offsets })
    }

    /// A C function that calls compiled code. It takes the six arguments, and then the target.
    pub(crate) fn enter_address(&self) -> usize {
        self.address(ENTER)
    }

    /// An entry with the convention of compiled code that passes its arguments to [`Runtime::forward`].
    pub(crate) fn forwarder(&self) -> usize {
        self.address(FORWARD)
    }

    pub(super) fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    pub(super) fn mailbox(&self) -> usize {
        self.mailbox.as_ptr().expose_provenance()
    }

    pub(super) fn slow_path(&self, path: SlowPath) -> usize {
        self.address(path as usize)
    }

    fn address(&self, stub: usize) -> usize {
        self.code.entry() + self.offsets[stub]
    }
}

/// A signature whose arguments and results are all words.
pub(super) fn signature(call_conv: CallConv, arguments: usize, results: usize) -> Signature {
    Signature {
        params: vec![AbiParam::new(I64); arguments],
        returns: vec![AbiParam::new(I64); results],
        call_conv,
    }
}

pub(super) fn compiled_signature() -> Signature {
    signature(CallConv::Tail, ARGUMENTS, RESULTS)
}

fn slow_path(
    builder: &mut FunctionBuilder<'_>,
    path: SlowPath,
    runtime: &Runtime,
    mailbox: usize,
    c: CallConv,
) {
    let (function, count, convention) = match path {
        SlowPath::Poll => (Some(runtime.poll), 1, c),
        SlowPath::Refill => (Some(runtime.refill), 1, c),
        SlowPath::Barrier => (Some(runtime.barrier), 3, c),
        SlowPath::CallRuntime => (None, ARGUMENTS, c),
        SlowPath::CallNative => (None, ARGUMENTS, CallConv::Tail),
    };
    let flags = MemFlagsData::trusted();
    let words = builder.ins().iconst(I64, mailbox as i64);
    let mut arguments: Vec<_> =
        (0..count).map(|i| builder.ins().load(I64, flags, words, 8 * i as i32)).collect();
    let callee = match function {
        Some(function) => {
            arguments.insert(0, builder.ins().iconst(I64, runtime.context as i64));
            builder.ins().iconst(I64, function as i64)
        }
        None => builder.ins().load(I64, flags, words, 8 * CALLEE_WORD as i32),
    };
    let results = call(builder, convention, callee, &arguments);
    let words = builder.ins().iconst(I64, mailbox as i64);
    for (i, result) in results.into_iter().enumerate() {
        builder.ins().store(flags, result, words, 8 * i as i32);
    }
    builder.ins().return_(&[]);
}

fn forward(builder: &mut FunctionBuilder<'_>, parameters: &[Value], runtime: &Runtime, c: CallConv) {
    let slot = builder.create_sized_stack_slot(StackSlotData::new(
        StackSlotKind::ExplicitSlot,
        8 * ARGUMENTS as u32,
        3,
    ));
    let array = builder.ins().stack_addr(I64, slot, 0);
    for (i, &parameter) in parameters.iter().enumerate() {
        builder.ins().store(MemFlagsData::trusted(), parameter, array, 8 * i as i32);
    }
    let context = builder.ins().iconst(I64, runtime.context as i64);
    let callee = builder.ins().iconst(I64, runtime.forward as i64);
    let results = call(builder, c, callee, &[context, array]);
    builder.ins().return_(&results);
}

/// Results come back in scratch registers, so a callee with fewer merely leaves junk in the rest.
fn call(
    builder: &mut FunctionBuilder<'_>,
    convention: CallConv,
    callee: Value,
    arguments: &[Value],
) -> [Value; RESULTS] {
    let signature = builder.import_signature(signature(convention, arguments.len(), RESULTS));
    let call = builder.ins().call_indirect(signature, callee, arguments);
    std::array::from_fn(|i| builder.inst_results(call)[i])
}
