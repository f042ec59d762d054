//! Where each box of a flame graph goes. Those too narrow to see are left out.

mod pruned;

use crate::io::Result;
use crate::io::limits::TREE_NODES;
use crate::profile::{ColumnId, Cursor, FrameId, Move, NodeId, Profile, Weight};
use pruned::Pruned;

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
