//! Splits loads through memory phis.

use foldhash::HashMap;

use super::{SURVIVAL, Splitter};
use crate::loops::Substitution;
use crate::{Address, Alias, BlockId, Graph, NodeId, Nodes, Op, Overlap, Place, Type};

/// How many memory phis the policy follows from one load, and how many writers it passes between two of them.
const MAX_WEB: usize = 24;
const MAX_STEPS: usize = 64;
/// The share of the allowance for survivors below which a join does not matter to the policy.
const NEGLIGIBLE: f64 = 0.25;

/// What a load finds when it looks up the memory chain.
#[derive(Clone, Copy)]
enum Found {
    /// The value that a store left there.
    Value(NodeId),
    /// The first memory state that may matter: a phi, or something that may write the address.
    Memory(NodeId),
}

fn look_up(graph: &Graph, address: Address, mut memory: NodeId) -> Found {
    for _ in 0..MAX_STEPS {
        match graph.op(memory) {
            Op::Store(_)
                if graph.address(memory).is_some_and(|a| a.overlap(address, graph) == Overlap::Same) =>
            {
                return Found::Value(graph.last_input(memory));
            }
            Op::Store(_) | Op::Call(_) | Op::Safepoint { .. } if !graph.may_write(memory, address) => {}
            Op::LoopExitEffect => {}
            _ => break,
        }
        memory = graph.memory_input(memory);
    }
    Found::Memory(memory)
}

/// What the splitting of loads remembers from round to round.
pub(super) struct Loads {
    progress_rule: bool,
    /// The phi that stands for each place in each memory phi through which it has been split.
    recorded: HashMap<(Place, NodeId), NodeId>,
    /// The policy's verdicts, which hold for a whole web of memory phis.
    verdicts: HashMap<(Place, NodeId), bool>,
    /// The loads that were there at first, by the memory state that matters to them.
    existing: HashMap<(Place, NodeId), NodeId>,
}

impl Loads {
    pub(super) fn new(graph: &Graph, splitter: &Splitter, progress_rule: bool) -> Self {
        let mut existing = HashMap::default();
        for &load in &splitter.pending {
            if let Some(address) = graph.address(load)
                && let Found::Memory(memory) = look_up(graph, address, graph.memory_input(load))
            {
                existing.entry((address.place(graph), memory)).or_insert(load);
            }
        }
        Self { progress_rule, recorded: HashMap::default(), verdicts: HashMap::default(), existing }
    }

    pub(super) fn split(&mut self, graph: &mut Graph, splitter: &mut Splitter, load: NodeId) -> bool {
        let address = graph.address(load).expect("a load");
        let Found::Memory(phi) = look_up(graph, address, graph.memory_input(load)) else { return false };
        if graph.op(phi) != Op::Phi(Type::Memory) || address.access.alias.group == Alias::IMMUTABLE {
            return false;
        }
        let (join, key) = (graph.input(phi, 0), (address.place(graph), phi));
        if let Some(&value) = self.recorded.get(&key).filter(|_| self.progress_rule) {
            let value = convert(graph, splitter, graph.resolve(value), load, splitter.cfg.block_of(join));
            splitter.replace(graph, load, value);
            return true;
        }
        let addresses = if is_fixed_above(graph, splitter, load, join) {
            self.approves(graph, splitter, load, phi).then(|| vec![address; graph.inputs(join).len()])
        } else {
            moving_addresses(graph, splitter, load, phi)
        };
        let Some(addresses) = addresses else { return false };
        let clone = |(index, address)| self.clone_on_edge(graph, splitter, load, address, phi, index);
        let clones: Nodes = addresses.into_iter().enumerate().map(clone).collect();
        let value = splitter.replace_by_phi(graph, load, join, &clones);
        self.recorded.insert(key, value);
        true
    }

    fn clone_on_edge(
        &self,
        graph: &mut Graph,
        splitter: &mut Splitter,
        load: NodeId,
        address: Address,
        phi: NodeId,
        index: usize,
    ) -> NodeId {
        let (join, place) = (graph.input(phi, 0), address.place(graph));
        let source = splitter.source(join, index);
        let value = match look_up(graph, address, graph.input(phi, index + 1)) {
            Found::Value(value) => value,
            Found::Memory(memory)
                if memory == phi && place == graph.address(load).expect("a load").place(graph) =>
            {
                load
            }
            Found::Memory(memory) => {
                self.available(graph, splitter, (place, memory), source).unwrap_or_else(|| {
                    let dependencies = splitter.dependencies_on(graph, load, join, index);
                    let inputs: Nodes =
                        [memory, address.base].into_iter().chain(address.index).chain(dependencies).collect();
                    graph.make(graph.op(load), &inputs)
                })
            }
        };
        convert(graph, splitter, value, load, source)
    }

    /// A load that is made anyway before the end of `block`, and has not been split.
    fn available(
        &self,
        graph: &Graph,
        splitter: &Splitter,
        key: (Place, NodeId),
        block: BlockId,
    ) -> Option<NodeId> {
        self.existing
            .get(&key)
            .copied()
            .filter(|&load| graph.is_live(load) && splitter.is_available(load, block))
    }

    /// The policy for a fixed address. A clone that lands on another memory phi will be split in turn, so what
    /// counts is the clones that survive at the edges of the whole web.
    fn approves(&mut self, graph: &Graph, splitter: &Splitter, load: NodeId, phi: NodeId) -> bool {
        let address = graph.address(load).expect("a load");
        let place = address.place(graph);
        if let Some(&verdict) = self.verdicts.get(&(place, phi)) {
            return verdict;
        }
        let (frequency, in_loop) =
            (splitter.frequency(load), matches!(graph.op(graph.input(phi, 0)), Op::Loop(_)));
        let allowance = if in_loop { frequency } else { SURVIVAL * frequency };
        let (mut web, mut next, mut survival, mut wins) = (vec![phi], 0, 0.0, 0);
        let mut is_stored = false;
        while let Some(&phi) = web.get(next).filter(|_| survival <= allowance) {
            next += 1;
            for (index, &memory) in graph.inputs(phi)[1..].iter().enumerate() {
                let source = splitter.source(graph.input(phi, 0), index);
                match look_up(graph, address, memory) {
                    Found::Value(_) => (wins, is_stored) = (wins + 1, true),
                    Found::Memory(memory) if web.contains(&memory) => wins += 1,
                    Found::Memory(memory)
                        if self.verdicts.get(&(place, memory)) == Some(&true)
                            || self.available(graph, splitter, (place, memory), source).is_some() =>
                    {
                        wins += 1;
                    }
                    Found::Memory(memory)
                        if graph.op(memory) == Op::Phi(Type::Memory)
                            && web.len() < MAX_WEB
                            && is_fixed_above(graph, splitter, load, graph.input(memory, 0))
                            && is_hot_enough(graph, splitter, memory, allowance) =>
                    {
                        web.push(memory);
                    }
                    Found::Memory(_) => survival += splitter.cfg[source].frequency,
                }
            }
        }
        // Outside an innermost loop, a load that waits for no store costs less than a register that is held
        // through the loops within.
        let is_nest =
            |block: BlockId| splitter.cfg[block].in_loop.is_some_and(|id| !splitter.cfg[id].is_innermost);
        let spans_loops = splitter.runs_in[load].is_some_and(is_nest)
            && web.iter().any(|&phi| matches!(graph.op(graph.input(phi, 0)), Op::Loop(_)));
        let verdict = if is_stored {
            survival <= allowance
        } else {
            wins > 0 && survival <= SURVIVAL * frequency && !spans_loops
        };
        if verdict {
            self.verdicts.extend(web.into_iter().map(|phi| ((place, phi), true)));
        }
        verdict
    }
}

/// Whether a clone on this memory phi matters to the cost. One that does not is judged on its own merits later.
fn is_hot_enough(graph: &Graph, splitter: &Splitter, phi: NodeId, allowance: f64) -> bool {
    splitter.cfg.frequency_of(graph.input(phi, 0)) > NEGLIGIBLE * allowance
}

fn is_fixed_above(graph: &Graph, splitter: &Splitter, load: NodeId, join: NodeId) -> bool {
    let address = graph.address(load).expect("a load");
    std::iter::once(address.base).chain(address.index).all(|node| splitter.is_above(node, join))
        && splitter.may_rise_above(graph, load, join)
}

/// The address on each edge of a load whose address comes from the join's phis, if the policy approves. In a
/// loop this finds that `t[i - 1]` is what the last iteration stored in `t[i]`.
fn moving_addresses(
    graph: &mut Graph,
    splitter: &Splitter,
    load: NodeId,
    phi: NodeId,
) -> Option<Vec<Address>> {
    let (address, join) = (graph.address(load)?, graph.input(phi, 0));
    let translates =
        |node| splitter.is_above(node, join) || graph.is_phi_of(graph.split_constant(node).0, join);
    if !std::iter::once(address.base).chain(address.index).all(translates)
        || !splitter.may_rise_above(graph, load, join)
    {
        return None;
    }
    let (mut addresses, mut survival) = (Vec::new(), 0.0);
    for index in 0..graph.inputs(join).len() {
        let mut edge = Substitution::on_edge(graph, join, index);
        let mut image =
            |graph: &mut Graph, node| edge.apply(graph, node, |n| n == node && !splitter.is_above(n, join));
        let base = image(graph, address.base);
        let address = Address { base, index: address.index.map(|node| image(graph, node)), ..address };
        let source = splitter.source(join, index);
        match look_up(graph, address, graph.input(phi, index + 1)) {
            Found::Value(_) => {}
            Found::Memory(_) if source >= splitter.cfg.block_of(join) => return None,
            Found::Memory(_) => survival += splitter.cfg[source].frequency,
        }
        addresses.push(address);
    }
    (survival <= SURVIVAL * splitter.frequency(load).min(splitter.cfg.frequency_of(join)))
        .then_some(addresses)
}

/// A value that was stored or loaded at the address of `load`, as `load` would see it.
fn convert(
    graph: &mut Graph,
    splitter: &mut Splitter,
    value: NodeId,
    load: NodeId,
    block: BlockId,
) -> NodeId {
    let value = graph.reinterpret(value, graph.ty(load));
    splitter.adopt(graph, value, block);
    value
}
