//! Java Flight Recorder files, from the JDK or from async-profiler. Each chunk stands alone, and describes itself.
//!
//! ```text
//! chunk:  "FLR\0"  version  size  offsets  clock   event…
//! event:  size  type  fields…
//! ```
//!
//! An event of type 0 is the metadata, which lists all the types with their fields. Those of type 1 hold the pools
//! of constants, such as stack traces, methods and threads, to which the others refer by key.

mod chunk;
mod kinds;
mod metadata;
mod names;
mod samples;
mod value;

use crate::io::text::counted;
use crate::io::{Input, Position, Result, Spool};
use crate::read::emit::Emitter;
use crate::read::format::{Detector, Format, Reader, claim_magic};
pub use chunk::MAGIC;
use chunk::{Chunk, Header, read_chunk, skip_unflushed};
pub use kinds::LIVE;
use kinds::{Present, Survey, says_where_time_goes};
use metadata::Metadata;
use samples::SampleReporter;

pub const FORMAT: Format = Format {
    name: "jfr",
    help: "Java Flight Recorder, from the JDK or async-profiler",
    has_addresses: false,
    detector: Detector::Binary(|input| claim_magic(input, MAGIC)),
    reader: Reader::Samples(read),
};

fn read(input: &mut Input, emit: &mut Emitter<'_>) -> Result<()> {
    let mut bytes = Vec::new();
    let mut metadata = Metadata::default();
    let mut samples = SampleReporter::default();
    let mut held = Some(HeldChunks::default());
    while !input.peek(1)?.is_empty() {
        let offset = input.offset();
        let header = read_chunk(input, &mut bytes).map_err(|error| error.at(Position::Byte(offset)))?;
        if header.is_unfinished {
            pass_unflushed(input, emit)?;
        }
        let chunk = Chunk::parse(header, &bytes, offset, &mut metadata)?;
        let survey = Survey::of(&chunk)?;
        if let Some(earlier) = &mut held {
            earlier.present.iter_mut().zip(survey.present).for_each(|(any, here)| *any |= here);
            if !says_where_time_goes(earlier.present) && !input.peek(1)?.is_empty() {
                earlier.hold(header, &bytes, offset)?;
                continue;
            }
            earlier.report(&mut samples, emit)?;
            held = None;
        }
        samples.add_chunk(&chunk, &survey, emit)?;
        emit.flush()?;
    }
    if input.offset() == 0 { Ok(()) } else { samples.finish(emit) }
}

fn pass_unflushed(input: &mut Input, emit: &mut Emitter<'_>) -> Result<()> {
    let position = Position::Byte(input.offset());
    let skipped = skip_unflushed(input)?;
    if skipped > 0 {
        let bytes = counted(skipped, "byte");
        emit.log.note_at(position, format!("the JVM did not finish this chunk; left out {bytes} after its last flush"));
    }
    Ok(())
}

/// The chunks that come before the default metric is known. A program that was idle at first may have its CPU samples
/// in a later chunk, or in none.
#[derive(Default)]
struct HeldChunks {
    present: Present,
    bytes: Spool,
    /// The header of each chunk, its offset in the input, and its length.
    chunks: Vec<(Header, u64, usize)>,
}

impl HeldChunks {
    fn hold(&mut self, header: Header, bytes: &[u8], offset: u64) -> Result<()> {
        self.chunks.push((header, offset, bytes.len()));
        self.bytes.append(bytes)
    }

    fn report(&self, samples: &mut SampleReporter, emit: &mut Emitter<'_>) -> Result<()> {
        samples.begin(self.present, emit)?;
        let mut metadata = Metadata::default();
        let mut start = 0;
        for &(header, offset, length) in &self.chunks {
            let mut bytes = vec![0; length];
            self.bytes.read_at(start, &mut bytes)?;
            start += length as u64;
            let chunk = Chunk::parse(header, &bytes, offset, &mut metadata)?;
            samples.add_chunk(&chunk, &Survey::of(&chunk)?, emit)?;
        }
        Ok(())
    }
}
