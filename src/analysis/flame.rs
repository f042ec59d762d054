//! The two things that a flame graph is made from: the boxes of its still picture, and the whole tree for its script.

use crate::io::Result;
use crate::io::limits::TREE_NODES;
use crate::profile::{Children, Cursor, FinishedTree, FrameId, Id, Move, NodeId, Profile, RowPer, Weight};

/// The weight of a box or a stack.
#[derive(Clone, Copy, Default)]
pub struct BoxWeight {
    pub after: Weight,
    /// What the weight was in the earlier profile of a diff. It is zero outside a diff.
    pub before: Weight,
    /// The part of `after` that is time off the CPU.
    pub waiting: Weight,
}

impl BoxWeight {
    fn add(&mut self, other: BoxWeight) {
        self.after += other.after;
        self.before += other.before;
        self.waiting += other.waiting;
    }

    /// Returns what a running sum has gained since it was `start`.
    fn since(self, start: BoxWeight) -> BoxWeight {
        BoxWeight {
            after: self.after - start.after,
            before: self.before - start.before,
            waiting: self.waiting - start.waiting,
        }
    }

    pub fn growth(self) -> f64 {
        self.after.to_f64() - self.before.to_f64()
    }
}

/// Each stack that has weight, in the order of the input.
fn weighted_stacks(profile: &Profile) -> impl Iterator<Item = (NodeId, BoxWeight)> {
    profile.weights.each_row().filter_map(|(node, [after, before, waiting])| {
        (!after.is_zero() || !before.is_zero()).then_some((node, BoxWeight { after, before, waiting }))
    })
}

/// One box of the still picture.
pub struct FlameBox {
    /// The root box, which stands for the whole profile, has no frame.
    pub frame: Option<FrameId>,
    pub depth: usize,
    /// The weight that lies to the left of the box.
    pub start: Weight,
    pub total: BoxWeight,
    pub own: BoxWeight,
}

pub struct Layout {
    /// The root comes first. Every other box follows its callees.
    pub boxes: Vec<FlameBox>,
    /// Whether a box that is wide enough to draw was left out for its depth.
    pub is_truncated: bool,
}

impl Layout {
    /// Places the boxes that have at least `min_share` of the whole weight, and are at most `max_depth` deep.
    /// Siblings are sorted by name, unless the profile has kept its order in time.
    pub fn of(profile: &Profile, min_share: f64, max_depth: usize) -> Result<Layout> {
        /// A box whose right edge is not known yet.
        #[derive(Default)]
        struct OpenBox {
            start: BoxWeight,
            own: BoxWeight,
        }

        let pruned = PrunedTree::of(profile, min_share, max_depth)?;
        let min_weight = profile.total().part(min_share);
        let root = FlameBox {
            frame: None,
            depth: 0,
            start: Weight::ZERO,
            total: BoxWeight::default(),
            own: BoxWeight::default(),
        };
        let mut layout = Layout { boxes: vec![root], is_truncated: false };
        let mut open: Vec<OpenBox> = Vec::new();
        let mut cursor = Cursor::default();
        let mut sum = BoxWeight::default();
        // The empty stack at the end closes the boxes that are still open.
        for (node, weights) in pruned.stacks(profile)?.chain([(NodeId::ROOT, BoxWeight::default())]) {
            cursor.move_to(&pruned.tree, node, |step| {
                let Move::Leave(node) = step else {
                    open.push(OpenBox { start: sum, own: BoxWeight::default() });
                    return Ok(());
                };
                let depth = open.len();
                let OpenBox { start, own } = open.pop().unwrap_or_default();
                let total = sum.since(start);
                if total.after.is_zero() || total.after < min_weight {
                    return Ok(());
                }
                if depth > max_depth {
                    layout.is_truncated = true;
                    return Ok(());
                }
                let frame = Some(pruned.tree.frame(node));
                TREE_NODES.push(&mut layout.boxes, FlameBox { frame, depth, start: start.after, total, own })
            })?;
            if let Some(innermost) = open.last_mut() {
                innermost.own.add(weights);
            }
            sum.add(weights);
        }
        layout.boxes[0].total = sum;
        Ok(layout)
    }

    /// For each box, whether the frame of one of its callers satisfies `is_marker`.
    pub fn has_caller(&self, is_marker: impl Fn(FrameId) -> bool) -> Vec<bool> {
        let mut answers = vec![false; self.boxes.len()];
        let mut marker_depth = None;
        // In reverse order, each box comes before its callees.
        for (flame_box, answer) in self.boxes.iter().zip(&mut answers).rev() {
            marker_depth = marker_depth.filter(|&depth| depth < flame_box.depth);
            *answer = marker_depth.is_some();
            if marker_depth.is_none() && flame_box.frame.is_some_and(&is_marker) {
                marker_depth = Some(flame_box.depth);
            }
        }
        answers
    }
}

/// A profile's tree, in which each subtree that is too narrow or too deep to draw is a single node. Most nodes of a
/// large profile are in such subtrees, so the layout need not sort or visit them.
struct PrunedTree {
    tree: FinishedTree,
    /// For each node of the profile, the index of the node of `tree` that stands for it.
    stand_ins: Vec<u32>,
}

impl PrunedTree {
    fn of(profile: &Profile, min_share: f64, max_depth: usize) -> Result<PrunedTree> {
        // Widths are rounded up to this many parts of the whole. `Layout::of` then judges by the exact weights.
        const PARTS: f64 = (1 << 30) as f64;
        let scale = PARTS / profile.total().to_f64();
        let mut widths = TREE_NODES.filled(profile.tree.len(), 0u32)?;
        for (node, tally) in profile.stacks() {
            let width = &mut widths[node.index()];
            *width = width.saturating_add(((tally.weight.to_f64() * scale) as u32).saturating_add(2));
        }
        // Most nodes come right after their parent. Their width is carried over to it, and need not be read back.
        let mut carried = 0;
        for node in profile.tree.nodes().rev() {
            let parent = profile.tree.parent(node).index();
            carried = widths[node.index()].saturating_add(carried);
            widths[node.index()] = carried;
            if parent + 1 != node.index() {
                widths[parent] = widths[parent].saturating_add(std::mem::take(&mut carried));
            }
        }

        let min_width = (min_share * PARTS) as u32;
        let mut kept = vec![Default::default()];
        // The depth of each kept node, or `None` if the node stands for its whole subtree.
        let mut depths = vec![Some(0)];
        // A width is read once, and after its parent's, so the stand-ins can overwrite the widths.
        let mut stand_ins = widths;
        stand_ins[NodeId::ROOT.index()] = 0;
        let mut stand_in = 0;
        for node in profile.tree.nodes() {
            let parent = profile.tree.parent(node).index();
            if parent + 1 != node.index() {
                stand_in = stand_ins[parent];
            }
            if let Some(parent_depth) = depths[stand_in as usize] {
                TREE_NODES.push(&mut kept, (NodeId::from_index(stand_in as usize), profile.tree.frame(node)))?;
                stand_in = kept.len() as u32 - 1;
                let is_drawn = stand_ins[node.index()] >= min_width && (parent_depth as usize) < max_depth;
                depths.push(is_drawn.then_some(parent_depth + 1u32));
            }
            stand_ins[node.index()] = stand_in;
        }
        Ok(PrunedTree { tree: FinishedTree::of(kept), stand_ins })
    }

    /// The stacks of the pruned tree, from left to right.
    fn stacks<'a>(&'a self, profile: &'a Profile) -> Result<Box<dyn Iterator<Item = (NodeId, BoxWeight)> + 'a>> {
        let stand_in = |node: NodeId| NodeId::from_index(self.stand_ins[node.index()] as usize);
        let stacks = weighted_stacks(profile).map(move |(node, weights)| (stand_in(node), weights));
        if profile.weights.row_per() == RowPer::Run {
            return Ok(Box::new(stacks));
        }
        // Most graphs have neither an earlier side nor waits, and those two lists then stay empty.
        let mut sums: [Vec<Weight>; 3] = Default::default();
        for (node, BoxWeight { after, before, waiting }) in stacks {
            for (sums, weight) in sums.iter_mut().zip([after, before, waiting]).filter(|(_, weight)| !weight.is_zero())
            {
                TREE_NODES.extend_to(sums, self.tree.len(), Weight::ZERO)?;
                sums[node.index()] += weight;
            }
        }
        let sum_of = move |node: NodeId| {
            let [after, before, waiting] =
                sums.each_ref().map(|sums| sums.get(node.index()).copied().unwrap_or_default());
            BoxWeight { after, before, waiting }
        };
        let name = |node| profile.tables.frames.name(self.tree.frame(node));
        let children = Children::of(&self.tree)?.sorted_by(|a, b| name(a).cmp(name(b)));
        let nodes = Vec::from_iter(children.depth_first());
        Ok(Box::new(nodes.into_iter().map(move |node| (node, sum_of(node)))))
    }
}

/// A profile's tree without the nodes that no weighted stack passes through. A frame that a filter has removed must
/// not travel in a file that is sent to other people.
pub struct WeightedTree<'a> {
    profile: &'a Profile,
    /// The smaller tree, and the node in it for each of the profile's. It is `None` if the profile's own tree will do.
    compacted: Option<(FinishedTree, Vec<NodeId>)>,
}

impl<'a> WeightedTree<'a> {
    pub fn of(profile: &'a Profile) -> Result<WeightedTree<'a>> {
        // Every leaf of the tree has a row.
        if weighted_stacks(profile).count() == profile.weights.len() {
            return Ok(WeightedTree { profile, compacted: None });
        }
        let tree = &profile.tree;
        let mut has_weight = TREE_NODES.filled(tree.len(), false)?;
        for (node, _) in weighted_stacks(profile) {
            has_weight[node.index()] = true;
        }
        for node in tree.nodes().rev() {
            has_weight[tree.parent(node).index()] |= has_weight[node.index()];
        }
        let mut kept = vec![Default::default()];
        let mut new_nodes = TREE_NODES.filled(tree.len(), NodeId::ROOT)?;
        for node in tree.nodes().filter(|node| has_weight[node.index()]) {
            new_nodes[node.index()] = NodeId::from_index(kept.len());
            TREE_NODES.push(&mut kept, (new_nodes[tree.parent(node).index()], tree.frame(node)))?;
        }
        Ok(WeightedTree { profile, compacted: Some((FinishedTree::of(kept), new_nodes)) })
    }

    pub fn tree(&self) -> &FinishedTree {
        self.compacted.as_ref().map_or(&self.profile.tree, |(tree, _)| tree)
    }

    /// The stacks in the order of the input, as nodes of `tree`.
    pub fn stacks(&self) -> impl Iterator<Item = (NodeId, BoxWeight)> {
        weighted_stacks(self.profile).map(|(node, weights)| match &self.compacted {
            Some((_, new_nodes)) => (new_nodes[node.index()], weights),
            None => (node, weights),
        })
    }
}
