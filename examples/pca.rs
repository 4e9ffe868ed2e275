//! Principal components of data that lie near three hidden directions: by the SVD, and by the covariance's eigenvectors.

use gpuvec::{Context, GpuVec, Norm, Result, Rng};

const SAMPLES: usize = 20_000;
const FEATURES: usize = 40;
const SPREADS: [f32; 3] = [9.0, 5.0, 2.0];

fn main() -> Result<()> {
    let (ctx, mut rng) = (Context::new()?, Rng::new(1));
    println!("device: {}", ctx.device());
    let (hidden, _) = rng.normal_array::<f32>(&ctx, [FEATURES, 3]).qr()?;
    let scores = rng.normal_array(&ctx, [SAMPLES, 3]) * GpuVec::from_slice(&ctx, &SPREADS)?;
    let data = scores.matmul(&hidden.t()) + rng.normal_array(&ctx, [SAMPLES, FEATURES]) * 0.1 + 7.0;

    let (_, values, directions) = (&data - data.mean_axis(0)).svd()?;
    let spreads = (values / (SAMPLES as f32).sqrt()).to_vec()?;
    println!("the first five components have the standard deviations {:.2?}", &spreads[..5]);
    assert!(
        spreads.iter().zip(SPREADS).all(|(found, truth)| (found / truth - 1.0).abs() < 0.02)
            && spreads[3] < 0.11
    );
    let cosines = directions.slice(..3).matmul(&hidden).diagonal().abs().to_vec()?;
    assert!(cosines.iter().all(|&cosine| cosine > 0.999), "{cosines:?}");

    let (variances, vectors) = data.cov(0).eigh()?;
    assert!((variances.get([FEATURES - 1])?.sqrt() / spreads[0] - 1.0).abs() < 1e-4);
    let (leading, by_svd) = (vectors.slice((.., FEATURES - 3..)), directions.slice(..3));
    let gap = (leading.matmul(&leading.t()) - by_svd.t().matmul(&by_svd)).matrix_norm(Norm::Two)?.get([])?;
    println!("both ways find the same space, within {gap:.1e}");
    assert!(gap < 1e-3);
    Ok(())
}
