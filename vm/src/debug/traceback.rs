//! Stack tracebacks.

use std::io::Write;
use std::ops::ControlFlow;

use moontide_heap::object::Thread;
use moontide_heap::table::Table;
use moontide_heap::value::Value;

use super::Activation;
use crate::machine::Machine;

/// A long traceback shows only so many of the newest and of the oldest calls.
const NEWEST_SHOWN: usize = 10;
const OLDEST_SHOWN: usize = 11;

/// Enough for the standard library.
const MODULES_ALWAYS_SEARCHED: usize = 16;

impl Machine {
    /// The calls of `thread` from `level` on, under the heading "stack traceback:".
    pub(crate) fn traceback(&self, thread: Thread, level: usize) -> Vec<u8> {
        let mut activations = Vec::new();
        let _ = self.walk_activations(thread, level, |activation| {
            activations.push(activation);
            ControlFlow::<()>::Continue(())
        });
        let excess = activations.len().saturating_sub(NEWEST_SHOWN + OLDEST_SHOWN);
        let skipped = if excess > 1 { excess } else { 0 };
        let mut text = b"stack traceback:".to_vec();
        for (index, activation) in activations.iter().enumerate() {
            if !(NEWEST_SHOWN..NEWEST_SHOWN + skipped).contains(&index) {
                self.describe_activation(activation, &mut text);
            } else if index == NEWEST_SHOWN {
                // PUC Lua also reports one level fewer than it skips. Writing to a vector cannot fail.
                let _ = write!(text, "\n\t...\t(skipping {} levels)", skipped - 1);
            }
        }
        text
    }

    fn describe_activation(&self, activation: &Activation, text: &mut Vec<u8>) {
        let proto = activation.position.map(|(proto, _)| proto);
        let source = proto.map_or_else(|| b"[C]".to_vec(), |proto| proto.short_source());
        let line = activation.line().map_or_else(String::new, |line| format!("{line}:"));
        let what = match (
            activation.function.and_then(|function| self.library_name(function)),
            activation.name(),
            proto,
        ) {
            (Some(name), _, _) => [b"function '", &name[..], b"'"].concat(),
            (_, Some(name), _) => [name.kind.as_bytes(), b" '", &name.name, b"'"].concat(),
            (_, _, Some(proto)) if proto.function().first_line == 0 => b"main chunk".to_vec(),
            (_, _, Some(proto)) => {
                [b"function <", &source[..], format!(":{}>", proto.function().first_line).as_bytes()].concat()
            }
            _ => b"?".to_vec(),
        };
        text.extend([b"\n\t", &source[..], b":", line.as_bytes(), b" in ", &what].concat());
        if activation.is_tail_call {
            text.extend(b"\n\t(...tail calls...)");
        }
    }

    /// A function's name in a loaded module, such as `string.rep`, or as a global.
    pub fn library_name(&self, function: Value) -> Option<Vec<u8>> {
        let loaded = self.heap.raw_get_str(self.registry, self.heap.names.loaded).as_table()?;
        // One huge table may be there under many names. An interrupt's own traceback needs the first few.
        let may_go_on = |&(index, _): &(usize, _)| index < MODULES_ALWAYS_SEARCHED || !self.should_stop();
        self.named_entries(loaded).enumerate().take_while(may_go_on).find_map(|(_, (module, value))| {
            if value.is_identical(function) {
                return Some(module.to_vec());
            }
            let (name, _) =
                self.named_entries(value.as_table()?).find(|(_, value)| value.is_identical(function))?;
            Some(if module == b"_G" { name.to_vec() } else { [module, b".", name].concat() })
        })
    }

    fn named_entries(&self, table: Table) -> impl Iterator<Item = (&[u8], Value)> {
        std::iter::successors(self.heap.entry_at(table, 1), move |&(_, _, position)| {
            self.heap.entry_at(table, position)
        })
        .filter_map(|(key, value, _)| Some((key.as_str()?.as_bytes(), value)))
    }
}
