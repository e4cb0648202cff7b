//! The names that error messages and `debug` give to chunks, registers and callees.

use super::{Chunk, CompareOp, Constant, Function, Instr, Local, Reg};

/// What a value is called in the source, as in `local 'x'`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VariableName {
    /// `local`, `global`, `field`, `upvalue`, `method` or `constant`. For a callee, also
    /// `metamethod` or `for iterator`.
    pub kind: &'static str,
    pub name: Vec<u8>,
}

impl VariableName {
    fn new(kind: &'static str, name: &[u8]) -> Self {
        Self { kind, name: name.into() }
    }
}

const UNKNOWN: &[u8] = b"?";
const ENVIRONMENT: &[u8] = b"_ENV";

/// The form of a chunk name that messages show: at most 59 bytes.
pub fn short_source(chunk_name: &[u8]) -> Vec<u8> {
    const LIMIT: usize = 59;
    const TEXT_LIMIT: usize = LIMIT - r#"[string "..."]"#.len();
    let until = |text: &[u8], byte| memchr::memchr(byte, text).unwrap_or(text.len());
    match &chunk_name[..until(chunk_name, 0)] {
        [b'=', name @ ..] => name[..name.len().min(LIMIT)].into(),
        [b'@', path @ ..] if path.len() <= LIMIT => path.into(),
        [b'@', path @ ..] => [b"...", &path[path.len() - (LIMIT - 3)..]].concat(),
        text => {
            let shown = &text[..until(text, b'\n').min(TEXT_LIMIT)];
            let is_whole = shown.len() == text.len() && text.len() < TEXT_LIMIT;
            [&b"[string \""[..], shown, if is_whole { b"\"]" } else { b"...\"]" }].concat()
        }
    }
}

/// The name and register of the `n`th local in scope at `pc`, counting from 1.
pub fn local_name<'a>(chunk: &'a Chunk, function: &Function, n: usize, pc: usize) -> Option<(&'a [u8], Reg)> {
    let begun = function.locals.iter().take_while(|local| local.start as usize <= pc);
    let local = begun.filter(|local| pc < local.end as usize).nth(n.checked_sub(1)?)?;
    Some((&chunk.strings[local.name? as usize], local.reg))
}

/// The variable or field that the function numbered `index` is put in where it is defined.
pub fn function_name(chunk: &Chunk, index: u32) -> Option<&[u8]> {
    let (parent, child) = chunk.functions[index as usize..]
        .iter()
        .find_map(|parent| Some((parent, parent.functions.iter().position(|&child| child == index)?)))?;
    let (pc, reg) = parent.code.iter().enumerate().find_map(|(pc, &instr)| match instr {
        Instr::Closure { dst, function } if function as usize == child => Some((pc, dst)),
        _ => None,
    })?;
    Some(&chunk.strings[destination_name(parent, pc, reg)? as usize])
}

/// The name of the variable or field that takes what the instruction at `pc` leaves in `reg`.
fn destination_name(function: &Function, pc: usize, reg: Reg) -> Option<u32> {
    let local = |reg| {
        let is_in_scope = |local: &&Local| (local.start..=local.end).contains(&(pc as u32 + 1));
        function.locals.iter().filter(is_in_scope).rfind(|local| local.reg == reg)?.name
    };
    if let Some(name) = local(reg) {
        return Some(name);
    }
    // The table that it is stored in may have to be fetched first.
    let user = (pc + 1..function.code.len()).take(2).find(|&pc| function.access(pc).reads.contains(reg))?;
    match function.code[user] {
        Instr::SetField { src, key, .. } | Instr::SetUpField { src, key, .. } if src == reg => {
            let Constant::Str(name) = function.constants[key as usize] else { return None };
            Some(name)
        }
        Instr::SetUpvalue { upvalue, .. } => function.upvalues[usize::from(upvalue)].name,
        Instr::SetCell { cell, .. } => local(cell),
        _ => None,
    }
}

/// What an upvalue is called.
pub fn describe_upvalue(chunk: &Chunk, function: &Function, upvalue: u8) -> VariableName {
    let name = function.upvalues[usize::from(upvalue)].name;
    VariableName::new("upvalue", name.map_or(UNKNOWN, |name| &chunk.strings[name as usize]))
}

/// What the value in `reg` is called when the instruction at `pc` reads it.
pub fn describe_register(chunk: &Chunk, function: &Function, pc: usize, reg: Reg) -> Option<VariableName> {
    let source = Source { chunk, function };
    let (pc, instr) = match source.origin(pc, reg)? {
        Origin::Named(name) => return Some(name),
        Origin::Instr(pc) => (pc, function.code[pc]),
    };
    let member = |object: Option<VariableName>, key: Option<&[u8]>| {
        let is_global = object.is_some_and(|object| object.kind != "constant" && object.name == ENVIRONMENT);
        VariableName::new(if is_global { "global" } else { "field" }, key.unwrap_or(UNKNOWN))
    };
    Some(match instr {
        Instr::GetUpField { upvalue, key, .. } => {
            member(Some(describe_upvalue(chunk, function, upvalue)), source.string(key))
        }
        Instr::GetField { object, key, .. } => member(source.plain_name(pc, object), source.string(key)),
        Instr::GetMethod { dst, key, .. } if dst == reg => VariableName::new("method", source.string(key)?),
        // PUC Lua has an instruction for these indices only, and words its message by it.
        Instr::GetItem { index: 0..=255, .. } => VariableName::new("field", b"integer index"),
        Instr::GetItem { object, .. } => member(source.plain_name(pc, object), None),
        Instr::GetIndex { dst, object, index } => {
            match source.plain_name(pc, index).filter(|key| key.kind == "constant") {
                // The form of a method call whose name is a long string.
                Some(key) if index == dst && object > dst => VariableName { kind: "method", ..key },
                key => member(source.plain_name(pc, object), key.as_ref().map(|key| &*key.name)),
            }
        }
        _ => return None,
    })
}

/// What the function is called that the instruction at `pc` calls.
pub fn describe_callee(chunk: &Chunk, function: &Function, pc: usize) -> Option<VariableName> {
    use Instr::*;
    let instr = function.code[pc];
    let event = match instr {
        Call { func, .. } | TailCall { func, .. } => return describe_register(chunk, function, pc, func),
        ForInCall { .. } => return Some(VariableName::new("for iterator", b"for iterator")),
        GetUpField { .. } | GetField { .. } | GetMethod { .. } | GetIndex { .. } | GetItem { .. } => "index",
        SetUpField { .. } | SetField { .. } | SetIndex { .. } | SetItem { .. } => "newindex",
        Neg { .. } => "unm",
        BNot { .. } => "bnot",
        Len { .. } => "len",
        Concat { .. } => "concat",
        Close { .. } => "close",
        _ if let Some((op, ..)) = instr.binary() => op.name(),
        _ => match instr.comparison()?.op {
            CompareOp::Eq => "eq",
            CompareOp::Lt | CompareOp::Gt => "lt",
            CompareOp::Le | CompareOp::Ge => "le",
        },
    };
    Some(VariableName::new("metamethod", event.as_bytes()))
}

/// Where the value of a register came from.
enum Origin {
    /// A local, an upvalue or a string constant.
    Named(VariableName),
    /// The instruction at this place computed it.
    Instr(usize),
}

struct Source<'a> {
    chunk: &'a Chunk,
    function: &'a Function,
}

impl Source<'_> {
    fn string(&self, k: u32) -> Option<&[u8]> {
        match self.function.constants[k as usize] {
            Constant::Str(string) => Some(&self.chunk.strings[string as usize]),
            _ => None,
        }
    }

    fn plain_name(&self, pc: usize, reg: Reg) -> Option<VariableName> {
        match self.origin(pc, reg)? {
            Origin::Named(name) => Some(name),
            Origin::Instr(_) => None,
        }
    }

    /// Follows the value in `reg` at `pc` back through copies.
    fn origin(&self, mut pc: usize, mut reg: Reg) -> Option<Origin> {
        let name = loop {
            if let Some((name, _)) = local_name(self.chunk, self.function, usize::from(reg) + 1, pc) {
                break VariableName::new("local", name);
            }
            pc = self.only_writer(pc, reg)?;
            match self.function.code[pc] {
                Instr::Move { src, .. } | Instr::GetCell { cell: src, .. } if src < reg => reg = src,
                Instr::GetUpvalue { upvalue, .. } => {
                    break describe_upvalue(self.chunk, self.function, upvalue);
                }
                Instr::LoadConst { k, .. } => break VariableName::new("constant", self.string(k)?),
                _ => return Some(Origin::Instr(pc)),
            }
        };
        Some(Origin::Named(name))
    }

    /// The last instruction before `pc` that writes `reg`, unless a jump can bypass it.
    fn only_writer(&self, pc: usize, reg: Reg) -> Option<usize> {
        let writer = (0..pc).rfind(|&earlier| {
            let access = self.function.access(earlier);
            (access.writes | access.writes_on_jump | access.clobbers).contains(reg)
        })?;
        let mut targets = (0..writer).filter_map(|from| self.function.code[from].jump_target(from));
        (!targets.any(|target| writer < target && target <= pc)).then_some(writer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compiler::compile;

    /// Describes the callee of the last instruction that has one.
    fn callee(source: &str) -> String {
        let chunk = compile(source.as_bytes(), b"=test").unwrap();
        let function = chunk.functions.last().unwrap();
        let last_call = function.code.iter().rposition(|instr| matches!(instr, Instr::Call { .. }));
        let found = describe_callee(&chunk, function, last_call.unwrap_or(function.code.len() - 2));
        found.map_or("none".into(), |found| format!("{} {}", found.kind, found.name.escape_ascii()))
    }

    #[test]
    fn callees_are_named_as_in_the_source() {
        for (source, expected) in [
            ("f(g())", "global f"),
            ("local f; f()", "local f"),
            ("local f; f(function() return f end)", "local f"),
            ("_ENV()", "upvalue _ENV"),
            ("local _ENV = {}; f()", "global f"),
            ("a._ENV.f()", "field f"),
            ("('_ENV').f()", "field f"),
            ("t:m(a or b)", "method m"),
            ("t[1]()", "field integer index"),
            ("t[k]()", "field ?"),
            ("('text')()", "constant text"),
            ("(f or g)()", "none"),
            ("f()()", "none"),
            ("local a; a = 1 + a", "metamethod add"),
            ("local a <close> = nil", "metamethod close"),
        ] {
            assert_eq!(callee(source), expected, "{source}");
        }
        let long = "x".repeat(50);
        assert_eq!(callee(&format!("t:{long}()")), format!("method {long}"));
        assert_eq!(callee(&format!("{long}()")), format!("global {long}"));
    }

    #[test]
    fn locals_are_numbered_among_those_in_scope() {
        let chunk = compile(b"local a do local b = 1 end local c = 2", b"=test").unwrap();
        let at_return = |n| local_name(&chunk, &chunk.functions[0], n, 3);
        assert_eq!([0, 2, 3].map(at_return), [None, Some((&b"c"[..], 1)), None]);
    }

    #[test]
    fn chunk_names_are_shortened() {
        let short = |name: &str| String::from_utf8(short_source(name.as_bytes())).unwrap();
        let x = |count| "x".repeat(count);
        assert_eq!(short("a\nb"), r#"[string "a..."]"#);
        assert_eq!(short(&x(44)), format!(r#"[string "{}"]"#, x(44)));
        assert_eq!(short(&x(45)), format!(r#"[string "{}..."]"#, x(45)));
        assert_eq!(short(&format!("={}", x(70))), x(59));
        assert_eq!(short(&format!("@{}.lua", x(70))), format!("...{}.lua", x(52)));
    }
}
