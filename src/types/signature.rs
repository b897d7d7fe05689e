//! A function's type, and where its arguments are.

use super::token::Token;
use super::{Convention, Place, Problem, Prototype, Type, Types, declare, preprocess, shipped};
use crate::Error;
use crate::ir::{Parameter, Scalar};

/// A function whose parameters and result are numbers or pointers.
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
    /// The halves of a struct that comes back in two registers, of a `long double`, or of a vector.
    pub pair: Option<[Scalar; 2]>,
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
            pair: None,
            result_type: result.map_or(Type::Void, Type::of_scalar),
            parameter_types: parameters.iter().map(|parameter| Type::of_scalar(parameter.scalar)).collect(),
            parameters,
        }
    }

    /// A struct that is passed by value becomes the scalars that carry it.
    fn declared(name: &str, prototype: &Prototype, types: &Types) -> Result<Signature, String> {
        // Compilers ignore a convention of the other word size, and IDA calls every 64-bit one `__fastcall`.
        let applies = |written: &Convention| {
            written.slot() == types.abi.pointer_size() && !(prototype.variadic && written.callee_pops())
        };
        let convention = prototype.convention.filter(applies).unwrap_or(Convention::default_for(types.abi));
        let mut signature = Signature {
            variadic: prototype.variadic,
            never_returns: prototype.never_returns,
            is_declared: true,
            result_type: prototype.result.clone(),
            ..Signature::untyped(name, convention, Vec::new(), None)
        };
        let is_record = |of: &Type| matches!(of.plain(), Type::Record { .. });
        if let Some(carrier) =
            Some(&prototype.result).filter(|of| is_record(of)).and_then(|of| types.result_carrier(of, convention))
        {
            signature.result_type = carrier.clone().unwrap_or(prototype.result.clone().pointer());
            if carrier.is_none() {
                signature.add("returned".to_owned(), signature.result_type.clone())?;
            }
        }
        if convention == Convention::SystemV
            && matches!(prototype.result.plain(), Type::Opaque { name: "long double", .. })
        {
            signature.pair = Some(Scalar::LONG_DOUBLE);
        } else if *prototype.result.plain() == Type::VECTOR && types.abi.bits == 64 {
            signature.pair = Some(Scalar::VECTOR);
        } else if convention == Convention::SystemV
            && is_record(&signature.result_type)
            && let Some([first, second]) = types.carriers(&signature.result_type, convention).as_deref()
        {
            let halves = [passable(first, "the result")?, passable(second, "the result")?];
            // A packed struct of ten bytes must not pass for a `long double`.
            let wider = [halves[0], Scalar::Integer { width: 32, signed: false }];
            signature.pair = Some(if halves == Scalar::LONG_DOUBLE { wider } else { halves });
        } else if *signature.result_type.plain() != Type::Void {
            passable(&signature.result_type, "the result")?;
        }
        for (index, (given, of)) in prototype.parameters.iter().enumerate() {
            let is_given = |name: &str| prototype.parameters.iter().any(|(other, _)| other.as_deref() == Some(name));
            let mut name = given.clone().unwrap_or_else(|| format!("a{index}"));
            while given.is_none() && is_given(&name) {
                name.push('_');
            }
            match Some(of).filter(|of| is_record(of)).and_then(|of| types.carriers(of, convention)).as_deref() {
                Some([only]) => signature.add(name, only.clone())?,
                Some(parts) => {
                    parts
                        .iter()
                        .enumerate()
                        .try_for_each(|(part, of)| signature.add(format!("{name}_{part}"), of.clone()))?;
                    let places = signature.places();
                    let is_split = places[places.len() - parts.len()..].iter().any(|it| matches!(it, Place::Stack(_)));
                    if is_split && convention == Convention::SystemV {
                        return Err(format!("`{name}` is a struct that does not fit in the registers that are left"));
                    }
                }
                None if *of.plain() == Type::VECTOR => signature.add_vector(name)?,
                None => signature.add(name, of.clone())?,
            }
        }
        Ok(signature)
    }

    fn add(&mut self, name: String, of: Type) -> Result<(), String> {
        if self.parameters.iter().any(|earlier| earlier.name == name) {
            return Err(format!("there are two parameters named `{name}`"));
        }
        self.parameters.push(Parameter { scalar: passable(&of, &format!("`{name}`"))?, name });
        self.parameter_types.push(of);
        Ok(())
    }

    fn add_vector(&mut self, name: String) -> Result<(), String> {
        if self.convention == Convention::Windows64 {
            return self.add(name, Type::VECTOR.pointer());
        }
        for (name, half) in [name.clone(), format!("{name}_high")].into_iter().zip(Scalar::VECTOR) {
            self.add(name, Type::of_scalar(half))?;
            self.parameters.last_mut().into_iter().for_each(|last| last.scalar = half);
        }
        match self.places().last() {
            Some(Place::Upper(_)) => Ok(()),
            _ => Err(format!("`{name}` is a vector that is not passed in a register")),
        }
    }

    /// Whether a call gives all its results in one register, or in `edx:eax`.
    pub fn has_one_result(&self) -> bool {
        self.pair.is_none_or(|pair| pair == Scalar::VECTOR)
    }

    pub fn parameters(&self) -> Vec<Parameter> {
        self.parameters.clone()
    }

    /// It is in `rax` or `xmm0`. In 32-bit code it is in `eax`, `edx:eax` or `st0`.
    pub fn result(&self) -> Option<Scalar> {
        self.pair.map(|[first, _]| first).or(self.result_type.scalar())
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
        let scalars: Vec<Scalar> = self.parameters.iter().map(|parameter| parameter.scalar).collect();
        self.convention.assign(&Default::default(), &scalars)
    }
}

fn passable(of: &Type, what: &str) -> Result<Scalar, String> {
    of.scalar().ok_or_else(|| match of.plain() {
        Type::Opaque { name, .. } => format!("{what} is a `{name}`, which is wider than any supported type"),
        Type::Record { .. } => format!("{what} is a struct or union that cannot be passed by value here"),
        _ => format!("{what} must be a number or a pointer"),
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
                Signature::declared(name, prototype, self)
            }
            _ => Err(EXAMPLE.to_owned()),
        }
    }

    pub fn declared_function(&self, name: &str) -> Option<Result<Signature, String>> {
        let Type::Function(prototype) = self.scope.objects.get(name)?.plain() else { return None };
        Some(Signature::declared(name, prototype, self))
    }

    /// Whether this is the name of a common library function.
    pub fn is_shipped(&self, name: &str) -> bool {
        shipped::prototype(name, self.abi).is_some()
    }

    /// The header's prototype for a function, or else a shipped one. `None` too if it passes a `long double` or a large struct.
    pub fn prototype(&self, name: &str) -> Option<Signature> {
        match self.declared_function(name) {
            // A call with no prototype gets both result registers.
            Some(declared) => declared.ok().filter(Signature::has_one_result),
            None => Types::empty(self.abi).read_signature(&shipped::prototype(name, self.abi)?).ok(),
        }
    }
}
