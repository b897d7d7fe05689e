use super::link::INFLATED_LIMIT;
use super::project::Contents;
use super::*;
use crate::Options;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

const CODE: &[u8] = b"\x48\x89\xf8\x48\x01\xf0\xc3";
const EXAMPLE: &[u8] = include_bytes!("../../www/examples/branch.bin");

fn paste(text: &str) -> Vec<u8> {
    parse_pasted(text).unwrap_or_else(|error| panic!("{text:?}: {error}")).bytes
}

#[test]
fn every_notation_gives_the_same_bytes() {
    for text in [
        "48 89 f8 48 01 f0 c3",
        "4889F84801F0C3",
        "0x4889f84801f0c3",
        "4889f8\n4801f0\nc3\n",
        "4889f8 4801f0 c3",
        "4889f84801f0 c3",
        "48-89-F8-48-01-F0-C3",
        "48:89:f8:48:01:f0:c3",
        "48, 89, f8, 48, 01, f0, c3",
        "0x48,0x89,0xf8,0x48,0x1,0xf0,0xc3,",
        "48h, 89h, 0F8h, 48h, 1h, 0F0h, 0C3h",
        "{ 48 89 F8 48 01 F0 C3 }",
        "48\u{a0}89\u{a0}f8 48 01 f0 c3",
        "```\n48 89 f8 48 01 f0 c3\n```",
        "bytes.fromhex('4889f84801f0c3')",
        r"\x48\x89\xf8\x48\x01\xf0\xc3",
        r"b'H\x89\xf8H\x01\xf0\xc3'",
        "char code[] = \"\\x48\\x89\\xf8\" // it's a move\n  \"\\110\\1\\xf0\\xc3\";",
        "buf =  b\"\"\nbuf += b\"\\x48\\x89\\xf8\"\nbuf += b\"\\x48\\x01\\xf0\\xc3\"",
        "“\\x48\\x89\\xf8\\x48\\x01\\xf0\\xc3”",
        "unsigned char f[7] = {\n  0x48, 0x89, 0xf8, /* add */ 0x48, 0x01, 0xf0, 0xc3\n};\nunsigned int f_len = 7;",
        "new byte[] { 72, (byte) 0x89, -8, 72, 1, -16, -61 }",
        "let f: [u8; 7] = [72, 137, 248, 72, 1, 240, 0xc3_u8];",
        "00000000: 4889 f848 01f0 c3                        H..H...",
        "$ xxd f\n00000000: 4889 f848 01f0 c3 H..H...\n$",
        "00000000  48 89 f8 48 01 f0 c3                              |H..H...|\n00000007",
        "0000000 8948 48f8 f001 00c3\n0000007",
        "0000000000401000 <f>:\n  401000:\t48 89 f8 \tmov rax,rdi\n  401003:\t48 01 f0 \tadd rax,rsi\n  401006:\tc3 \tret",
        "00000001`40001000  48 89 f8 48-01 f0 c3  H..H...",
        "SIn4SAHwww==",
        "SIn4SA\nHwww",
        "data:application/octet-stream;base64,SIn4SAHwww==",
    ] {
        assert_eq!(paste(text), CODE, "{text}");
        assert_eq!(paste(&format!("\u{feff}\r\n{}  \r\n\r\n", text.replace('\n', "\r\n"))), CODE, "{text}");
    }
}

#[test]
fn a_dump_gives_its_address_and_expands_repeats() {
    let zeros = "00 00 00 00 00 00 00 00  00 00 00 00 00 00 00 00  |................|";
    let pasted = parse_pasted(&format!("00401000  {zeros}\n*\n00401040  c3   |.|\n00401041")).unwrap();
    assert_eq!(pasted.address, Some(0x401000));
    assert_eq!(pasted.bytes, [&[0; 64][..], &[0xc3]].concat());
}

#[test]
fn the_text_column_is_not_read_as_hex() {
    assert_eq!(paste("00000000: 6361 6665                                cafe"), b"cafe");
    assert_eq!(paste("00000000: 3132 2033 34                             12 34"), b"12 34");
    assert_eq!(paste(r#"00000000  22 5c 78 7b   |"\x{|"#), br#""\x{"#);
}

#[test]
fn doubtful_text_is_refused_with_its_cause() {
    for (text, cause) in [
        (" \n", "no bytes"),
        ("48 89 f", "odd number"),
        ("4889f", "odd number"),
        ("48 89 zz", "'z' in `zz`"),
        ("4889g8c3", "'g'"),
        ("48, 89, 90", "decimal or hex"),
        ("0xf8894890, 0x90909090", "order of its bytes"),
        ("{ 1, 256 }", "`256`"),
        ("{ 0x48, 0x89", "closing bracket"),
        (r#""\x48\x8""#, "escape"),
        ("00000000: 48f88948 00c3f001   H..Ha..", "disagrees"),
        ("00000000: 4889  H.\n00000010: c3  .", "line 2 is at 0x10"),
        ("00000000  48 89 zz c3", "`zz c3`"),
        ("00000000  00 00  |..|\n*\nffffffff", "limit"),
        ("SIn4SAHwwwXYZ", "base64"),
    ] {
        let message = parse_pasted(text).expect_err(text).to_string();
        assert!(message.contains(cause), "{text}: {message}");
    }
}

#[test]
fn altered_text_never_panics() {
    let seeds =
        ["00000000: 4889 f848  H..H\n*\n00000010: c3", "a[] = {0x1, 'é', \"\\x41\\7\"} /* */", "SIn4SA==", "0C3h"];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let mut text: Vec<char> = seeds[random.usize(..seeds.len())].chars().collect();
        for _ in 0..3 {
            let index = random.usize(..text.len());
            text[index] = random.choice("0f7x\\\"'*:-é \t\n{}[],h".chars().collect::<Vec<_>>()).unwrap();
        }
        if let Ok(pasted) = parse_pasted(&String::from_iter(text)) {
            assert!(!pasted.bytes.is_empty());
        }
    }
}

/// A project whose analysis read the first four bytes of its function, and that function's address.
fn excerpted() -> (Project, u64) {
    let mut project = Project::new("branch.bin", EXAMPLE, Options::at("withdraw"));
    project.notes.comments.insert("b0".into(), "a\0b <é>".into());
    let image = project.image().unwrap().recording();
    let address = image.resolve("withdraw").unwrap();
    image.read(address, 4).unwrap();
    project.contents = Contents::Excerpt(image.excerpt().unwrap().into());
    (project, address)
}

#[test]
fn links_and_files_give_back_their_project() {
    let whole = Project::new("branch.bin", EXAMPLE, Options { startup: true, ..Options::default() });
    for project in [excerpted().0, Project { contents: Contents::Absent, ..whole.clone() }, whole] {
        let link = project.to_link().unwrap();
        let wrapped = format!("https://example.org/unvirt/#{}\r\n{}).", &link[..60], &link[60..]);
        assert_eq!(Project::from_link(&wrapped).as_ref(), Ok(&project));
        let saved = format!("\u{feff}{}", project.to_file().replace('\n', "\r\n"));
        assert_eq!(Project::parse(saved.as_bytes()), Some(Ok(project)));
    }
    assert_eq!(Project::parse(EXAMPLE), None);
}

#[test]
fn reading_what_a_link_left_out_is_an_error() {
    let (project, address) = excerpted();
    let image = project.image().unwrap();
    assert_eq!(image.read(address, 4), crate::Image::parse(EXAMPLE).unwrap().read(address, 4));
    assert_eq!(image.check_omitted(), Ok(()));
    image.read(address + 2, 4);
    assert_eq!(image.check_omitted(), Err(Error::Omitted(address + 4)));
}

#[test]
fn cut_and_altered_links_are_refused() {
    let project = excerpted().0;
    let link = project.to_link().unwrap();
    for index in 0..link.len() {
        assert!(matches!(Project::from_link(&link[..index]), Err(Error::Unreadable { .. })), "cut at {index}");
        let altered = Project::from_link(&format!("{}A{}", &link[..index], &link[index + 1..]));
        assert!(altered.ok().is_none_or(|altered| altered == project), "altered at {index}");
    }
    let file = project.to_file();
    assert!(matches!(Project::parse(&file.as_bytes()[..file.len() / 2]), Some(Err(Error::Unreadable { .. }))));
}

#[test]
fn newer_and_oversized_links_say_so() {
    assert_eq!(Project::from_link("#2.any"), Err(Error::NewerVersion { what: "link", version: 2 }));
    let newer = Project::parse(br#"{"unvirtProject": 2, "file": []}"#);
    assert_eq!(newer, Some(Err(Error::NewerVersion { what: "project file", version: 2 })));
    let bomb = miniz_oxide::deflate::compress_to_vec_zlib(&vec![0; INFLATED_LIMIT + 1], 1);
    let link = format!("1.{}", URL_SAFE_NO_PAD.encode(bomb));
    assert_eq!(Project::from_link(&link), Err(Error::LinkTooLarge { limit: INFLATED_LIMIT }));
}
