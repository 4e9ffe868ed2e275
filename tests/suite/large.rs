//! Tests that need a GPU's memory. Run them with `--ignored large`.

use gpuvec::{ErrorKind, GpuArray, GpuVec, Rng, step};

use crate::support::*;

const PAST_U32: usize = (1 << 32) + 1;

#[test]
#[ignore = "needs 60 GB"]
fn more_elements_than_u32_can_count() {
    let ctx = fresh_context();
    let mut v = GpuVec::<u8>::zeros(&ctx, PAST_U32);
    v.set(1, 1).unwrap();
    v.set(PAST_U32 - 1, 1).unwrap();
    let ends = |v: &GpuVec<u8>| [0, 1, 2, PAST_U32 - 2, PAST_U32 - 1].map(|i| v.get(i).unwrap());

    assert_eq!(ends(&(&v + &v)), [0, 2, 0, 0, 2]);
    assert_eq!(ends(&(v.rev() + 1)), [2, 1, 1, 2, 1]);
    assert_eq!((v.sum().unwrap(), v.equal(0).count().unwrap()), (2, PAST_U32 - 2));
    assert_eq!(v.slice(2..).argmax().unwrap(), Some(PAST_U32 - 3));
    assert_eq!(ends(&v.cumsum().unwrap()), [0, 1, 1, 1, 2]);
    assert_eq!(v.cumsum().unwrap().equal(1).count().unwrap(), PAST_U32 - 2);
    assert_same_bits(&v.equal(1).nonzero::<u64>().unwrap(), &[1, 1 << 32]);
    assert_error(v.argsort::<u32>(), ErrorKind::IndexOutOfRange, &["4294967296"]);
    assert_eq!(ends(&v.sorted().unwrap()), [0, 0, 0, 1, 1]);
    assert_same_bits(&(&v >> 1).bincount(2).unwrap(), &[PAST_U32 as u64, 0]);
    assert_same_bits(&v.gather(&GpuVec::full(&ctx, 1, 1u64 << 32)).unwrap(), &[1]);

    let host = v.to_vec().unwrap();
    assert_eq!((host[1], host[PAST_U32 - 1], host.iter().filter(|&&x| x != 0).count()), (1, 1, 2));
    assert_eq!(ends(&GpuVec::from_slice(&ctx, &host).unwrap()), [0, 1, 0, 0, 1]);
    drop(v);

    let floats = GpuVec::<u64>::iota(&ctx, PAST_U32).rev().equal(0).cast::<f32>();
    floats.eval().unwrap();
    assert_eq!((&floats + &floats).cumsum().unwrap().slice(PAST_U32 - 2..).to_vec().unwrap(), [0.0, 2.0]);
}

#[test]
#[ignore = "needs 20 GB"]
fn an_array_of_more_elements_than_u32_can_count() {
    const ROWS: usize = (1 << 16) + 3;
    const COLUMNS: usize = (1 << 16) + 16;
    let ctx = fresh_context();
    let (down, across) = (wild::<u8>(ROWS, 1), wild::<u8>(COLUMNS, 2));
    let column = GpuArray::from_slice(&ctx, [ROWS, 1], &down).unwrap();
    let row = GpuVec::from_slice(&ctx, &across).unwrap();
    let mut a = &column * &row;
    a.eval().unwrap();

    // Each sum is a factor times the sum of the other factors, as `u8`s wrap.
    let scaled = |factors: &[u8], by: u8| factors.iter().map(|x| x.times(by)).collect::<Vec<_>>();
    let [down_sum, across_sum] = [&down, &across].map(|factors| tree_reduce(factors, u8::plus));
    assert_same_bits(&a.sum_axis(0).flatten(), &scaled(&across, down_sum));
    assert_same_bits(&a.sum_axis(1).flatten(), &scaled(&down, across_sum));
    assert_same_bits(&a.t().flip(1).sum_axis(1).flatten(), &scaled(&across, down_sum));
    assert_same_bits(&(&column * &row).sum_axis(1).flatten(), &scaled(&down, across_sum));
    assert_same_bits(&a.slice(ROWS - 1).flatten(), &scaled(&across, down[ROWS - 1]));
    assert_same_bits(&a.slice((.., COLUMNS - 1)).flatten(), &scaled(&down, across[COLUMNS - 1]));
    assert_same_bits(&a.roll(0, 2).slice(0).flatten(), &scaled(&across, down[ROWS - 2]));
    assert_same_bits(
        &a.diagonal().flatten(),
        &(0..ROWS).map(|i| down[i].times(across[i])).collect::<Vec<_>>(),
    );
    assert_same_bits(&a.cumsum_axis(0).unwrap().slice(ROWS - 1).flatten(), &scaled(&across, down_sum));

    let transposed = a.t().flatten().to_vec().unwrap();
    assert!(transposed.chunks(ROWS).zip(&across).all(|(lane, &factor)| lane == scaled(&down, factor)));
    drop(transposed);

    a += &column;
    a.assign(step(2.., 1 << 16), &row);
    for (i, lane) in a.to_vec().unwrap().chunks(COLUMNS).enumerate() {
        let expected = |&x: &u8| if i % (1 << 16) == 2 { x } else { down[i].times(x).plus(down[i]) };
        assert!(lane.iter().copied().eq(across.iter().map(expected)), "row {i}");
    }
}

#[test]
#[ignore = "needs 8 GB"]
fn three_levels_of_tiles() {
    let x = Rng::new(1).normal::<f32>(ctx(), TILE * TILE + 12_345);
    let xs = x.to_vec().unwrap();
    assert_same_value(x.sum().unwrap(), tree_reduce(&xs, f32::plus));
    assert!(x.cumsum().unwrap().to_vec().unwrap() == crate::scans::tree_scan(&xs, f32::plus));
}

#[test]
#[ignore = "needs 8 GB"]
fn a_long_sort() {
    let x = Rng::new(1).bits::<i32>(ctx(), (1 << 27) + 12_345) >> 8;
    let (xs, order) = (x.to_vec().unwrap(), x.argsort::<u32>().unwrap().to_vec().unwrap());
    let mut expected: Vec<_> = xs.iter().copied().zip(0u32..).collect();
    rayon::slice::ParallelSliceMut::par_sort_unstable(&mut expected[..]);
    assert!(expected.iter().map(|pair| pair.1).eq(order));
    assert!(expected.iter().map(|pair| pair.0).eq(x.sorted().unwrap().to_vec().unwrap()));
}

#[test]
#[ignore = "fills the device: run it alone"]
fn a_full_device_fails_and_recovers() {
    let (ctx, mut held) = (fresh_context(), Vec::new());
    let (pending, failure) = loop {
        let next = GpuVec::<u32>::iota(&ctx, 1 << 28) + held.len() as u32;
        match next.eval().and_then(|()| ctx.finish()) {
            Ok(()) => held.push(next),
            Err(failure) => break (next, failure),
        }
    };
    println!("after {} GiB: {failure}", held.len());
    assert_error(Err::<(), _>(failure), ErrorKind::OutOfMemory, &["bytes", "in use"]);
    assert!(held.len() as u64 >= (ctx.device().memory() >> 30) * 9 / 10);
    for (k, v) in held.iter().enumerate() {
        assert_eq!(v.get((1 << 28) - 1).unwrap(), (1 << 28) - 1 + k as u32);
    }

    let k = held.len() as u32;
    held.truncate(1);
    assert_eq!((pending - &held[0]).equal(k).count().unwrap(), 1 << 28);
    assert_eq!(GpuVec::full(&ctx, 3 << 28, 1u32).cumsum().unwrap().max().unwrap(), Some(3 << 28));
}

#[test]
#[cfg(feature = "complex")]
#[ignore = "needs 20 GB"]
fn a_transform_of_four_stages() {
    let (len, place) = (9u64 << 27, 987_654_321);
    let spectrum =
        GpuVec::<u64>::iota(&fresh_context(), len as usize).equal(place).cast::<f32>().fft().unwrap();
    for (k, got) in (0..).step_by(10_007).zip(spectrum.step_by(10_007).to_vec().unwrap()) {
        let angle = -std::f64::consts::TAU * (k * place % len) as f64 / len as f64;
        assert!((got - num_complex::Complex::cis(angle as f32)).norm() < 2e-6, "{got} at {k}");
    }
}

#[test]
#[ignore = "needs 4 GB"]
fn a_scan_keeps_its_order_on_both_sides_of_a_tile_of_tiles() {
    let xs = tame::<f32>(100_003, 1).repeat(2685);
    let expected = crate::scans::tree_scan(&xs, f32::plus);
    for len in [TILE * TILE, TILE * TILE + 1] {
        assert_same_bits(&upload(&xs[..len]).cumsum().unwrap(), &expected[..len]);
    }
}
