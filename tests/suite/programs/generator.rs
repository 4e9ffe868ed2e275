//! Makes a random program on arrays step by step, and runs it beside the same in `ndarray`.

use gpuvec::{Context, Edge, ErrorKind, GpuArray, GpuCsr, GpuVec, Result, iterate, step};
use ndarray::{ArrayD, ArrayViewD, Axis, Dimension, Slice};

use crate::products::product;
use crate::support::*;

/// An array, and what it should hold.
#[derive(Clone)]
pub struct Pair(pub GpuArray<i32>, pub ArrayD<i32>);

pub struct Program {
    ctx: Context,
    rng: fastrand::Rng,
    /// The most elements that a step aims for.
    most: usize,
    /// Whether it evaluates after every operation, as the *eager twin* of the program with the same seed.
    pub is_eager: bool,
    /// Whether a call may run out of memory. Its step is then left out.
    pub may_run_out: bool,
    /// The arrays that it holds.
    pub pairs: Vec<Pair>,
    /// How many of the first are a loop's state, and keep their places and shapes.
    state: usize,
    /// The steps so far, for a failure's message.
    pub history: String,
}

/// Ends an operation within a step.
trait Operation: Sized {
    fn done(self, is_eager: bool) -> Self;
}

impl<T: gpuvec::Element> Operation for GpuArray<T> {
    fn done(self, is_eager: bool) -> Self {
        is_eager.then(|| self.eval().unwrap());
        self
    }
}

fn row_major(view: ArrayViewD<'_, i32>, shape: &[usize]) -> ArrayD<i32> {
    shaped(shape, view.iter().copied().collect())
}

fn with_extent(shape: &[usize], axis: usize, extent: usize) -> Vec<usize> {
    [&shape[..axis], &[extent], &shape[axis + 1..]].concat()
}

fn combined(a: &ArrayD<i32>, b: &ArrayD<i32>, op: fn(i32, i32) -> i32) -> ArrayD<i32> {
    let mut result = a.clone();
    result.zip_mut_with(b, |a, &b| *a = op(*a, b));
    result
}

fn by_lane(data: &ArrayD<i32>, axis: usize, change: impl Fn(&mut Vec<i32>)) -> ArrayD<i32> {
    let mut result = data.clone();
    for mut lane in result.lanes_mut(Axis(axis)) {
        let mut elements = lane.to_vec();
        change(&mut elements);
        lane.assign(&ndarray::aview1(&elements));
    }
    result
}

impl Program {
    pub fn new(ctx: &Context, seed: u32, most: usize) -> Self {
        let (ctx, rng, history) =
            (ctx.clone(), fastrand::Rng::with_seed(seed.into()), format!("seed {seed}:"));
        Self { ctx, rng, most, is_eager: false, may_run_out: false, pairs: Vec::new(), state: 0, history }
    }

    /// `None` if memory has run out, and that was to be expected.
    fn unless_full<T>(&self, result: Result<T>) -> Option<T> {
        match result {
            Err(error) if self.may_run_out && error.kind() == ErrorKind::OutOfMemory => None,
            result => Some(result.expect(&self.history)),
        }
    }

    fn check(&self, Pair(array, data): &Pair) {
        assert_eq!(array.shape(), data.shape(), "{}", self.history);
        let is_right = self.unless_full(array.to_vec()).is_none_or(|got| got.iter().eq(data));
        assert!(is_right, "{}\n{array}\nis not\n{data}", self.history);
    }

    fn note(&mut self, step: std::fmt::Arguments<'_>) {
        self.history += &format!(" {step}");
    }

    fn shape(&mut self) -> Vec<usize> {
        let (rank, mut shape) =
            (if self.rng.bool() { self.rng.usize(1..=3) } else { self.rng.usize(..=8) }, vec![]);
        for _ in 0..rank {
            let extent = match self.rng.u8(..40) {
                0 => 0,
                1..8 => self.rng.usize(15..70),
                8..24 if self.most > TILE => self.rng.usize(200..TILE + ROW),
                _ => self.rng.usize(1..=5),
            };
            shape.push(extent.min(self.most / shape.iter().map(|&n: &usize| n.max(1)).product::<usize>()));
        }
        self.rng.shuffle(&mut shape);
        shape
    }

    /// Another shape with as many elements.
    fn regrouped(&mut self, len: usize) -> Vec<usize> {
        let (mut shape, mut rest) = (vec![1; self.rng.usize(usize::from(len != 1)..=5)], len);
        while rest != 1 {
            let (factor, axis) =
                ((2..=rest).find(|&n| rest % n == 0).unwrap_or(0), self.rng.usize(..shape.len()));
            shape[axis] *= factor;
            rest = rest.checked_div(factor).unwrap_or(1);
        }
        shape
    }

    fn fresh(&mut self, shape: &[usize]) -> Result<Pair> {
        let (len, kind, own) = (shape.iter().product(), self.rng.u8(..6), &self.ctx.clone());
        self.note(format_args!("fresh({kind}, {shape:?})"));
        Ok(match kind {
            0 => Pair(GpuArray::full(own, shape, 7), ArrayD::from_elem(shape, 7)),
            1 => Pair(GpuVec::iota(own, len).reshape(shape), shaped(shape, (0..len as i32).collect())),
            2 => {
                let draws = |ctx| gpuvec::Rng::new(1).bits(ctx, len);
                Pair(draws(own).reshape(shape), shaped(shape, draws(ctx()).to_vec()?))
            }
            _ => {
                let data = tame(len, self.rng.u64(..));
                Pair(GpuArray::from_slice(own, shape, &data)?, shaped(shape, data))
            }
        })
    }

    /// Something that broadcasts to a shape: if it can be, a part of an earlier array.
    fn operand(&mut self, shape: &[usize]) -> Result<Pair> {
        let skipped = if self.rng.bool() { 0 } else { self.rng.usize(..=shape.len()) };
        let own: Vec<_> =
            shape[skipped..].iter().map(|&n| if self.rng.u8(..4) == 0 { 1 } else { n }).collect();
        let (len, n) = (own.iter().product(), self.rng.usize(..self.pairs.len()));
        let Pair(array, data) = &self.pairs[n];
        if data.len() < len {
            return self.fresh(&own);
        }
        let start = self.rng.usize(..=data.len() - len);
        let elements = data.iter().skip(start).take(len).copied().collect();
        let part =
            array.reshape([data.len()]).done(self.is_eager).slice(start..start + len).done(self.is_eager);
        self.note(format_args!("(#{n} from {start} as {own:?})"));
        Ok(Pair(part.reshape(&own).done(self.is_eager), shaped(&own, elements)))
    }

    /// A start, an end and a step.
    fn span(&mut self, extent: usize) -> (usize, usize, usize) {
        let (start, end) = (self.rng.usize(..=extent / 2), extent - self.rng.usize(..=extent / 2));
        (start, end, if self.rng.bool() { 1 } else { self.rng.usize(2..=3) })
    }

    fn indices(&mut self, extent: usize) -> Result<(GpuVec<u32>, Vec<usize>)> {
        let count = if extent == 0 { 0 } else { self.rng.usize(..=extent + 2) };
        let indices: Vec<_> = (0..count).map(|_| self.rng.usize(..extent)).collect();
        self.note(format_args!("at {count} indices"));
        let narrow: Vec<_> = indices.iter().map(|&i| i as u32).collect();
        Ok((GpuVec::from_slice(&self.ctx, &narrow)?, indices))
    }

    /// A step that needs no axis.
    fn whole(&mut self, Pair(mut array, data): Pair) -> Result<Pair> {
        let eager = self.is_eager;
        let (shape, rank, kind) = (data.shape(), data.ndim(), self.rng.u8(..15));
        self.note(format_args!("whole({kind})"));
        Ok(match kind {
            0 | 1 => {
                let shape = self.regrouped(data.len());
                Pair(array.reshape(&shape), row_major(data.view(), &shape))
            }
            2 => {
                let mut axes: Vec<_> = (0..rank).collect();
                self.rng.shuffle(&mut axes);
                self.note(format_args!("{axes:?}"));
                Pair(array.permute(&axes), data.permuted_axes(axes))
            }
            3 if rank < 8 && data.len() < self.most => {
                let (axis, extent) =
                    (self.rng.usize(..=rank), self.rng.usize(1..=(self.most / data.len().max(1)).min(20)));
                let data = data.insert_axis(Axis(axis));
                let shape = with_extent(data.shape(), axis, extent);
                Pair(
                    array.insert_axis(axis).done(eager).broadcast_to(&shape),
                    data.broadcast(shape).unwrap().to_owned(),
                )
            }
            4 if rank >= 2 => {
                let short = [&shape[..rank - 2], &[shape[rank - 2].min(shape[rank - 1])]].concat();
                let diagonal =
                    ArrayD::from_shape_fn(short, |at| data[&[at.slice(), &[at[rank - 2]]].concat()[..]]);
                Pair(array.t().done(eager).diagonal(), diagonal)
            }
            5 if (1..self.most / 4).contains(&data.len()) => {
                let (width, flat) =
                    (self.rng.usize(1..=data.len().min(20)), data.iter().copied().collect::<Vec<_>>());
                let windows = flat.windows(width).flatten().copied().collect();
                Pair(
                    array.reshape([flat.len()]).done(eager).flatten().windows(width),
                    shaped(&[flat.len() - width + 1, width], windows),
                )
            }
            6 => {
                let other = self.operand(shape)?;
                array += other.0;
                Pair(array, combined(&data, &other.1, i32::wrapping_add))
            }
            7 => {
                let total = data.iter().copied().fold(0, i32::wrapping_add);
                let on_device = array.reshape([data.len()]).done(eager).flatten().sum_on_device()?;
                eager.then(|| on_device.eval()).transpose()?;
                Pair(on_device ^ &array, data.mapv(|x| total ^ x))
            }
            8 => {
                let other = self.operand(shape)?;
                Pair(
                    other.0.less(&array).done(eager).select(&array, &other.0),
                    combined(&data, &other.1, i32::max),
                )
            }
            10 | 11 => {
                let (other, iterations) = (self.operand(shape)?, self.rng.usize(..5));
                let axis = self.rng.choice(0..rank).filter(|_| kind == 11);
                let body = |x: GpuArray<i32>| {
                    let moved = axis.into_iter().fold(x, |x, axis| x.roll(axis, 1).done(eager));
                    ((moved * 3).done(eager) + &other.0).done(eager)
                };
                let in_rust = |x: ArrayD<i32>, _| {
                    let moved = axis.into_iter().fold(x, |x, axis| {
                        by_lane(&x, axis, |lane| {
                            let by = lane.len().min(1);
                            lane.rotate_right(by)
                        })
                    });
                    combined(&moved, &other.1, |a, b| a.wrapping_mul(3).wrapping_add(b))
                };
                let last = if eager {
                    (0..iterations).fold(array, |x, _| body(x))
                } else {
                    iterate(iterations, array, body)
                };
                Pair(last, (0..iterations).fold(data, in_rust))
            }
            // Too heavy to compute again for each element of a broadcast.
            9 => Pair(((array / 3).done(eager) % 1009).done(eager) / 2, data / 3 % 1009 / 2),
            _ => {
                let other = self.operand(shape)?;
                Pair(
                    (other.0 * 3).done(eager) - array,
                    combined(&data, &other.1, |a, b| b.wrapping_mul(3).wrapping_sub(a)),
                )
            }
        })
    }

    fn view(&mut self, Pair(array, mut data): Pair, axis: usize) -> Result<Pair> {
        let (extent, kind) = (data.shape()[axis], self.rng.u8(..11));
        let offset = self.rng.isize(-2 - extent as isize..=extent as isize + 2);
        self.note(format_args!("view({kind}, {offset})"));
        Ok(match kind {
            0 => {
                data.invert_axis(Axis(axis));
                Pair(array.flip(axis), data)
            }
            1 => {
                let places = offset.rem_euclid(extent.max(1) as isize) as usize;
                Pair(array.roll(axis, offset), by_lane(&data, axis, |lane| lane.rotate_right(places)))
            }
            2 => {
                let fill = self.operand(data.shape())?;
                let mut shifted = fill.1.broadcast(data.shape()).unwrap().to_owned();
                for (from, slice) in data.axis_iter(Axis(axis)).enumerate() {
                    if let Some(to) = from.checked_add_signed(offset).filter(|&to| to < extent) {
                        shifted.index_axis_mut(Axis(axis), to).assign(&slice);
                    }
                }
                Pair(array.shift(axis, offset, fill.0), shifted)
            }
            3 if extent > 0 => {
                let index = offset.unsigned_abs() % extent;
                Pair(array.slice_axis(axis, index), data.index_axis_move(Axis(axis), index))
            }
            4 => {
                let (on_device, indices) = self.indices(extent)?;
                Pair(array.take(axis, &on_device)?, data.select(Axis(axis), &indices))
            }
            5 if extent > 0 && data.len() < self.most => {
                let (before, after) =
                    (offset.unsigned_abs() % (extent + 1), self.rng.usize(..=extent.min(3)));
                let mut widths = vec![(0, 0); data.ndim()];
                widths[axis] = (before, after);
                let origins: Vec<_> =
                    (0..before + extent + after).map(|i| (i + extent - before) % extent).collect();
                Pair(array.pad(&widths, Edge::Wrap), data.select(Axis(axis), &origins))
            }
            6 if data.len() < self.most => {
                let origins: Vec<_> = (0..2 * extent).map(|i| i / 2).collect();
                Pair(array.repeat_axis(axis, 2), data.select(Axis(axis), &origins))
            }
            7 if data.ndim() > 1 => {
                let last = data.ndim() - 1;
                data.indexed_iter_mut()
                    .for_each(|(at, x)| *x *= i32::from(at[last] as isize - at[last - 1] as isize <= offset));
                Pair(array.tril(offset), data)
            }
            _ => {
                let (start, end, by) = self.span(extent);
                self.note(format_args!("{start}..{end};{by}"));
                data.slice_axis_inplace(Axis(axis), Slice::from(start..end).step_by(by as isize));
                Pair(array.slice_axis(axis, step(start..end, by)), data)
            }
        })
    }

    fn write(&mut self, Pair(mut array, mut data): Pair, axis: usize, is_state: bool) -> Result<Pair> {
        let eager = self.is_eager;
        // A loop's state keeps its shape.
        let (extent, kind) = (data.shape()[axis], self.rng.u8(if is_state { 2..11 } else { 0..11 }));
        let (start, end, by) = self.span(extent);
        self.note(format_args!("write({kind}, {start}..{end};{by})"));
        let part = Slice::from(start..end).step_by(by as isize);
        match kind {
            4 | 9 | 10 => {
                let (on_device, indices) = self.indices(extent)?;
                let shape = with_extent(data.shape(), axis, indices.len());
                let values = self.operand(&shape)?;
                let combine: fn(i32, i32) -> i32 = match kind {
                    4 => array.scatter_add_axis(axis, &on_device, values.0).map(|()| i32::wrapping_add)?,
                    9 => array.scatter_max_axis(axis, &on_device, values.0).map(|()| i32::max)?,
                    _ => array.scatter_axis(axis, &on_device, values.0).map(|()| |_, new| new)?,
                };
                for (&index, slice) in
                    indices.iter().zip(values.1.broadcast(shape).unwrap().axis_iter(Axis(axis)))
                {
                    data.index_axis_mut(Axis(axis), index).zip_mut_with(&slice, |a, &b| *a = combine(*a, b));
                }
            }
            5 => {
                let len = (end - start).div_ceil(by);
                array.assign_axis(
                    axis,
                    step(start..end, by),
                    (array.flip(axis).done(eager).slice_axis(axis, ..len).done(eager) ^ 5).done(eager),
                );
                let value =
                    data.slice_axis(Axis(axis), Slice::from(extent - len..).step_by(-1)).mapv(|x| x ^ 5);
                data.slice_axis_mut(Axis(axis), part).assign(&value);
            }
            2 if start < extent => {
                let value = self.operand(data.index_axis(Axis(axis), start).shape())?;
                array.assign_axis(axis, start, value.0);
                data.index_axis_mut(Axis(axis), start).assign(&value.1);
            }
            3 if axis == 1 => {
                let rows = self.span(data.shape()[0]);
                let mut target = data.slice_axis_mut(Axis(1), part);
                target.slice_axis_inplace(Axis(0), Slice::from(rows.0..rows.1).step_by(rows.2 as isize));
                let value = self.operand(target.shape())?;
                array.assign((step(rows.0..rows.1, rows.2), step(start..end, by)), value.0);
                target.assign(&value.1);
            }
            0 if data.len() < self.most => {
                let other = self.fresh(&with_extent(data.shape(), axis, start))?;
                array = GpuArray::concat(axis, &[&array, &other.0, &array])?;
                data = ndarray::concatenate(Axis(axis), &[data.view(), other.1.view(), data.view()]).unwrap();
            }
            6 => {
                // From the same positions, through a slice that is given away or that outlives the statement.
                let (own, value) = (
                    array.slice_axis(axis, step(start..end, by)),
                    self.operand(data.slice_axis(Axis(axis), part).shape())?,
                );
                let _kept = self.rng.bool().then(|| own.clone());
                array.assign_axis(axis, step(start..end, by), (own.done(eager) - value.0).done(eager));
                data.slice_axis_mut(Axis(axis), part).zip_mut_with(&value.1, |a, &b| *a = a.wrapping_sub(b));
            }
            7 if start < extent => {
                array.assign_axis(axis, start, array.slice_axis(axis, end.max(1) - 1).done(eager));
                let value = data.index_axis(Axis(axis), end.max(1) - 1).to_owned();
                data.index_axis_mut(Axis(axis), start).assign(&value);
            }
            1 if data.len() < self.most && data.ndim() < 8 => {
                let (other, axis) = (self.fresh(data.shape())?, axis + start % 2);
                array = GpuArray::stack(axis, &[&other.0, &array])?;
                data = ndarray::stack(Axis(axis), &[other.1.view(), data.view()]).unwrap();
            }
            _ => {
                let value = self.operand(data.slice_axis(Axis(axis), part).shape())?;
                array.assign_axis(axis, step(start..end, by), value.0);
                data.slice_axis_mut(Axis(axis), part).assign(&value.1);
            }
        }
        Ok(Pair(array, data))
    }

    fn along(&mut self, Pair(array, data): Pair, axis: usize) -> Result<Pair> {
        let eager = self.is_eager;
        let (has_elements, kind) = (data.shape()[axis] > 0, self.rng.u8(..13));
        self.note(format_args!("along({kind})"));
        let reduced = |start, op: fn(i32, i32) -> i32| data.fold_axis(Axis(axis), start, |&a, &b| op(a, b));
        Ok(match kind {
            0 => Pair((array | 1).done(eager).product_axis(axis), reduced(1, |a, b| a.wrapping_mul(b | 1))),
            1 => Pair(
                array.less(0).done(eager).count_axis(axis).done(eager).cast(),
                reduced(0, |a, b| a + i32::from(b < 0)),
            ),
            2 if has_elements => {
                let first_lowest =
                    |lane: ndarray::ArrayView1<'_, i32>| (0..lane.len()).min_by_key(|&i| lane[i]);
                Pair(
                    array.argmin_axis(axis),
                    data.map_axis(Axis(axis), |lane| first_lowest(lane).unwrap() as i32),
                )
            }
            3 | 4 if has_elements => {
                let tops = reduced(i32::MIN, i32::max).insert_axis(Axis(axis));
                Pair(
                    &array - array.max_axis(axis).done(eager).insert_axis(axis).done(eager),
                    combined(&data, &tops, i32::wrapping_sub),
                )
            }
            5 => {
                let mut sums = data.clone();
                sums.accumulate_axis_inplace(Axis(axis), |&before, x| *x = x.wrapping_add(before));
                Pair(array.cumsum_axis(axis)?, sums)
            }
            6 => Pair(array.sorted_axis(axis)?, by_lane(&data, axis, |lane| lane.sort())),
            8 => {
                let sorted = by_lane(&data, axis, |lane| lane.sort_by(|a, b| b.cmp(a)));
                let count = data.shape()[axis].min(self.rng.usize(1..6));
                let positions = array.top_k_axis::<u32>(axis, count)?.1;
                Pair(
                    array.take_along_axis(axis, &positions)?,
                    sorted.slice_axis(Axis(axis), Slice::from(..count)).to_owned(),
                )
            }
            9 | 10 if axis > 0 => {
                let sums = reduced(0, i32::wrapping_add).fold_axis(Axis(0), 0i32, |a, &b| a.wrapping_add(b));
                Pair(array.sum_axes([0, axis]), sums)
            }
            // The errors of the transforms are far below a half.
            #[cfg(feature = "complex")]
            7 if has_elements => {
                let spectrum =
                    (array % 64).done(eager).cast::<f32>().done(eager).rfft_axis(axis)?.done(eager);
                let twice =
                    (&spectrum + &spectrum).done(eager).irfft_axis(axis, data.shape()[axis])?.done(eager);
                Pair(twice.round().done(eager).cast(), data % 64 * 2)
            }
            _ => Pair(array.sum_axis(axis), reduced(0, i32::wrapping_add)),
        })
    }

    /// A matrix, or a batch of them, times another on either side.
    fn multiplied(&mut self, Pair(array, data): Pair) -> Result<Pair> {
        let eager = self.is_eager;
        let (shape, last, kind) = (data.shape(), data.ndim() - 1, self.rng.u8(..3));
        let [axis, kept] = if kind == 0 { [last, last - 1] } else { [last - 1, last] };
        let room = self.most * shape[axis].min(shape[kept]) / data.len().max(1);
        let extent = self.rng.usize(1..=room.clamp(1, 70));
        self.note(format_args!("multiplied({kind}, {extent})"));
        if kind == 2 && last == 1 {
            let mut dense = ArrayD::zeros(&[extent, shape[0]][..]);
            let places = (0..3 * shape[0]).map(|_| {
                (self.rng.usize(..extent).min(self.rng.usize(..extent)), self.rng.usize(..shape[0]), 3)
            });
            let triplets: Vec<_> = places.collect();
            triplets.iter().for_each(|&(row, column, value)| dense[[row, column]] += value);
            let sparse = GpuCsr::from_triplets(&self.ctx, [extent, shape[0]], &triplets)?;
            return Ok(Pair(sparse.matmul(&array), product(&dense, &data)));
        }
        let own = with_extent(&with_extent(shape, kept, shape[axis]), axis, extent);
        let own = &own[self.rng.usize(..last)..];
        let Pair(other, other_data) = self.operand(own)?;
        let (other, other_data) =
            (other.broadcast_to(own).done(eager), other_data.broadcast(own).unwrap().to_owned());
        Ok(match kind {
            0 => Pair(array.matmul(&other), product(&data, &other_data)),
            _ => Pair(other.matmul(&array), product(&other_data, &data)),
        })
    }

    /// An array that is taken out of the list may be written in place.
    fn step(&mut self) {
        let n = if self.rng.bool() { self.pairs.len() - 1 } else { self.rng.usize(..self.pairs.len()) };
        let (is_state, kind) = (n < self.state, self.rng.u8(..9));
        let axis = self.rng.choice(0..self.pairs[n].1.ndim());
        let is_taken = self.pairs.len() > 1
            && self.rng.bool()
            && (!is_state || kind == 2 && axis.is_some() && !self.may_run_out);
        let pair = if is_taken { self.pairs.remove(n) } else { self.pairs[n].clone() };
        self.note(format_args!("\n#{n} {:?}, taken: {is_taken}, axis: {axis:?}:", pair.1.shape()));
        let result = match (axis, kind) {
            (_, 8) if pair.1.ndim() > 1 => self.multiplied(pair),
            (Some(axis), 0 | 1) => self.view(pair, axis),
            (Some(axis), 2) => self.write(pair, axis, is_state),
            (Some(axis), 3 | 4) => self.along(pair, axis),
            _ => self.whole(pair),
        };
        let Some(Pair(array, data)) = self.unless_full(result) else { return };
        let result = Pair(array.done(self.is_eager), data);
        match self.rng.u8(..12) {
            0 => self.check(&result),
            1 => self.check_sum(&result),
            _ => {}
        }
        self.pairs.insert(if is_state && is_taken { n } else { self.pairs.len() }, result);
    }

    fn check_sum(&self, Pair(array, data): &Pair) {
        let expected = data.iter().copied().fold(0, i32::wrapping_add);
        assert!(self.unless_full(array.sum()).is_none_or(|sum| sum == expected), "{}", self.history);
    }

    /// A plain loop over all the arrays. Each iteration takes the same steps, mixes their results into its
    /// state, and drops them.
    pub fn plain_loop(&mut self, iterations: usize, steps: usize) {
        let (body, written) = (self.rng.u64(..), self.history.len());
        self.state = self.pairs.len();
        for iteration in 0..iterations {
            self.rng.seed(body);
            self.history.truncate(written);
            self.note(format_args!("\niteration {iteration} of {iterations}:"));
            (0..steps).for_each(|_| self.step());
            for n in 0..self.state {
                let shape = self.pairs[n].1.shape().to_vec();
                let other = self.operand(&shape);
                let (Some(other), eager) = (self.unless_full(other), self.is_eager) else { continue };
                let Pair(array, data) = &mut self.pairs[n];
                if self.rng.bool() {
                    *array += other.0;
                } else {
                    *array = other.0 + &*array;
                }
                *array = (array.clone().done(eager) ^ 5).done(eager);
                *data = combined(data, &other.1, |a, b| a.wrapping_add(b) ^ 5);
            }
            self.pairs.truncate(self.state);
        }
        self.state = 0;
    }

    /// Adds a new array.
    pub fn start(&mut self) {
        let shape = self.shape();
        let first = self.fresh(&shape);
        let zeros = || Pair(GpuArray::zeros(&self.ctx, &shape), ArrayD::zeros(&shape[..]));
        self.pairs.push(self.unless_full(first).unwrap_or_else(zeros));
    }

    /// Takes so many steps, and now and then drops an array or loops.
    pub fn run(&mut self, steps: usize) {
        for _ in 0..steps {
            match self.rng.u8(..24) {
                0..3 if self.pairs.len() > 1 => drop(self.pairs.remove(self.rng.usize(..self.pairs.len()))),
                3 => {
                    self.pairs.drain(..self.pairs.len().saturating_sub(2));
                    let (iterations, steps) =
                        (self.rng.usize(2..if on_host() { 40 } else { 4 }), self.rng.usize(..3));
                    self.plain_loop(iterations, steps);
                }
                _ => self.step(),
            }
        }
    }

    /// Reads and drops every array.
    pub fn finish(mut self) {
        if self.rng.bool() {
            self.unless_full(gpuvec::eval_together(
                &self.pairs.iter().map(|pair| &pair.0 as _).collect::<Vec<_>>(),
            ));
        }
        while let Some(pair) = self.pairs.pop() {
            let n = self.pairs.len();
            self.note(format_args!("\nreading #{n}"));
            self.check_sum(&pair);
            self.check(&pair);
        }
    }
}
