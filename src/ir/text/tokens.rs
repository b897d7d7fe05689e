//! A cursor over one line of the text form.

use crate::Error;

pub fn is_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '.' | '$')
}

/// A name after its sigil, and the number after `#` that tells it from others with the same text.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Name {
    Number(u64),
    Text(String, u64),
}

impl Name {
    pub fn text(&self) -> String {
        match self {
            Name::Number(number) => number.to_string(),
            Name::Text(text, _) => text.clone(),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Line<'a> {
    number: usize,
    whole: &'a str,
    rest: &'a str,
}

impl<'a> Line<'a> {
    pub fn new(number: usize, text: &'a str) -> Line<'a> {
        Line { number, whole: text, rest: text.trim_start() }
    }

    pub fn error(&self, cause: impl Into<String>) -> Error {
        let column = self.whole[..self.whole.len() - self.rest.len()].chars().count() + 1;
        Error::IrSyntax { line: self.number, column, cause: cause.into() }
    }

    fn advance(&mut self, length: usize) {
        self.rest = self.rest[length..].trim_start();
    }

    pub fn is_finished(&self) -> bool {
        self.rest.is_empty() || self.at(";")
    }

    /// Ends the line, and gives the address that its comment starts with, or zero.
    pub fn finish(&mut self) -> Result<u64, Error> {
        if !self.is_finished() {
            return Err(self.error("expected the end of the line"));
        }
        Ok(if self.eat(";") && self.at("0x") { self.number().unwrap_or(0) } else { 0 })
    }

    pub fn at(&self, text: &str) -> bool {
        self.rest.starts_with(text)
    }

    /// Skips punctuation or a whole keyword, if it comes next.
    pub fn eat(&mut self, text: &str) -> bool {
        let found = if text.starts_with(is_word) { self.peek() == text } else { self.at(text) };
        if found {
            self.advance(text.len());
        }
        found
    }

    pub fn expect(&mut self, text: &str) -> Result<(), Error> {
        if self.eat(text) { Ok(()) } else { Err(self.error(format!("expected `{text}`"))) }
    }

    pub fn peek(&self) -> &'a str {
        self.rest.split(|character| !is_word(character)).next().unwrap_or_default()
    }

    /// Takes the next word if `read` makes something of it.
    pub fn word<T>(&mut self, expected: &str, read: impl FnOnce(&'a str) -> Option<T>) -> Result<T, Error> {
        let word = self.peek();
        let value = read(word).ok_or_else(|| self.error(format!("expected {expected}")))?;
        self.advance(word.len());
        Ok(value)
    }

    pub fn number(&mut self) -> Result<u64, Error> {
        self.word("a number", |word| {
            word.strip_prefix("0x").map_or(word.parse(), |hex| u64::from_str_radix(hex, 16)).ok()
        })
    }

    pub fn signed_number(&mut self) -> Result<i128, Error> {
        let sign = if self.eat("-") { -1 } else { 1 };
        Ok(sign * i128::from(self.number()?))
    }

    pub fn string(&mut self) -> Result<String, Error> {
        let mut strings = serde_json::Deserializer::from_str(self.rest).into_iter::<String>();
        let text = strings.next().and_then(Result::ok).ok_or_else(|| self.error("expected a quoted string"))?;
        self.advance(strings.byte_offset());
        Ok(text)
    }

    pub fn name(&mut self, sigil: &str) -> Result<Name, Error> {
        self.expect(sigil)?;
        if self.rest.starts_with(|first: char| first.is_ascii_digit()) {
            return Ok(Name::Number(self.number()?));
        }
        let plain = |word: &str| (!word.is_empty()).then(|| word.into());
        let text = if self.at("\"") { self.string()? } else { self.word("a name", plain)? };
        Ok(Name::Text(text, if self.eat("#") { self.number()? } else { 1 }))
    }

    /// One or more items with commas between them.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T, Error>) -> Result<Vec<T>, Error> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Any number of items in parentheses.
    pub fn arguments<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T, Error>) -> Result<Vec<T>, Error> {
        self.expect("(")?;
        let items = if self.at(")") { Vec::new() } else { self.list(item)? };
        self.expect(")")?;
        Ok(items)
    }
}
