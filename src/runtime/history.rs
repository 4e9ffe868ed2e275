//! What a gradient needs to know of how a value came about.
//!
//! While a function is being differentiated, each handle that depends on its argument is *tracked*: it links to the
//! [`History`] of the operation that made it. That is no part of the graph, so the value has its usual nodes and kernels.
//! A composite works on detached handles, and then gives its result a rule of its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

use super::{Expr, try_eval_together};
use crate::error::{Result, ensure};
use crate::graph::Recipe;
use crate::ir::Op;

/// A function of more operations is most likely a plain loop. It [stores](History::store_operands) what its rules need.
pub(crate) const LONG_FUNCTION: usize = 64;

/// One differentiation. Those that are open are nested.
pub(crate) struct Level {
    number: u64,
    is_open: AtomicBool,
    operations: AtomicUsize,
}

/// An open level.
pub(crate) struct Tracking(Arc<Level>);

/// One operation on tracked values.
pub(crate) struct History {
    /// It is larger than those of its inputs' histories.
    pub number: u64,
    /// The outermost that it belongs to.
    level: Arc<Level>,
    pub rule: Rule,
    /// Any that the rule does not look at are [hollow](Expr::hollow). The outputs are detached.
    pub inputs: Vec<Expr>,
    pub outputs: Vec<Expr>,
}

/// A value's place among the outputs of a history.
pub(crate) struct Link {
    pub history: Arc<History>,
    pub output: usize,
}

type Pullback = dyn Fn(Backward<'_>) -> Result<Vec<Option<Expr>>> + Send + Sync;

#[derive(Clone)]
pub(crate) enum Rule {
    Primitive(Recipe),
    /// It gives the gradient of each input. It captures no value, as a loop uses it again with others.
    Composite(Arc<Pullback>),
}

/// What a rule is given.
pub(crate) struct Backward<'a> {
    pub inputs: &'a [Expr],
    pub outputs: Vec<Expr>,
    /// Of the outputs. At least one has any.
    pub gradients: Vec<Option<Expr>>,
    /// For each input, whether its gradient is of any use.
    pub wanted: &'a [bool],
}

fn next_number() -> u64 {
    static LATEST: AtomicU64 = AtomicU64::new(0);
    LATEST.fetch_add(1, Ordering::Relaxed)
}

impl Tracking {
    pub fn new() -> Self {
        Self(Arc::new(Level { number: next_number(), is_open: true.into(), operations: 0.into() }))
    }

    /// Every later history has a larger one.
    pub fn number(&self) -> u64 {
        self.0.number
    }

    /// The same value as an argument: tracked, and apart from its clones.
    pub fn argument(&self, value: &Expr) -> Expr {
        if !value.dtype().is_inexact() {
            return value.clone();
        }
        let (level, rule) =
            (value.level().unwrap_or(&self.0).clone(), Rule::Primitive(Recipe::Apply(Op::Cast)));
        let (inputs, outputs) = (vec![value.hollow()], vec![value.hollow().detached()]);
        value.detached().linked(&Arc::new(History { number: next_number(), level, rule, inputs, outputs }), 0)
    }
}

impl Drop for Tracking {
    fn drop(&mut self) {
        self.0.is_open.store(false, Ordering::Relaxed);
    }
}

impl History {
    /// `None` unless an input is tracked.
    pub fn new(rule: Rule, inputs: Vec<Expr>, outputs: Vec<Expr>) -> Option<Arc<Self>> {
        let level = inputs.iter().filter_map(Expr::level).min_by_key(|level| level.number)?.clone();
        let history = Self { number: next_number(), level, rule, inputs, outputs };
        if history.level.operations.fetch_add(1, Ordering::Relaxed) >= LONG_FUNCTION {
            history.store_operands();
        }
        Some(Arc::new(history))
    }

    /// The backward pass reads a loop's values from the last to the first. It would compute each again from further back,
    /// with a kernel for every distance. Broadcasts still take no memory.
    pub fn store_operands(&self) {
        let is_worth = |value: &&Expr| {
            value.link.is_some()
                && value.node.serial > 0
                && !value.node.recipe.is_tuple()
                && value.len() <= value.node.footprint()
        };
        try_eval_together(self.inputs.iter().filter(is_worth));
    }
}

// A chain can be far too long for recursion.
impl Drop for History {
    fn drop(&mut self) {
        let mut orphans = std::mem::take(&mut self.inputs);
        while let Some(input) = orphans.pop() {
            let last = input.link.and_then(Arc::into_inner).and_then(|link| Arc::into_inner(link.history));
            orphans.extend(last.into_iter().flat_map(|mut history| std::mem::take(&mut history.inputs)));
        }
    }
}

impl Expr {
    fn level(&self) -> Option<&Arc<Level>> {
        self.link
            .as_ref()
            .map(|link| &link.history.level)
            .filter(|level| level.is_open.load(Ordering::Relaxed))
    }

    /// Whether it depends on the argument of a function that is being differentiated.
    #[inline]
    pub fn is_tracked(&self) -> bool {
        self.link.is_some() && self.level().is_some()
    }

    /// It outlasts its level, for the backward pass.
    pub fn link(&self) -> Option<&Link> {
        self.link.as_deref()
    }

    pub fn linked(self, history: &Arc<History>, output: usize) -> Self {
        let link = || Arc::new(Link { history: history.clone(), output });
        Self { link: (self.dtype().is_inexact() || self.node.recipe.is_tuple()).then(link), ..self }
    }

    /// Whether both are one value, with one history.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.node, &other.node)
            && (self.is_linked_as(other) || !self.is_tracked() && !other.is_tracked())
    }

    /// Whether both are the same result of one history.
    pub fn is_linked_as(&self, other: &Self) -> bool {
        let is_same = |(a, b): (&Link, &Link)| Arc::ptr_eq(&a.history, &b.history) && a.output == b.output;
        self.link().zip(other.link()).is_some_and(is_same)
    }

    /// The same value, as a constant.
    pub fn detached(&self) -> Self {
        Self::new(&self.ctx, self.node.clone())
    }

    /// Without a history that is of no more use.
    pub fn settled(self) -> Self {
        if self.is_tracked() { self } else { Self { link: None, ..self } }
    }

    /// Its type, shape and history, which keep none of its elements alive.
    pub fn hollow(&self) -> Self {
        self.zeros_like(*self.shape()).with_gradient_of(self)
    }

    /// This value, differentiated as another of its shape is.
    pub fn with_gradient_of(self, other: &Self) -> Self {
        Self { link: other.link.clone(), ..self }
    }

    /// This result of some inputs. From their values, its own and its gradient, `rule` gives the gradient of the input
    /// with a number.
    pub fn with_rule<const N: usize>(
        self,
        inputs: [Self; N],
        rule: impl Fn(usize, &[Self; N], &Self, Self) -> Result<Self> + Send + Sync + 'static,
    ) -> Self {
        let pullback = move |Backward { inputs, outputs, mut gradients, wanted }: Backward<'_>| {
            let (inputs, dy) = (inputs.first_chunk().expect("it has its inputs"), gradients.remove(0));
            let gradient =
                |n: usize| dy.clone().filter(|_| wanted[n]).map(|dy| rule(n, inputs, &outputs[0], dy));
            (0..N).map(|n| gradient(n).transpose()).collect()
        };
        self.recorded(Rule::Composite(Arc::new(pullback)), inputs.into())
    }

    /// The same for a result that is linear in its floats. The rule gets only their shapes, and any indices.
    pub fn with_linear_rule<const N: usize>(
        self,
        inputs: [&Self; N],
        rule: impl Fn(usize, &[Self; N], Self) -> Result<Self> + Send + Sync + 'static,
    ) -> Self {
        if !inputs.iter().any(|input| input.is_tracked()) {
            return self;
        }
        let hollow =
            self.hollow().with_rule(inputs.map(Self::for_linear_rule), move |n, x, _, dy| rule(n, x, dy));
        self.with_gradient_of(&hollow)
    }

    /// These results of some inputs, with one rule for all.
    pub fn with_joint_rule<const N: usize>(
        results: [Self; N],
        inputs: Vec<Self>,
        rule: impl Fn(Backward<'_>) -> Result<Vec<Option<Self>>> + Send + Sync + 'static,
    ) -> [Self; N] {
        let outputs: Vec<_> = results.iter().map(Self::detached).collect();
        let history = History::new(Rule::Composite(Arc::new(rule)), inputs, outputs.clone());
        std::array::from_fn(|n| {
            history.iter().fold(outputs[n].clone(), |output, history| output.linked(history, n))
        })
    }

    fn for_linear_rule(&self) -> Self {
        if self.dtype().is_inexact() { self.hollow() } else { self.clone() }
    }

    fn recorded(self, rule: Rule, inputs: Vec<Self>) -> Self {
        let output = Self { link: None, ..self };
        History::new(rule, inputs, vec![output.clone()])
            .iter()
            .fold(output, |output, history| output.linked(history, 0))
    }

    /// This result of a primitive, of whose inputs some may be tracked.
    #[cold]
    pub fn with_rule_of_primitive(self, recipe: Recipe, inputs: &[Self]) -> Self {
        let is_constant = matches!(recipe, Recipe::Apply(op) if op.is_locally_constant());
        if is_constant
            || !(self.dtype().is_inexact() || recipe.is_tuple())
            || !inputs.iter().any(Self::is_tracked)
        {
            return self;
        }
        let is_product = matches!(recipe, Recipe::Apply(Op::Mul | Op::MulOrZero));
        if !(recipe.is_linear() || is_product) {
            return self.recorded(Rule::Primitive(recipe), inputs.into());
        }
        // A factor is needed only for the other one's gradient.
        let kept = |(n, input): (usize, &Self)| {
            if is_product && inputs[1 - n].is_tracked() { input.clone() } else { input.for_linear_rule() }
        };
        let hollow =
            self.hollow().recorded(Rule::Primitive(recipe), inputs.iter().enumerate().map(kept).collect());
        self.with_gradient_of(&hollow)
    }

    /// Checks that the host may learn its elements.
    #[inline]
    pub(super) fn check_readable(&self) -> Result<()> {
        ensure!(
            !self.is_tracked(),
            InvalidInput,
            "cannot read a float that is being differentiated, as its gradient would be lost; keep it on the device, \
             as with sum_on_device, or make it a constant with detach"
        );
        Ok(())
    }
}
