//! The layered and flat reports. Scripts read them, so they match `pstack_helper.py` byte for byte.

use std::cmp::Reverse;

use md5::{Digest, Md5};

use super::ThreadReport;
use crate::dump::Group;
use crate::io::{Output, Result};
use crate::profile::{Children, FrameId, NodeId, Tree};
use crate::report::Emphasis;

/// The groups whose outer frames are one node of the tree.
#[derive(Clone, Copy, Default)]
struct Layer {
    threads: usize,
    groups: usize,
    first_group: usize,
    /// The group that has no more frames than these.
    ending: Option<usize>,
}

enum Pending {
    Node(NodeId),
    Group(usize),
}

impl ThreadReport<'_> {
    pub fn write_flat(&self, output: &mut Output) -> Result<()> {
        let sections = self.largest_first().into_iter().map(|group| (group, digest(self, group.keys.iter()), None));
        self.write_sections(sections, output)
    }

    /// Groups in the order of their outer frames, each with the depth at which it parts from the others.
    pub fn write_layered(&self, output: &mut Output) -> Result<()> {
        let sections = self.layered().into_iter().map(|(group, depth)| {
            let shared = match depth {
                1 => None,
                _ => group.frames.get(group.frames.len().saturating_sub(depth) + 1),
            };
            let shared = shared.map_or(b"None".to_vec(), |frame| {
                [format!("<Frame #{}, func:", frame.number).as_bytes(), self.table.text(frame.name), b">"].concat()
            });
            (group, digest(self, group.keys.iter().rev().take(depth)), Some(shared))
        });
        self.write_sections(sections, output)
    }

    fn layered(&self) -> Vec<(&Group, usize)> {
        let mut tree = Tree::default();
        let mut layers: Vec<Layer> = Vec::new();
        for (index, group) in self.groups.iter().enumerate() {
            let mut node = NodeId::ROOT;
            for &key in group.keys.iter().rev() {
                node = tree.child(node, key);
                layers.resize(tree.len(), Layer { first_group: index, ..Layer::default() });
                layers[node.index()].threads += group.threads.len();
                layers[node.index()].groups += 1;
            }
            layers[node.index()].ending = Some(index);
        }

        let children = Children::of(&tree);
        let mut order = Vec::new();
        let mut pending: Vec<_> =
            children.get(NodeId::ROOT).iter().rev().map(|&node| (Pending::Node(node), 1)).collect();
        while let Some((next, depth)) = pending.pop() {
            match next {
                Pending::Group(group) => order.push((&self.groups[group], depth)),
                Pending::Node(node) if layers[node.index()].groups == 1 => {
                    order.push((&self.groups[layers[node.index()].first_group], depth));
                }
                Pending::Node(node) => {
                    let first = pending.len();
                    pending.extend(children.get(node).iter().map(|&child| (Pending::Node(child), depth + 1)));
                    pending.extend(layers[node.index()].ending.map(|group| (Pending::Group(group), depth + 1)));
                    pending[first..].sort_by_key(|(part, _)| match *part {
                        Pending::Node(node) => {
                            (layers[node.index()].threads, Reverse(layers[node.index()].first_group))
                        }
                        Pending::Group(group) => (self.groups[group].threads.len(), Reverse(group)),
                    });
                }
            }
        }
        order
    }

    /// Each section is a group, its digest, and in the layered report the last frame that it shares.
    fn write_sections<'g>(
        &self,
        sections: impl Iterator<Item = (&'g Group, String, Option<Vec<u8>>)>,
        output: &mut Output,
    ) -> Result<()> {
        let (theme, count) = (self.theme, self.groups.len());
        writeln!(output, "Total num of digest group: {count}\n")?;
        let mut text = Vec::new();
        for (index, (group, digest, shared)) in sections.enumerate() {
            text.clear();
            theme.paint(&mut text, Emphasis::Strong, format!("Group [{}/{count}]", index + 1));
            text.extend(format!("\nDigest={digest}, num of threads={}", group.threads.len()).bytes());
            if let Some(shared) = shared {
                text.extend(b", share frame with other stacks=");
                theme.paint(&mut text, Emphasis::Plain, shared);
            }
            text.extend(b"\nThread IDs: [");
            theme.paint(
                &mut text,
                Emphasis::Plain,
                bstr::join(",", group.threads.iter().map(|&thread| self.id(thread))),
            );
            text.extend(b"]\n");
            for frame in &group.frames {
                text.extend(format!("#{:<2} ", frame.number).bytes());
                theme.paint(&mut text, Emphasis::Plain, self.table.text(frame.name));
                text.extend(b" at ");
                theme.paint(
                    &mut text,
                    Emphasis::Faint,
                    frame.location.map_or(&b"?"[..], |location| self.table.text(location)),
                );
                text.push(b'\n');
            }
            text.push(b'\n');
            output.write(&text)?;
        }
        Ok(())
    }
}

fn digest<'k>(report: &ThreadReport<'_>, keys: impl Iterator<Item = &'k FrameId>) -> String {
    let digest = Md5::digest(bstr::join("\n", keys.map(|&key| report.table.text(key))));
    digest.iter().map(|byte| format!("{byte:02x}")).collect()
}
