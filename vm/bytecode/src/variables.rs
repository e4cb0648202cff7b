//! Which variable an upvalue stands for. This follows the captures, and needs no debug information.

use super::{Capture, Chunk, Reg};

/// Where the cells of a variable are made: in one register of one function, or by the loader for one
/// upvalue of the entry function. A cell never moves to another register, so within a chunk
/// different ids mean different cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VariableId {
    function: u32,
    place: Capture,
}

impl VariableId {
    /// The variables that the function with this index keeps in `reg`.
    pub fn local(function: u32, reg: Reg) -> Self {
        Self { function, place: Capture::Local(reg) }
    }

    /// A number that differs between different ids.
    pub fn to_bits(self) -> u64 {
        let place = match self.place {
            Capture::Local(reg) => u64::from(reg),
            Capture::Upvalue(index) => 256 + u64::from(index),
        };
        u64::from(self.function) << 9 | place
    }
}

/// The variable of each upvalue of the function with this index, in a valid chunk.
pub fn upvalue_variables(chunk: &Chunk, index: u32) -> Box<[VariableId]> {
    let upvalues = &chunk.functions[index as usize].upvalues;
    let own = |(upvalue, _)| VariableId { function: index, place: Capture::Upvalue(upvalue) };
    let mut variables: Box<[_]> = (0..=u8::MAX).zip(upvalues).map(own).collect();
    // Each function comes before the one that it is nested in.
    let mut inner = index;
    for (outer, function) in (index..).zip(&chunk.functions[index as usize..]) {
        if function.functions.contains(&inner) {
            for variable in &mut variables {
                if let Capture::Upvalue(upvalue) = variable.place {
                    let place = chunk.functions[inner as usize].upvalues[usize::from(upvalue)].capture;
                    *variable = VariableId { function: outer, place };
                }
            }
            inner = outer;
        }
    }
    variables
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compiler::compile;

    #[test]
    fn an_upvalue_leads_to_the_register_that_declares_it() {
        let source = b"local a, b; return function(c) return function() return b, c, a, g end end";
        let variables = upvalue_variables(&compile(source, b"=test").unwrap(), 0);
        let environment = VariableId { function: 2, place: Capture::Upvalue(0) };
        let local = VariableId::local;
        assert_eq!(*variables, [local(2, 1), local(1, 0), local(2, 0), environment]);
    }
}
