//! The commands and their options. Comments here are the text of `--help`.

use super::numbers::{address, count, size};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum};
use std::path::PathBuf;
use unvirt::{FileLimits, Limits};

const EXAMPLES: &str = "\
Examples:
  unvirt scan protected.exe
  unvirt lift protected.exe --at 0x401000 --emit c
  unvirt simplify '(x | y) + (x & y)'

Exit status: 0 complete, 1 error, 2 bad usage, 3 partial or failed its check.";

const LIFT_EXAMPLES: &str = "\
Examples:
  unvirt lift protected.exe
  unvirt lift app --at hash --signature 'uint32_t hash(const char *text, int n)' --emit c
  unvirt lift app --at 0x4011c0 --startup --argv 1234 --private .bss
  unvirt lift shellcode.bin --base 0x1000 --bits 32 --emit dot | dot -Tsvg > graph.svg
  unvirt lift protected.exe --all > functions.jsonl

Exit status: 0 complete, 1 error, 2 bad usage, 3 partial or failed its check.";

/// Recovers the original code of virtualized and obfuscated x86 functions.
#[derive(Parser)]
#[command(name = "unvirt", version, after_help = EXAMPLES)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Recover a function
    #[command(after_help = LIFT_EXAMPLES)]
    Lift(Box<Lift>),
    /// Run a Linux or Windows console program in the emulator
    #[command(after_help = super::run::EXAMPLES)]
    Run(super::run::Run),
    /// Write a copy of the file in which recovered code replaces the protected
    #[command(after_help = super::patch::EXAMPLES)]
    Patch(Box<super::patch::Patch>),
    /// Find the input that makes a program print some text or exit with some status
    #[command(after_help = super::solve::EXAMPLES)]
    Solve(Box<super::solve::Solve>),
    /// List the likely protected functions and VM entries, most likely first
    #[command(after_help = "Example:\n  unvirt scan protected.exe | head")]
    Scan {
        /// Write a line of JSON for each
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        input: Input,
    },
    /// Run a packed file's loader in the emulator, and write the program that it leaves
    #[command(after_help = "Example:\n  unvirt unpack packed.exe -o unpacked.exe")]
    Unpack(super::unpack::Unpack),
    /// Simplify C-style expressions, such as mixed Boolean-arithmetic
    #[command(
        after_help = "Examples:\n  unvirt simplify '(x ^ y) + 2 * (x & y)'\n  unvirt simplify --width 32 < expressions.txt"
    )]
    Simplify {
        /// The expression [default: one a line from standard input]
        #[arg(allow_hyphen_values = true)]
        expression: Option<String>,
        /// The width of every variable and number
        #[arg(long, value_name = "BITS", default_value_t = 64, value_parser = clap::value_parser!(u8).range(1..=64))]
        width: u8,
    },
    /// Print a script that completes commands in a shell
    #[command(after_help = "Example:\n  source <(unvirt completions bash)")]
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
pub struct Lift {
    /// The function: a hexadecimal address or a symbol [default: the first that `scan` lists]
    #[arg(long, value_name = "ADDRESS|SYMBOL")]
    pub at: Option<String>,
    /// The form of the result [default: ir]
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    pub emit: Option<Emit>,
    /// Report each choice with its reason, and what is known of each unresolved edge
    #[arg(long)]
    pub explain: bool,
    /// Lift the whole program as a `main`, with standard input and any `--argv '?'` unknown
    #[arg(long, conflicts_with_all = ["at", "signature", "fixed", "all"])]
    pub program: bool,
    /// Lift from a VM entry in the middle of a function to where it leaves the VM, with registers as inputs and outputs
    #[arg(long, requires = "at", conflicts_with_all = ["signature", "fixed", "all", "program"])]
    pub region: bool,
    /// Where the region ends instead
    #[arg(long, value_name = "ADDRESS", requires = "region")]
    pub until: Option<String>,
    /// In LLVM output, read each part of a multi-result operation with a declared function
    #[arg(long)]
    pub opaque_projections: bool,
    /// Lift all that `scan` lists, on all cores, and write a line of JSON for each
    #[arg(long, conflicts_with_all = ["at", "signature", "fixed", "opaque_projections"])]
    pub all: bool,
    #[command(flatten)]
    pub input: Input,
    #[command(flatten)]
    pub lifting: Lifting,
}

// What `lift` and `patch` share.
#[derive(Args)]
pub struct Lifting {
    /// Its C prototype [default: inferred from use]
    #[arg(long, value_name = "PROTOTYPE")]
    pub signature: Option<String>,
    /// Fix one argument
    #[arg(long = "arg", value_name = "NAME=VALUE")]
    pub fixed: Vec<String>,
    /// Memory that only the VM reads: its stores are not effects
    #[arg(long, value_name = "SECTION|START-END")]
    pub private: Vec<String>,
    /// Writable memory that has its loaded value at every call
    #[arg(long, value_name = "SECTION|START-END")]
    pub constant: Vec<String>,
    /// Writable memory that is never frozen and never private
    #[arg(long, value_name = "SECTION|START-END")]
    pub variable: Vec<String>,
    /// Keep calls to this function instead of following them
    #[arg(long, value_name = "ADDRESS|SYMBOL")]
    pub keep_call: Vec<String>,
    /// Keep calls to every internal function that shows no protection
    #[arg(long)]
    pub keep_native_calls: bool,
    /// Follow calls to this internal function, whatever that costs
    #[arg(long, value_name = "ADDRESS|SYMBOL")]
    pub follow: Vec<String>,
    /// Run the program's start-up code first, in the emulator [default: if the function needs it]
    #[arg(long)]
    pub startup: bool,
    /// Never run it
    #[arg(long, conflicts_with = "startup")]
    pub no_startup: bool,
    /// A file that the program can open as NAME; a lone PATH keeps its name
    #[arg(long = "file", value_name = "NAME=PATH")]
    pub files: Vec<String>,
    /// One argument of the program, for start-up
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub argv: Vec<String>,
    /// C declarations for the signature, callees and fields
    #[arg(long, value_name = "HEADER")]
    pub types: Option<PathBuf>,
    /// Skip comparing the result with the original
    #[arg(long)]
    pub no_check: bool,
    /// Also exit with 3 if the check is inconclusive
    #[arg(long, conflicts_with = "no_check")]
    pub strict: bool,
    /// Report only what makes the result partial or wrong
    #[arg(long, short)]
    pub quiet: bool,
    #[command(flatten)]
    pub limits: WorkLimits,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Emit {
    Ir,
    Llvm,
    C,
    Dot,
    Json,
}

#[derive(Args)]
pub struct Input {
    /// A PE, ELF or Mach-O file, a project file, or raw code with --base; `-` is standard input
    pub file: PathBuf,
    /// Read the file as raw code, loaded at this hexadecimal address
    #[arg(long, value_name = "ADDRESS", value_parser = address, help_heading = "Raw code")]
    pub base: Option<u64>,
    /// The word size of raw code
    #[arg(long, default_value = "64", requires = "base", help_heading = "Raw code")]
    #[arg(value_parser = PossibleValuesParser::new(["32", "64"]).try_map(|bits| bits.parse::<u8>()))]
    pub bits: u8,
    #[command(flatten)]
    pub memory: super::input::Memory,
    /// The size of a file
    #[arg(long, value_name = "BYTES", value_parser = size, help_heading = "Limits")]
    #[arg(default_value_t = FileLimits::default().file_size)]
    max_file_size: u64,
    /// The size of its segments in memory
    #[arg(long, value_name = "BYTES", value_parser = size, help_heading = "Limits")]
    #[arg(default_value_t = FileLimits::default().mapped_size)]
    max_mapped_size: u64,
}

impl Input {
    pub fn limits(&self) -> FileLimits {
        let mut limits = FileLimits::default();
        (limits.file_size, limits.mapped_size) = (self.max_file_size, self.max_mapped_size);
        limits
    }
}

/// Declares an option for each field of [`Limits`]. One that is not given leaves a project file's value alone.
macro_rules! work_limits {
    ($($option:ident: $type:ty => $field:ident, $help:literal;)*) => {
        #[derive(Args)]
        #[command(next_help_heading = "Limits")]
        pub struct WorkLimits {$(
            #[arg(long, value_name = "COUNT", value_parser = count::<$type>)]
            #[arg(help = format!("{} [default: {}]", $help, Limits::default().$field))]
            $option: Option<$type>,
        )*}

        impl WorkLimits {
            pub fn apply(&self, limits: &mut Limits) {
                $(limits.$field = self.$option.unwrap_or(limits.$field);)*
            }
        }
    };
}

work_limits! {
    max_steps: u64 => steps, "x86 instructions run while lifting";
    max_terms: usize => terms, "Terms made while lifting";
    max_blocks: usize => blocks, "Blocks alive while lifting";
    max_startup_steps: u64 => startup_steps, "x86 instructions run by start-up";
    max_check_steps: u64 => check_steps, "x86 instructions run by the self-check, beyond four times the lift's";
    max_nesting: usize => nesting, "Nesting in a header or signature";
}

#[test]
fn options_are_consistent() {
    <Arguments as clap::CommandFactory>::command().debug_assert();
}
