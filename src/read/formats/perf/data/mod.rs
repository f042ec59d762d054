//! perf.data, as `perf record` writes it to a file or a pipe.
//!
//! ```text
//! file:  "PERFILE2"  header  events  records…  features: build ids, event names, the machine
//! pipe:  "PERFILE2"  16      records…, of which the first are the events and the features
//! ```
//!
//! Records are split and unpacked (`records`), put in time order (`rounds`), and then played back (`playback`).

mod events;
mod frames;
mod gaps;
mod header;
mod mappings;
mod playback;
mod records;
mod rounds;
mod sample;
mod stacks;
mod tasks;

use linux_perf_data::UserRecordType;

use crate::io::{Error, Input, Position, Result};
use crate::native::{Modules, Store};
use crate::read::emit::Emitter;
use crate::read::format::{Claim, Detector, Format, Reader, claim_magic};
use header::{Layout, Metadata};
use playback::Playback;
use records::{Record, Records};
use rounds::Rounds;

pub const FORMAT: Format = Format {
    name: "perf-data",
    help: "perf.data itself, from a file or from `perf record -o -`",
    detector: Detector::Binary(claim),
    reader: Reader::Samples(read),
};

fn claim(input: &mut Input) -> Result<Claim> {
    Ok(claim_magic(input, header::MAGIC)?.max(claim_magic(input, header::SWAPPED_MAGIC)?))
}

fn unsupported(what: &str) -> Error {
    Error::failed(format!("{what} cannot be read directly; run `perf script` on the recording, and pipe that in"))
}

fn damaged(what: &str) -> Error {
    Error::failed(format!("the recording is damaged: {what}"))
}

fn read(input: &mut Input, emit: &mut Emitter<'_>) -> Result<()> {
    if input.peek(1)?.is_empty() {
        return Ok(());
    }
    emit.declare(super::facts::TRAITS);
    emit.stack.is_scattered = true;
    let (search, store) = (emit.symbol_search().clone(), Store::default());
    search.check()?;
    let mut modules = Modules::new(&search, &store);
    let mut metadata = Metadata::default();
    let layout = header::read(input, &mut metadata, &mut modules.provenance)?;
    let mut playback = Playback::new(metadata, modules)?;
    let mut records = Records::new(input, layout);
    let mut rounds = Rounds::default();
    while let Some(record) = records.next()? {
        let position = Position::Byte(record.offset);
        queue(record, &mut rounds, &mut playback, emit).map_err(|error| error.at(position))?;
    }
    rounds.finish(|record| playback.play(record, emit))?;
    if layout == Layout::Unfinished {
        let note = "`perf record` did not finish this file, so its last samples are missing and it has no build ids";
        emit.log.note_at(Position::Whole, note);
    } else if let Some(offset) = records.cut_at {
        emit.log.problems(Position::Byte(offset), 1, "skipped", || "the recording is cut off in this record".into())?;
    }
    playback.finish(emit)
}

fn queue(record: Record<'_>, rounds: &mut Rounds, playback: &mut Playback<'_>, emit: &mut Emitter<'_>) -> Result<()> {
    if record.kind == UserRecordType::PERF_FINISHED_ROUND.record_type() {
        rounds.end_round(|record| playback.play(record, emit))?;
        return emit.flush();
    }
    match playback.time_of(record) {
        Some(time) => rounds.add(time, record, |record| playback.play(record, emit)),
        None => playback.play(record, emit),
    }
}
