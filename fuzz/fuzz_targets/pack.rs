//! A layout and data for it. Values that were unpacked must survive packing.

#![no_main]

const SCRIPT: &str = r#"
    local layout, data = ...
    pcall(string.packsize, layout)
    pcall(string.pack, layout, data, #data, data)
    pcall(string.pack, layout, -#data, data, 0.5)
    local values = table.pack(pcall(string.unpack, layout, data))
    if values[1] then
        local packed = string.pack(layout, table.unpack(values, 2, values.n - 1))
        local again = table.pack(true, string.unpack(layout, packed))
        for i = 2, values.n do assert(again[i] == values[i] or values[i] ~= values[i]) end
    end
"#;

libfuzzer_sys::fuzz_target!(|input: &[u8]| moontide_fuzz::check(SCRIPT, input));
