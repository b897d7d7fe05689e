//! The plan and the stuck paths, in words.

use super::evidence::Evidence;
use super::paths::state::{describe_position, describe_range};
use super::paths::symbols::Source;
use super::plan::{Class, Lesson, Reason};
use crate::ir::{Exit, Value, View};
use crate::memory::Extents;
use crate::{Choice, Overrule, Unresolved};

/// How many operations deep an expression is spelt out.
const SPELT_DEPTH: u32 = 5;
/// Ranges of one class and reason that are closer than this are given as one.
const LISTED_GAP: u64 = 16;

pub fn choices(evidence: &Evidence) -> Vec<Choice> {
    let (plan, mut all, mut done) = (evidence.plan, Vec::new(), Vec::new());
    for &(ref lesson, reason) in plan.choices() {
        let choice = |text, overrule| Choice { text, reason: because(reason), overrule };
        match *lesson {
            Lesson::Memory(_, class) if reason == Reason::WholeProgram || done.contains(&(class, reason)) => {}
            Lesson::Memory(_, class) => {
                done.push((class, reason));
                for range in coarse(&plan.still(class, |own| own == reason)).ranges() {
                    let (what, option) = treatment(class);
                    let overrule = option
                        .filter(|_| reason != Reason::Asked)
                        .map(|option| Overrule { option, value: describe_range(range) });
                    all.push(choice(format!("{} {what}", describe_range(range)), overrule));
                }
            }
            Lesson::Local(ref range) => {
                all.push(choice(format!("{} are a local in memory", describe_range(range)), None))
            }
            Lesson::KeepCall(address) => {
                let overrule = Overrule { option: "--follow", value: format!("{address:#x}") };
                all.push(choice(
                    format!("calls of {address:#x} stay calls"),
                    (reason != Reason::Asked).then_some(overrule),
                ));
            }
            Lesson::Isolate(index) => {
                all.push(choice(format!("argument {} points to the interpreter's state", index + 1), None))
            }
            Lesson::RealSignal(number) => {
                all.push(choice(format!("the handler of signal {number} is installed"), None))
            }
            _ => all.extend(plain(lesson).map(|text| choice(text.to_owned(), None))),
        }
    }
    let mut keys: Vec<String> = evidence.survey.keys.all().map(|key| key.describe(evidence.bits())).collect();
    keys.sort_unstable();
    keys.dedup();
    all.extend(keys.into_iter().map(|key| Choice {
        text: format!("paths that differ in {key} are kept apart"),
        reason: "merging them left a jump, a fetch or an index unknown".to_owned(),
        overrule: None,
    }));
    all
}

/// With the short gaps filled in.
pub fn coarse(extents: &Extents) -> Extents {
    let runs = extents.ranges().chunk_by(|a, b| b.start - a.end <= LISTED_GAP);
    runs.map(|run| run[0].start..run[run.len() - 1].end).collect()
}

fn plain(lesson: &Lesson) -> Option<&'static str> {
    Some(match lesson {
        Lesson::StopPresuming => "no more writable data is tried as byte code",
        Lesson::ReturnsFloat | Lesson::ReturnsLongDouble => "the result is a floating-point number",
        Lesson::CallReturnsFloat(_) | Lesson::CallReturnsLongDouble(_) => {
            "a callee with no prototype returns a floating-point number"
        }
        Lesson::Allocates(_) => "an instruction that lowers the stack pointer is an `alloca`",
        Lesson::Polls(_) => "a loop reads memory anew in each round",
        Lesson::IgnoreClock => "`rdtsc` is left out",
        Lesson::KeepFills => "`memset`, `memcpy` and `memmove` stay calls",
        Lesson::KeepNativeCalls => "every callee that shows no protection stays a call",
        Lesson::KeepAllocations => "`malloc` and its kin stay calls",
        Lesson::ReturnsVector => "the result fills `xmm0`",
        Lesson::WholeVectors => "vector registers are passed whole",
        Lesson::KeepRandom => "`rand` and `srand` stay calls",
        Lesson::MergeEarly => "loops are not unrolled",
        Lesson::RollUpEarly => "long loops with a constant count stay loops",
        Lesson::Recurses => "the byte code's calls stay calls, on a stack in memory",
        Lesson::Plain => "all but tiny callees stay calls",
        Lesson::Trust => "byte code is frozen unless something is seen to write it",
        _ => return None,
    })
}

/// With the option that does the opposite.
fn treatment(class: Class) -> (&'static str, Option<&'static str>) {
    match class {
        Class::Private | Class::Scratch => ("is private, so its stores are dropped", Some("--variable")),
        Class::Mirrored => ("is tracked, and its stores are kept", Some("--private")),
        Class::Constant | Class::ByteCode => ("has its loaded value", Some("--variable")),
        Class::Variable | Class::Changing => ("is a variable", Some("--constant")),
        Class::Real => ("is an array in memory", None),
    }
}

fn because(reason: Reason) -> String {
    let text = match reason {
        Reason::IndexedStore(at) => return format!("the store at {at:#x} may reach it through an index"),
        Reason::WrittenElsewhere(at) => return format!("the instruction at {at:#x} writes it"),
        Reason::PassedOn(at) => return format!("the instruction at {at:#x} passes its address on"),
        Reason::Asked => "an option says so",
        Reason::WholeProgram => "it belongs to the program, which nothing outside reads",
        Reason::WrittenByStartup => "start-up wrote it",
        Reason::Dispatched => "dispatch walks through it, and nothing can change it",
        Reason::BesideByteCode => "it belongs to the byte code or the interpreter, and nothing can change it",
        Reason::NotDispatched => "it steers control, but is no byte code",
        Reason::GivenToCallee => "a callee gets its address",
        Reason::Exported => "other modules can write it",
        Reason::Restored => "it is byte code that every path puts back as it was",
        Reason::InterpreterState => "the interpreter writes it before reading it, and no other code refers to it",
        Reason::SharedState => "it is the interpreter's state, but other code refers to it",
        Reason::ReadBeforeWritten => "some path reads it before writing it",
        Reason::ProtectorsClock => "the protector's code reads it, to no effect",
        Reason::ProtectorsSection => "the interpreter's code and state share this section",
        Reason::InterpreterRemained => "start-up was asked for, or a more careful lift came out poorly",
        Reason::Refuted => "the check did not bear out the opposite",
        Reason::Rewritten => "it is byte code that the function itself rewrites",
        Reason::RunAsCode => "it is written and then run",
        Reason::NeededForJump => "a jump has no way on without it, and nothing can change it",
        Reason::HiddenInPhis => "as symbols, its operands hid in phis",
        Reason::Indexed => "an index that is not constant reaches it",
        Reason::Escapes => "an address in it leaves the function",
        Reason::Recursive => "it calls itself",
        Reason::Costly => "it shows no protection, and following it took many blocks",
        Reason::StuckInside => "following it got stuck",
        Reason::NoInterpreter => "there is no interpreter whose state they could be part of",
        Reason::ResultRegister => "a floating-point register is set or read for no other purpose",
        Reason::UpperHalf => "an upper half is used",
        Reason::Catches => "it catches exceptions",
        Reason::DrawsVary => "how many numbers are drawn depends on the input",
        Reason::Endless => "otherwise its loop would never end",
        Reason::NeverRaised => "the function never raises it",
        Reason::Smaller => "the result is then much smaller",
        Reason::NoProtection => "following them cost much, and showed no protection (overrule with --follow)",
        Reason::BudgetSpent => "the budget of attempts for that ran out",
    };
    text.to_owned()
}

/// Every path that got stuck, with what is known of where.
pub fn stuck(evidence: &Evidence) -> Vec<Unresolved> {
    let ends = evidence.graph.blocks().filter_map(|(_, block)| {
        let (Some(Exit::Unresolved { address, cause }), Some(site)) = (&block.body.exit, &block.body.stuck_at) else {
            return None;
        };
        let fetch = site.fetch.filter(|_| evidence.survey.is_interpreted());
        Some(Unresolved {
            byte_code: fetch.and_then(|mark| evidence.survey.marks[mark].fetched),
            calls: site.calls.clone(),
            expression: site.value.map(|value| spell(evidence, value, SPELT_DEPTH)),
            ..Unresolved::new(*address, cause.clone())
        })
    });
    ends.collect()
}

fn spell(evidence: &Evidence, value: Value, depth: u32) -> String {
    match evidence.terms.view(value) {
        View::Constant(bits) => format!("{bits:#x}"),
        _ if depth == 0 => "...".to_owned(),
        _ if value.base() == evidence.sp => describe_position(evidence.typical_position(value, 0)),
        View::Node(node) => {
            let operands: Vec<String> = node.iter().map(|&operand| spell(evidence, operand, depth - 1)).collect();
            format!("{}({})", format!("{:?}", node.op).to_lowercase(), operands.join(", "))
        }
        View::Symbol => match evidence.symbols.source(value) {
            Some(Source::Undefined { name }) => format!("undefined {name}"),
            Some(Source::Token { name }) => (*name).to_owned(),
            Some(Source::Phi(phi)) => {
                format!("{} as merged at {:#x}", phi.location.describe(evidence.bits()), phi.point.address)
            }
            Some(Source::Global { address, .. }) => format!("[{address:#x}]"),
            Some(Source::Table { address, .. } | Source::Memory { address }) => {
                format!("[{}]", spell(evidence, *address, depth - 1))
            }
            _ => "an input".to_owned(),
        },
    }
}
