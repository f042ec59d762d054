//! A profile's tree, with each subtree that is too narrow to see as a single node. Most nodes of a large profile are
//! in such subtrees, and need be neither sorted nor visited.

use crate::io::Result;
use crate::io::limits::TREE_NODES;
use crate::profile::{Children, ColumnId, FinishedTree, Id, NodeId, Profile, RowPer, Weight};

pub struct Pruned {
    pub tree: FinishedTree,
    /// For each node of the profile, the index of the one that stands for it.
    places: Vec<u32>,
}

impl Pruned {
    pub fn of(profile: &Profile, min_share: f64) -> Result<Pruned> {
        // Widths in parts of the whole, always too large rather than too small.
        const PARTS: f64 = (1 << 30) as f64;
        let scale = PARTS / profile.total().to_f64();
        let mut widths = TREE_NODES.filled(profile.tree.len(), 0u32)?;
        for (node, tally) in profile.stacks() {
            let width = &mut widths[node.index()];
            *width = width.saturating_add((tally.weight.to_f64() * scale) as u32 + 2);
        }
        for node in profile.tree.nodes().rev() {
            let parent = profile.tree.parent(node).index();
            widths[parent] = widths[parent].saturating_add(widths[node.index()]);
        }
        let min_width = (min_share * PARTS) as u32;
        // Parents come first, so each node's place can take the room of its width.
        let mut kept = vec![Default::default()];
        let mut places = widths;
        let mut is_wide = vec![true];
        places[NodeId::ROOT.index()] = 0;
        for node in profile.tree.nodes() {
            let mut place = places[profile.tree.parent(node).index()] as usize;
            if is_wide[place] {
                TREE_NODES.push(&mut kept, (NodeId::from_index(place), profile.tree.frame(node)))?;
                place = kept.len() - 1;
                is_wide.push(places[node.index()] >= min_width);
            }
            places[node.index()] = place as u32;
        }
        Ok(Pruned { tree: FinishedTree::of(kept), places })
    }

    /// The stacks from left to right, each with its weight and its weight before.
    pub fn stacks<'a>(
        &'a self,
        profile: &'a Profile,
    ) -> Result<Box<dyn Iterator<Item = (NodeId, Weight, Weight)> + 'a>> {
        let weights = &profile.weights;
        let rows = weights.rows().map(|row| {
            let [weight, before] = [ColumnId::MAIN, ColumnId::BEFORE].map(|column| weights.tally(row, column).weight);
            (NodeId::from_index(self.places[weights.node(row).index()] as usize), weight, before)
        });
        if weights.row_per() == RowPer::Run {
            return Ok(Box::new(rows));
        }
        let mut sums = TREE_NODES.filled(self.tree.len(), (Weight::ZERO, Weight::ZERO))?;
        for (node, weight, before) in rows {
            sums[node.index()].0 += weight;
            sums[node.index()].1 += before;
        }
        let name = |node| profile.tables.frames.name(self.tree.frame(node));
        let children = Children::of(&self.tree)?.sorted_by(|a, b| name(a).cmp(name(b)));
        let nodes = Vec::from_iter(children.depth_first());
        Ok(Box::new(nodes.into_iter().map(move |node| (node, sums[node.index()].0, sums[node.index()].1))))
    }
}
