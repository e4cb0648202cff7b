//! A pattern and a subject. A search must agree with an anchored match where it says that it found one.

#![no_main]

const SCRIPT: &str = r#"
    local pattern, subject = ...
    local ok, first, last = pcall(string.find, subject, pattern)
    if ok and first and pattern:find("[%^$*+?.(%[%%-]") and pattern:sub(1, 1) ~= "^" then
        local is_ok, _, again = pcall(string.find, subject, "^" .. pattern, first)
        assert(not is_ok or again == last)
    end
    pcall(string.match, subject, pattern, -3)
    pcall(string.gsub, subject, pattern, subject:sub(1, 8))
    pcall(string.gsub, subject, pattern, type)
    pcall(function() for _ in subject:gmatch(pattern) do end end)
"#;

libfuzzer_sys::fuzz_target!(|input: &[u8]| moontide_fuzz::check(SCRIPT, input));
