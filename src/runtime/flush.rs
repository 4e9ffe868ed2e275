//! The flush policy: which pending nodes an evaluation looks at beside its roots, and when the context
//! evaluates unasked. So loops need no `eval`.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use super::evaluate::Occasion;
use super::{Expr, Pass, Tracing};
use crate::graph::{Claim, Graph, Node, Stop, Walk};
use crate::plan::{Memo, NEGLIGIBLE_BYTES};
use crate::runtime::Context;
use crate::shape::Few;

/// So many new nodes show several iterations of any body that fits a kernel, and are then cut into pieces.
const MANY_NODES: usize = 1024;

/// A loop that keeps moving to new threads is cut after so many.
const VERY_MANY_NODES: u64 = 1 << 13;

/// A held node is recent for so many evaluations, which are about the most in a loop's iteration.
const RECENT: u8 = 4;

/// The most threads that have recent nodes.
const MAX_THREADS: usize = 32;

/// The most older nodes that are searched for the readers of an update's target.
const FEW_OLDER: usize = 256;

/// The most reductions that wait for each other.
const MAX_REDUCTIONS: usize = 8;

/// The most entries of a walk that nobody asked for, while a failed one is being paid off.
const SHORT_WALK: usize = 256;

/// A context's pending nodes. Its lock also covers every walk, plan and claim.
#[derive(Default)]
pub(crate) struct Backlog {
    serial: u64,
    /// Apart for each thread, as interleaved loops would repeat no kernel.
    recent: Vec<Recent>,
    older: Vec<Tracked>,
    /// The results of `+=` and the like, which [`Context::finish`] starts at the latest.
    updates: Vec<Weak<Node>>,
    /// Reductions to a scalar that wait to share a pass, and how many elements each of them reduces.
    reductions: (Few<Weak<Node>, MAX_REDUCTIONS>, usize),
    evictable: Vec<Weak<Node>>,
    /// All pending nodes are searched for dead buffers before more memory than this is in use.
    watermark: usize,
    /// How many new nodes it takes to pay for the last evaluation that failed. Each attempt walks the whole
    /// chain, so they must get rarer as it grows.
    pub(super) debt: usize,
    pub(super) plans: Memo,
    /// Whether a thread waits for a claim.
    pub is_awaited: bool,
}

struct Recent {
    thread: Claim,
    nodes: Vec<Tracked>,
    /// How many of them the last evaluation left.
    inherited: usize,
}

struct Tracked {
    node: Weak<Node>,
    /// The evaluations that have seen it, and its entry in the current one.
    age: u8,
    entry: Option<u32>,
}

/// The nodes that an evaluation looks at.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Scope {
    Roots,
    /// Also the thread's recent ones.
    Recent,
    All,
}

/// Adds to a list, which first loses what is no longer wanted if it would have to grow.
fn push_pruned<T>(list: &mut Vec<T>, item: T, is_wanted: impl FnMut(&T) -> bool) {
    if list.len() == list.capacity() {
        list.retain(is_wanted);
        list.reserve(list.len());
    }
    list.push(item);
}

impl Tracked {
    fn is_alive(&self) -> bool {
        self.node.strong_count() > 0
    }

    /// Adds the node to a walk, unless it is stored or another thread is at it. Gives whether to go on.
    #[inline]
    fn add_to(&mut self, walk: &mut Walk) -> bool {
        let outcome = self.node.upgrade().map(|node| walk.add(node));
        self.entry = if let Some(Ok(id)) = outcome { Some(id as u32) } else { None };
        !matches!(outcome, Some(Err(Stop::TooLong)))
    }

    /// Whether it may still matter after a walk. A pending node is found again through whatever holds it.
    fn is_wanted(&mut self, graph: &Graph) -> bool {
        let entry = self.entry.take().and_then(|id| graph.0.get(id as usize));
        entry.map_or_else(
            || self.is_alive(),
            |entry| entry.is_held && (entry.buffer.is_none() || entry.generation > 0),
        )
    }
}

impl Backlog {
    #[inline]
    fn own(&mut self) -> &mut Recent {
        let thread = Claim::of_this_thread();
        let place = self.recent.iter().rposition(|recent| recent.thread == thread).unwrap_or_else(|| {
            if self.recent.len() == MAX_THREADS {
                self.recent
                    .remove(0)
                    .nodes
                    .into_iter()
                    .for_each(|node| push_pruned(&mut self.older, node, Tracked::is_alive));
            }
            self.recent.push(Recent { thread, nodes: Vec::new(), inherited: 0 });
            self.recent.len() - 1
        });
        &mut self.recent[place]
    }

    /// The most entries that a walk may add unasked.
    pub(super) fn walk_limit(&self) -> usize {
        if self.debt > 0 { SHORT_WALK } else { usize::MAX }
    }

    /// Adds the nodes of a scope to a walk over the roots. Gives its length after the thread's own.
    pub(super) fn add_to(&mut self, walk: &mut Walk, scope: Scope) -> usize {
        walk.limit = self.walk_limit().saturating_add(walk.len());
        if scope >= Scope::Recent {
            self.own().nodes.iter_mut().all(|node| node.add_to(walk));
        }
        let own = walk.len();
        if scope == Scope::All {
            let others = self.recent.iter_mut().filter(|recent| recent.thread != Claim::of_this_thread());
            others.flat_map(|recent| &mut recent.nodes).chain(&mut self.older).all(|node| node.add_to(walk));
            self.evictable.iter().filter_map(Weak::upgrade).for_each(|node| drop(walk.add(node)));
        }
        own
    }

    /// Forgets what a walk has shown to be of no more interest.
    pub(super) fn review(&mut self, graph: &Graph, scope: Scope) {
        if scope == Scope::All {
            let others = self.recent.iter_mut().filter(|recent| recent.thread != Claim::of_this_thread());
            for nodes in others.map(|recent| &mut recent.nodes).chain([&mut self.older]) {
                nodes.retain_mut(|node| node.is_wanted(graph));
            }
        }
        if scope >= Scope::Recent {
            let mut nodes = std::mem::take(&mut self.own().nodes);
            nodes.retain_mut(|node| {
                node.age += 1;
                let (is_wanted, is_recent) = (node.is_wanted(graph), node.age <= RECENT);
                if is_wanted && !is_recent {
                    let node = Tracked { node: std::mem::take(&mut node.node), ..*node };
                    push_pruned(&mut self.older, node, Tracked::is_alive);
                }
                is_wanted && is_recent
            });
            let own = self.own();
            (own.inherited, own.nodes) = (nodes.len(), nodes);
        }
    }

    pub(super) fn is_over_watermark(&self, bytes: usize) -> bool {
        bytes > self.watermark.max(NEGLIGIBLE_BYTES)
    }

    /// Notes that so many bytes were in use, or about to be, with too few of them dead to do anything about.
    pub(super) fn raise_watermark(&mut self, bytes: usize) {
        self.watermark = self.watermark.max(bytes.saturating_add(bytes / 8));
    }

    pub fn reset_watermark(&mut self) {
        self.watermark = 0;
    }

    /// Whether a search of all pending nodes would be short.
    pub(super) fn has_few_older(&mut self) -> bool {
        self.older.retain(Tracked::is_alive);
        self.older.len() <= FEW_OLDER
    }

    pub(super) fn note_evictable(&mut self, node: &Arc<Node>) {
        push_pruned(&mut self.evictable, Arc::downgrade(node), |node| node.strong_count() > 0);
    }
}

impl Expr {
    /// Takes the result of `+=` or the like. It joins the work that follows, and the old value's buffer can be reused.
    pub fn update(&mut self, value: Self) {
        let old = std::mem::replace(self, value);
        if !self.is_scalar() && !Tracing::is_on() {
            old.node.is_due.store(false, Ordering::Relaxed);
            self.node.is_due.store(true, Ordering::Relaxed);
            let is_due = |node: &Weak<Node>| {
                node.upgrade().is_some_and(|node| node.is_due.load(Ordering::Relaxed) && !node.has_changed())
            };
            push_pruned(&mut self.ctx.backlog().updates, Arc::downgrade(&self.node), is_due);
        }
    }

    /// Puts off a reduction of `len` elements until it is used or the context evaluates anything else, so that
    /// those that follow it share its pass. Any longer, and it would keep its inputs alive.
    pub fn deferred(self, len: usize) -> Self {
        if Tracing::is_on() {
            return self;
        }
        let can_join = |(waiting, their_len): &(Few<_, MAX_REDUCTIONS>, usize)| {
            *their_len == len && waiting.len() < MAX_REDUCTIONS
        };
        if !can_join(&self.ctx.backlog().reductions) {
            self.ctx.start_reductions();
        }
        if self.node.serial > 0 {
            let (waiting, their_len) = &mut self.ctx.backlog().reductions;
            waiting.push(Arc::downgrade(&self.node));
            *their_len = len;
            self.node.is_due.store(true, Ordering::Relaxed);
            self.ctx.has_reductions().store(true, Ordering::Relaxed);
        }
        self
    }
}

impl Context {
    /// Makes a node from its serial number. If the thread has made many since it last evaluated, they are cut.
    #[inline(always)]
    pub(super) fn record(&self, make: impl FnOnce(u64) -> Arc<Node>) -> Arc<Node> {
        let mut backlog = self.backlog();
        (backlog.serial, backlog.debt) = (backlog.serial + 1, backlog.debt.saturating_sub(1));
        let node = make(backlog.serial);
        if Tracing::takes_node() || node.recipe.is_sink() {
            return node;
        }
        let own = backlog.own();
        own.nodes.push(Tracked { node: Arc::downgrade(&node), age: 0, entry: None });
        let is_long = own.nodes.len() >= own.inherited + MANY_NODES;
        let may_have_moved = node.serial.is_multiple_of(VERY_MANY_NODES) && backlog.recent.len() > 1;
        drop(backlog);
        if is_long || may_have_moved {
            // After a failure they stay pending, and their next read says why.
            let _ = self.evaluate(&[], Occasion::Growth);
        }
        node
    }

    /// Frees dead buffers, if an allocation of so many bytes would otherwise set a new peak.
    pub(crate) fn make_room(&self, bytes: usize) {
        self.start_reductions();
        if bytes > self.pool().room()
            || self.backlog().is_over_watermark(self.pool().usage().live.saturating_add(bytes))
        {
            let _ = self.evaluate(&[], Occasion::Allocation(bytes));
        }
    }

    /// Frees what was stored only to save computing it again. Gives whether there may have been any.
    pub(crate) fn evict(&self) -> bool {
        let mut backlog = self.backlog();
        let had_any = !backlog.evictable.is_empty();
        backlog.evictable.retain(|node| {
            let node = node.upgrade().inspect(|node| {
                if node.claim() == Claim::NONE {
                    node.evict()
                }
            });
            node.is_some_and(|node| node.claim() != Claim::NONE)
        });
        had_any
    }

    /// Queues the reductions that were put off. One that fails stays pending, and its read says why.
    #[inline]
    pub(super) fn start_reductions(&self) {
        if self.has_reductions().load(Ordering::Relaxed) {
            self.has_reductions().store(false, Ordering::Relaxed);
            self.start(|backlog| backlog.reductions.0.drain(..).collect());
        }
    }

    /// Queues all that any thread has put off.
    pub(crate) fn start_all(&self) {
        self.start_reductions();
        self.start(|backlog| std::mem::take(&mut backlog.updates));
    }

    fn start(&self, take: impl FnOnce(&mut Backlog) -> Vec<Weak<Node>>) {
        let mut backlog = self.backlog();
        let mut due = Few::<_, 4>::new();
        for node in take(&mut backlog).iter().filter_map(Weak::upgrade) {
            // The thread that has claimed it may have found it dead.
            while ![Claim::NONE, Claim::DEAD, Claim::of_this_thread()].contains(&node.claim()) {
                backlog = self.wait_for_claims(backlog);
            }
            due.extend(
                (node.is_due.swap(false, Ordering::Relaxed) && node.claim() == Claim::NONE).then_some(node),
            );
        }
        drop(backlog);
        if !due.is_empty() {
            let _ = self.evaluate(&due.iter().collect::<Few<_, 4>>(), Occasion::Asked(Pass::First));
        }
    }
}
