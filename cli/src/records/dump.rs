//! `--jit-dump`: a file for each form of each compilation.

use std::path::Path;

use moontide::jit::{Compilation, Forms, Log};

use crate::failure::Failure;
use crate::log::{compilations, optimized_graph};
use crate::options::Form;
use crate::output::Outputs;

/// Keeps a name within the limits of file systems.
const LONGEST_SCRIPT_NAME: usize = 60;

/// Returns the number of files.
pub(super) fn write(
    log: &Log,
    wanted: &[Form],
    folder: &Path,
    outputs: &mut Outputs,
) -> Result<usize, Failure> {
    let mut count = 0;
    for compilation in compilations(log) {
        let Some(forms) = &compilation.forms else { continue };
        for (ending, text) in wanted.iter().flat_map(|&form| files(forms, form)) {
            let path = folder.join(format!("{}.{ending}", stem(compilation)));
            outputs.claim(&path)?.write(&text)?;
            count += 1;
        }
    }
    Ok(count)
}

fn files(forms: &Forms, form: Form) -> Vec<(&'static str, String)> {
    match form {
        Form::Bytecode => {
            vec![("bytecode", forms.bytecode.iter().map(|function| format!("{function}\n")).collect())]
        }
        Form::Ir => {
            let optimized = optimized_graph(forms);
            vec![("lifted.ir", forms.lifted.to_string()), ("optimized.ir", optimized.to_string())]
        }
        Form::Clif => vec![("clif", forms.listing.clif.clone())],
        Form::Asm => vec![("asm", forms.listing.assembly.clone())],
    }
}

/// A chunk's name can be any text, so only its plain characters are kept.
fn stem(compilation: &Compilation) -> String {
    let position = &compilation.subject.position;
    let script = position.source.rsplit('/').next().unwrap_or_default().chars();
    let script: String = script
        .filter(|&c| c.is_ascii_alphanumeric() || "._-".contains(c))
        .take(LONGEST_SCRIPT_NAME)
        .collect();
    format!("{:03}-{script}-{}", compilation.number, position.line)
}
