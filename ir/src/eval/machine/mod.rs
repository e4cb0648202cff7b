//! Executes a graph's nodes one by one.

mod vectors;

use std::collections::BTreeMap;

use super::heap::{Bits, Heap};
use super::{End, Random, Run, Snapshot, World};
use crate::{
    Address, Cfg, Graph, Groups, NodeId, NodeMap, Op, Schedule, Type, Use, earliest, floating_postorder, fold,
};

/// The value of [`Op::FrameAddress`].
const FRAME_ADDRESS: u64 = 0xf000;

/// A graph with a place for each floating node.
pub(super) struct Program<'g> {
    graph: &'g Graph,
    /// By control node: the values computed after it, inputs first.
    computed: NodeMap<Vec<NodeId>>,
}

impl<'g> Program<'g> {
    pub(super) fn earliest(graph: &'g Graph) -> Self {
        let cfg = graph.cfg();
        let anchors = earliest(graph, &cfg);
        Self::new(graph, &cfg, |node| anchors[node])
    }

    pub(super) fn scheduled(graph: &'g Graph) -> Self {
        let schedule = Schedule::new(graph);
        Self::new(graph, &schedule.cfg, |node| schedule.anchor(node))
    }

    fn new(graph: &'g Graph, cfg: &Cfg, anchor: impl Fn(NodeId) -> NodeId) -> Self {
        let mut computed = NodeMap::new(graph, Vec::new());
        for node in floating_postorder(graph, cfg).into_iter().filter(|&node| graph.ty(node).is_value()) {
            computed[anchor(node)].push(node);
        }
        Self { graph, computed }
    }

    /// Runs to the end, or to the top of a loop iteration at which leaving would give the run `stop_at`.
    pub(super) fn run(&self, world: &World, fuel: u64, stop_at: Option<&Run>) -> Run {
        let graph = self.graph;
        let (values, heap) = (NodeMap::new(graph, None), Heap::new(world));
        let mut machine =
            Machine { graph, world, upper: values.clone(), values, heap, calls: Vec::new(), stop_at };
        let Err((end, last)) = machine.run(&self.computed, fuel);
        Run { calls: machine.calls, end, last }
    }
}

/// Why a run is over, and its last snapshot.
type Stop = (End, Snapshot);

fn fault(what: &'static str) -> Stop {
    (End::Fault(what), Snapshot::default())
}

struct Machine<'a> {
    graph: &'a Graph,
    world: &'a World,
    values: NodeMap<Bits>,
    /// The second lanes of vectors, whose first are in `values`.
    upper: NodeMap<Bits>,
    heap: Heap<'a>,
    calls: Vec<Snapshot>,
    stop_at: Option<&'a Run>,
}

impl Machine<'_> {
    fn run(
        &mut self,
        computed: &NodeMap<Vec<NodeId>>,
        mut fuel: u64,
    ) -> Result<std::convert::Infallible, Stop> {
        let graph = self.graph;
        let mut control = Graph::START;
        loop {
            let cost = 1 + computed[control].len() as u64;
            fuel = fuel.checked_sub(cost).ok_or_else(|| (End::OutOfFuel, Snapshot::default()))?;
            for &node in &computed[control] {
                match graph.ty(node) {
                    Type::V128 => self.set_lanes(node, self.compute_vector(node)),
                    _ => self.values[node] = self.compute(node)?,
                }
            }
            control = match graph.op(control) {
                Op::Branch(_) => graph.arm(control, self.test(control)?),
                _ => self.enter(graph.successor(control).expect("a terminator stops the run"))?,
            };
        }
    }

    /// Follows a control edge and executes the node at its end.
    fn enter(&mut self, edge: Use) -> Result<NodeId, Stop> {
        let (graph, node) = (self.graph, edge.user);
        let inputs = graph.inputs(node);
        match graph.op(node) {
            Op::Merge | Op::Loop(_) | Op::LoopExit => {
                let incoming = |phi| (phi, self.lanes(graph.input(phi, edge.index() + 1)));
                for (phi, lanes) in graph.pinned(node).map(incoming).collect::<Vec<_>>() {
                    self.set_lanes(phi, lanes);
                }
            }
            Op::LoopState => {
                if let Some(goal) = self.stop_at.filter(|goal| goal.calls.len() == self.calls.len()) {
                    let here = self.snapshot(node, &[], Groups::ALL);
                    if here.allows(&goal.last) {
                        return Err((goal.end, here));
                    }
                }
            }
            Op::Guard { .. } if self.test(node)? => {}
            Op::Guard { reason } | Op::Deopt { reason } => {
                return Err((End::Deopt { reason }, self.snapshot(node, &[], Groups::ALL)));
            }
            Op::Return => return Err((End::Return, self.snapshot(node, &inputs[1..], Groups::ALL))),
            Op::TailCall => return Err((End::TailCall, self.snapshot(node, &inputs[1..], Groups::ALL))),
            Op::Store(access) => {
                let bits = self.values[graph.last_input(node)];
                self.heap.store(self.address(node)?, access, bits).map_err(fault)?;
            }
            Op::VectorLoad(access) => self.load_vector(node, access)?,
            Op::VectorStore(access) => self.store_vector(node, access)?,
            Op::Alloc { size } => self.values[node] = Some(self.heap.allocate(size)),
            op @ Op::Call(call) => {
                let operands = &inputs[2..inputs.len() - usize::from(call.has_state)];
                self.calls.push(self.snapshot(node, operands, op.effects().reads));
                let number = self.calls.len() as u64;
                let arguments: Vec<Bits> = operands.iter().map(|&operand| self.values[operand]).collect();
                self.heap.scramble(call.writes, number, &arguments);
                for result in graph.pinned(node) {
                    let Op::CallResult(index) = graph.op(result) else { unreachable!("a call pins results") };
                    let mut random = Random::from_words(&[self.world.seed, number, index.into()]);
                    self.values[result] = Some(random.below(9) as u64);
                }
            }
            // Polls never fire, and nothing is collected.
            _ => {}
        }
        Ok(node)
    }

    fn compute(&self, node: NodeId) -> Result<Bits, Stop> {
        let (graph, op) = (self.graph, self.graph.op(node));
        let input = |index: usize| graph.inputs(node).get(index).map_or(Some(0), |&input| self.values[input]);
        Ok(match op {
            Op::Int(_) | Op::Float(_) | Op::Bool(_) => graph.constant_bits(node),
            Op::Undef(_) => None,
            Op::VirtualRef { object, offset } => {
                Some(Heap::virtual_address(object).wrapping_add_signed(offset.into()))
            }
            Op::Param(index) => Some(self.world.params[usize::from(index)] as u64),
            Op::FrameAddress => Some(FRAME_ADDRESS),
            Op::Load(access) => self.heap.load(self.address(node)?, access).map_err(fault)?,
            Op::Lane { index, .. } => self.lanes(graph.input(node, 0))[usize::from(index)],
            Op::Select => input(0).and_then(|condition| input(if condition != 0 { 1 } else { 2 })),
            Op::PureCall { address } => input(0)
                .zip(input(1))
                .map(|(a, b)| (Random::from_words(&[address, a, b]).below(64) as f64 / 8.0).to_bits()),
            _ => match input(0).zip(input(1)) {
                Some((a, b)) => Some(fold(op, a, b).ok_or_else(|| fault("a division by zero"))?),
                None => None,
            },
        })
    }

    /// The condition of a branch or guard.
    fn test(&self, node: NodeId) -> Result<bool, Stop> {
        let bits = self.values[self.graph.input(node, 1)];
        bits.map(|bits| bits != 0).ok_or_else(|| fault("an undefined condition"))
    }

    fn address(&self, node: NodeId) -> Result<u64, Stop> {
        let address = self.graph.address(node).expect("a load or store");
        self.resolve(address)
    }

    fn resolve(&self, address: Address) -> Result<u64, Stop> {
        let index = address.index.map_or(Some(0), |index| self.values[index]);
        let (base, index) =
            self.values[address.base].zip(index).ok_or_else(|| fault("an undefined address"))?;
        let scaled = index.wrapping_mul(address.access.width.bytes().into());
        Ok(base.wrapping_add(scaled).wrapping_add_signed(address.access.offset.into()))
    }

    /// What the outside sees at `node`: its operands, its frame state if it has one, and memory.
    fn snapshot(&self, node: NodeId, operands: &[NodeId], visible: Groups) -> Snapshot {
        let graph = self.graph;
        let bits = |node: NodeId| self.values[node];
        let mut values: Vec<Bits> = operands.iter().copied().map(bits).collect();
        let (mut frames, mut fields) = (Vec::new(), BTreeMap::new());
        if let Some(view) = graph.state_of(node).map(|state| graph.view_state(state)) {
            for frame in &view.frames {
                frames.push((frame.site, frame.values.len()));
                values.extend(frame.values.iter().copied().map(bits));
            }
            for object in &view.objects {
                for &(offset, _, value) in &object.fields {
                    let address = Heap::virtual_address(object.object).wrapping_add_signed(offset.into());
                    fields.insert(address, bits(value));
                }
            }
        }
        Snapshot { frames, ..self.heap.snapshot(&values, &fields, visible) }
    }
}
