//! What every member runs, on threads and under MPI. Each result must have the bits of one `GpuVec`'s.

use std::path::Path;

use gpuvec::testing::{assert_same_bits, compare};
use gpuvec::{
    Context, Device, Element, Error, ErrorKind, GpuCsr, GpuVec, Result, Rng, ShardedCsr, ShardedVec, Team,
};

pub const TILE: usize = 16 << 10;

pub fn host() -> Context {
    Context::on(&Device::host()).unwrap()
}

/// The same draws, sharded and whole.
pub fn drawn<T: gpuvec::Float>(team: &Team, len: usize, seed: u64) -> (ShardedVec<T>, GpuVec<T>) {
    let (mut rng, mut alone) = (Rng::new(seed), Rng::new(seed));
    let (sharded, whole) = (ShardedVec::normal(team, len, &mut rng), alone.normal(&host(), len));
    assert_eq!(rng, alone);
    sharded.eval().unwrap();
    (sharded, whole)
}

#[track_caller]
pub fn assert_is_part<T: Element>(sharded: &ShardedVec<T>, whole: &GpuVec<T>) {
    assert_eq!(sharded.len(), whole.len());
    assert_same_bits(sharded.local(), &whole.to_vec().unwrap()[sharded.team().range(whole.len())]);
}

/// Computes each expression on both, and compares the bits.
macro_rules! assert_alike {
    ($pair:expr, |$x:ident| $($value:expr),* $(,)?) => {{
        let (sharded, whole) = &$pair;
        $(
            let got = { let $x = sharded; $value };
            let expected = { let $x = whole; $value };
            assert_eq!(format!("{got:?}"), format!("{expected:?}"), "{} of {sharded:?}", stringify!($value));
        )*
    }};
}
pub(crate) use assert_alike;

pub fn totals_and_moves(team: &Team, len: usize) -> Result<()> {
    let pair = drawn::<f32>(team, len, 1);
    assert_alike!(pair, |x| x.sum()?, x.dot(x * 2.0)?, x.argmax()?);
    let (x, whole) = &pair;
    assert_is_part(&x.cumsum()?, &whole.cumsum()?);
    for offset in [1, -1, TILE as isize + 5, -2 * TILE as isize] {
        assert_is_part(&(x.roll(offset)? - x), &(whole.roll(offset) - whole));
        assert_is_part(&x.shift(offset, 7.0)?, &whole.shift(offset, 7.0));
    }
    compare(&x.to_vec()?, &whole.to_vec()?, 0).map_err(Error::other)
}

/// Over a megabyte passes between two members, which takes a round to make room.
fn long_bodies(team: &Team) -> Result<()> {
    let len = 40 * TILE * team.size();
    let rolled = ShardedVec::<u32>::iota(team, len).roll(40 * TILE as isize)?.to_vec()?;
    assert!(rolled.iter().enumerate().all(|(i, &x)| x as usize == (i + len - 40 * TILE) % len));
    Ok(())
}

/// A band, duplicates, an empty row, and one that needs every member's elements.
pub fn sparse_product(team: &Team, shape @ [rows, columns]: [usize; 2]) -> Result<()> {
    let band = (1..rows).flat_map(|row| [0, 1, 900, 1].map(|step| (row, (row + step) % columns)));
    let long = (0..columns).rev().step_by(7).map(|column| (rows / 2, column));
    let places = band.chain(long.filter(|_| rows > 1));
    let triplets: Vec<_> =
        places.zip(1..).map(|((row, column), n)| (row, column, 1.0 / (n % 1000 + 1) as f32)).collect();
    let (x, whole) = drawn::<f32>(team, columns, 2);
    let expected = GpuCsr::from_triplets(whole.context(), shape, &triplets)?.matvec(&whole);
    assert_is_part(&ShardedCsr::from_triplets(team, shape, &triplets)?.matvec(&x)?, &expected);
    Ok(())
}

#[cfg(feature = "npy")]
pub fn file(team: &Team, len: usize, path: &Path) -> Result<()> {
    let (x, whole) = drawn::<f32>(team, len, 3);
    x.save_npy(path)?;
    let mut expected = Vec::new();
    whole.write_npy(&mut expected)?;
    assert!(std::fs::read(path).unwrap() == expected);
    assert_is_part(&ShardedVec::load_npy(team, path)?, &whole);
    Ok(())
}

#[track_caller]
pub fn assert_blames<R>(result: Result<R>, parts: &[&str]) {
    let error = result.err().expect("no error");
    assert_eq!(error.kind(), ErrorKind::Member, "{error}");
    parts.iter().for_each(|part| assert!(error.to_string().contains(part), "{part:?} is not in: {error}"));
}

/// The last of several members differs from the rest. The team goes on after each.
pub fn disagreements(team: &Team) -> Result<()> {
    let (is_last, last) = (team.rank() + 1 == team.size(), format!("member {}", team.size() - 1));
    let (x, longer) = (ShardedVec::full(team, 100, 1.0f32), ShardedVec::full(team, 101, 1.0f32));
    assert_blames(if is_last { &longer } else { &x }.sum(), &[&last, "sum of 100 ", "sum of 101 "]);
    assert_blames(if is_last { x.to_vec().map(drop) } else { x.sum().map(drop) }, &[&last, "to_vec", "sum"]);
    assert_blames(x.roll(isize::from(is_last)), &[&last, "roll by 0", "roll by 1"]);
    assert_blames(if is_last { x.cast::<i32>().sum().map(drop) } else { x.sum().map(drop) }, &["i32", "f32"]);
    let mistaken = x.dot(if is_last { &longer } else { &x });
    if is_last {
        assert_eq!(mistaken.unwrap_err().kind(), ErrorKind::InvalidInput);
    } else {
        assert_blames(mistaken, &[&last, "dot", "100 and 101"]);
    }
    let hundreds = &x * 100.0;
    for vector in if is_last { [&hundreds, &x] } else { [&x, &hundreds] } {
        assert_blames(vector.sum(), &["sum of 100 ", "made differently"]);
    }
    assert_eq!(x.sum()?, 100.0);
    Ok(())
}

#[cfg_attr(not(feature = "npy"), allow(unused_variables))]
pub fn everything(team: &Team, folder: &Path) -> Result<()> {
    // These values stay clear of what a device that is not reproducible computes differently.
    team.allow_different_bits();
    totals_and_moves(team, 3 * TILE + 100)?;
    long_bodies(team)?;
    sparse_product(team, [2 * TILE + 1, 3 * TILE])?;
    #[cfg(feature = "npy")]
    file(team, 2 * TILE + 9, &folder.join("x.npy"))?;
    if team.size() > 1 { disagreements(team) } else { Ok(()) }
}
