//! Groups of threads as a profile, in which each thread weighs 1.

use super::{Group, ThreadTable};
use crate::io::Result;
use crate::profile::{Collector, MetricId, Profile, Recording, Sample, Tables, Tally, Tree, Weights};

pub fn profile_of(table: &ThreadTable, groups: &[Group]) -> Result<Profile> {
    let mut tables = Tables::default();
    let mut tree = Tree::default();
    let mut weights = Weights::default();
    for group in groups {
        let frames: Vec<_> =
            group.keys.iter().rev().map(|&key| tables.frames.intern(table.text(key))).collect::<Result<_>>()?;
        let sample = Sample::new(MetricId::default(), Tally::of((group.threads.len() as u64).into()));
        let node = tree.insert(frames)?;
        weights.add(&tables, &tree, node, &sample)?;
    }
    Ok(Profile {
        tables,
        tree: tree.finish(),
        weights,
        unit: None,
        unfiltered: Vec::new(),
        recording: Recording::default(),
    })
}
