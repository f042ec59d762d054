//! Which threads are alike. Each distinct stack is reshaped once, however many threads have it.

use std::borrow::Cow;

use ahash::RandomState;
use indexmap::IndexMap;

use super::{Runtime, StackId, TextId, ThreadFrame, ThreadIndex, ThreadTable};
use crate::io::Result;
use crate::profile::Memo;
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
    /// Generated Java classes are alike whatever their numbers, though their names are shown as they were printed.
    pub ignores_class_numbers: bool,
    /// `None` shows names as they were printed.
    pub names: Option<NameStyle>,
    pub focus: Vec<FrameTest<TextId>>,
    pub hide: Vec<FrameTest<TextId>>,
    pub fold_recursion: bool,
}

pub struct Group {
    /// Those of its first thread, leaf first.
    pub frames: Vec<ThreadFrame>,
    /// For each frame, the text by which frames are alike.
    pub keys: Vec<TextId>,
    pub threads: Vec<ThreadIndex>,
}

impl Grouping {
    /// The groups, as first seen.
    pub fn group(&mut self, table: &mut ThreadTable, threads: &[ThreadIndex]) -> Result<Vec<Group>> {
        let mut groups: IndexMap<Vec<TextId>, Group, RandomState> = IndexMap::default();
        let mut by_stack = Memo::<StackId, Option<usize>>::default();
        let mut styled = Memo::default();
        for &index in threads {
            let thread = table.threads[index];
            let group = by_stack.get_or(thread.stack, || {
                let Some(group) = self.reshape(table.frames(&thread).to_vec(), thread.runtime, table, &mut styled)?
                else {
                    return Ok(None);
                };
                let entry = groups.entry(group.keys.clone());
                let index = entry.index();
                entry.or_insert(group);
                Ok(Some(index))
            })?;
            if let Some(group) = group {
                groups[group].threads.push(index);
            }
        }
        Ok(groups.into_values().collect())
    }

    /// A group with no threads yet; `None` if the stack is out of focus.
    fn reshape(
        &mut self,
        mut frames: Vec<ThreadFrame>,
        runtime: Runtime,
        table: &mut ThreadTable,
        styled: &mut Memo<TextId, TextId>,
    ) -> Result<Option<Group>> {
        let texts = &mut table.texts;
        for frame in &mut frames {
            let printed = frame.name;
            frame.name = styled.get_or(printed, || {
                let style = self.names.unwrap_or(NameStyle::Full);
                let name = match runtime {
                    Runtime::Java => style.apply_to_java(texts.get(printed)).to_vec(),
                    _ => style.apply(texts.get(printed)).to_vec(),
                };
                texts.intern(&name)
            })?;
        }
        for focus in &mut self.focus {
            if !any_matches(std::slice::from_mut(focus), &frames, table)? {
                return Ok(None);
            }
        }
        let mut group = Group { frames: Vec::new(), keys: Vec::new(), threads: Vec::new() };
        for frame in frames {
            if any_matches(&mut self.hide, &[frame], table)? {
                continue;
            }
            let key = self.key(frame, runtime, table)?;
            if !(self.fold_recursion && group.keys.last() == Some(&key)) {
                group.frames.push(frame);
                group.keys.push(key);
            }
        }
        if group.frames.is_empty() {
            let name = table.texts.intern(b"[hidden]")?;
            group.frames.push(ThreadFrame::placeholder(name));
            group.keys.push(name);
        }
        Ok(Some(group))
    }

    fn key(&self, mut frame: ThreadFrame, runtime: Runtime, table: &mut ThreadTable) -> Result<TextId> {
        if runtime == Runtime::Java
            && self.ignores_class_numbers
            && let Cow::Owned(stable) = NameStyle::Tidy.apply_to_java(table.text(frame.name))
        {
            frame.name = table.texts.intern(&stable)?;
        }
        let location = frame.location.filter(|_| self.by != GroupBy::Function);
        let by_address = frame.address != 0 && (self.by == GroupBy::Address || self.tells_unknown_apart);
        if location.is_none() && !by_address {
            return Ok(frame.name);
        }
        let mut key = table.text(frame.name).to_vec();
        if by_address {
            key.extend(format!(" {:#x}", frame.address).bytes());
        }
        if let Some(location) = location {
            key = crate::symbol::with_position(&key, table.text(location));
        }
        table.texts.intern(&key)
    }
}

fn any_matches(tests: &mut [FrameTest<TextId>], frames: &[ThreadFrame], table: &ThreadTable) -> Result<bool> {
    for test in tests {
        for frame in frames {
            if test.matches(frame.name, table.text(frame.name))? {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
