//! A sharded vector: making one, and what its element-wise calls take. None of this sends anything.

#![allow(private_bounds, private_interfaces)]

use std::borrow::Borrow;
use std::fmt;

use crate::api::vec::Handle;
use crate::error::{Result, ensure, or_panic};
use crate::runtime::Expr;
use crate::team::Subject;
use crate::team::{Call, Fingerprint, Team};
use crate::{Context, Element, Float, GpuScalar, GpuVec, Number, Operand, Rng};

/// A vector whose elements are spread over the members of a [`Team`]. Each holds its own
/// [part](Team::range), as a [`GpuVec`].
///
/// Element-wise calls are those of the parts: they fuse as usual, and send nothing. The others are
/// [collective](crate::manual::teams): all members make them, and all get the answer.
///
/// # Panics
///
/// An element-wise call panics if its operands' lengths or teams differ.
///
/// # Errors
///
/// A collective call fails on every member if it [fails](GpuVec#errors) on one, if one has left, or if they
/// disagree on the call, the type, the length or [how its vectors were made](crate::manual::teams#what-members-must-share).
/// The others' error has the kind
/// [`Member`](crate::ErrorKind::Member), and names that member.
#[derive(Clone)]
#[must_use = "a vector is lazy, and computes nothing unless it is used"]
pub struct ShardedVec<T: Element> {
    pub(super) team: Team,
    len: usize,
    pub(crate) made: Fingerprint,
    pub(crate) local: GpuVec<T>,
}

/// Seals [`ShardedOperand`].
pub(crate) trait IntoPart<T: Element> {
    type Part: Operand<T>;

    /// The team and the length, if it has any.
    fn layout(&self) -> Option<(&Team, usize)>;

    fn fingerprint(&self) -> Fingerprint;

    fn into_part(self) -> Self::Part;
}

/// What a sharded vector can be combined with: a `T`, or a [`ShardedVec<T>`] or this member's own
/// [`GpuScalar<T>`], owned or borrowed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be combined with elements of `{T}`",
    label = "this needs a `{T}`, or a `ShardedVec` or `GpuScalar` of them",
    note = "types never promote: write `x as {T}` for a number, or `x.cast::<{T}>()` for a vector",
    note = "in generic code, write a constant as `T::of(0.5)`",
    note = "copy a slice or a `Vec` to the device first, with `ShardedVec::from_slice(team, &x)?`"
)]
pub trait ShardedOperand<T: Element>: IntoPart<T> {}

/// A row gives an operand, what stands for it beside a member's part, any layout, and its fingerprint.
macro_rules! sharded_operands {
    ($($form:ty => $part:ty, |$this:ident| $into:expr, $layout:expr, $fingerprint:expr;)*) => {$(
        impl<T: Element> ShardedOperand<T> for $form {}

        impl<T: Element> IntoPart<T> for $form {
            type Part = $part;

            #[allow(unused_variables)]
            fn layout(&self) -> Option<(&Team, usize)> {
                let $this = self;
                $layout
            }

            #[allow(unused_variables)]
            fn fingerprint(&self) -> Fingerprint {
                let $this = self;
                $fingerprint
            }

            fn into_part(self) -> $part {
                let $this = self;
                $into
            }
        }
    )*};
}
sharded_operands! {
    T => T, |x| x, None, Fingerprint::default().and_elements(&[*x]);
    GpuScalar<T> => GpuScalar<T>, |x| x, None, Fingerprint::of("GpuScalar");
    &GpuScalar<T> => GpuScalar<T>, |x| x.clone(), None, Fingerprint::of("GpuScalar");
    ShardedVec<T> => GpuVec<T>, |x| x.local, Some((&x.team, x.len)), x.made;
    &ShardedVec<T> => GpuVec<T>, |x| x.local.clone(), Some((&x.team, x.len)), x.made;
}

impl<T: Element> ShardedVec<T> {
    fn of(team: &Team, len: usize, made: Fingerprint, local: GpuVec<T>) -> Self {
        Self { team: team.clone(), len, made, local }
    }

    /// With the same layout, and another part.
    pub(crate) fn with<U: Element>(&self, made: Fingerprint, local: GpuVec<U>) -> ShardedVec<U> {
        ShardedVec::of(&self.team, self.len, made, local)
    }

    /// As the result of a collective call, which ends here. Its number is all that members need compare later.
    pub(crate) fn result_of(self, call: &mut Call<'_>) -> Result<Self> {
        call.agree().map(|()| Self { made: Fingerprint::of("call").and_number(call.number()), ..self })
    }

    /// This member's part of an operand, which is added to `made`. `action` completes "cannot".
    pub(crate) fn part_of<U: Element, O: IntoPart<U>>(
        &self,
        action: &str,
        other: O,
        made: &mut Fingerprint,
    ) -> Result<O::Part> {
        *made = made.and(other.fingerprint());
        if let Some((team, len)) = other.layout() {
            ensure!(
                len == self.len,
                InvalidInput,
                "cannot {action} sharded vectors of lengths {} and {len}",
                self.len
            );
            ensure!(
                *team == self.team,
                InvalidInput,
                "cannot {action} vectors of different teams, {:?} and {team:?}",
                self.team
            );
        }
        Ok(other.into_part())
    }

    /// What members compare in a collective call on this vector.
    pub(crate) fn describe(&self, call: impl fmt::Display) -> Subject {
        let text = format!("{call} of {} elements of {}", self.len, T::DTYPE.name());
        Subject { text, fingerprint: self.made }
    }

    /// Copies this member's part of `whole` to its device. Every member must bring the same `whole`, or the
    /// next collective call on the result fails. [`from_local`](Self::from_local) takes only a member's own part.
    ///
    /// # Errors
    ///
    /// If memory runs out, or the context is lost.
    pub fn from_slice(team: &Team, whole: &[T]) -> Result<Self> {
        let local = GpuVec::from_slice(team.context(), &whole[team.range(whole.len())])?;
        let made = Fingerprint::of("from_slice").and_elements(if team.size() > 1 { whole } else { &[] });
        Ok(Self::of(team, whole.len(), made, local))
    }

    /// A vector of `len` elements, from this member's part of it, owned or borrowed. This is the way to bring
    /// values that differ among the members, so all such vectors look alike when members compare their calls.
    ///
    /// # Errors
    ///
    /// If the part is not as long as this member's [range](Team::range), or is in another context.
    pub fn from_local(team: &Team, len: usize, part: impl Borrow<GpuVec<T>>) -> Result<Self> {
        let (part, own) = (part.borrow(), team.range(len));
        part.expr.check_context("make a sharded vector of", team.context())?;
        ensure!(
            part.len() == own.len(),
            InvalidInput,
            "of {len} elements, member {} holds the {} in {own:?}, but its part has {}",
            team.rank(),
            own.len(),
            part.len()
        );
        Ok(Self::of(team, len, Fingerprint::of("from_local"), part.clone()))
    }

    /// `len` copies of `value`.
    pub fn full(team: &Team, len: usize, value: T) -> Self {
        let made = Fingerprint::of("full").and_elements(&[value]);
        Self::of(team, len, made, GpuVec::full(team.context(), team.range(len).len(), value))
    }

    /// `len` zeros, or `false`s.
    pub fn zeros(team: &Team, len: usize) -> Self {
        Self::full(team, len, T::default())
    }

    /// Copies of `value`, with this vector's length and team.
    pub fn full_like(&self, value: T) -> Self {
        Self::full(&self.team, self.len, value)
    }

    /// The number of elements of all members together.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether no member has an element.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The team that shares it.
    pub fn team(&self) -> &Team {
        &self.team
    }

    /// This member's part.
    pub fn local(&self) -> &GpuVec<T> {
        &self.local
    }

    /// Queues this member's pending work. It is not collective.
    ///
    /// # Errors
    ///
    /// If [evaluation fails](GpuVec#errors).
    pub fn eval(&self) -> Result<()> {
        self.local.eval()
    }

    /// As [`GpuVec::cast`].
    pub fn cast<U: Element>(&self) -> ShardedVec<U> {
        self.with(self.made.then("cast").then(U::DTYPE.name()), self.local.cast())
    }

    /// Draws this member's part, and advances the stream by the whole length.
    fn drawn(
        team: &Team,
        len: usize,
        rng: &mut Rng,
        distribution: &str,
        draw: fn(&mut Rng, &Context, usize) -> GpuVec<T>,
    ) -> Self {
        let (first, own) = (rng.position(), team.range(len));
        rng.set_position(first.wrapping_add(own.start as u64));
        let local = draw(rng, team.context(), own.len());
        rng.set_position(first.wrapping_add(len as u64));
        let made =
            Fingerprint::of(distribution).then(T::DTYPE.name()).and_number(rng.seed()).and_number(first);
        Self::of(team, len, made, local)
    }
}

impl<T: Number> ShardedVec<T> {
    /// `i as T` for each `i` in `0..len`.
    pub fn iota(team: &Team, len: usize) -> Self {
        let own = team.range(len);
        let places = Expr::sequence(team.context(), own.len(), own.start as u64, 1);
        let made = Fingerprint::of("iota").then(T::DTYPE.name());
        Self::of(team, len, made, GpuVec::wrap(places.cast(T::DTYPE).into_generator()))
    }

    /// As [`GpuVec::saxpy`].
    #[track_caller]
    pub fn saxpy(&mut self, alpha: impl ShardedOperand<T>, x: impl ShardedOperand<T>) {
        let mut made = self.made.then("saxpy");
        let alpha = or_panic(self.part_of("apply saxpy to", alpha, &mut made));
        let x = or_panic(self.part_of("apply saxpy to", x, &mut made));
        self.local.saxpy(alpha, x);
        self.made = made;
    }
}

impl<T: Float> ShardedVec<T> {
    /// What [`Rng::uniform`] draws. Every member brings the same `rng`, which advances by `len`.
    pub fn uniform(team: &Team, len: usize, rng: &mut Rng) -> Self {
        Self::drawn(team, len, rng, "uniform", Rng::uniform)
    }

    /// The same for [`Rng::normal`].
    pub fn normal(team: &Team, len: usize, rng: &mut Rng) -> Self {
        Self::drawn(team, len, rng, "normal", Rng::normal)
    }
}

impl<T: Element> fmt::Debug for ShardedVec<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (own, rank) = (self.team.range(self.len), self.team.rank());
        write!(f, "ShardedVec<{}> of length {}, with {own:?} on member {rank}", T::DTYPE.name(), self.len)
    }
}

/// Gives a sharded vector some element-wise methods of its part.
macro_rules! of_the_part {
    ($($name:ident($($other:ident: $element:ty),* $(; $($plain:ident: $kind:ty),*)?) -> $result:ty;)*) => {$(
        #[doc = concat!("As [`GpuVec::", stringify!($name), "`](crate::GpuVec::", stringify!($name), ").")]
        #[track_caller]
        pub fn $name(&self $(, $other: impl $crate::ShardedOperand<$element>)* $($(, $plain: $kind)*)?) -> $crate::ShardedVec<$result> {
            let made = &mut self.made.then(stringify!($name))$($(.and_elements(&[$plain]))*)?;
            $(let $other = $crate::error::or_panic(self.part_of(concat!("apply ", stringify!($name), " to"), $other, made));)*
            self.with(*made, self.local.$name($($other,)* $($($plain),*)?))
        }
    )*};
}
pub(crate) use of_the_part;

impl ShardedVec<bool> {
    /// As [`GpuVec::select`].
    #[track_caller]
    pub fn select<T: Element>(
        &self,
        if_true: impl ShardedOperand<T>,
        if_false: impl ShardedOperand<T>,
    ) -> ShardedVec<T> {
        let mut made = self.made.then("select");
        let if_true = or_panic(self.part_of("select among", if_true, &mut made));
        let if_false = or_panic(self.part_of("select among", if_false, &mut made));
        self.with(made, self.local.select(if_true, if_false))
    }
}
