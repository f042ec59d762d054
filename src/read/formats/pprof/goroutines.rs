//! Go's goroutine profile, read as a thread dump: each sample is a stack, with the number of goroutines that have it.

use super::tables::Tables;
use crate::dump::Recorder;
use crate::io::text::listed;
use crate::io::{Error, Input, Result};
use crate::profile::Id;
use crate::symbol::FrameInfo;

pub fn read(input: &mut Input, recorder: &mut Recorder<'_>) -> Result<()> {
    let tables = Tables::read(input, true)?;
    let types = tables.types.iter().map(|kind| tables.string(kind.name)).collect::<Result<Vec<_>>>()?;
    let Some(counts) = types.iter().position(|name| name.starts_with(b"goroutine")) else {
        let error = Error::failed(format!("this is a pprof profile of {}, and no thread dump", listed(types)));
        return Err(error.advise("fold-top reads it, and Go's /debug/pprof/goroutine has the threads"));
    };
    for (&(node, tags), sums) in &tables.sums {
        let count = sums.get(counts).copied().flatten().ok_or_else(|| Error::failed("a stack has no count"))?;
        recorder.begin_anonymous_thread()?;
        for tag in tables.tag_sets[tags.index()].iter().filter(|tag| tag.text != 0) {
            recorder.add_tag(tables.string(tag.key)?, tables.string(tag.text)?)?;
        }
        for location in tables.tree.frames_up(node) {
            add_frames(&tables, tables.used_locations[location.index()], recorder)?;
        }
        recorder.end_threads(count.rounded().try_into().unwrap_or(usize::MAX))?;
    }
    recorder.reach_trailer()
}

fn add_frames(tables: &Tables, id: u64, recorder: &mut Recorder<'_>) -> Result<()> {
    let location = tables.location(id)?;
    let unnamed = FrameInfo { name: b"??", address: Some(location.address), ..FrameInfo::default() };
    if location.lines.is_empty() {
        return recorder.add_frame(unnamed);
    }
    for line in &location.lines {
        let function = tables.function(line.function_id)?;
        let position = [tables.string(function.file)?, format!(":{}", line.line).as_bytes()].concat();
        recorder.add_frame(FrameInfo { name: tables.string(function.name)?, ..unnamed }.at(&position))?;
    }
    Ok(())
}
