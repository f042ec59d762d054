//! Each thread's samples, in the order of their times.

use indexmap::IndexMap;

use crate::io::limits::TABLE_ENTRIES;
use crate::io::{Error, Result};
use crate::profile::{Collector, LabelSetId, Memo, Nanos, NodeId, Sample, Scale, Tables, Tree, Unit, Weight, keys};

#[derive(Default)]
pub struct Tracks {
    /// By the thread's ids, or else by its name.
    tracks: IndexMap<Vec<u8>, Track>,
    places: Memo<LabelSetId, usize>,
}

#[derive(Default)]
pub struct Track {
    /// The thread's latest name, and its ids.
    pub name: Vec<u8>,
    samples: Vec<TimedSample>,
}

struct TimedSample {
    time: Nanos,
    /// A slice starts at its time. A sample stands for the stretch that ends there.
    is_slice: bool,
    node: NodeId,
    weight: Weight,
}

impl Collector for Tracks {
    fn add(&mut self, tables: &Tables, _: &Tree, node: NodeId, sample: &Sample) -> Result<()> {
        let Some(time) = sample.time else {
            return Err(Error::failed("a timeline needs the time of each sample, and this input has none"));
        };
        let place = self.places.get_or(sample.labels, || {
            let label =
                |wanted| tables.labels_of(sample.labels).find(|&(key, value)| key == wanted && !value.is_empty());
            let [thread, process, pid, tid] =
                [keys::THREAD, keys::PROCESS, keys::PID, keys::TID].map(|key| Some(label(key)?.1));
            let ids = Vec::from_iter(pid.into_iter().chain(tid)).join(&b'/');
            let name = match (thread.or(process), &ids[..]) {
                (None, []) => b"all".to_vec(),
                (None, ids) => ids.to_vec(),
                (Some(name), []) => name.to_vec(),
                (Some(name), ids) => [name, b" (", ids, b")"].concat(),
            };
            let entry = self.tracks.entry(if tid.is_some() { ids } else { name.clone() });
            let place = entry.index();
            entry.or_default().name = name;
            Ok(place)
        })?;
        let sample = TimedSample { time, is_slice: sample.duration > Nanos::ZERO, node, weight: sample.tally.weight };
        TABLE_ENTRIES.push(&mut self.tracks[place].samples, sample)
    }
}

impl Tracks {
    /// The tracks, heaviest first, and their unit. Times become nanoseconds, and count from the earliest start.
    pub fn finish(self, unit: Option<Unit>, scale: Option<Scale>) -> Result<(Vec<Track>, Option<Unit>)> {
        let unit = unit.and_then(|unit| scale.map_or(Some(unit.clone()), |scale| unit.scaled(scale)));
        let to_nanoseconds = unit.as_ref().and_then(Unit::nanoseconds).map(Scale::whole);
        let mut tracks = Vec::from_iter(self.tracks.into_values());
        for track in &mut tracks {
            track.samples.retain(|sample| !sample.weight.is_zero());
            track.samples.sort_by_key(|sample| sample.time);
            for sample in &mut track.samples {
                sample.weight = scale
                    .into_iter()
                    .chain(to_nanoseconds)
                    .try_fold(sample.weight, |weight, scale| scale.apply(weight))?;
            }
        }
        tracks.retain(|track| !track.samples.is_empty());
        tracks.sort_by_cached_key(|track| {
            std::cmp::Reverse(track.samples.iter().map(|sample| sample.weight).sum::<Weight>())
        });
        if to_nanoseconds.is_none() {
            return Ok((tracks, unit));
        }
        let origin = tracks.iter().map(|track| track.samples[0].start()).min().unwrap_or_default();
        tracks.iter_mut().try_for_each(|track| track.fill_gaps(origin))?;
        Ok((tracks, Some(Unit::named("nanoseconds"))))
    }
}

/// For weights in nanoseconds.
impl TimedSample {
    fn length(&self) -> Nanos {
        Nanos::new(self.weight.rounded() as i128)
    }

    fn start(&self) -> Nanos {
        if self.is_slice { self.time } else { self.time - self.length() }
    }
}

impl Track {
    /// The root stands for a stretch with no sample.
    pub fn stacks(&self) -> impl Iterator<Item = (NodeId, Weight)> {
        self.samples.iter().map(|sample| (sample.node, sample.weight))
    }

    /// A timer is never quite on time, so a sample that is less than half its length late leaves no gap yet.
    fn fill_gaps(&mut self, mut now: Nanos) -> Result<()> {
        for sample in std::mem::take(&mut self.samples) {
            let gap = sample.start() - now;
            if gap > Nanos::ZERO && (sample.is_slice || gap + gap >= sample.length()) {
                let weight = u64::try_from(gap.get()).map_err(|_| Weight::overflow())?.into();
                TABLE_ENTRIES
                    .push(&mut self.samples, TimedSample { time: now, is_slice: true, node: NodeId::ROOT, weight })?;
                now = sample.start();
            }
            now = now + sample.length();
            TABLE_ENTRIES.push(&mut self.samples, sample)?;
        }
        Ok(())
    }
}
