//! A stored function. Whatever the loader accepts must run without a crash, interpreted and compiled.

#![no_main]

const SAMPLE: &[u8] = include_bytes!("../../vm/bytecode/src/dump/version1.bin");
/// The fixed header, which the body's length and checksum follow.
const HEADER: usize = 40;
const BODY: usize = HEADER + 12;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    moontide_fuzz::run(&[b"\x1b", input.get(1..).unwrap_or_default()].concat());
    // No mutation would get past the checksum, so the body gets a new envelope.
    let body = input.get(BODY..).unwrap_or_default();
    let (length, checksum) = ((body.len() as u64).to_le_bytes(), crc32fast::hash(body).to_le_bytes());
    let repaired = [&SAMPLE[..HEADER], &length, &checksum, body].concat();
    moontide_fuzz::run(&repaired);
    moontide_fuzz::run_compiled(&repaired);
});
