//! Finds the text of the chunks that were compiled.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use moontide::jit::FunctionText;
use serde_json::{Value, json};

#[derive(Default)]
pub(super) struct Sources {
    numbers: HashMap<Box<[u8]>, usize>,
    texts: Vec<Value>,
}

impl Sources {
    /// The index of the function's chunk in [`Sources::into_texts`].
    pub(super) fn number(&mut self, function: &FunctionText) -> usize {
        *self.numbers.entry(function.chunk_name.clone()).or_insert_with(|| {
            self.texts.push(json!({ "name": function.name.source, "text": read(&function.chunk_name) }));
            self.texts.len() - 1
        })
    }

    pub(super) fn into_texts(self) -> Vec<Value> {
        self.texts
    }
}

/// The VM keeps no source text, so a file is read again. A string is its own name, unless it was given another.
fn read(chunk_name: &[u8]) -> Option<String> {
    let bytes = match chunk_name {
        [] | [b'=', ..] => return None,
        [b'@', path @ ..] => {
            // A pipe has been used up, and reading it again might wait for ever.
            let path = Some(Path::new(OsStr::from_bytes(path))).filter(|path| path.is_file())?;
            std::fs::read(path).ok()?
        }
        text => text.to_vec(),
    };
    let is_binary = bytes.starts_with(b"\x1b");
    (!is_binary).then(|| String::from_utf8_lossy(&bytes).into_owned())
}
