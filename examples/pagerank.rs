//! PageRank: a sparse matrix times a vector, over and over.

use gpuvec::{Context, GpuCsr, GpuVec};

const PAGES: usize = 100_000;
const LINKS: usize = 1_000_000;
const DAMPING: f64 = 0.85;
const STEPS: usize = 30;

fn on_device(ctx: &Context, from: &[u32], to: &[u32]) -> gpuvec::Result<GpuVec<f64>> {
    let links: Vec<_> = from.iter().zip(to).map(|(&from, &to)| (from as usize, to as usize, 1.0)).collect();
    let outgoing = GpuCsr::from_triplets(ctx, [PAGES; 2], &links)?;
    let (incoming, links_out) = (outgoing.t()?, outgoing.matvec(&GpuVec::full(ctx, PAGES, 1.0)));

    let mut ranks = GpuVec::full(ctx, PAGES, 1.0 / PAGES as f64);
    for _ in 0..STEPS {
        ranks = incoming.matvec(&(ranks / &links_out)) * DAMPING + (1.0 - DAMPING) / PAGES as f64;
    }
    Ok(ranks)
}

fn in_rust(from: &[u32], to: &[u32]) -> Vec<f64> {
    let mut links_out = vec![0.0; PAGES];
    from.iter().for_each(|&page| links_out[page as usize] += 1.0);
    (0..STEPS).fold(vec![1.0 / PAGES as f64; PAGES], |ranks, _| {
        let mut next = vec![(1.0 - DAMPING) / PAGES as f64; PAGES];
        for (&from, &to) in from.iter().zip(to) {
            next[to as usize] += DAMPING * ranks[from as usize] / links_out[from as usize];
        }
        next
    })
}

fn main() -> gpuvec::Result<()> {
    let ctx = Context::new()?;
    println!("device: {}", ctx.device());
    // Every page has links, and most lead to a few popular pages.
    let mut rng = fastrand::Rng::with_seed(1);
    let from: Vec<_> = (0..LINKS).map(|link| (link % PAGES) as u32).collect();
    let to: Vec<_> = (0..LINKS).map(|_| (rng.f64().powi(3) * PAGES as f64) as u32).collect();

    let ranks = on_device(&ctx, &from, &to)?;
    for (got, expected) in ranks.to_vec()?.into_iter().zip(in_rust(&from, &to)) {
        assert!((got / expected - 1.0).abs() < 1e-12);
    }
    let (highest, pages) = ranks.top_k::<u32>(5)?;
    println!("the pages {pages} rank highest, with {highest:.5}");
    Ok(())
}
