//! Calls that move a sharded vector's elements between members.
//!
//! What has arrived is looked up beside the member's own part, so that part is not copied.

use std::ops::Range;

use super::vec::ShardedVec;
use crate::api::vec::Handle;
use crate::error::Result;
use crate::ir::Op;
use crate::os::concatenated;
use crate::runtime::Expr;
use crate::team::Post;
use crate::{Element, GpuVec};

impl<T: Element> ShardedVec<T> {
    /// All the elements, on every member's host.
    ///
    /// # Errors
    ///
    /// If [the collective call fails](Self#errors).
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.team.collective(self.describe("to_vec"), |call| {
            let mut whole = crate::os::room_for(self.len())?;
            for part in call.exchange(Post::ToAll(self.local.expr.to_bytes()?))? {
                whole.extend(
                    part.chunks_exact(size_of::<T>()).map(bytemuck::checked::pod_read_unaligned::<T>),
                );
            }
            Ok(whole)
        })
    }

    /// The whole vector's [`shift`](GpuVec::shift). Only the elements that change members are sent, and
    /// the result fuses with what uses it.
    ///
    /// # Errors
    ///
    /// If [the collective call fails](Self#errors).
    pub fn shift(&self, offset: isize, fill: T) -> Result<Self> {
        self.moved(format!("shift by {offset}"), &[offset as i128], fill)
    }

    /// The same for [`roll`](GpuVec::roll).
    ///
    /// # Errors
    ///
    /// If [the collective call fails](Self#errors).
    pub fn roll(&self, offset: isize) -> Result<Self> {
        let len = self.len().max(1) as i128;
        let ahead = (offset as i128).rem_euclid(len);
        self.moved(format!("roll by {offset}"), &[ahead - len, ahead], T::default())
    }

    /// Copies of the vector at these offsets, which ascend, and do not overlap.
    fn moved(&self, name: String, offsets: &[i128], fill: T) -> Result<Self> {
        let (team, local) = (&self.team, &self.local.expr);
        let (ranges, own): (Vec<_>, _) = (team.ranges(self.len()).collect(), team.range(self.len()));
        // The elements of one part that an offset takes into another: where they start in each, and how many.
        let crossing = |from: &Range<usize>, offset: i128, to: &Range<usize>| {
            let start = (from.start as i128 + offset).max(to.start as i128);
            let len = (from.end as i128 + offset).min(to.end as i128) - start;
            (len > 0).then(|| {
                [start - offset - from.start as i128, start - to.start as i128, len].map(|n| n as usize)
            })
        };
        let mut subject = self.describe(name);
        subject.fingerprint = subject.fingerprint.and_elements(&[fill]);
        team.collective(subject, |call| {
            local.eval()?;
            let mut bodies = vec![Vec::new(); team.size()];
            for (rank, to) in ranges.iter().enumerate().filter(|&(rank, _)| rank != team.rank()) {
                for [start, _, len] in offsets.iter().filter_map(|&offset| crossing(&own, offset, to)) {
                    let piece = local.part(start, 1, len).to_bytes()?;
                    let earlier = &bodies[rank][..];
                    bodies[rank] =
                        if earlier.is_empty() { piece } else { concatenated([earlier, &piece].into_iter())? };
                }
            }
            let bodies = call.exchange(Post::ToEach(bodies))?;

            let mut unread: Vec<_> = bodies.iter().map(|body| &body[..]).collect();
            let (mut pieces, mut uncovered) = (Vec::new(), own.len());
            for &offset in offsets {
                for (rank, from) in ranges.iter().enumerate() {
                    let Some([start, place, len]) = crossing(from, offset, &own) else { continue };
                    uncovered -= len;
                    if rank == team.rank() {
                        pieces.push((place, local.part(start, 1, len)));
                        continue;
                    }
                    let bytes =
                        unread[rank].split_off(..len * size_of::<T>()).expect("its sender counted alike");
                    pieces.push((
                        place,
                        match len {
                            1 => Expr::scalar(
                                team.context(),
                                bytemuck::checked::pod_read_unaligned::<T>(bytes).to_scalar(),
                            ),
                            _ => Expr::from_bytes(team.context(), T::DTYPE, bytes)?,
                        },
                    ));
                }
            }
            // A stencil's one neighbour needs no upload and no lookup, and can stand in for an unused fill.
            let neighbour = pieces.iter().position(|(_, piece)| uncovered == 0 && piece.is_scalar());
            let fill = neighbour
                .map_or_else(|| Expr::scalar(team.context(), fill.to_scalar()), |n| pieces.remove(n).1);
            let result = pieces.into_iter().fold(fill, |result, (place, piece)| {
                let places = Expr::sequence(team.context(), own.len(), (place as u64).wrapping_neg(), 1);
                if piece.is_scalar() {
                    places.with(Op::Equal, 0u64).select(piece, result)
                } else {
                    piece.gather_or(places, result)
                }
            });
            self.with(self.made, GpuVec::wrap(result.repeated(*local.shape()))).result_of(call)
        })
    }
}
