//! The layered and flat reports. Scripts read them, so they match `pstack_helper.py` byte for byte.

use md5::{Digest, Md5};
use stackpipe_simd::prefetch;

use super::ThreadReport;
use crate::analysis::threads::layered;
use crate::dump::Group;
use crate::io::{Output, Result};
use crate::profile::FrameNameId;
use crate::report::Emphasis;

impl ThreadReport<'_> {
    pub fn write_flat(&self, output: &mut Output) -> Result<()> {
        let sections = self.largest_first().into_iter().map(|group| (group, digest(self, group.keys.iter()), None));
        self.write_sections(sections, output)
    }

    /// Writes the groups in the order of their outer frames, each with the last frame that it shares with others.
    pub fn write_layered(&self, output: &mut Output) -> Result<()> {
        let sections = layered(self.groups)?.into_iter().map(|(group, depth)| {
            let shared = match depth {
                1 => None,
                _ => group.frames.get(group.frames.len().saturating_sub(depth) + 1),
            };
            let shared = shared.map_or(b"None".to_vec(), |frame| {
                [format!("<Frame #{}, func:", frame.number).as_bytes(), self.table.name(frame), b">"].concat()
            });
            (group, digest(self, group.keys.iter().rev().take(depth)), Some(shared))
        });
        self.write_sections(sections, output)
    }

    /// Each section is a group, its digest, and in the layered report the last frame that it shares.
    fn write_sections<'g>(
        &self,
        sections: impl Iterator<Item = (&'g Group, String, Option<Vec<u8>>)>,
        output: &mut Output,
    ) -> Result<()> {
        let theme = self.theme;
        // A group that was merged into another has no threads. It is there only so that the others keep their digests.
        let sections = Vec::from_iter(sections.filter(|(group, ..)| !group.threads.is_empty()));
        let count = sections.len();
        self.write_odd_processes(output)?;
        writeln!(output, "Total num of digest group: {count}\n")?;
        let mut text = Vec::new();
        for (index, (group, digest, shared)) in sections.into_iter().enumerate() {
            text.clear();
            theme.paint(&mut text, Emphasis::Strong, format!("Group [{}/{count}]", index + 1));
            text.extend(format!("\nDigest={digest}, num of threads={}", group.threads.len()).bytes());
            if let Some(shared) = shared {
                text.extend(b", share frame with other stacks=");
                theme.paint(&mut text, Emphasis::Plain, shared);
            }
            text.extend(b"\nThread IDs: [");
            let mut ids = Vec::new();
            // A group's threads are far apart in the tables, and copying each id would wait for memory in turn.
            for id in group.threads.iter().filter_map(|&thread| self.table.threads[thread].id) {
                prefetch(self.table.text(id).first());
            }
            for &thread in &group.threads {
                self.append_id(thread, &mut ids);
                ids.push(b',');
            }
            ids.pop();
            theme.paint(&mut text, Emphasis::Plain, ids);
            text.extend(b"]\n");
            if let Some(span) = self.span(&group.threads) {
                text.extend(format!("In {span}\n").bytes());
            }
            for frame in &group.frames {
                text.extend(format!("#{:<2} ", frame.number).bytes());
                theme.paint(&mut text, Emphasis::Plain, self.table.name(frame));
                text.extend(b" at ");
                theme.paint(&mut text, Emphasis::Faint, self.table.position(frame).as_deref().unwrap_or(b"?"));
                text.push(b'\n');
            }
            text.push(b'\n');
            output.write(&text)?;
        }
        Ok(())
    }
}

fn digest<'k>(report: &ThreadReport<'_>, keys: impl Iterator<Item = &'k FrameNameId>) -> String {
    let digest = Md5::digest(bstr::join("\n", keys.map(|&key| report.table.frames.text(key))));
    digest.iter().map(|byte| format!("{byte:02x}")).collect()
}
