//! A table of nodes that name their parents, in any order, as a tree.

use ahash::HashMap;

use crate::io::limits::TABLE_ENTRIES;
use crate::io::{Error, Result};
use crate::profile::{FrameId, NodeId, Tree};

#[derive(Default)]
pub struct ParentTable {
    /// `None` is a node that adds no frame.
    frames: Vec<(i64, Option<FrameId>)>,
    /// Child, then parent.
    links: Vec<(i64, i64)>,
}

/// What it means that a node is referred to and is not there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MissingParents {
    Refused,
    /// The recording may have begun after the node was written. The stacks through it are not known.
    Expected,
}

pub struct Resolved {
    pub tree: Tree,
    nodes: HashMap<i64, State>,
    gaps: MissingParents,
}

#[derive(Clone, Copy)]
enum State {
    /// It is on the path that is being climbed.
    Climbing,
    Placed(NodeId),
    /// It is under a node that is missing.
    Orphaned,
}

impl ParentTable {
    pub fn define(&mut self, id: i64, frame: Option<FrameId>) -> Result<()> {
        TABLE_ENTRIES.push(&mut self.frames, (id, frame))
    }

    pub fn link(&mut self, child: i64, parent: i64) -> Result<()> {
        TABLE_ENTRIES.push(&mut self.links, (child, parent))
    }

    pub fn resolve(&self, gaps: MissingParents) -> Result<Resolved> {
        let frames = by_id(&self.frames)?;
        let parents = by_id(&self.links)?;
        if gaps == MissingParents::Refused {
            self.refuse_gaps(&frames)?;
        }
        let mut resolved = Resolved { tree: Tree::default(), nodes: HashMap::default(), gaps };
        let mut path = Vec::new();
        for &(id, _) in &self.frames {
            let mut next = Some(id);
            let mut state = loop {
                let Some(id) = next else { break State::Placed(NodeId::ROOT) };
                match resolved.nodes.get(&id) {
                    Some(State::Climbing) => {
                        return Err(Error::failed(format!("the parents of node {id} form a cycle")));
                    }
                    Some(&known) => break known,
                    None if !frames.contains_key(&id) => break State::Orphaned,
                    None => TABLE_ENTRIES.reserve_entry(&mut resolved.nodes)?.insert(id, State::Climbing),
                };
                path.push(id);
                next = parents.get(&id).copied();
            };
            while let Some(id) = path.pop() {
                if let (State::Placed(parent), Some(frame)) = (state, frames[&id]) {
                    state = State::Placed(resolved.tree.child(parent, frame)?);
                }
                resolved.nodes.insert(id, state);
            }
        }
        Ok(resolved)
    }

    fn refuse_gaps(&self, frames: &HashMap<i64, Option<FrameId>>) -> Result<()> {
        for &(child, parent) in &self.links {
            if !frames.contains_key(&parent) {
                return Err(Error::failed(format!("node {child} has the parent {parent}, and there is no such node")));
            }
            if !frames.contains_key(&child) {
                return Err(Error::failed(format!("node {parent} has the child {child}, and there is no such node")));
            }
        }
        Ok(())
    }
}

fn by_id<T: Copy>(entries: &[(i64, T)]) -> Result<HashMap<i64, T>> {
    let mut map = HashMap::default();
    map.try_reserve(entries.len()).map_err(|_| TABLE_ENTRIES.out_of_memory(entries.len()))?;
    map.extend(entries.iter().copied());
    Ok(map)
}

impl Resolved {
    /// The stack of a node; `None` if it is not known, where gaps are expected.
    pub fn stack(&self, id: i64) -> Result<Option<NodeId>> {
        match self.nodes.get(&id) {
            Some(&State::Placed(node)) => Ok(Some(node)),
            _ if self.gaps == MissingParents::Expected => Ok(None),
            _ => Err(no_such_node(id)),
        }
    }
}

pub fn no_such_node(id: impl std::fmt::Display) -> Error {
    Error::failed(format!("node {id} is referred to, and there is no such node"))
}
