//! Members that differ get an error, and never a blend of their values.

use std::sync::Barrier;

use gpuvec::seams::with_limits;
use gpuvec::{Context, ErrorKind, GpuScalar, GpuVec, Result, Rng, ShardedCsr, ShardedVec, Team};

use super::on_hosts;
use super::program::{assert_blames, host};
use crate::support::*;

const LEN: usize = 2 * TILE;

type Vector = ShardedVec<f32>;

fn ones(team: &Team) -> Vector {
    ShardedVec::full(team, LEN, 1.0)
}

/// Elements that differ between the two values of `n` only at a place that member 0 holds.
fn data(n: u32) -> Vec<f32> {
    (0..LEN).map(|i| if i == 5 { n as f32 } else { 1.0 }).collect()
}

#[test]
fn every_way_to_make_a_vector_is_compared() {
    // Each gives another vector for 1 than for 0.
    let ways: &[fn(&Team, u32) -> Result<Vector>] = &[
        |team, n| Ok(ShardedVec::full(team, LEN, n as f32)),
        |team, n| Ok(ShardedVec::full(team, LEN, [0.0, -0.0][n as usize])),
        |team, n| ShardedVec::from_slice(team, &data(n)),
        |team, n| Ok(ShardedVec::uniform(team, LEN, &mut Rng::new(n.into()))),
        |team, n| {
            let mut rng = Rng::new(1);
            rng.set_position(n.into());
            Ok(ShardedVec::normal(team, LEN, &mut rng))
        },
        |team, n| Ok([ShardedVec::uniform, ShardedVec::normal][n as usize](team, LEN, &mut Rng::new(1))),
        |team, n| Ok([ShardedVec::iota, ShardedVec::zeros][n as usize](team, LEN)),
        |team, n| {
            Ok(if n == 0 { ShardedVec::<u8>::iota(team, LEN).cast() } else { ShardedVec::iota(team, LEN) })
        },
        |team, n| Ok(ones(team) + n as f32),
        |team, n| Ok(n as f32 - ones(team)),
        |team, n| Ok(if n == 0 { 3.0 - ones(team) } else { ones(team) - 3.0 }),
        |team, n| Ok(if n == 0 { ones(team) + 3.0 } else { ones(team) * 3.0 }),
        |team, n| Ok(if n == 0 { -ones(team) } else { ones(team) }),
        |team, n| Ok([Vector::sin, Vector::cos][n as usize](&ones(team))),
        |team, n| Ok(ones(team).clamp(-1.0, n as f32)),
        |team, n| Ok(ones(team).maximum(ones(team) * n as f32 * 2.0)),
        |team, n| Ok((ones(team) * 2.0).powi(n as i32)),
        |team, n| Ok(ShardedVec::full(team, LEN, 2u32).pow(n).cast()),
        |team, n| Ok(if n == 0 { ones(team).cast::<u8>() << 1 } else { ones(team).cast::<u8>() >> 1 }.cast()),
        |team, n| Ok(ones(team).less(0.0).select(1.0, n as f32)),
        |team, n| Ok(ones(team).less(2.0 * n as f32).select(1.0, 0.0)),
        |team, n| {
            let mut x = ones(team);
            x *= n as f32;
            Ok(x)
        },
        |team, n| {
            let mut x = ones(team);
            x.saxpy(n as f32, ones(team));
            Ok(x)
        },
        |team, n| Ok([ones(team).cumsum()?, ones(team).cumprod()?][n as usize].clone()),
        |team, n| Ok([ones(team).shift(1, 0.0)?, ones(team).roll(1)?][n as usize].clone()),
        |team, n| {
            let product =
                |value| ShardedCsr::from_triplets(team, [LEN; 2], &[(0, 0, value)])?.matvec(&ones(team));
            Ok([product(1.0)?, product(2.0)?][n as usize].clone())
        },
    ];
    on_hosts(2, |team| {
        for (number, way) in ways.iter().enumerate() {
            assert!(way(team, team.rank() as u32)?.sum().is_err(), "way {number}");
            way(team, 1)?.sum()?;
        }
        Ok(())
    });
}

#[test]
fn every_collective_call_compares_its_vectors() {
    on_hosts(3, |team| {
        let own = f32::from(team.rank() == 2);
        let (x, same) = (ShardedVec::full(team, LEN, own), ones(team));
        let a = ShardedCsr::from_triplets(team, [LEN; 2], &[(0, 0, 1.0)])?;
        #[cfg(feature = "npy")]
        let folder = tempfile::tempdir().unwrap();
        for result in [
            x.var(0).map(drop),
            x.dot(&same).map(drop),
            same.dot(&x).map(drop),
            same.dot(own).map(drop),
            x.cumsum().map(drop),
            x.roll(1).map(drop),
            same.shift(1, own).map(drop),
            x.to_vec().map(drop),
            a.matvec(&x).map(drop),
            #[cfg(feature = "npy")]
            x.save_npy(folder.path().join("x.npy")),
        ] {
            assert_blames(result, &["members 0 and 2", "made differently", "from_local"]);
        }
        Ok(())
    });
}

#[test]
fn what_may_rightly_differ_is_not_compared() {
    on_hosts(2, |team| {
        let (ctx, rank) = (team.context(), team.rank());
        let own = ShardedVec::from_local(team, LEN, GpuVec::full(ctx, TILE, rank as f32 + 1.0))?;
        assert_eq!(own.sum()?, 3.0 * TILE as f32);
        assert_eq!((ones(team) * GpuScalar::new(ctx, rank as f32)).sum()?, TILE as f32);
        let a = ShardedCsr::from_triplets(team, [LEN; 2], &[(rank * TILE, 0, rank as f32 + 1.0)])?;
        assert_eq!(a.matvec(&ones(team))?.sum()?, 3.0);

        // Nor is when a vector is made or evaluated, or whether in place.
        let mut x = ones(team);
        if rank == 0 {
            drop(ones(team).sqrt());
            x += 2.0;
            x.eval()?;
        } else {
            x = &x + 2.0;
        }
        assert_eq!(x.sum()?, 3.0 * LEN as f32);

        let nan = [f32::NAN, f32::from_bits(0xffc0_0001)][rank];
        assert_eq!((ones(team) * nan).is_nan().count()?, LEN);
        let mut with_nan = data(1);
        with_nan[TILE + 1] = nan;
        assert_eq!(ShardedVec::from_slice(team, &with_nan)?.is_nan().count()?, 1);
        #[cfg(feature = "complex")]
        {
            let imaginary_sum =
                |im| ShardedVec::full(team, LEN, num_complex::Complex32::new(nan, im)).im().sum();
            assert_eq!(imaginary_sum(1.0)?, LEN as f32);
            assert_blames(imaginary_sum(rank as f32), &["made differently"]);
        }
        Ok(())
    });
}

#[test]
#[cfg(feature = "npy")]
fn members_may_load_copies_of_a_file_but_not_mix_two_loads_up() {
    let folder = tempfile::tempdir().unwrap();
    let paths = ["a.npy", "b.npy"].map(|name| folder.path().join(name));
    paths.iter().for_each(|path| GpuVec::full(&host(), LEN, 2.0f32).save_npy(path).unwrap());
    on_hosts(2, |team| {
        assert_eq!(Vector::load_npy(team, &paths[team.rank()])?.sum()?, 2.0 * LEN as f32);
        let both = [Vector::load_npy(team, &paths[0])?, Vector::load_npy(team, &paths[1])?];
        assert_blames(both[team.rank()].sum(), &["made differently"]);
        Ok(())
    });
}

#[test]
fn two_threads_of_each_member_get_an_error_or_the_right_total() {
    for _ in 0..50 {
        on_hosts(2, |team| {
            let start = Barrier::new(2);
            let sum = |value: f32| {
                let x = ShardedVec::full(team, LEN, value);
                start.wait();
                if let Ok(total) = x.sum() {
                    assert_eq!(total, value * LEN as f32);
                }
            };
            std::thread::scope(|scope| {
                scope.spawn(|| sum(1.0));
                sum(100.0);
            });
            ones(team).sum().map(|total| assert_eq!(total, LEN as f32))
        });
    }
}

#[test]
fn a_call_that_overlaps_another_of_its_member_fails_for_all() {
    // The second call may also come just after the first, which is no mistake.
    let is_refused = || {
        let is_waiting = Barrier::new(2);
        let each = on_hosts(2, |team| {
            let x = ShardedVec::from_local(team, LEN, GpuVec::full(team.context(), TILE, 1.0f32))?;
            if team.rank() == 1 {
                is_waiting.wait();
                return Ok([x.sum(), x.sum()]);
            }
            Ok(std::thread::scope(|scope| {
                let first = scope.spawn(|| x.sum());
                while team.bytes_sent() == 0 {
                    std::thread::yield_now();
                }
                is_waiting.wait();
                let second = x.sum();
                [first.join().unwrap(), second]
            }))
        });
        assert!(each.iter().all(|[first, _]| first.as_ref().is_ok_and(|&total| total == LEN as f32)));
        if each.iter().all(|[_, second]| second.is_ok()) {
            return false;
        }
        assert_error(each[0][1].clone(), ErrorKind::InvalidInput, &["two threads of member 0"]);
        assert_blames(each[1][1].clone(), &["two threads of member 0"]);
        true
    };
    assert!((0..1000).any(|_| is_refused()));
}

#[test]
fn a_device_with_other_bits_joins_others_only_if_all_allow_it() {
    if on_host() {
        return;
    }
    let inexact = with_limits(&device(), "inexact");
    let [odd, twin, updated] = [&inexact, &inexact, &with_limits(&inexact, "updated")]
        .map(|device| builder().device(device).build().unwrap());
    let total = |contexts: &[Context], willing: usize| {
        let work = |team: &Team| {
            (team.rank() < willing).then(|| team.allow_different_bits());
            Ok(ShardedVec::full(team, 3 * TILE, 1u32).sum())
        };
        Team::run(contexts, work).unwrap()
    };
    for (contexts, name) in
        [([host(), odd.clone()], "member 1 is on"), ([odd.clone(), updated], "member 0 is on")]
    {
        for willing in 0..2 {
            let parts = [name, inexact.name(), "allow_different_bits", &format!("member {willing} has not")];
            total(&contexts, willing)
                .into_iter()
                .for_each(|sum| assert_error(sum, ErrorKind::Unsupported, &parts));
        }
        total(&contexts, 2).into_iter().for_each(|sum| assert_eq!(sum.unwrap(), 3 * TILE as u32));
    }
    total(&[odd, twin], 0).into_iter().for_each(|sum| assert_eq!(sum.unwrap(), 3 * TILE as u32));
}
