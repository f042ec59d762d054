//! gperftools' CPU profile. It is a sequence of machine words, followed by the text of `/proc/PID/maps`.
//!
//! ```text
//! 0 3 0 PERIOD 0             the header, with the period in microseconds
//! COUNT DEPTH ADDRESS…       one record for each stack, leaf first
//! 0 1 0                      the end of the stacks
//! ```

use super::stacks::{Leaf, StackNamer, cut_off};
use super::symbols::Symbols;
use crate::io::limits::TABLE_ENTRIES;
use crate::io::{Error, Input, Position, Result};
use crate::native::Store;
use crate::profile::{MAX_FRAMES, Sample, Tally, Unit, Weight, too_deep};
use crate::read::emit::Emitter;
use crate::read::format::{Claim, Detector, Format, Reader, claim_magic};

pub const FORMAT: Format = Format {
    name: "gperftools-cpu",
    help: "the CPU profile of gperftools' libprofiler",
    has_addresses: true,
    detector: Detector::Binary(|input| starts_profile(input).map(Claim::sure_if)),
    reader: Reader::Samples(read),
};

/// Returns the profile's word size, which is recognised by the header's first words: 0, 3 and 0.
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

pub(super) fn starts_profile(input: &mut Input) -> Result<bool> {
    Ok(word_size(input)?.is_some())
}

fn take_word(input: &mut Input, size: usize) -> Result<u64> {
    if input.peek(size)?.len() < size {
        return Err(cut_off().at(Position::Byte(input.offset())));
    }
    let mut word = [0; 8];
    word[..size].copy_from_slice(input.advance(size));
    Ok(u64::from_le_bytes(word))
}

/// Reads each of several concatenated profiles separately, with its own mappings.
fn read(input: &mut Input, emit: &mut Emitter<'_>) -> Result<()> {
    loop {
        read_profile(input, &Symbols::default(), starts_profile, emit)?;
        if input.peek(1)?.is_empty() {
            return Ok(());
        }
    }
}

/// `starts_next` tells whether another profile starts at the input's current position.
pub(super) fn read_profile(
    input: &mut Input,
    symbols: &Symbols,
    starts_next: fn(&mut Input) -> Result<bool>,
    emit: &mut Emitter<'_>,
) -> Result<()> {
    let size =
        word_size(input)?.ok_or_else(|| Error::failed("this does not start as a CPU profile of gperftools does"))?;
    input.advance(3 * size);
    let period_micros = take_word(input, size)?;
    take_word(input, size)?;
    let mut addresses = Vec::new();
    let mut stacks = Vec::new();
    // gperftools' `pprof --raw` converts any profile to this format. The result has no period, no end marker and no
    // mappings, and its counts may be samples or bytes.
    let is_converted = !symbols.is_empty() && period_micros == 1;
    while !(is_converted && (input.peek(1)?.is_empty() || starts_next(input)?)) {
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
        // The profiler's signal handler may record the leaf twice: once from the signal context, and once by unwinding.
        let is_leaf_doubled = !is_converted && matches!(addresses[start..], [leaf, next, ..] if leaf == next);
        TABLE_ENTRIES.push(&mut stacks, (count, start + usize::from(is_leaf_doubled)..addresses.len()))?;
    }
    let store = Store::default();
    let mut namer = StackNamer::new(&store, symbols, Leaf::Instruction, emit)?;
    namer.read_maps(input, starts_next, emit.log)?;
    namer.prepare(stacks.iter().map(|(_, stack)| &addresses[stack.clone()]), emit);
    emit.has_records = true;
    let metric = match is_converted {
        true => emit.only_metric("weight", None)?,
        false => emit.only_metric("cpu", Some(Unit::named("nanoseconds")))?,
    };
    for (count, stack) in stacks {
        let nanos = || count.checked_mul(period_micros)?.checked_mul(1000);
        let tally = match is_converted {
            true => Tally::of(count.into()),
            false => Tally::sampled(nanos().ok_or_else(Weight::overflow)?.into(), count),
        };
        namer.set_stack(&addresses[stack], emit)?;
        emit.sample(Sample::new(metric, tally))?;
    }
    namer.finish(emit);
    Ok(())
}
