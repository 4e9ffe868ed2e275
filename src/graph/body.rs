//! One turn of an element-wise loop, copied out of the graph so that no job can store a part of it.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Expr;
use super::node::{Node, Recipe};
use super::snapshot::Budget;
use crate::dtype::{DType, Scalar};
use crate::shape::{Few, Shape};

/// Its values are numbered: first the inputs of its loop, then its steps.
pub(super) struct Body {
    /// Each is a node with no inputs of its own, and its operands. The state comes first.
    pub steps: Vec<(Arc<Node>, Few<usize, 4>)>,
    inputs: usize,
    /// The state's values in the next turn.
    pub next: Vec<usize>,
    test: Option<usize>,
    /// What a turn costs for each element, with all the turns of the loops inside it.
    pub weight: usize,
}

impl Body {
    /// The state, its next values and any test.
    pub fn ends(&self) -> impl Iterator<Item = usize> {
        (self.inputs..self.inputs + self.next.len()).chain(self.next.iter().copied()).chain(self.test)
    }
}

/// A body, and what it reads that is the same in every turn.
pub(super) struct Template {
    body: Arc<Body>,
    invariants: Vec<Expr>,
}

/// How a node depends on a loop's state.
#[derive(Clone, Copy)]
enum Dependence {
    /// Through scalars and draws, which a view may rearrange.
    Scalars,
    Elements,
}

#[derive(Clone, Copy)]
enum Name {
    Invariant(usize),
    Step(usize, Dependence),
}

struct Copier {
    /// All that depends on the state has at least this serial number.
    first_serial: u64,
    names: FxHashMap<*const Node, Name>,
    steps: Vec<(Arc<Node>, Few<Name, 4>)>,
    invariants: Vec<Arc<Node>>,
    entered: usize,
    weight: usize,
}

impl Copier {
    /// `None` if the node is not element-wise in the state, or too large for a kernel.
    fn name(&mut self, node: &Arc<Node>) -> Option<Name> {
        if let Some(&name) = self.names.get(&Arc::as_ptr(node)) {
            return Some(name);
        }
        self.entered += 1;
        let name = if self.entered > Budget::MAX_NODES {
            return None;
        } else if node.summary().carried >= self.first_serial {
            self.step(node)?
        } else {
            self.invariants.push(node.clone());
            Name::Invariant(self.invariants.len() - 1)
        };
        self.names.insert(Arc::as_ptr(node), name);
        Some(name)
    }

    fn step(&mut self, node: &Arc<Node>) -> Option<Name> {
        let (recipe, inputs) = (node.recipe.as_ref()?, node.inputs());
        let operands: Few<_, 4> = inputs.iter().map(|input| self.name(input)).collect::<Option<_>>()?;
        let is_step = |name: &Name| matches!(name, Name::Step(..));
        let has_elements = operands.iter().any(|name| matches!(name, Name::Step(_, Dependence::Elements)));
        let dependence = match recipe {
            Recipe::Fold { .. } | Recipe::Sweep(_) | Recipe::Pick { .. } | Recipe::Carried(_) => return None,
            _ if recipe.looks_up() && is_step(&operands[0]) => return None,
            Recipe::View { .. } | Recipe::Reshape if has_elements => return None,
            Recipe::Loop(_) if node.shape.rank() > 0 => Dependence::Elements,
            _ if has_elements => Dependence::Elements,
            _ => Dependence::Scalars,
        };
        let turns = match (recipe, inputs.first().and_then(|turns| turns.recipe.as_ref())) {
            (Recipe::Loop(_), Some(Recipe::Constant(turns))) => {
                turns.to_bits().try_into().unwrap_or(usize::MAX)
            }
            _ => 1,
        };
        // Most GPUs are far slower in `f64`.
        let slowness = if node.dtype.real() == DType::F64 { 4 } else { 1 };
        self.weight =
            self.weight.saturating_add(recipe.weight().saturating_mul(turns).saturating_mul(slowness));
        Some(self.push(node, operands, dependence))
    }

    fn push(&mut self, node: &Node, operands: Few<Name, 4>, dependence: Dependence) -> Name {
        let recipe = node.recipe.clone().expect("a step is pending");
        self.steps.push((Node::leaf(node.dtype, node.shape, recipe), operands));
        Name::Step(self.steps.len() - 1, dependence)
    }
}

impl Template {
    /// From each part of a state and its next value. `None` if the turn is not element-wise.
    pub fn new(state: &[(&Expr, &Expr)], test: Option<&Expr>, first_serial: u64) -> Option<Self> {
        let (names, steps, invariants, entered, weight) = Default::default();
        let mut copier = Copier { first_serial, names, steps, invariants, entered, weight };
        for (part, _) in state {
            let dependence = if part.is_scalar() { Dependence::Scalars } else { Dependence::Elements };
            let name = copier.push(&part.node, Few::new(), dependence);
            copier.names.insert(Arc::as_ptr(&part.node), name);
        }
        let next: Vec<_> = state.iter().map(|(_, next)| copier.name(&next.node)).collect::<Option<_>>()?;
        let test = test.map(|test| copier.name(&test.node));

        let inputs = 1 + state.len() + copier.invariants.len();
        let number = |name: Name| match name {
            Name::Invariant(n) => 1 + state.len() + n,
            Name::Step(n, _) => inputs + n,
        };
        let steps = copier.steps.into_iter().enumerate().map(|(n, (node, operands))| {
            let first = (n < state.len()).then_some(1 + n);
            (node, first.into_iter().chain(operands.into_iter().map(number)).collect())
        });
        let test = test.map_or(Some(None), |test| test.map(|test| Some(number(test))))?;
        let body = Body {
            steps: steps.collect(),
            inputs,
            next: next.into_iter().map(number).collect(),
            test,
            weight: copier.weight,
        };
        let ctx = state[0].0.ctx();
        let invariants = copier.invariants.into_iter().map(|node| Expr { ctx: ctx.clone(), node }).collect();
        Some(Self { body: Arc::new(body), invariants })
    }

    pub fn weight(&self) -> usize {
        self.body.weight
    }

    /// The state after some turns, all of it pending. Only the parts of the loop's `shape` can be evaluated.
    pub fn after(&self, turns: usize, shape: Shape, first: Vec<Expr>) -> Vec<Expr> {
        let (ctx, types): (_, Vec<_>) = (first[0].ctx.clone(), first.iter().map(Expr::dtype).collect());
        // A GPU counts in 32 bits faster.
        let count = Scalar::from_bits(
            if u32::try_from(turns).is_ok() { DType::U32 } else { DType::U64 },
            turns as u64,
        );
        let inputs =
            [Expr::scalar(&ctx, count)].into_iter().chain(first).chain(self.invariants.iter().cloned());
        let whole = Expr::derive(Recipe::Loop(self.body.clone()), DType::U8, shape, inputs);
        let outcome = |(part, dtype)| Expr::derive(Recipe::Outcome(part), dtype, shape, [whole.clone()]);
        types.into_iter().enumerate().map(outcome).collect()
    }
}
