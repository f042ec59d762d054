//! Puts each thread's samples in time order, for the timed export.

use std::cmp::Reverse;

use indexmap::IndexMap;

use crate::io::Result;
use crate::io::limits::TABLE_ENTRIES;
use crate::profile::{LabelSetId, Memo, NodeId, Profile, Samples, Scale, StoredSample, Tables, Unit, Weight, keys};

#[derive(Default)]
pub struct Track {
    /// The thread's latest name, and its ids.
    pub name: Vec<u8>,
    /// The stacks in time order. The root stands for a stretch of time with no sample.
    pub stacks: Vec<(NodeId, Weight)>,
}

/// Returns the tracks, heaviest first. Weights that are times become nanoseconds, and all tracks begin at the earliest
/// start.
pub fn tracks(profile: &mut Profile<Samples>, scale: Option<Scale>) -> Result<Vec<Track>> {
    scale.map_or(Ok(()), |scale| profile.scale_unit(scale))?;
    let to_nanoseconds = profile.unit.as_ref().and_then(Unit::nanoseconds).map(Scale::whole);
    for scale in scale.into_iter().chain(to_nanoseconds) {
        profile.weights.scale(scale)?;
    }
    let mut threads = by_thread(&profile.weights, &profile.tables)?;
    threads.retain(|(_, samples)| !samples.is_empty());
    threads.iter_mut().for_each(|(_, samples)| samples.sort_by_key(|sample| sample.time()));
    threads.sort_by_cached_key(|(_, samples)| Reverse(samples.iter().map(|sample| sample.weight).sum::<Weight>()));
    let mut origin = None;
    if to_nanoseconds.is_some() {
        profile.unit = Some(Unit::named("nanoseconds"));
        origin = threads.iter().map(|(_, samples)| start_of(samples[0])).min();
    }
    threads.into_iter().map(|(name, samples)| Ok(Track { name, stacks: with_gaps(&samples, origin)? })).collect()
}

/// A thread's name, and its samples that have weight.
type Thread<'a> = (Vec<u8>, Vec<&'a StoredSample>);

fn by_thread<'a>(samples: &'a Samples, tables: &Tables) -> Result<Vec<Thread<'a>>> {
    let mut threads = IndexMap::<_, Thread<'_>>::new();
    let mut places = Memo::default();
    for sample in samples.rows() {
        let place = places.get_or(sample.labels, || {
            let (identity, name) = identity_and_name(tables, sample.labels);
            let entry = threads.entry(identity);
            let place = entry.index();
            entry.or_default().0 = name;
            Ok(place)
        })?;
        threads[place].1.extend((!sample.weight.is_zero()).then_some(sample));
    }
    Ok(threads.into_values().collect())
}

/// Returns the key that identifies a thread, and its name. The key is its ids, or else its name.
fn identity_and_name(tables: &Tables, labels: LabelSetId) -> (Vec<u8>, Vec<u8>) {
    let [thread, process, pid, tid] = [keys::THREAD, keys::PROCESS, keys::PID, keys::TID]
        .map(|key| tables.label(labels, key).filter(|value| !value.is_empty()));
    let ids = bstr::join("/", pid.into_iter().chain(tid));
    let name = match (thread.or(process), &ids[..]) {
        (None, []) => b"all".to_vec(),
        (None, ids) => ids.to_vec(),
        (Some(name), []) => name.to_vec(),
        (Some(name), ids) => [name, b" (", ids, b")"].concat(),
    };
    (if tid.is_some() { ids } else { name.clone() }, name)
}

/// Returns when a sample begins, for weights in nanoseconds. A slice starts at its time, and a sample stands for the
/// stretch that ends at its time.
fn start_of(sample: &StoredSample) -> i128 {
    i128::from(sample.time().unwrap_or(0)) - if sample.is_slice() { 0 } else { sample.weight.rounded() as i128 }
}

/// Inserts the gaps between samples. With no `origin`, the weights are not times, and there are no gaps.
fn with_gaps(samples: &[&StoredSample], origin: Option<i128>) -> Result<Vec<(NodeId, Weight)>> {
    let Some(mut now) = origin else { return Ok(samples.iter().map(|sample| (sample.node, sample.weight)).collect()) };
    let mut stacks = Vec::new();
    for sample in samples {
        let length = sample.weight.rounded() as i128;
        let gap = start_of(sample) - now;
        // A timer is never quite on time, so a sample that is less than half its length late leaves no gap yet.
        if gap > 0 && (sample.is_slice() || 2 * gap >= length) {
            TABLE_ENTRIES
                .push(&mut stacks, (NodeId::ROOT, u64::try_from(gap).map_err(|_| Weight::overflow())?.into()))?;
            now += gap;
        }
        now += length;
        TABLE_ENTRIES.push(&mut stacks, (sample.node, sample.weight))?;
    }
    Ok(stacks)
}
