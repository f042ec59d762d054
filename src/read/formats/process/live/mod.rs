//! Dumps of a running process. It stands still only while its registers and stacks are copied.

mod mappings;
mod procfs;
mod snapshot;

use super::dumper::Dumper;
use super::image::ProcessImage;
use crate::dump::{Doubt, Recorder};
use crate::io::text::listed;
use crate::io::{Position, Result};
use crate::native::{Containers, Store};
use crate::read::format::Symbolizing;
use procfs::Process;

/// Takes one dump, and then another for as long as `wait_for_next` gives true.
pub fn read(
    pid: i32,
    symbolizing: &Symbolizing,
    mut wait_for_next: impl FnMut() -> bool,
    recorder: &mut Recorder<'_>,
) -> Result<()> {
    let store = Store::default();
    let mut containers = Containers::default();
    let mut dumper = Dumper::new(symbolizing, &store)?;
    take_dump(pid, &mut containers, &mut dumper, recorder)?;
    while wait_for_next() {
        if let Err(error) = take_dump(pid, &mut containers, &mut dumper, recorder) {
            if Process::is_alive(pid) {
                return Err(error);
            }
            recorder.log().note_at(Position::Whole, "it ended before the last dump");
            break;
        }
    }
    dumper.finish(recorder);
    Ok(())
}

fn take_dump(
    pid: i32,
    containers: &mut Containers,
    dumper: &mut Dumper<'_>,
    recorder: &mut Recorder<'_>,
) -> Result<()> {
    let process = Process::open(pid)?;
    let mappings = mappings::of(&process, containers.of(process.living_thread));
    let snapshot::Snapshot { mut threads, late } = snapshot::take(&process)?;
    process.add_names(&mut threads);
    let late = Vec::from_iter(threads.iter().filter(|thread| late.contains(&thread.tid)).map(|thread| {
        [format!("{} \"", thread.tid).as_bytes(), thread.name.as_deref().unwrap_or_default(), b"\""].concat()
    }));
    if !late.is_empty() {
        recorder.table.doubts.insert(Doubt::UnexplainedWait);
        let note = format!(
            "these threads did not stop with the others, as in a wait for a disk or in vfork: {}",
            listed(&late)
        );
        recorder.log().note_at(Position::Whole, note);
    }
    let image = ProcessImage { pid: process.pid as u64, name: process.name(), threads, mappings, memory: &process };
    dumper.add(&image, recorder)
}
