//! Lowers vector operations. The IR's vectors have no lane type, so each use casts, which costs nothing.

use cranelift_codegen::ir::types::{F64X2, I64X2};
use cranelift_codegen::ir::{self as clif, ConstantData, InstBuilder, MemFlagsData, Value};
use moontide_ir::{Access, Address, NodeId, Op, Type};

use super::Lowering;
use super::arithmetic::{Comparison, comparison};
use super::memory::ACCESS;

fn vector_of(lane: Type) -> clif::Type {
    if lane == Type::F64 { F64X2 } else { I64X2 }
}

impl Lowering<'_, '_> {
    /// A vector's value with the given lanes. No frame state holds a vector, so it has no spill slot.
    pub(super) fn vector(&mut self, node: NodeId, ty: clif::Type) -> Value {
        let value = self.values.original(node).expect("a vector is made where it is scheduled");
        self.cast(value, ty)
    }

    fn cast(&mut self, value: Value, ty: clif::Type) -> Value {
        if self.builder.func.dfg.value_type(value) == ty {
            value
        } else {
            self.ins().bitcast(ty, MemFlagsData::new(), value)
        }
    }

    fn natural_type(&self, node: NodeId) -> clif::Type {
        self.values.original(node).map_or(I64X2, |value| self.builder.func.dfg.value_type(value))
    }

    pub(super) fn load_vector(&mut self, node: NodeId, access: Access) -> Value {
        let (pointer, offset) = self.vector_pointer(&self.graph.inputs(node)[1..], access);
        self.ins().load(vector_of(access.width.ty()), ACCESS, pointer, offset)
    }

    pub(super) fn store_vector(&mut self, node: NodeId, access: Access) {
        let (pointer, offset) = self.vector_pointer(&self.graph.inputs(node)[2..], access);
        let stored = self.graph.last_input(node);
        let value = self.vector(stored, self.natural_type(stored));
        self.ins().store(ACCESS, value, pointer, offset);
    }

    fn vector_pointer(&mut self, operands: &[NodeId], access: Access) -> (Value, i32) {
        self.pointer(Address { access, base: operands[0], index: Some(operands[1]) })
    }

    pub(super) fn lanewise(&mut self, node: NodeId, op: Op) -> Value {
        let (operands, _) = op.signature().expect("lanewise operations are arithmetic");
        let (inputs, ty) = (self.graph.inputs(node), vector_of(operands[0]));
        let a = self.vector(inputs[0], ty);
        let b = match inputs.get(1) {
            None => return self.unary(op, a),
            Some(&b) if self.graph.ty(b) == Type::V128 => self.vector(b, ty),
            Some(&count) => self.value(count),
        };
        match comparison(op) {
            Some(Comparison::Int(code)) => self.ins().icmp(code, a, b),
            Some(Comparison::Float(code)) => self.ins().fcmp(code, a, b),
            None => self.binary(op, a, b),
        }
    }

    pub(super) fn pack(&mut self, node: NodeId) -> Value {
        let (graph, [low, high]) = (self.graph, [0, 1].map(|lane| self.graph.input(node, lane)));
        let ty = vector_of(graph.ty(low));
        if let Some((low, high)) = graph.constant_bits(low).zip(graph.constant_bits(high)) {
            let bytes = (u128::from(high) << 64 | u128::from(low)).to_le_bytes();
            let constant = self.builder.func.dfg.constants.insert(ConstantData::from(&bytes[..]));
            return self.ins().vconst(ty, constant);
        }
        let first = self.value(low);
        let both = self.ins().splat(ty, first);
        if low == high {
            return both;
        }
        let second = self.value(high);
        self.ins().insertlane(both, second, 1)
    }

    pub(super) fn lane(&mut self, node: NodeId, index: u8) -> Value {
        let vector = self.vector(self.graph.input(node, 0), vector_of(self.graph.ty(node)));
        self.ins().extractlane(vector, index)
    }

    pub(super) fn blend(&mut self, node: NodeId) -> Value {
        let ty = self.natural_type(self.graph.input(node, 1));
        let [mask, set, clear] = [0, 1, 2].map(|index| self.vector(self.graph.input(node, index), ty));
        self.ins().bitselect(mask, set, clear)
    }
}
