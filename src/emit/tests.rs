//! A module of several functions, through every format.

use crate::ir::parse_module;
use crate::{Argument, Ir, Report};

/// Two functions that call each other, and count their calls in one global. `even(n)` gives `100 * calls + is even`.
pub const PARITY: &str = r#"function @even(%n: u32) -> u32 at 0x1000 bits 64
    global @calls[4] at 0x3000
    internal @odd(u32) -> u32 at 0x1100
    b0:
      %zero: i1 = eq %n, 0
      branch %zero, done, more
    more:
      %less: i32 = add %n, -1
      %answer: i32 = call @odd(%less)
      return %answer
    done:
      %count: i32 = load @calls
      %scaled: i32 = mul %count, 100
      %yes: i32 = add %scaled, 1
      return %yes

    function @odd(%n: u32) -> u32 at 0x1100 bits 64
    local @saved[4] at -8
    global @calls[4] at 0x3000
    internal @even(u32) -> u32 at 0x1000
    b0:
      store @saved, %n
      %old: i32 = load @calls
      %new: i32 = add %old, 1
      store @calls, %new
      %zero: i1 = eq %n, 0
      branch %zero, done, more
    more:
      %less: i32 = add %n, -1
      %answer: i32 = call @even(%less)
      %again: i32 = load @saved
      %nothing: i32 = sub %again, %n
      %sum: i32 = add %answer, %nothing
      return %sum
    done:
      %no: i32 = mul %new, 100
      return %no"#;

#[test]
fn a_module_prints_parses_and_runs() {
    let module = parse_module(PARITY).unwrap();
    assert_eq!(parse_module(&module.to_string()).unwrap(), module);
    let mut ir: Ir = PARITY.parse().unwrap();
    assert_eq!([6, 3].map(|n| ir.run(&mut [Argument::Integer(n)], 1000)), [Ok(Some(301)), Ok(Some(500))]);
    assert_eq!(ir.run(&mut [Argument::Integer(100)], 50), Err(crate::Stop::OutOfFuel));
    assert!(matches!(ir.run(&mut [Argument::Integer(1 << 30)], u64::MAX), Err(crate::Stop::Call(_))));
}

#[test]
fn functions_that_disagree_on_a_global_are_refused() {
    let error = parse_module(&PARITY.replacen("@calls[4]", "@calls[8]", 1)).unwrap_err().to_string();
    assert!(error.contains("function 2") && error.contains("global"), "{error}");
}

#[test]
fn the_first_function_is_the_document_and_the_rest_follow() {
    let (module, report) = (parse_module(PARITY).unwrap(), Report::default());
    let document = serde_json::json!(super::json::Document::new(&module, &report, true));
    assert_eq!([&document["name"], &document["functions"][0]["name"]], ["even", "odd"]);
    assert_eq!(document["functions"][0]["callees"][0]["function"], "even");
}

#[test]
fn each_function_is_a_cluster_of_the_graph() {
    let graph = super::dot::graph(&parse_module(PARITY).unwrap());
    assert!(graph.contains("subgraph cluster_1") && graph.contains("f1_b0 -> f1_b2"), "{graph}");
}
