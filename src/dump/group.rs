//! Which threads are alike. Each distinct stack is reshaped once, however many threads have it.
//!
//! Groups of threads as a profile, in which each thread weighs 1.

use std::borrow::Cow;

use ahash::{HashMap, RandomState};
use indexmap::IndexMap;

use super::{Runtime, StackId, TextId, ThreadFrame, ThreadIndex, ThreadTable};
use crate::io::Result;
use crate::profile::{Collector, Memo, Profile, Recording, Sample, Tables, Tally, Tree, Weights};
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

    /// The same groups, for the report whose digests scripts keep. Those are digests of the names as they were printed,
    /// and depend on the other groups too. So this gives a group for each stack as printed. The first of those that
    /// differ only in the numbers of generated classes has all their threads, and the others have none.
    pub fn group_with_printed_keys(&mut self, table: &mut ThreadTable, threads: &[ThreadIndex]) -> Result<Vec<Group>> {
        let joined = self.group(table, threads)?;
        if !self.ignores_class_numbers || !table.threads.iter().any(|thread| thread.runtime == Runtime::Java) {
            return Ok(joined);
        }
        self.ignores_class_numbers = false;
        let as_printed = self.group(table, threads);
        self.ignores_class_numbers = true;
        let mut by_first_thread = HashMap::from_iter(joined.into_iter().map(|group| (group.threads[0], group.threads)));
        let with_all_threads =
            |group: Group| Group { threads: by_first_thread.remove(&group.threads[0]).unwrap_or_default(), ..group };
        Ok(as_printed?.into_iter().map(with_all_threads).collect())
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

pub fn profile_of(table: &ThreadTable, groups: &[Group]) -> Result<Profile> {
    let mut tables = Tables::default();
    let mut tree = Tree::default();
    let mut weights = Weights::default();
    for group in groups {
        let frames = group.keys.iter().rev().map(|&key| tables.frames.intern(table.text(key)));
        let node = tree.insert(frames.collect::<Result<Vec<_>>>()?)?;
        weights.add(
            &tables,
            &tree,
            node,
            &Sample::new(Default::default(), Tally::of((group.threads.len() as u64).into())),
        )?;
    }
    let tree = tree.finish();
    Ok(Profile { tables, tree, weights, unit: None, unfiltered: Vec::new(), recording: Recording::default() })
}
