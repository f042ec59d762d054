//! Groups frames by name, function, file or module. Every `--by` of a profile tool is one such grouping.

use std::borrow::Cow;

use super::{
    FinishedTree, FrameDetail, FrameId, FrameNameId, Frames, Id, IdVec, Interner, NodeId, Tree, folded_spelling,
    id_type,
};
use crate::io::Result;
use crate::io::limits::{NAMES, TREE_NODES};
use crate::symbol::{FrameInfo, basename, with_position};

id_type!(pub GroupId);

/// Under `FrameGroups::ByName`, a name and its group have the same number.
impl From<FrameNameId> for GroupId {
    fn from(name: FrameNameId) -> GroupId {
        GroupId(name.0)
    }
}

impl From<GroupId> for FrameNameId {
    fn from(group: GroupId) -> FrameNameId {
        FrameNameId(group.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum By {
    /// Frames as they are
    Frame,
    /// A function's lines joined, as `name (file)`
    Function,
    /// The source file
    File,
    /// The program or library
    Module,
}

impl By {
    pub fn detail(self) -> FrameDetail {
        match self {
            By::Frame => FrameDetail::Text,
            By::Function => FrameDetail::Parts,
            By::File | By::Module => FrameDetail::Origins,
        }
    }

    /// Returns the name of the group that a frame belongs to.
    pub fn key(self, frames: &Frames, frame: FrameId) -> Cow<'_, [u8]> {
        match self {
            By::Function if let Some(FrameInfo { name, file, line: Some(_), .. }) = frames.shown_position(frame) => {
                folded_spelling(&with_position(name, file)).into_owned().into()
            }
            By::Frame | By::Function => frames.name(frame).into(),
            By::File | By::Module => self.origin(frames, frame).unwrap_or(b"[unknown]").into(),
        }
    }

    /// Returns the frame's module for `By::Module`, and its file otherwise.
    pub fn origin(self, frames: &Frames, frame: FrameId) -> Option<&[u8]> {
        let info = frames.info(frame);
        if self == By::Module { info.known_module().map(basename) } else { info.known_file() }
    }
}

/// Assigns each frame of a table to a group.
pub enum FrameGroups {
    /// Each frame name is a group with the same number, so no second table of names is needed.
    ByName,
    ByKey {
        keys: Interner<GroupId>,
        of_frame: IdVec<FrameId, GroupId>,
    },
}

impl FrameGroups {
    /// Puts the frames to which `key` gives the same text in one group.
    pub fn new<'f>(frames: &'f Frames, key: impl Fn(FrameId) -> Cow<'f, [u8]>) -> Result<FrameGroups> {
        if frames.ids().all(|frame| *key(frame) == *frames.name(frame)) {
            return Ok(FrameGroups::ByName);
        }
        let mut groups = FrameGroups::empty();
        groups.add_new_frames(frames, key)?;
        Ok(groups)
    }

    /// Starts a grouping of a table that is still growing. Its groups keep their ids through `add_new_frames`.
    pub fn empty() -> FrameGroups {
        FrameGroups::ByKey { keys: Interner::default(), of_frame: IdVec::default() }
    }

    pub fn add_new_frames<'f>(&mut self, frames: &'f Frames, key: impl Fn(FrameId) -> Cow<'f, [u8]>) -> Result<()> {
        let FrameGroups::ByKey { keys, of_frame } = self else { return Ok(()) };
        for frame in frames.ids().skip(of_frame.len()) {
            of_frame.push(&NAMES, keys.intern(&key(frame))?)?;
        }
        Ok(())
    }

    #[inline]
    pub fn of(&self, frames: &Frames, frame: FrameId) -> GroupId {
        match self {
            FrameGroups::ByName => frames.name_id(frame).into(),
            FrameGroups::ByKey { of_frame, .. } => of_frame[frame],
        }
    }

    #[inline]
    pub fn name<'a>(&'a self, frames: &'a Frames, group: GroupId) -> &'a [u8] {
        match self {
            FrameGroups::ByName => frames.text(group.into()),
            FrameGroups::ByKey { keys, .. } => keys.get(group),
        }
    }

    pub fn len(&self, frames: &Frames) -> usize {
        match self {
            FrameGroups::ByName => frames.name_count(),
            FrameGroups::ByKey { keys, .. } => keys.len(),
        }
    }
}

/// A stack tree with each frame replaced by its group `G`, and the stacks that are then equal merged.
pub struct GroupedTree<G> {
    pub tree: Tree<G>,
    /// For each node of the original tree, the node that it has been merged into.
    nodes: IdVec<NodeId, NodeId>,
}

impl<G: Id> Default for GroupedTree<G> {
    fn default() -> Self {
        GroupedTree { tree: Tree::default(), nodes: vec![NodeId::ROOT].into() }
    }
}

impl<G: Id> GroupedTree<G> {
    pub fn new(original: &FinishedTree, group_of: impl Fn(FrameId) -> G) -> Result<Self> {
        let mut grouped = GroupedTree::default();
        grouped.add_new_nodes(original, group_of)?;
        Ok(grouped)
    }

    /// Adds the nodes that `original` has gained since the last call.
    pub fn add_new_nodes(&mut self, original: &FinishedTree, group_of: impl Fn(FrameId) -> G) -> Result<()> {
        for node in (self.nodes.len()..original.len()).map(NodeId::from_index) {
            let merged = self.tree.child(self.nodes[original.parent(node)], group_of(original.frame(node)))?;
            self.nodes.push(&TREE_NODES, merged)?;
        }
        Ok(())
    }

    #[inline]
    pub fn node_of(&self, original: NodeId) -> NodeId {
        self.nodes[original]
    }
}

#[cfg(test)]
mod tests {
    use bstr::ByteSlice;

    use super::*;

    const FRAMES: [&str; 4] = ["load (db.c:3)", "load (db.c:9)", "libc.so.6`read", "save (db.c:20)"];

    fn frames() -> Frames {
        let mut frames = Frames::default();
        for name in FRAMES {
            frames.intern(name.as_bytes()).unwrap();
        }
        frames
    }

    #[test]
    fn each_by_gives_its_own_groups() {
        let frames = frames();
        let cases = [
            (By::Frame, FRAMES),
            (By::Function, ["load (db.c)", "load (db.c)", "libc.so.6`read", "save (db.c)"]),
            (By::File, ["db.c", "db.c", "[unknown]", "db.c"]),
            (By::Module, ["[unknown]", "[unknown]", "libc.so.6", "[unknown]"]),
        ];
        for (by, expected) in cases {
            let groups = FrameGroups::new(&frames, |frame| by.key(&frames, frame)).unwrap();
            let names = frames.ids().map(|frame| groups.name(&frames, groups.of(&frames, frame)).as_bstr());
            assert_eq!(Vec::from_iter(names), expected, "{by:?}");
        }
    }

    #[test]
    fn stacks_that_differ_only_by_line_merge_under_their_function() {
        let frames = frames();
        let mut tree = Tree::default();
        let [first, second] = [0, 1].map(|load| tree.insert([load, 2].map(FrameId::from_index)).unwrap());
        let groups = FrameGroups::new(&frames, |frame| By::Function.key(&frames, frame)).unwrap();
        let grouped = GroupedTree::new(&tree, |frame| groups.of(&frames, frame)).unwrap();
        assert_eq!((grouped.node_of(first), grouped.tree.len()), (grouped.node_of(second), 3));
    }
}
