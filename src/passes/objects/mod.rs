//! From addresses in the image to named objects, so that the output stands alone.

pub mod globals;
pub mod regions;
