//! Which instructions need nothing but the common slots and memory.

use super::decode::Instruction;
use iced_x86::{CpuidFeature, Mnemonic};

impl Instruction {
    /// Whether it uses no state but [`super::Slot::all`] and memory, and asks nothing of the outside.
    pub fn is_plain(&self) -> bool {
        use CpuidFeature::*;
        use Mnemonic::*;
        let decoded = self.decoded();
        let is_vector_move =
            matches!(self.name, Movaps | Movups | Movapd | Movdqa | Movdqu | Movd | Movq | Pxor | Xorps);
        let is_basic = |feature: &CpuidFeature| match feature {
            INTEL8086 | INTEL186 | INTEL386 | INTEL486 | X64 | CMOV | MULTIBYTENOP | CET_IBT | PAUSE => true,
            BMI1 | BMI2 | POPCNT | LZCNT | ADX | MOVBE => true,
            SSE | SSE2 => is_vector_move,
            _ => false,
        };
        let is_far = decoded.is_jmp_far()
            || decoded.is_call_far()
            || decoded.is_jmp_far_indirect()
            || decoded.is_call_far_indirect();
        let is_of_system = matches!(
            self.name,
            Retf | Iret | Iretd | Iretq | Lds | Les | Lfs | Lgs | Lss | Int | Into | Bound | Wait | Aam
        );
        let names_segment = (0..decoded.op_count()).any(|index| decoded.op_register(index).is_segment_register());
        decoded.cpuid_features().iter().all(is_basic)
            && !(is_far || is_of_system || names_segment || decoded.is_privileged())
    }
}
