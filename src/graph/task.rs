//! Runs kernels: plans one under the context's lock, compiles it outside, launches it and
//! publishes what it stored.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::Array;
use super::cut::split_point;
use super::node::Node;
use super::plan::{Plan, Request};
use super::snapshot::{Blocked, Budget, Snapshot};
use crate::backend::{Launch, View};
use crate::context::{Compiled, Context};
use crate::dtype::Scalar;
use crate::error::{ErrorKind, Result, ensure, error};
use crate::pool::Buffer;
use crate::program::{Ending, Program};

/// The longest vector that is computed, even if it never needs a buffer.
const MAX_LEN: u64 = 1 << 40;

/// One kernel with an ending other than a plain store.
pub(crate) struct Task<'a> {
    ctx: Context,
    ending: Ending,
    len: usize,
    values: Vec<Arc<Node>>,
    targets: &'a [View],
    setting: Option<Scalar>,
    stores_extras: bool,
}

impl<'a> Task<'a> {
    /// The values are consumed, so one that the caller wants to keep must be a clone. `len` is
    /// not 0, and is the length of every value that is not a scalar.
    pub fn new(
        ending: Ending,
        len: usize,
        values: impl IntoIterator<Item = Array>,
        targets: &'a [View],
    ) -> Self {
        let mut ctx = None;
        let values = values.into_iter().map(|value| {
            assert!(value.is_scalar() || value.len() == len);
            ctx = Some(value.ctx);
            value.node
        });
        let values = values.collect();
        Self {
            ctx: ctx.expect("an ending has a value"),
            ending,
            len,
            values,
            targets,
            setting: None,
            stores_extras: true,
        }
    }

    pub fn setting(self, setting: impl Into<Scalar>) -> Self {
        Self { setting: Some(setting.into()), ..self }
    }

    /// For a later pass of one algorithm over the same values, which is no sign of a loop.
    pub fn later_pass(self, is_later: bool) -> Self {
        Self { stores_extras: !is_later, ..self }
    }

    pub fn run(self) -> Result<()> {
        self.run_or_return().map_err(|(error, _)| error)
    }

    /// After a failure, gives back the values.
    pub(super) fn run_or_return(self) -> Result<(), (crate::Error, Vec<Array>)> {
        let Self { ctx, ending, len, targets, setting, stores_extras, .. } = &self;
        let job = Job {
            ctx,
            ending: *ending,
            len: *len,
            roots: &self.values,
            targets,
            setting: *setting,
            stores_extras: *stores_extras,
        };
        let result = job.run();
        result.map_err(|error| {
            (error, self.values.into_iter().map(|node| Array { ctx: self.ctx.clone(), node }).collect())
        })
    }
}

impl Array {
    /// Queues the work that makes this vector ready.
    pub(crate) fn eval(&self) -> Result<()> {
        Job::storing(&self.ctx, std::slice::from_ref(&self.node)).run()
    }

    /// Refuses a length that would take hours, before any memory is asked for.
    pub(crate) fn check_len(&self) -> Result<()> {
        let (len, bytes) = (self.len(), self.len() as u128 * self.dtype().size() as u128);
        ensure!(
            len as u64 <= MAX_LEN,
            OutOfMemory,
            "cannot compute {len} elements ({bytes} bytes, with {} in use): the limit is {MAX_LEN} elements",
            self.ctx.pool().usage().live
        );
        Ok(())
    }

    /// The program that evaluating this vector would start with. `None` if it is ready.
    pub(crate) fn next_program(&self) -> Option<Program> {
        let _lock = self.ctx.lock();
        let mut first = [self.node.clone()];
        loop {
            match Job::storing(&self.ctx, &first).plan(true).ok()? {
                Next::Launch(plan) => return Some(plan.program),
                Next::Evaluate(node) => first = [node],
                Next::Nothing => return None,
            }
        }
    }
}

/// Evaluates vectors of the same context and length in one kernel, as far as they fit.
pub(crate) fn eval_together<'a>(arrays: impl IntoIterator<Item = &'a Array>) -> Result<()> {
    let mut rest: Vec<_> = arrays.into_iter().collect();
    while let Some(&first) = rest.first() {
        let alike =
            rest.extract_if(.., |other| other.ctx == first.ctx && other.node.shape == first.node.shape);
        let roots: Vec<_> = alike.map(|array| array.node.clone()).collect();
        let mut waiting = &roots[..];
        while !waiting.is_empty() {
            let (batch, later) = waiting.split_at(count_that_fit(&first.ctx, waiting).max(1));
            Job::storing(&first.ctx, batch).run()?;
            waiting = later;
        }
    }
    Ok(())
}

fn count_that_fit(ctx: &Context, roots: &[Arc<Node>]) -> usize {
    let mut snapshot = Snapshot::new(Budget::new(ctx.limits().argument_bytes));
    roots.iter().take_while(|root| snapshot.add_stored(root).is_ok()).count()
}

#[derive(Clone, Copy)]
struct Job<'a> {
    ctx: &'a Context,
    ending: Ending,
    len: usize,
    roots: &'a [Arc<Node>],
    targets: &'a [View],
    setting: Option<Scalar>,
    stores_extras: bool,
}

enum Next {
    Nothing,
    Evaluate(Arc<Node>),
    Launch(Plan),
}

impl<'a> Job<'a> {
    fn storing(ctx: &'a Context, roots: &'a [Arc<Node>]) -> Self {
        let len = roots[0].shape.len();
        Self { ctx, ending: Ending::Store, len, roots, targets: &[], setting: None, stores_extras: true }
    }

    /// Runs the job, after whatever it needs. That can be a long chain, so there is no recursion.
    fn run(self) -> Result<()> {
        self.ctx.check_not_lost()?;
        let mut needed: Vec<Arc<Node>> = Vec::new();
        loop {
            let job = needed.last().map_or(self, |node| Job::storing(self.ctx, std::slice::from_ref(node)));
            if let Some(first) = job.attempt()? {
                needed.push(first);
            } else if needed.pop().is_none() {
                return self.ctx.pace();
            }
        }
    }

    /// Launches the job's kernel, or names a node that must be ready first.
    fn attempt(self) -> Result<Option<Arc<Node>>> {
        if self.len == 0 {
            return Ok(None);
        }
        if self.len as u64 > MAX_LEN {
            Array { ctx: self.ctx.clone(), node: self.roots[0].clone() }.check_len()?;
        }
        let mut stores_extras = self.stores_extras;
        loop {
            let mut kernels = self.ctx.lock();
            let plan = match self.plan(stores_extras)? {
                Next::Nothing => return Ok(None),
                Next::Evaluate(node) => return Ok(Some(node)),
                Next::Launch(plan) => plan,
            };
            // Before compiling, which is wasted if there is no room for the result.
            let stores = match self.buffers_for(&plan) {
                Err(error) if error.kind() == ErrorKind::OutOfMemory && self.has_extras(&plan) => {
                    stores_extras = false;
                    continue;
                }
                stores => stores?,
            };
            let slot = kernels.slot(&plan.program);
            if let Some(compiled) = slot.get() {
                return self.launch(compiled, &plan, stores).map(|()| None);
            }
            // The graph may change meanwhile, so the plan is made again.
            let Plan { program, .. } = { plan };
            drop((stores, kernels));
            slot.get_or_build(|| self.ctx.compile(&program))?;
        }
    }

    fn buffers_for(self, plan: &Plan) -> Result<Vec<Arc<Buffer>>> {
        let new = |id| self.ctx.allocate(plan.program.dtype(id), self.len);
        let mut buffers = Vec::with_capacity(plan.program.stores.len());
        for (n, &id) in plan.program.stores.iter().enumerate() {
            buffers.push(plan.overwritten.get(n).cloned().flatten().map_or_else(|| new(id), Ok)?);
        }
        Ok(buffers)
    }

    fn has_extras(self, plan: &Plan) -> bool {
        let is_root =
            |&id: &u8| self.roots.iter().any(|root| Arc::ptr_eq(root, &plan.entries[usize::from(id)].node));
        !plan.program.stores.iter().all(|id| self.ending == Ending::Store && is_root(id))
    }

    fn plan(self, stores_extras: bool) -> Result<Next> {
        let (ending, roots, targets) = (self.ending, self.roots, self.targets);
        let budget = Budget::new(self.ctx.limits().argument_bytes);

        match Plan::new(Request { ending, roots, targets, budget, stores_extras, pool: self.ctx.pool() }) {
            Ok(plan) => Ok(plan.map_or(Next::Nothing, Next::Launch)),
            Err(Blocked::Needs(node)) => Ok(Next::Evaluate(node)),
            Err(Blocked::TooLarge) => self.smaller_part().map(Next::Evaluate).ok_or_else(|| {
                error!(Unsupported, "{} has too little space for a kernel's arguments", self.ctx.device())
            }),
        }
    }

    /// The largest of several pending roots, or else a node under the only one.
    fn smaller_part(self) -> Option<Arc<Node>> {
        let pending = || self.roots.iter().filter(|root| root.cost().depth > 0);
        let largest = pending().max_by_key(|root| root.cost().instrs)?;
        if pending().all(|root| Arc::ptr_eq(root, largest)) {
            split_point(largest)
        } else {
            Some(largest.clone())
        }
    }

    fn launch(self, compiled: &Compiled, plan: &Plan, stores: Vec<Arc<Buffer>>) -> Result<()> {
        let Self { ctx, len, targets, setting, .. } = self;
        let (program, Compiled { kernel, bytes_per_element }) = (&plan.program, compiled);
        ctx.launch(program, len as u64 * bytes_per_element, |timed| {
            kernel.launch(&Launch { len, inputs: &plan.inputs, stores: &stores, targets, setting, timed })
        })?;

        for (&id, buffer) in program.stores.iter().zip(stores) {
            plan.entries[usize::from(id)].node.publish(View::whole(buffer, len));
        }
        plan.entries.iter().for_each(|entry| entry.node.was_computed.store(true, Ordering::Relaxed));
        Ok(())
    }
}
