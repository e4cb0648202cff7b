//! A function's bytecode as the interpreter runs it: with its constants, caches and profile.

use std::any::Any;
use std::cell::{Cell, OnceCell, RefCell};
use std::mem::{Discriminant, discriminant};
use std::rc::Rc;

use foldhash::HashMap;
use moontide_bytecode::{Chunk, Constant, Function, Instr};
use smallvec::SmallVec;

use crate::memory::{Gc, Header, OutOfMemory};
use crate::object::{Closure, Str, VarCell};
use crate::profile::{CallSite, Feedback, Few, FieldSite};
use crate::table::{ShapeId, Table, TablePlan};
use crate::value::Value;
use crate::watch::{Assumptions, Watch};
use crate::{Field, Heap, field};

/// An instruction beside what the interpreter has seen it do.
#[repr(C)]
pub struct Op {
    pub instr: Instr,
    pub feedback: Feedback,
}

/// Whether all closures of a prototype have the same cell for one upvalue, as they do for `_ENV`
/// and for the locals of a module. Compiled code then needs no closure to find it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SharedCell {
    NoClosures,
    /// Held weakly.
    Same(VarCell),
    Varies,
}

/// What a table constructor has learned about the tables that it makes.
#[derive(Default)]
pub struct TableSite {
    pub shape: Cell<Option<ShapeId>>,
    /// Room to leave for fields and items that are added after construction.
    pub(crate) extra_fields: Cell<u8>,
    pub(crate) extra_items: Cell<u8>,
    /// Counts the tables that it makes, from one sample to the next.
    pub made: Cell<u8>,
    /// The latest layout, unless the array needs a buffer of its own.
    pub plan: Cell<Option<TablePlan>>,
    /// The newest sample, valid while the count of collections is the one beside it.
    pub last: Cell<Option<(Table, u64)>>,
}

/// Lives for as long as any function of a chunk does, and has the heap count the chunk's memory.
#[derive(Default)]
#[repr(C)]
pub struct ChunkObject {
    header: Header,
    /// The chunk's name, and other names in it, that C code has been given. Each ends in a zero.
    pub c_source: OnceCell<Vec<u8>>,
    pub c_names: RefCell<HashMap<Vec<u8>, Vec<u8>>>,
}

#[repr(C)]
pub struct ProtoObject {
    header: Header,
    pub params: u8,
    pub is_vararg: bool,
    pub registers: u8,
    /// Calls until the higher tier is next asked about this function. Zero while it has code.
    pub countdown: Cell<u32>,
    /// Where compiled code calls this function: its own code, or a stub that interprets it.
    entry: Cell<usize>,
    pub code: Box<[Op]>,
    pub constants: Box<[Value]>,
    pub field_sites: Box<[FieldSite]>,
    pub call_sites: Box<[CallSite]>,
    pub(crate) table_sites: Box<[TableSite]>,
    /// The shapes of the tables whose metamethods an instruction has called, in order of `pc`.
    pub(crate) receivers: RefCell<Vec<(u32, Few<ShapeId>)>>,
    pub children: Box<[Proto]>,
    pub shared_cells: Box<[Cell<SharedCell>]>,
    /// Set once a `function t.name()` statement for this function has made its table a singleton.
    pub has_made_singleton: Cell<bool>,
    pub chunk: Rc<Chunk>,
    pub chunk_owner: Gc<ChunkObject>,
    pub index: u32,
    /// What the code at `entry` relies on.
    pub assumptions: RefCell<Option<Rc<Assumptions>>>,
    /// The higher tier's own record of this function.
    pub tier_state: OnceCell<Box<dyn Any>>,
}

impl ProtoObject {
    pub const ENTRY: Field<usize> = field!(ProtoObject, entry);

    #[inline]
    pub fn function(&self) -> &Function {
        &self.chunk.functions[self.index as usize]
    }

    /// The index of the instruction at `op`.
    #[inline]
    pub fn pc_of(&self, op: *const Op) -> usize {
        (op as usize - self.code.as_ptr() as usize) / size_of::<Op>()
    }

    /// The source line of an instruction, unless it was stripped.
    pub fn line(&self, pc: usize) -> Option<u32> {
        self.function().lines.get(pc).copied()
    }

    /// The chunk's name as error messages show it.
    pub fn short_source(&self) -> Vec<u8> {
        self.chunk.source.as_deref().map_or_else(|| b"?".to_vec(), moontide_bytecode::short_source)
    }

    pub fn field_site(&self, pc: usize) -> &FieldSite {
        &self.field_sites[self.code[pc].feedback.site()]
    }

    pub fn call_site(&self, pc: usize) -> &CallSite {
        &self.call_sites[self.code[pc].feedback.site()]
    }

    #[inline(always)]
    pub fn has_code(&self) -> bool {
        self.countdown.get() == 0
    }

    #[inline(always)]
    pub fn entry(&self) -> usize {
        self.entry.get()
    }

    pub fn set_entry(&self, entry: usize) {
        self.entry.set(entry);
    }
}

pub type Proto = Gc<ProtoObject>;

impl Proto {
    /// What its profile refers to weakly.
    pub(crate) fn cached_objects<'a>(self) -> impl Iterator<Item = Value> + 'a {
        let targets = self.get_ref().call_sites.iter().flat_map(CallSite::target_objects);
        targets.chain(self.get_ref().shared_cells.iter().filter_map(|shared| match shared.get() {
            SharedCell::Same(cell) => Some(cell.into()),
            SharedCell::NoClosures | SharedCell::Varies => None,
        }))
    }
}

/// Each field access has a site of its own, up to this many. Beyond that the function is data, and
/// instructions that do the same with the same key share one.
const MAX_PRIVATE_FIELD_SITES: usize = 1 << 14;

/// Numbers the field sites of one function.
#[derive(Default)]
struct FieldKeys {
    /// The key of each site, as a constant index.
    keys: SmallVec<[u32; 32]>,
    shared: Option<HashMap<(Discriminant<Instr>, u32), usize>>,
}

impl FieldKeys {
    fn site(&mut self, instr: Instr, key: u32) -> usize {
        let unused = self.keys.len();
        let site = match unused {
            ..MAX_PRIVATE_FIELD_SITES => unused,
            _ => *self.shared.get_or_insert_default().entry((discriminant(&instr), key)).or_insert(unused),
        };
        if site == unused {
            self.keys.push(key);
        }
        site
    }
}

impl Heap {
    /// Makes a closure of the chunk's entry function, with `env` as its first upvalue.
    pub fn instantiate(&mut self, chunk: Rc<Chunk>, env: Value) -> Result<Closure, OutOfMemory> {
        let chunk_bytes = chunk.memory();
        self.memory.check_room(chunk_bytes)?;
        let owner = self.memory.place_owner(ChunkObject::default(), chunk_bytes);
        let mut strings = SmallVec::<[_; 32]>::from_elem(None, chunk.strings.len());
        let mut protos = SmallVec::<[Proto; 4]>::with_capacity(chunk.functions.len());
        for (index, function) in chunk.functions.iter().enumerate() {
            self.memory.check_room(function.code.len() * size_of::<Op>())?;
            let mut constants = Vec::with_capacity(function.constants.len());
            for &constant in &function.constants {
                constants.push(self.constant(&chunk, &mut strings, constant)?);
            }
            let children = function.functions.iter().map(|&child| protos[child as usize]).collect();
            protos.push(self.new_proto(&chunk, owner, index, constants.into(), children)?);
        }
        let entry = *protos.last().expect("a chunk has an entry function");
        Ok(self.new_closure(entry, |heap, index| heap.new_cell(if index == 0 { env } else { Value::NIL })))
    }

    fn constant(
        &mut self,
        chunk: &Chunk,
        strings: &mut [Option<Str>],
        constant: Constant,
    ) -> Result<Value, OutOfMemory> {
        Ok(match constant {
            Constant::Bool(value) => value.into(),
            Constant::Int(value) => value.into(),
            Constant::Float(value) => value.into(),
            Constant::Str(index) => match strings[index as usize] {
                Some(string) => string.into(),
                None => {
                    (*strings[index as usize].insert(self.new_string(&chunk.strings[index as usize])?)).into()
                }
            },
        })
    }

    fn new_proto(
        &mut self,
        chunk: &Rc<Chunk>,
        chunk_owner: Gc<ChunkObject>,
        index: usize,
        constants: Box<[Value]>,
        children: Box<[Proto]>,
    ) -> Result<Proto, OutOfMemory> {
        let function = &chunk.functions[index];
        let (mut field_keys, mut calls) = (FieldKeys::default(), 0);
        let code: Box<[Op]> = (function.code.iter())
            .map(|&instr| {
                let feedback = match instr {
                    _ if let Some(key) = instr.key() => Feedback::for_site(field_keys.site(instr, key)),
                    Instr::Call { .. } | Instr::TailCall { .. } | Instr::ForInCall { .. } => {
                        calls += 1;
                        Feedback::for_site(calls - 1)
                    }
                    Instr::Loop { .. } | Instr::ForLoop { .. } => {
                        Feedback::for_back_edge(self.uncompiled.iterations)
                    }
                    _ => Feedback::default(),
                };
                Op { instr, feedback }
            })
            .collect();
        let bytes = size_of_val(&*code)
            + size_of_val(&*constants)
            + field_keys.keys.len() * size_of::<FieldSite>()
            + calls * size_of::<CallSite>()
            + function.templates.len() * size_of::<TableSite>()
            + function.upvalues.len() * size_of::<SharedCell>();
        self.memory.check_room(bytes)?;
        let field_site =
            |&key: &u32| FieldSite::new(constants[key as usize].as_str().expect("keys are strings"));
        let field_sites = field_keys.keys.iter().map(field_site).collect();
        let call_sites = (0..calls).map(|_| CallSite::default()).collect();
        let proto = ProtoObject {
            header: Header::default(),
            params: function.params,
            is_vararg: function.is_vararg,
            registers: function.registers,
            countdown: self.uncompiled.calls.into(),
            entry: self.uncompiled.entry.into(),
            code,
            constants,
            field_sites,
            call_sites,
            table_sites: function.templates.iter().map(|_| TableSite::default()).collect(),
            receivers: RefCell::default(),
            children,
            shared_cells: function.upvalues.iter().map(|_| SharedCell::NoClosures.into()).collect(),
            has_made_singleton: Cell::new(false),
            chunk: Rc::clone(chunk),
            chunk_owner,
            index: index as u32,
            assumptions: RefCell::default(),
            tier_state: OnceCell::new(),
        };
        let proto = self.memory.place_owner(proto, bytes);
        self.gc.protos.push(proto);
        Ok(proto)
    }

    /// Records that a closure of `proto` gets `cell`, or an unknown one, as upvalue `index`.
    #[inline(always)]
    pub fn note_capture(&mut self, proto: Proto, index: usize, cell: Option<VarCell>) {
        let shared = &proto.shared_cells[index];
        match (shared.get(), cell) {
            (SharedCell::Varies, _) => {}
            (SharedCell::Same(known), Some(cell)) if known == cell => {}
            (SharedCell::NoClosures, Some(cell)) => {
                self.memory.promote_for(proto, cell.into());
                shared.set(SharedCell::Same(cell));
            }
            _ => {
                shared.set(SharedCell::Varies);
                self.fire(Watch::Capture(proto, index as u8));
            }
        }
    }
}
