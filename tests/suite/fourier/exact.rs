//! The transform as a direct sum, in pairs of `f64`s.

use num_complex::Complex;

/// The sum of its two parts.
#[derive(Clone, Copy)]
struct Wide(f64, f64);

impl Wide {
    fn plus(self, other: Self) -> Self {
        let high = self.0 + other.0;
        let taken = high - self.0;
        let low = (self.0 - (high - taken)) + (other.0 - taken) + self.1 + other.1;
        Self(high + low, high - (high + low) + low)
    }

    fn times(self, other: Self) -> Self {
        let high = self.0 * other.0;
        Self(high, self.0.mul_add(other.0, -high) + self.0 * other.1 + self.1 * other.0)
    }
}

#[derive(Clone, Copy)]
pub struct Exact([Wide; 2]);

impl Exact {
    fn of(z: Complex<f64>) -> Self {
        Self([Wide(z.re, 0.0), Wide(z.im, 0.0)])
    }

    fn plus(self, other: Self) -> Self {
        Self([0, 1].map(|n| self.0[n].plus(other.0[n])))
    }

    fn times(self, Self([c, d]): Self) -> Self {
        let [a, b] = self.0;
        Self([a.times(c).plus(b.times(Wide(-d.0, -d.1))), a.times(d).plus(b.times(c))])
    }

    pub fn minus(self, z: Complex<f64>) -> Complex<f64> {
        let [re, im] = self.plus(Self::of(-z)).0;
        Complex::new(re.0, im.0)
    }
}

/// The powers of `exp(-2πi / len)`, which one step of Newton's method has made exact enough.
pub fn roots(len: usize) -> Vec<Exact> {
    let powers = |root: Exact| {
        std::iter::successors(Some(Exact::of(1.0.into())), move |power| Some(power.times(root)))
    };
    let rough = Exact::of(Complex::cis(-std::f64::consts::TAU / len as f64));
    let excess = powers(rough).nth(len).unwrap().minus(1.0.into());
    powers(rough.plus(rough.times(Exact::of(-excess / len as f64)))).take(len).collect()
}

pub fn element(x: &[Complex<f64>], roots: &[Exact], k: usize) -> Exact {
    let terms = x.iter().enumerate().map(|(j, &x)| Exact::of(x).times(roots[j * k % roots.len()]));
    terms.reduce(Exact::plus).unwrap()
}
