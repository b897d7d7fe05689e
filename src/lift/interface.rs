//! From the user's signature and fixed arguments to where the explorer finds each parameter.

use crate::boundary::{Boundary, Input};
use crate::ir::{Parameter, Scalar, mask};
use crate::summary::Summaries;
use crate::types::{Abi, Convention, Place, Signature, Types};
use crate::{Error, Image};

/// How many stack slots may turn out to be arguments when there is no signature.
const STACK_CANDIDATES: usize = 16;

/// Without a signature, every place that some convention of the platform uses is a parameter, named `aN`
/// by its position under the usual one.
pub fn boundary(
    name: String,
    address: u64,
    declared: Option<Signature>,
    abi: Abi,
    fixed: &[String],
) -> Result<Boundary, Error> {
    let word = Scalar::Integer { width: abi.bits, signed: false };
    let usual = Convention::default_for(abi);
    let places: Vec<(Parameter, Place)> = match &declared {
        Some(signature) => signature.parameters().into_iter().zip(signature.places()).collect(),
        None => {
            let unusual = if abi.bits == 32 { Convention::Fastcall.registers() } else { &[] };
            let named = ["ecx", "edx"]
                .map(str::to_owned)
                .into_iter()
                .zip(unusual.iter().map(|&number| Place::Register(number)));
            let numbered =
                (0..usual.registers().len() + STACK_CANDIDATES).map(|index| (format!("a{index}"), usual.place(index)));
            let words = named.chain(numbered).map(|(name, place)| (Parameter { name, scalar: word }, place));
            let double = |number| {
                (Parameter { name: format!("x{number}"), scalar: Scalar::Float { width: 64 } }, Place::Vector(number))
            };
            let upper = |number| (Parameter { name: format!("x{number}_high"), scalar: word }, Place::Upper(number));
            let uppers = (0..usual.vector_count()).filter(|_| usual == Convention::SystemV).map(upper);
            words.chain((0..usual.vector_count()).map(double)).chain(uppers).collect()
        }
    };
    let mut inputs: Vec<_> =
        places.into_iter().map(|(parameter, place)| Input { parameter, place, fixed: None }).collect();
    for text in fixed {
        let bad = |cause: String| Error::BadOption { option: "--arg", value: text.clone(), cause };
        let (name, value) = text.split_once('=').ok_or_else(|| bad("expected NAME=VALUE".to_owned()))?;
        let names: Vec<&str> = inputs.iter().map(|input| input.parameter.name.as_str()).collect();
        let index = names.iter().position(|&known| known == name.trim()).ok_or_else(|| match &declared {
            Some(_) if names.is_empty() => bad("the signature has no parameters".to_owned()),
            Some(_) => bad(format!("the parameters are {}", names.join(", "))),
            None => bad("with no signature, the parameters are a0, a1 and so on".to_owned()),
        })?;
        let Input { parameter, fixed: slot, .. } = &mut inputs[index];
        let bits = match parameter.scalar {
            Scalar::Float { width } => parse_float(value, width),
            scalar => parse_value(value, scalar.width(abi.bits)),
        };
        let bits = bits.map_err(bad)?;
        if slot.replace(bits).is_some_and(|earlier| earlier != bits) {
            return Err(bad(format!("{} already has another value", parameter.name)));
        }
    }
    let result = declared.as_ref().map_or(Some(word), Signature::result);
    Ok(Boundary {
        region: None,
        name: declared.as_ref().map_or(name, |signature| signature.name.clone()),
        address,
        inputs,
        result,
        pair: declared.as_ref().and_then(|signature| signature.pair),
        declared,
    })
}

/// The bits of a number such as `2.5`, `-1e9` or `inf`.
pub fn parse_float(text: &str, width: u8) -> Result<u64, String> {
    let text = text.trim().replace('−', "-");
    let digits = if text.ends_with("inf") { &text } else { text.trim_end_matches(['f', 'F']) };
    let bits =
        if width == 32 { digits.parse().map(|it: f32| it.to_bits().into()) } else { digits.parse().map(f64::to_bits) };
    bits.map_err(|_| "expected a number such as 2.5 or -1e9".to_owned())
}

/// With no signature, `rdx` is part of the result if the code leaves a value there for no other purpose.
pub fn infer_second_result(boundary: &mut Boundary, image: &Image, types: &Types) {
    let word = |width| Scalar::Integer { width, signed: false };
    let usual = Convention::default_for(types.abi());
    if boundary.declared.is_none() && usual != Convention::Windows64 {
        let summary = Summaries::default().of(image, types, boundary.address);
        match usual {
            _ if !(summary.is_regular && summary.has_second_result) => {}
            Convention::SystemV => boundary.pair = Some([word(64); 2]),
            _ => boundary.result = Some(word(64)),
        }
    }
}

/// Decimal, or hexadecimal as `0x10` or `10h`, with an optional sign.
pub fn parse_value(text: &str, width: u8) -> Result<u64, String> {
    let text = text.trim().to_ascii_lowercase().replace(['_', '`', '\''], "");
    let (is_negative, digits) = text.strip_prefix(['-', '−']).map_or((false, &*text), |digits| (true, digits));
    let digits = digits.trim_end_matches(['u', 'l']);
    let magnitude = match digits.strip_prefix("0x").or(digits.strip_suffix('h')) {
        Some(hexadecimal) => u128::from_str_radix(hexadecimal, 16),
        None => digits.parse(),
    };
    let magnitude = magnitude.map_err(|_| "expected a decimal number, or a hexadecimal one after 0x".to_owned())?;
    let most = if is_negative { 1 << (width - 1) } else { u128::from(mask(width)) };
    if magnitude > most {
        return Err(format!("the value does not fit in {width} bits"));
    }
    Ok(if is_negative { (magnitude as u64).wrapping_neg() & mask(width) } else { magnitude as u64 })
}

#[cfg(test)]
mod tests {
    use super::parse_value;

    #[test]
    fn values_are_read_as_people_write_them() {
        for text in ["255", " 0xFF ", "0ffh", "-1", "255u"] {
            assert_eq!(parse_value(text, 8), Ok(255), "{text}");
        }
        for text in ["256", "-129", "ff", "", "1.5"] {
            assert!(parse_value(text, 8).is_err(), "{text}");
        }
    }
}
