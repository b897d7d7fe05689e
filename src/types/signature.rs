//! A function's type, and where its arguments are.

use super::token::Token;
use super::{Abi, Convention, Place, Problem, Prototype, Type, Types, declare, preprocess, shipped};
use crate::Error;
use crate::ir::{Parameter, Scalar};

/// A function whose parameters and result are integers or pointers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    pub name: String,
    pub convention: Convention,
    pub variadic: bool,
    pub never_returns: bool,
    /// False when the types were inferred and not declared.
    pub is_declared: bool,
    pub result_type: Type,
    /// One for each parameter.
    pub parameter_types: Vec<Type>,
    parameters: Vec<Parameter>,
}

impl Signature {
    pub fn untyped(
        name: impl Into<String>,
        convention: Convention,
        parameters: Vec<Parameter>,
        result: Option<Scalar>,
    ) -> Signature {
        Signature {
            name: name.into(),
            convention,
            variadic: false,
            never_returns: false,
            is_declared: false,
            result_type: result.map_or(Type::Void, Type::of_scalar),
            parameter_types: parameters.iter().map(|parameter| Type::of_scalar(parameter.scalar)).collect(),
            parameters,
        }
    }

    fn declared(name: &str, prototype: &Prototype, abi: Abi) -> Result<Signature, String> {
        if *prototype.result.plain() != Type::Void {
            passable(&prototype.result, "the result")?;
        }
        let mut parameters: Vec<Parameter> = Vec::new();
        for (index, (given, of)) in prototype.parameters.iter().enumerate() {
            let is_given = |name: &str| prototype.parameters.iter().any(|(other, _)| other.as_deref() == Some(name));
            let mut name = given.clone().unwrap_or_else(|| format!("a{index}"));
            while given.is_none() && is_given(&name) {
                name.push('_');
            }
            if parameters.iter().any(|earlier| earlier.name == name) {
                return Err(format!("there are two parameters named `{name}`"));
            }
            parameters.push(Parameter { scalar: passable(of, &format!("`{name}`"))?, name });
        }
        // Compilers ignore a convention of the other word size, and IDA calls every 64-bit one `__fastcall`.
        let applies = |written: &Convention| {
            written.slot() == abi.pointer_size() && !(prototype.variadic && written.callee_pops())
        };
        Ok(Signature {
            name: name.to_owned(),
            convention: prototype.convention.filter(applies).unwrap_or(Convention::default_for(abi)),
            variadic: prototype.variadic,
            never_returns: prototype.never_returns,
            is_declared: true,
            result_type: prototype.result.clone(),
            parameter_types: prototype.parameters.iter().map(|(_, of)| of.clone()).collect(),
            parameters,
        })
    }

    pub fn parameters(&self) -> Vec<Parameter> {
        self.parameters.clone()
    }

    /// It is in `rax`, or for 64 bits in 32-bit code in `edx:eax`.
    pub fn result(&self) -> Option<Scalar> {
        self.result_type.scalar()
    }

    /// One for each parameter.
    pub fn places(&self) -> Vec<Place> {
        self.assign().0
    }

    /// The bytes of arguments that the function removes from the stack as it returns.
    pub fn popped_bytes(&self) -> u64 {
        if self.convention.callee_pops() { self.assign().1 - self.convention.first_stack_offset() } else { 0 }
    }

    /// The places, and the offset past the last stack argument.
    fn assign(&self) -> (Vec<Place>, u64) {
        let slot = self.convention.slot();
        let mut registers = self.convention.registers().iter();
        let mut offset = self.convention.first_stack_offset();
        let mut places = Vec::new();
        for parameter in &self.parameters {
            let size = u64::from(parameter.scalar.width(slot as u8 * 8) / 8).max(slot);
            if size == slot
                && let Some(&register) = registers.next()
            {
                places.push(Place::Register(register));
            } else {
                places.push(Place::Stack(offset));
                offset += size;
            }
        }
        (places, offset)
    }
}

fn passable(of: &Type, what: &str) -> Result<Scalar, String> {
    of.scalar().filter(|scalar| !matches!(scalar, Scalar::Float { .. })).ok_or_else(|| match of.plain() {
        Type::Opaque { name, .. } => format!("{what} is a `{name}`, but only integers and pointers are supported"),
        Type::Record { .. } => {
            format!("{what} is a struct or union passed by value, but only integers and pointers are supported")
        }
        _ => format!("{what} must be an integer or a pointer"),
    })
}

impl Types {
    /// Reads one prototype, or the name of a function that the header declares.
    pub fn signature(&self, text: &str) -> Result<Signature, Error> {
        self.read_signature(text).map_err(|cause| Error::Signature { cause })
    }

    fn read_signature(&self, text: &str) -> Result<Signature, String> {
        const EXAMPLE: &str = "write one prototype, such as `int f(int x, char *p)`";
        let cause = |problem: Problem| problem.cause;
        let mut tokens = preprocess::expand(text, &self.macros).map_err(cause)?;
        if let [name] = &tokens[..] {
            return self
                .declared_function(&name.text)
                .ok_or(format!("`{}` is not a declared function: {EXAMPLE}", name.text))?;
        }
        // The first line of a definition may come with its brace.
        tokens.pop_if(|last| last.is("{"));
        tokens.push(Token::new(";", 1));
        let scope = declare::read(self, tokens).map_err(cause)?;
        if !scope.records.is_empty() {
            return Err("define structs and unions in the header, not in the signature".to_owned());
        }
        match scope.objects.first_key_value().map(|(name, of)| (name, of.plain())) {
            Some((name, Type::Function(prototype))) if scope.objects.len() == 1 => {
                Signature::declared(name, prototype, self.abi)
            }
            _ => Err(EXAMPLE.to_owned()),
        }
    }

    pub fn declared_function(&self, name: &str) -> Option<Result<Signature, String>> {
        let Type::Function(prototype) = self.scope.objects.get(name)?.plain() else { return None };
        Some(Signature::declared(name, prototype, self.abi))
    }

    /// Whether this is the name of a common library function.
    pub fn is_shipped(&self, name: &str) -> bool {
        shipped::prototype(name, self.abi).is_some()
    }

    /// The header's prototype for a function, or else a shipped one. `None` too if it passes floats or structs.
    pub fn prototype(&self, name: &str) -> Option<Signature> {
        match self.declared_function(name) {
            Some(declared) => declared.ok(),
            None => Types::empty(self.abi).read_signature(&shipped::prototype(name, self.abi)?).ok(),
        }
    }
}
