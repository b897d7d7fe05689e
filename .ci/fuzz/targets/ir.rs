//! Text that parses must print, parse again to the same, and run.
#![no_main]

use unvirt::{Argument, Ir};

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(mut function) = text.parse::<Ir>() {
        let printed = function.to_string();
        assert_eq!(printed.parse::<Ir>().expect("printed IR parses").to_string(), printed);
        let _ = function.run(&mut [Argument::Integer(3), Argument::Buffer(vec![1; 8])], 1000);
    }
});
