//! Arguments as they are typed into the page, for running a function.

use super::paste::unescape;
use crate::ir::Scalar;
use crate::lift::{parse_float, parse_value};
use crate::{Argument, Error, Lifted, parse_pasted};

/// What a pointer points to when nothing is typed for it.
const BLANK_BUFFER: usize = 256;

/// One argument for each parameter. Those left out count as empty.
pub fn arguments(lifted: &Lifted, texts: &[String]) -> Result<Vec<Argument>, Error> {
    let declared = &lifted.function().declarations;
    if texts.len() > declared.parameters.len() {
        let cause = format!("the function has {} parameters", declared.parameters.len());
        return Err(Error::BadOption { option: "arguments", value: texts.join(", "), cause });
    }
    let texts = texts.iter().map(|text| text.trim()).chain(std::iter::repeat(""));
    let read = declared.parameters.iter().zip(texts).map(|(parameter, text)| {
        argument(text, parameter.scalar, declared.pointer_width).map_err(|cause| Error::BadOption {
            option: "argument",
            value: text.into(),
            cause,
        })
    });
    read.collect()
}

fn argument(text: &str, scalar: Scalar, pointer_width: u8) -> Result<Argument, String> {
    let width = scalar.width(pointer_width);
    let bytes = match text.chars().next() {
        None if scalar == Scalar::Pointer => vec![0; BLANK_BUFFER],
        None => return Ok(Argument::Integer(0)),
        Some(quote @ ('"' | '“')) => {
            let inside = text[quote.len_utf8()..].strip_suffix(['"', '”']).ok_or("the text has no closing quote")?;
            [unescape(&[inside])?, vec![0]].concat()
        }
        Some('[') => parse_pasted(text).map_err(|error| error.to_string())?.bytes,
        Some(_) if matches!(scalar, Scalar::Float { .. }) => return parse_float(text, width).map(Argument::Integer),
        Some(_) => return parse_value(text, width).map(Argument::Integer),
    };
    // Without a signature, a pointer may have been taken for an integer of its width.
    if width < pointer_width {
        return Err(format!("a pointer does not fit in {width} bits"));
    }
    Ok(Argument::Buffer(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn typed_arguments_give_their_values() {
        let image = crate::Image::parse(include_bytes!("../../www/examples/branch.bin")).unwrap();
        let signature = Some("int f(char *p, int n)".into());
        let lifted = crate::lift(&image, &crate::Options { signature, ..crate::Options::at("withdraw") }).unwrap();
        let read = |texts: &[&str]| arguments(&lifted, &Vec::from_iter(texts.iter().map(|&text| text.into())));
        assert_eq!(read(&[]), Ok(vec![Argument::Buffer(vec![0; BLANK_BUFFER]), Argument::Integer(0)]));
        for (text, bytes) in [
            (r#""12\n""#, &b"12\n\0"[..]),
            ("“cafe”", b"cafe\0"),
            ("\"password123+/AB\"", b"password123+/AB\0"),
            ("\"\"", b"\0"),
            (" [10 20] ", b"\x10\x20"),
            ("[ff]", b"\xff"),
            ("[0x10, 2]", b"\x10\x02"),
        ] {
            assert_eq!(read(&[text, "-1"]), Ok(vec![Argument::Buffer(bytes.into()), Argument::Integer(0xffff_ffff)]));
        }
        for texts in [&["\"open"][..], &["", "\"text\""], &["", "three"], &["", "", ""]] {
            assert!(read(texts).is_err(), "{texts:?}");
        }
    }
}
