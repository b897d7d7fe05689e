//! The address at which a file is lifted for patching.
//!
//! New code must tell an address from a number, since only the address changes when the loader moves the file. At its
//! own base the two look alike: a library's addresses are as small as 0x1000. So a file that can move is lifted far
//! away, where hardly any number lies. Everything that the user types or reads is translated.

use crate::codegen::surroundings;
use crate::{Check, Error, FileLimits, Image, Lifted, Options, Progress, lift_with_progress};

/// For 32 and 64 bits. The bytes are no text and no round number, so that few constants come near.
const SLIDES: [u64; 2] = [0x1d9b_0000, 0x9b_1d9b_0000];
const SECOND_SLIDES: [u64; 2] = [0x0e97_0000, 0x97_0e97_0000];

/// For a file made from one that was within the user's limits.
pub const NO_LIMITS: FileLimits = FileLimits { file_size: u64::MAX, mapped_size: u64::MAX };

pub struct Base {
    pub image: Image,
    /// How far it is above the file's own base. Zero for a file that cannot move.
    pub slide: u64,
}

impl Base {
    pub fn for_lifting(image: &Image, is_movable: bool) -> Result<Base, Error> {
        Base::new(image, if is_movable { SLIDES[usize::from(image.bits() / 64)] } else { 0 })
    }

    fn new(image: &Image, slide: u64) -> Result<Base, Error> {
        let moved = if slide == 0 { Some(image.clone()) } else { image.moved(slide) };
        let image = moved.ok_or(Error::NotPatchable("it lies at the very end of the address space".into()))?;
        Ok(Base { image, slide })
    }

    /// The same function as it is at another base, with that base's slide.
    pub fn second_opinion(image: &Image, options: &Options) -> Option<(Lifted, u64)> {
        let base = Base::new(image, SECOND_SLIDES[usize::from(image.bits() / 64)]).ok()?;
        let lifted = base.lift(image, &Options { no_check: true, ..options.clone() }, &mut |_| {}).ok()?;
        Some((lifted, base.slide))
    }

    /// Loads the patched file in the same way.
    pub fn load(&self, file: &[u8]) -> Result<Image, Error> {
        Ok(Base::new(&Image::parse_within(file, NO_LIMITS)?, self.slide)?.image)
    }

    /// `options` are in the terms of the `original` image.
    pub fn lift(
        &self,
        original: &Image,
        options: &Options,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Lifted, Error> {
        let address = |text: &String| original.resolve(text).map(|own| format!("{:#x}", own + self.slide));
        let mut moved = Options { at: address(&options.at)?, ..options.clone() };
        for text in moved.keep_calls.iter_mut().chain(&mut moved.follow) {
            *text = address(text)?;
        }
        for list in [&mut moved.private, &mut moved.constant, &mut moved.variable] {
            for text in std::mem::take(list) {
                let ends = original
                    .regions(&text)?
                    .into_iter()
                    .map(|it| [it.start, it.end].map(|at| at.saturating_add(self.slide)));
                list.extend(ends.map(|[start, end]| format!("{start:#x}-{end:#x}")));
            }
        }
        lift_with_progress(&self.image, &moved, progress)
    }

    /// A message or name with the file's own addresses in place of the moved ones.
    pub fn restate(&self, text: &str) -> String {
        let moved = surroundings(&self.image);
        let restated = |word: &str| {
            let (prefix, digits) = word.strip_prefix("0x").map_or(("", word), |digits| ("0x", digits));
            let address = u64::from_str_radix(digits, 16).ok().filter(|address| moved.contains(address))?;
            Some(format!("{prefix}{:x}", address.checked_sub(self.slide).filter(|_| self.slide > 0)?))
        };
        let pieces = text.split_inclusive(|c: char| !c.is_ascii_alphanumeric()).map(|piece| {
            let word = piece.trim_end_matches(|c: char| !c.is_ascii_alphanumeric());
            restated(word).map_or(piece.to_owned(), |own| own + &piece[word.len()..])
        });
        pieces.collect()
    }

    pub fn restate_check(&self, check: Check) -> Check {
        Check { cause: check.cause.as_ref().map(|cause| self.restate(cause)), ..check }
    }
}
