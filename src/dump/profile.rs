//! Groups of threads as a profile, in which each thread weighs 1.

use super::{Group, ThreadTable};
use crate::io::Result;
use crate::profile::{Collector, Profile, Recording, Sample, Tables, Tally, Tree, Weights};

pub fn profile_of(table: &ThreadTable, groups: &[Group]) -> Result<Profile> {
    let mut tables = Tables::default();
    let mut tree = Tree::default();
    let mut weights = Weights::default();
    for group in groups {
        let frames = group.keys.iter().rev().map(|&key| tables.frames.intern(table.text(key)));
        let node = tree.insert(frames.collect::<Result<Vec<_>>>()?)?;
        weights.add(
            &tables,
            &tree,
            node,
            &Sample::new(Default::default(), Tally::of((group.threads.len() as u64).into())),
        )?;
    }
    let tree = tree.finish();
    Ok(Profile { tables, tree, weights, unit: None, unfiltered: Vec::new(), recording: Recording::default() })
}
