//! The bodies of loops, and calls of recorded functions.

use std::any::Any;
use std::sync::{Arc, Mutex};

use super::{Function, KERNEL_NODES, Node, Recipe};
use crate::dtype::DType;
use crate::ir::routine::Routine;
use crate::shape::Affine;

/// An element-wise iteration, which a kernel repeats with the state in its registers.
///
/// The function's parameters are the state, and then a scan's slices. Its results are the next state, and then
/// any test, or else the slices of a scan's outputs. Its node's inputs are the number of iterations, and then one
/// for each of the function's. For a slice, that is the whole array, with the scanned axis last.
#[derive(PartialEq)]
pub(crate) struct Body {
    pub function: Function,
    /// How many parameters are the state, and how many are slices.
    pub state: usize,
    pub slices: usize,
    /// What an iteration costs for each element, with all the iterations of the loops inside it.
    pub weight: usize,
}

/// A body that goes along an axis of some arrays.
#[derive(PartialEq)]
pub(crate) struct Scan {
    pub body: Arc<Body>,
    pub extent: usize,
    /// Where an output has each lane's elements. The scanned axis comes last.
    pub positions: Affine,
}

/// What is planned once and then replayed.
#[derive(PartialEq)]
pub(crate) enum Callee {
    /// Any function, run once or as a loop.
    Function(Arc<Function>, Option<Repeat>),
    Routine(Routine),
}

pub(crate) struct Call {
    pub callee: Callee,
    /// A run that has failed after it began to overwrite its inputs. The next evaluation goes on with it.
    pub suspended: Mutex<Option<Box<dyn Any + Send>>>,
}

/// The first results are the first parameters of the next iteration. Any further one is a test: once that is
/// false, iterations change nothing, and may be left out.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Repeat {
    pub iterations: usize,
    pub state: usize,
}

impl PartialEq for Call {
    fn eq(&self, other: &Self) -> bool {
        self.callee == other.callee
    }
}

/// How a value depends on a body's parameters.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Dependence {
    None,
    /// Through scalars, draws and slices, which a view may rearrange.
    Scalars,
    Elements,
}

impl Body {
    /// `None` if the function is not element-wise in its state, or is too large for a kernel.
    pub fn new(function: Function, captures: &[Arc<Node>], state: usize) -> Option<Self> {
        (function.values.len() <= KERNEL_NODES).then_some(())?;
        let parameters = function.inputs - captures.len();
        let of_input = |n: usize| match n {
            _ if n < state && function.values[n].0.shape.rank() > 0 => Dependence::Elements,
            _ if n < parameters => Dependence::Scalars,
            _ => Dependence::None,
        };
        let (mut dependences, mut weight): (Vec<_>, usize) =
            ((0..function.inputs).map(of_input).collect(), 0);
        for (node, operands) in function.steps() {
            let (recipe, mut iterations) = (&node.recipe, 1);
            let mut dependence = operands.iter().map(|&operand| dependences[operand]).max()?;
            match recipe {
                Recipe::Reduce { .. } | Recipe::Contract(_) | Recipe::Pick { .. } => return None,
                _ if recipe.is_sink() || recipe.is_view() && dependence == Dependence::Elements => {
                    return None;
                }
                _ if recipe.looks_up() && dependences[operands[0]] != Dependence::None => return None,
                Recipe::Loop(_) => {
                    let Recipe::Constant(count) = captures.get(operands[0].checked_sub(parameters)?)?.recipe
                    else {
                        return None;
                    };
                    iterations = count.to_bits().try_into().unwrap_or(usize::MAX);
                    dependence = if node.shape.rank() > 0 { Dependence::Elements } else { dependence };
                }
                _ => {}
            }
            // Most GPUs are far slower in `f64`.
            let slowness = if node.dtype.real() == DType::F64 { 4 } else { 1 };
            weight =
                weight.saturating_add(recipe.weight().saturating_mul(iterations).saturating_mul(slowness));
            dependences.push(dependence);
        }
        Some(Self { function, state, slices: parameters - state, weight })
    }

    /// How many inputs a walk adds to those of its node: the state, and the function's results.
    pub fn ends(&self) -> usize {
        self.state + self.function.results.len()
    }
}
