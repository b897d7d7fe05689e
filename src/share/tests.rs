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
        "db 48h, 89h, 0F8h ; a move\nsum db 'H', 1, 240, 0xc3",
        "f:\n  .byte 0x48, 0x89, 0xf8\n  .byte 72, 1, -16, 0xc3",
        ".data:00401000 code db 48h, 89h, 0F8h\n.data:00401003      db 48h, 1 dup(1), 0F0h, 0C3h",
        "0x401000 <f>:\t0x48\t0x89\t0xf8\t0x48\n0x401004 <f+4>:\t0x01\t0xf0\t0xc3",
        "Contents of section .text:\n 0000 4889f848 01f0c3                      H..H...",
        "- offset -   0 1  2 3\n0x00401000  4889 f848 01f0 c3  H..H...",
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
fn listings_give_their_bytes_address_and_mode() {
    let code = b"\x48\x8b\x05\xd5\x2f\x00\x00\xd8\xc1\xc3";
    for text in [
        "f:     file format elf64-x86-64\n\n0000000000401000 <f>:\n  401000:   48 8b 05 d5 2f    mov 0x2fd5(%rip),%rax\n  401005:   00 00\n  401007:   d8 c1   fadd %st(1),%st\n  401009:   c3      ret",
        "Dump of assembler code for function f:\n=> 0x0000000000401000 <+0>:\t48 8b 05 d5 2f 00 00\tmov 0x2fd5(%rip),%rax\n   0x0000000000401007 <+7>:\td8 c1\tfadd %st(1),%st\n   0x0000000000401009 <+9>:\tc3\tret\nEnd of assembler dump.",
        ".text:00401000 ; int f()\n.text:00401000   f proc near\n.text:00401000 48 8B 05 D5 2F 00 00  mov rax, cs:x\n.text:00401007 D8 C1    fadd st, st(1)\n.text:00401009\n.text:00401009    loc_401009:\n.text:00401009 C3    retn",
        "     undefined f()\n  00401000 48 8b 05   MOV  RAX,qword ptr [x]\n           d5 2f 00 00\n       LAB_00401007   XREF[1]:  0040100b(j)\n  00401007 d8 c1      FADD ST0,ST1\n  00401009 c3         RET",
        "0:000> u f\nm!f:\n00000000`00401000 488b05d52f0000 mov rax,qword ptr [m!x]\n00000000`00401007 d8c1   fadd st,st(1)\n00000000`00401009 c3     ret",
        "0000000000401000 | 48:8B05 D52F0000 | mov rax,qword ptr ds:[403FDC] |\n0000000000401007 | D8C1 | fadd st0,st1 |\n0000000000401009 | C3 | ret |",
        "┌ 10: sym.f ();\n│  ┌─> 0x00401000   488b05d52f0000  mov rax, qword [x]\n│  ╎   0x00401007   d8c1   fadd st(1)\n└      0x00401009   c3     ret",
    ] {
        let pasted = parse_pasted(text).unwrap_or_else(|error| panic!("{text}: {error}"));
        assert_eq!((&pasted.bytes[..], pasted.address, pasted.bits), (&code[..], Some(0x401000), Some(64)), "{text}");
    }
    let sections = "   0:  c3   ret\n\nDisassembly of section .fini:\n\n   4:  90   nop\n\t...\n   7:  c3   ret";
    assert_eq!(paste(sections), [0xc3, 0, 0, 0, 0x90, 0, 0, 0xc3]);
}

#[test]
fn the_mode_is_read_from_the_listing_or_the_code() {
    for (text, bits) in [
        ("g:  file format pei-i386\n401000: 90  nop\n401001: c3  ret", Some(32)),
        ("00401000  /$  8B01   MOV EAX,DWORD PTR DS:[ECX]\n00401002  \\.  C3     RETN", Some(32)),
        ("401000: 40  inc eax\n401001: c3  ret", Some(32)),
        ("8b 44 24 04 40 c3", Some(32)),
        ("55 89 e5 5d c3", Some(32)),
        ("60 61 c3", Some(32)),
        ("48 83 ec 08 8b 44 24 04 c3", Some(64)),
        ("db 45 08 c3", None),
    ] {
        assert_eq!(parse_pasted(text).unwrap().bits, bits, "{text}");
    }
    assert_eq!(paste("db 45 08 c3"), [0xdb, 0x45, 0x08, 0xc3]);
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
        ("db 48h, 1234h", "`1234h` is not a byte"),
        ("db 48h, 89h\ndd 90h", "line 2 is not a `db`"),
        ("0x401000:\t0x48f88948\t0x00c3f001", "x/xb"),
        ("Dump of assembler code for function f:\n 0x401000 <+0>:\tret", "disassemble /r"),
        ("401000: 90  nop\n401001: 90  nop\n401003: c3  ret", "line 3 is at 0x401003"),
        ("401000: 90  nop\n401001: 90  nop\n401002: b8 34 12+  mov eax, 1234h", "whole instruction"),
        ("SIn4SAHwwwXYZ", "base64"),
    ] {
        let message = parse_pasted(text).expect_err(text).to_string();
        assert!(message.contains(cause), "{text}: {message}");
    }
}

#[test]
fn altered_text_never_panics() {
    let seeds = [
        "00000000: 4889 f848  H..H\n*\n00000010: c3",
        "a[] = {0x1, 'é', \"\\x41\\7\"} /* */",
        "SIn4SA==",
        "0C3h",
        "db 1h, 'a', 2 dup(0)",
        "=> 0x401000 <+0>:\t48 90\tnop\n...\n7: c3  ret",
    ];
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
        let escaped = link.replace('.', "%2E").replace('_', "%5f").replace('-', "%2D");
        for text in
            [format!("#{link}!?"), format!("“x#{link}”;"), format!("x%23{escaped}%22%5D"), format!("#{link}%E2%80%A6")]
        {
            assert_eq!(Project::from_link(&text).as_ref(), Ok(&project), "{text}");
        }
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
    assert_eq!(Project::from_link("#3.any"), Err(Error::NewerVersion { what: "link", version: 3 }));
    let newer = Project::parse(br#"{"unvirtProject": 3, "file": []}"#);
    assert_eq!(newer, Some(Err(Error::NewerVersion { what: "project file", version: 3 })));
    let bomb = miniz_oxide::deflate::compress_to_vec_zlib(&vec![0; INFLATED_LIMIT + 1], 1);
    let link = format!("1.{}", URL_SAFE_NO_PAD.encode(bomb));
    assert_eq!(Project::from_link(&link), Err(Error::LinkTooLarge { limit: INFLATED_LIMIT }));
}

/// The result from a link, and the link's length.
fn through_link(project: Project, lifted: &crate::Lifted) -> (crate::Lifted, usize) {
    let contents = Contents::Excerpt(lifted.excerpt(&project.options).unwrap().into());
    let link = Project { contents, ..project }.to_link().unwrap();
    let received = Project::from_link(&link).unwrap();
    (crate::lift(&received.image().unwrap(), &received.options).unwrap(), link.len())
}

#[test]
fn a_link_holds_what_the_function_reads_and_not_the_loader() {
    // The function returns a word, which start-up sums from a long table.
    let function = [0x8b, 0x05, 0xfa, 0x00, 0x00, 0x00, 0xc3];
    let mut random = fastrand::Rng::with_seed(1);
    let mut code = [0xe9, 0x00, 0x02, 0x00, 0x00].into_iter().chain(function).collect::<Vec<u8>>();
    code.resize(0x205, 0);
    for _ in 0..2000 {
        // add dword [0x1105], random
        code.extend([0x81, 0x04, 0x25, 0x05, 0x11, 0x00, 0x00].into_iter().chain(random.u32(..).to_le_bytes()));
    }
    code.extend([0xb8, 0x05, 0x10, 0x00, 0x00, 0xff, 0xd0]);
    let mut project = Project::new("loader", code, Options { startup: true, ..Options::at("0x1005") });
    project.file.raw = Some(super::project::Raw { base: "0x1000".into(), bits: 64 });
    let lifted = crate::lift(&project.image().unwrap(), &project.options).unwrap();
    assert!(lifted.report().startup_steps > 2000 && !lifted.to_ir().contains("load"), "{}", lifted.to_ir());
    let (received, length) = through_link(project, &lifted);
    assert_eq!((received.to_ir(), &received.report().assumptions), (lifted.to_ir(), &lifted.report().assumptions));
    assert!(length < 1500, "{length}");
}

#[test]
fn a_link_gives_the_result_that_its_maker_saw() {
    let crackme = &include_bytes!("../../www/examples/crackme.bin")[..];
    for (file, at) in [(EXAMPLE, "withdraw"), (crackme, "check"), (crackme, "main")] {
        let project = Project::new("example", file, Options::at(at));
        let lifted = crate::lift(&project.image().unwrap(), &project.options).unwrap();
        assert_eq!(through_link(project, &lifted).0.to_c(), lifted.to_c());
    }
}

/// Set `UNVIRT_FILES` to files of any kind, with `:` between them: their links or the links themselves must open.
#[test]
#[ignore = "needs files from elsewhere"]
fn files_from_elsewhere_go_through_links() {
    let mut faults = Vec::new();
    for path in std::env::split_paths(&std::env::var_os("UNVIRT_FILES").unwrap()) {
        let (bytes, name) = (std::fs::read(&path).unwrap(), path.display());
        let link = std::str::from_utf8(&bytes).ok().and_then(|text| Project::from_link(text).ok());
        let saved = link.or_else(|| Project::parse(&bytes)?.ok());
        let mut project = saved.unwrap_or_else(|| Project::new("file", bytes, Options::default()));
        let Ok(image) = project.image() else { continue };
        if project.options.at.is_empty() {
            project.options.at = format!("{:#x}", crate::scan(&image)[0].address);
        }
        match crate::lift(&image, &project.options) {
            Err(error) => faults.push(format!("{name}: {error}")),
            // Beside a saved file is the IR that its maker saw, notes included.
            Ok(lifted) if let Ok(seen) = std::fs::read_to_string(path.with_extension("ir")) => {
                let words = |ir: &str| {
                    Vec::from_iter(ir.split_whitespace().filter(|it| !it.starts_with("0x")).map(str::to_owned))
                };
                let now = lifted.annotate(&project.notes).to_ir();
                faults.extend((words(&now) != words(&seen)).then(|| format!("{name} is now:\n{now}")));
            }
            Ok(lifted) => {
                let (received, length) = through_link(project, &lifted);
                println!("{name}: {length} characters");
                faults.extend((received.to_ir() != lifted.to_ir()).then(|| format!("{name} differs in a link")));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
