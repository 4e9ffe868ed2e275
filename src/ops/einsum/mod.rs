//! Sums of products over labelled axes. Operands are contracted pair by pair, each pair as one dense product.

mod path;
mod subscripts;

use self::path::{Costs, Labels};
use self::subscripts::{Subscripts, name};
use crate::error::{Result, ensure};
use crate::ir::Op;
use crate::runtime::Expr;
use crate::shape::{MAX_RANK, Map, Shape, Term};

/// NumPy's limit.
const MAX_OPERANDS: usize = 64;

/// An array with a different label for each axis.
struct Tensor {
    value: Expr,
    labels: Vec<u8>,
}

fn set_of(labels: &[u8]) -> Labels {
    labels.iter().fold(0, |set, label| set | 1 << label)
}

impl Tensor {
    /// Axes with one label become their diagonal, and those of extent 1 are dropped.
    fn new(value: &Expr, all: &[u8]) -> Self {
        let (own, mut labels, mut extents) = (value.shape(), Vec::new(), Vec::new());
        let terms = (0..all.len()).filter(|&axis| own[axis] != 1).map(|axis| {
            let place = labels.iter().position(|&label| label == all[axis]).unwrap_or_else(|| {
                labels.push(all[axis]);
                extents.push(own[axis]);
                labels.len() - 1
            });
            Term::follows(axis, place)
        });
        let (map, shape) = (Map::new(terms), Shape::of(extents));
        Self { value: value.viewed(shape, map, shape.count() == value.len()), labels }
    }

    /// Its labels in a set, in their order.
    fn among(&self, set: Labels) -> Vec<u8> {
        self.labels.iter().copied().filter(|label| set >> label & 1 == 1).collect()
    }

    fn axis(&self, label: u8) -> usize {
        self.labels.iter().position(|&own| own == label).expect("it has the label")
    }

    fn extent(&self, label: u8) -> usize {
        self.value.shape()[self.axis(label)]
    }

    /// With an axis for each group of labels.
    fn grouped<'a>(&self, groups: impl Iterator<Item = &'a [u8]> + Clone) -> Result<Expr> {
        let axes: Vec<_> = groups.clone().flatten().map(|&label| self.axis(label)).collect();
        let extents = groups.map(|group| group.iter().map(|&label| self.extent(label)).product());
        Ok(self.value.permute(&axes).reshape(&Shape::new(&extents.collect::<Vec<_>>())?))
    }

    fn summed(self, kept: Labels) -> Self {
        let axes: Vec<_> = self.among(!kept).into_iter().map(|label| self.axis(label)).collect();
        if axes.is_empty() {
            return self;
        }
        Self {
            value: self.value.over_axes(&axes, |lanes, axis| lanes.reduce(Op::Add, axis)),
            labels: self.among(kept),
        }
    }

    /// The product, summed over all labels but these. It has the batch, then this one's axes, then the other's.
    fn times(self, other: Self, kept: Labels) -> Result<Self> {
        let shared = set_of(&self.labels) & set_of(&other.labels);
        let (a, b) = (self.summed(kept | shared), other.summed(kept | shared));
        let (batch, inner, rows, columns) =
            (a.among(shared & kept), a.among(!kept), a.among(!shared), b.among(!shared));
        let extents = batch.iter().chain(&rows).map(|&label| a.extent(label));
        let shape =
            Shape::new(&extents.chain(columns.iter().map(|&label| b.extent(label))).collect::<Vec<_>>())?;

        // Merged axes may have to be divided for, so the batch keeps its own while there is room.
        let batches = batch.chunks(if batch.len() + 2 > MAX_RANK { MAX_RANK } else { 1 });
        let left = a.grouped(batches.clone().chain([&rows[..], &inner]))?;
        let right = b.grouped(batches.chain([&inner[..], &columns]))?;
        let product =
            if inner.is_empty() { left.binary(Op::Mul, right) } else { left.checked_matmul(&right)? };
        Ok(Self { value: product.reshape(&shape), labels: [batch, rows, columns].concat() })
    }
}

impl Expr {
    pub fn einsum(text: &str, operands: &[&Self]) -> Result<Self> {
        let count = operands.len();
        ensure!(
            count <= MAX_OPERANDS,
            InvalidInput,
            "cannot contract {count} operands: the limit is {MAX_OPERANDS}"
        );
        let shapes: Vec<_> = operands.iter().map(|operand| operand.shape()).collect();
        let Subscripts { inputs, output } = Subscripts::new(text, &shapes)?;
        let mut extents = [1; Labels::BITS as usize];
        for (n, (labels, shape)) in inputs.iter().zip(&shapes).enumerate() {
            operands[n].check_context("contract", operands[0].ctx())?;
            for (axis, (&label, &extent)) in labels.iter().zip(&***shape).enumerate() {
                let known = &mut extents[usize::from(label)];
                let diagonal =
                    labels[..axis].iter().position(|&earlier| earlier == label).map(|axis| shape[axis]);
                ensure!(
                    diagonal.map_or(extent == 1 || [1, extent].contains(known), |other| other == extent),
                    InvalidInput,
                    "cannot contract {text:?} over the shapes {shapes:?}: the axis '{}' has the extents {} and {extent}",
                    name(label),
                    diagonal.unwrap_or(*known)
                );
                *known = if extent == 1 { *known } else { extent };
            }
        }
        let shape = Shape::new(&output.iter().map(|&label| extents[usize::from(label)]).collect::<Vec<_>>())?;

        let costs = Costs { extents: &extents, output: set_of(&output) };
        let mut tensors: Vec<_> =
            operands.iter().zip(&inputs).map(|(value, labels)| Tensor::new(value, labels)).collect();
        while tensors.len() > 1 {
            let sets: Vec<_> = tensors.iter().map(|tensor| set_of(&tensor.labels)).collect();
            let pair @ [a, b] = costs.first_pair(&sets);
            let second = tensors.remove(b);
            let product = tensors.remove(a).times(second, costs.kept(&sets, |n| pair.contains(&n)));
            tensors.insert(a, product.map_err(|cause| cause.during(format_args!("contract {text:?}")))?);
        }
        let result = tensors.remove(0).summed(costs.output);
        let axes =
            output.iter().filter(|label| result.labels.contains(label)).map(|&label| result.axis(label));
        Ok(result.value.permute(&axes.collect::<Vec<_>>()).reshape(&shape))
    }

    /// The sum of products over pairs of axes. The result has this one's other axes, and then the other's.
    pub fn tensordot(&self, other: &Self, axes: [&[usize]; 2]) -> Result<Self> {
        other.check_context("contract", self.ctx())?;
        let shapes = [self.shape(), other.shape()];
        shapes.iter().zip(axes).try_for_each(|(shape, axes)| shape.check_axes("contract", axes))?;
        ensure!(
            axes[0].iter().map(|&axis| shapes[0][axis]).eq(axes[1].iter().map(|&axis| shapes[1][axis])),
            InvalidInput,
            "cannot contract the axes {:?} of the shape {:?} with {:?} of {:?}: their extents differ",
            axes[0],
            shapes[0],
            axes[1],
            shapes[1]
        );
        let paired = |axis: usize| axes[1].iter().position(|&own| own == axis).map(|n| axes[0][n]);
        let left = Tensor { value: self.clone(), labels: (0..self.rank() as u8).collect() };
        let labels = (0..other.rank()).map(|axis| paired(axis).unwrap_or(MAX_RANK + axis) as u8).collect();
        let summed = axes[0].iter().fold(0, |set, axis| set | 1 << axis);
        Ok(left.times(Tensor { value: other.clone(), labels }, !summed)?.value)
    }
}
