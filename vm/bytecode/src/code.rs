//! The register bytecode, as plain data that knows nothing of the heap.
//!
//! Invariants that the interpreter and the JIT rely on:
//!
//! - Registers, constants, upvalues, templates and functions that an instruction names exist.
//! - Only `Loop` and `ForLoop` jump backwards. `for`, `while` and `repeat` loops are entered at
//!   their first instruction, which is the target of their back edge.
//! - An instruction that leaves [`OPEN`] values is followed by the one that takes them, with
//!   nothing in between but the `Close`s of a `return`.
//! - A captured local lives in a cell from its `NewCell` on. Only `GetCell`, `SetCell`, `Close` and
//!   a [`Capture::Local`] read that register.
//! - No register is read before it is written, and the last instruction is a `Return`.

use smallvec::SmallVec;

use crate::Strings;

/// A register of the running function.
pub type Reg = u8;

/// In place of a count: "all values up to the top of the stack".
pub const OPEN: u8 = u8::MAX;

/// One instruction. `k` and `key` index [`Function::constants`], where a `key` is a short string.
/// A jump goes to `pc + 1 + offset`; a conditional one is taken if its test gives `when`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
#[rustfmt::skip]
pub enum Instr {
    Move { dst: Reg, src: Reg },
    LoadNil { dst: Reg, count: u8 },
    LoadBool { dst: Reg, value: bool },
    LoadInt { dst: Reg, value: i32 },
    LoadConst { dst: Reg, k: u32 },

    /// Replaces the value in `reg` by a fresh cell that holds it.
    NewCell { reg: Reg },
    GetCell { dst: Reg, cell: Reg },
    SetCell { cell: Reg, src: Reg },
    GetUpvalue { dst: Reg, upvalue: u8 },
    SetUpvalue { upvalue: u8, src: Reg },
    Closure { dst: Reg, function: u32 },

    /// `dst = upvalue[key]`, for `_ENV` and for any other upvalue.
    GetUpField { dst: Reg, upvalue: u8, key: u32 },
    SetUpField { upvalue: u8, src: Reg, key: u32 },
    GetField { dst: Reg, object: Reg, key: u32 },
    SetField { object: Reg, src: Reg, key: u32 },
    /// `dst + 1 = object; dst = object[key]`.
    GetMethod { dst: Reg, object: Reg, key: u32 },
    GetIndex { dst: Reg, object: Reg, index: Reg },
    SetIndex { object: Reg, index: Reg, src: Reg },
    GetItem { dst: Reg, object: Reg, index: i32 },
    SetItem { object: Reg, src: Reg, index: i32 },
    NewTable { dst: Reg, template: u32 },
    /// Stores the `count` registers after `table` at the keys from `first` on.
    SetList { table: Reg, count: u8, first: u32 },

    Add { dst: Reg, lhs: Reg, rhs: Reg },
    Sub { dst: Reg, lhs: Reg, rhs: Reg },
    Mul { dst: Reg, lhs: Reg, rhs: Reg },
    Div { dst: Reg, lhs: Reg, rhs: Reg },
    Mod { dst: Reg, lhs: Reg, rhs: Reg },
    IDiv { dst: Reg, lhs: Reg, rhs: Reg },
    Pow { dst: Reg, lhs: Reg, rhs: Reg },
    BAnd { dst: Reg, lhs: Reg, rhs: Reg },
    BOr { dst: Reg, lhs: Reg, rhs: Reg },
    BXor { dst: Reg, lhs: Reg, rhs: Reg },
    Shl { dst: Reg, lhs: Reg, rhs: Reg },
    Shr { dst: Reg, lhs: Reg, rhs: Reg },
    // With a numeric constant on the right, or on the left if `swapped`.
    AddK { dst: Reg, lhs: Reg, swapped: bool, k: u32 },
    MulK { dst: Reg, lhs: Reg, swapped: bool, k: u32 },
    SubK { dst: Reg, lhs: Reg, k: u32 },
    DivK { dst: Reg, lhs: Reg, k: u32 },
    ModK { dst: Reg, lhs: Reg, k: u32 },
    IDivK { dst: Reg, lhs: Reg, k: u32 },
    PowK { dst: Reg, lhs: Reg, k: u32 },
    BAndK { dst: Reg, lhs: Reg, k: u32 },
    BOrK { dst: Reg, lhs: Reg, k: u32 },
    BXorK { dst: Reg, lhs: Reg, k: u32 },
    ShlK { dst: Reg, lhs: Reg, k: u32 },
    ShrK { dst: Reg, lhs: Reg, k: u32 },
    Neg { dst: Reg, src: Reg },
    BNot { dst: Reg, src: Reg },
    Not { dst: Reg, src: Reg },
    Len { dst: Reg, src: Reg },
    /// Joins `count >= 2` temporaries into the first of them, and may overwrite the others.
    Concat { first: Reg, count: u8 },

    Jump { offset: i32 },
    /// A back edge.
    Loop { offset: i32 },
    JumpIf { src: Reg, when: bool, offset: i32 },
    /// `JumpIf` that also copies `src` to `dst` when it jumps.
    JumpIfSet { dst: Reg, src: Reg, when: bool, offset: i32 },
    JumpEq { lhs: Reg, rhs: Reg, when: bool, offset: i32 },
    JumpLt { lhs: Reg, rhs: Reg, when: bool, offset: i32 },
    JumpLe { lhs: Reg, rhs: Reg, when: bool, offset: i32 },
    // With one of the first 256 constants: any for equality, a number for order.
    JumpEqK { lhs: Reg, k: u8, when: bool, offset: i32 },
    JumpLtK { lhs: Reg, k: u8, when: bool, offset: i32 },
    JumpLeK { lhs: Reg, k: u8, when: bool, offset: i32 },
    JumpGtK { lhs: Reg, k: u8, when: bool, offset: i32 },
    JumpGeK { lhs: Reg, k: u8, when: bool, offset: i32 },
    JumpNil { src: Reg, when: bool, offset: i32 },

    /// Starts a numeric loop over index, limit and step in `base..base + 3`. Jumps past the
    /// `ForLoop` if there is no iteration, or else copies the index to `base + 3`.
    ForPrep { base: Reg, offset: i32 },
    /// Steps the index and, if it is in range, copies it to `base + 3` and jumps back.
    ForLoop { base: Reg, offset: i32 },
    /// Calls the iterator in `base` with the state and control value after it, leaving `results`
    /// values from `base + 4` on. It needs the registers below `base + 7`. `base + 3` is the
    /// closing value. A `ForInTest` follows, and the body ends in a `Loop` back to here.
    ForInCall { base: Reg, results: u8 },
    /// Jumps out if `base + 4` is nil, or else copies it to the control value in `base + 2`.
    ForInTest { base: Reg, offset: i32 },

    /// Calls `func` with the `args` registers after it. The results replace it and them.
    Call { func: Reg, args: u8, results: u8 },
    /// Followed by `Return { first: func, count: OPEN }`, which only a host function comes back to.
    TailCall { func: Reg, args: u8 },
    Return { first: Reg, count: u8 },
    Vararg { dst: Reg, count: u8 },

    /// Checks that the value of a to-be-closed variable is nil, false or has `__close`.
    CheckClosable { reg: Reg },
    /// Closes the value of a to-be-closed variable. The register keeps it, for `debug.getlocal`.
    /// Registers above it may hold return values, and are kept.
    Close { reg: Reg },
}

const _: () = assert!(size_of::<Instr>() == 8);

/// Strings up to this length are interned.
pub const MAX_SHORT_STRING: usize = 40;

/// A literal operand.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Constant {
    Bool(bool),
    Int(i64),
    Float(f64),
    /// An index into [`Chunk::strings`].
    Str(u32),
}

/// What a table constructor is known to need.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Template {
    /// The distinct short-string keys in source order, as constant indices.
    pub keys: SmallVec<[u32; 4]>,
    /// The positional items. A final open call or `...` counts as one.
    pub items: u32,
}

impl Template {
    pub fn memory(&self) -> usize {
        size_of::<Self>() + size_of_val(&self.keys[..])
    }
}

/// Where a new closure finds the cell for one upvalue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Capture {
    Local(Reg),
    Upvalue(u8),
}

/// An upvalue of a function.
#[derive(Clone, Debug, PartialEq)]
pub struct Upvalue {
    pub capture: Capture,
    /// An index into [`Chunk::strings`], unless stripped.
    pub name: Option<u32>,
}

/// A local variable, in scope for the instructions `start..end`.
#[derive(Clone, Debug, PartialEq)]
pub struct Local {
    /// An index into [`Chunk::strings`], unless stripped.
    pub name: Option<u32>,
    pub reg: Reg,
    pub start: u32,
    pub end: u32,
}

/// A to-be-closed variable that an error in `start..end` must close. The range begins after its
/// `CheckClosable`.
#[derive(Clone, Debug, PartialEq)]
pub struct Closable {
    pub reg: Reg,
    pub start: u32,
    pub end: u32,
}

/// A compiled function.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Function {
    pub code: Vec<Instr>,
    /// The source line of each instruction; empty if stripped.
    pub lines: Vec<u32>,
    pub constants: Vec<Constant>,
    pub templates: Vec<Template>,
    /// Nested functions, as indices into [`Chunk::functions`].
    pub functions: SmallVec<[u32; 4]>,
    pub upvalues: SmallVec<[Upvalue; 2]>,
    /// In order of declaration. Stripping keeps them, without names: they tell what is live.
    pub locals: Vec<Local>,
    /// In order of declaration.
    pub closables: SmallVec<[Closable; 1]>,
    pub params: u8,
    pub is_vararg: bool,
    /// How many registers a call needs.
    pub registers: u8,
    /// Zero for a main chunk.
    pub first_line: u32,
    pub last_line: u32,
}

impl Function {
    /// The bytes that it takes, with all its tables.
    pub fn memory(&self) -> usize {
        size_of::<Self>()
            + size_of_val(&self.code[..])
            + size_of_val(&self.lines[..])
            + size_of_val(&self.constants[..])
            + self.templates.iter().map(Template::memory).sum::<usize>()
            + size_of_val(&self.functions[..])
            + size_of_val(&self.upvalues[..])
            + size_of_val(&self.locals[..])
            + size_of_val(&self.closables[..])
    }
}

/// A compiled source text or a loaded dump.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Chunk {
    /// The chunk name, such as `@script.lua`, unless stripped.
    pub source: Option<Box<[u8]>>,
    /// Every distinct string constant and name.
    pub strings: Strings,
    /// Each function comes after those nested in it, so the last one is the entry.
    pub functions: Vec<Function>,
}

impl Chunk {
    /// The bytes that it takes, with all its functions.
    pub fn memory(&self) -> usize {
        let functions: usize = self.functions.iter().map(Function::memory).sum();
        size_of::<Self>() + self.source.as_deref().map_or(0, <[u8]>::len) + self.strings.memory() + functions
    }
}
