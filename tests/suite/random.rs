//! Random vectors have their documented values and distributions.

use gpuvec::{Context, Device, Float, GpuVec, Rng};

use crate::support::*;

/// Philox4x32-10, as the paper gives it.
fn philox(block: u64, stream: u32, seed: u64) -> [u32; 4] {
    let halves = |wide: u64| (wide as u32, (wide >> 32) as u32);
    let (mut counter, mut key) = ([halves(block).0, halves(block).1, stream, 0], halves(seed));
    for _ in 0..10 {
        let (low0, high0) = halves(u64::from(counter[0]) * 0xD2511F53);
        let (low2, high2) = halves(u64::from(counter[2]) * 0xCD9E8D57);
        counter = [high2 ^ counter[1] ^ key.0, low2, high0 ^ counter[3] ^ key.1, low0];
        key = (key.0.wrapping_add(0x9E3779B9), key.1.wrapping_add(0xBB67AE85));
    }
    counter
}

fn word32(position: u64, stream: u32, seed: u64) -> u32 {
    philox(position / 4, stream, seed)[position as usize % 4]
}

fn word64(position: u64, stream: u32, seed: u64) -> u64 {
    let (words, first) = (philox(position / 2, stream, seed), position as usize % 2 * 2);
    u64::from(words[first + 1]) << 32 | u64::from(words[first])
}

const SEED: u64 = 0x299f_31d0_a409_3822;

fn at(position: u64) -> Rng {
    let mut rng = Rng::new(SEED);
    rng.set_position(position);
    rng
}

#[test]
fn the_stream_starts_with_the_published_block() {
    assert_same_bits(&Rng::new(0).bits::<u32>(ctx(), 4), &[0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]);
}

#[test]
fn every_position_has_its_documented_value() {
    for start in [0, 1, 2, 3, (1 << 34) - 2, u64::MAX - 500] {
        let positions = || (0..1030).map(|i| start.wrapping_add(i));
        let narrow: Vec<_> = positions().map(|position| word32(position, 0, SEED)).collect();
        let wide: Vec<_> = positions().map(|position| word64(position, 1, SEED)).collect();
        assert_same_bits(&at(start).bits(ctx(), 1030), &narrow);
        assert_same_bits(&at(start).bits(ctx(), 1030), &wide);
        assert_same_bits(
            &at(start).bits(ctx(), 1030),
            &narrow.iter().map(|&word| word as i8).collect::<Vec<_>>(),
        );
        let singles: Vec<_> = narrow.iter().map(|word| (word >> 8) as f32 / (1 << 24) as f32).collect();
        let doubles: Vec<_> = wide.iter().map(|word| (word >> 11) as f64 / (1u64 << 53) as f64).collect();
        assert_same_bits(&at(start).uniform(ctx(), 1030), &singles);
        if has::<f64>() {
            assert_same_bits(&at(start).uniform(ctx(), 1030), &doubles);
        }
    }
}

#[test]
fn positions_have_64_bits() {
    let stream = Rng::new(SEED).bits::<u32>(ctx(), 1 << 40);
    assert_eq!(stream.get(1 << 32).unwrap(), word32(1 << 32, 0, SEED));
    assert_ne!(stream.get(1 << 32).unwrap(), stream.get(0).unwrap());
    assert_ne!(stream.get(1 << 34).unwrap(), stream.get(0).unwrap());
}

#[test]
fn draws_continue_one_stream_and_views_pick_from_it() {
    let whole = at(0).normal::<f32>(ctx(), 3000).to_vec().unwrap();
    let mut rng = at(0);
    assert_same_bits(&rng.normal(ctx(), 1001), &whole[..1001]);
    assert_same_bits(&rng.normal(ctx(), 1999), &whole[1001..]);
    assert_eq!(rng.position(), 3000);
    let picked: Vec<_> = whole.iter().rev().step_by(3).copied().collect();
    assert_same_bits(&at(0).normal::<f32>(ctx(), 3000).rev().step_by(3), &picked);
    let unaligned = upload(&[0.0f32; 3001]).slice(1..);
    assert_same_bits(&(at(0).normal::<f32>(ctx(), 3000) + unaligned), &whole);
}

/// The Box-Muller transform of two words of `width` bits, with the standard library's functions.
fn box_muller(first: u64, second: u64, width: i32, is_odd: bool) -> f64 {
    let radius = (-2.0 * ((first | 1) as f64 / 2f64.powi(width)).ln()).sqrt();
    let angle = (second as f64 / 2f64.powi(width) - 0.125) * std::f64::consts::TAU;
    radius * if is_odd { angle.sin() } else { angle.cos() }
}

#[test]
fn normals_are_the_box_muller_transform() {
    let singles = at(0).normal::<f32>(ctx(), 4000).to_vec().unwrap();
    let doubles = has::<f64>().then(|| at(0).normal::<f64>(ctx(), 4000).to_vec().unwrap());
    for i in 0..4000 {
        let (narrow, wide) =
            (|position| u64::from(word32(position, 2, SEED)), |position| word64(position, 3, SEED));
        approx::assert_abs_diff_eq!(
            f64::from(singles[i as usize]),
            box_muller(narrow(i & !1), narrow(i | 1), 32, i % 2 == 1),
            epsilon = 3e-6
        );
        let Some(doubles) = &doubles else { continue };
        approx::assert_abs_diff_eq!(
            doubles[i as usize],
            box_muller(wide(i & !1), wide(i | 1), 64, i % 2 == 1),
            epsilon = 1e-14
        );
    }
}

for_types!(normals_have_the_hosts_bits: f32 f64 => {
    let on_host = at(0).normal::<T>(&Context::on(&Device::host()).unwrap(), 200_000);
    assert_same_bits(&at(0).normal::<T>(ctx(), 200_000), &on_host.to_vec().unwrap());
});

// SAFETY: this is C99's signature.
unsafe extern "C" {
    safe fn erfc(x: f64) -> f64;
}

/// Checks the first four moments to five standard errors, and Kolmogorov's statistic at 0.1%.
fn check_distribution<T: Float>(samples: GpuVec<T>, moment: fn(i32) -> f64, cdf: fn(f64) -> f64) {
    let mut xs: Vec<_> = samples.to_vec().unwrap().iter().map(|x| x.to_f64().unwrap()).collect();
    let count = xs.len() as f64;
    for k in 1..=4 {
        let (found, spread) =
            (xs.iter().map(|x| x.powi(k)).sum::<f64>() / count, moment(2 * k) - moment(k).powi(2));
        assert!((found - moment(k)).abs() < 5.0 * (spread / count).sqrt(), "moment {k} is {found}");
    }
    let neighbours = xs.windows(2).map(|pair| (pair[0] - moment(1)) * (pair[1] - moment(1))).sum::<f64>();
    assert!(neighbours.abs() / count.sqrt() < 5.0 * (moment(2) - moment(1).powi(2)));
    xs.sort_by(f64::total_cmp);
    let distance = xs.iter().enumerate().map(|(i, &x)| (cdf(x) - i as f64 / count).abs()).fold(0.0, f64::max);
    assert!(distance * count.sqrt() < 1.95, "the distance is {distance}");
}

for_types!(distributions: f32 f64 => {
    check_distribution(at(0).uniform::<T>(ctx(), 400_000), |k| 1.0 / f64::from(k + 1), |x| x);
    let moment = |k| if k % 2 == 1 { 0.0 } else { (1..k).step_by(2).product::<i32>().into() };
    check_distribution(at(0).normal::<T>(ctx(), 400_000), moment, |x| erfc(-x / 2f64.sqrt()) / 2.0);
});

#[test]
fn samples_need_no_buffer() {
    let ctx = fresh_context();
    let x = Rng::new(1).normal::<f32>(&ctx, 1 << 20);
    approx::assert_abs_diff_eq!(x.var(0).unwrap(), 1.0, epsilon = 0.01);
    approx::assert_abs_diff_eq!(x.var(1).unwrap(), 1.0, epsilon = 0.01);
    assert!(ctx.stats().bytes_peak < 4096);
}
