//! Numbers in options, as people type them.

pub fn address(text: &str) -> Result<u64, &'static str> {
    unvirt::parse_address(text).ok_or("expected a hexadecimal address, such as 0x401000")
}

/// `2500`, `2_500`, `2,500`, `0x9c4`, or `25M` in powers of 1000.
pub fn count<T: TryFrom<u64>>(text: &str) -> Result<T, &'static str> {
    let count = scaled(&text.trim().to_lowercase(), 1000).and_then(|count| count.try_into().ok());
    count.ok_or("expected a whole number, such as 50000 or 20M")
}

/// As [`count`], but `2G`, `2GB` and `2GiB` are in powers of 1024.
pub fn size(text: &str) -> Result<u64, &'static str> {
    let text = text.trim().to_lowercase();
    let unit = text.strip_suffix("ib").or(text.strip_suffix('b')).filter(|_| !text.starts_with("0x"));
    scaled(unit.unwrap_or(&text), 1024).ok_or("expected a number of bytes, such as 65536 or 2G")
}

fn scaled(text: &str, step: u64) -> Option<u64> {
    if let Some(digits) = text.strip_prefix("0x") {
        return u64::from_str_radix(digits, 16).ok();
    }
    let suffixed =
        ['k', 'm', 'g', 't'].into_iter().zip(1..).find_map(|(unit, power)| Some((text.strip_suffix(unit)?, power)));
    let (digits, power) = suffixed.unwrap_or((text, 0));
    let digits = digits.trim_end();
    // `1,5M` has a decimal comma, and is not 15 million.
    let is_grouped = digits.split(',').skip(1).all(|group| group.len() == 3);
    digits.replace([',', '_'], "").parse::<u64>().ok().filter(|_| is_grouped)?.checked_mul(step.pow(power))
}

/// With commas between thousands.
pub fn grouped(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// `1 block` or `1,024 blocks`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

#[test]
fn numbers_are_read_as_typed() {
    for text in ["2000000", "2_000_000", "2,000,000", " 2M ", "2000k", "0x1E8480"] {
        assert_eq!(count(text), Ok(2_000_000u64), "{text}");
    }
    for text in ["2G", "2 GiB", "2048mb", "0x80000000"] {
        assert_eq!(size(text), Ok(2 << 30), "{text}");
    }
    assert_eq!(size("0x1b"), Ok(27));
    for text in ["", "-1", "1.5M", "1,5M", "99999999T", "lots"] {
        assert!(count::<u64>(text).is_err(), "{text}");
    }
}
