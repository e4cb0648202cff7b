//! Writes the body of a dump.

use foldhash::HashMap;

use super::{code, kind};
use crate::{Capture, Chunk, Constant, Function};

pub(super) fn body(chunk: &Chunk, entry: u32, strip: bool) -> Vec<u8> {
    let functions = nested_functions(chunk, entry);
    let mut writer =
        Writer { out: Vec::new(), chunk, functions: &functions, strings: HashMap::default(), strip };
    writer.list(chunk.source.as_deref().filter(|_| !strip), Writer::bytes);
    writer.list(&functions, |writer, &index| writer.function(&chunk.functions[index as usize]));
    writer.out
}

/// `entry` and all functions within it, in the chunk's order.
fn nested_functions(chunk: &Chunk, entry: u32) -> Vec<u32> {
    let (mut found, mut waiting) = (std::collections::BTreeSet::new(), vec![entry]);
    while let Some(index) = waiting.pop() {
        if found.insert(index) {
            waiting.extend(&chunk.functions[index as usize].functions);
        }
    }
    found.into_iter().collect()
}

struct Writer<'a> {
    out: Vec<u8>,
    chunk: &'a Chunk,
    /// The functions that are written, whose places here are their numbers in the dump.
    functions: &'a [u32],
    /// The number in the dump of each string written so far.
    strings: HashMap<u32, u32>,
    strip: bool,
}

impl Writer<'_> {
    /// Signed LEB128.
    fn int(&mut self, value: impl Into<i64>) {
        let mut value = value.into();
        while !(-64..64).contains(&value) {
            self.out.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.out.push(value as u8 & 0x7f);
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.int(bytes.len() as i64);
        self.out.extend_from_slice(bytes);
    }

    fn list<T>(
        &mut self,
        items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
        mut write: impl FnMut(&mut Self, T),
    ) {
        let items = items.into_iter();
        self.int(items.len() as i64);
        items.for_each(|item| write(self, item));
    }

    /// The string's number, and on first use its text.
    fn string(&mut self, string: u32) {
        let unused = self.strings.len() as u32;
        let number = *self.strings.entry(string).or_insert(unused);
        self.int(number);
        if number == unused {
            self.bytes(&self.chunk.strings[string as usize]);
        }
    }

    fn name(&mut self, name: Option<u32>) {
        self.list(name.filter(|_| !self.strip), Self::string);
    }

    fn scope(&mut self, reg: u8, start: u32, end: u32) {
        [reg.into(), start, end].into_iter().for_each(|field| self.int(field));
    }

    fn function(&mut self, function: &Function) {
        self.int(function.params);
        self.int(function.is_vararg);
        self.int(function.registers);
        self.int(function.first_line);
        self.int(function.last_line);
        self.list(&function.code, |writer, &instr| {
            let (op, args) = code::encode(instr);
            writer.int(op);
            writer.list(args, |writer, arg| writer.int(arg.to_bits()));
        });
        let mut previous = function.first_line;
        self.list(if self.strip { &[] } else { &function.lines[..] }, |writer, &line| {
            writer.int(i64::from(line) - i64::from(std::mem::replace(&mut previous, line)));
        });
        self.list(&function.constants, |writer, &constant| writer.constant(constant));
        self.list(&function.templates, |writer, template| {
            writer.list(&template.keys, |writer, &key| writer.int(key));
            writer.int(template.items);
        });
        self.list(&function.functions, |writer, nested| {
            writer.int(writer.functions.binary_search(nested).expect("nested functions are included") as i64);
        });
        self.list(&function.upvalues, |writer, upvalue| {
            let (Capture::Local(index) | Capture::Upvalue(index)) = upvalue.capture;
            writer.int(matches!(upvalue.capture, Capture::Local(_)));
            writer.int(index);
            writer.name(upvalue.name);
        });
        self.list(&function.locals, |writer, local| {
            writer.name(local.name);
            writer.scope(local.reg, local.start, local.end);
        });
        self.list(&function.closables, |writer, closable| {
            writer.scope(closable.reg, closable.start, closable.end)
        });
    }

    fn constant(&mut self, constant: Constant) {
        match constant {
            Constant::Bool(value) => self.int(if value { kind::TRUE } else { kind::FALSE }),
            Constant::Int(int) => {
                self.int(kind::INT);
                self.int(int);
            }
            Constant::Float(float) => {
                self.int(kind::FLOAT);
                self.int(float.to_bits() as i64);
            }
            Constant::Str(string) => {
                self.int(kind::STRING);
                self.string(string);
            }
        }
    }
}
