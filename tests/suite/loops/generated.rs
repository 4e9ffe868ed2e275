//! Random loop bodies in every spelling stay steady, and give Rust's bits.

use gpuvec::{Context, Device, GpuScalar, GpuVec};

use crate::support::*;

/// Long enough for its buffers to matter, and for a sum to take two kernels.
const LEN: usize = TILE + 64;

#[derive(Clone, Debug)]
enum Term {
    /// The state, then the inputs, then the iteration's temporaries.
    Variable(usize),
    Constant(f32),
    Binary(char, Box<[Term; 2]>),
    /// `if a < b { c } else { d }`, of vectors.
    Masked(Box<[Term; 4]>),
}

#[derive(Debug)]
enum Line {
    Let(Term),
    /// All the terms are computed before any is assigned.
    Assign(Vec<(usize, Term)>),
    Update(usize, char, Term),
    Sum {
        of: Term,
        waits: bool,
    },
}

#[derive(Debug)]
struct Loop {
    /// Whether each variable is a vector.
    is_vector: Vec<bool>,
    state: usize,
    inputs: usize,
    lines: Vec<Line>,
    iterations: usize,
}

impl Loop {
    fn new(seed: u64, sums: usize) -> Self {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let (state, inputs) = (rng.usize(1..=8), rng.usize(0..=2));
        let is_vector = (0..state + inputs).map(|n| n == 0 || n >= state || rng.u8(..6) > 0).collect();
        let mut this = Self { is_vector, state, inputs, lines: Vec::new(), iterations: rng.usize(40..300) };
        let mut targets: Vec<_> = (0..state).chain((0..rng.usize(..3)).map(|_| rng.usize(..state))).collect();
        rng.shuffle(&mut targets);
        let places: Vec<_> = (0..sums).map(|_| rng.usize(..targets.len())).collect();
        let (mut sums_left, updates) = (places.into_iter().collect::<Vec<_>>(), rng.u8(..4));
        while let Some(&target) = targets.last() {
            let line = if let Some(due) = sums_left.iter().position(|&place| place + 1 >= targets.len()) {
                sums_left.swap_remove(due);
                Line::Sum { of: this.vector_term(rng, 1), waits: rng.bool() }
            } else if rng.u8(..3) == 0 {
                Line::Let(this.vector_term(rng, 2))
            } else if rng.u8(..3) < updates {
                targets.pop();
                Line::Update(
                    target,
                    ['+', '-', '*'][rng.usize(..3)],
                    this.term(rng, 2, this.is_vector[target]),
                )
            } else {
                let mut some =
                    targets.split_off(targets.len() - rng.usize(1..=targets.len()).min(rng.usize(1..=8)));
                some.dedup();
                Line::Assign(some.into_iter().map(|target| (target, this.next_value(rng, target))).collect())
            };
            if let Line::Let(_) | Line::Sum { .. } = line {
                this.is_vector.push(matches!(line, Line::Let(_)));
            }
            this.lines.push(line);
        }
        this.lines.extend(sums_left.iter().map(|_| Line::Sum { of: Term::Variable(0), waits: true }));
        this
    }

    /// It decays, so that the values stay finite and keep differing.
    fn next_value(&self, rng: &mut fastrand::Rng, target: usize) -> Term {
        let decayed = Term::Binary('*', Box::new([Term::Variable(target), Term::Constant(0.5)]));
        Term::Binary('+', Box::new([decayed, self.term(rng, 2, self.is_vector[target])]))
    }

    fn vector_term(&self, rng: &mut fastrand::Rng, depth: usize) -> Term {
        let vectors: Vec<_> = (0..self.is_vector.len()).filter(|&n| self.is_vector[n]).collect();
        let vector = Term::Variable(vectors[rng.usize(..vectors.len())]);
        if depth == 0 {
            vector
        } else {
            Term::Binary('m', Box::new([vector, self.term(rng, depth - 1, true)]))
        }
    }

    fn term(&self, rng: &mut fastrand::Rng, depth: usize, takes_vectors: bool) -> Term {
        let variable = rng.usize(..self.is_vector.len());
        match rng.u8(..if depth == 0 { 4 } else { 9 }) {
            0..3 if takes_vectors || !self.is_vector[variable] => Term::Variable(variable),
            0..4 => Term::Constant(rng.f32() - 0.5),
            4 if takes_vectors => Term::Masked(Box::new([(); 4].map(|()| self.vector_term(rng, 0)))),
            _ => Term::Binary(
                ['+', '-', '*', 'm'][rng.usize(..4)],
                Box::new([(); 2].map(|()| self.term(rng, depth - 1, takes_vectors))),
            ),
        }
    }

    fn run<V: Value>(&self, mut variables: Vec<V>) -> Vec<V> {
        for _ in 0..self.iterations {
            for line in &self.lines {
                match line {
                    Line::Let(term) => variables.push(term.value(&variables)),
                    Line::Assign(all) => {
                        let values: Vec<_> = all.iter().map(|(_, term)| term.value(&variables)).collect();
                        all.iter().zip(values).for_each(|(&(target, _), value)| variables[target] = value);
                    }
                    Line::Update(target, op, term) => {
                        let value = term.value(&variables);
                        variables[*target].update(*op, value);
                    }
                    Line::Sum { of, waits } => variables.push(of.value(&variables).sum(*waits)),
                }
            }
            variables.truncate(self.state + self.inputs);
        }
        variables
    }
}

impl Term {
    fn value<V: Value>(&self, variables: &[V]) -> V {
        match self {
            Self::Variable(n) => variables[*n].clone(),
            Self::Constant(value) => variables[0].constant(*value),
            Self::Binary(op, terms) => terms[0].value(variables).binary(*op, terms[1].value(variables)),
            Self::Masked(terms) => V::masked(terms.each_ref().map(|term| term.value(variables))),
        }
    }
}

trait Value: Clone {
    fn constant(&self, value: f32) -> Self;
    fn binary(self, op: char, other: Self) -> Self;
    fn masked(operands: [Self; 4]) -> Self;
    fn update(&mut self, op: char, other: Self);
    /// Scaled to about the size of an element.
    fn sum(self, waits: bool) -> Self;
}

/// One element stands for a scalar. A vector repeats these few, which keeps the reference quick.
const PERIOD: usize = 8;

impl Value for Vec<f32> {
    fn constant(&self, value: f32) -> Self {
        vec![value]
    }

    fn binary(self, op: char, other: Self) -> Self {
        let apply = |(a, b): (&f32, &f32)| match op {
            '+' => a + b,
            '-' => a - b,
            '*' => a * b,
            _ => minimum(*a, *b),
        };
        self.iter().cycle().zip(other.iter().cycle()).take(self.len().max(other.len())).map(apply).collect()
    }

    fn masked([a, b, c, d]: [Self; 4]) -> Self {
        (0..PERIOD).map(|i| if a[i] < b[i] { c[i] } else { d[i] }).collect()
    }

    fn update(&mut self, op: char, other: Self) {
        *self = self.clone().binary(op, other);
    }

    fn sum(self, _: bool) -> Self {
        vec![tree_reduce(&self.repeat(LEN / PERIOD), |a, b| a + b) * 1e-5]
    }
}

#[derive(Clone)]
enum OnDevice {
    Vector(GpuVec<f32>),
    Scalar(GpuScalar<f32>),
}

impl OnDevice {
    fn vector(self) -> GpuVec<f32> {
        let Self::Vector(vector) = self else { panic!("not a vector") };
        vector
    }
}

impl Value for OnDevice {
    fn constant(&self, value: f32) -> Self {
        Self::Scalar(GpuScalar::new(self.clone().vector().context(), value))
    }

    fn binary(self, op: char, other: Self) -> Self {
        macro_rules! apply {
            ($a:expr, $b:expr, $minimum:expr) => {
                match op {
                    '+' => $a + $b,
                    '-' => $a - $b,
                    '*' => $a * $b,
                    _ => $minimum,
                }
            };
        }
        match (self, other) {
            (Self::Vector(a), Self::Vector(b)) => Self::Vector(apply!(a, b, a.minimum(b))),
            (Self::Vector(a), Self::Scalar(b)) => Self::Vector(apply!(a, b, a.minimum(b))),
            (Self::Scalar(a), Self::Vector(b)) => Self::Vector(apply!(a, b, b.minimum(a))),
            (Self::Scalar(a), Self::Scalar(b)) => Self::Scalar(apply!(a, b, a.minimum(b))),
        }
    }

    fn masked(operands: [Self; 4]) -> Self {
        let [a, b, c, d] = operands.map(Self::vector);
        Self::Vector(a.less(b).select(c, d))
    }

    fn update(&mut self, op: char, other: Self) {
        macro_rules! apply {
            ($a:expr, $b:expr) => {
                match op {
                    '+' => *$a += $b,
                    '-' => *$a -= $b,
                    _ => *$a *= $b,
                }
            };
        }
        match (self, other) {
            (Self::Vector(a), Self::Vector(b)) => apply!(a, b),
            (Self::Vector(a), Self::Scalar(b)) => apply!(a, b),
            (Self::Scalar(a), Self::Scalar(b)) => apply!(a, b),
            (Self::Scalar(_), Self::Vector(_)) => panic!("a scalar takes no vector"),
        }
    }

    fn sum(self, waits: bool) -> Self {
        let vector = self.vector();
        Self::Scalar(match waits {
            true => GpuScalar::new(vector.context(), vector.sum().unwrap() * 1e-5),
            false => vector.sum_on_device().unwrap() * 1e-5,
        })
    }
}

/// What is wrong with a loop's costs, if anything.
fn check_loop(ctx: &Context, seed: u64, sums: usize) -> Option<String> {
    let own = Loop::new(seed, sums);
    let first: Vec<Vec<f32>> = (0..own.state + own.inputs)
        .map(|n| {
            tame::<f32>(if own.is_vector[n] { PERIOD } else { 1 }, seed + n as u64)
                .iter()
                .map(|x| x / 200.0)
                .collect()
        })
        .collect();
    let upload = |values: &Vec<f32>| match values[..] {
        [value] => OnDevice::Scalar(stored_scalar(ctx, value)),
        _ => OnDevice::Vector(GpuVec::from_slice(ctx, &values.repeat(LEN / PERIOD)).unwrap()),
    };
    let uploaded: Vec<_> = first.iter().map(upload).collect();
    let bytes = ctx.stats().bytes_live;
    for (got, expected) in own.run(uploaded).iter().zip(own.run(first)) {
        match got {
            OnDevice::Vector(got) => assert_same_bits(got, &expected.repeat(LEN / PERIOD)),
            OnDevice::Scalar(got) => assert_same_value(got.get().unwrap(), expected[0]),
        }
    }
    let stats = ctx.stats();
    // A sum's totals take a few small buffers.
    let is_steady = stats.compiles <= 10
        && (sums > 0 || stats.launches <= own.iterations as u64)
        && stats.bytes_peak <= 4 * bytes + 4096;
    (!is_steady).then(|| {
        let (compiles, launches, peak) = (stats.compiles, stats.launches, stats.bytes_peak as f64 / bytes as f64);
        format!("seed {seed}, {sums} sums: {compiles} compiles, {launches} launches in {} iterations, {peak:.1} x the memory", own.iterations)
    })
}

#[test]
fn any_fixed_body_is_steady_on_the_host() {
    let count = std::env::var("GPUVEC_TEST_LOOPS")
        .map_or(if on_host() { 16 } else { 1 }, |count| count.parse().unwrap());
    let cases = (0..count).flat_map(|seed| (0..=2).map(move |sums| (seed, sums)));
    let failures: Vec<_> = cases
        .filter_map(|(seed, sums)| check_loop(&Context::on(&Device::host()).unwrap(), seed, sums))
        .collect();
    assert!(failures.is_empty(), "{}: {failures:#?}", failures.len());
}

#[test]
fn a_device_runs_the_same_pieces() {
    assert_eq!([(1, 0), (5, 1)].map(|(seed, sums)| check_loop(&fresh_context(), seed, sums)), [None, None]);
}
