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
mod cursor;
mod metadata;
mod names;
mod samples;
mod value;

use crate::io::{Error, Input, Position, Result};
use crate::read::emit::Emitter;
use crate::read::format::{Detector, Format, Reader, claim_magic};
use chunk::{Chunk, MAGIC, read_chunk};
use metadata::Metadata;
use samples::Samples;

pub const FORMAT: Format = Format {
    name: "jfr",
    help: "Java Flight Recorder, from the JDK or async-profiler",
    detector: Detector::Binary(|input| claim_magic(input, MAGIC)),
    reader: Reader::Samples(read),
};

fn damaged(what: &str, offset: u64) -> Error {
    Error::failed(format!("the recording is damaged: {what}")).at(Position::Byte(offset))
}

fn read(input: &mut Input, emit: &mut Emitter<'_>) -> Result<()> {
    emit.stack.is_scattered = true;
    let (mut bytes, mut metadata, mut samples) = (Vec::new(), Metadata::default(), Samples::default());
    while !input.peek(1)?.is_empty() {
        let offset = input.offset();
        let header = read_chunk(input, &mut bytes).map_err(|error| error.at(Position::Byte(offset)))?;
        let is_last = input.peek(1)?.is_empty();
        samples.add_chunk(&Chunk::parse(header, &bytes, offset, &mut metadata)?, is_last, emit)?;
        emit.flush()?;
    }
    if input.offset() == 0 { Ok(()) } else { samples.finish(emit) }
}
