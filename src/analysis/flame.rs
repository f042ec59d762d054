//! Where each box goes. Those too narrow to see are left out.

use crate::profile::{Children, Cursor, FrameId, Move, NodeId, Profile, Tally, Weight};

pub struct Span {
    /// `None` for the box that stands for the whole profile.
    pub frame: Option<FrameId>,
    pub depth: usize,
    pub start: Weight,
    pub weight: Weight,
    pub before: Weight,
    /// How much its self weight grew, under `--diff`.
    pub own_growth: f64,
}

/// The boxes that are at least `min_share` of the whole wide. `in_sequence` keeps the stacks' order,
/// where else siblings are sorted by name.
pub fn spans(profile: &Profile, in_sequence: bool, min_share: f64) -> Vec<Span> {
    let (tree, whole) = (profile.stacks.tree(), profile.stacks.total());
    let name = |node| profile.frames.name(tree.frame(node));
    let children = (!in_sequence).then(|| Children::of(tree).sorted_by(|a, b| name(a).cmp(name(b))));
    let stacks: Box<dyn Iterator<Item = (NodeId, &Tally)>> = match &children {
        Some(children) => Box::new(children.depth_first().filter_map(|node| profile.stacks.get(node))),
        None => Box::new(profile.stacks.iter()),
    };
    let least = whole.weight.part(min_share);

    let mut spans = vec![Span {
        frame: None,
        depth: 0,
        start: Weight::ZERO,
        weight: whole.weight,
        before: whole.before,
        own_growth: 0.0,
    }];
    // For each open box: both running sums when it opened, and its own growth.
    let mut open: Vec<(Weight, Weight, f64)> = Vec::new();
    let (mut cursor, mut sum, mut sum_before) = (Cursor::default(), Weight::ZERO, Weight::ZERO);
    let nothing = Tally::default();
    for (node, tally) in stacks.chain([(NodeId::ROOT, &nothing)]) {
        cursor.move_to(tree, node, |step| match step {
            Move::Enter(_) => open.push((sum, sum_before, 0.0)),
            Move::Leave(node) => {
                let (depth, (start, start_before, own_growth)) = (open.len(), open.pop().unwrap_or_default());
                if sum > start && sum - start >= least {
                    let (weight, before) = (sum - start, sum_before - start_before);
                    spans.push(Span { frame: Some(tree.frame(node)), depth, start, weight, before, own_growth });
                }
            }
        });
        if let Some((.., own_growth)) = open.last_mut() {
            *own_growth += tally.weight.to_f64() - tally.before.to_f64();
        }
        (sum, sum_before) = (sum + tally.weight, sum_before + tally.before);
    }
    spans
}
