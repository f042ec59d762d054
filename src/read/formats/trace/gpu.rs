//! Puts each piece of a GPU's work on the stack of the call that launched it. PyTorch's profiler writes the two on
//! different tracks, and gives them the same number.
//!
//! ```text
//! {"ph": "X", "cat": "cuda_runtime", "name": "cudaLaunchKernel", "pid": 41, "tid": 41, …, "args": {"correlation": 7}}
//! {"ph": "X", "cat": "kernel", "name": "gemm", "pid": 0, "tid": 20, …, "args": {"correlation": 7}}
//! ```

use std::hash::Hash;

use ahash::{HashMap, HashSet};

use super::threads::{ThreadId, Threads};
use crate::io::limits::TABLE_ENTRIES;
use crate::io::text::parse_decimal;
use crate::io::{Position, Result};
use crate::profile::{DeclaredMetric, FrameId, Id, LabelSetId, Memo, Nanos, Sample, Tally, Weight};
use crate::read::emit::Emitter;
use crate::symbol::FrameInfo;
use crate::trace::{Event, Phase, Role, Slice, fingerprint};

const NO_LAUNCH: &[u8] = b"[launch not recorded]";

struct Piece {
    start: Nanos,
    duration: Nanos,
    name: FrameId,
    track: ThreadId,
    number: Option<u64>,
}

struct Call {
    number: u64,
    /// The `order` of the call's slice.
    slice: u32,
    track: ThreadId,
}

#[derive(Default)]
pub struct GpuWork {
    pieces: Vec<Piece>,
    calls: Vec<Call>,
    /// The id of each flow from a call to a piece, with the track on which it starts.
    flow_starts: Vec<(u64, ThreadId)>,
    /// The id of each such flow, with the track and the time at which it ends.
    flow_ends: Vec<(u64, ThreadId, Nanos)>,
}

impl GpuWork {
    /// Adds a complete event, whose slice has been added already.
    pub fn add_slice(&mut self, event: &impl Event, slice: &Slice<FrameId>) -> Result<()> {
        let number = || parse_decimal(&event.argument_text(&["correlation"])?);
        let track = ThreadId::from_index(slice.track as usize);
        match slice.role {
            Role::GpuWork if slice.end > slice.start => {
                let Slice { start, end, name, .. } = *slice;
                TABLE_ENTRIES
                    .push(&mut self.pieces, Piece { start, duration: end - start, name, track, number: number() })
            }
            Role::GpuCall if let Some(number) = number() => {
                TABLE_ENTRIES.push(&mut self.calls, Call { number, slice: slice.order, track })
            }
            _ => Ok(()),
        }
    }

    pub fn add_flow(&mut self, event: &impl Event, threads: &mut Threads) -> Result<()> {
        let Some(time) = event.timestamp().filter(|_| *event.category() == *b"ac2g") else { return Ok(()) };
        let id = fingerprint(event.id());
        match event.phase() {
            Phase::FlowStart => TABLE_ENTRIES.push(&mut self.flow_starts, (id, threads.track_of(event)?)),
            _ => TABLE_ENTRIES.push(&mut self.flow_ends, (id, threads.track_of(event)?, time)),
        }
    }

    /// Returns, for each piece, the process that has launched it. A number holds only within one process, and a merged
    /// trace has several.
    fn launchers<'t>(&self, threads: &'t Threads) -> Vec<Option<&'t [u8]>> {
        let tracks = HashSet::from_iter(self.calls.iter().map(|call| call.track));
        let processes = HashSet::from_iter(tracks.into_iter().map(|track| threads.pid(track)));
        if processes.len() <= 1 {
            return vec![processes.into_iter().next(); self.pieces.len()];
        }
        let flow_at = sole_values(self.flow_ends.iter().map(|&(id, track, time)| ((track, time), id)));
        let flow_source = sole_values(self.flow_starts.iter().map(|&(id, track)| (id, threads.pid(track))));
        let caller = sole_values(self.calls.iter().map(|call| (call.number, threads.pid(call.track))));
        let device = sole_values(self.pieces.iter().map(|piece| (piece.number, threads.pid(piece.track))));
        let launcher = |piece: &Piece| match flow_at.get(&(piece.track, piece.start)) {
            Some(&Some(flow)) => *flow_source.get(&flow)?,
            _ => device[&piece.number].and(*caller.get(&piece.number?)?),
        };
        self.pieces.iter().map(launcher).collect()
    }

    /// `slices` are all those of the trace, sorted.
    pub fn report(
        &self,
        slices: &[Slice<FrameId>],
        threads: &Threads,
        origin: Nanos,
        metric: DeclaredMetric,
        emit: &mut Emitter<'_>,
    ) -> Result<()> {
        let calls = self.calls.iter().rev().map(|call| ((threads.pid(call.track), call.number), call.slice));
        let calls = HashMap::from_iter(calls);
        let mut by_call = HashMap::<u32, Vec<&Piece>>::default();
        let mut without_call = Vec::new();
        for (piece, launcher) in self.pieces.iter().zip(self.launchers(threads)) {
            match launcher.zip(piece.number).and_then(|key| calls.get(&key)) {
                Some(&call) => by_call.entry(call).or_default().push(piece),
                None => without_call.push(piece),
            }
        }
        let report = |piece: &Piece, labels, emit: &mut Emitter<'_>| {
            let sample = Sample::new(metric, Tally::of(piece.duration.micros()));
            emit.stack.push(piece.name);
            emit.sample(Sample { labels, time: Some(piece.start - origin), duration: piece.duration, ..sample })?;
            emit.stack.pop();
            Ok(())
        };

        let mut labels = Memo::<ThreadId, LabelSetId>::default();
        // These need not nest, so one that has ended may be below one that has not.
        let mut open: Vec<&Slice<FrameId>> = Vec::new();
        let mut frames = Vec::new();
        for slice in slices {
            while open.pop_if(|last| last.track != slice.track || last.end <= slice.start).is_some() {}
            if let Some(pieces) = by_call.get(&slice.order).filter(|_| slice.role == Role::GpuCall) {
                open.retain(|outer| outer.end > slice.start);
                frames.clear();
                frames.extend(open.iter().map(|outer| outer.name).chain([slice.name]));
                emit.stack.assign(&frames);
                let thread = ThreadId::from_index(slice.track as usize);
                let labels = labels.get_or(thread, || threads.labels_with_root(thread, emit))?;
                pieces.iter().try_for_each(|piece| report(piece, labels, emit))?;
            }
            open.push(slice);
        }
        if without_call.is_empty() {
            return Ok(());
        }
        let root = emit.frame(FrameInfo::literal(NO_LAUNCH))?;
        emit.stack.assign(&[root]);
        without_call.iter().try_for_each(|piece| report(piece, LabelSetId::default(), emit))?;
        if metric.is_chosen() {
            let share = total(without_call.into_iter()).share_of(total(self.pieces.iter()));
            let note = format!("{:.1}% of the GPU's time is work whose launch the trace does not show", 100.0 * share);
            emit.log.note_at(Position::Whole, note);
        }
        Ok(())
    }
}

fn total<'p>(pieces: impl Iterator<Item = &'p Piece>) -> Weight {
    pieces.fold(Nanos::ZERO, |sum, piece| sum + piece.duration).micros()
}

/// Maps each key to its value, or to `None` if it comes with several different ones.
fn sole_values<K: Eq + Hash, V: Copy + Eq>(pairs: impl Iterator<Item = (K, V)>) -> HashMap<K, Option<V>> {
    let mut values = HashMap::<K, Option<V>>::default();
    for (key, value) in pairs {
        values.entry(key).or_insert(Some(value)).take_if(|known| *known != value);
    }
    values
}
