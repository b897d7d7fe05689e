//! One pass at a time. `files/NAME.ir` holds a function's blocks, a line of dashes, and the flow that the pass `NAME`
//! makes of them. `UNVIRT_BLESS=1` writes that second half. A line `; after NAME` runs another pass first.

use super::{HEADER, flow_of};
use crate::passes::control::attempts::Attempts;
use crate::passes::pipeline::{ALL, Memory, settle};
use crate::passes::support::verify::verify;

const DIVIDER: &str = "---\n";

#[test]
fn each_pass_gives_what_its_file_says() {
    for pass in ALL {
        let path = format!("{}/src/passes/tests/files/{}.ir", env!("CARGO_MANIFEST_DIR"), pass.name);
        let text = std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{path}: {error}"));
        let (before, expected) = text.split_once(DIVIDER).unwrap_or((&text, ""));
        let function = crate::ir::parse(&format!("{HEADER}{before}")).unwrap_or_else(|error| panic!("{path}: {error}"));
        let (mut flow, mut memory) = (flow_of(&function), Memory::default());
        settle(&mut flow, "parsing");
        memory.attempts = Attempts::new(&flow);
        for earlier in ALL.iter().filter(|earlier| before.contains(&format!("; after {}\n", earlier.name))) {
            earlier.apply(&mut flow, &mut memory);
        }
        let changed = pass.apply(&mut flow, &mut memory);
        if std::env::var_os("UNVIRT_BLESS").is_some() {
            std::fs::write(
                &path,
                format!("{before}{DIVIDER}{}", if changed { flow.to_string() } else { String::new() }),
            )
            .unwrap();
        } else {
            assert!(changed && flow.to_string() == expected, "{path} gave:\n{flow}");
        }
    }
}

#[test]
fn the_verifier_finds_a_use_before_its_definition() {
    let text = "b0:\n %x: i64 = load %p\n store %p, %x\n return 0";
    let mut flow = flow_of(&crate::ir::parse(&format!("{HEADER}{text}")).unwrap());
    assert_eq!(verify(&flow), Ok(()));
    flow.blocks[0].effects.reverse();
    assert_eq!(verify(&flow), Err("b0: an effect comes before its operand".into()));
    flow.blocks[0].effects.pop();
    assert!(verify(&flow).unwrap_err().contains("never defined"));
}
