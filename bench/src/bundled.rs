//! The Lua files inside the binary. Any Lua must be able to run them, so they are unpacked to a folder first.

use std::path::{Path, PathBuf};

use crate::Result;

pub(crate) struct Script {
    pub name: &'static str,
    source: &'static [u8],
}

include!(concat!(env!("OUT_DIR"), "/scripts.rs"));

pub(crate) const WIDE: Script = Script { name: "wide", source: include_bytes!("../lua/wide.lua") };
pub(crate) const PAUSES: Script = Script { name: "pauses", source: include_bytes!("../lua/pauses.lua") };
pub(crate) const WARM_UP: Script = Script { name: "warm_up", source: include_bytes!("../lua/warm_up.lua") };

impl Script {
    pub(crate) fn unpack(&self, folder: &Path) -> Result<PathBuf> {
        let path = folder.join(self.name).with_extension("lua");
        std::fs::write(&path, self.source)?;
        Ok(path)
    }
}
