//! The boxes of the flame graph, from the root or from the leaves. A box's children are found when it is first drawn.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use ahash::HashMap;
use indexmap::IndexSet;

use crate::analysis::filtered::{Amount, FilteredProfile};
use crate::profile::{FrameNameId, NodeId, RowId, Weight};

pub type BoxId = usize;

/// The box of the whole profile.
pub const TOP: BoxId = 0;

pub struct FrameBox {
    /// `None` for the top.
    pub function: Option<FrameNameId>,
    pub parent: BoxId,
    pub depth: usize,
    pub total: Amount,
    /// The weight of the stacks that have the function as their leaf.
    pub own: Amount,
    /// The heaviest of the nodes that the box stands for. A bottom-up box stands for several.
    pub node: NodeId,
    /// In a bottom-up graph, the stacks that go through the box, each with its node there. They are dropped once the box
    /// has its children.
    members: Vec<(NodeId, RowId)>,
    /// Heaviest first.
    children: Option<Range<BoxId>>,
}

impl FrameBox {
    fn new(function: Option<FrameNameId>, parent: BoxId, depth: usize, node: NodeId) -> FrameBox {
        FrameBox {
            function,
            parent,
            depth,
            total: Amount::default(),
            own: Amount::default(),
            node,
            members: Vec::new(),
            children: None,
        }
    }

    pub fn name<'a>(&self, profile: FilteredProfile<'a>) -> &'a [u8] {
        self.function.map_or(b"all", |function| profile.frames.text(function))
    }
}

/// A box on the screen.
#[derive(Clone, Copy)]
pub struct Placed {
    pub id: BoxId,
    pub left: usize,
    pub width: usize,
    /// The first column and the width that the children which are too narrow to show take together.
    pub narrow_children: (usize, usize),
}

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
    pub fn new(profile: FilteredProfile<'_>) -> Boxes {
        let total = profile.total(NodeId::ROOT);
        let top = FrameBox { total, ..FrameBox::new(None, TOP, 0, NodeId::ROOT) };
        Boxes { boxes: vec![top], is_bottom_up: profile.filters.is_bottom_up }
    }

    pub fn children(&mut self, id: BoxId, profile: FilteredProfile<'_>) -> Range<BoxId> {
        if let Some(known) = &self.boxes[id].children {
            return known.clone();
        }
        let mut children = if self.is_bottom_up { self.callers(id, profile) } else { self.callees(id, profile) };
        children.retain(|child| !child.total.now.is_zero());
        children
            .sort_unstable_by(|a, b| b.total.now.cmp(&a.total.now).then_with(|| a.name(profile).cmp(b.name(profile))));
        let range = self.boxes.len()..self.boxes.len() + children.len();
        self.boxes.extend(children);
        self.boxes[id].children.insert(range).clone()
    }

    fn callees(&self, id: BoxId, profile: FilteredProfile<'_>) -> Vec<FrameBox> {
        let FrameBox { node, depth, .. } = self.boxes[id];
        let box_of = |callee| FrameBox {
            total: profile.total(callee),
            own: profile.own(callee),
            ..FrameBox::new(Some(profile.function(callee)), id, depth + 1, callee)
        };
        profile.children(node).map(box_of).collect()
    }

    /// Deals a box's stacks out to the functions that call it. Those of the top go to their leaves.
    fn callers(&mut self, id: BoxId, profile: FilteredProfile<'_>) -> Vec<FrameBox> {
        let mut members = std::mem::take(&mut self.boxes[id].members);
        if id == TOP {
            members.extend(profile.leaves());
        } else {
            members.iter_mut().for_each(|(node, _)| *node = profile.parent(*node));
            members.retain(|&(node, _)| node != NodeId::ROOT);
        }
        // In a loop of their own, the cache misses of these look-ups overlap.
        let facts = Vec::from_iter(members.iter().map(|&(node, _)| (profile.function(node), profile.total(node).now)));
        let mut callers = Vec::<FrameBox>::new();
        let mut heaviest = HashMap::default();
        for ((node, row), (function, weight)) in members.into_iter().zip(facts) {
            let (place, most) = heaviest.entry(function).or_insert_with(|| {
                callers.push(FrameBox::new(Some(function), id, self.boxes[id].depth + 1, node));
                (callers.len() - 1, weight)
            });
            let caller = &mut callers[*place];
            if weight > *most {
                *most = weight;
                caller.node = node;
            }
            caller.total += profile.amount(row);
            caller.members.push((node, row));
        }
        if id == TOP {
            callers.iter_mut().for_each(|leaf| leaf.own = leaf.total);
        }
        callers
    }

    /// Returns the box at the end of a path of functions, or the last one along the path that exists.
    pub fn follow(&mut self, path: &[FrameNameId], profile: FilteredProfile<'_>) -> BoxId {
        let mut id = TOP;
        for &function in path {
            match self.children(id, profile).find(|&child| self.boxes[child].function == Some(function)) {
                Some(child) => id = child,
                None => break,
            }
        }
        id
    }

    /// Returns a box and those above it, up to and with the top.
    pub fn upwards(&self, id: BoxId) -> impl Iterator<Item = BoxId> {
        std::iter::successors(Some(id), |&id| (id != TOP).then(|| self.boxes[id].parent))
    }

    pub fn path(&self, id: BoxId) -> Vec<FrameNameId> {
        let mut path = Vec::from_iter(self.upwards(id).filter_map(|id| self.boxes[id].function));
        path.reverse();
        path
    }

    /// Returns the paths to at most `limit` boxes of the wanted functions, the heaviest first.
    pub fn heaviest_paths(
        &self,
        limit: usize,
        is_wanted: impl Fn(FrameNameId) -> bool,
        profile: FilteredProfile<'_>,
    ) -> Vec<Vec<FrameNameId>> {
        // From the leaves, a function's self weight is its widest box.
        let own = |node| if self.is_bottom_up { profile.own(node).now } else { Weight::ZERO };
        let order = |&node: &NodeId| (Reverse((own(node), profile.total(node).now)), node);
        let wanted = profile.nodes_of(is_wanted).filter(|&node| !profile.total(node).now.is_zero());
        // The heap holds the heaviest so far, with the lightest of them on top.
        let mut heaviest = BinaryHeap::new();
        for key in wanted.map(|node| order(&node)) {
            if heaviest.len() < limit {
                heaviest.push(key);
            } else if let Some(mut lightest) = heaviest.peek_mut().filter(|lightest| key < **lightest) {
                *lightest = key;
            }
        }
        let paths = heaviest.into_sorted_vec().into_iter().map(|(_, node)| self.path_to(node, profile));
        IndexSet::<_>::from_iter(paths).into_iter().collect()
    }

    /// Returns the path to a box that stands for a node. From the leaves, it goes along the node's heaviest callees.
    fn path_to(&self, mut node: NodeId, profile: FilteredProfile<'_>) -> Vec<FrameNameId> {
        if !self.is_bottom_up {
            return profile.path(node);
        }
        let mut path = vec![profile.function(node)];
        while let Some(child) = profile.children(node).max_by_key(|&child| profile.total(child).now)
            && profile.total(child).now > profile.own(node).now
        {
            path.push(profile.function(child));
            node = child;
        }
        path.reverse();
        path
    }

    /// Lays out the first `count` rows, in which `zoom` and the boxes above it fill `width`. Boxes under `min_width` are
    /// left out.
    pub fn rows(
        &mut self,
        zoom: BoxId,
        [width, min_width]: [usize; 2],
        count: usize,
        profile: FilteredProfile<'_>,
    ) -> Vec<Vec<Placed>> {
        let mut rows =
            Vec::from_iter(self.upwards(zoom).map(|id| vec![Placed { id, left: 0, width, narrow_children: (0, 0) }]));
        rows.reverse();
        let columns_each = width as f64 / self.boxes[zoom].total.now.to_f64();
        // The last row's exact starts are kept, so that rounding does not add up.
        let mut starts = vec![0.0];
        while rows.len() < count
            && let Some(parents) = rows.last_mut()
        {
            let mut row = Vec::new();
            let mut next_starts = Vec::new();
            for (parent, mut start) in parents.iter_mut().zip(starts) {
                let column = |edge: f64| (edge.round() as usize).min(parent.left + parent.width);
                let mut shown_until = parent.left;
                for id in self.children(parent.id, profile) {
                    let end = start + self.boxes[id].total.now.to_f64() * columns_each;
                    let left = column(start);
                    let right = column(end);
                    if end - start + 0.5 >= min_width as f64 && right - left >= min_width {
                        row.push(Placed { id, left, width: right - left, narrow_children: (0, 0) });
                        next_starts.push(start);
                        shown_until = right;
                    }
                    start = end;
                }
                parent.narrow_children = (shown_until, column(start).saturating_sub(shown_until));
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
