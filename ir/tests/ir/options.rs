//! Turning passes and switches off.

use moontide_ir::Options;

#[test]
fn only_optional_passes_can_be_disabled() {
    let mut options = Options::default();
    options.disable("split-progress-rule").unwrap();
    assert!(!options.is_enabled("split-progress-rule"));
    let error = options.disable("eliminate-exits").unwrap_err().to_string();
    assert!(
        error.starts_with("unknown pass 'eliminate-exits' (known: ") && error.contains("inline"),
        "{error}"
    );
}
