//! The stacks that the picks leave, with their frames' files, modules and lines.

use super::figures::figures_by;
use super::functions::By;
use super::listing::{Listing, listings};
use super::picked_tree::Amount;
use super::picks::Picks;
use crate::io::Result;
use crate::profile::{FinishedTree, FrameId, Frames, Id, Interner, NodeId, Samples, Weight, id_type};

id_type!(pub GroupId);

pub struct PickedStacks {
    /// No stack goes through a hidden node.
    tree: FinishedTree,
    stacks: Vec<(NodeId, Amount)>,
}

/// Frames sorted into files, or into modules. A group keeps its id as more samples come.
pub struct Groups {
    pub by: By,
    pub names: Interner<GroupId>,
    of_frame: Vec<GroupId>,
}

impl PickedStacks {
    pub fn new(samples: &Samples, picks: &Picks) -> PickedStacks {
        let is_hidden = picks.hidden(samples);
        let mut nearest_shown = vec![NodeId::ROOT];
        let mut nodes = Vec::new();
        for (index, node) in samples.exact.iter().enumerate().skip(1) {
            let parent = nearest_shown[node.parent.index()];
            let is_shown = !is_hidden[samples.tree.frame(node.by_text).index()];
            nearest_shown.push(if is_shown { NodeId::from_index(index) } else { parent });
            nodes.push((parent, node.frame));
        }
        let all_hidden = nearest_shown.len();
        nodes.push((NodeId::ROOT, samples.tree.frame(samples.hidden)));
        let mut own = vec![Amount::default(); all_hidden + 1];
        for (sample, weight) in picks.kept_samples(samples) {
            let node = nearest_shown[sample.node.index()];
            own[if node == NodeId::ROOT { all_hidden } else { node.index() }].add_sample(sample, weight);
        }
        let stacks = (0..).map(NodeId::from_index).zip(own).filter(|(_, amount)| !amount.is_zero()).collect();
        PickedStacks { tree: FinishedTree::of(nodes), stacks }
    }

    fn weighed(&self, side: fn(Amount) -> f64) -> impl Iterator<Item = (NodeId, Weight)> {
        let stacks = self.stacks.iter().filter(move |&&(_, amount)| side(amount) > 0.0);
        stacks.map(move |&(node, amount)| (node, Weight::near(side(amount))))
    }

    pub fn listings(&self, frames: &Frames, wanted: &[FrameId]) -> Result<Vec<Listing>> {
        listings(&self.tree, frames, self.weighed(|amount| amount.now), wanted)
    }

    /// By group: its own weight, and its total.
    pub fn sums(&self, groups: &Groups) -> Result<Vec<[Amount; 2]>> {
        let group_of = |node| groups.of_frame[self.tree.frame(node).index()].index();
        let now = figures_by(&self.tree, self.weighed(|amount| amount.now), groups.names.len(), group_of)?;
        let before = figures_by(&self.tree, self.weighed(|amount| amount.before), groups.names.len(), group_of)?;
        let amount = |now: Weight, before: Weight| Amount { now: now.to_f64(), before: before.to_f64() };
        Ok(now
            .iter()
            .zip(before)
            .map(|(now, before)| [amount(now.own, before.own), amount(now.total, before.total)])
            .collect())
    }
}

impl Groups {
    pub fn new(by: By) -> Groups {
        Groups { by, names: Interner::default(), of_frame: Vec::new() }
    }

    /// Sorts in the frames that are new.
    pub fn catch_up(&mut self, frames: &Frames) -> Result<()> {
        for frame in frames.ids().skip(self.of_frame.len()) {
            self.of_frame.push(self.names.intern(&self.by.name(frames, frame))?);
        }
        Ok(())
    }

    /// By function: whether any of its frames is in the group.
    pub fn members(&self, group: GroupId, samples: &Samples) -> Vec<bool> {
        let mut is_member = vec![false; samples.frames.len()];
        for node in samples.exact.iter().filter(|node| self.of_frame.get(node.frame.index()) == Some(&group)) {
            is_member[samples.tree.frame(node.by_text).index()] = true;
        }
        is_member
    }
}
