//! What protectors add to a function beside the VM: reliance on their loader's work, and readings of the clock.

use super::Lifted;
use crate::explore::{Class, Lesson, Plan, Reason};
use crate::image::Loaded;
use crate::ir::{Intrinsic, Kind, Target};
use crate::{Image, unpack};

/// Notes in the image which `cpuid`s are the protector's, and has the plan take its loader's data as constant.
pub fn prepare(image: &Image, function: u64, plan: &mut Plan) -> Image {
    let mut image = image.clone();
    let Some(loaded) = image.loaded().cloned() else { return image };
    let cpu_checks = unpack::cpu_checks(&image, function);
    let (added, has_checks) = (unpack::added_sections(&loaded.packed), !cpu_checks.is_empty());
    let areas = [added].into_iter().chain(has_checks.then(|| loaded.heap.clone()));
    for area in areas {
        let parts = loaded.written.iter().map(|range| range.start.max(area.start)..range.end.min(area.end));
        for part in parts.filter(|part| !part.is_empty()) {
            plan.learn(Lesson::Memory(part, Class::Constant), Reason::WrittenByStartup);
        }
    }
    image.set_loaded(Loaded { cpu_checks, ..loaded });
    image
}

/// If a protector's code reads the clock: whether the result uses any reading.
pub fn uses_clock(lifted: &Lifted) -> Option<bool> {
    let function = lifted.function();
    let placed = || function.blocks.iter().flat_map(|block| &block.instructions).map(|id| &function.instructions[id.0]);
    let is_clock = |kind: &Kind| match kind {
        Kind::Call { callee, .. } => {
            function.declarations.callees[callee.0].target == Target::Intrinsic(Intrinsic::Rdtsc)
        }
        _ => false,
    };
    let added = unpack::from_late_code(&lifted.image);
    placed().find(|instruction| is_clock(&instruction.kind) && added.contains(&instruction.origin))?;
    Some(
        placed()
            .any(|it| matches!(it.kind, Kind::Project { call, .. } if is_clock(&function.instructions[call.0].kind))),
    )
}
