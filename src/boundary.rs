//! Where the code to be lifted meets the world: how it is entered, what it is given, and what it gives back.

use crate::ir::{Parameter, Scalar};
use crate::types::{Place, Signature};

pub struct Boundary {
    pub name: String,
    /// The first instruction.
    pub address: u64,
    pub inputs: Vec<Input>,
    pub result: Option<Scalar>,
    /// With none, the inputs are only the places where arguments could be.
    pub declared: Option<Signature>,
}

pub struct Input {
    pub parameter: Parameter,
    pub place: Place,
    /// The value that the user gave it.
    pub fixed: Option<u64>,
}
