//! Lowers calls. Every callee is an absolute address, so no call has a limited range.

use cranelift_codegen::ir::types::{F64, I64};
use cranelift_codegen::ir::{self as clif, AbiParam, InstBuilder, MemFlagsData, SigRef, Signature, Value};
use cranelift_codegen::isa::CallConv;
use moontide_ir::{CallInfo, CallKind, NodeId, Op};
use smallvec::SmallVec;

use super::Lowering;
use crate::backend::stubs::{ARGUMENTS, CALLEE_WORD, RESULTS, SlowPath};
use crate::backend::{SiteKind, heat};

type Words = SmallVec<[Value; ARGUMENTS]>;

/// A signature whose arguments and results all have one type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Shape {
    convention: CallConv,
    ty: clif::Type,
    arguments: usize,
    results: usize,
}

const COMPILED: Shape = Shape { convention: CallConv::Tail, ty: I64, arguments: ARGUMENTS, results: RESULTS };
const SLOW_PATH: Shape = Shape { convention: CallConv::PreserveAll, ty: I64, arguments: 0, results: 0 };

impl Lowering<'_, '_> {
    pub(super) fn call(&mut self, node: NodeId, info: CallInfo) {
        let graph = self.graph;
        if info.has_state {
            self.fill_record(node, SiteKind::Call);
        }
        let inputs = graph.inputs(node);
        let (callee, arguments) = self.operands(&inputs[2..inputs.len() - usize::from(info.has_state)]);
        let is_native = info.kind == CallKind::Native;
        let results: Words = if heat::is_rare_call(graph, self.cfg, node) {
            let mailbox = self.address_constant(self.stubs.mailbox());
            self.ins().store(MemFlagsData::trusted(), callee, mailbox, 8 * CALLEE_WORD as i32);
            self.call_slow_path(
                if is_native { SlowPath::CallNative } else { SlowPath::CallRuntime },
                &arguments,
            );
            (0..info.results).map(|index| self.slow_path_result(index)).collect()
        } else if is_native {
            self.call_shape(COMPILED, callee, &arguments)
        } else {
            self.call_c(I64, callee, &arguments, info.results.into())
        };
        for result in graph.pinned(node) {
            if let Op::CallResult(index) = graph.op(result) {
                self.define(result, results[usize::from(index)]);
            }
        }
        if heat::is_hot_site(graph, self.cfg, node) {
            self.values.start_epoch();
        }
    }

    pub(super) fn tail_call(&mut self, node: NodeId) {
        let (callee, arguments) = self.operands(&self.graph.inputs(node)[1..]);
        let signature = self.signature(COMPILED);
        self.ins().return_call_indirect(signature, callee, &arguments);
    }

    pub(super) fn pure_call(&mut self, node: NodeId, address: u64) -> Value {
        let arguments: Words = self.graph.inputs(node).iter().map(|&input| self.value(input)).collect();
        let callee = self.ins().iconst(I64, address as i64);
        self.call_c(F64, callee, &arguments, 1)[0]
    }

    /// The values of a callee and its arguments.
    fn operands(&mut self, inputs: &[NodeId]) -> (Value, Words) {
        let arguments = inputs[1..].iter().map(|&input| self.value(input)).collect();
        (self.value(inputs[0]), arguments)
    }

    pub(super) fn call_c(
        &mut self,
        ty: clif::Type,
        callee: Value,
        arguments: &[Value],
        results: usize,
    ) -> Words {
        self.call_shape(
            Shape { convention: self.c_convention, ty, arguments: arguments.len(), results },
            callee,
            arguments,
        )
    }

    /// Calls a stub that preserves all registers.
    pub(super) fn call_slow_path(&mut self, path: SlowPath, arguments: &[Value]) {
        let mailbox = self.address_constant(self.stubs.mailbox());
        for (index, &argument) in arguments.iter().enumerate() {
            self.ins().store(MemFlagsData::trusted(), argument, mailbox, 8 * index as i32);
        }
        let stub = self.address_constant(self.stubs.slow_path(path));
        self.call_shape(SLOW_PATH, stub, &[]);
    }

    pub(super) fn slow_path_result(&mut self, index: u8) -> Value {
        let mailbox = self.address_constant(self.stubs.mailbox());
        self.ins().load(I64, MemFlagsData::trusted(), mailbox, 8 * i32::from(index))
    }

    fn call_shape(&mut self, shape: Shape, callee: Value, arguments: &[Value]) -> Words {
        if shape != SLOW_PATH {
            self.constants.forget();
        }
        let signature = self.signature(shape);
        let call = self.ins().call_indirect(signature, callee, arguments);
        self.builder.inst_results(call).into()
    }

    fn signature(&mut self, shape: Shape) -> SigRef {
        if let Some(&(_, known)) = self.signatures.iter().find(|(other, _)| *other == shape) {
            return known;
        }
        let repeat = |count| vec![AbiParam::new(shape.ty); count];
        let signature = Signature {
            params: repeat(shape.arguments),
            returns: repeat(shape.results),
            call_conv: shape.convention,
        };
        let signature = self.builder.import_signature(signature);
        self.signatures.push((shape, signature));
        signature
    }
}
