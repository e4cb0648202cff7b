//! A graph in text form. What parses must print as text that parses again.

#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(graph) = moontide_ir::parse(text) {
        let printed = graph.to_string();
        moontide_ir::parse(&printed).unwrap_or_else(|error| panic!("{error}\n{printed}"));
    }
});
