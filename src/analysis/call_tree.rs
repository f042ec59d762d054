//! The call tree of `fold-tree`: the total under each node, and a walk that visits the heaviest child first.

use super::figures::sum_subtrees;
use crate::io::Result;
use crate::profile::{Children, ColumnId, IdVec, NodeId, Profile, Threshold, Weight};

pub struct CallTree<'a> {
    pub profile: &'a Profile,
    children: Children,
    totals: IdVec<NodeId, Weight>,
    min: Option<Threshold>,
}

pub enum Item {
    Node(NodeId),
    /// The number of a node's children that are too light to show, and their total weight.
    Rest(usize, Weight),
}

impl<'a> CallTree<'a> {
    /// Nodes that are lighter than `min` are hidden. Their weight still counts in their parents' totals.
    pub fn new(profile: &'a Profile, min: Option<Threshold>) -> Result<CallTree<'a>> {
        let tree = &profile.tree;
        let mut totals = IdVec::default();
        sum_subtrees(tree, profile.stacks().map(|(node, tally)| (node, tally.weight)), &mut totals)?;
        Ok(CallTree { profile, children: Children::of(tree)?, totals, min })
    }

    pub fn total(&self, node: NodeId) -> Weight {
        self.totals[node]
    }

    pub fn own(&self, node: NodeId) -> Weight {
        let weights = &self.profile.weights;
        weights.row_of(node).map_or(Weight::ZERO, |row| weights.tally(row, ColumnId::MAIN).weight)
    }

    /// Returns the items under a node, in the reverse of the order in which they are shown.
    fn items_under(&self, node: NodeId) -> Vec<Item> {
        let weighed = self.children.get(node).iter().filter(|&&child| !self.total(child).is_zero());
        let is_shown =
            |child: &&NodeId| self.min.is_none_or(|min| min.keeps(self.total(**child), self.total(NodeId::ROOT)));
        let (mut shown, hidden): (Vec<NodeId>, Vec<NodeId>) = weighed.partition(is_shown);
        shown.sort_unstable_by_key(|&child| (self.total(child), std::cmp::Reverse(self.profile.name(child))));
        let rest = Item::Rest(hidden.len(), hidden.iter().map(|&child| self.total(child)).sum());
        (!hidden.is_empty()).then_some(rest).into_iter().chain(shown.into_iter().map(Item::Node)).collect()
    }

    /// Visits each item with its depth, and with whether it is the last of its siblings.
    pub fn walk(&self, mut visit: impl FnMut(&Item, usize, bool) -> Result<()>) -> Result<()> {
        let under =
            |node, depth| self.items_under(node).into_iter().enumerate().map(move |(at, item)| (item, depth, at == 0));
        let mut pending: Vec<_> = under(NodeId::ROOT, 0).collect();
        while let Some((item, depth, is_last)) = pending.pop() {
            visit(&item, depth, is_last)?;
            if let Item::Node(node) = item {
                pending.extend(under(node, depth + 1));
            }
        }
        Ok(())
    }
}
