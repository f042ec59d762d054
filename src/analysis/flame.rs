//! Where each box of a flame graph goes. Those too narrow to see are left out.
//!
//! A profile's tree, with each subtree that is too narrow to see as a single node. Most nodes of a large profile are
//! in such subtrees, and need be neither sorted nor visited.

use crate::io::Result;
use crate::io::limits::TREE_NODES;
use crate::profile::{Children, ColumnId, Cursor, FinishedTree, FrameId, Id, Move, NodeId, Profile, RowPer, Weight};

pub struct Span {
    /// `None` for the box that stands for the whole profile.
    pub frame: Option<FrameId>,
    pub depth: usize,
    pub start: Weight,
    pub weight: Weight,
    pub own: Weight,
    pub before: Weight,
    /// How much its self weight grew, under `--diff`.
    pub own_growth: f64,
}

/// A box whose end is not known yet.
#[derive(Default)]
struct OpenSpan {
    start: Weight,
    start_before: Weight,
    own: Weight,
    own_growth: f64,
}

/// The boxes that are at least `min_share` of the whole wide. Siblings are sorted by name, unless the profile has
/// kept its order in time.
pub fn spans(profile: &Profile, min_share: f64) -> Result<Vec<Span>> {
    let pruned = Pruned::of(profile, min_share)?;
    let tree = &pruned.tree;
    let stacks = pruned.stacks(profile)?;
    let weight = profile.total();
    let before = profile.weights.total(ColumnId::BEFORE).weight;
    let min_weight = weight.part(min_share);
    let mut spans =
        vec![Span { frame: None, depth: 0, start: Weight::ZERO, weight, own: Weight::ZERO, before, own_growth: 0.0 }];
    let mut open: Vec<OpenSpan> = Vec::new();
    let mut cursor = Cursor::default();
    let mut sum = Weight::ZERO;
    let mut sum_before = Weight::ZERO;
    for (node, weight, before) in stacks.chain([(NodeId::ROOT, Weight::ZERO, Weight::ZERO)]) {
        cursor.move_to(tree, node, |step| {
            let Move::Leave(node) = step else {
                open.push(OpenSpan { start: sum, start_before: sum_before, ..OpenSpan::default() });
                return Ok(());
            };
            let depth = open.len();
            let OpenSpan { start, start_before, own, own_growth } = open.pop().unwrap_or_default();
            let weight = sum - start;
            let before = sum_before - start_before;
            if weight.is_zero() || weight < min_weight {
                return Ok(());
            }
            TREE_NODES
                .push(&mut spans, Span { frame: Some(tree.frame(node)), depth, start, weight, own, before, own_growth })
        })?;
        if let Some(innermost) = open.last_mut() {
            innermost.own += weight;
            innermost.own_growth += weight.to_f64() - before.to_f64();
        }
        sum += weight;
        sum_before += before;
    }
    Ok(spans)
}

/// For each of `spans`, whether some frame outside it `is_marker`.
pub fn under_frame(spans: &[Span], is_marker: impl Fn(FrameId) -> bool) -> Vec<bool> {
    let mut answers = vec![false; spans.len()];
    let mut marker_depth = None;
    // A box comes after all that it holds, so backwards each comes before them.
    for (span, answer) in spans.iter().zip(&mut answers).rev() {
        marker_depth = marker_depth.filter(|&depth| depth < span.depth);
        *answer = marker_depth.is_some();
        if marker_depth.is_none() && span.frame.is_some_and(&is_marker) {
            marker_depth = Some(span.depth);
        }
    }
    answers
}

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
