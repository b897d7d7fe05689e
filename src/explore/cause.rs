//! Why a path could not be followed to its end.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    /// Another lift is to follow, so no user sees this.
    Postponed,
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
    UnknownPointer,
    EscapingPointer,
    UnfollowedCall,
    /// The name of a function that needs a model.
    UnknownEffects(String),
    UnknownFile,
    MissingFile(String),
    /// Why the emulator could not take a program as far as its input.
    NotStarted(String),
    HandledFault,
    Protection,
    TooMuchOutput,
    UnboundedJump,
    UnboundedControl,
    UnfollowedHandler,
    FloatEnvironment,
    LongDouble,
    RecursionWithFixedArguments,
    WindowsSystemCall,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Cause::Postponed => write!(f, "the lift was put off for another"),
            Cause::Limit { limit, what, option } => {
                write!(f, "the budget of {limit} {what} ran out (raise it with --max-{option})")
            }
            Cause::Unsettled { subject, attempts } => write!(f, "{subject} still changed after {attempts} attempts"),
            Cause::Unsupported(instruction) => write!(f, "unsupported instruction `{instruction}`"),
            Cause::UnmappedCode(address) => write!(f, "control goes to {address:#x}, which is not mapped"),
            Cause::UnmappedLoad(address) => write!(f, "a load at {address:#x} crosses unmapped memory"),
            Cause::UnknownCode(address) => write!(f, "the code at {address:#x} depends on the inputs"),
            Cause::UnknownStackPointer => {
                write!(f, "the stack pointer is not known")
            }
            Cause::UndefinedAddress(name) => {
                write!(f, "an address or a jump's target depends on {name}, which is undefined on entry")
            }
            Cause::UnknownPointer => write!(f, "a pointer may lead anywhere in the program's memory"),
            Cause::EscapingPointer => {
                write!(f, "a pointer to the program's memory is stored in a block of unknown size")
            }
            Cause::UnfollowedCall => write!(f, "the program calls a function of its own through an unknown pointer"),
            Cause::UnknownEffects(name) => write!(f, "what {name} does with these arguments is not known"),
            Cause::UnknownFile => {
                write!(f, "the program uses a file in a way that depends on its input, or writes to one")
            }
            Cause::MissingFile(name) => write!(f, "the program needs the file {name:?}, which it was not given"),
            Cause::NotStarted(cause) => write!(f, "the program stops before it reads its input: {cause}"),
            Cause::HandledFault => write!(f, "the program faults here, and has a handler that was not followed"),
            Cause::Protection => write!(f, "the program protects memory and handles faults, which is not followed"),
            Cause::TooMuchOutput => write!(f, "the program prints too much text to hold"),
            Cause::UnboundedJump => write!(f, "the jump's target depends on values that could not be bounded"),
            Cause::UnfollowedHandler => write!(f, "an exception handler may run here, and was not followed"),
            Cause::FloatEnvironment => write!(f, "the floating-point rounding or exception mask is left changed"),
            Cause::LongDouble => write!(f, "a `long double` is among variadic arguments, or a complex one is returned"),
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
