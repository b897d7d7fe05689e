//! What can be learnt about a function without changing it. Knows nothing of x86, of files or of output formats.
//!
//! | Question | Answer |
//! |---|---|
//! | Which blocks come before this one on every path, and which loops is it in? | [`Outline`], and [`Cfg`] for a `Flow` |
//! | What can this value be here, given the branches that lead here? | [`ranges`] |
//! | Which operand of this sum is the pointer? | [`pointers`] |
//! | Did the original spell this constant as an address? | [`Mentions`] |
//! | Which base, indexes and constant make up this address? | [`Linear`] and [`summands`] |

mod address;
pub mod cfg;
mod mentions;
mod outline;
pub mod pointers;
pub mod ranges;

pub use address::{Linear, factor_of, summands};
pub use cfg::{Cfg, Link};
pub use mentions::{Mentions, Spelling};
pub use outline::{Outline, reverse_post_order};
