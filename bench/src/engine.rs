//! The commands that run Lua scripts.

use std::ffi::OsString;
use std::path::Path;

use crate::Result;

#[derive(Clone)]
pub(crate) struct Engine {
    pub name: String,
    /// The program and its options, to be followed by a script.
    pub words: Vec<OsString>,
    /// Whether it is moontide with the JIT on, and so has counters to report.
    pub has_jit: bool,
    /// Whether it comes from `--against`.
    pub is_peer: bool,
}

impl Engine {
    fn moontide(name: &str, executable: &Path, has_jit: bool) -> Engine {
        let mode = if has_jit { "--jit=on" } else { "--jit=off" };
        Engine {
            name: name.into(),
            words: vec![executable.into(), mode.into(), "--seed=1".into()],
            has_jit,
            is_peer: false,
        }
    }

    pub(crate) fn jit(executable: &Path) -> Engine {
        Engine::moontide("jit", executable, true)
    }

    pub(crate) fn interpreter(executable: &Path) -> Engine {
        Engine::moontide("interpreter", executable, false)
    }

    /// This engine with one pass turned off. It is named after the pass.
    pub(crate) fn without(&self, pass: &str) -> Engine {
        let words = self.words.iter().cloned().chain([format!("--jit-disable={pass}").into()]).collect();
        Engine { name: pass.into(), words, ..*self }
    }

    /// `command` is split as a shell would. The name leaves out the program's folder, if that keeps it apart from `others`.
    pub(crate) fn peer(command: &str, others: &[Engine]) -> Result<Engine> {
        let words =
            if Path::new(command).is_file() { Some(vec![command.into()]) } else { shlex::split(command) };
        let words = words
            .filter(|words| !words.is_empty())
            .ok_or_else(|| format!("--against: '{command}' is no command"))?;
        let mut short = words.clone();
        short[0] = words[0].rsplit('/').next().unwrap_or_default().into();
        let is_free = |name: &String| others.iter().all(|other| other.name != *name);
        let name = [short.join(" "), command.into()].into_iter().find(is_free);
        let name = name.ok_or_else(|| format!("--against: '{command}' is there already"))?;
        Ok(Engine {
            name,
            words: words.into_iter().map(OsString::from).collect(),
            has_jit: false,
            is_peer: true,
        })
    }
}
