//! The boxes of the flame graph, from the root or from the leaves. A box's children are found when it is first drawn.

use std::ops::Range;

use ahash::HashMap;

use crate::analysis::picked_tree::{Amount, PickedTree};
use crate::profile::{FrameId, LiveProfile, NodeId};

pub type BoxId = usize;
pub const TOP: BoxId = 0;

pub struct FrameBox {
    pub function: FrameId,
    pub parent: BoxId,
    pub depth: usize,
    pub total: Amount,
    /// The weight of the stacks that have the function as their leaf.
    pub own: Amount,
    /// The heaviest of the graph's nodes that it stands for.
    pub node: NodeId,
    /// Until it has its children: all those nodes, each with its weight in this box.
    members: Vec<(NodeId, Amount)>,
    /// Heaviest first.
    children: Option<Range<BoxId>>,
}

/// A box on the screen.
#[derive(Clone, Copy)]
pub struct Placed {
    pub id: BoxId,
    pub left: usize,
    pub width: usize,
    /// The first column and the width of its children that are too narrow to show.
    pub crowd: (usize, usize),
}

#[derive(Default)]
pub struct Boxes {
    boxes: Vec<FrameBox>,
    is_bottom_up: bool,
}

impl std::ops::Index<BoxId> for Boxes {
    type Output = FrameBox;

    fn index(&self, id: BoxId) -> &FrameBox {
        &self.boxes[id]
    }
}

impl Boxes {
    pub fn new(graph: &PickedTree, is_bottom_up: bool) -> Boxes {
        let function = graph.function(NodeId::ROOT);
        let total = graph.total(NodeId::ROOT);
        let own = Amount::default();
        let members = vec![(NodeId::ROOT, total)];
        let top = FrameBox { function, parent: TOP, depth: 0, total, own, node: NodeId::ROOT, members, children: None };
        Boxes { boxes: vec![top], is_bottom_up }
    }

    pub fn children(&mut self, id: BoxId, graph: &PickedTree, profile: &LiveProfile) -> Range<BoxId> {
        if let Some(known) = &self.boxes[id].children {
            return known.clone();
        }
        let members = std::mem::take(&mut self.boxes[id].members);
        let depth = self.boxes[id].depth + 1;
        let mut children = Vec::<FrameBox>::new();
        let mut places = HashMap::default();
        let mut add = |node: NodeId, total: Amount, own: Amount| {
            let function = graph.function(node);
            let place = *places.entry(function).or_insert(children.len());
            if place == children.len() {
                let total = Amount::default();
                let own = Amount::default();
                let members = Vec::new();
                children.push(FrameBox { function, parent: id, depth, total, own, node, members, children: None });
            }
            let child = &mut children[place];
            child.total += total;
            child.own += own;
            child.node = if graph.total(node).now > graph.total(child.node).now { node } else { child.node };
            child.members.push((node, total));
        };
        if !self.is_bottom_up {
            let below = members.iter().flat_map(|&(node, _)| graph.children(node));
            below.for_each(|node| add(node, graph.total(node), graph.own(node)));
        } else if id == TOP {
            graph
                .nodes()
                .filter(|&node| !graph.own(node).is_zero())
                .for_each(|leaf| add(leaf, graph.own(leaf), graph.own(leaf)));
        } else {
            let above = members.iter().map(|&(node, weight)| (graph.parent(node), weight));
            above
                .filter(|&(node, _)| node != NodeId::ROOT)
                .for_each(|(node, weight)| add(node, weight, Amount::default()));
        }
        children.retain(|child| child.total.now > 0.0);
        children.sort_by(|a, b| {
            b.total.now.total_cmp(&a.total.now).then_with(|| profile.name(a.function).cmp(profile.name(b.function)))
        });
        let range = self.boxes.len()..self.boxes.len() + children.len();
        self.boxes.extend(children);
        self.boxes[id].children.insert(range).clone()
    }

    /// The box at the end of a path of functions, or as far along it as there is one.
    pub fn follow(&mut self, path: &[FrameId], graph: &PickedTree, profile: &LiveProfile) -> BoxId {
        let mut id = TOP;
        for &function in path {
            let Some(child) = self.children(id, graph, profile).find(|&child| self.boxes[child].function == function)
            else {
                break;
            };
            id = child;
        }
        id
    }

    /// A box and those above it, with the top.
    pub fn upwards(&self, id: BoxId) -> impl Iterator<Item = BoxId> {
        std::iter::successors(Some(id), |&id| (id != TOP).then(|| self.boxes[id].parent))
    }

    pub fn path(&self, id: BoxId) -> Vec<FrameId> {
        let mut path = Vec::from_iter(self.upwards(id).filter(|&id| id != TOP).map(|id| self.boxes[id].function));
        path.reverse();
        path
    }

    /// The path to a box that stands for a node.
    pub fn path_to(&self, node: NodeId, graph: &PickedTree) -> Vec<FrameId> {
        if !self.is_bottom_up {
            let mut path = Vec::from_iter(graph.upwards(node).map(|node| graph.function(node)));
            path.reverse();
            return path;
        }
        let mut path = vec![graph.function(node)];
        let mut at = node;
        while let Some(child) = graph.children(at).max_by(|&a, &b| graph.total(a).now.total_cmp(&graph.total(b).now))
            && graph.total(child).now > graph.own(at).now
        {
            path.push(graph.function(child));
            at = child;
        }
        path.reverse();
        path
    }

    /// The first `count` rows, in which `zoom` and those above it fill `width`. Boxes under `min_width` are left out.
    pub fn rows(
        &mut self,
        zoom: BoxId,
        [width, min_width]: [usize; 2],
        count: usize,
        graph: &PickedTree,
        profile: &LiveProfile,
    ) -> Vec<Vec<Placed>> {
        let mut rows = Vec::from_iter(self.upwards(zoom).map(|id| vec![Placed { id, left: 0, width, crowd: (0, 0) }]));
        rows.reverse();
        let columns_each = width as f64 / self.boxes[zoom].total.now;
        // The last row's exact starts, so that rounding does not add up.
        let mut starts = vec![0.0];
        while rows.len() < count
            && let Some(parents) = rows.last_mut()
        {
            let mut row = Vec::new();
            let mut next_starts = Vec::new();
            for (parent, mut start) in parents.iter_mut().zip(starts) {
                let column = |edge: f64| (edge.round() as usize).min(parent.left + parent.width);
                let mut shown_until = parent.left;
                for id in self.children(parent.id, graph, profile) {
                    let end = start + self.boxes[id].total.now * columns_each;
                    let left = column(start);
                    let right = column(end);
                    if end - start + 0.5 >= min_width as f64 && right - left >= min_width {
                        row.push(Placed { id, left, width: right - left, crowd: (0, 0) });
                        next_starts.push(start);
                        shown_until = right;
                    }
                    start = end;
                }
                parent.crowd = (shown_until, column(start).saturating_sub(shown_until));
            }
            if row.is_empty() {
                break;
            }
            rows.push(row);
            starts = next_starts;
        }
        rows
    }
}
