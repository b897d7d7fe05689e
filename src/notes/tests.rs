use super::*;
use crate::{Image, Ir, Options, Project};

const LOOP: &[u8] = include_bytes!("../../www/examples/loop.bin");
const POWER: &str = "uint32_t power(uint32_t base, uint32_t exponent, uint32_t modulus)";

fn lifted(file: &[u8], options: Options) -> Lifted {
    crate::lift(&Image::parse(file).unwrap(), &Options { no_check: true, ..options }).unwrap()
}

fn power(signature: Option<&str>, arguments: &[&str]) -> Lifted {
    let arguments = arguments.iter().map(|text| text.to_string()).collect();
    lifted(LOOP, Options { signature: signature.map(str::to_owned), arguments, ..Options::at("power") })
}

fn notes(names: &[(&str, &str)], comments: &[(&str, &str)]) -> Notes {
    let owned = |pairs: &[(&str, &str)]| pairs.iter().map(|&(key, text)| (key.into(), text.into())).collect();
    Notes { names: owned(names), comments: owned(comments), ..Notes::default() }
}

/// The key of the first line that has this text.
fn key_of(lifted: &Lifted, text: &str) -> String {
    let subjects = Subjects::of(lifted.noted_functions());
    subjects
        .list
        .into_iter()
        .find(|it| it.line.contains(text))
        .unwrap_or_else(|| panic!("{text}\n{}", lifted.to_ir()))
        .key
}

/// A name and a comment for everything that can have one.
fn on_everything(lifted: &Lifted) -> Notes {
    let mut notes = Notes::default();
    for (number, subject) in Subjects::of(lifted.noted_functions()).list.iter().enumerate() {
        notes.comments.insert(subject.key.clone(), format!("remark {number}."));
        if subject.fixed_name().is_none() {
            notes.names.insert(subject.key.clone(), format!("name{number}x"));
        }
    }
    notes
}

fn texts(annotated: &Annotated) -> [String; 5] {
    [annotated.to_ir(), annotated.to_c(), annotated.to_llvm(false), annotated.to_dot(), annotated.to_json()]
}

fn examples() -> [Lifted; 3] {
    let branch = lifted(include_bytes!("../../www/examples/branch.bin"), Options::at("withdraw"));
    let flattened = lifted(include_bytes!("../../www/examples/flattened.bin"), Options::at("parse_number"));
    [power(Some(POWER), &[]), branch, flattened]
}

#[test]
fn every_output_shows_every_note_and_nothing_else_changes() {
    for lifted in examples() {
        let plain = [lifted.to_ir(), lifted.to_c(), lifted.to_llvm(false), lifted.to_dot(), lifted.to_json()];
        let bare = lifted.annotate(&Notes::default());
        assert_eq!(texts(&bare), plain);
        assert_eq!([bare.ir_listing(), bare.c_listing(), bare.llvm_listing(false)].map(|it| it.text()), plain[..3]);
        let notes = on_everything(&lifted);
        let annotated = lifted.annotate(&notes);
        assert_eq!(annotated.unplaced(), []);
        for text in texts(&annotated) {
            for note in notes.names.values().chain(notes.comments.values()) {
                assert!(text.contains(note), "{note} is not in:\n{text}");
            }
        }
        assert!(!annotated.to_ir().contains("no line above"), "{}", annotated.to_ir());
        assert!(annotated.to_ir().parse::<Ir>().is_ok(), "{}", annotated.to_ir());
        assert!(serde_json::from_str::<serde_json::Value>(&annotated.to_json()).is_ok());
    }
}

#[test]
fn a_name_goes_to_the_variable_that_the_value_is_first_put_in() {
    let gcd = lifted(include_bytes!("../../www/examples/nested.bin"), Options::at("gcd"));
    let c = gcd.annotate(&notes(&[(&key_of(&gcd, "urem"), "rem")], &[])).to_c();
    assert!(c.contains("rem = a0 % a1;") && c.contains("a1 = rem;"), "{c}");
    let listing = gcd.annotate(&Notes::default()).c_listing();
    let line = listing.lines.iter().find(|line| line.text.contains("v1 = a0 % a1")).unwrap();
    let on_variable = line.marks.iter().filter(|mark| &line.text[mark.from..mark.to] == "v1");
    assert_eq!(Vec::from_iter(on_variable.map(|mark| mark.key.clone())), [key_of(&gcd, "urem")]);

    let lifted = power(Some(POWER), &[]);
    let c = lifted.annotate(&notes(&[(&key_of(&lifted, "mul"), "product"), ("@power", "modexp")], &[])).to_c();
    assert!(c.contains("// product is ") && c.contains("uint32_t modexp(uint32_t base"), "{c}");
}

#[test]
fn names_that_would_break_an_output_are_refused_or_respelled() {
    let lifted = power(Some(POWER), &[]);
    for name in ["asm", "INT32_MAX", "__GNUC__", "uint8_t", "v1", "b0", "x); abort(", "1st", "", "modulus", "power"] {
        let annotated = lifted.annotate(&notes(&[("%base", name)], &[]));
        assert_eq!((annotated.notes().names.len(), annotated.unplaced().len()), (0, 1), "{name}");
    }
    let c = lifted.annotate(&notes(&[("%base", "result")], &[("%base", "one\nabort(); \\")])).to_c();
    assert!(c.contains("uint32_t result_,") && c.contains("// one abort(); \\.\n"), "{c}");
}

#[test]
fn a_note_follows_its_value_or_is_unplaced() {
    let first = power(Some(POWER), &[]);
    let given =
        notes(&[(&key_of(&first, "phi [b0: 1]"), "product"), (&key_of(&first, "lshr"), "half")], &[("%modulus", "m")]);
    let anchored = first.anchor(given.clone());
    assert_eq!(first.annotate(&anchored).notes(), &given);

    for other in [power(None, &[]), power(Some(POWER), &["base=3"])] {
        let text = other.annotate(&anchored).to_ir();
        let line =
            |name: &str| text.lines().find(|line| line.trim().starts_with(name)).unwrap_or_else(|| panic!("{text}"));
        assert!(line("%product:").contains("phi [b0: 1]") && line("%half:").contains("lshr"), "{text}");
    }

    assert!(power(Some(POWER), &["modulus=1001"]).annotate(&anchored).to_ir().contains("%half: i32 = lshr"));

    let unrolled = power(Some(POWER), &["exponent=2"]);
    let annotated = unrolled.annotate(&anchored);
    assert_eq!((annotated.notes().names.len(), annotated.unplaced().len()), (0, 2));
    assert!(texts(&annotated).iter().all(|text| text.contains("product") && text.contains("half")));
}

#[test]
fn notes_of_one_function_fit_nothing_in_another() {
    let [first, second, _] = examples();
    let annotated = second.annotate(&first.anchor(on_everything(&first)));
    assert_eq!(annotated.notes(), &Notes::default());
}

/// Version 1 names values by number, and its links hold only the bytes that were then read. If this fails, a change
/// has moved or lost the notes of every such link. Mend the change: the fixtures cannot be made again.
#[test]
fn version_1_numbers_still_mean_the_same_values() {
    let link = Project::from_link(include_str!("../../www/tests/fixtures/v1.link")).unwrap();
    let file = Project::parse(include_bytes!("../../www/tests/fixtures/v1.unvirt")).unwrap().unwrap();
    let code = |ir: &str| Vec::from_iter(ir.lines().map(|line| line.split(';').next().unwrap().trim().to_owned()));
    for project in [link, file] {
        let lifted = crate::lift(&project.image().unwrap(), &project.options).unwrap();
        assert_eq!(
            code(&lifted.annotate(&project.notes).to_ir()),
            code(include_str!("../../www/tests/fixtures/v1.ir"))
        );
    }
}

/// Anchors are stored, so the prints of today must find their values in every later build.
#[test]
fn stored_anchors_still_find_their_values() {
    let project = Project::parse(include_bytes!("../../www/tests/fixtures/v2.unvirt")).unwrap().unwrap();
    let text = power(None, &[]).annotate(&project.notes).to_ir();
    assert!(text.contains("%half: i32 = lshr") && !text.contains("Unplaced"), "{text}");
}

#[test]
fn an_added_constant_comes_from_its_x86_addition() {
    let [.., flattened] = examples();
    let code: BTreeMap<u64, String> =
        flattened.native_blocks().into_iter().flat_map(|block| block.instructions).collect();
    let is_add = |instruction: &&crate::ir::Instruction| instruction.kind.mnemonic() == "add";
    let origins: Vec<&str> =
        flattened.function().instructions.iter().filter(is_add).map(|it| &*code[&it.origin]).collect();
    let adds =
        |text: &&str| ["add", "sub", "inc", "lea"].iter().any(|name| text.starts_with(name)) || text.contains('+');
    assert!(origins.len() >= 2 && origins.iter().all(adds), "{origins:?}");
}
