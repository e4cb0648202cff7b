//! What `debug.getinfo` and its kin say about a function, or about a call of one.

use std::ffi::CStr;

use super::{Activation, Closure, Definition, Value, Vm};

/// What is being described.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    Function(Value<'a>),
    Call(Activation<'a>),
}

/// Where a function comes from.
pub struct Origin<'a> {
    /// The chunk's name, or [`Origin::HOST`].
    pub source: &'a [u8],
    /// `Lua`, `main` for a whole chunk, or `C` for a host function.
    pub what: &'static CStr,
    /// Of a Lua function, like the next.
    pub first_line: Option<u32>,
    pub last_line: Option<u32>,
}

impl Origin<'_> {
    /// The source of a host function.
    pub const HOST: &'static CStr = c"=[C]";
}

/// What a function takes and captures. A host function takes any number of arguments.
pub struct Signature {
    pub upvalues: u8,
    pub parameters: u8,
    pub is_vararg: bool,
}

impl<'a> Subject<'a> {
    pub fn activation(&self) -> Option<&Activation<'a>> {
        if let Subject::Call(activation) = self { Some(activation) } else { None }
    }

    /// This may cost a call its compiled code, as [`Vm::function_of`] says. The other methods never do.
    pub fn function(&self, vm: &'a Vm) -> Value<'a> {
        match self {
            Subject::Function(function) => *function,
            Subject::Call(activation) => vm.function_of(activation),
        }
    }

    /// The code, unless it is a host function.
    pub fn definition(&self) -> Option<Definition<'a>> {
        match self {
            Subject::Function(function) => function.as_closure().map(Closure::definition),
            Subject::Call(activation) => activation.definition(),
        }
    }

    pub fn origin(&self) -> Origin<'a> {
        let Some(definition) = self.definition() else {
            return Origin { source: Origin::HOST.to_bytes(), what: c"C", first_line: None, last_line: None };
        };
        let code = definition.function();
        Origin {
            source: definition.source(),
            what: if code.first_line == 0 { c"main" } else { c"Lua" },
            first_line: Some(code.first_line),
            last_line: Some(code.last_line),
        }
    }

    pub fn signature(&self, vm: &'a Vm) -> Signature {
        match self.definition().map(Definition::function) {
            Some(code) => Signature {
                upvalues: code.upvalues.len() as u8,
                parameters: code.params,
                is_vararg: code.is_vararg,
            },
            None => Signature {
                upvalues: self.function(vm).upvalue_count() as u8,
                parameters: 0,
                is_vararg: true,
            },
        }
    }
}
