//! What the compiler says to common mistakes with operands.
//!
//! A trait has one message, whatever type lacks it. So each mistaken type gets an impl that needs a trait which no
//! element has, and the compiler gives that trait's message. It would not if the mistaken type itself lacked it.

use super::{ArrayOperand, Element, GpuScalar, GpuVec, IntoExpr, Operand};
use crate::api::array::GpuArray;
use crate::runtime::{Context, Expr};

#[diagnostic::on_unimplemented(
    message = "a `Result` is no operand",
    label = "add `?` to take the value out of it",
    note = "calls that can fail, such as `sum` and `cumsum`, return a `Result`"
)]
pub trait ResultAsOperand {}

#[diagnostic::on_unimplemented(
    message = "an `Option` is no operand",
    label = "take the value out of it with `unwrap` or `unwrap_or`",
    note = "`min`, `max` and their kin give `None` if there are no elements"
)]
pub trait OptionAsOperand {}

#[diagnostic::on_unimplemented(
    message = "a vector's result cannot come from an array",
    label = "call `flatten()` on this array, or make the vector one with `GpuArray::from`",
    note = "`+=`, `select` and other methods of a vector keep its one axis; operators such as `+` broadcast"
)]
pub trait ArrayForVector<A>:
    Element + Implies<That = A> + Implies<That: ArrayOperand<Self, WithVec = GpuVec<Self>>>
{
}

/// Lets a bound on one type say something of another.
pub trait Implies {
    type That;
}

macro_rules! wrappers {
    ($([$($generics:tt)*] $wrapper:ty: $never:ident;)*) => {$(
        impl<T: Element, $($generics)*> IntoExpr<T> for $wrapper where T: $never {
            fn into_expr(self, _: &Context) -> Expr {
                unreachable!("no type has the trait")
            }
        }

        #[doc(hidden)]
        impl<T: Element, $($generics)*> ArrayOperand<T> for $wrapper where T: $never {
            type WithVec = GpuVec<T>;
            type WithScalar = GpuScalar<T>;
        }

        #[doc(hidden)]
        impl<T: Element, $($generics)*> Operand<T> for $wrapper where T: $never {}
    )*};
}
wrappers! {
    [V, E] Result<V, E>: ResultAsOperand;
    [V, E] &Result<V, E>: ResultAsOperand;
    [V] Option<V>: OptionAsOperand;
    [V] &Option<V>: OptionAsOperand;
}

#[doc(hidden)]
impl<T: Element, U: Element> Operand<T> for GpuArray<U> where T: ArrayForVector<Self> {}
#[doc(hidden)]
impl<T: Element, U: Element> Operand<T> for &GpuArray<U> where T: ArrayForVector<Self> {}
