//! An access that may reach tracked memory at a place that the engine does not know.

use super::state::Guards;
use crate::ir::Value;
use crate::memory::Cells;

/// An address in tracked memory that is not settled, or that escapes.
pub struct Exposure {
    pub address: Value,
    /// Zero for an escape.
    pub width: u8,
    pub is_frame: bool,
    /// For a load, its result: a load that nothing uses exposes nothing.
    pub result: Option<Value>,
    pub guards: Guards,
    /// What the frame, or else the image, held then.
    pub cells: Cells,
    pub last_fetch: Option<u64>,
}
