//! Groups the threads that are alike. Each distinct stack goes through the steps once, however many threads have it.

use std::borrow::Cow;

use ahash::{HashMap, RandomState};
use indexmap::IndexMap;

use super::{Runtime, StackId, Thread, ThreadFrame, ThreadIndex, ThreadTable};
use crate::io::Result;
use crate::profile::{ColumnId, FrameId, FrameNameId, Frames, Memo, Profile, Recording, Tables, Tree, Weights};
use crate::symbol::{NameStyle, with_position};
use crate::transform::{StackEntry, Steps};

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
    /// These steps match the frames' names, as `--focus` and `--hide` do.
    pub steps_on_names: Steps,
    /// These steps run next, on the text by which frames are alike, as `--fold-recursion` does.
    pub steps_on_keys: Steps,
}

pub struct Group {
    /// The frames of the group's first thread, leaf first.
    pub frames: Vec<ThreadFrame>,
    /// For each frame, the text by which frames are alike.
    pub keys: Vec<FrameNameId>,
    pub threads: Vec<ThreadIndex>,
}

/// A thread's frame on its way through the steps.
#[derive(Clone, Copy)]
struct Entry {
    /// The frame that the steps look at.
    id: FrameId,
    shown: ThreadFrame,
}

impl StackEntry for Entry {
    fn new(id: FrameId) -> Entry {
        Entry { id, shown: ThreadFrame::placeholder(id) }
    }

    fn frame(self) -> FrameId {
        self.id
    }

    fn with_frame(self, id: FrameId) -> Entry {
        Entry { id, ..self }
    }
}

impl Grouping {
    /// Returns the groups in the order first seen.
    pub fn group(&mut self, table: &mut ThreadTable, threads: &[ThreadIndex]) -> Result<Vec<Group>> {
        let mut groups: IndexMap<Vec<FrameNameId>, Group, RandomState> = IndexMap::default();
        let mut by_stack = Memo::<StackId, Option<usize>>::default();
        let mut styled = Memo::default();
        for &index in threads {
            let thread = table.threads[index];
            let group = by_stack.get_or(thread.stack, || {
                let Some(group) = self.reshape(&thread, table, &mut styled)? else {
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

    /// Returns the groups for the text report, whose digests scripts store. A digest is of the names as they were
    /// printed, and depends on the other groups too. So there is a group for each stack as printed. Among the groups
    /// that differ only in the numbers of generated classes, the first has all the threads, and the others have none.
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

    /// Returns the group of a thread's stack, with no threads yet. It is `None` if a step drops the stack.
    fn reshape(
        &mut self,
        thread: &Thread,
        table: &mut ThreadTable,
        styled: &mut Memo<FrameId, FrameId>,
    ) -> Result<Option<Group>> {
        let mut stack = Vec::from_iter(table.stack(thread).iter().rev().map(|&shown| Entry { id: shown.id, shown }));
        if let Some(style) = self.names {
            for entry in &mut stack {
                entry.id = styled.get_or(entry.id, || restyled(&mut table.frames, entry.id, style, thread.runtime))?;
                entry.shown.id = entry.id;
            }
        }
        self.steps_on_names.apply(&mut table.frames, &mut stack)?;
        if stack.is_empty() {
            return Ok(None);
        }
        for entry in &mut stack {
            entry.id = self.key(entry.shown, thread.runtime, table)?;
        }
        self.steps_on_keys.apply(&mut table.frames, &mut stack)?;
        Ok(Some(Group {
            frames: stack.iter().rev().map(|entry| entry.shown).collect(),
            keys: stack.iter().rev().map(|entry| table.frames.name_id(entry.id)).collect(),
            threads: Vec::new(),
        }))
    }

    /// Returns a frame whose name is the text by which frames are alike.
    fn key(&self, frame: ThreadFrame, runtime: Runtime, table: &mut ThreadTable) -> Result<FrameId> {
        let mut key = Cow::Borrowed(table.name(&frame));
        if runtime == Runtime::Java && self.ignores_class_numbers {
            key = NameStyle::Tidy.apply_to_java(table.name(&frame));
        }
        if frame.address != 0 && (self.by == GroupBy::Address || self.tells_unknown_apart) {
            key.to_mut().extend(format!(" {:#x}", frame.address).bytes());
        }
        if self.by != GroupBy::Function
            && let Some(position) = table.position(&frame)
        {
            key = with_position(&key, &position).into();
        }
        let Cow::Owned(key) = key else { return Ok(frame.id) };
        let name = table.frames.intern_name(&key)?;
        table.frames.bare(name)
    }
}

fn restyled(frames: &mut Frames, frame: FrameId, style: NameStyle, runtime: Runtime) -> Result<FrameId> {
    let printed = frames.name(frame);
    let name = if runtime == Runtime::Java { style.apply_to_java(printed) } else { style.apply(printed) }.into_owned();
    let name = frames.intern_name(&name)?;
    frames.with_function(frame, name)
}

/// Turns the groups into a profile, in which each thread weighs 1.
pub fn profile_of(table: &ThreadTable, groups: &[Group]) -> Result<Profile> {
    let mut tables = Tables::default();
    let mut tree = Tree::default();
    let mut weights = Weights::default();
    for group in groups {
        let frames = group.keys.iter().rev().map(|&key| tables.frames.intern(table.frames.text(key)));
        let node = tree.insert(frames.collect::<Result<Vec<_>>>()?)?;
        weights.add_weight(&tree, node, ColumnId::MAIN, (group.threads.len() as u64).into())?;
    }
    let tree = tree.finish();
    Ok(Profile { tables, tree, weights, unit: None, unfiltered: Vec::new(), recording: Recording::default() })
}
