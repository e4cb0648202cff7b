//! Executes vector operations. Memory is accessed element by element, as the scalar loop would.

use super::{Bits, Machine, Stop, fault};
use crate::{Access, Address, NodeId, Op};

type Lanes = [Bits; 2];

impl Machine<'_> {
    pub(super) fn lanes(&self, node: NodeId) -> Lanes {
        [self.values[node], self.upper[node]]
    }

    pub(super) fn set_lanes(&mut self, node: NodeId, lanes: Lanes) {
        [self.values[node], self.upper[node]] = lanes;
    }

    pub(super) fn compute_vector(&self, node: NodeId) -> Lanes {
        let inputs = self.graph.inputs(node);
        let lane = |lane: usize| {
            let input = |index: usize| {
                let is_vector = self.graph.ty(inputs[index]) == crate::Type::V128;
                self.lanes(inputs[index])[if is_vector { lane } else { 0 }]
            };
            match self.graph.op(node) {
                Op::Pack => input(lane),
                Op::Lanewise(op) => op.fold(input(0)?, input(inputs.len() - 1)?),
                // A blend or a select.
                _ => input(if input(0)? != 0 { 1 } else { 2 }),
            }
        };
        [lane(0), lane(1)]
    }

    pub(super) fn load_vector(&mut self, node: NodeId, access: Access) -> Result<(), Stop> {
        let mut lanes = [Some(0); 2];
        for (address, lane, shift) in self.elements(&self.graph.inputs(node)[1..], access)? {
            let element = self.heap.load(address, access).map_err(fault)?;
            lanes[lane] = lanes[lane].zip(element).map(|(bits, element)| bits | element << shift);
        }
        self.set_lanes(node, lanes);
        Ok(())
    }

    pub(super) fn store_vector(&mut self, node: NodeId, access: Access) -> Result<(), Stop> {
        let lanes = self.lanes(self.graph.last_input(node));
        for (address, lane, shift) in self.elements(&self.graph.inputs(node)[2..], access)? {
            self.heap.store(address, access, lanes[lane].map(|bits| bits >> shift)).map_err(fault)?;
        }
        Ok(())
    }

    /// The address of each element, its lane, and its first bit there. `operands` begins with a base and an index.
    fn elements(&self, operands: &[NodeId], access: Access) -> Result<Vec<(u64, usize, usize)>, Stop> {
        let start = self.resolve(Address { access, base: operands[0], index: Some(operands[1]) })?;
        let offsets = (0..16).step_by(access.width.bytes() as usize);
        Ok(offsets.map(|offset| (start.wrapping_add(offset as u64), offset / 8, offset % 8 * 8)).collect())
    }
}
