//! Why a path could not be followed to its end.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    /// One of the user's limits: its size, what it counts, and the end of its option's name.
    Limit {
        limit: u64,
        what: &'static str,
        option: &'static str,
    },
    /// A learner still had lessons when its budget of attempts was spent.
    Unsettled {
        subject: &'static str,
        attempts: u32,
    },
    Unsupported(String),
    UnmappedCode(u64),
    UnmappedLoad(u64),
    UnknownCode(u64),
    UnknownStackPointer,
    /// The name of a value that the calling convention leaves undefined, and that is used as an address.
    UndefinedAddress(String),
    UnboundedJump,
    UnboundedControl,
    RecursionWithFixedArguments,
    WindowsSystemCall,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Cause::Limit { limit, what, option } => {
                write!(f, "the budget of {limit} {what} ran out (raise it with --max-{option})")
            }
            Cause::Unsettled { subject, attempts } => write!(f, "{subject} still changed after {attempts} attempts"),
            Cause::Unsupported(instruction) => write!(f, "unsupported instruction `{instruction}`"),
            Cause::UnmappedCode(address) => write!(f, "control goes to {address:#x}, which is not mapped"),
            Cause::UnmappedLoad(address) => write!(f, "a load at {address:#x} crosses unmapped memory"),
            Cause::UnknownCode(address) => write!(f, "the code at {address:#x} depends on the inputs"),
            Cause::UnknownStackPointer => {
                write!(f, "the stack pointer is not known, as after an allocation of variable size")
            }
            Cause::UndefinedAddress(name) => {
                write!(f, "an address or a jump's target depends on {name}, which is undefined on entry")
            }
            Cause::UnboundedJump => write!(f, "the jump's target depends on values that could not be bounded"),
            Cause::UnboundedControl => write!(f, "a control value has no small set of outcomes"),
            Cause::WindowsSystemCall => {
                write!(f, "a direct system call, whose meaning depends on the build of Windows")
            }
            Cause::RecursionWithFixedArguments => {
                write!(f, "the function calls itself, which it cannot do with fixed arguments")
            }
        }
    }
}
