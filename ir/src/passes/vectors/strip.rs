//! Writes the body of a vector loop: one strip of iterations, as a [`Plan`] lays it out.
//!
//! Each value is made in the form that the plan chose, and is packed or taken apart where a user needs the other.

use foldhash::HashMap;

use super::kernel::{Kernel, Stream, operands};
use super::plan::Plan;
use crate::loops::Polynomial;
use crate::{Access, Graph, Lanewise, NodeId, Nodes, Op, Type};

pub(super) struct Strip<'a> {
    pub graph: &'a mut Graph,
    kernel: &'a Kernel<'a>,
    plan: &'a Plan,
    /// The vector loop.
    header: NodeId,
    /// How many iterations came before the strip.
    done: NodeId,
    /// The last control node and memory state so far.
    pub control: NodeId,
    pub memory: NodeId,
    /// By value and iteration of the strip.
    pub scalars: HashMap<(NodeId, u32), NodeId>,
    /// By value and part of the strip.
    pub vectors: HashMap<(NodeId, u32), NodeId>,
}

impl<'a> Strip<'a> {
    pub(super) fn new(
        graph: &'a mut Graph,
        kernel: &'a Kernel<'a>,
        plan: &'a Plan,
        header: NodeId,
        done: NodeId,
        memory: NodeId,
    ) -> Self {
        let (scalars, vectors) = Default::default();
        Strip { graph, kernel, plan, header, done, control: header, memory, scalars, vectors }
    }

    /// Makes the loads and stores, in the order of the original.
    pub(super) fn access_memory(&mut self) {
        let (kernel, plan) = (self.kernel, self.plan);
        for stream in kernel.streams.iter().filter(|stream| plan.slice.contains(&stream.node)) {
            if plan.vectors.contains(&stream.node) {
                (0..plan.parts()).for_each(|part| self.access_vector(stream, part));
            } else {
                (0..plan.length).for_each(|iteration| self.access_scalar(stream, iteration));
            }
        }
    }

    fn access_vector(&mut self, stream: &Stream, part: u32) {
        let value = stream.is_store.then(|| self.vector(self.graph.last_input(stream.node), part));
        // Going down, the last of its iterations has the lowest address.
        let width = self.plan.length / self.plan.parts();
        let (access, address) =
            self.address(stream, width * part + if self.is_descending() { width - 1 } else { 0 });
        match value {
            Some(value) => self.store(Op::VectorStore(access), &address, value),
            None => {
                self.control =
                    self.graph.add(Op::VectorLoad(access), &[&[self.control], &address[..]].concat());
                self.vectors.insert((stream.node, part), self.control);
            }
        }
    }

    fn is_descending(&self) -> bool {
        self.kernel.direction < 0
    }

    /// Which of a vector's two iterations is in a lane, and the other way round. Lanes are in the order of memory.
    fn lane_order(&self, index: u32) -> u32 {
        index ^ u32::from(self.is_descending())
    }

    fn access_scalar(&mut self, stream: &Stream, iteration: u32) {
        let value = stream.is_store.then(|| self.scalar(self.graph.last_input(stream.node), iteration));
        let (access, address) = self.address(stream, iteration);
        match value {
            Some(value) => self.store(Op::Store(access), &address, value),
            None => {
                let load = self
                    .graph
                    .make(Op::Load(access), &[&[self.memory], &address[..], &[self.header]].concat());
                self.scalars.insert((stream.node, iteration), load);
            }
        }
    }

    fn store(&mut self, op: Op, address: &[NodeId], value: NodeId) {
        self.control = self.graph.add(op, &[&[self.control, self.memory], address, &[value]].concat());
        self.memory = self.control;
    }

    /// The access, base and index in one iteration. All consecutive streams share one index, so an array takes one
    /// register, and its constant part goes into the offset.
    fn address(&mut self, stream: &Stream, iteration: u32) -> (Access, Nodes) {
        self.graph.inherit_origin(stream.node);
        let access = stream.address.access;
        if !access.indexed {
            return (access, Nodes::from_slice(&[stream.address.base]));
        }
        let skipped = &stream.index.step * &(i64::from(iteration) * stream.element_size()).into();
        let start = stream.start(self.graph) + &skipped;
        let offset = i32::try_from(start.constant).unwrap_or(0);
        let base = (start + -i64::from(offset)).emit(self.graph);
        let index = (&stream.index.step * &Polynomial::of(self.graph, self.done)).emit(self.graph);
        (Access { offset, ..access }, Nodes::from_slice(&[base, index]))
    }

    /// The value of a node in one iteration of the strip.
    pub(super) fn scalar(&mut self, node: NodeId, iteration: u32) -> NodeId {
        if let Some(&known) = self.scalars.get(&(node, iteration)) {
            return known;
        }
        let (op, ty) = (self.graph.op(node), self.graph.ty(node));
        let value = if !self.plan.slice.contains(&node) {
            node
        } else if self.plan.vectors.contains(&node) {
            let vector = self.vector(node, iteration / 2);
            let lane = Op::Lane { index: self.lane_order(iteration % 2) as u8, is_float: ty == Type::F64 };
            let lane = self.graph.make(lane, &[vector]);
            if ty == Type::Bool { self.graph.make_with_int(Op::Ne, lane, 0) } else { lane }
        } else if self.kernel.inductions.contains_key(&node) {
            let done = Polynomial::of(self.graph, self.done) + i64::from(iteration);
            self.induction(node, &done)
        } else if op.is_pinned() {
            self.scalar(self.graph.back_value(node), iteration - 1)
        } else {
            let operands = Nodes::from_slice(operands(self.graph, node));
            let mut inputs: Nodes = operands.iter().map(|&operand| self.scalar(operand, iteration)).collect();
            inputs.extend(op.first_dependency().map(|_| self.header));
            self.graph.inherit_origin(node);
            self.graph.make(op, &inputs)
        };
        self.scalars.insert((node, iteration), value);
        value
    }

    /// The value of an induction variable after so many iterations.
    pub(super) fn induction(&mut self, phi: NodeId, iterations: &Polynomial) -> NodeId {
        let start = Polynomial::of(self.graph, self.graph.entry_value(phi));
        (start + &(&self.kernel.inductions[&phi] * iterations)).emit(self.graph)
    }

    /// The values of a node in one part of the strip. A condition is a mask.
    pub(super) fn vector(&mut self, node: NodeId, part: u32) -> NodeId {
        if let Some(&known) = self.vectors.get(&(node, part)) {
            return known;
        }
        let value = if self.plan.vectors.contains(&node) {
            self.compute_vector(node, part)
        } else {
            let lanes = [0, 1].map(|lane| self.lane(node, 2 * part + self.lane_order(lane)));
            self.graph.make(Op::Pack, &lanes)
        };
        self.vectors.insert((node, part), value);
        value
    }

    /// A scalar value as it looks in a lane.
    fn lane(&mut self, node: NodeId, iteration: u32) -> NodeId {
        let value = self.scalar(node, iteration);
        if self.plan.is_bytes() {
            let byte = self.graph.make_with_int(Op::And, value, 0xff);
            return self.graph.make_with_int(Op::Mul, byte, i64::from_le_bytes([1; 8]));
        }
        if self.graph.ty(value) != Type::Bool {
            return value;
        }
        let bit = self.graph.make(Op::BoolToInt, &[value]);
        self.graph.make_with_int(Op::Mul, bit, -1)
    }

    fn compute_vector(&mut self, node: NodeId, part: u32) -> NodeId {
        let (op, operands) = (self.graph.op(node), Nodes::from_slice(operands(self.graph, node)));
        let types = Lanewise::of(op).map_or(&[Type::V128; 3][..], Lanewise::operands);
        let widen = |(&operand, &ty): (&NodeId, &Type)| {
            if ty == Type::V128 { self.vector(operand, part) } else { operand }
        };
        let mut inputs: Nodes = operands.iter().zip(types).map(widen).collect();
        self.graph.inherit_origin(node);
        let op = match op {
            Op::FloatToBits | Op::BitsToFloat => return inputs[0],
            Op::Select => return self.graph.make(Op::Blend, &inputs),
            Op::BoolAnd => Op::And,
            Op::BoolOr => Op::Or,
            Op::Not => {
                let ones = self.graph.int(-1);
                inputs.push(self.graph.make(Op::Pack, &[ones, ones]));
                Op::Xor
            }
            Op::BoolToInt => {
                inputs.push(self.graph.int(63));
                Op::ShrU
            }
            op => op,
        };
        self.graph.make(
            Op::Lanewise(Lanewise::of(op).expect("the plan chose only what has a vector form")),
            &inputs,
        )
    }
}
