//! Lifts virtualized programs in a browser's worker, and compares every output with the native build's.
//!
//! Run natively, this saves each program with digests of its outputs. `make test-wasm` hands them to the wasm build.

#[cfg(not(target_arch = "wasm32"))]
mod native;

use sha2::{Digest, Sha256};
use unvirt::Project;

/// Of each output, and of what `scan` finds.
fn digests(project: &Project) -> String {
    let image = project.image().unwrap();
    let lifted = unvirt::lift(&image, &project.options).unwrap();
    assert!(lifted.is_complete(), "{:?}", lifted.report().unresolved);
    let outputs = [
        ("ir", lifted.to_ir()),
        ("c", lifted.to_c()),
        ("llvm", lifted.to_llvm(false)),
        ("dot", lifted.to_dot()),
        ("json", lifted.to_json()),
        ("scan", format!("{:?}", unvirt::scan(&image))),
        ("link", project.to_link().unwrap()),
    ];
    let digest = |text| u64::from_be_bytes(Sha256::digest(text)[..8].try_into().unwrap());
    outputs.map(|(name, text)| format!("{name}:{:016x}", digest(text))).join(",")
}

#[cfg(target_arch = "wasm32")]
wasm_bindgen_test::wasm_bindgen_test_configure!(run_in_dedicated_worker);

#[cfg(target_arch = "wasm32")]
#[wasm_bindgen_test::wasm_bindgen_test]
fn outputs_equal_the_native_ones() {
    let saved = include_str!(env!("NATIVE_DIGESTS", "run this through `make test-wasm`"));
    assert!(!saved.is_empty());
    for (index, line) in saved.lines().enumerate() {
        let (native, link) = line.split_once(' ').unwrap();
        assert_eq!(digests(&Project::from_link(link).unwrap()), native, "program {index}");
    }
}
