//! LAPACK's kinds of matrix, and its bounds on scaled residuals. Those are computed here in complex `f64`.

use gpuvec::{Device, ErrorKind};

use super::exact::for_fields;
use super::*;
use crate::frozen::{assert_frozen, digest};

type Wide = Matrix<C64>;

impl Wide {
    fn norm(&self) -> f64 {
        let sums = (0..self.columns).map(|j| (0..self.rows).map(|i| self[[i, j]].norm()).sum::<f64>());
        sums.fold(0.0, maximum)
    }

    fn less(&self, other: &Self) -> Self {
        Self::new(self.shape(), |i, j| self[[i, j]] - other[[i, j]])
    }

    fn with_columns_times(&self, factor: impl Fn(usize) -> f64) -> Self {
        Self::new(self.shape(), |i, j| self[[i, j]] * factor(j))
    }

    /// Times three random reflections, which are real unless `T` is complex.
    fn mixed<T: Entry>(&self, seed: u64) -> Self {
        (0..3).fold(self.clone(), |a, n| {
            let v = Matrix::<T>::random([a.rows, 1], 3 * seed + n).cast::<C64>();
            let weight = 2.0 / v.adjoint().times(&v)[[0, 0]].re;
            a.less(&v.times(&v.adjoint().times(&a).with_columns_times(|_| weight)))
        })
    }

    /// With these singular values. It is Hermitian if the seeds are equal.
    fn with_values<T: Entry>(
        shape: [usize; 2],
        [left, right]: [u64; 2],
        value: impl Fn(usize) -> f64,
    ) -> Self {
        let diagonal = Self::new(shape, |i, j| C64::from(if i == j { value(i) } else { 0.0 }));
        diagonal.mixed::<T>(left).adjoint().mixed::<T>(right).adjoint()
    }
}

/// Values that fall evenly, by factors, from 1 to the reciprocal of a condition.
fn graded(count: usize, condition: f64) -> impl Fn(usize) -> f64 {
    move |i| condition.powf(-(i as f64) / (count.max(2) - 1) as f64)
}

/// Powers of two near underflow and near overflow.
fn extreme_scales<T: Entry>() -> [f64; 2] {
    if size_of::<T::Real>() == 4 {
        [2f64.powi(-100), 2f64.powi(115)]
    } else {
        [2f64.powi(-960), 2f64.powi(1005)]
    }
}

fn general_kinds<T: Entry>(shape @ [rows, columns]: [usize; 2]) -> Vec<(&'static str, Wide)> {
    let (random, steps) = (Matrix::<T>::random(shape, 1).cast::<C64>(), rows.min(columns));
    let kept = |is_kept: &dyn Fn(usize, usize) -> bool| {
        Wide::new(shape, |i, j| random[[i, j]] * f64::from(is_kept(i, j)))
    };
    let conditioned = |condition| Wide::with_values::<T>(shape, [1, 2], graded(steps, condition));
    let [tiny, huge] = extreme_scales::<T>().map(|scale| random.with_columns_times(|_| scale));
    vec![
        ("random", random.clone()),
        ("diagonal", kept(&|i, j| i == j)),
        ("upper", kept(&|i, j| i <= j)),
        ("lower", kept(&|i, j| i >= j)),
        ("condition 2", conditioned(2.0)),
        ("ill-conditioned", conditioned((0.1 / T::EPS).sqrt())),
        ("nearly singular", conditioned(0.1 / T::EPS)),
        ("first column zero", kept(&|_, j| j > 0)),
        ("last column zero", kept(&|_, j| j + 1 < columns)),
        ("half of the columns zero", kept(&|_, j| j < columns / 2)),
        ("half of the rows zero", kept(&|i, _| i >= rows / 2)),
        ("repeated columns", Wide::new(shape, |i, j| random[[i, j / 3]])),
        ("orthogonal", conditioned(1.0)),
        ("ones", Wide::new(shape, |_, _| C64::from(1.0))),
        ("zeros", kept(&|_, _| false)),
        ("rising columns", random.with_columns_times(|j| graded(columns, T::EPS.powi(-2))(columns - 1 - j))),
        ("rising rows", random.adjoint().with_columns_times(|i| graded(rows, 1e12)(rows - 1 - i)).adjoint()),
        ("near underflow", tiny),
        ("near overflow", huge),
    ]
}

fn hermitian_kinds<T: Entry>(side: usize) -> Vec<(&'static str, Wide)> {
    let (shape, epsilon) = ([side; 2], T::EPS);
    let with = |value: &dyn Fn(usize) -> f64| Wide::with_values::<T>(shape, [1, 1], value);
    let banded = |diagonal: &dyn Fn(usize) -> f64, beside: &dyn Fn(usize) -> f64| {
        Wide::new(shape, |i, j| C64::from([diagonal(i), beside(i.min(j)), 0.0][i.abs_diff(j).min(2)]))
    };
    let special = [
        ("identity", Wide::identity(side)),
        ("three values", with(&|i| (i % 3) as f64 - 1.0)),
        ("clustered", with(&|i| 1.0 + 3.0 * epsilon * i as f64)),
        ("one large value", with(&|i| if i == 0 { 1.0 } else { epsilon })),
        ("graded", with(&graded(side, 1.0 / epsilon))),
        ("second differences", banded(&|_| 2.0, &|_| -1.0)),
        (
            "Wilkinson's, glued",
            banded(&|i| (i % 21).abs_diff(10) as f64, &|i| if i % 21 == 20 { epsilon.sqrt() } else { 1.0 }),
        ),
    ];
    let symmetric =
        |(name, a): (_, Wide)| (name, Wide::new(shape, |i, j| (a[[i, j]] + a[[j, i]].conj()) / 2.0));
    general_kinds::<T>(shape).into_iter().chain(special).map(symmetric).collect()
}

/// A batch of some kinds of matrix.
struct Cases<T: Entry> {
    names: Vec<&'static str>,
    matrices: Vec<Matrix<T>>,
}

impl<T: Entry> Cases<T> {
    fn new(kinds: Vec<(&'static str, Wide)>, most: usize) -> Self {
        let (names, matrices) = kinds.into_iter().take(most).map(|(name, a)| (name, a.cast())).unzip();
        Self { names, matrices }
    }

    /// The results of a call on the batch, matrix by matrix. They must be those on the host, and for one matrix alone.
    fn results<const N: usize>(&self, call: impl Fn(&GpuArray<T>) -> [GpuArray<T>; N]) -> Vec<[Wide; N]> {
        let host = Context::on(&Device::host()).unwrap();
        let [own, batched, alone] =
            [(ctx(), &self.matrices[..]), (&host, &self.matrices), (&host, &self.matrices[..1])]
                .map(|(ctx, matrices)| call(&stacked(ctx, matrices)).map(|result| Matrix::all_of(&result)));
        for (results, others) in own.iter().zip(&batched).chain(own.iter().zip(&alone)) {
            for ((got, expected), name) in results.iter().zip(others).zip(&self.names) {
                let outcome = compare(&got.elements, &expected.elements);
                outcome
                    .unwrap_or_else(|mismatch| panic!("{name} {:?}: {mismatch}", self.matrices[0].shape()));
            }
        }
        (0..self.names.len()).map(|n| own.each_ref().map(|results| results[n].cast())).collect()
    }

    /// Asserts that a residual of case `n` is within so many `ε` for each row or column, times a size.
    #[track_caller]
    fn assert_small(&self, n: usize, residual: Wide, size: f64, bound: f64) {
        let (shape, name) = (self.matrices[n].shape(), self.names[n]);
        let ratio = if residual.norm() == 0.0 { 0.0 } else { residual.norm() / size };
        let ratio = ratio / T::EPS / shape[0].max(shape[1]) as f64;
        assert!(ratio < bound, "{name} {shape:?}: the scaled residual is {ratio}");
    }

    #[track_caller]
    fn assert_restores(&self, n: usize, product: Wide, bound: f64) {
        let a = self.matrices[n].cast::<C64>();
        self.assert_small(n, a.less(&product), a.norm(), bound);
    }

    #[track_caller]
    fn assert_orthonormal(&self, n: usize, q: &Wide, bound: f64) {
        self.assert_small(n, q.adjoint().times(q).less(&Wide::identity(q.columns)), 1.0, bound);
    }

    /// Rounding may tip a tie between two elements of a complex column.
    fn assert_oriented(&self, n: usize, vectors: &Wide) {
        for j in 0..vectors.columns {
            let column = || (0..vectors.rows).map(|i| vectors[[i, j]]);
            let slack = if T::IS_COMPLEX { 1.0 - 4.0 * T::EPS } else { 1.0 };
            let largest = column().map(C64::norm).fold(0.0, maximum);
            let mut candidates = column().filter(|x| x.norm() >= slack * largest).take(if T::IS_COMPLEX {
                usize::MAX
            } else {
                1
            });
            assert!(candidates.any(|x| x.im == 0.0 && x.re > 0.0), "{}: column {j}", self.names[n]);
        }
    }
}

fn as_row<T: Entry>(values: GpuArray<T::Real>) -> GpuArray<T> {
    let elements: Vec<_> = values.to_vec().unwrap().into_iter().map(T::from_real).collect();
    GpuArray::from_slice(values.context(), [values.shape()[0], 1, values.shape()[1]], &elements).unwrap()
}

/// For at most so many kinds of matrix.
pub fn check_qr<T: Entry>(shape: [usize; 2], most: usize) {
    let cases = Cases::<T>::new(general_kinds::<T>(shape), most);
    for (n, [q, r]) in cases.results(|a| a.qr().unwrap().into()).into_iter().enumerate() {
        cases.assert_restores(n, q.times(&r), 30.0);
        cases.assert_orthonormal(n, &q, 30.0);
        for k in 0..r.rows {
            assert!(r[[k, k]].im == 0.0 && r[[k, k]].re >= 0.0 && (0..k).all(|j| r[[k, j]] == C64::ZERO));
        }
    }
}

pub fn check_eigh<T: Entry>(side: usize, most: usize) {
    let cases = Cases::<T>::new(hermitian_kinds::<T>(side), most);
    let call = |a: &GpuArray<T>| {
        let (values, vectors) = a.eigh().unwrap();
        assert!(a.context().device().kind() != gpuvec::DeviceKind::Host || a.eigvalsh().unwrap() == values);
        [as_row(values), vectors]
    };
    for (n, [values, vectors]) in cases.results(call).into_iter().enumerate() {
        assert!(values.elements.is_sorted_by_key(|value| value.re), "{}", cases.names[n]);
        cases.assert_restores(
            n,
            vectors.with_columns_times(|j| values[[0, j]].re).times(&vectors.adjoint()),
            60.0,
        );
        cases.assert_orthonormal(n, &vectors, 60.0);
        cases.assert_oriented(n, &vectors);
    }
}

pub fn check_svd<T: Entry>(shape: [usize; 2], most: usize) {
    let cases = Cases::<T>::new(general_kinds::<T>(shape), most);
    let call = |a: &GpuArray<T>| {
        let (u, s, vh) = a.svd().unwrap();
        assert!(a.context().device().kind() != gpuvec::DeviceKind::Host || a.svdvals().unwrap() == s);
        [u, as_row(s), vh]
    };
    for (n, [u, s, vh]) in cases.results(call).into_iter().enumerate() {
        assert!(
            s.elements.iter().rev().is_sorted_by_key(|value| value.re) && s[[0, s.columns - 1]].re >= 0.0
        );
        cases.assert_restores(n, u.with_columns_times(|j| s[[0, j]].re).times(&vh), 50.0);
        cases.assert_orthonormal(n, &u, 50.0);
        cases.assert_orthonormal(n, &vh.adjoint(), 50.0);
        cases.assert_oriented(n, &u);
    }
}

/// On a CPU's driver, `f64` takes the first of two cases, and `Complex<f32>` the second.
fn share_of<T: Entry, C: Copy>(all: &[C], on_a_cpu: [C; 2]) -> Vec<C> {
    match size_of::<T>() {
        _ if is_in_share(1) => all.iter().copied().chain(on_a_cpu).collect(),
        8 => vec![on_a_cpu[usize::from(T::IS_COMPLEX)]],
        _ => Vec::new(),
    }
}

const ALL: usize = usize::MAX;

for_fields!(qr_restores_every_kind_of_matrix => {
    let shapes = [[1, 1], [2, 2], [4, 3], [1, 7], [7, 1], [32, 32], [33, 33], [20, 70], [128, 128], [129, 150], [4097, 3]];
    share_of::<T, _>(&shapes, [[150, 131], [4500, 5]]).into_iter().for_each(|shape| check_qr::<T>(shape, ALL));
    share_of::<T, _>(&[[1100, 20], [3000, 9]], [[9, 5]; 2]).into_iter().for_each(|shape| check_qr::<T>(shape, 2));
});

for_fields!(eigh_restores_every_kind_of_matrix => {
    let sides = [1, 2, 3, 4, 5, 16, 17, 31, 32, 33, 64, 65, 130];
    share_of::<T, _>(&sides, [37, 7]).into_iter().for_each(|side| check_eigh::<T>(side, ALL));
    if is_in_share(1) {
        check_eigh::<T>(270, 1);
    }
});

for_fields!(svd_restores_every_kind_of_matrix => {
    let shapes = [[1, 1], [2, 2], [4, 4], [1, 5], [17, 17], [32, 32], [33, 33], [40, 70], [131, 131], [4200, 4]];
    share_of::<T, _>(&shapes, [[9, 6], [3, 5]]).into_iter().for_each(|shape| check_svd::<T>(shape, ALL));
    if is_in_share(1) && !T::IS_COMPLEX {
        check_svd::<T>([260, 260], 10);
    }
});

for_fields!(systems_of_any_condition_and_scale_are_solved => for side in share_of::<T, _>(&[1, 3, 33, 140], [10; 2]) {
    let mut kinds = general_kinds::<T>([side; 2]);
    let is_regular = |name: &str| !["zero", "ones", "repeated", "upper", "lower"].iter().any(|word| name.contains(word));
    for (name, a) in kinds.iter().filter(|(name, _)| name.contains("zero") && side > 1) {
        assert_error(a.cast::<T>().upload().inv(), ErrorKind::Singular, &["singular at column"]);
        assert!(a.cast::<T>().upload().det().unwrap().get([]).unwrap().is_zero(), "{name}");
    }
    kinds.retain(|(name, _)| is_regular(name) && !name.starts_with("rising rows"));
    let cases = Cases::<T>::new(kinds, ALL);
    let sides = |a: &GpuArray<T>| a.matmul(&Matrix::<T>::random([side, 2], 5).on(a.context()));
    for (n, [x, b]) in cases.results(|a| [a.solve(&sides(a)).unwrap(), sides(a)]).into_iter().enumerate() {
        let a = cases.matrices[n].cast::<C64>();
        cases.assert_small(n, a.times(&x).less(&b), a.norm() * x.norm(), 30.0);
    }
    let definite = [2.0, 0.1 / T::EPS].map(|condition| {
        ("definite", Wide::with_values::<T>([side; 2], [1, 1], graded(side, condition)))
    });
    let cases = Cases::<T>::new(definite.into(), ALL);
    for (n, [l]) in cases.results(|a| [a.cholesky().unwrap()]).into_iter().enumerate() {
        cases.assert_restores(n, l.times(&l.adjoint()), 30.0);
    }
});

for_fields!(least_squares_give_the_solution_of_least_norm => {
    let cases = [([5, 5], 5), ([3, 8], 3), ([12, 7], 4), ([50, 40], 40), ([45, 45], 20), ([40, 60], 33), ([6, 6], 0)];
    for (shape @ [rows, columns], rank) in share_of::<T, _>(&cases, [([9, 6], 3), ([3, 5], 2)]) {
        let value = |i: usize| if i < rank { 1.0 + i as f64 / rank as f64 } else { 0.0 };
        let a = Wide::with_values::<T>(shape, [1, 2], value).cast::<T>().upload();
        let inverse = Wide::with_values::<T>([columns, rows], [2, 1], |i| if i < rank { value(i).recip() } else { 0.0 });
        let b = Matrix::<T>::random([rows, 3], 3);
        assert_eq!(a.matrix_rank().unwrap().get([]).unwrap() as usize, rank);
        for (got, expected) in [(a.pinv(), inverse.clone()), (a.lstsq(&b.upload()), inverse.times(&b.cast()))] {
            let error = Matrix::all_of(&got.unwrap().insert_axis(0))[0].cast::<C64>().less(&expected).norm();
            assert!(error <= 30.0 * T::EPS * rows.max(columns) as f64 * expected.norm(), "{shape:?}: {error}");
        }
    }
});

#[test]
fn the_bits_of_qr_eigh_and_svd_are_frozen() {
    fn digests<T: Entry>(label: &str) -> Vec<(String, u64)> {
        let of = |results: Vec<GpuArray<T>>| {
            let elements = results.iter().flat_map(|result| result.to_vec().unwrap());
            digest(&elements.flat_map(T::parts).collect::<Vec<_>>())
        };
        let lines = [[7, 5], [150, 140], [4100, 6]].into_iter().flat_map(|shape @ [rows, columns]| {
            let a = Matrix::<T>::random(shape, 1).upload().insert_axis(0);
            let hermitian = Matrix::<T>::definite(columns, 2).upload().insert_axis(0);
            let ((q, r), (values, vectors), (u, s, vh)) =
                (a.qr().unwrap(), hermitian.eigh().unwrap(), a.svd().unwrap());
            [("qr", vec![q, r]), ("eigh", vec![as_row(values), vectors]), ("svd", vec![u, as_row(s), vh])]
                .map(|(name, results)| (format!("{name}_{rows}x{columns} {label}"), of(results)))
        });
        lines.collect()
    }
    if is_in_share(1) && has::<f64>() {
        let all =
            [digests::<f32>("f32"), digests::<f64>("f64"), digests::<C32>("c32"), digests::<C64>("c64")];
        assert_frozen(all.into_iter().flatten(), "all");
    }
}
