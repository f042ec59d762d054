//! A profile may ask for some functions to be dropped with all that they call, as tcmalloc's asks for `malloc`.

use regex::bytes::Regex;

use super::tables::Tables;
use crate::io::text::excerpt;
use crate::io::{Error, Result};
use crate::profile::{Id, NodeId};
use crate::symbol::NameStyle;

#[derive(Default)]
pub struct Pruning {
    /// By used location: how many of its frames stay, if it has one to drop.
    kept_frames: Vec<Option<usize>>,
    /// By node: the one that its samples go to.
    targets: Vec<NodeId>,
}

/// How far a stack has come, from its root.
#[derive(Clone, Copy)]
enum Progress {
    /// All its frames so far match. They stay, or nothing would be left.
    OnlyMatches,
    OwnFrames,
    Pruned,
}

impl Pruning {
    pub fn of(tables: &Tables) -> Result<Pruning> {
        let Some(drop) = pattern(tables, tables.drop_frames)? else { return Ok(Pruning::default()) };
        let keep = pattern(tables, tables.keep_frames)?;
        let mut pruning = Pruning { kept_frames: Vec::new(), targets: vec![NodeId::ROOT] };
        for &id in &tables.used_locations {
            let mut first_dropped = None;
            for (depth, line) in tables.location(id)?.lines.iter().rev().enumerate() {
                let name = NameStyle::Tidy.apply(tables.function_name(tables.function(line.function_id)?)?.0);
                if drop.is_match(&name) && !keep.as_ref().is_some_and(|keep| keep.is_match(&name)) {
                    first_dropped.get_or_insert(depth);
                }
            }
            pruning.kept_frames.push(first_dropped);
        }
        let mut progress = vec![Progress::OnlyMatches];
        for node in tables.tree.nodes() {
            let parent = tables.tree.parent(node).index();
            let (next, target) = match (progress[parent], pruning.kept_frames[tables.tree.frame(node).index()]) {
                (Progress::Pruned, _) | (Progress::OwnFrames, Some(0)) => (Progress::Pruned, pruning.targets[parent]),
                (Progress::OwnFrames, Some(_)) => (Progress::Pruned, node),
                (Progress::OnlyMatches, Some(_)) => (Progress::OnlyMatches, node),
                (_, None) => (Progress::OwnFrames, node),
            };
            progress.push(next);
            pruning.targets.push(target);
        }
        Ok(pruning)
    }

    /// How many of a used location's frames stay, outermost first, if not all do.
    pub fn kept_frames(&self, location: usize) -> Option<usize> {
        self.kept_frames.get(location).copied().flatten().filter(|&count| count > 0)
    }

    pub fn target(&self, node: NodeId) -> NodeId {
        self.targets.get(node.index()).copied().unwrap_or(node)
    }
}

/// It must match a whole name.
fn pattern(tables: &Tables, string: u64) -> Result<Option<Regex>> {
    let text = if string == 0 { b"" } else { tables.string(string)? };
    let invalid = |_| Error::failed(format!("the pattern of the frames to drop is not valid: {}", excerpt(text)));
    (!text.is_empty())
        .then(|| Regex::new(&format!("^({})$", String::from_utf8_lossy(text))).map_err(invalid))
        .transpose()
}
