//! A part of the graph, copied out of it so that it can run on other inputs: a loop's body, or a recorded function.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Claim, Inputs, Node, Recipe};
use crate::shape::Few;

/// Its values are numbered: the parameters, the captures, and then the steps in topological order.
pub(crate) struct Function {
    /// Each is a node with no inputs of its own, and its operands.
    pub values: Vec<(Arc<Node>, Few<usize, 4>)>,
    /// How many are parameters and captures.
    pub inputs: usize,
    pub results: Vec<usize>,
}

/// The nodes under some roots, inputs first. Each that `is_entered` and is pending comes with its inputs.
/// The caller holds the context's lock.
fn post_order(
    roots: &[Arc<Node>],
    is_entered: impl Fn(&Arc<Node>) -> bool,
) -> Vec<(Arc<Node>, Option<Inputs>)> {
    let (mut order, mut seen) = (Vec::new(), FxHashSet::default());
    let mut stack: Vec<_> = roots.iter().rev().map(|root| (root.clone(), None)).collect();
    while let Some((node, inputs)) = stack.pop() {
        if inputs.is_some() {
            order.push((node, inputs));
        } else if !seen.insert(Arc::as_ptr(&node)) {
        } else if !node.has_changed() && node.claim() == Claim::NONE && is_entered(&node) {
            let inputs = node.inputs();
            stack.push((node, Some(inputs.clone())));
            stack.extend(inputs.into_iter().rev().map(|input| (input, None)));
        } else {
            order.push((node, None));
        }
    }
    order
}

impl Function {
    /// Copies all that leads from the parameters to the results, and any other pending node that `is_inlined`.
    /// The parameters are stand-ins of the trace with this number. Also gives the captures: what the copies read besides. The caller holds the context's lock.
    pub fn new(
        trace: u64,
        parameters: &[Arc<Node>],
        results: &[Arc<Node>],
        is_inlined: impl Fn(&Node) -> bool,
    ) -> (Self, Vec<Arc<Node>>) {
        let mut numbers: FxHashMap<_, _> = parameters.iter().map(Arc::as_ptr).zip(0..).collect();
        let mut dependent: FxHashSet<_> = numbers.keys().copied().collect();
        let is_step = |node: &Arc<Node>| !numbers.contains_key(&Arc::as_ptr(node));
        for (node, inputs) in post_order(results, |node| node.trace >= trace && is_step(node)) {
            if inputs.iter().flatten().any(|input| dependent.contains(&Arc::as_ptr(input))) {
                dependent.insert(Arc::as_ptr(&node));
            }
        }
        let is_copied = |node: &Arc<Node>| match node.recipe {
            // Those of an outer trace stand for other values later.
            Recipe::Carried(_) => node.trace >= trace,
            _ => dependent.contains(&Arc::as_ptr(node)) || is_inlined(node),
        };
        let order = post_order(results, |node| is_step(node) && is_copied(node));
        let captures: Vec<_> = order
            .iter()
            .filter(|(node, inputs)| inputs.is_none() && is_step(node))
            .map(|(node, _)| node.clone())
            .collect();

        numbers.extend(captures.iter().map(Arc::as_ptr).zip(parameters.len()..));
        let input = |node: &Arc<Node>| (Node::leaf(node.dtype, node.shape, Recipe::Given), Few::new());
        let mut values: Vec<_> = parameters.iter().chain(&captures).map(input).collect();
        let inputs = values.len();
        for (node, inputs) in order.iter().filter_map(|(node, inputs)| Some((node, inputs.as_ref()?))) {
            let operands: Few<_, 4> = inputs.iter().map(|input| numbers[&Arc::as_ptr(input)]).collect();
            // A stand-in that is no parameter here is just its value.
            let number = if let Recipe::Carried(_) = node.recipe {
                operands[0]
            } else {
                values.push((node.detached(), operands));
                values.len() - 1
            };
            numbers.insert(Arc::as_ptr(node), number);
        }
        let results = results.iter().map(|result| numbers[&Arc::as_ptr(result)]).collect();
        (Self { values, inputs, results }, captures)
    }

    pub fn steps(&self) -> &[(Arc<Node>, Few<usize, 4>)] {
        &self.values[self.inputs..]
    }
}

/// Whether both give the same results from the same inputs, because they take the same steps.
impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        let is_alike = |((a, of_a), (b, of_b)): (&(Arc<Node>, _), &(Arc<Node>, _))| {
            (a.dtype, &a.shape, &a.recipe, of_a) == (b.dtype, &b.shape, &b.recipe, of_b)
        };
        (self.inputs, self.values.len(), &self.results) == (other.inputs, other.values.len(), &other.results)
            && self.values.iter().zip(&other.values).all(is_alike)
    }
}
