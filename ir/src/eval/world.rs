//! What a graph runs in: its parameters, the memory that exists before it, and how calls answer.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::{Access, Alias, Edge, Graph, NodeId, NodeMap, Op, Width};

/// A small seeded generator (SplitMix64), so that every run repeats.
#[derive(Clone, Debug)]
pub struct Random(pub u64);

impl Random {
    /// A generator that depends on each of the words.
    pub fn from_words(words: &[u64]) -> Self {
        words.iter().fold(Self(0), |mut random, word| Self(random.bits() ^ word))
    }

    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.bits() % bound as u64) as usize
    }

    /// True this many times in a hundred.
    pub fn chance(&mut self, percent: usize) -> bool {
        self.below(100) < percent
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// Mostly a small number, so that comparisons go both ways, and now and then one that is about to wrap.
    pub fn integer(&mut self) -> i64 {
        match self.below(20) {
            0 => self.pick(&[i64::MIN, i64::MIN + 1, i64::MAX - 1, i64::MAX, 1 << 32, 1 << 62]),
            1 => -1 - self.below(3) as i64,
            _ => self.below(9) as i64,
        }
    }
}

/// The surroundings of one run.
///
/// Each alias class is a memory of its own, so classes cannot overlap whatever a test does. A cell that is not
/// preset holds seeded noise, which changes whenever a call writes its group.
#[derive(Clone, Debug, Default)]
pub struct World {
    pub seed: u64,
    pub params: [i64; 6],
    /// The addresses that may be accessed. The start of each serves as a pointer.
    pub objects: Vec<Range<u64>>,
    pub preset: BTreeMap<(u64, Alias), u64>,
    /// The fields, by class and offset, whose noise is pointers.
    pub pointer_fields: Vec<(Alias, i32)>,
}

impl World {
    /// A world that suits the graph: what it uses as a pointer is one of three objects, and all else is small.
    pub fn for_graph(graph: &Graph, seed: u64) -> Self {
        let mut random = Random(seed);
        let objects = (1..=3).map(|object| object << 16..(object << 16) + 4096).collect();
        let mut world = Self { seed, objects, ..Self::default() };
        world.params.fill_with(|| random.integer());
        for node in pointer_sources(graph) {
            match graph.op(node) {
                Op::Param(index) => world.params[usize::from(index)] = world.pointer(&mut random) as i64,
                Op::Load(access) => world.pointer_fields.push((access.alias, access.offset)),
                Op::Int(address @ 0..) => world.objects.push(address as u64..address as u64 + 4096),
                _ => {}
            }
        }
        world
    }

    fn pointer(&self, random: &mut Random) -> u64 {
        self.objects[random.below(self.objects.len())].start
    }

    /// The contents of a cell that the graph has not written since call number `epoch`.
    pub(super) fn contents(&self, address: u64, access: Access, epoch: u64) -> u64 {
        let Access { alias, width, offset, indexed } = access;
        if let Some(&bits) = self.preset.get(&(address, alias)) {
            return bits;
        }
        let mut random =
            Random::from_words(&[self.seed, address, alias.group.into(), alias.id.into(), epoch]);
        let is_pointer = |&(class, at): &(Alias, i32)| class == alias && (indexed || at == offset);
        match width {
            Width::I64 | Width::F64 if self.pointer_fields.iter().any(is_pointer) => {
                self.pointer(&mut random)
            }
            _ => random.below(9) as u64,
        }
    }
}

/// The nodes whose values can become the base of an access.
fn pointer_sources(graph: &Graph) -> Vec<NodeId> {
    let mut stack: Vec<NodeId> = graph.nodes().filter_map(|node| Some(graph.address(node)?.base)).collect();
    let (mut seen, mut sources) = (NodeMap::new(graph, false), Vec::new());
    while let Some(node) = stack.pop() {
        if std::mem::replace(&mut seen[node], true) {
            continue;
        }
        match graph.op(node) {
            op @ (Op::Phi(_) | Op::LoopExitValue | Op::Select) if op.edge(1) == Edge::Data => {
                stack.extend(&graph.inputs(node)[1..]);
            }
            Op::Add => stack.push(graph.input(node, 0)),
            _ => sources.push(node),
        }
    }
    sources
}
