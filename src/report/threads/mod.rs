//! `pstack-group`'s reports.

mod digests;
mod job;
mod json;
mod locks;
mod tree;

use super::Theme;
use crate::dump::{Group, ProcessKey, ThreadIndex, ThreadTable};

pub struct ThreadReport<'a> {
    pub table: &'a ThreadTable,
    /// The groups, in the order first seen.
    pub groups: &'a [Group],
    /// There are several dumps, so ids are written `DUMP:ID`.
    pub names_dumps: bool,
    pub theme: Theme,
}

impl ThreadReport<'_> {
    fn thread_count(&self) -> usize {
        self.groups.iter().map(|group| group.threads.len()).sum()
    }

    fn largest_first(&self) -> Vec<&Group> {
        let mut groups: Vec<&Group> = self.groups.iter().collect();
        groups.sort_by_key(|group| std::cmp::Reverse(group.threads.len()));
        groups
    }

    fn id(&self, index: ThreadIndex) -> Vec<u8> {
        let mut text = Vec::new();
        self.append_id(index, &mut text);
        text
    }

    fn append_id(&self, index: ThreadIndex, text: &mut Vec<u8>) {
        let thread = &self.table.threads[index];
        if self.names_dumps {
            text.extend(itoa::Buffer::new().format(self.table.job.round_of(thread.dump) + 1).as_bytes());
            text.push(b':');
        }
        if self.table.job.is_job() {
            let process = match self.table.job.key_of(thread.dump) {
                ProcessKey { pid: Some(pid), .. } => format!("{pid}/"),
                ProcessKey { rank: Some(rank), .. } => format!("rank{rank}/"),
                _ => "?/".into(),
            };
            text.extend(process.bytes());
        }
        text.extend(thread.id.map_or(&b"?"[..], |id| self.table.text(id)));
    }

    /// Returns a text such as `7 "writer" (tid 4027)`, which is enough to find the thread in a debugger and in `top
    /// -H`.
    fn describe(&self, index: ThreadIndex) -> Vec<u8> {
        let thread = &self.table.threads[index];
        let mut text = self.id(index);
        match thread.name {
            Some(name) if Some(name) == thread.id => text = [b"\"", &text[..], b"\""].concat(),
            Some(name) => text.extend([b" \"", self.table.text(name), b"\""].concat()),
            None => {}
        }
        if let Some(tid) =
            thread.tid.filter(|tid| thread.id.is_none_or(|id| tid.to_string().as_bytes() != self.table.text(id)))
        {
            text.extend(format!(" (tid {tid})").bytes());
        }
        text
    }

    /// Describes the first few threads, and says how many more there are.
    fn describe_some(&self, threads: &[ThreadIndex], most: usize) -> Vec<u8> {
        let mut text = bstr::join(", ", threads.iter().take(most).map(|&thread| self.describe(thread)));
        if threads.len() > most {
            text.extend(format!(" and {} more", crate::io::text::grouped(threads.len() - most)).bytes());
        }
        text
    }
}
