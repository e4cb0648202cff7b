//! The evaluator's memory, and snapshots of it that do not depend on which objects were really allocated.

use std::collections::BTreeMap;
use std::fmt;

use super::{Random, World};
use crate::{Access, Alias, Groups};

/// Allocations lie this far apart, from `FRESH` up, where no computed number is likely to point.
const SPACING: u64 = 1 << 20;
const FRESH: u64 = 0x7a5c_0000_0000;
/// Virtual objects get addresses too, beyond those of all allocations.
const VIRTUAL: u64 = FRESH + (1 << 20) * SPACING;
const FRESH_END: u64 = VIRTUAL + (1 << 20) * SPACING;

/// The bits of a value, or `None` for one that comes from `Undef`.
pub(super) type Bits = Option<u64>;

/// A value as the outside sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    Undefined,
    Bits(u64),
    /// A pointer into an object of the run. Objects are numbered in the order in which the snapshot meets them.
    Pointer {
        object: usize,
        offset: u64,
    },
}

/// Some values, the memory that differs from the world's, and the new objects that those reach.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Snapshot {
    pub values: Vec<Value>,
    /// The site and the number of values of each frame, outermost first. Their values end `values`.
    pub frames: Vec<(u32, usize)>,
    /// By address within the world, or by offset within a new object.
    pub cells: Vec<(Value, Value)>,
}

impl Snapshot {
    /// Whether `other` is the same, but for what is undefined here.
    pub(super) fn allows(&self, other: &Snapshot) -> bool {
        let allows = |a: &Value, b: &Value| *a == Value::Undefined || a == b;
        self.frames == other.frames
            && (self.values.len(), self.cells.len()) == (other.values.len(), other.cells.len())
            && self.values.iter().zip(&other.values).all(|(a, b)| allows(a, b))
            && self.cells.iter().zip(&other.cells).all(|(a, b)| a.0 == b.0 && allows(&a.1, &b.1))
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Value::Undefined => f.write_str("undef"),
            Value::Bits(bits) => write!(f, "{}", bits as i64),
            Value::Pointer { object, offset } => write!(f, "new{object}+{offset}"),
        }
    }
}

impl fmt::Display for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.frames.iter().try_for_each(|(site, _)| write!(f, "@{site}"))?;
        let values: Vec<String> = self.values.iter().map(Value::to_string).collect();
        write!(f, "({})", values.join(", "))?;
        self.cells.iter().try_for_each(|(place, value)| write!(f, " [{place}]={value}"))
    }
}

/// The memory of one run.
pub(super) struct Heap<'w> {
    world: &'w World,
    written: BTreeMap<(u64, Alias), (Access, Bits)>,
    sizes: Vec<u32>,
    /// By group: the number of the last call that wrote it.
    epochs: [u64; Groups::COUNT],
}

impl<'w> Heap<'w> {
    pub(super) fn new(world: &'w World) -> Self {
        Self { world, written: BTreeMap::new(), sizes: Vec::new(), epochs: [0; Groups::COUNT] }
    }

    pub(super) fn allocate(&mut self, size: u32) -> u64 {
        self.sizes.push(size);
        FRESH + (self.sizes.len() as u64 - 1) * SPACING
    }

    /// The address that stands for a virtual object in a snapshot.
    pub(super) fn virtual_address(object: u32) -> u64 {
        VIRTUAL + u64::from(object) * SPACING
    }

    pub(super) fn load(&self, address: u64, access: Access) -> Result<Bits, &'static str> {
        self.check(address, access)?;
        Ok(match self.written.get(&(address, access.alias)) {
            Some(&(_, bits)) => bits,
            None if object_of(address).is_some() => None,
            None => Some(self.unwritten(address, access)),
        })
    }

    pub(super) fn store(&mut self, address: u64, access: Access, bits: Bits) -> Result<(), &'static str> {
        self.check(address, access)?;
        let mask = u64::MAX >> (64 - 8 * access.width.bytes());
        self.written.insert((address, access.alias), (access, bits.map(|bits| bits & mask)));
        Ok(())
    }

    /// Does what call number `call` might: changes the groups in the world, and the numbers in its arguments.
    pub(super) fn scramble(&mut self, groups: Groups, call: u64, arguments: &[Bits]) {
        for group in (1..Groups::COUNT).filter(|&group| groups.0 >> group & 1 != 0) {
            self.epochs[group] = call;
        }
        self.written.retain(|&(address, alias), (_, bits)| {
            let Some(object) = object_of(address) else { return !groups.clobbers(alias) };
            if groups.clobbers(alias) && arguments.contains(&Some(object)) && bits.is_some_and(|b| b < 256) {
                *bits = Some(Random::from_words(&[call, address - object]).below(9) as u64);
            }
            true
        });
    }

    /// Shows `values` and the groups `visible`. `virtual_cells` holds the fields of virtual objects by address.
    pub(super) fn snapshot(
        &self,
        values: &[Bits],
        virtual_cells: &BTreeMap<u64, Bits>,
        visible: Groups,
    ) -> Snapshot {
        let mut met = Vec::new();
        let values = values.iter().map(|&bits| describe(bits, &mut met)).collect();
        let written = || self.written.iter().filter(|(key, _)| visible.contains(key.1));
        let mut cells = Vec::new();
        for (&(address, _), &(access, bits)) in written().filter(|(key, _)| object_of(key.0).is_none()) {
            if bits != Some(self.unwritten(address, access)) {
                cells.push((Value::Bits(address), describe(bits, &mut met)));
            }
        }
        let mut next = 0;
        while let Some(&object) = met.get(next) {
            let real = written().map(|(key, cell)| (key.0, cell.1));
            let fields = real.chain(virtual_cells.iter().map(|(&address, &bits)| (address, bits)));
            for (address, bits) in fields.filter(|field| object_of(field.0) == Some(object)) {
                cells.push((describe(Some(address), &mut met), describe(bits, &mut met)));
            }
            next += 1;
        }
        Snapshot { values, frames: Vec::new(), cells }
    }

    fn unwritten(&self, address: u64, access: Access) -> u64 {
        self.world.contents(address, access, self.epochs[usize::from(access.alias.group)])
    }

    fn check(&self, address: u64, access: Access) -> Result<(), &'static str> {
        let end = address.saturating_add(access.width.bytes().into());
        let inside = match object_of(address) {
            Some(object) => {
                let size = self.sizes.get(((object - FRESH) / SPACING) as usize);
                size.is_some_and(|&size| end <= object + u64::from(size))
            }
            None => self.world.objects.iter().any(|object| object.start <= address && end <= object.end),
        };
        if inside { Ok(()) } else { Err("an access outside every object") }
    }
}

/// The start of the new object into which the address points.
fn object_of(address: u64) -> Option<u64> {
    (FRESH..FRESH_END).contains(&address).then_some(address - address % SPACING)
}

fn describe(bits: Bits, met: &mut Vec<u64>) -> Value {
    let Some(bits) = bits else { return Value::Undefined };
    let Some(start) = object_of(bits) else { return Value::Bits(bits) };
    let object = met.iter().position(|&other| other == start).unwrap_or_else(|| {
        met.push(start);
        met.len() - 1
    });
    Value::Pointer { object, offset: bits - start }
}
