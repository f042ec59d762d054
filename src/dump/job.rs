//! The processes that dumps are from. Input with several processes, or with a rank, is a job.

use indexmap::IndexMap;

use super::TextId;

/// What tells one process from another. Dumps that name neither are all of one process.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct ProcessKey {
    pub pid: Option<u64>,
    pub rank: Option<u64>,
}

#[derive(Default)]
pub struct JobProcess {
    /// The kernel's name for the process.
    pub name: Option<TextId>,
    /// The id of the parent, which is known only for a live process and from py-spy.
    pub parent: Option<u64>,
    pub dumps: u32,
    /// The process ended before the last of several dumps.
    pub has_ended: bool,
}

#[derive(Default)]
pub struct Job {
    /// The processes, in the order first seen.
    pub processes: IndexMap<ProcessKey, JobProcess>,
    /// The process of the dump that is being read, its name and its parent.
    pub current: ProcessKey,
    pub current_name: Option<TextId>,
    pub current_parent: Option<u64>,
    /// For each dump, the index of its process, and its number among the dumps of that process.
    dumps: Vec<(usize, u32)>,
    has_several: bool,
}

impl Job {
    /// Assigns a new dump to the current process.
    pub(super) fn add_dump(&mut self) {
        let entry = self.processes.entry(self.current);
        let index = entry.index();
        let process = entry.or_default();
        process.name = self.current_name.or(process.name);
        process.parent = self.current_parent.or(process.parent);
        self.dumps.push((index, process.dumps));
        process.dumps += 1;
        let named = self.processes.len() - usize::from(self.processes.contains_key(&ProcessKey::default()));
        self.has_several |= named > 1 || self.current.rank.is_some();
    }

    /// Returns the number of dumps of all processes together.
    pub fn dump_count(&self) -> usize {
        self.dumps.len()
    }

    /// Whether the input is a job, and not dumps of a single process.
    pub fn is_job(&self) -> bool {
        self.has_several
    }

    /// Returns the index of a dump's process.
    pub fn process_of(&self, dump: u32) -> usize {
        self.dumps[dump as usize].0
    }

    pub fn key_of(&self, dump: u32) -> ProcessKey {
        self.key(self.process_of(dump))
    }

    pub fn key(&self, process: usize) -> ProcessKey {
        self.processes.get_index(process).map_or(ProcessKey::default(), |(&key, _)| key)
    }

    /// Returns a dump's number in time, counted from 0. In a job, each process has its own count.
    pub fn round_of(&self, dump: u32) -> u32 {
        if self.is_job() { self.dumps[dump as usize].1 } else { dump }
    }

    /// Returns how many dumps there are of the process that this dump is from.
    pub fn rounds_beside(&self, dump: u32) -> u32 {
        if self.is_job() { self.processes[self.process_of(dump)].dumps } else { self.rounds() }
    }

    /// Returns the most dumps that there are of any one process.
    pub fn rounds(&self) -> u32 {
        let most = || self.processes.values().map(|process| process.dumps).max().unwrap_or(0);
        if self.is_job() { most() } else { self.dumps.len() as u32 }
    }

    /// Describes some processes, as in `rank 3`, `ranks 0-2,4-7` or `pids 17,21`.
    pub fn describe(&self, processes: impl Iterator<Item = usize> + Clone) -> String {
        let keys = processes.map(|process| self.key(process));
        let ranks = numbered("rank", keys.clone().filter_map(|key| key.rank));
        let pids = numbered("pid", keys.filter(|key| key.rank.is_none()).filter_map(|key| key.pid));
        let parts = Vec::from_iter(ranks.into_iter().chain(pids));
        if parts.is_empty() { "an unnamed process".into() } else { parts.join(" and ") }
    }
}

/// Lists numbers after their noun, with runs as ranges: `ranks 0-2,4`. Returns `None` if there are none.
pub fn numbered(noun: &str, numbers: impl Iterator<Item = u64>) -> Option<String> {
    const MAX_RANGES: usize = 12;
    let mut numbers = Vec::from_iter(numbers);
    numbers.sort_unstable();
    numbers.dedup();
    let runs = Vec::from_iter(numbers.chunk_by(|&a, &b| a + 1 == b));
    let spell = |run: &&[u64]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    let mut text = Vec::from_iter(runs.iter().take(MAX_RANGES).map(spell)).join(",");
    let left_out: usize = runs.iter().skip(MAX_RANGES).map(|run| run.len()).sum();
    if left_out > 0 {
        text += &format!(" and {left_out} more");
    }
    match numbers.len() {
        0 => None,
        1 => Some(format!("{noun} {text}")),
        _ => Some(format!("{noun}{} {text}", if noun.ends_with('s') { "es" } else { "s" })),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_of_numbers_become_ranges() {
        let spell = |numbers: &[u64]| numbered("rank", numbers.iter().copied());
        assert_eq!(spell(&[]), None);
        assert_eq!(spell(&[3, 3]).unwrap(), "rank 3");
        assert_eq!(spell(&[7, 0, 2, 1, 4, 6]).unwrap(), "ranks 0-2,4,6-7");
        assert!(spell(&Vec::from_iter((0..40).step_by(2))).unwrap().ends_with(",22 and 8 more"));
    }
}
