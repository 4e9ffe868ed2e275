//! The traces that are open on this thread. While a function is traced, what depends on its stand-ins stays pending:
//! evaluations do nothing, and checks on data are collected. The first read of such a value ends that, and from then
//! on the function just runs.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use super::Expr;
use crate::error::{Result, error};
use crate::graph::{Node, TraceId};

/// A longer function runs plainly, as its graph and its plan would take too much memory and time.
const MAX_NODES: usize = 1 << 14;

struct Frame {
    id: Arc<TraceId>,
    nodes: usize,
    /// Whether the function has read any value, be it only one that it has captured.
    has_read: bool,
    /// Whether anything has been evaluated meanwhile. Views of that then take other nodes.
    has_evaluated: bool,
    /// Each is true where a check has failed.
    checks: Vec<Expr>,
    has_failed: bool,
    /// Checks count only if this scalar holds.
    guard: Option<Expr>,
}

thread_local! {
    /// The innermost comes last.
    static FRAMES: RefCell<Vec<Frame>> = const { RefCell::new(Vec::new()) };
    /// Their number. Every operation asks for it, even in a thread-local's destructor.
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

fn with_frames<R: Default>(work: impl FnOnce(&mut [Frame]) -> R) -> R {
    if DEPTH.get() == 0 { R::default() } else { FRAMES.with_borrow_mut(|frames| work(frames)) }
}

impl Frame {
    fn defers(&self, node: &Node) -> bool {
        node.trace >= self.id.number && !self.id.was_seen()
    }
}

/// An open trace. Those of a thread end in the opposite order of their start.
pub(crate) struct Tracing {
    pub id: Arc<TraceId>,
    depth: usize,
}

impl Tracing {
    pub fn new() -> Self {
        let (id, (nodes, has_read, has_evaluated, checks, has_failed, guard)) =
            (TraceId::new(), Default::default());
        FRAMES.with_borrow_mut(|frames| {
            frames.push(Frame { id: id.clone(), nodes, has_read, has_evaluated, checks, has_failed, guard })
        });
        Self { id, depth: DEPTH.replace(DEPTH.get() + 1) }
    }

    /// Whether this thread's new nodes may be a function's, which nothing must start unasked.
    #[inline]
    pub fn is_on() -> bool {
        with_frames(|frames| frames.iter().any(|frame| !frame.id.was_seen()))
    }

    /// The same, and counts a new node.
    #[inline]
    pub(super) fn takes_node() -> bool {
        with_frames(|frames| {
            let Some(frame) = frames.iter_mut().rfind(|frame| !frame.id.was_seen()) else { return false };
            frame.nodes += 1;
            (frame.nodes > MAX_NODES).then(|| frame.id.mark_seen());
            true
        })
    }

    /// Whether an open trace keeps a node pending.
    #[inline]
    pub fn defers(node: &Node) -> bool {
        with_frames(|frames| frames.iter().any(|frame| frame.defers(node)))
    }

    /// Notes that the host is about to learn a node's value. It must not learn what a failed check has left.
    pub fn note_read(node: &Node) -> Result<()> {
        for depth in 0..DEPTH.get() {
            let checks = with_frames(|frames| {
                let frame = &mut frames[depth];
                frame.has_read = true;
                (node.trace >= frame.id.number)
                    .then(|| (frame.id.mark_seen(), std::mem::take(&mut frame.checks)).1)
            });
            if !checks.iter().flatten().all(Expr::holds_nowhere) {
                with_frames(|frames| frames[depth].has_failed = true);
                return Err(error!(
                    InvalidInput,
                    "cannot read a value after a failed check, such as of an index"
                ));
            }
        }
        Ok(())
    }

    #[inline]
    pub(super) fn note_evaluation() {
        with_frames(|frames| frames.iter_mut().for_each(|frame| frame.has_evaluated = true));
    }

    /// Runs work whose reads are the crate's own, and so no sign that a function depends on the host.
    pub fn unnoticed<R>(work: impl FnOnce() -> R) -> R {
        let before: Vec<_> = with_frames(|frames| frames.iter().map(|frame| frame.has_read).collect());
        let result = work();
        with_frames(|frames| {
            frames.iter_mut().zip(before).for_each(|(frame, had_read)| frame.has_read = had_read)
        });
        result
    }

    fn with_frame<R: Default>(&self, work: impl FnOnce(&mut Frame) -> R) -> R {
        with_frames(|frames| work(&mut frames[self.depth]))
    }

    pub fn has_read(&self) -> bool {
        self.id.was_seen() || self.with_frame(|frame| frame.has_read)
    }

    pub fn has_evaluated(&self) -> bool {
        self.with_frame(|frame| frame.has_evaluated)
    }

    /// From now on, checks count only if this scalar holds.
    pub fn guard(&self, test: Expr) {
        self.with_frame(|frame| frame.guard = Some(test));
    }

    /// The checks that are still to be made. `None` if one has failed.
    pub fn checks(&self) -> Option<Vec<Expr>> {
        self.with_frame(|frame| (!frame.has_failed).then(|| frame.checks.clone()))
    }
}

impl Drop for Tracing {
    fn drop(&mut self) {
        let _frames = FRAMES.with_borrow_mut(|frames| frames.split_off(self.depth));
        DEPTH.set(self.depth);
    }
}

impl Expr {
    /// Whether it depends on the arguments of a function that is being traced, so that the host cannot know it.
    pub fn is_traced(&self) -> bool {
        Tracing::defers(&self.node)
    }

    /// Whether this mask of failures is false everywhere. A trace takes that for granted, and checks it on the device.
    pub fn passes(&self) -> bool {
        let frame = with_frames(|frames| {
            let depth = frames.iter().rposition(|frame| frame.defers(&self.node))?;
            Some((depth, frames[depth].guard.clone().filter(|guard| guard.ctx == self.ctx)))
        });
        let Some((depth, guard)) = frame else { return Tracing::unnoticed(|| self.holds_nowhere()) };
        let failures = guard.into_iter().fold(self.clone(), |failures, guard| failures.and(guard));
        with_frames(|frames| frames[depth].checks.push(failures));
        true
    }
}
