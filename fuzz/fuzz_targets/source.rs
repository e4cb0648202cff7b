//! Lua source. What compiles must pass the bytecode verifier, survive a dump, and run without a crash.

#![no_main]

use moontide_bytecode::{self as bytecode, compiler, dump};

libfuzzer_sys::fuzz_target!(|source: &[u8]| {
    let Ok(chunk) = compiler::compile(source, b"=fuzz") else { return };
    bytecode::verify(&chunk).unwrap();
    let stored = dump::dump(&chunk, chunk.functions.len() as u32 - 1, false);
    assert!(dump::undump(&stored, b"=fuzz").is_ok());
    moontide_fuzz::run(source);
});
