//! Random programs, run on `GpuVec`s and on `Vec`s side by side.

use gpuvec::{Context, GpuVec};
use proptest::prelude::*;

use crate::support::*;

#[derive(Clone, Debug)]
enum Tree {
    Input(usize),
    Constant(i8),
    Iota,
    Reversed(Box<Tree>),
    Shifted(i8, Box<Tree>),
    Rolled(i8, Box<Tree>),
    /// A view, at this offset and step, of three copies end to end.
    Viewed(u8, usize, Box<Tree>),
    Negated(Box<Tree>),
    /// A method that only this kind of number has.
    Method(usize, Box<[Tree; 2]>),
    /// There and back through `i16`.
    Cast(Box<Tree>),
    /// Used twice.
    Squared(Box<Tree>),
    MinusMaximum(Box<Tree>),
    Binary(u8, Box<[Tree; 2]>),
    Select(u8, Box<[Tree; 4]>),
}

fn trees(depth: u32, size: u32) -> impl Strategy<Value = Tree> {
    let leaves = prop_oneof![5 => (0..SLOTS).prop_map(Tree::Input), 2 => any::<i8>().prop_map(Tree::Constant), 1 => Just(Tree::Iota)];
    leaves.prop_recursive(depth, size, 2, |tree| {
        let boxed = || tree.clone().prop_map(Box::new);
        prop_oneof![
            10 => (0..7u8, [tree.clone(), tree.clone()]).prop_map(|(op, pair)| Tree::Binary(op, Box::new(pair))),
            3 => (0..4usize, [tree.clone(), tree.clone()]).prop_map(|(n, pair)| Tree::Method(n, Box::new(pair))),
            2 => (0..4u8, proptest::array::uniform4(tree.clone())).prop_map(|(logic, four)| Tree::Select(logic, Box::new(four))),
            2 => (any::<u8>(), 1..3usize, boxed()).prop_map(|(start, step, tree)| Tree::Viewed(start, step, tree)),
            1 => boxed().prop_map(Tree::Reversed),
            1 => (any::<i8>(), boxed()).prop_map(|(by, tree)| Tree::Shifted(by, tree)),
            1 => (any::<i8>(), boxed()).prop_map(|(by, tree)| Tree::Rolled(by, tree)),
            1 => boxed().prop_map(Tree::Negated),
            1 => boxed().prop_map(Tree::Cast),
            1 => boxed().prop_map(Tree::Squared),
            1 => boxed().prop_map(Tree::MinusMaximum),
        ]
    })
}

const SLOTS: usize = 3;

/// An operation on vectors, and the same on elements.
type Method<T> = (fn(GpuVec<T>, GpuVec<T>) -> GpuVec<T>, fn(T, T) -> T);

trait Modelled: Reference + num_traits::AsPrimitive<i16> {
    const NEGATED: fn(Self) -> Self;
    const OVER: fn(Self, Self) -> Self;
    const REMAINDER: fn(Self, Self) -> Self;
    const METHODS: [Method<Self>; 4];
    const FROM_I16: fn(i16) -> Self;
    const FROM_USIZE: fn(usize) -> Self;
}

macro_rules! modelled {
    ($($t:ty)* => $constants:tt) => { $(modelled!(@one $t, $constants);)* };
    (@one $t:ty, {$($constant:item)*}) => {
        impl Modelled for $t {
            const FROM_I16: fn(i16) -> Self = |x| x as Self;
            const FROM_USIZE: fn(usize) -> Self = |x| x as Self;
            $($constant)*
        }
    };
}

modelled!(f32 f64 => {
    const NEGATED: fn(Self) -> Self = |x| -x;
    const OVER: fn(Self, Self) -> Self = |x, y| x / y;
    const REMAINDER: fn(Self, Self) -> Self = |x, y| x % y;
    const METHODS: [Method<Self>; 4] = [
        (|a, b| a.abs().sqrt() + b, |x, y| x.abs().sqrt() + y),
        (|a, b| a.floor() - b.round(), |x, y| x.floor() - y.round()),
        (|a, b| a.mul_add(&b, &a), |x, y| x.mul_add(y, x)),
        (|a, b| a.is_nan().select(b, a), |x, y| if x.is_nan() { y } else { x }),
    ];
});

modelled!(u8 i32 => {
    const NEGATED: fn(Self) -> Self = Self::wrapping_neg;
    const OVER: fn(Self, Self) -> Self = |x, y| if y == 0 { 0 } else { x.wrapping_div(y) };
    const REMAINDER: fn(Self, Self) -> Self = |x, y| if y == 0 { 0 } else { x.wrapping_rem(y) };
    const METHODS: [Method<Self>; 4] = [
        (|a, b| a ^ !b, |x, y| x ^ !y),
        (|a, b| (&a & b) | a >> 1, |x, y| (x & y) | x >> 1),
        (|a, b| a << b, |x, y| x.wrapping_shl(y as u32)),
        (|a, b| a >> b, |x, y| x.wrapping_shr(y as u32)),
    ];
});

/// A vector, and what it must hold.
type Pair<T> = (GpuVec<T>, Vec<T>);

impl Tree {
    fn build<T: Modelled>(&self, inputs: &[Pair<T>]) -> Pair<T> {
        let (ctx, len) = (inputs[0].0.context(), inputs[0].1.len());
        let each = |element: &dyn Fn(usize) -> T| (0..len).map(element).collect();
        match self {
            Self::Input(slot) => inputs[*slot].clone(),
            Self::Constant(k) => {
                (GpuVec::full(ctx, len, T::FROM_I16((*k).into())), vec![T::FROM_I16((*k).into()); len])
            }
            Self::Iota => (GpuVec::iota(ctx, len), each(&T::FROM_USIZE)),
            Self::Reversed(tree) => {
                let (v, xs) = tree.build(inputs);
                (v.rev(), each(&|i| xs[len - 1 - i]))
            }
            Self::Shifted(by, tree) => {
                let (v, xs) = tree.build(inputs);
                (
                    v.shift((*by).into(), T::one()),
                    each(&|i| *xs.get(i.wrapping_add_signed(-isize::from(*by))).unwrap_or(&T::one())),
                )
            }
            Self::Rolled(by, tree) => {
                let (v, xs) = tree.build(inputs);
                (
                    v.roll((*by).into()),
                    each(&|i| xs[(i as isize - isize::from(*by)).rem_euclid(len as isize) as usize]),
                )
            }
            Self::Viewed(start, step, tree) => {
                let ((v, xs), start) = (tree.build(inputs), usize::from(*start) % len);
                let view = GpuVec::concat(&[&v; 3]).unwrap().slice(start..).step_by(*step).slice(..len);
                (view, each(&|i| xs[(start + i * step) % len]))
            }
            Self::Method(n, pair) => {
                let [(a, xs), (b, ys)] = pair.each_ref().map(|tree| tree.build(inputs));
                let (on_vectors, on_elements) = T::METHODS[*n];
                (on_vectors(a, b), each(&|i| on_elements(xs[i], ys[i])))
            }
            Self::Negated(tree) => {
                let (v, xs) = tree.build(inputs);
                (-v, each(&|i| T::NEGATED(xs[i])))
            }
            Self::Cast(tree) => {
                let (v, xs) = tree.build(inputs);
                (v.cast::<i16>().cast(), each(&|i| T::FROM_I16(xs[i].as_())))
            }
            Self::Squared(tree) => {
                let (v, xs) = tree.build(inputs);
                (&v * &v, each(&|i| xs[i].times(xs[i])))
            }
            Self::MinusMaximum(tree) => {
                let (v, xs) = tree.build(inputs);
                let top = xs.iter().copied().reduce(maximum).unwrap();
                (&v - v.max_on_device().unwrap().unwrap(), each(&|i| xs[i].plus(T::NEGATED(top))))
            }
            Self::Binary(op, pair) => {
                let [(a, xs), (b, ys)] = pair.each_ref().map(|tree| tree.build(inputs));
                let (v, element): (_, fn(T, T) -> T) = match op {
                    0 => (a + b, T::plus),
                    1 => (a - &b, |x, y| x.plus(T::NEGATED(y))),
                    2 => (&a * b, T::times),
                    3 => (&a / &b, T::OVER),
                    4 => (a % b, T::REMAINDER),
                    5 => (a.minimum(b), minimum),
                    _ => (a.maximum(&b), maximum),
                };
                (v, each(&|i| element(xs[i], ys[i])))
            }
            Self::Select(logic, four) => {
                let [(a, ws), (b, xs), (c, ys), (d, zs)] = four.each_ref().map(|tree| tree.build(inputs));
                let (first, second) = (a.less(b), c.greater_equal(&d));
                let (mask, holds): (_, fn(bool, bool) -> bool) = match logic {
                    0 => (first, |p, _| p),
                    1 => (first & second, |p, q| p & q),
                    2 => (first | !second, |p, q| p | !q),
                    _ => (first ^ second, |p, q| p ^ q),
                };
                (
                    mask.select(c, d),
                    each(&|i| if holds(ws[i] < xs[i], ys[i] >= zs[i]) { ys[i] } else { zs[i] }),
                )
            }
        }
    }
}

fn inputs<T: Modelled>(ctx: &Context, len: usize, seed: u64) -> Vec<Pair<T>> {
    let data = (0..SLOTS as u64)
        .map(|slot| if slot == 0 { sizeable(&wild(len, seed)) } else { tame(len, seed + slot) });
    data.map(|xs| (GpuVec::from_slice(ctx, &xs).unwrap(), xs)).collect()
}

for_types!(random_trees: u8 i32 f32 f64 => check(affordable(5), (trees(7, 100), 1..2500usize, 0..1000u64), |(tree, len, seed)| {
    let (got, expected) = tree.build(&inputs::<T>(ctx(), len, seed));
    if seed % 3 == 0 {
        assert_same_value(got.sum().unwrap(), tree_reduce(&expected, T::plus));
    }
    assert_same_bits(&got, &expected);
}));

#[derive(Clone, Debug)]
enum Step {
    /// Leaves the result pending. The slot's old vector is dropped.
    Set(Tree),
    AddAssign(Tree),
    Saxpy(Tree),
    /// Assigns from a slice of any slot, so that ranges overlap. The numbers are fractions of 256.
    Assign {
        from: usize,
        source: u8,
        target: u8,
        len: u8,
        scaled: bool,
    },
    /// With the next slot.
    Rotate,
    SetElement(u8),
    Scatter(usize, u64),
    Write(u64),
    EvalAll,
    Sum,
    Cumsum,
    Shrink,
    Read,
}

fn steps() -> impl Strategy<Value = Vec<(usize, Step)>> {
    let tree = || trees(2, 4);
    let assign = (0..SLOTS, any::<[u8; 3]>(), any::<bool>());
    let step = prop_oneof![
        6 => tree().prop_map(Step::Set),
        2 => (0..SLOTS).prop_map(|slot| Step::Set(Tree::Input(slot))),
        2 => tree().prop_map(Step::AddAssign),
        1 => tree().prop_map(Step::Saxpy),
        4 => assign.prop_map(|(from, [source, target, len], scaled)| Step::Assign { from, source, target, len, scaled }),
        1 => any::<u8>().prop_map(Step::SetElement),
        1 => (0..SLOTS, 0..100u64).prop_map(|(from, seed)| Step::Scatter(from, seed)),
        1 => (0..100u64).prop_map(Step::Write),
        7 => prop::sample::select(vec![Step::Rotate, Step::EvalAll, Step::Sum, Step::Sum, Step::Cumsum, Step::Shrink, Step::Read]),
    ];
    prop::collection::vec((0..SLOTS, step), 1..40)
}

fn apply(slots: &mut [Pair<i32>], slot: usize, step: &Step) {
    let total = slots[slot].1.len();
    let part = |fraction: u8, of: usize| usize::from(fraction) * of / 256;
    match *step {
        Step::Set(ref tree) => slots[slot] = tree.build(slots),
        Step::AddAssign(ref tree) => {
            let (x, xs) = tree.build(slots);
            slots[slot].0 += x;
            slots[slot].1.iter_mut().zip(xs).for_each(|(y, x)| *y = y.plus(x));
        }
        Step::Saxpy(ref tree) => {
            let (x, xs) = tree.build(slots);
            slots[slot].0.saxpy(3, &x);
            slots[slot].1.iter_mut().zip(xs).for_each(|(y, x)| *y = y.plus(x.times(3)));
        }
        Step::Assign { from, source, target, len, scaled } => {
            let len = part(len, total + 1);
            let [source, target] =
                [source, target].map(|at| part(at, total - len + 1)).map(|at| at..at + len);
            let (value, factor) = (slots[from].0.slice(source.clone()), if scaled { 2 } else { 1 });
            let values: Vec<_> = slots[from].1[source].iter().map(|x| x.times(factor)).collect();
            slots[slot].0.assign(target.clone(), if scaled { value * factor } else { value });
            slots[slot].1[target].copy_from_slice(&values);
        }
        Step::Rotate => {
            let [(x, xs), (y, ys)] = slots.get_disjoint_mut([slot, (slot + 1) % SLOTS]).unwrap();
            x.rot(y, 2, 3);
            for (x, y) in xs.iter_mut().zip(ys) {
                (*x, *y) = (x.times(2).plus(y.times(3)), y.times(2).plus(x.times(-3)));
            }
        }
        Step::SetElement(at) => {
            slots[slot].0.set(part(at, total), 77).unwrap();
            slots[slot].1[part(at, total)] = 77;
        }
        Step::Scatter(from, seed) => {
            let indices: Vec<_> = wild::<u32>(total, seed).iter().map(|i| i % total as u32).collect();
            let ((values, xs), (v, model)) = (slots[from].clone(), &mut slots[slot]);
            v.scatter(&GpuVec::from_slice(v.context(), &indices).unwrap(), values).unwrap();
            indices.iter().zip(xs).for_each(|(&i, x)| model[i as usize] = x);
        }
        Step::Write(seed) => {
            let (v, model) = &mut slots[slot];
            *model = tame(total, seed);
            v.write(model).unwrap();
        }
        Step::EvalAll => gpuvec::eval_together(&[&slots[0].0, &slots[1].0, &slots[2].0]).unwrap(),
        Step::Sum => assert_eq!(slots[slot].0.sum().unwrap(), tree_reduce(&slots[slot].1, i32::plus)),
        Step::Cumsum => {
            let (v, model) = &mut slots[slot];
            *v = v.cumsum().unwrap();
            (1..total).for_each(|i| model[i] = model[i].plus(model[i - 1]));
        }
        Step::Shrink => slots[slot].0.shrink_to_fit().unwrap(),
        Step::Read => assert_same_bits(&slots[slot].0, &slots[slot].1),
    }
}

#[test]
fn random_sequences_of_updates_clones_drops_and_reads() {
    let ctx = fresh_context();
    let lengths = prop_oneof![4 => 1..1500usize, 1 => TILE..TILE + 50];
    check(affordable(8) * if on_host() { 5 } else { 1 }, (steps(), lengths), |(steps, len)| {
        let mut slots = inputs(&ctx, len, 1);
        steps.iter().for_each(|(slot, step)| apply(&mut slots, *slot, step));
        slots.into_iter().for_each(|(v, model)| assert_same_bits(&v, &model));
        assert_eq!(ctx.stats().bytes_live, 0);
    });
}
