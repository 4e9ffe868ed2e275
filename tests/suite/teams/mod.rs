//! Teams of threads.

mod agreement;
pub mod program;

use gpuvec::{Context, Error, ErrorKind, GpuScalar, GpuVec, Result, Rng, ShardedCsr, ShardedVec, Team};

use self::program::{assert_alike, assert_blames, assert_is_part, drawn, host};
use crate::support::*;

/// Members on the host, for checks of the team's own logic.
fn on_hosts<R: Send>(size: usize, work: impl Fn(&Team) -> Result<R> + Sync) -> Vec<R> {
    Team::run(&(0..size).map(|_| host()).collect::<Vec<_>>(), work).unwrap()
}

#[test]
fn one_to_five_members_on_a_mix_of_devices() {
    for size in 1..=5 {
        let contexts: Vec<_> =
            (0..size).map(|rank| if (rank + size) % 2 == 1 { ctx().clone() } else { host() }).collect();
        let folder = tempfile::tempdir().unwrap();
        Team::run(&contexts, |team| program::everything(team, folder.path())).unwrap();
    }
}

#[test]
fn short_vectors_leave_members_empty() {
    for len in [0, 1, 5, TILE, TILE + 1] {
        on_hosts(4, |team| program::totals_and_moves(team, len));
    }
    for shape in [[0, 5], [1, 3 * TILE], [5, 1], [3 * TILE, 40]] {
        on_hosts(4, |team| program::sparse_product(team, shape));
    }
}

#[test]
fn ranges_are_whole_tiles_end_to_end() {
    for (size, len) in [(1, 7), (3, 0), (3, 10 * TILE + 1), (5, 2 * TILE), (4, usize::MAX)] {
        let ranges = on_hosts(size, |team| Ok(team.range(len)));
        assert_eq!((ranges[0].start, ranges[size - 1].end), (0, len));
        for pair in ranges.windows(2) {
            assert!(
                pair[0].end == pair[1].start && (pair[0].end % TILE == 0 || pair[0].end == len),
                "{ranges:?}"
            );
            assert!(pair[0].len().abs_diff(pair[1].len()) < 2 * TILE, "{ranges:?}");
        }
    }
}

#[test]
fn every_reduction_and_scan() {
    for (len, scale) in [(0, 1.0), (3, 1.0), (5 * TILE + 3, 1.0), (2 * TILE + 1, 1e37), (2 * TILE + 1, 1e-37)]
    {
        on_hosts(3, |team| {
            let (x, whole) = drawn::<f32>(team, len, 4);
            let pair = ((x + 2.0) * scale, (whole + 2.0) * scale);
            assert_alike!(pair, |x| x.mean()?, x.norm()?, x.var(1)?, x.std(0)?, x.asum()?, x.product()?);
            assert_alike!(pair, |x| x.min()?, x.max()?, x.argmin()?, x.iamax()?, x.cast::<f64>().argmax()?);
            assert_alike!(
                pair,
                |x| x.cast::<i8>().iamax()?,
                x.cast::<i16>().product()?,
                x.cast::<u8>().argmin()?
            );
            assert_alike!(
                pair,
                |x| x.less(2.0).count()?,
                x.less(-1.0).any()?,
                x.less(5.0).all()?,
                x.sqrt().argmax()?
            );
            #[cfg(feature = "half")]
            assert_alike!(pair, |x| x.cast::<half::f16>().mean()?, x.cast::<half::bf16>().cumsum()?.sum()?);
            #[cfg(feature = "complex")]
            assert_alike!(
                pair,
                |x| x.cast::<num_complex::Complex32>().sqrt().conj().mean()?,
                x.cast::<num_complex::Complex64>().norm()?
            );
            assert_is_part(&(&pair.0 * 1e-3 + 0.998).cumprod()?, &(&pair.1 * 1e-3 + 0.998).cumprod()?);
            Ok(())
        });
    }
}

#[test]
fn a_scan_of_many_tiles() {
    on_hosts(3, |team| {
        let (x, whole) = drawn::<f32>(team, 1030 * TILE + 1, 5);
        assert_is_part(&x.cumsum()?, &whole.cumsum()?);
        Ok(())
    });
}

#[test]
fn a_dot_reaches_the_third_level_and_sends_little() {
    // A tile of totals then ends inside the second member's part, and another inside the fifth's.
    let len = if on_host() { (2 * TILE + 5) * TILE + 7 } else { TILE };
    let expected = GpuVec::<f32>::iota(&host(), len).dot(0.1).unwrap();
    for (sum, sent) in
        on_hosts(5, |team| Ok((ShardedVec::<f32>::iota(team, len).dot(0.1)?, team.bytes_sent())))
    {
        assert_same_value(sum, expected);
        assert!((1..=4 * TILE as u64 + 1024).contains(&sent), "{sent}");
    }
}

#[test]
fn only_what_crosses_is_sent() {
    let len = 4 * TILE;
    let triplets: Vec<_> = (0..len).flat_map(|row| [(row, row, 2.0), (row, (row + 10) % len, 1.0)]).collect();
    on_hosts(2, |team| {
        let (a, mut x) =
            (ShardedCsr::from_triplets(team, [len; 2], &triplets)?, ShardedVec::<f64>::iota(team, len));
        let mut before = team.bytes_sent();
        let mut sent = || team.bytes_sent() - std::mem::replace(&mut before, team.bytes_sent());
        x += (2.0 * &x).sin().maximum(&x);
        x.eval()?;
        // Each of a call's two rounds starts with 32 bytes.
        assert_eq!(sent(), 0);
        assert_eq!(x.roll(-3).map(|_| sent())?, 64 + 3 * 8);
        assert_eq!(a.matvec(&x).map(|_| sent())?, 64 + 10 * 8);
        Ok(())
    });
}

#[test]
fn element_wise_calls_are_those_of_the_part() {
    on_hosts(2, |team| {
        let len = TILE + 50;
        let (x, whole) = (ShardedVec::<i32>::iota(team, len), GpuVec::<i32>::iota(team.context(), len));
        let three = GpuScalar::new(team.context(), 3);
        macro_rules! formula {
            ($x:ident) => {{
                let mut y = (7 - &$x) * &$x % 1000 + &three;
                y ^= !&$x << 2;
                y.saxpy(&three, -&$x);
                y.less(&$x).select($x.clamp(5, &y), y.count_ones().cast::<i32>())
            }};
        }
        let before = team.context().stats().launches;
        assert_is_part(&formula!(x), &formula!(whole));
        assert!(team.context().stats().launches - before <= 6);
        let (mut rng, mut alone) = (Rng::new(1), Rng::new(1));
        for _ in 0..2 {
            assert_is_part(
                &ShardedVec::<f64>::uniform(team, len, &mut rng),
                &alone.uniform(team.context(), len),
            );
        }
        assert_is_part(&ShardedVec::from_local(team, len, x.local() + 1)?, &(&whole + 1));

        assert!(panic_message(|| &x + ShardedVec::zeros(team, len + 1)).contains("lengths 16434 and 16435"));
        assert_error(ShardedVec::from_local(team, len, &whole), ErrorKind::InvalidInput, &["part has 16434"]);
        Ok(())
    });
}

#[test]
fn an_update_joins_the_next_reduction_as_it_does_on_one_device() {
    on_hosts(2, |team| {
        let [mut x, mut r, p] = [1, 2, 3].map(|seed| drawn::<f32>(team, 2 * TILE, seed).0);
        let mut iteration = || {
            let before = team.context().stats().launches;
            let ap = &p * 2.0 - p.shift(1, 0.0)? - p.roll(-3)?;
            let alpha = p.dot(&ap)?.recip();
            x.saxpy(alpha, &p);
            r = &r - ap * alpha;
            r.dot(&r).map(|_| team.context().stats().launches - before)
        };
        assert_eq!([iteration()?, iteration()?], [2, 2]);
        Ok(())
    });
}

/// Checks what the others are told after member 1 has ended, and gives what `run` does.
fn after_member_1(ends: impl Fn() -> Result<()> + Sync, told: &str) -> Result<Vec<()>> {
    let (sender, outcomes) = std::sync::mpsc::channel();
    let result = Team::run(&[host(), host(), host()], |team| {
        if team.rank() == 1 {
            return ends();
        }
        let x = ShardedVec::full(team, 3 * TILE, 1.0f32);
        sender.send(x.cumsum().map(drop)).unwrap();
        x.sum().map(drop)
    });
    (0..2).for_each(|_| assert_blames(outcomes.try_recv().unwrap(), &["member 1", told]));
    result
}

#[test]
fn a_member_that_fails_panics_or_leaves_is_named() {
    let failed = after_member_1(|| Err(Error::other("no input")), "no input");
    assert_error(failed, ErrorKind::Other, &["member 1 failed: no input"]);
    assert_error(
        after_member_1(|| panic!("oh no"), "oh no"),
        ErrorKind::Other,
        &["member 1 panicked: oh no"],
    );
    assert_error(after_member_1(|| Ok(()), "finished"), ErrorKind::Member, &["member 1 has finished"]);
    assert_error(Team::run(&[], |_| Ok(())), ErrorKind::InvalidInput, &["none"]);
}

#[test]
fn a_failure_at_any_step_of_one_member_reaches_all_and_loses_nothing() {
    type Call = fn(&ShardedVec<f32>) -> Result<Vec<f32>>;
    let calls: [Call; 4] = [
        |x| Ok(vec![x.var(0)?]),
        |x| x.cumsum()?.to_vec(),
        |x| x.roll(5)?.to_vec(),
        |x| {
            ShardedCsr::from_triplets(x.team(), [x.len(); 2], &[(0, TILE, 2.0), (TILE, 0, 3.0)])?
                .matvec(x)?
                .to_vec()
        },
    ];
    let data = tame::<f32>(2 * TILE, 1);
    for call in calls {
        let expected = on_hosts(1, |team| call(&ShardedVec::from_slice(team, &data)?)).remove(0);
        for step in 0.. {
            let (builder, faults) =
                gpuvec::seams::Faults::attach(Context::builder().device(&gpuvec::Device::host()));
            let outcome = Team::run(&[host(), builder.build().unwrap()], |team| {
                let x = ShardedVec::from_slice(team, &data)?;
                (team.rank() == 1).then(|| faults.fail(step..step + 2));
                call(&x)
            });
            match outcome {
                Ok(each) => assert!(each.iter().all(|got| *got == expected), "step {step}"),
                Err(cause) => assert!(
                    cause.to_string().starts_with("member 1 failed") && cause.kind() != ErrorKind::Member,
                    "{cause}"
                ),
            }
            if faults.injected().is_none() {
                break;
            }
        }
    }
}

#[test]
fn a_member_that_runs_out_of_memory_is_named_and_the_team_goes_on() {
    let small = Context::builder().device(&gpuvec::Device::host()).memory_limit(1 << 16).build().unwrap();
    let each = Team::run(&[host(), small], |team| {
        let x = ShardedVec::full(team, 4 * TILE, 1.0f32);
        match team.rank() {
            0 => assert_blames(x.cumsum(), &["member 1", "cumsum", "out of memory"]),
            _ => assert_error(x.cumsum(), ErrorKind::OutOfMemory, &[]),
        }
        x.sum()
    });
    assert_eq!(each.unwrap(), [65536.0; 2]);
}

#[test]
#[cfg(feature = "npy")]
fn a_file_is_replaced_only_when_whole_and_loads_on_any_team() {
    let (folder, len) = (tempfile::tempdir().unwrap(), 5 * TILE + 1);
    let path = folder.path().join("x.npy");
    on_hosts(2, |team| program::file(team, 0, &path));
    on_hosts(4, |team| ShardedVec::<f64>::iota(team, len).save_npy(&path));
    let saved = std::fs::read(&path).unwrap();

    // One member cannot reach the folder.
    let astray =
        |team: &Team| if team.rank() == 2 { folder.path().join("elsewhere/x.npy") } else { path.clone() };
    let refused = Team::run(&[host(), host(), host()], |team| {
        ShardedVec::full(team, len, 1.0f64).save_npy(astray(team))
    });
    assert_error(refused, ErrorKind::Io, &["member 2", "elsewhere"]);
    assert!(std::fs::read(&path).unwrap() == saved && std::fs::read_dir(folder.path()).unwrap().count() == 1);
    on_hosts(3, |team| {
        ShardedVec::load_npy(team, &path).map(|x| assert_is_part(&x, &GpuVec::<f64>::iota(&host(), len)))
    });

    let load =
        |path: &std::path::Path| Team::run(&[host(), host()], |team| ShardedVec::<f64>::load_npy(team, path));
    std::fs::write(&path, &saved[..saved.len() - 1]).unwrap();
    assert_error(load(&path), ErrorKind::Io, &["cut off", "81921 elements"]);
    std::fs::write(&path, include_bytes!("../../data/little_f4_v1.npy")).unwrap();
    assert_error(load(&path), ErrorKind::Io, &["f4", "f8"]);
}
