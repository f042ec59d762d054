//! perf.data, as `perf record` writes it to a file or a pipe.
//!
//! ```text
//! file:  "PERFILE2"  header  events  records…  features: build ids, event names, the machine
//! pipe:  "PERFILE2"  16      records…, of which the first are the events and the features
//! ```
//!
//! `records` splits and unpacks the records, `rounds` puts them in time order, and `playback` acts on them.

mod chains;
mod events;
mod header;
mod losses;
mod mappings;
mod naming;
mod playback;
mod records;
mod rounds;
mod sample_id;
mod stacks;
mod tasks;
mod tracepoints;

use linux_perf_data::UserRecordType;

use crate::io::{Error, Input, Position, Result};
use crate::native::{Modules, Store};
use crate::read::emit::Emitter;
use crate::read::format::{Claim, Detector, Format, Reader, claim_magic};
use header::{Layout, Metadata};
use playback::Playback;
use records::{Record, Records, Source};
use rounds::Rounds;

pub const FORMAT: Format = Format {
    name: "perf-data",
    help: "perf.data itself, from a file or from `perf record -o -`",
    has_addresses: true,
    detector: Detector::Binary(claim),
    reader: Reader::Samples(read),
};

/// Under `--threads` and `--kcore`, perf writes a folder, whose header is in this file.
pub const FILE_IN_FOLDER: &str = "data";

fn claim(input: &mut Input) -> Result<Claim> {
    Ok(claim_magic(input, header::MAGIC)?.max(claim_magic(input, header::SWAPPED_MAGIC)?))
}

fn read(input: &mut Input, emit: &mut Emitter<'_>) -> Result<()> {
    if input.peek(1)?.is_empty() {
        return Ok(());
    }
    let store = Store::default();
    let mut modules = Modules::new(emit.symbols, &store)?;
    modules.meter = input.meter();
    modules.provenance.written = input.modified;
    let mut metadata = Metadata::default();
    if header::read_pipe_header(input)? {
        let mut playback = Playback::new(metadata, modules, emit)?;
        if let Some(offset) = play(Source::Pipe(input), Rounds::new(None), &mut playback, emit)? {
            let describe = || "the recording is cut off in this record".into();
            emit.log.problems(Position::Byte(offset), 1, "skipped", describe)?;
        }
        return playback.finish(emit);
    }
    let file = input.map()?;
    let Layout { start, end } = header::read_file(&file, &mut metadata, &mut modules.provenance)?;
    let records = end.map_or(file.bytes(), |end| &file.bytes()[..end as usize]);
    let mut playback = Playback::new(metadata, modules, emit)?;
    let leftover = play(Source::File(records, start as usize), Rounds::new(Some(&file)), &mut playback, emit)?;
    if end.is_none() {
        let note = "`perf record` did not finish this file, so its last samples are missing and it has no build ids";
        emit.log.note_at(Position::Whole, note);
    } else if let Some(offset) = leftover {
        return Err(damaged("what is here is no whole record").at(Position::Byte(offset)));
    }
    playback.finish(emit)
}

/// Plays all the complete records. Returns the offset of any bytes that are left over.
fn play(
    source: Source<'_>,
    mut rounds: Rounds<'_>,
    playback: &mut Playback<'_>,
    emit: &mut Emitter<'_>,
) -> Result<Option<u64>> {
    let mut records = Records::new(source);
    while let Some(record) = records.next()? {
        queue(record, &mut rounds, playback, emit)?;
    }
    rounds.finish(|record| playback.play(record, emit))?;
    Ok(records.leftover())
}

#[inline]
fn queue(
    record: Record<'_>,
    rounds: &mut Rounds<'_>,
    playback: &mut Playback<'_>,
    emit: &mut Emitter<'_>,
) -> Result<()> {
    if record.kind == UserRecordType::PERF_FINISHED_ROUND.record_type() {
        rounds.end_round(|record| playback.play(record, emit))?;
        // A pipe may now keep us waiting.
        if !record.is_mapped {
            playback.flush(emit)?;
        }
        return emit.flush();
    }
    match playback.time_of(record) {
        Some(time) => rounds.add(time, record, |record| playback.play(record, emit)),
        None => playback.play(record, emit),
    }
}

fn unsupported(what: &str) -> Error {
    Error::failed(format!("{what} cannot be read directly; run `perf script` on the recording, and pipe that in"))
}

fn damaged(what: &str) -> Error {
    Error::failed(format!("the perf recording is damaged: {what}"))
}

/// Recordings cannot be read as one, since each has its own events, clock and process ids.
fn joined() -> Error {
    Error::failed("this is several perf recordings joined end to end; give each as a file of its own")
}
