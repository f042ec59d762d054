//! The stacks that the picks leave, with their frames' files, modules and lines.

use super::figures::figures_by;
use super::functions::By;
use super::listing::{Listing, listings};
use super::picked_tree::{Amount, Amounts};
use super::picks::Picks;
use crate::io::Result;
use crate::profile::{FinishedTree, FrameId, Frames, Id, Interner, LiveProfile, NodeId, Weight, id_type};

id_type!(pub GroupId);

pub struct PickedStacks {
    /// No stack goes through a hidden node.
    tree: FinishedTree,
    own: Amounts,
}

/// Frames sorted into files, or into modules. A group keeps its id as more samples come.
pub struct Groups {
    pub by: By,
    pub names: Interner<GroupId>,
    of_frame: Vec<GroupId>,
}

impl PickedStacks {
    pub fn new(profile: &LiveProfile, picks: &Picks) -> PickedStacks {
        let is_hidden = picks.hidden(profile);
        let mut nearest_shown = vec![NodeId::ROOT];
        let mut nodes = vec![(NodeId::ROOT, profile.all)];
        for (index, node) in profile.exact.iter().enumerate().skip(1) {
            let parent = nearest_shown[node.parent.index()];
            let is_shown = !is_hidden[profile.tree.frame(node.by_text).index()];
            nearest_shown.push(if is_shown { NodeId::from_index(index) } else { parent });
            nodes.push((parent, node.frame));
        }
        let all_hidden = NodeId::from_index(nearest_shown.len());
        nodes.push((NodeId::ROOT, profile.tree.frame(profile.hidden)));
        let mut own = Amounts::default();
        own.reset(all_hidden.index() + 1, profile.settings.is_diff);
        for (sample, weight) in picks.kept_samples(profile) {
            let node = nearest_shown[sample.node.index()];
            own.add_sample(if node == NodeId::ROOT { all_hidden } else { node }, sample, weight);
        }
        PickedStacks { tree: FinishedTree::of(nodes), own }
    }

    pub fn listings(&self, frames: &Frames, wanted: &[FrameId]) -> Result<Vec<Listing>> {
        listings(&self.tree, frames, weighed(&self.own.now), wanted)
    }

    /// By group: its own weight, and its total.
    pub fn sums(&self, groups: &Groups) -> Result<Vec<[Amount; 2]>> {
        let group_of = |node| groups.of_frame[self.tree.frame(node).index()].index();
        let [now, before] = [&self.own.now, &self.own.before]
            .map(|own| figures_by(&self.tree, weighed(own), groups.names.len(), group_of));
        let amount = |now: Weight, before: Weight| Amount { now: now.to_f64(), before: before.to_f64() };
        let sums = now?.into_iter().zip(before?);
        Ok(sums.map(|(now, before)| [amount(now.own, before.own), amount(now.total, before.total)]).collect())
    }
}

fn weighed(own: &[f64]) -> impl Iterator<Item = (NodeId, Weight)> {
    let stacks = (0..).map(NodeId::from_index).zip(own).filter(|&(_, &weight)| weight > 0.0);
    stacks.map(|(node, &weight)| (node, Weight::near(weight)))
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
    pub fn members(&self, group: GroupId, profile: &LiveProfile) -> Vec<bool> {
        let mut is_member = vec![false; profile.frames.len()];
        for node in profile.exact.iter().filter(|node| self.of_frame.get(node.frame.index()) == Some(&group)) {
            is_member[profile.tree.frame(node.by_text).index()] = true;
        }
        is_member
    }
}
