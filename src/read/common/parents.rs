//! A table of nodes that name their parents, in any order, as a tree.

use ahash::AHashMap;

use crate::io::{Error, Result};
use crate::profile::{FrameId, NodeId, Tree};

#[derive(Default)]
pub struct ParentTable {
    /// `None` is a node that adds no frame.
    frames: Vec<(i64, Option<FrameId>)>,
    /// Child, then parent.
    links: Vec<(i64, i64)>,
}

pub struct Resolved {
    pub tree: Tree,
    nodes: AHashMap<i64, Option<NodeId>>,
}

impl ParentTable {
    pub fn define(&mut self, id: i64, frame: Option<FrameId>) {
        self.frames.push((id, frame));
    }

    pub fn link(&mut self, child: i64, parent: i64) {
        self.links.push((child, parent));
    }

    pub fn resolve(&self) -> Result<Resolved> {
        let frames: AHashMap<_, _> = self.frames.iter().copied().collect();
        let parents: AHashMap<_, _> = self.links.iter().copied().collect();
        for &(child, parent) in &self.links {
            if !frames.contains_key(&parent) {
                return Err(Error::failed(format!("node {child} has the parent {parent}, and there is no such node")));
            } else if !frames.contains_key(&child) {
                return Err(Error::failed(format!("node {parent} has the child {child}, and there is no such node")));
            }
        }
        // A node on the path that is being climbed has no place in the tree yet.
        let mut resolved = Resolved { tree: Tree::default(), nodes: AHashMap::new() };
        let mut path = Vec::new();
        for &(id, _) in &self.frames {
            let mut next = Some(id);
            let mut node = loop {
                let Some(id) = next else { break NodeId::ROOT };
                match resolved.nodes.get(&id) {
                    Some(&Some(known)) => break known,
                    Some(None) => return Err(Error::failed(format!("the parents of node {id} form a cycle"))),
                    None => resolved.nodes.insert(id, None),
                };
                path.push(id);
                next = parents.get(&id).copied();
            };
            while let Some(id) = path.pop() {
                node = frames[&id].map_or(node, |frame| resolved.tree.child(node, frame));
                resolved.nodes.insert(id, Some(node));
            }
        }
        Ok(resolved)
    }
}

impl Resolved {
    pub fn stack(&self, id: i64) -> Result<NodeId> {
        self.nodes.get(&id).copied().flatten().ok_or_else(|| no_such_node(id))
    }
}

pub fn no_such_node(id: impl std::fmt::Display) -> Error {
    Error::failed(format!("node {id} is referred to, and there is no such node"))
}
