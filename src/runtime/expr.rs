//! The untyped handle that every vector, scalar and array wraps.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use super::history::Link;
use crate::dtype::{DType, Scalar};
use crate::graph::{Claim, Facts, Inputs, Node, Recipe};
use crate::runtime::Context;
use crate::shape::{Affine, Shape};

/// A handle to a value with any number of axes. One with none stands for a value of any shape.
pub(crate) struct Expr {
    pub(super) ctx: Context,
    pub(super) node: Arc<Node>,
    pub(super) link: Option<Arc<Link>>,
}

// Out of line, as formulas clone in a thousand places.
impl Clone for Expr {
    #[inline(never)]
    fn clone(&self) -> Self {
        Self { ctx: self.ctx.clone(), node: self.node.clone(), link: self.link.clone() }
    }
}

/// Recognises a value later, and keeps nothing of it alive.
pub(crate) struct Identity(Weak<Node>);

impl Identity {
    pub fn is(&self, value: &Expr) -> bool {
        self.0.as_ptr() == Arc::as_ptr(&value.node)
    }
}

impl Expr {
    #[inline]
    pub fn new(ctx: &Context, node: Arc<Node>) -> Self {
        Self { ctx: ctx.clone(), node, link: None }
    }

    #[inline]
    pub fn leaf(ctx: &Context, dtype: DType, shape: Shape, recipe: Recipe) -> Self {
        Self::new(ctx, Node::leaf(dtype, shape, recipe))
    }

    pub fn filled(ctx: &Context, shape: Shape, value: Scalar) -> Self {
        Self::leaf(ctx, value.dtype, shape, Recipe::Constant(value))
    }

    /// A node with inputs, which the flush policy takes note of.
    #[inline(always)]
    pub fn derive(
        recipe: Recipe,
        dtype: DType,
        shape: Shape,
        operands: impl IntoIterator<Item = Self>,
    ) -> Self {
        let (mut ctx, mut inputs) = (None, Inputs::new());
        let mut links = Vec::new();
        for operand in operands {
            if operand.is_scalar() && operand.node.is_due.load(Ordering::Relaxed) {
                operand.ctx.start_reductions();
            }
            if let Some(cause) = operand.node.loss() {
                return Self::leaf(&operand.ctx, dtype, shape, Recipe::Lost(cause));
            }
            links.extend(operand.link.map(|link| (inputs.len(), link)));
            inputs.push(operand.node);
            ctx.get_or_insert(operand.ctx);
        }
        let ctx = ctx.expect("an operation has an operand");
        if shape.count() == 0 {
            return Self::filled(&ctx, shape, Scalar::zero(dtype));
        }
        if !links.is_empty() {
            return Self::derive_tracked(&ctx, (recipe, dtype, shape), inputs, links);
        }
        let node = ctx.record(|serial| Node::new(dtype, shape, recipe, inputs, serial));
        Self { ctx, node, link: None }
    }

    #[cold]
    fn derive_tracked(
        ctx: &Context,
        (recipe, dtype, shape): (Recipe, DType, Shape),
        inputs: Inputs,
        links: Vec<(usize, Arc<Link>)>,
    ) -> Self {
        let mut operands: Vec<_> = inputs.iter().map(|node| Self::new(ctx, node.clone())).collect();
        links.into_iter().for_each(|(n, link)| operands[n].link = Some(link));
        let node = ctx.record(|serial| Node::new(dtype, shape, recipe.clone(), inputs, serial));
        Self::new(ctx, node).with_rule_of_primitive(recipe, &operands)
    }

    pub fn identity(&self) -> Identity {
        Identity(Arc::downgrade(&self.node))
    }

    #[inline]
    pub fn ctx(&self) -> &Context {
        &self.ctx
    }

    #[inline]
    pub fn node(&self) -> &Arc<Node> {
        &self.node
    }

    #[inline]
    pub fn dtype(&self) -> DType {
        self.node.dtype
    }

    #[inline]
    pub fn shape(&self) -> &Shape {
        &self.node.shape
    }

    #[inline]
    pub fn rank(&self) -> usize {
        self.node.shape.rank()
    }

    /// The number of elements, along all axes.
    #[inline]
    pub fn len(&self) -> usize {
        self.node.len()
    }

    #[inline]
    pub fn is_scalar(&self) -> bool {
        self.rank() == 0
    }

    pub fn facts(&self) -> &Facts {
        &self.node.facts
    }

    /// The stored node that it is, or is a view of, and its positions in that one's buffer.
    #[inline]
    pub fn place(&self) -> Option<(Arc<Node>, Affine)> {
        let _lock = (self.node.has_changed() || self.node.recipe.is_view()).then(|| self.ctx.backlog())?;
        self.node.place()
    }

    pub fn is_pending(&self) -> bool {
        self.len() > 0 && self.place().is_none()
    }

    /// A detached input of its recipe, unless it is stored or a kernel may be overwriting what that is computed from.
    pub fn input(&self, n: usize) -> Option<Self> {
        let _lock = self.ctx.backlog();
        let node = self.node.inputs().into_iter().nth(n).filter(|_| self.node.claim() == Claim::NONE)?;
        Some(Self::new(&self.ctx, node))
    }
}

// A caller's mistake panics before anything has changed.
impl std::panic::UnwindSafe for Expr {}
impl std::panic::RefUnwindSafe for Expr {}
