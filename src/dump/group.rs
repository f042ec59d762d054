//! Which threads are alike. Each distinct stack is reshaped once, however many threads have it.

use ahash::AHashMap;

use super::{ThreadFrame, ThreadIndex, ThreadTable};
use crate::io::Result;
use crate::profile::{FrameId, FrameMemo};
use crate::symbol::NameStyle;
use crate::transform::FrameTest;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum GroupBy {
    /// The functions' names
    Function,
    /// Names and source lines
    Line,
    /// Names, lines and addresses
    Address,
}

pub struct Grouping {
    pub by: GroupBy,
    /// Frames with no name are alike only at the same address.
    pub tells_unknown_apart: bool,
    pub names: NameStyle,
    pub focus: Vec<FrameTest>,
    pub hide: Vec<FrameTest>,
    pub fold_recursion: bool,
}

pub struct Group {
    /// Those of its first thread, leaf first.
    pub frames: Vec<ThreadFrame>,
    /// For each frame, the text by which frames are alike.
    pub keys: Vec<FrameId>,
    pub threads: Vec<ThreadIndex>,
}

impl Grouping {
    /// The groups, as first seen.
    pub fn group(&mut self, table: &mut ThreadTable, threads: &[ThreadIndex]) -> Result<Vec<Group>> {
        let mut groups: Vec<Group> = Vec::new();
        let mut by_keys = AHashMap::new();
        let mut by_stack: AHashMap<u32, Option<usize>> = AHashMap::new();
        let mut styled = FrameMemo::default();
        for &index in threads {
            let thread = table.threads[index];
            if !by_stack.contains_key(&thread.stack) {
                let group = self.reshape(table.frames(&thread).to_vec(), table, &mut styled)?.map(|group| {
                    *by_keys.entry(group.keys.clone()).or_insert_with(|| {
                        groups.push(group);
                        groups.len() - 1
                    })
                });
                by_stack.insert(thread.stack, group);
            }
            if let Some(group) = by_stack[&thread.stack] {
                groups[group].threads.push(index);
            }
        }
        Ok(groups)
    }

    /// A group with no threads yet; `None` if the stack is out of focus.
    fn reshape(
        &mut self,
        mut frames: Vec<ThreadFrame>,
        table: &mut ThreadTable,
        styled: &mut FrameMemo<FrameId>,
    ) -> Result<Option<Group>> {
        let texts = &mut table.texts;
        for frame in &mut frames {
            let printed = frame.name;
            frame.name = styled.get_or(printed, || {
                let name = self.names.apply(texts.name(printed)).into_owned();
                texts.intern_exact(&name)
            });
        }
        let names: Vec<FrameId> = frames.iter().map(|frame| frame.name).collect();
        for focus in &mut self.focus {
            if focus.first_match(texts, &names)?.is_none() {
                return Ok(None);
            }
        }
        let mut group = Group { frames: Vec::new(), keys: Vec::new(), threads: Vec::new() };
        'frames: for frame in frames {
            for hide in &mut self.hide {
                if hide.matches(&table.texts, frame.name)? {
                    continue 'frames;
                }
            }
            let key = self.key(frame, table);
            if !(self.fold_recursion && group.keys.last() == Some(&key)) {
                group.frames.push(frame);
                group.keys.push(key);
            }
        }
        if group.frames.is_empty() {
            let name = table.texts.intern_exact(b"[hidden]");
            group.frames.push(ThreadFrame { number: 0, name, location: None, address: 0 });
            group.keys.push(name);
        }
        Ok(Some(group))
    }

    fn key(&self, frame: ThreadFrame, table: &mut ThreadTable) -> FrameId {
        let location = frame.location.filter(|_| self.by != GroupBy::Function);
        let by_address = frame.address != 0 && (self.by == GroupBy::Address || self.tells_unknown_apart);
        if location.is_none() && !by_address {
            return frame.name;
        }
        let mut key = table.text(frame.name).to_vec();
        if by_address {
            key.extend(format!(" {:#x}", frame.address).bytes());
        }
        if let Some(location) = location {
            key = crate::symbol::with_position(&key, table.text(location));
        }
        table.texts.intern_exact(&key)
    }
}
