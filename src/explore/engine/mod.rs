//! One attempt: from an image and a plan to a graph of paths, and the evidence gathered on the way.
//!
//! Blocks run straight on while control is constant (`run`), fork where it is not (`steer`), and meet again where
//! their keys agree (`merge`). The engine takes nothing on trust by itself. What it presumes it records, and the
//! attempt is void unless a learner confirms it.

mod access;
mod allowance;
mod attempt;
mod blame;
mod bounds;
mod callees;
mod calls;
mod entry;
mod exceptions;
mod fills;
mod floats;
mod formats;
mod guess;
mod handover;
mod hindsight;
mod indexes;
mod inputs;
mod intrinsics;
mod links;
mod liveness;
mod merge;
mod models;
mod presume;
mod program;
mod refuter;
mod region;
mod resolve;
mod returns;
mod run;
mod schedule;
mod shared;
mod signals;
mod stack;
mod steer;
mod stop;
mod thread;
mod transfer;
mod vectors;
mod weak;
mod writable;

pub use allowance::{Allowance, worth};
pub use attempt::Engine;
pub use fills::FILLS;
