//! The tasks that `python -m asyncio ps` and `pstree` list. Each task is a thread, whose frames are its own coroutines.
//!
//! ```text
//! tid    task id         task name   coroutine stack   awaiter chain   awaiter name   awaiter id
//! 4021   0x7f9f4e9426d0  page 0      sleep -> fetch    crawl           Task-1         0x7f9f4e9c8b90
//!
//! └── (T) Task-1
//!     └──  crawl /src/crawl.py:39
//!         └── (T) page 0
//! ```

use ahash::HashMap;
use bstr::ByteSlice;
use indexmap::IndexMap;

use crate::dump::{Doubt, Holder, Recorder, Runtime, WaitEvidence, WaitKind};
use crate::io::limits::TABLE_ENTRIES;
use crate::io::text::{first_word, parse_number, words};
use crate::io::{Error, Input, Result};
use crate::read::format::{Claim, Detector, Format, Reader};
use crate::symbol::FrameInfo;

pub const FORMAT: Format = Format {
    name: "asyncio",
    help: "the tasks of `python -m asyncio ps` or `pstree`",
    has_addresses: false,
    detector: Detector::Line(|candidate| Claim::sure_if(claims(candidate.line))),
    reader: Reader::ThreadDocument(Runtime::Python, read),
};

const CYCLE_ERROR: &[u8] = b"ERROR: await-graph contains cycles";
/// The least widths of the columns of `ps`, in characters. A longer text is not cut.
const NAME_WIDTH: usize = 20;
const STACK_WIDTH: usize = 50;

fn claims(line: &[u8]) -> bool {
    is_heading(line) || line.starts_with(CYCLE_ERROR) || line.starts_with("└── (T) ".as_bytes())
}

fn is_heading(line: &[u8]) -> bool {
    words(line).take(7).eq(["tid", "task", "id", "task", "name", "coroutine", "stack"].map(str::as_bytes))
}

fn read(input: &mut Input, recorder: &mut Recorder<'_>) -> Result<()> {
    recorder.table.doubts.insert(Doubt::LocksNotShown);
    recorder.allows_repeated_ids = true;
    let mut table = Table::default();
    let mut tree = Vec::new();
    while let Some(line) = input.line()? {
        if line.text.starts_with(CYCLE_ERROR) {
            let error = Error::failed("the tasks await each other in a cycle, for which `pstree` prints no tree");
            return Err(error.advise("take the dump with `python -m asyncio ps`"));
        }
        let starts_row = line.text.first().is_some_and(u8::is_ascii_digit) && line.text.contains_str(" 0x");
        if is_heading(line.text) {
            std::mem::take(&mut table).record(recorder)?;
        } else if let Some((depth, text)) = tree_node(line.text).filter(|_| line.ended) {
            add_tree_node(&mut tree, depth, text, recorder)?;
        } else if let Some(row) = starts_row.then(|| Row::parse(line.text)).flatten() {
            table.add(&row)?;
        } else if starts_row || !line.ended && !line.text.trim_ascii().is_empty() {
            recorder.skip(line)?;
        }
    }
    end_tasks(&mut tree, 0, recorder)?;
    table.record(recorder)
}

/// A task has one row for each task that awaits it.
struct Row<'a> {
    id: u64,
    name: &'a [u8],
    /// The coroutines, innermost first, with ` -> ` between them.
    stack: &'a [u8],
    awaiter: u64,
}

impl<'a> Row<'a> {
    fn parse(line: &'a [u8]) -> Option<Row<'a>> {
        let (id, rest) = first_word(first_word(line).1);
        let rest = rest.get(NAME_WIDTH.saturating_sub(id.len()) + 1..)?;
        let (rest, awaiter) = rest.trim_ascii_end().rsplit_once_str(" ")?;
        // A name may hold blanks, so it ends at the first blank after which both stacks fill their columns.
        let mut ends = rest.char_indices().skip(NAME_WIDTH).filter(|&(.., letter)| letter == ' ').map(|(end, ..)| end);
        let (end, stack) = ends.find_map(|end| {
            let (stack, after) = stack_column(&rest[end + 1..])?;
            stack_column(after).map(|_| (end, stack))
        })?;
        Some(Row { id: parse_number(id)?, name: rest[..end].trim_ascii_end(), stack, awaiter: parse_number(awaiter)? })
    }
}

/// Splits off a column that holds a stack, with its padding and the blank after it.
fn stack_column(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut length = text.find_byte(b' ')?;
    while text[length..].starts_with(b" -> ") {
        length += " -> ".len() + text[length + " -> ".len()..].find_byte(b' ')?;
    }
    let (stack, rest) = text.split_at(length);
    let (padding, rest) = rest.split_at_checked(STACK_WIDTH.saturating_sub(stack.chars().count()) + 1)?;
    padding.iter().all(|&byte| byte == b' ').then_some((stack, rest))
}

#[derive(Default)]
struct Table {
    /// The name and the stack of each task, by its id.
    tasks: IndexMap<u64, (Vec<u8>, Vec<u8>)>,
    /// Each pair is a task and one that it awaits.
    awaits: Vec<(u64, u64)>,
}

impl Table {
    fn add(&mut self, row: &Row<'_>) -> Result<()> {
        self.tasks.entry(row.id).or_insert_with(|| (row.name.to_vec(), row.stack.to_vec()));
        TABLE_ENTRIES.push(&mut self.awaits, (row.awaiter, row.id))
    }

    /// A task may await many others, and a thread of a dump waits for one. So this picks, for each task from which a
    /// cycle can be reached, one awaited task that leads there.
    fn waits_towards_cycles(&self) -> HashMap<u64, u64> {
        let may_give_up = |task: u64| self.tasks.get(&task).is_some_and(|(_, stack)| may_stop_waiting(stack));
        let awaits = Vec::from_iter(self.awaits.iter().copied().filter(|&(awaiter, _)| !may_give_up(awaiter)));
        let mut unfinished = HashMap::<u64, usize>::default();
        let mut awaiters = HashMap::<u64, Vec<u64>>::default();
        for &(awaiter, task) in &awaits {
            *unfinished.entry(awaiter).or_default() += 1;
            awaiters.entry(task).or_default().push(awaiter);
        }
        let mut can_finish = Vec::from_iter(self.tasks.keys().copied().filter(|task| !unfinished.contains_key(task)));
        while let Some(task) = can_finish.pop() {
            for awaiter in awaiters.remove(&task).unwrap_or_default() {
                let count = unfinished.entry(awaiter).or_default();
                *count -= 1;
                can_finish.extend((*count == 0).then_some(awaiter));
            }
        }
        awaits.into_iter().rev().filter(|(_, task)| unfinished.get(task).is_some_and(|&count| count > 0)).collect()
    }

    fn record(self, recorder: &mut Recorder<'_>) -> Result<()> {
        let waits = self.waits_towards_cycles();
        for (&id, (name, stack)) in &self.tasks {
            recorder.begin_thread(format!("{id:#x}").as_bytes(), Some(name), None)?;
            recorder.thread.serial = Some(id);
            for coroutine in stack.split_str(" -> ").filter(|name| !name.is_empty()) {
                recorder.add_frame(FrameInfo::plain(coroutine))?;
            }
            if let Some(&awaited) = waits.get(&id) {
                let lock = Some(recorder.lock_name(format!("{awaited:#x}").as_bytes(), b"task")?);
                recorder.thread.wait =
                    WaitEvidence { kind: Some(WaitKind::Join), lock, holder: Holder::Serial(awaited), is_timed: None };
            }
            recorder.reach_trailer()?;
        }
        recorder.end_dump()
    }
}

/// Whether a task is in a wait that may have a time limit, or may be content with another task's end.
fn may_stop_waiting(stack: &[u8]) -> bool {
    let is_such_a_wait = |name: &[u8]| matches!(name, b"_wait" | b"wait_for") || name.ends_with(b"_wait_for_one");
    stack.split_str(" -> ").any(is_such_a_wait)
}

/// A task of `pstree` whose frames may not all have come yet.
struct OpenTask {
    depth: usize,
    name: Vec<u8>,
    /// Each frame is `name file:line`. The outermost comes first.
    frames: Vec<Vec<u8>>,
}

/// Returns the depth of a line of the tree, in characters, and its text.
fn tree_node(line: &[u8]) -> Option<(usize, &[u8])> {
    let (branches, text) = line.split_once_str("── ")?;
    branches.chars().all(|letter| " │├└".contains(letter)).then(|| (branches.chars().count(), text))
}

fn add_tree_node(open: &mut Vec<OpenTask>, depth: usize, text: &[u8], recorder: &mut Recorder<'_>) -> Result<()> {
    end_tasks(open, depth, recorder)?;
    match (text.strip_prefix(b"(T) "), open.last_mut()) {
        (Some(name), _) => TABLE_ENTRIES.push(open, OpenTask { depth, name: name.to_vec(), frames: Vec::new() }),
        (None, Some(task)) => TABLE_ENTRIES.push(&mut task.frames, text.trim_ascii().to_vec()),
        (None, None) => Ok(()),
    }
}

/// Records the open tasks that are at least `depth` deep.
fn end_tasks(open: &mut Vec<OpenTask>, depth: usize, recorder: &mut Recorder<'_>) -> Result<()> {
    while let Some(OpenTask { name, frames, .. }) = open.pop_if(|task| task.depth >= depth) {
        recorder.begin_thread(&name, Some(&name), None)?;
        for (function, position) in frames.iter().rev().map(|frame| first_word(frame)) {
            recorder.add_frame(FrameInfo::plain(function).at(position.trim_ascii()))?;
        }
        recorder.reach_trailer()?;
    }
    Ok(())
}
