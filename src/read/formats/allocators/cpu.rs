//! gperftools' CPU profile: words of the machine's size, which are a header and then each stack's count, depth and
//! addresses; and after those the mappings, as text.

use crate::io::limits::TABLE_ENTRIES;
use crate::io::{Error, Input, Position, Result};
use crate::native::Store;
use crate::profile::{MAX_FRAMES, Sample, Tally, Unit, Weight, too_deep};
use crate::read::common::addresses::{AddressNamer, Leaf, cut_off};
use crate::read::emit::Emitter;
use crate::read::format::{Claim, Detector, Format, Reader, claim_magic};

pub const FORMAT: Format = Format {
    name: "gperftools-cpu",
    help: "the CPU profile of gperftools' libprofiler",
    detector: Detector::Binary(|input| Ok(Claim::sure_if(word_size(input)?.is_some()))),
    reader: Reader::Samples(read),
};

/// The header starts with the words 0, 3 and 0.
fn word_size(input: &mut Input) -> Result<Option<usize>> {
    for size in [8, 4] {
        let mut magic = vec![0; 3 * size];
        magic[size] = 3;
        if claim_magic(input, &magic)? == Claim::Sure {
            return Ok(Some(size));
        }
    }
    Ok(None)
}

fn take_word(input: &mut Input, size: usize) -> Result<u64> {
    if input.peek(size)?.len() < size {
        return Err(cut_off().at(Position::Byte(input.offset())));
    }
    let mut word = [0; 8];
    word[..size].copy_from_slice(input.advance(size));
    Ok(u64::from_le_bytes(word))
}

fn read(input: &mut Input, emit: &mut Emitter<'_>) -> Result<()> {
    let size =
        word_size(input)?.ok_or_else(|| Error::failed("this does not start as a CPU profile of gperftools does"))?;
    input.advance(3 * size);
    let period_micros = take_word(input, size)?;
    take_word(input, size)?;
    let mut addresses = Vec::new();
    let mut stacks = Vec::new();
    loop {
        let count = take_word(input, size)?;
        let depth = take_word(input, size)?;
        if depth > MAX_FRAMES as u64 {
            return Err(too_deep().at(Position::Byte(input.offset() - size as u64)));
        }
        let start = addresses.len();
        (0..depth).try_for_each(|_| TABLE_ENTRIES.push(&mut addresses, take_word(input, size)?))?;
        if count == 0 && addresses[start..] == [0] {
            break;
        }
        TABLE_ENTRIES.push(&mut stacks, (count, start..addresses.len()))?;
    }
    let store = Store::default();
    let mut namer = AddressNamer::new(&store, emit)?;
    namer.read_maps(input)?;
    namer.prepare(&addresses, emit);
    emit.has_records = true;
    let metric = emit.only_metric("cpu", Some(Unit::named("nanoseconds")))?;
    for (count, stack) in stacks {
        let nanos = count.checked_mul(period_micros).and_then(|micros| micros.checked_mul(1000));
        namer.set_stack(&addresses[stack], Leaf::Instruction, emit)?;
        emit.sample(Sample::new(metric, Tally::sampled(nanos.ok_or_else(Weight::overflow)?.into(), count)))?;
    }
    namer.finish("stacks", emit);
    Ok(())
}
