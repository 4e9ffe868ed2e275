//! Seeded arguments, spread over all exponents and dense near the hard places. The digests depend on
//! them, so they use only steps whose results are fixed for good.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2, FRAC_PI_4, LN_2, SQRT_2};

use gpuvec::Float;

use super::wide;
use crate::frozen::mixed;

struct Draws {
    state: u64,
    digits: i32,
    /// The exponents of the smallest and the largest number.
    exponents: [i32; 2],
}

impl Draws {
    fn below(&mut self, limit: u64) -> u64 {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        mixed(self.state) % limit
    }

    fn fraction(&mut self) -> f64 {
        self.below(1 << 53) as f64 / (1u64 << 53) as f64
    }

    fn sign(&mut self) -> f64 {
        [1.0, 1.0, -1.0][self.below(3) as usize]
    }

    fn spread(&mut self, [low, high]: [i32; 2]) -> f64 {
        let exponent = low + self.below((high - low + 1) as u64) as i32;
        (1.0 + self.fraction()) * pxfm::f_exp2(exponent.into())
    }

    fn near(&mut self, place: f64) -> f64 {
        place * (1.0 + self.sign() * self.spread([-self.digits - 1, -3]))
    }

    /// Where a function changes its method, or its result leaves a range.
    fn hard_place(&mut self) -> f64 {
        let [lowest, highest] = self.exponents.map(f64::from);
        let limit = [lowest, 1.0 - highest, highest + 1.0][self.below(3) as usize];
        let powers = [-30.0, -27.0, -13.0, -1.0, 1.0, 2.0, 17.0, 30.0, 36.0].map(pxfm::f_exp2);
        let others = [1.0, 1.0, 1.0, FRAC_1_SQRT_2, SQRT_2, SQRT_2 - 1.0, SQRT_2 + 1.0, 1.0 - FRAC_1_SQRT_2];
        let reduced = [LN_2 / 4.0, LN_2 / 2.0, 1.5 * LN_2, FRAC_PI_4, 6.0, 20.0];
        let limits = [limit, limit * LN_2, (limit.abs() * LN_2).sqrt(), pxfm::f_exp2(limit - 0.1)];
        let places = [&powers[..], &others, &reduced, &limits].concat();
        places[self.below(places.len() as u64) as usize]
    }

    fn one(&mut self) -> f64 {
        let size = match self.below(10) {
            0 => self.spread(self.exponents),
            1 => self.spread([-self.digits - 8, 0]),
            2 => self.spread([-2, 10]),
            3 | 4 => self.fraction(),
            5 => self.fraction() * 8.0,
            6 => self.spread([0, self.digits]).round() * FRAC_PI_2,
            _ => {
                let place = self.hard_place();
                self.near(place)
            }
        };
        size * self.sign()
    }

    fn partner(&mut self, x: f64) -> f64 {
        match self.below(6) {
            // A power anywhere in the range, however near 1 the base is.
            0 | 1 => self.sign() * self.fraction() * f64::from(self.exponents[0]) / pxfm::f_log2(x.abs()),
            2 => x * self.one(),
            3 => self.sign() * self.below(40) as f64 / 2.0,
            _ => self.one(),
        }
    }
}

/// Every pair of special values, and then `count` more.
pub fn arguments<T: Float>(count: usize, seed: u64) -> [Vec<T>; 2] {
    let (least, epsilon, most) = (wide(T::min_positive_value()), wide(T::epsilon()), wide(T::max_value()));
    let sizes =
        [0.0, least * epsilon, least, epsilon, 0.5, 1.0 - epsilon / 2.0, 1.0, 1.0 + epsilon, 2.0, 2.5, 3.0];
    let huge = [1.0 / epsilon - 0.5, 1.0 / epsilon + 1.0, 2.0 / epsilon + 2.0, most, f64::INFINITY, f64::NAN];
    let specials: Vec<_> = sizes.into_iter().chain(huge).flat_map(|size| [size, -size]).collect();
    let pairs = specials.iter().flat_map(|&x| specials.iter().map(move |&y| (T::of(x), T::of(y))));

    let exponent = |value: f64| pxfm::f_log2(value).round() as i32;
    let exponents = [exponent(least * epsilon), exponent(most) - 1];
    let mut draws = Draws { state: mixed(seed), digits: 1 - exponent(epsilon), exponents };
    let drawn = (0..count).map(|_| {
        let x = T::of(draws.one());
        (x, T::of(draws.partner(wide(x))))
    });
    <(Vec<_>, Vec<_>)>::from_iter(pairs.chain(drawn)).into()
}
