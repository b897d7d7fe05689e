//! What a function refers to outside its own code, in both its forms.

use super::Intrinsic;

/// How a value crosses a function boundary. Inside a function every value is an integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scalar {
    Integer {
        width: u8,
        signed: bool,
    },
    Pointer,
    /// `float` or `double`.
    Float {
        width: u8,
    },
    /// Half of a value that fills a vector register, such as a `__m128i`. The high half comes right after the low one.
    Half {
        is_high: bool,
    },
}

impl Scalar {
    pub(crate) const VECTOR: [Scalar; 2] = [Scalar::Half { is_high: false }, Scalar::Half { is_high: true }];

    /// The results that stand for a `long double` in `st0`: its significand, and its sign and exponent.
    pub(crate) const LONG_DOUBLE: [Scalar; 2] =
        [Scalar::Integer { width: 64, signed: false }, Scalar::Integer { width: 16, signed: false }];

    pub fn width(self, pointer_width: u8) -> u8 {
        match self {
            Scalar::Integer { width, .. } | Scalar::Float { width } => width,
            Scalar::Half { .. } => 64,
            Scalar::Pointer => pointer_width,
        }
    }

    /// Whether 64-bit code passes it in a vector register.
    pub(crate) fn is_in_vector(self) -> bool {
        matches!(self, Scalar::Float { .. } | Scalar::Half { .. })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameter {
    pub name: String,
    pub scalar: Scalar,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectId(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CalleeId(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BlockId(pub usize);

/// Where an object was in the original program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    Global {
        address: u64,
        writable: bool,
    },
    /// `offset` is from the stack pointer at entry.
    Local {
        offset: i64,
    },
    /// `offset` is from the thread pointer: the base of `fs` or `gs`.
    Thread {
        offset: i64,
    },
    /// Defined elsewhere under the object's name; `address` stands for it in the image.
    External {
        address: u64,
    },
}

/// A piece of memory with a name. Names may come from the binary: emitters must escape them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object {
    pub name: String,
    pub storage: Storage,
    pub size: u64,
    /// The leading bytes of the initial value; the rest is zero.
    pub bytes: Vec<u8>,
    /// Pointers in the initial value: (position in `bytes`, target, offset into the target).
    pub pointers: Vec<(u64, ObjectId, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    Import,
    /// A function of the same file that was not followed.
    Internal {
        address: u64,
    },
    /// The call's first argument is the address called.
    Indirect,
    Intrinsic(Intrinsic),
}

impl Target {
    /// Whether the call may read or write memory.
    pub fn touches_memory(self) -> bool {
        !matches!(self, Target::Intrinsic(intrinsic) if !intrinsic.touches_memory())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Callee {
    pub name: String,
    pub target: Target,
    pub parameters: Vec<Scalar>,
    /// Calls may pass further arguments, each as wide as a pointer.
    pub variadic: bool,
    pub results: Vec<Scalar>,
    pub passing: Passing,
}

/// How the original makes a call, for running beside it or in its place. Emitted code always calls as C does, and the
/// text form leaves this out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Passing {
    /// The general registers that hold the first arguments, where no prototype or usual convention gives them.
    pub registers: Option<Vec<u8>>,
    /// The bytes of arguments that the callee removes from the stack.
    pub popped_bytes: u64,
    /// The registers that the callee leaves alone, beyond its convention: a bit for each general one, then each vector.
    pub kept: u32,
    /// The types of the further arguments of a variadic call, if one of them is a `double`. Emitted code needs these too.
    pub further: Vec<Scalar>,
}

/// A function's name and type, and the objects and callees that its code refers to by id.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Declarations {
    pub name: String,
    /// The entry point in the image.
    pub address: u64,
    /// 32 or 64.
    pub pointer_width: u8,
    pub parameters: Vec<Parameter>,
    pub result: Option<Scalar>,
    pub objects: Vec<Object>,
    pub callees: Vec<Callee>,
}

impl Declarations {
    /// What [`Intrinsic::SecondResult`] is given, if the function has one.
    pub fn second_result(&self) -> Option<Scalar> {
        let callee = self.callees.iter().find(|callee| callee.target == Target::Intrinsic(Intrinsic::SecondResult))?;
        callee.parameters.first().copied().filter(|_| self.result.is_some())
    }

    pub(crate) fn scalars(&self) -> Vec<Scalar> {
        self.parameters.iter().map(|parameter| parameter.scalar).collect()
    }

    pub fn results(&self) -> Vec<Scalar> {
        self.result.into_iter().chain(self.second_result()).collect()
    }
}

/// How a block ends, over values `V` and edges `E`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Exit<V, E> {
    Jump(E),
    Branch {
        condition: V,
        taken: E,
        not_taken: E,
    },
    /// With no default, the value is always one of the cases.
    Switch {
        value: V,
        cases: Vec<(u64, E)>,
        default: Option<E>,
    },
    Return(Option<V>),
    /// The original stops here: `ud2`, a fault, or after a call that does not return.
    Trap,
    /// Lifting could not go on from this x86 address, so the result is partial.
    Unresolved {
        address: u64,
        cause: String,
    },
}

macro_rules! exit_parts {
    ($edges:ident, $value:ident, $iter:ident $(, $mutable:tt)?) => {
        pub fn $edges(&$($mutable)? self) -> Vec<&$($mutable)? E> {
            match self {
                Exit::Jump(edge) => vec![edge],
                Exit::Branch { taken, not_taken, .. } => vec![taken, not_taken],
                Exit::Switch { cases, default, .. } => cases.$iter().map(|(_, edge)| edge).chain(default).collect(),
                Exit::Return(_) | Exit::Trap | Exit::Unresolved { .. } => Vec::new(),
            }
        }

        /// The value tested or returned.
        pub fn $value(&$($mutable)? self) -> Option<&$($mutable)? V> {
            match self {
                Exit::Branch { condition: value, .. } | Exit::Switch { value, .. } | Exit::Return(Some(value)) => Some(value),
                _ => None,
            }
        }
    };
}

impl<V, E> Exit<V, E> {
    exit_parts!(edges, value, iter);
    exit_parts!(edges_mut, value_mut, iter_mut, mut);

    pub fn map<W, F>(self, value_of: impl FnOnce(V) -> W, mut edge_of: impl FnMut(E) -> F) -> Exit<W, F> {
        match self {
            Exit::Jump(edge) => Exit::Jump(edge_of(edge)),
            Exit::Branch { condition, taken, not_taken } => {
                Exit::Branch { condition: value_of(condition), taken: edge_of(taken), not_taken: edge_of(not_taken) }
            }
            Exit::Switch { value, cases, default } => Exit::Switch {
                value: value_of(value),
                cases: cases.into_iter().map(|(case, edge)| (case, edge_of(edge))).collect(),
                default: default.map(edge_of),
            },
            Exit::Return(value) => Exit::Return(value.map(value_of)),
            Exit::Trap => Exit::Trap,
            Exit::Unresolved { address, cause } => Exit::Unresolved { address, cause },
        }
    }
}
