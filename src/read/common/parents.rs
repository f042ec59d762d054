//! Builds a stack tree from a table of nodes that refer to their parents by id, in any order.

use ahash::HashMap;

use crate::io::limits::TABLE_ENTRIES;
use crate::io::{Error, Result};
use crate::profile::{FrameId, NodeId, Tree};

#[derive(Default)]
pub struct ParentTable {
    /// Each node's id and frame. A node whose frame is `None`, such as the root, adds nothing to a stack.
    frames: Vec<(i64, Option<FrameId>)>,
    /// Pairs of a child's id and its parent's id.
    links: Vec<(i64, i64)>,
}

/// How to treat a reference to a node that is not in the table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MissingParents {
    Refused,
    /// The recording may have begun after the node was written, so the stacks through it are merely unknown.
    Expected,
}

pub struct Resolved {
    pub tree: Tree,
    nodes: HashMap<i64, State>,
    gaps: MissingParents,
}

#[derive(Clone, Copy)]
enum State {
    /// The node is on the path that is being followed to the root. Reaching it again reveals a cycle.
    Climbing,
    Placed(NodeId),
    /// One of the node's ancestors is missing.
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
    /// Returns the stack of a node. An unknown stack is `None` under `MissingParents::Expected`, and otherwise an
    /// error.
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
