//! The C type of each callee.

use super::code::{Code, Definition};
use super::memory::{Catalog, Typing};
use crate::ir::{Callee, Declarations, Format, Function, Intrinsic, Module, Scalar, Target};
use crate::types::{Field, Prototype, Record, Signature, Type};

/// The declared prototype, if that is the one that the call was lifted with. Several results make a struct.
pub fn prototype(callee: &Callee, catalog: &mut Catalog) -> Prototype {
    let declared = catalog.types.prototype(&callee.name).filter(|declared| {
        matches!(callee.target, Target::Import | Target::Internal { .. })
            && declared.parameters().iter().map(|parameter| parameter.scalar).eq(callee.parameters.iter().copied())
            && declared.result().as_slice() == callee.results
            && declared.variadic == callee.variadic
    });
    if let Some(declared) = declared {
        let names = declared.parameters().into_iter().map(|parameter| Some(parameter.name));
        let parameters = names.zip(declared.parameter_types).collect();
        let (variadic, never_returns) = (declared.variadic, declared.never_returns);
        return Prototype { result: declared.result_type, parameters, variadic, never_returns, convention: None };
    }
    // The address called is no parameter.
    let parameters = callee.parameters.iter().skip(usize::from(callee.target == Target::Indirect));
    let parameters = parameters.map(|&scalar| (None, Type::of_scalar(scalar))).collect();
    let result = match callee.results[..] {
        [] => Type::Void,
        [only] => Type::of_scalar(only),
        _ if callee.results == Scalar::LONG_DOUBLE => super::floats::type_of(Format::Extended),
        _ => results(callee.target, &callee.results, catalog),
    };
    Prototype { result, parameters, variadic: callee.variadic, never_returns: false, convention: None }
}

/// C fixes the types of `main`, whatever the machine code makes of them. The body converts them as it needs.
pub fn as_c_demands((signature, function): (&Signature, &Function)) -> Signature {
    let mut signature = signature.clone();
    let strings = Type::CHAR.pointer().pointer();
    if function.declarations.name == "main" && !signature.is_declared {
        signature.is_declared = true;
        signature.parameter_types.iter_mut().zip([Type::INT, strings.clone(), strings]).for_each(|(own, of)| *own = of);
        if matches!(signature.result_type.scalar(), Some(Scalar::Integer { .. } | Scalar::Pointer)) {
            signature.result_type = Type::INT;
        }
    }
    signature
}

/// The type that the function is defined with.
pub fn definition(code: &Code, signature: &Signature, typing: &Typing) -> Prototype {
    let parameters = signature.parameter_types.iter().enumerate().map(|(position, of)| {
        let inferred = typing.types[code.parameter(position)].clone().filter(|_| !signature.is_declared);
        (None, inferred.unwrap_or_else(|| of.clone()))
    });
    let is_long_double = signature.pair == Some(Scalar::LONG_DOUBLE);
    let result = if is_long_double { super::floats::type_of(Format::Extended) } else { signature.result_type.clone() };
    let variadic = signature.variadic;
    Prototype { result, parameters: parameters.collect(), variadic, never_returns: false, convention: None }
}

/// Gives each call of a function in this file the types of its definition.
pub fn match_definitions(module: &Module, code: &Code, definitions: &[Prototype], typing: &mut Typing) {
    for (callee, prototype) in code.declarations.callees.iter().zip(&mut typing.callees) {
        if let Some(index) = defined(module, code.declarations, callee) {
            *prototype = definitions[index].clone();
        }
    }
}

/// A call through a pointer is lifted with every register that may be an argument. The pointer's type knows better.
pub fn drop_surplus_arguments(code: &mut Code, typing: &Typing) {
    for id in code.ids() {
        // Where the original's block lay means nothing here.
        if let Definition::Call(callee, arguments) = &mut code.values[id].definition
            && code.declarations.callees[*callee].target == Target::Intrinsic(Intrinsic::Allocate)
        {
            arguments.truncate(1);
        }
        if let Some(declared) = typing.declared_call(code, id)
            && let Definition::Call(_, arguments) = &mut code.values[id].definition
        {
            arguments.truncate(1 + declared.parameters.len());
        }
    }
}

/// The position of the callee among the module's functions, if it is called as it is defined there.
pub fn defined(module: &Module, caller: &Declarations, callee: &Callee) -> Option<usize> {
    module.called(caller, callee).filter(|&index| {
        let declared = &module.functions[index].declarations;
        callee.parameters.iter().eq(declared.parameters.iter().map(|parameter| &parameter.scalar))
            && callee.results == declared.results()
    })
}

pub fn results(target: Target, scalars: &[Scalar], catalog: &mut Catalog) -> Type {
    if scalars == Scalar::VECTOR {
        return Type::VECTOR;
    }
    let registers: &[&str] = match target {
        Target::Intrinsic(Intrinsic::Cpuid) => &["eax", "ebx", "ecx", "edx"],
        Target::Intrinsic(Intrinsic::Syscall) => &["rax", "rcx", "r11"],
        Target::Intrinsic(Intrinsic::Opaque(_)) => &[],
        Target::Intrinsic(_) => &["eax", "edx", "ecx"],
        _ => &[],
    };
    let mut record = Record { is_union: false, is_tagged: true, fields: Vec::new(), size: 0, align: 1, depth: 1 };
    for (index, &scalar) in scalars.iter().enumerate() {
        let name = registers.get(index).map_or_else(|| format!("r{index}"), |&register| register.to_owned());
        record.fields.push(Field { name: Some(name), of: Type::of_scalar(scalar), offset: record.size, bits: None });
        record.size += u64::from(Scalar::width(scalar, catalog.types.abi().bits).div_ceil(8));
    }
    catalog.add("results", record)
}
