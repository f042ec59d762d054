//! Matches CPython's threads with the system's, and finds where their frames belong among the native ones.

use ahash::HashMap;

use super::{Python, PythonFrame, PythonStacks};
use crate::dump::{Holder, WaitKind};
use crate::native::ModuleId;
use crate::read::formats::process::evidence::{Finding, WaitedObject};
use crate::read::formats::process::image::ThreadImage;

pub struct PythonThreads<'a> {
    pub python: &'a Python,
    pub interpreter: ModuleId,
    /// The interpreter's module holds nothing else. That is not so where a program has linked it in.
    pub is_only_interpreter: bool,
    stacks: &'a PythonStacks,
    names: HashMap<u64, Vec<u8>>,
    /// The indexes of the thread states that each system thread has, by its id. There is one for each interpreter.
    states: HashMap<u64, Vec<usize>>,
    /// For each thread state, the id of its system thread.
    tids: Vec<Option<u64>>,
}

impl<'a> PythonThreads<'a> {
    pub fn new(
        python: &'a Python,
        interpreter: ModuleId,
        stacks: &'a PythonStacks,
        names: HashMap<u64, Vec<u8>>,
        threads: &[ThreadImage],
    ) -> PythonThreads<'a> {
        // On x86-64 a `pthread_t` is the thread pointer. That is preferred, since a forked child may still have its
        // parent's native id.
        let pointer_of = |thread: &ThreadImage| thread.registers?.thread_pointer;
        let by_pointer = HashMap::from_iter(threads.iter().filter_map(|it| Some((pointer_of(it)?, it.tid))));
        let by_id =
            HashMap::from_iter(threads.iter().filter(|it| pointer_of(it).is_none()).map(|it| (it.own_tid, it.tid)));
        let tids = Vec::from_iter(
            stacks
                .threads
                .iter()
                .map(|state| by_pointer.get(&state.thread_id).or_else(|| by_id.get(&state.native_id?)).copied()),
        );
        let mut states = HashMap::<u64, Vec<usize>>::default();
        for (index, tid) in tids.iter().enumerate().filter_map(|(index, tid)| Some((index, (*tid)?))) {
            states.entry(tid).or_default().push(index);
        }
        PythonThreads { python, interpreter, is_only_interpreter: true, stacks, names, states, tids }
    }

    fn states_of(&self, thread: &ThreadImage) -> &[usize] {
        self.states.get(&thread.tid).map_or(&[], Vec::as_slice)
    }

    /// Whether no frame of Python was found on any thread, though some list should have had one.
    pub fn has_failed(&self) -> bool {
        let has_frames =
            self.stacks.threads.iter().zip(&self.tids).any(|(state, tid)| tid.is_some() && !state.frames.is_empty());
        !has_frames && (self.is_torn() || self.stacks.threads.iter().any(|state| !state.frames.is_empty()))
    }

    pub fn is_torn(&self) -> bool {
        self.stacks.is_torn || self.stacks.threads.iter().any(|state| state.is_torn)
    }

    pub fn name_of(&self, thread: &ThreadImage) -> Option<&[u8]> {
        let name = self.names.get(&self.stacks.threads[*self.states_of(thread).first()?].thread_id)?;
        Some(&name[..]).filter(|name| !name.is_empty())
    }

    /// Returns a thread's frames, innermost first.
    pub fn frames_of(&self, thread: &ThreadImage) -> Vec<&'a PythonFrame> {
        let states = self.states_of(thread);
        let mut frames = Vec::from_iter(states.iter().flat_map(|&state| &self.stacks.threads[state].frames));
        if states.len() > 1 {
            frames.sort_by_key(|frame| frame.native_address);
        }
        frames
    }

    pub fn holds_gil(&self, thread: &ThreadImage) -> bool {
        self.stacks.gils.iter().any(|gil| gil.holder.is_some_and(|holder| self.tids[holder] == Some(thread.tid)))
    }

    /// Returns the thread's wait if it is for the GIL, whose structure has the futex in it. That wait has a time limit,
    /// but is repeated for ever.
    pub fn wait_for_gil(&self, thread: &ThreadImage) -> Option<Finding> {
        let futex = thread.registers?.futex_wait()?.address;
        let gil = self.stacks.gils.iter().find(|gil| gil.addresses.contains(&futex))?;
        // The copy of the futex is missing if the process ran on before all was copied.
        let holder = gil.holder.and_then(|holder| self.tids[holder]).filter(|_| thread.futex.is_some());
        (holder != Some(thread.tid)).then(|| Finding {
            kind: Some(WaitKind::Lock),
            object: Some(WaitedObject::Gil(gil.addresses.start)),
            holder: holder.map_or(Holder::NotStated, Holder::Tid),
            is_timed: Some(false),
        })
    }
}

/// Returns, for each Python frame, the index of the native frame that runs it. `stack_pointers` are those of the native
/// frames, innermost first, so each native frame lies between its own and the next.
pub fn native_indexes(frames: &[&PythonFrame], stack_pointers: &[u64]) -> Vec<usize> {
    let mut index = 0;
    let place = |frame: &&PythonFrame| {
        let holds = |pair: &[u64]| (pair[0]..pair[1]).contains(&frame.native_address);
        let later = stack_pointers[index.min(stack_pointers.len())..].windows(2).position(holds);
        // Where unwinding has stopped short, the remaining frames follow the last native one.
        index = later.map_or(stack_pointers.len(), |later| index + later);
        index
    };
    frames.iter().map(place).collect()
}
