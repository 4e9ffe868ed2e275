//! Users' element-wise functions.

use std::sync::Arc;

use super::normalised;
use crate::api::array::GpuArray;
use crate::api::vec::{ArrayOperand, Element, GpuVec, Handle, Operand, operands};
use crate::error::or_panic;
use crate::ir::UserFunction;
use crate::runtime::Expr;

/// An OpenCL C function of `N` elements, one to four, that fuses like any other operation.
///
/// Its parameters and its result have the type `T` of the vectors that it is applied to; for halves
/// that is `float`. Reading a result is an error on the host, and if the body does not compile.
///
/// ```
/// # use gpuvec::{Context, DeviceKind, Function, GpuVec};
/// # let ctx = Context::new()?;
/// # if ctx.device().kind() == DeviceKind::Host { return Ok(()); }
/// // SAFETY: the body only computes with its parameters.
/// let gcd = unsafe {
///     Function::new("gcd", ["a", "b"], "while (b != 0) { T r = a % b; a = b; b = r; } return a;")
/// };
/// let x = GpuVec::from_slice(&ctx, &[12u32, 35, 8])?;
/// assert_eq!((x.apply2(&gcd, 30) + 1).to_vec()?, [7, 6, 3]);
/// # Ok::<(), gpuvec::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Function<const N: usize>(Arc<UserFunction>);

impl<const N: usize> Function<N> {
    /// A function from its parameters' names and the statements of its body. `name` appears only in
    /// errors and profiles.
    ///
    /// # Safety
    ///
    /// For every type and value that it is applied to, the body must return a value that depends only
    /// on its parameters, without undefined behaviour. For `bool` that value must be 0 or 1.
    pub unsafe fn new(name: &str, parameters: [&str; N], body: &str) -> Self {
        const { assert!(1 <= N && N <= crate::ir::MAX_OPERANDS, "a function takes one to four elements") };
        let parameters = parameters.map(str::to_owned).to_vec();
        Self(Arc::new(UserFunction { name: name.to_owned(), parameters, body: normalised(body) }))
    }
}

macro_rules! applications {
    ($handle:ident $operand:ident) => {
        applications!($handle $operand: apply 1 (); apply2 2 (second); apply3 3 (second, third); apply4 4 (second, third, fourth););
    };
    ($handle:ident $operand:ident: $($name:ident $arity:literal ($($other:ident),*);)*) => {
        impl<T: Element> $handle<T> {$(
            /// Your own [`Function`] of each element, and of those of any further operands.
            ///
            /// # Panics
            ///
            /// If the operands' shapes or contexts do not fit.
            #[track_caller]
            pub fn $name(&self, function: &Function<$arity> $(, $other: impl $operand<T>)*) -> Self {
                let operands = or_panic(operands!(Self, "apply a function to", self.expr.clone() $(, $other)*));
                Self::wrap(Expr::call(&function.0, operands))
            }
        )*}
    };
}
applications!(GpuVec Operand);
applications!(GpuArray ArrayOperand);
