//! k-means finds a palette for some pixels, with broadcasts and sums along axes.

use gpuvec::{Context, GpuArray, GpuVec};

const PIXELS: usize = 50_000;
const CLUSTERS: usize = 8;
const ITERATIONS: usize = 10;

type Colour = [f32; 3];

/// Moves each centre to the mean of the points that are nearest to it. One with no points stays.
fn iteration(points: &GpuArray<f32>, centres: &GpuArray<f32>) -> GpuArray<f32> {
    let points = points.insert_axis(1); // [n, 1, 3]
    let gap = &points - centres; // [n, k, 3], never stored
    let nearest = (&gap * &gap).sum_axis(2).argmin_axis::<u32>(1); // [n]
    let clusters = GpuVec::<u32>::iota(points.context(), CLUSTERS);
    let one_hot = nearest.insert_axis(1).equal(clusters).cast::<f32>().insert_axis(2); // [n, k, 1]
    let (sums, counts) = ((&one_hot * points).sum_axis(0), one_hot.sum_axis(0));
    counts.greater(0.0).select(sums / &counts, centres)
}

/// The same bits: the sums are of whole numbers and below 2²⁴, so they are exact in any order.
fn iteration_in_rust(points: &[Colour], centres: &[Colour]) -> Vec<Colour> {
    let mut members = vec![Vec::new(); CLUSTERS];
    for point in points {
        let distance = |cluster: &usize| {
            let [red, green, blue] = [0, 1, 2].map(|c| point[c] - centres[*cluster][c]);
            // The order in which gpuvec adds three numbers.
            (red * red + blue * blue) + green * green
        };
        let nearest = (0..CLUSTERS).min_by(|a, b| distance(a).total_cmp(&distance(b))).unwrap();
        members[nearest].push(*point);
    }
    let mean =
        |own: &[Colour]| [0, 1, 2].map(|c| own.iter().map(|point| point[c]).sum::<f32>() / own.len() as f32);
    members.iter().zip(centres).map(|(own, &old)| if own.is_empty() { old } else { mean(own) }).collect()
}

fn main() -> gpuvec::Result<()> {
    let ctx = Context::new()?;
    println!("device: {}", ctx.device());
    let mut rng = fastrand::Rng::with_seed(1);
    let hues: Vec<_> = (0..CLUSTERS).map(|_| [(); 3].map(|()| rng.u8(..200))).collect();
    let pixels: Vec<Colour> = (0..PIXELS)
        .map(|_| hues[rng.usize(..CLUSTERS)].map(|level| f32::from(level + rng.u8(..56))))
        .collect();

    let points = GpuArray::from_slice(&ctx, [PIXELS, 3], pixels.as_flattened())?;
    let (mut centres, mut expected) = (points.slice(..CLUSTERS), pixels[..CLUSTERS].to_vec());
    let mut most_launches = 0;
    for _ in 0..ITERATIONS {
        let before = ctx.stats().launches;
        centres = iteration(&points, &centres);
        centres.eval()?;
        most_launches = most_launches.max(ctx.stats().launches - before);
        expected = iteration_in_rust(&pixels, &expected);
    }
    println!(
        "after {ITERATIONS} iterations of at most {most_launches} launches, the palette is\n{centres:.0}"
    );
    assert_eq!(centres.to_vec()?, expected.as_flattened());
    assert!(most_launches <= 8);
    Ok(())
}
