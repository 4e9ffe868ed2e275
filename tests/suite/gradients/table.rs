//! A row for each operation on floats.

use std::collections::BTreeSet;
use std::path::Path;

use gpuvec::{Edge, Element, GpuCsr, Norm, Overlap, Triangle, einsum, step};
use num_complex::Complex64;

use super::*;

/// What an operation gives, as real arrays.
trait Outcome {
    fn arrays(self) -> Result<Vec<Array>>;
}

macro_rules! outcomes {
    ($([$($generics:tt)*] $t:ty => |$x:pat_param| $arrays:expr;)*) => {$(
        impl<$($generics)*> Outcome for $t {
            fn arrays(self) -> Result<Vec<Array>> {
                let $x = self;
                $arrays
            }
        }
    )*};
}
outcomes! {
    [] Array => |x| Ok(vec![x]);
    [] GpuArray<Complex64> => |z| Ok(vec![z.re(), z.im() * 0.5]);
    [] Vector => |x| x.reshape([x.len()]).arrays();
    [] GpuVec<Complex64> => |z| z.reshape([z.len()]).arrays();
    [] GpuScalar<f64> => |x| Array::from(x).arrays();
    [] GpuScalar<Complex64> => |z| GpuArray::from(z).arrays();
    [O: Outcome] Result<O> => |outcome| outcome?.arrays();
    [O: Outcome] Option<O> => |outcome| outcome.unwrap().arrays();
    [O: Outcome] Vec<O> => |all| Ok(all.into_iter().map(O::arrays).collect::<Result<Vec<_>>>()?.concat());
    [O: Outcome, P: Outcome] (O, P) => |(first, second)| Ok([first.arrays()?, second.arrays()?].concat());
}

struct Row {
    text: &'static str,
    shapes: &'static [&'static [usize]],
    operation: fn(&[Array]) -> Result<Vec<Array>>,
}

/// A test for each group. Each argument is a view, which its group may turn into something else.
macro_rules! table {
    ($($group:ident($($x:ident $(as $form:ident)?: $shape:expr),*) $rows:tt)*) => {
        fn texts() -> String {
            [$(table!(@rows [$($x $(as $form)?: $shape),*] $rows).map(|row| row.text).join(" ")),*].join(" ")
        }

        $(#[test]
        fn $group() {
            check_rows(&table!(@rows [$($x $(as $form)?: $shape),*] $rows));
        })*
    };
    (@rows $arguments:tt { $($operation:expr;)* }) => { [$(table!(@row $arguments $operation)),*] };
    (@row [$($x:ident $(as $form:ident)?: $shape:expr),*] $operation:expr) => {
        Row {
            text: stringify!($operation),
            shapes: &[$(&$shape),*],
            #[allow(unused_variables)]
            operation: |arguments| {
                let [$($x),*] = arguments else { unreachable!() };
                $(let $x = &$x.flip(0); $(let $x = &$form($x);)?)*
                Outcome::arrays($operation)
            },
        }
    };
}

fn check_rows(rows: &[Row]) {
    for (case, Row { text, shapes, operation }) in rows.iter().enumerate() {
        let f = |x: Vec<Array>| operation(&x)?.iter().map(summary).reduce(|a, b| Ok(a? + b?)).unwrap();
        check_derivatives(&f, shapes, case + rows.len(), text);
    }
}

fn vector(x: &Array) -> Vector {
    x.flatten()
}

fn signed(x: &Array) -> Array {
    x * 2.0 - 1.0
}

fn complex(x: &Array) -> GpuArray<Complex64> {
    GpuArray::from_parts(&x.slice_axis(0, 0), signed(&x.slice_axis(0, 1)))
}

fn complex_vector(x: &Array) -> GpuVec<Complex64> {
    complex(x).flatten()
}

fn with_nans(x: &Array) -> Array {
    let is_nan = (GpuVec::<u32>::iota(x.context(), x.len()) % 5).equal(1).reshape(x.shape());
    is_nan.select(f64::NAN, x)
}

/// Well conditioned, and in need of pivoting.
fn regular(x: &Array) -> Array {
    signed(x) + Array::eye(x.context(), x.shape()[x.ndim() - 1]).roll(0, 1) * 3.0
}

/// The lower triangle of a positive definite matrix, with eigenvalues far apart.
fn definite(x: &Array) -> Array {
    signed(x).tril(0) + (Vector::iota(x.context(), x.shape()[x.ndim() - 1]) * 2.0 + 3.0).diag()
}

fn complex_definite(x: &Array) -> GpuArray<Complex64> {
    GpuArray::from_parts(&definite(&x.slice_axis(0, 0)), x.slice_axis(0, 1).tril(-1))
}

fn indices<T: Element>(like: &GpuArray<T>, indices: &[u32]) -> GpuVec<u32> {
    GpuVec::from_slice(like.context(), indices).unwrap()
}

fn positions(like: &Vector, own: &[u32]) -> GpuVec<u32> {
    GpuVec::from_slice(like.context(), own).unwrap()
}

fn changed<H: Clone, R>(x: &H, change: impl FnOnce(&mut H) -> R) -> H {
    let mut x = x.clone();
    change(&mut x);
    x
}

fn sparse(ctx: &Context) -> Result<GpuCsr<f64>> {
    GpuCsr::from_triplets(ctx, [4, 3], &[(0, 1, 2.0), (0, 2, -1.0), (2, 0, 0.5), (3, 1, 3.0), (3, 2, 1.5)])
}

table! {
    functions_of_one(a: [2, 3], s as signed: [5]) {
        -s; s.abs(); s.signum(); s.square(); a.sqrt(); a.recip(); s.cbrt(); s.powi(3); a.powi(-2); s.powi(0);
        (s * 3.0).floor(); (s * 3.0).ceil(); (s * 3.0).trunc(); (s * 3.0).round(); (s * 3.0).round_ties_even();
        (s * 3.0).fract(); s.to_degrees() * 0.01; s.to_radians(); s.conj(); s.re(); s.im(); s.modulus(); s.norm_sqr();
        s.exp(); s.exp2(); s.exp_m1(); a.ln(); s.ln_1p(); a.log2(); a.log10(); s.sin(); s.cos(); s.sin_cos(); s.tan();
        s.asin(); s.acos(); s.atan(); s.sinh(); s.cosh(); s.tanh(); s.asinh(); (a + 1.0).acosh(); s.atanh(); s.erf();
        s.erfc(); s.erf_inv(); a.gamma(); (-a).gamma(); (a * 20.0).ln_gamma(); (a - 2.0).ln_gamma(); a.digamma();
        (a - 3.0).digamma(); s.cast::<Complex64>(); (s * 9.0).cast::<i32>().cast::<f64>() * s;
    }
    functions_of_several(a: [2, 3], b: [3], s as signed: [2, 1]) {
        a + b; a - s; s * b; a / b; 2.0 / a; (s * 5.0) % b; (s * 5.0).rem_euclid(b); (s * 5.0).div_euclid(b);
        a.minimum(b); a.maximum(b); a.clamp(b * 0.5, s + 1.0); a.mul_add(b, s); (a - 0.5).copysign(s);
        with_nans(a).fmin(b); b.fmax(with_nans(a)); a.nextafter(b); s.hypot(b); a.powf(s); a.log(b); s.atan2(b - 0.5);
        a.logaddexp(s); s.xlogy(b); a.less(b).select(a * s, b); a * a.sum_on_device()?;
        s.sum_on_device()?.less(0.0).select_between(&a.square(), &(a * b));
        changed(a, |a| *a *= b); changed(a, |a| a.saxpy(s, b)); b.flatten().try_mul_add(2.0, b.flatten().rev());
        changed(&b.flatten(), |y| y.try_saxpy(2.0, b.flatten().sin()));
        changed(&(b.flatten(), b.flatten().sin()), |(x, y)| x.rot(y, b.flatten().cos(), 0.5));
    }
    complex_functions(z as complex: [2, 2, 2], w as complex: [2, 2], r: [2]) {
        z + w; z - w; -z; z * w; z / w; z.fdiv(w); z.mul_add(w, z); z.square(); z.sqrt(); z.exp(); z.ln(); z.powi(3);
        z.powi(-2); z.conj(); z.modulus(); z.norm_sqr(); z.arg(); z.scale(r); z.unscale(r);
        GpuArray::<Complex64>::from_polar(&z.re(), r); GpuArray::<Complex64>::from_parts(&z.im(), r);
        z.sum_axis(0); z.product_axis(1); z.mean_axis(0); z.norm_axis(1); z.cumsum_axis(1); z.cumprod_axis(0);
        z.dot_on_device(z * w); z.vecdot(w); z.matmul(&(z * w)); z.matvec(&w.flatten()); z.cov(1);
        z.flatten().convolve(&w.flatten(), Overlap::Full); z.flatten().correlate(&w.flatten(), Overlap::Same);
        z.linear_recurrence_axis(0, w); z.flatten().gather(&indices(z, &[3, 0, 3]));
    }
    views(a: [3, 4], b: [4], c: [2, 3, 2]) {
        a.reshape([2, 6]); a.t().try_reshape([6, 2]); c.flatten(); a.t(); c.permute([2, 0, 1]); c.move_axis(0, 2);
        a.insert_axis(1).squeeze(1); a.unstack(1); a.windows_axis(1, 3); b.broadcast_to([2, 3, 4]);
        a.insert_axis(1).try_broadcast_to([3, 2, 4]); a.flip(1); a.diagonal(); a.roll(1, -1); a.shift(0, 1, b);
        a.slice((1.., 1..3)); a.try_slice((2, step(1.., 2))); c.slice_axis(1, 1); a.slice((1..2, 2..3)).flip(1);
        a.slice((0..0, ..)); a.flip(1).slice((.., step(.., 3))).t().broadcast_to([2, 2, 3]);
        Array::concat(1, &[a, &a.square(), &b.reshape([4, 1]).slice_axis(0, 1..)]); Array::stack(1, &[b, b]);
        a.pad(&[(1, 0), (2, 5)], Edge::Constant(1.0)); a.pad(&[(4, 1), (0, 2)], Edge::Reflect);
        a.pad(&[(1, 1), (5, 0)], Edge::Wrap); a.tile([2, 2]); a.repeat_axis(1, 3); a.tril(1); a.triu(-1);
        a.diff_axis(1); a.fftshift(); a.ifftshift(); gpuvec::broadcast_arrays(&[a, b]); a.to_context(a.context());
        changed(a, |a| a.assign((1.., ..), b.square())); changed(a, |x| x.assign((1.., ..), a.slice((..2, ..))));
        changed(a, |a| a.try_assign((.., 1), b.sum_on_device().unwrap())); changed(a, |a| a.assign_axis(0, 2, b));
        changed(a, |a| a.update((.., step(.., 2)), |part| part.exp())); changed(a, |a| a.write(&[1.0; 12])) * a;
        changed(a, |a| a.set([1, 2], b.norm_on_device().unwrap()));
    }
    vector_views(v as vector: [6], w as vector: [3]) {
        v.slice(1..4); v.try_slice(step(1.., 2)); v.step_by(4); v.rev(); v.shift(-2, 1.0); v.roll(2); v.windows(3);
        Vector::concat(&[v, w, v]); v.tile(2); w.repeat(3); v.diff(); w.diag(); Array::meshgrid(&[v, w]);
        v.pad(&[(2, 8)], Edge::Reflect); changed(v, |v| v.assign(2..5, w)); changed(&v.slice(2..), Vector::shrink_to_fit);
        changed(v, |v| v.update(..3, |part| part * w)); changed(v, |v| v.set(1, w.sum_on_device().unwrap()));
        v.to_context(v.context());
    }
    reductions(a: [3, 4], s as signed: [2, 2, 3], n as with_nans: [3, 4]) {
        a.sum_axis(0); s.sum_axes([0, 2]); a.product_axis(1); s.product_axes([1, 2]); a.mean_axis(1); s.mean_axes([2, 0]);
        s.norm_axis(1); s.norm_axes([0, 1]); a.var_axis(0, 1); s.var_axes([1, 2], 0); a.std_axis(1, 1);
        s.std_axes([0, 2], 1); s.logsumexp_axis(2); s.logsumexp_axes([0, 1]); s.min_axis(1); s.min_axes([0, 2]);
        a.max_axis(0); s.max_axes([1, 2]); s.softmax_axis(2); a.flatten().softmax();
        n.nansum_axis(0); n.nansum_axes([0, 1]); n.nanmean_axis(1); n.nanmean_axes([1]); n.nanvar_axis(1, 1);
        n.nanvar_axes([0, 1], 0); n.nanstd_axis(1, 0); n.nanstd_axes([1, 0], 1); n.nanmin_axis(0); n.nanmin_axes([1]);
        n.nanmax_axis(1); n.nanmax_axes([0, 1]);
        s.sum_on_device(); a.product_on_device(); s.asum_on_device(); s.mean_on_device(); s.norm_on_device();
        s.var_on_device(1); s.std_on_device(0); s.logsumexp_on_device(); s.min_on_device(); s.max_on_device();
        a.dot_on_device(a.flip(1)); n.nansum_on_device(); n.nanmean_on_device(); n.nanvar_on_device(1);
        n.nanstd_on_device(1); n.nanmin_on_device(); n.nanmax_on_device();
    }
    scans_and_sorts(a as signed: [3, 4], v as vector: [7], n as with_nans: [3, 4]) {
        a.cumsum_axis(0); a.cumprod_axis(1); a.cummin_axis(1); a.cummax_axis(0); v.cumsum(); v.exclusive_cumsum();
        v.cumprod(); v.cummin(); v.cummax(); v.segment_sums(&positions(v, &[1, 3, 3, 6])); v.linear_recurrence(v.rev());
        v.linear_recurrence(0.5); a.linear_recurrence_axis(0, a.slice_axis(0, 1));
        a.sorted_axis(1); a.sorted_descending_axis(0); a.top_k_axis::<u32>(1, 2)?.0; a.quantile_axis(1, 0.3);
        a.median_axis(0); n.nanquantile_axis(1, 0.7); n.nanmedian_axis(0); v.sorted(); v.sorted_descending();
        v.top_k::<u32>(3)?.0; v.square().sorted_by_key(&v.rev()); v.sin().sorted_by_key_descending(&v.rev());
        v.unique(); v.unique_counts()?.0; v.unique_inverse::<u32>()?.0; a.unique_all::<u32>()?.0;
        a.interp(&(v.cumsum()? * 0.4 - 0.8), &v.square());
    }
    lookups_and_scatters(a: [3, 4], v as vector: [5], w as vector: [4]) {
        v.gather(&positions(v, &[4, 1, 1, 0])); a.take(1, &indices(a, &[3, 0, 3])); v.filter(&v.greater(0.4));
        a.take_along_axis(0, &indices(a, &[2, 0, 0, 1, 2, 2, 0, 1]).reshape([2, 4])); a.filter(&a.less(0.6));
        changed(v, |v| v.scatter(&positions(w, &[3, 0, 3, 1]), w).unwrap());
        changed(v, |v| v.scatter_add(&positions(w, &[3, 0, 3, 1]), w).unwrap());
        changed(v, |v| v.scatter_min(&positions(w, &[3, 0, 3, 1]), w).unwrap());
        changed(v, |v| v.scatter_max(&positions(w, &[3, 0, 3, 1]), w.sum_on_device().unwrap() * 0.25).unwrap());
        changed(a, |x| x.scatter_axis(0, &indices(a, &[2, 0, 2]), a.square()).unwrap());
        changed(a, |x| x.scatter_add_axis(1, &indices(a, &[2, 0, 2, 3]), w).unwrap());
        changed(a, |x| x.scatter_min_axis(0, &indices(a, &[1, 1]), a.slice_axis(0, 1..).flip(1)).unwrap());
        changed(a, |x| x.scatter_max_axis(1, &indices(a, &[2, 0, 2, 3]), w).unwrap());
        v.histogram_weighted(&v.rev(), 3, 0.2, 0.8);
    }
    products(a: [2, 3], b as signed: [3, 4], c: [2, 2, 3], v as vector: [3]) {
        a.matmul(b); c.try_matmul(b); a.t().matmul(c); a.matvec(v); v.vecmat(b); v.outer(&a.flatten()); c.vecdot(a);
        c.cross(v); c.tensordot(b, [2], [0]); a.kron(b); b.trace(); b.cov(1); einsum("bij,jk,ij->bk", &[c, b, a]);
        einsum("iij->j", &[c]); sparse(a.context())?.matvec(v); sparse(a.context())?.matmul(b);
        b.flatten().convolve(v, Overlap::Full); v.convolve(&b.flatten(), Overlap::Same);
        b.flatten().correlate(v, Overlap::Valid); b.convolve(a, Overlap::Same); b.correlate(a, Overlap::Full);
    }
    transforms(a: [3, 4], v as vector: [5], z as complex: [2, 2, 3], w as complex_vector: [2, 4]) {
        v.fft(); w.fft(); w.ifft(); v.rfft(); a.flatten().rfft(); v.ihfft(); w.irfft(6); w.irfft(7); w.hfft(6); w.hfft(7);
        z.fft_axis(0); a.ifft_axis(1); a.rfft_axis(0); a.ihfft_axis(1); z.irfft_axis(1, 4); z.hfft_axis(0, 3); z.fftn();
        z.ifftn(); a.rfftn(); z.irfftn(5); a.flatten().fft_convolve(v, Overlap::Same); w.fft_convolve(&w.rev(), Overlap::Full);
    }
    systems(m as regular: [2, 3, 3], p as definite: [3, 3], b: [3, 2], v as vector: [3]) {
        m.solve(b); p.solve(v); m.solve_masked(b)?.0; m.inv(); m.lu()?.solve(b); (m.lu()?.l(), m.lu()?.u());
        p.cholesky(); p.cholesky_masked()?.0; p.cholesky_solve(b); p.solve_triangular(b, Triangle::Lower);
        m.solve_triangular(b, Triangle::Lower)?.tanh(); p.t().solve_triangular(v, Triangle::Upper); m.det()? * 0.1; m.slogdet(); m.matrix_power(2)? * 0.1; m.matrix_power(-2);
    }
    spectra(p as definite: [2, 3, 3], tall as signed: [4, 3], b: [4, 2]) {
        p.qr(); tall.qr(); tall.t().qr(); p.eigvalsh(); p.eigh().map(|(values, vectors)| (values, vectors.square()));
        tall.svdvals(); tall.svd().map(|(u, s, vh)| (s, (u.square(), u.matmul(&vh)))); tall.t().svd()?.2.square();
        tall.lstsq(b); tall.t().lstsq(&b.slice_axis(0, 1..)); tall.pinv(); tall.t().pinv();
        [Norm::Frobenius, Norm::One, Norm::Two, Norm::Infinity, Norm::Nuclear].map(|norm| tall.matrix_norm(norm)).into_iter().collect::<Vec<_>>();
    }
    complex_linear_algebra(p as complex_definite: [2, 3, 3], tall as complex: [2, 3, 2]) {
        p.solve(tall); p.inv(); (p.lu()?.l(), p.lu()?.u()); p.cholesky(); p.cholesky_solve(tall); p.det()?.scale(0.01);
        p.t().solve_triangular(tall, Triangle::Upper); p.slogdet(); tall.qr(); tall.t().qr(); p.eigvalsh(); tall.svdvals();
        p.eigh()?.1.norm_sqr(); tall.svd().map(|(u, _, vh)| u.matmul(&vh)); tall.pinv(); tall.lstsq(&p.slice_axis(1, 1..));
    }
}

/// The names of the public operations in the library's source, but for those whose results hold no handle of floats.
fn operations() -> BTreeSet<String> {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let folders = ["api/vec", "api/array", "api/loops"].map(|folder| source.join(folder).read_dir().unwrap());
    let files = ["api/fourier.rs", "api/sparse.rs", "interop/complex.rs"].map(|file| source.join(file));
    let mut names = BTreeSet::new();
    for path in folders
        .into_iter()
        .flatten()
        .map(|entry| entry.unwrap().path())
        .chain(files)
        .filter(|path| !path.ends_with("pinned.rs"))
    {
        let text = std::fs::read_to_string(path).unwrap();
        for line in text.lines().map(str::trim).filter(|line| !line.starts_with(['/', '#'])) {
            // Either a method, or a row of a macro's table.
            let Some((head, rest)) = line.strip_prefix("pub fn ").unwrap_or(line).split_once(['(', '<'])
            else {
                continue;
            };
            let result = rest.rsplit_once(") -> ").map_or("", |(_, result)| result);
            let starts = |all: &[&str]| all.iter().any(|start| result.starts_with(start));
            let is_method = line.starts_with("pub fn ")
                && ["self", "&Self", "&[&"].iter().any(|operand| rest.contains(operand))
                && (rest.contains("&mut self")
                    || ["Self", "<T>", "Real>", "<R>"].iter().any(|own| result.contains(own)));
            if is_method || !head.contains("fn ") && starts(&["T ", "T,", "Real", "T::Real", "Complex", "R "])
            {
                names.extend(head.split(' ').filter(|name| !name.contains(['$', ':'])).map(String::from));
            }
        }
    }
    names
}

#[test]
fn every_operation_has_a_row() {
    let of_integers = ["pow", "rotate_left", "rotate_right"];
    let constants =
        ["full_like", "zeros_like", "ones_like", "bits", "uniform", "normal", "integers", "choice"];
    let others = ["uniform_array", "normal_array", "permutation", "set_position", "to_parts", "call"];
    let reads = ["get", "to_vec", "median", "nanmedian", "quantile", "quantiles", "nanquantile"];
    let exempt = [&of_integers[..], &constants, &others, &reads].concat();
    let (names, texts) = (operations(), texts().replace('\n', " "));
    assert!(names.len() > 200 && names.contains("nanstd_axes"), "{names:?}");
    let has_row = |name: &str| {
        [name.to_owned(), format!("{name}_on_device")].iter().any(|name| {
            texts.match_indices(name).any(|(at, _)| {
                texts[..at].ends_with(['.', ':', ' '])
                    && texts[at + name.len()..].starts_with(['(', ':', ')'])
            })
        })
    };
    let missing: Vec<_> =
        names.iter().filter(|name| !has_row(name) && !exempt.contains(&name.as_str())).collect();
    assert!(missing.is_empty(), "{missing:?}");
}
