//! Chooses the passes that `--ablate` turns off.

use moontide_ir::Options;

use crate::Result;

pub(crate) fn check_names(names: &[String]) -> Result<()> {
    let mut options = Options::default();
    Ok(names.iter().try_for_each(|name| options.disable(name))?)
}

/// Those that the user chose, or else all that can matter to the run that gave `stats`: the passes
/// that changed a graph, and the switches, which are not counted.
pub(crate) fn passes(chosen: &[String], stats: &serde_json::Value) -> Vec<String> {
    if !chosen.is_empty() {
        return chosen.to_vec();
    }
    let is_switch = |name: &str| moontide_ir::passes().all(|pass| pass.name != name);
    let has_changed = |name: &str| stats["passes"][name].as_u64().is_some_and(|count| count > 0);
    Options::names().filter(|name| is_switch(name) || has_changed(name)).map(String::from).collect()
}
