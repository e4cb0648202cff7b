//! Lists the Lua files that are bundled into the binary, so that a new one needs no registering.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut code = String::new();
    for (constant, folder) in [("PROGRAMS", "programs"), ("WORKLOADS", "lua/workloads")] {
        println!("cargo::rerun-if-changed={folder}");
        let entries = fs::read_dir(Path::new(&env::var("CARGO_MANIFEST_DIR")?).join(folder))?;
        let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "lua"));
        paths.sort();
        writeln!(code, "pub(crate) const {constant}: &[Script] = &[")?;
        for name in paths.iter().filter_map(|path| path.file_stem()?.to_str()) {
            let path = format!(r#"concat!(env!("CARGO_MANIFEST_DIR"), "/{folder}/{name}.lua")"#);
            writeln!(code, "Script {{ name: {name:?}, source: include_bytes!({path}) }},")?;
        }
        writeln!(code, "];")?;
    }
    Ok(fs::write(PathBuf::from(env::var("OUT_DIR")?).join("scripts.rs"), code)?)
}
