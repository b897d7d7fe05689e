//! Installing as users do, outside the checkout. Each builds the whole crate, so `make test-install` runs them.

use crate::support::{fixture_path, run};
use std::path::PathBuf;
use std::process::Command;

const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

/// The tests take turns at one build directory, and so share their dependencies.
fn scratch() -> PathBuf {
    let path = std::env::temp_dir().join("unvirt-install-test");
    std::fs::create_dir_all(&path).unwrap();
    path
}

fn succeed(program: &str, arguments: &[&str]) {
    let mut command = Command::new(program);
    run(command.args(arguments).current_dir(scratch()).env("CARGO_TARGET_DIR", scratch().join("target")), &[])
        .expect(0, "");
}

fn install_and_lift(root: &str, source: &[&str]) {
    succeed(env!("CARGO"), &[&["install", "--force", "--locked", "--root", root], source].concat());
    let mut installed = Command::new(scratch().join(root).join("bin/unvirt"));
    let ran = run(installed.args(["lift", &fixture_path("pe64"), "--at", "distance"]).current_dir(scratch()), &[]);
    assert!(ran.expect(0, "complete").stdout.contains("call @abs("));
}

#[test]
#[ignore = "builds a release"]
fn from_a_git_url() {
    install_and_lift("from-git", &["--git", &format!("file://{CHECKOUT}")]);
}

#[test]
#[ignore = "builds a release"]
fn from_a_package() {
    let (manifest, name) = (format!("{CHECKOUT}/Cargo.toml"), concat!("unvirt-", env!("CARGO_PKG_VERSION")));
    succeed(env!("CARGO"), &["package", "--no-verify", "--allow-dirty", "--manifest-path", &manifest]);
    // Packaged files all have one date, so an earlier build of the same path would pass for fresh.
    let folder = format!("unpacked-{}", std::process::id());
    std::fs::create_dir_all(scratch().join(&folder)).unwrap();
    succeed("tar", &["-xzf", &format!("target/package/{name}.crate"), "-C", &folder]);
    install_and_lift("from-package", &["--path", &format!("{folder}/{name}")]);
    std::fs::remove_dir_all(scratch().join(folder)).unwrap();
}
