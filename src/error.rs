//! Why a request was refused. A lift that merely stops early is not an error: it gives a partial result.

/// A request that cannot be carried out. Each message names the cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input has no bytes.
    #[error("the file is empty")]
    Empty,
    /// The input is in no format that unvirt reads.
    #[error("unknown file format: not PE, ELF or Mach-O")]
    UnknownFormat,
    /// The input is of a known kind that cannot be loaded, such as an object file.
    #[error("the file is {0}")]
    NotLoadable(&'static str),
    /// The input holds code for this other processor.
    #[error("unsupported architecture {0}: only x86 and x86-64 are supported")]
    Architecture(String),
    /// The input ends before this part of it does.
    #[error("the file is truncated: it ends inside {0}")]
    Truncated(String),
    /// The input contradicts its format.
    #[error("the file is truncated or damaged: {0}")]
    Damaged(String),
    /// The input is past one of the [`crate::FileLimits`].
    #[error("the {what} size is over the limit of {limit} bytes (raise it with --max-{what}-size)")]
    TooLarge {
        /// `file` or `mapped`.
        what: &'static str,
        /// The limit in force.
        limit: u64,
    },
    /// Nothing is loaded at an address.
    #[error("address {address:#x} is not mapped (the file is loaded between {start:#x} and {end:#x})")]
    Unmapped {
        /// The address asked for.
        address: u64,
        /// The lowest mapped address.
        start: u64,
        /// One past the highest.
        end: u64,
    },
    /// The process had memory at this address, and its dump left it out.
    #[error("the dump left out the memory at {0:#x}: add it, or the program's file, with --map ADDRESS=FILE")]
    Undumped(u64),
    /// Text is neither an address nor a symbol of the file.
    #[error("unknown symbol {name:?}: {hint}")]
    UnknownSymbol {
        /// The text given.
        name: String,
        /// What to try instead.
        hint: String,
    },
    /// The C header cannot be understood.
    #[error("bad header, line {line}: {cause}")]
    Header {
        /// Counted from one.
        line: usize,
        /// What is wrong there.
        cause: String,
    },
    /// The signature is not a prototype that can be lifted.
    #[error("bad signature: {cause}")]
    Signature {
        /// What is wrong with it.
        cause: String,
    },
    /// Text is not in the form of the IR.
    #[error("line {line}, column {column}: {cause}")]
    IrSyntax {
        /// Counted from 1.
        line: usize,
        /// In characters, counted from 1.
        column: usize,
        /// What is wrong there.
        cause: String,
    },
    /// Text is not an expression that can be simplified.
    #[error("line {line}, column {column}: {cause}")]
    Expression {
        /// Counted from 1.
        line: usize,
        /// In characters, counted from 1.
        column: usize,
        /// What is wrong there.
        cause: String,
    },
    /// A function breaks a rule of the IR.
    #[error("invalid IR in {place}: {cause}")]
    InvalidIr {
        /// The part of the function.
        place: String,
        /// The rule broken.
        cause: &'static str,
    },
    /// Pasted text does not show bytes, for this reason.
    #[error("the pasted text cannot be read: {0}")]
    Paste(String),
    /// A link or a project file contradicts its format.
    #[error("the {what} is cut or damaged: {cause}")]
    Unreadable {
        /// `link` or `project file`.
        what: &'static str,
        /// What is wrong with it.
        cause: String,
    },
    /// A link or a project file is in a format that this build does not know.
    #[error("the {what} was made by a newer version of unvirt (format {version}): update to open it")]
    NewerVersion {
        /// `link` or `project file`.
        what: &'static str,
        /// The version that it states.
        version: u64,
    },
    /// A link holds too much.
    #[error("the link inflates past the limit of {limit} bytes: use a project file")]
    LinkTooLarge {
        /// The limit in force.
        limit: usize,
    },
    /// A short link names its file and does not hold it.
    #[error("the link needs the file {name:?}, whose SHA-256 is {sha256}")]
    NeedsFile {
        /// What the sender called the file.
        name: String,
        /// The hash of its bytes.
        sha256: String,
    },
    /// The image came from a link, which left out the byte at this address.
    #[error("this needs the byte at {0:#x}, which the link left out: open the original file")]
    Omitted(u64),
    /// A program cannot be set going, for this reason.
    #[error("the program cannot start: {0}")]
    CannotStart(String),
    /// A file cannot be unpacked, for this reason.
    #[error("the file cannot be unpacked: {0}")]
    CannotUnpack(String),
    /// No function was named, none looks protected, and the file is no program.
    #[error("no function looks protected: name one with --at")]
    NothingToLift,
    /// No code can be added to the file, for this reason.
    #[error("the file cannot be patched: {0}")]
    NotPatchable(String),
    /// An option has a value that makes no sense.
    #[error("bad {option} {value:?}: {cause}")]
    BadOption {
        /// The option, as the command line spells it.
        option: &'static str,
        /// The text given.
        value: String,
        /// What is wrong with it.
        cause: String,
    },
}

impl From<object::Error> for Error {
    fn from(error: object::Error) -> Error {
        Error::Damaged(error.to_string())
    }
}
