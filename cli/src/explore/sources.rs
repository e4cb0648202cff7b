//! Finds the text of the chunks that were compiled.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde_json::{Value, json};

#[derive(Default)]
pub(super) struct Sources {
    numbers: HashMap<Box<[u8]>, usize>,
    texts: Vec<Value>,
}

impl Sources {
    /// The index of a chunk in [`Sources::into_texts`]. `name` is its name in messages.
    pub(super) fn number(&mut self, chunk_name: &[u8], name: &str) -> usize {
        *self.numbers.entry(chunk_name.into()).or_insert_with(|| {
            self.texts.push(json!({ "name": name, "text": read(chunk_name) }));
            self.texts.len() - 1
        })
    }

    /// The index of a chunk that has one already, by its name in messages.
    pub(super) fn find(&self, name: &str) -> Option<usize> {
        self.texts.iter().position(|text| text["name"] == name)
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
