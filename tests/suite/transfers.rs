//! Copies to and from the device, blocking or not.

use gpuvec::{ErrorKind, GpuVec, PinnedVec};

use crate::support::*;

fn pattern(len: usize, salt: u32) -> Vec<u32> {
    (0..len as u32).map(|i| i.wrapping_mul(2_654_435_761) ^ salt).collect()
}

#[test]
fn every_size_survives_the_round_trip() {
    for len in [1, 1000, (1 << 14) + 1, (1 << 20) - 1, 1 << 20, (1 << 21) + 3, (17 << 20) + 5] {
        let (first, second) = (pattern(len, 1), pattern(len, 2));
        let mut v = upload(&first);
        assert!(v.to_vec().unwrap() == first, "length {len}");

        let clone = v.clone();
        v.write(&second).unwrap();
        let mut tail = vec![0; len - 1];
        v.slice(1..).read_into(&mut tail).unwrap();
        assert!(tail == second[1..] && clone.to_vec().unwrap() == first, "length {len}");
    }
}

/// A buffer goes back to the pool while queued kernels still read it.
#[test]
fn an_upload_waits_for_kernels_that_use_a_recycled_buffer() {
    let (ctx, len) = (fresh_context(), 3 << 20);
    let data = pattern(len, 1);
    let mut pinned = PinnedVec::<u32>::zeros(&ctx, len).unwrap();
    for is_pinned in [false, true] {
        let (x, mut y) = (GpuVec::from_slice(&ctx, &data).unwrap(), GpuVec::<u32>::zeros(&ctx, len));
        for _ in 0..30 {
            y += &x;
            y.eval().unwrap();
        }
        drop(x);
        let zeros =
            if is_pinned { pinned.upload().unwrap().wait() } else { GpuVec::from_slice(&ctx, &vec![0; len]) };
        assert!(y.to_vec().unwrap().iter().zip(&data).all(|(y, x)| *y == x.wrapping_mul(30)));
        assert_eq!(zeros.unwrap().max().unwrap(), Some(0));
    }
    assert_eq!(ctx.stats().bytes_peak / (4 * len as u64), 2);
}

#[test]
fn a_download_delivers_the_value_at_its_start() {
    let data = pattern(1 << 21, 1);
    let (mut v, mut host) = (upload(&data), PinnedVec::zeros(ctx(), data.len()).unwrap());
    std::mem::forget(v.download(&mut host).unwrap());
    v += 1;
    v.eval().unwrap();
    drop(v);
    let _recycled = upload(&vec![0u32; data.len()]);
    assert!(host.as_slice().unwrap() == data);
}

#[test]
fn pinned_memory_may_be_changed_or_dropped_right_after_an_upload_starts() {
    let data = pattern(1 << 21, 1);
    let mut host = PinnedVec::from_slice(ctx(), &data).unwrap();
    std::mem::forget(host.upload().unwrap());
    let first = host.upload().unwrap();
    host.as_mut_slice().unwrap().fill(7);
    let second = host.upload().unwrap();
    drop(host);
    assert!(second.is_done().unwrap());
    assert!(first.wait().unwrap().to_vec().unwrap() == data);
    assert_eq!(second.wait().unwrap().equal(7).count().unwrap(), data.len());
}

#[test]
fn events_and_uploads_can_be_awaited() {
    let mut host = PinnedVec::from_slice(ctx(), &pattern(1 << 21, 1)).unwrap();
    pollster::block_on(async {
        let mut v = host.upload()?.await?;
        (0..20).for_each(|_| v += 1);
        let event = ctx().event()?;
        event.clone().await?;
        assert!(event.is_done()?);
        v.rev().download(&mut host)?.await
    })
    .unwrap();
    assert!(
        host.as_slice()
            .unwrap()
            .iter()
            .rev()
            .zip(pattern(1 << 21, 1))
            .all(|(&got, x)| got == x.wrapping_add(20))
    );
}

#[test]
fn an_event_that_is_only_polled_ends() {
    let v = GpuVec::<u32>::iota(ctx(), 1 << 20) * 3;
    v.eval().unwrap();
    let event = ctx().event().unwrap();
    while !event.is_done().unwrap() {
        std::thread::yield_now();
    }
    assert_eq!(v.get(5).unwrap(), 15);
}

#[test]
fn empty_and_mismatched_pinned_memory() {
    let mut none = PinnedVec::<f64>::zeros(ctx(), 0).unwrap();
    none.upload().unwrap().wait().unwrap().download(&mut none).unwrap().wait().unwrap();
    assert!(none.as_slice().unwrap().is_empty());
    assert_error(upload(&[1.0]).download(&mut none), ErrorKind::InvalidInput, &["length 1", "length 0"]);
}
