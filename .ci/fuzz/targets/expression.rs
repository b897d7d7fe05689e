//! A simplified expression must parse again.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    let width = [64, 32, 8, 1][text.len() % 4];
    for simplified in unvirt::simplify_lines(text, width).flatten().filter(|line| !line.is_empty()) {
        unvirt::simplify_expression(&simplified, width).expect("the answer parses");
    }
});
