//! Random words as integers in a range, and weights as whole numbers of tickets. `docs/random.md`
//! defines both to the bit.

use num_traits::Float;

use crate::dtype::{DType, Scalar};
use crate::error::{Result, ensure, error};
use crate::ir::Op;
use crate::runtime::Expr;

impl Expr {
    /// A `u64` in `0..=largest` for each of these random `u64`s. Where 64 bits would favour some
    /// numbers by over 2^-32, the random `u32`s of `further` extend them.
    pub fn spread_up_to(self, largest: u64, further: Self) -> Self {
        let Some(count) = largest.checked_add(1) else { return self };
        let whole = self.clone().with(Op::MulHigh, count);
        if count <= 1 << 32 {
            return whole;
        }
        let rest = further.cast(DType::U64).with(Op::Shl, 32u64).with(Op::MulHigh, count);
        let carries = self.with(Op::Mul, count).binary(Op::Add, rest.clone()).binary(Op::Less, rest);
        whole.binary(Op::Add, carries.cast(DType::U64))
    }
}

/// Items that hold consecutive tickets, in proportion to their weights. Integers add up exactly, so
/// an item of weight 0 holds none, which a scan of floats cannot promise.
pub(crate) struct Lottery {
    /// The tickets of each item and all before it.
    running_totals: Expr,
    index: DType,
    pub last_ticket: u64,
}

impl Lottery {
    /// Its winners will have the type `index`.
    pub fn new(weights: Expr, index: DType) -> Result<Self> {
        let len = weights.len();
        ensure!(len > 0, InvalidInput, "cannot choose by an empty vector of weights");
        Expr::check_index_type(index, len - 1)?;
        weights.eval()?;
        let float = if weights.dtype() == DType::F64 { DType::F64 } else { DType::F32 };
        let floats = || weights.detached().cast(float);
        // In two factors, as the power itself may not fit the type.
        let tickets = |power: i32| {
            let [first, second] = [power / 2, power - power / 2].map(|part| 2f64.powi(part));
            floats().with_float(Op::Mul, first).with_float(Op::Mul, second).cast(DType::U64)
        };

        // The largest weight gives a power that cannot overflow, and the total at that power shows how
        // much room is left. Without that room, many light items beside a heavy one would get nothing.
        let (mantissa, exponent, _) = largest_weight(floats())?.integer_decode();
        let safe_power = 61 - len.ilog2() as i32 - (mantissa.ilog2() as i32 + i32::from(exponent));
        let bound = tickets(safe_power).total(Op::Add)?.get::<u64>() + len as u64;
        let running_totals = tickets(safe_power + bound.leading_zeros() as i32).scan(Op::Add, 0)?;
        Ok(Self { last_ticket: running_totals.get(len - 1)?.get::<u64>() - 1, running_totals, index })
    }

    /// The item that holds each ticket.
    pub fn winners(self, tickets: Expr) -> Expr {
        self.running_totals.binary(Op::Search, tickets.with(Op::Add, 1u64)).cast(self.index)
    }
}

/// Checks the weights in the same pass.
fn largest_weight(weights: Expr) -> Result<f64> {
    let infinity = Expr::scalar(weights.ctx(), Scalar::float(weights.dtype(), f64::INFINITY));
    let checked = || weights.clone().with_float(Op::Less, 0.0).select(infinity.clone(), weights.clone());
    let largest = checked().total(Op::Maximum)?.to_f64();
    if !largest.is_finite() {
        let position = checked().unary(Op::IsFinite).unary(Op::Not).first_true()?;
        let found = weights.get(position)?;
        let found: &dyn std::fmt::Display =
            if found.dtype == DType::F32 { &found.get::<f32>() } else { &found.get::<f64>() };
        return Err(error!(
            InvalidInput,
            "weights must be finite and not negative, but the one at position {position} is {found}"
        ));
    }
    ensure!(largest > 0.0, InvalidInput, "cannot choose by {} weights that are all 0", weights.len());
    Ok(largest)
}
