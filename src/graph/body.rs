//! One iteration of an element-wise loop, copied out of the graph so that no part of it can be stored.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{KERNEL_NODES, Node, Recipe};
use crate::dtype::DType;
use crate::shape::Few;

/// Its values are numbered: first the inputs of its loop, then its steps.
pub(crate) struct Body {
    /// Each is a node with no inputs of its own, and its operands. The state comes first.
    pub steps: Vec<(Arc<Node>, Few<usize, 4>)>,
    inputs: usize,
    /// The state's values in the next iteration.
    pub next: Vec<usize>,
    test: Option<usize>,
    /// What an iteration costs for each element, with all the iterations of the loops inside it.
    pub weight: usize,
}

impl Body {
    /// The state, its next values and any test.
    pub fn ends(&self) -> impl Iterator<Item = usize> {
        (self.inputs..self.inputs + self.next.len()).chain(self.next.iter().copied()).chain(self.test)
    }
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
        let name = if self.entered > KERNEL_NODES {
            return None;
        } else if node.carried >= self.first_serial {
            self.step(node)?
        } else {
            self.invariants.push(node.clone());
            Name::Invariant(self.invariants.len() - 1)
        };
        self.names.insert(Arc::as_ptr(node), name);
        Some(name)
    }

    fn step(&mut self, node: &Arc<Node>) -> Option<Name> {
        let (recipe, inputs) = (&node.recipe, Some(node.inputs()).filter(|_| !node.has_changed())?);
        let operands: Few<_, 4> = inputs.iter().map(|input| self.name(input)).collect::<Option<_>>()?;
        let is_step = |name: &Name| matches!(name, Name::Step(..));
        let has_elements = operands.iter().any(|name| matches!(name, Name::Step(_, Dependence::Elements)));
        let dependence = match recipe {
            Recipe::Reduce { .. } | Recipe::Contract(_) | Recipe::Pick { .. } | Recipe::Carried(_) => {
                return None;
            }
            _ if recipe.is_sink() || recipe.looks_up() && is_step(&operands[0]) => return None,
            _ if recipe.is_view() && has_elements => return None,
            Recipe::Loop(_) if node.shape.rank() > 0 => Dependence::Elements,
            _ if has_elements => Dependence::Elements,
            _ => Dependence::Scalars,
        };
        let iterations = match (recipe, inputs.first().map(|iterations| &iterations.recipe)) {
            (Recipe::Loop(_), Some(Recipe::Constant(iterations))) => {
                iterations.to_bits().try_into().unwrap_or(usize::MAX)
            }
            _ => 1,
        };
        // Most GPUs are far slower in `f64`.
        let slowness = if node.dtype.real() == DType::F64 { 4 } else { 1 };
        self.weight =
            self.weight.saturating_add(recipe.weight().saturating_mul(iterations).saturating_mul(slowness));
        Some(self.push(node, operands, dependence))
    }

    fn push(&mut self, node: &Node, operands: Few<Name, 4>, dependence: Dependence) -> Name {
        self.steps.push((Node::leaf(node.dtype, node.shape, node.recipe.clone()), operands));
        Name::Step(self.steps.len() - 1, dependence)
    }
}

impl Body {
    /// From each part of a state and its next value, with what it reads that is the same in every iteration.
    /// `None` if it is not element-wise.
    pub fn new(
        state: &[[&Arc<Node>; 2]],
        test: Option<&Arc<Node>>,
        first_serial: u64,
    ) -> Option<(Self, Vec<Arc<Node>>)> {
        let (names, steps, invariants, entered, weight) = Default::default();
        let mut copier = Copier { first_serial, names, steps, invariants, entered, weight };
        for [part, _] in state {
            let dependence = if part.shape.rank() == 0 { Dependence::Scalars } else { Dependence::Elements };
            let name = copier.push(part, Few::new(), dependence);
            copier.names.insert(Arc::as_ptr(part), name);
        }
        let next: Vec<_> = state.iter().map(|[_, next]| copier.name(next)).collect::<Option<_>>()?;
        let test = test.map(|test| copier.name(test));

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
        let next = next.into_iter().map(number).collect();
        Some((Self { steps: steps.collect(), inputs, next, test, weight: copier.weight }, copier.invariants))
    }
}
