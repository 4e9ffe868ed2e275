//! What a traced loop carries from one iteration to the next, and how its last values become a state again.

use std::sync::Arc;

use super::trace::Trace;
use super::{Part, have_one_form};
use crate::dtype::{DType, Scalar};
use crate::graph::Node;
use crate::ir::Op;
use crate::runtime::{Context, Expr};

#[derive(Clone)]
pub(super) struct Carry {
    pub stand_in: Expr,
    pub first: Expr,
    pub next: Expr,
    pub role: Role,
}

/// A number is that of a part of the state.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Elements(usize),
    Scalar(usize),
    /// Its position, and how far each iteration moves that if the host knows.
    Stream(usize, Option<u64>),
    /// Where a check has failed so far.
    Failures,
    /// What only the loop itself needs.
    Other,
}

impl Trace {
    /// For the parts of a state that change, and for the checks. `None` if the next state has another form.
    pub fn carries(&self, ctx: &Context, state: &[Part]) -> Option<Vec<Carry>> {
        have_one_form(state, self.results.get(..state.len())?).then_some(())?;
        let mut carries = Vec::new();
        for (n, ((first, stand_in), next)) in state.iter().zip(&self.stand_ins).zip(&self.results).enumerate()
        {
            let role = match (stand_in, next) {
                (Part::Elements(_), _) => Role::Elements(n),
                (Part::Scalar(_), _) => Role::Scalar(n),
                (Part::Stream(stand_in), Part::Stream(next)) => {
                    next.has_seed_of(stand_in).then(|| Role::Stream(n, next.distance_from(stand_in)))?
                }
                _ => continue,
            };
            let [first, stand_in, next] = [first, stand_in, next]
                .map(|part| part.value().cloned().unwrap_or_else(|| Expr::new(ctx, part.nodes().remove(0))));
            if first.len() > 0 && !stand_in.is(&next) {
                carries.push(Carry { stand_in, first, next, role });
            }
        }
        for failures in self.tracing.checks()? {
            let is_alike =
                |carry: &Carry| carry.role == Role::Failures && carry.first.shape() == failures.shape();
            if !carries.iter().any(is_alike) {
                let none = Expr::filled(ctx, *failures.shape(), Scalar::zero(DType::Bool));
                carries.push(self.carry(none, Role::Failures, |stand_in| stand_in));
            }
            let carry = carries.iter_mut().rfind(|carry| is_alike(carry))?;
            carry.next = carry.next.clone().binary(Op::Or, failures);
        }
        Some(carries)
    }

    pub fn carry(&self, first: Expr, role: Role, next: impl FnOnce(Expr) -> Expr) -> Carry {
        let stand_in = self.stand_in(first.clone());
        Carry { next: next(stand_in.clone()), stand_in, first, role }
    }
}

/// The parameters and the results of a function that gives the next values.
pub(super) fn ends_of<'a>(carries: impl IntoIterator<Item = &'a Carry>) -> (Vec<Arc<Node>>, Vec<Arc<Node>>) {
    carries.into_iter().map(|carry| (carry.stand_in.node().clone(), carry.next.node().clone())).unzip()
}

/// What is kept of a loop's first state while it runs.
pub(super) struct Ending {
    state: Vec<Part>,
    pub roles: Vec<Role>,
}

impl Ending {
    /// Also gives the first values. Unless a check may need the state again, nothing else keeps their buffers.
    pub fn new(mut state: Vec<Part>, carries: Vec<Carry>) -> (Self, Vec<Expr>) {
        let (roles, firsts): (Vec<_>, _) = carries.into_iter().map(|carry| (carry.role, carry.first)).unzip();
        for role in roles.iter().filter(|_| !roles.contains(&Role::Failures)) {
            if let Role::Elements(n) | Role::Scalar(n) = *role {
                state[n] = state[n].form();
            }
        }
        (Self { state, roles }, firsts)
    }

    /// The last state. If a check has failed, the error is the first one.
    pub fn state_after(mut self, iterations: usize, values: Vec<Expr>) -> Result<Vec<Part>, Vec<Part>> {
        if !self
            .roles
            .iter()
            .zip(&values)
            .all(|(&role, failures)| role != Role::Failures || failures.passes())
        {
            return Err(self.state);
        }
        for (role, value) in self.roles.into_iter().zip(values) {
            let (Role::Elements(n) | Role::Scalar(n) | Role::Stream(n, _)) = role else { continue };
            self.state[n] = match (role, &self.state[n]) {
                (Role::Stream(_, Some(distance)), Part::Stream(first)) => {
                    Part::Stream(first.advanced(distance.wrapping_mul(iterations as u64)))
                }
                (_, Part::Stream(first)) => Part::Stream(first.moved_to(value).settled()),
                (_, part) => part.map(|_| value),
            };
        }
        Ok(self.state)
    }
}
