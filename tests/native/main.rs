//! Tests of the library and the command from outside. They are one program, to keep linking short.
#![cfg(not(target_arch = "wasm32"))]

mod bad_input;
mod command;
mod differential;
mod fields;
mod formats;
mod install;
mod lifts;
mod limits;
mod linked;
mod notes;
mod patch;
mod programs;
mod random_programs;
mod run;
mod scan;
mod solve;
mod support;
mod virtualizer;
