//! A format and a value for it. What `%q` writes must read back.

#![no_main]

const SCRIPT: &str = r#"
    local format, text = ...
    local bytes = text .. ("\0"):rep(8)
    for _, value in ipairs {text, string.unpack("j", bytes), string.unpack("d", bytes), true, {}} do
        pcall(string.format, format, value, value, value)
        if type(value) ~= "table" and value == value then
            assert(load("return " .. ("%q"):format(value))() == value)
        end
    end
"#;

libfuzzer_sys::fuzz_target!(|input: &[u8]| moontide_fuzz::check(SCRIPT, input));
