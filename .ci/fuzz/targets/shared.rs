//! A short lift whose every output is made, for the targets that end in one.

use unvirt::{Image, Ir, Limits, Options};

pub fn lift(image: &Image, mut options: Options) {
    let mut limits = Limits::default();
    (limits.steps, limits.blocks, limits.startup_steps, limits.check_steps) = (2_000, 50, 2_000, 2_000);
    options.limits = limits;
    if let Ok(lifted) = unvirt::lift(image, &options) {
        lifted.to_ir().parse::<Ir>().expect("the result is valid IR");
        let _ = (lifted.to_llvm(false), lifted.to_c(), lifted.to_dot(), lifted.to_json());
    }
}
