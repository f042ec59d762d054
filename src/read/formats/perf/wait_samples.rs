//! Makes samples of the waits that have ended.
//!
//! A busy program waits millions of times, in few places. Where the run only adds weights up, a wait that is like an
//! earlier one is added to a sum here, and so does not pass through the later stages.

use std::ops::Range;

use ahash::RandomState;
use indexmap::IndexMap;

use super::sample::{TaskState, Timestamp, nanos};
use crate::io::Result;
use crate::io::limits::TABLE_ENTRIES;
use crate::profile::{DeclaredMetric, FrameId, LabelSetId, Memo, Nanos, NodeId, Sample, Tally, Tree, keys};
use crate::read::common::off_cpu::{CpuState, StackJudge};
use crate::read::emit::Emitter;
use crate::symbol::FrameInfo;

/// Each metric is `None` if it is not needed, or has not been declared.
#[derive(Clone, Copy, Default)]
pub struct Metrics {
    pub off_cpu: Option<DeclaredMetric>,
    pub wall: Option<DeclaredMetric>,
}

/// All that a wait's sample depends on, but for its times.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct WaitSite {
    /// A node of `WaitSamples::stacks`. It is the root if no stack was recorded.
    pub stack: NodeId,
    pub labels: LabelSetId,
    pub state: TaskState,
}

/// Waits at the same site.
#[derive(Clone, Copy)]
struct WaitSum {
    count: u64,
    nanoseconds: u64,
    /// The earliest start and the latest end.
    start: Timestamp,
    end: Timestamp,
}

const NO_WAITS: WaitSum = WaitSum { count: 0, nanoseconds: 0, start: Timestamp::MAX, end: 0 };

#[derive(Default)]
pub struct WaitSamples {
    pub metrics: Metrics,
    /// The number of waits that have been reported, and of those among them that have no stack.
    pub reported: u64,
    pub without_stack: u64,
    stacks: Tree,
    /// The waits at each site after its first. That one is reported at once, so that stacks keep the input's order.
    sums: IndexMap<WaitSite, WaitSum, RandomState>,
    /// For each stack, the index of the sum that it was last added to. Most stacks have only one.
    latest_sums: Memo<NodeId, u32>,
    judge: StackJudge,
    /// For each state, maps a set of labels to that set with the state added.
    with_state: [Memo<LabelSetId, LabelSetId>; 3],
    frames: Vec<FrameId>,
}

impl WaitSamples {
    /// Returns the node that stands for a stack, which is given root first.
    pub fn intern(&mut self, frames: &[FrameId]) -> Result<NodeId> {
        self.stacks.extend(NodeId::ROOT, frames)
    }

    pub fn depth(&self, stack: NodeId) -> usize {
        self.stacks.frames_up(stack).count()
    }

    /// Sets the emitter's stack.
    pub fn restore(&mut self, stack: NodeId, emit: &mut Emitter<'_>) {
        self.stacks.read_stack(stack, &mut self.frames);
        emit.stack.assign(&self.frames);
    }

    /// Adds a wait. This may change the emitter's stack.
    #[inline(always)]
    pub fn add(&mut self, site: WaitSite, start: Timestamp, end: Timestamp, emit: &mut Emitter<'_>) -> Result<()> {
        if end <= start {
            return Ok(());
        }
        if let Some(index) = self.latest_sums.get(site.stack)
            && let Some((&its_site, sum)) = self.sums.get_index_mut(index as usize)
            && its_site == site
            && sum.add(start, end)
        {
            return Ok(());
        }
        self.add_elsewhere(site, start, end, emit)
    }

    #[inline(never)]
    fn add_elsewhere(
        &mut self,
        site: WaitSite,
        start: Timestamp,
        end: Timestamp,
        emit: &mut Emitter<'_>,
    ) -> Result<()> {
        if let Some((index, _, sum)) = self.sums.get_full_mut(&site) {
            self.latest_sums.set(site.stack, index as u32)?;
            if sum.add(start, end) {
                return Ok(());
            }
        } else if emit.needs.only_sums {
            TABLE_ENTRIES.check(self.sums.len() + 1)?;
            self.sums.insert(site, NO_WAITS);
        }
        self.report(site, 1, end - start, Some(nanos(start)..nanos(end)), emit)
    }

    /// Adds a wait whose length the recording states. It ended at `end`, if that is known.
    pub fn add_measured(
        &mut self,
        site: WaitSite,
        nanoseconds: u64,
        end: Option<Timestamp>,
        emit: &mut Emitter<'_>,
    ) -> Result<()> {
        self.report(site, 1, nanoseconds, end.map(|end| nanos(end) - nanos(nanoseconds)..nanos(end)), emit)
    }

    /// Reports the waits that have been added to sums.
    pub fn flush(&mut self, emit: &mut Emitter<'_>) -> Result<()> {
        for (site, WaitSum { count, nanoseconds, start, end }) in std::mem::take(&mut self.sums) {
            self.report(site, count, nanoseconds, Some(nanos(start)..nanos(end)), emit)?;
        }
        Ok(())
    }

    fn report(
        &mut self,
        site: WaitSite,
        count: u64,
        nanoseconds: u64,
        span: Option<Range<Nanos>>,
        emit: &mut Emitter<'_>,
    ) -> Result<()> {
        let WaitSite { stack, labels, state } = site;
        self.restore(stack, emit);
        // The last switch of a thread starts no wait. What seems to end it is a new thread with the same id.
        let has_exited = state == TaskState::Dead || state == TaskState::Sleeping && self.judge.has_exited(emit)?;
        if has_exited || nanoseconds == 0 {
            return Ok(());
        }
        self.reported += count;
        if stack == NodeId::ROOT {
            self.without_stack += count;
            let frame = emit.frame(FrameInfo::literal(b"[stack not recorded]"))?;
            emit.stack.push(frame);
        }
        let is_idle = emit.needs.idleness
            && state == TaskState::Sleeping
            && self.judge.awaits_work(None, emit.stack.frames(), emit)?;
        let state = if state == TaskState::Runnable { CpuState::Preempted } else { CpuState::Blocked };
        let labels = self.labels_with_state(labels, state, emit)?;
        let mut report = |metric| {
            emit.sample(Sample {
                labels,
                time: span.as_ref().map(|span| span.start),
                duration: span.as_ref().map_or(Nanos::ZERO, |span| span.end - span.start),
                is_idle: Some(is_idle),
                is_waiting: true,
                records: count,
                ..Sample::new(metric, Tally::sampled(nanoseconds.into(), count))
            })
        };
        self.metrics.off_cpu.map_or(Ok(()), &mut report)?;
        self.metrics.wall.map_or(Ok(()), report)
    }

    #[inline]
    pub fn labels_with_state(
        &mut self,
        set: LabelSetId,
        state: CpuState,
        emit: &mut Emitter<'_>,
    ) -> Result<LabelSetId> {
        if !emit.needs.labels {
            return Ok(set);
        }
        self.with_state[state as usize].get_or(set, || emit.add_label(set, keys::STATE, state.name()))
    }
}

impl WaitSum {
    /// Returns false if the sum has no room for the wait.
    #[inline(always)]
    fn add(&mut self, start: Timestamp, end: Timestamp) -> bool {
        let Some(nanoseconds) = self.nanoseconds.checked_add(end - start) else { return false };
        *self = WaitSum { count: self.count + 1, nanoseconds, start: self.start.min(start), end: self.end.max(end) };
        true
    }
}
