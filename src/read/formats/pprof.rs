//! pprof's protocol buffer, a top-level field at a time. The tables may come after the samples that use them.

use ahash::AHashMap;
use prost::Message;
use prost::encoding::{WireType, decode_key, decode_varint};

use crate::io::{Error, Input, MAX_BUFFERED, Position, Result};
use crate::profile::{FrameId, MAX_FRAMES, NodeId, Tally, Tree, Unit, Weight, too_deep};
use crate::proto::pprof::{Function, Line, Location, Sample, ValueType, field};
use crate::read::context::Context;
use crate::read::detect::Detector;
use crate::read::formats::{Format, Reader};

pub const FORMAT: Format = Format {
    name: "pprof",
    help: "pprof's protocol buffer, from Go and many others",
    detector: Detector::Binary(claims),
    reader: Reader::Samples(read),
};

/// A key and a number, of ten bytes at most each.
const MAX_HEAD: usize = 20;
const BYTES_JUDGED: usize = 64;

/// A field's number; its value, or the length of its body; and the length of the head that gives those.
struct Head {
    field: u32,
    has_body: bool,
    number: u64,
    length: usize,
}

impl Head {
    /// `None` unless it is one that the format can have.
    fn parse(bytes: &[u8]) -> Option<Head> {
        let mut rest = bytes;
        let (field, kind) = decode_key(&mut rest).ok()?;
        let has_body = kind == WireType::LengthDelimited;
        let fits = match field {
            1..=6 | 11 => has_body,
            7..=10 | 12 | 14 | 15 => kind == WireType::Varint,
            _ => has_body || kind == WireType::Varint,
        };
        let number = decode_varint(&mut rest).ok().filter(|_| fits)?;
        Some(Head { field, has_body, number, length: bytes.len() - rest.len() })
    }

    fn body_length(&self) -> usize {
        if self.has_body { self.number.try_into().unwrap_or(usize::MAX) } else { 0 }
    }
}

/// There is no magic number. But the first fields must be sound, and text has no low control bytes.
fn claims(input: &mut Input) -> Result<bool> {
    let is_key = |&byte: &u8| Head::parse(&[byte, 0]).is_some();
    if !input.peek(1)?.first().is_some_and(is_key) {
        return Ok(false);
    }
    // A line of plain text settles it, with no wait for more of a slow pipe.
    for at in 0..BYTES_JUDGED {
        match input.peek(at + 1)?.get(at) {
            Some(b' '..=b'~') => {}
            Some(b'\n') if at > 1 => return Ok(false),
            _ => break,
        }
    }
    let bytes = input.peek(BYTES_JUDGED + MAX_HEAD)?;
    let judged = bytes.len().min(BYTES_JUDGED);
    let mut at = 0;
    while at < judged {
        match Head::parse(&bytes[at..]) {
            Some(head) if head.field < 16 => at = head.body_length().saturating_add(at + head.length),
            _ => return Ok(false),
        }
    }
    Ok(bytes[..judged].iter().any(|&byte| byte < 7 || byte == 8))
}

#[derive(Default)]
struct Tables {
    types: Vec<ValueType>,
    default_type: u64,
    strings: Vec<Vec<u8>>,
    functions: AHashMap<u64, Function>,
    locations: AHashMap<u64, Location>,
    /// The distinct stacks, whose "frames" are indexes into `used_locations`.
    tree: Tree,
    used_locations: Vec<u64>,
    location_indexes: AHashMap<u64, FrameId>,
    stacks: Vec<(NodeId, Vec<Option<Weight>>)>,
    stack_indexes: AHashMap<NodeId, usize>,
}

fn read(input: &mut Input, cx: &mut Context<'_>) -> Result<()> {
    let mut tables = Tables::default();
    while !input.peek(MAX_HEAD)?.is_empty() {
        let position = Position::Byte(input.offset());
        read_field(input, &mut tables).map_err(|error| error.at(position))?;
    }
    tables.emit(cx)
}

fn read_field(input: &mut Input, tables: &mut Tables) -> Result<()> {
    let head =
        Head::parse(input.buffered()).ok_or_else(|| Error::failed("the profile is cut off, or is not pprof's"))?;
    let length = head.body_length();
    input.advance(head.length);
    if length > MAX_BUFFERED {
        return Err(Error::failed("one field is longer than the limit of 256 MiB"));
    } else if input.peek(length)?.len() < length {
        return Err(Error::failed("the profile is cut off"));
    }
    let body = input.advance(length);
    match head.field {
        field::SAMPLE_TYPE => tables.types.push(decode(body)?),
        // Each byte may be a frame of eight, once decoded.
        field::SAMPLE if length > 16 * MAX_FRAMES => return Err(too_deep()),
        field::SAMPLE => tables.add_sample(decode(body)?)?,
        field::LOCATION if length > 16 * MAX_FRAMES => return Err(too_deep()),
        field::LOCATION => tables.locations.extend([decode(body).map(|location: Location| (location.id, location))?]),
        field::FUNCTION => tables.functions.extend([decode(body).map(|function: Function| (function.id, function))?]),
        field::STRING => tables.strings.push(body.to_vec()),
        field::DEFAULT_SAMPLE_TYPE => tables.default_type = head.number,
        _ => {}
    }
    Ok(())
}

fn decode<M: Message + Default>(body: &[u8]) -> Result<M> {
    M::decode(body).map_err(|error| Error::failed(error.to_string()))
}

fn missing(what: &str, id: u64) -> Error {
    Error::failed(format!("{what} {id} is referred to, and there is no such one; the profile may be cut off"))
}

impl Tables {
    fn add_sample(&mut self, sample: Sample) -> Result<()> {
        let node = self.tree.insert(sample.location_ids.iter().rev().map(|&id| {
            *self.location_indexes.entry(id).or_insert_with(|| {
                self.used_locations.push(id);
                FrameId::from_index(self.used_locations.len() - 1)
            })
        }));
        let index = *self.stack_indexes.entry(node).or_insert_with(|| {
            self.stacks.push((node, vec![Some(Weight::ZERO); sample.values.len()]));
            self.stacks.len() - 1
        });
        let sums = &mut self.stacks[index].1;
        sums.truncate(sample.values.len());
        // A negative value spoils only its own sample type.
        for (sum, value) in sums.iter_mut().zip(sample.values) {
            *sum = sum.zip(u64::try_from(value).ok()).map(|(sum, value)| sum.checked_add(value.into())).transpose()?;
        }
        Ok(())
    }

    fn string(&self, index: u64) -> Result<&[u8]> {
        let string = usize::try_from(index).ok().and_then(|index| self.strings.get(index));
        string.map(|string| &string[..]).ok_or_else(|| missing("string", index))
    }

    /// A location's frames, outermost first.
    fn frames(&self, id: u64, cx: &mut Context<'_>) -> Result<Vec<FrameId>> {
        let location = self.locations.get(&id).ok_or_else(|| missing("location", id))?;
        let address = || format!("{:#x}", location.address).into_bytes();
        if location.lines.is_empty() {
            return Ok(vec![cx.frame(&address())]);
        }
        let frame = |line: &Line| {
            let function =
                self.functions.get(&line.function_id).ok_or_else(|| missing("function", line.function_id))?;
            let frame = match self.string(if function.name != 0 { function.name } else { function.system_name })? {
                [] => cx.frame(&address()),
                name => cx.finished_frame(name),
            };
            Ok(cx.placed(frame, self.string(function.file)?, Some(line.line)))
        };
        location.lines.iter().rev().map(frame).collect()
    }

    fn emit(&self, cx: &mut Context<'_>) -> Result<()> {
        let names = self.types.iter().map(|kind| self.string(kind.name)).collect::<Result<Vec<_>>>()?;
        let Some(last) = names.len().checked_sub(1) else { return Ok(()) };
        let default = self.string(self.default_type)?;
        let chosen = cx.choose_metric(
            &names,
            names.iter().position(|&name| name == default && !name.is_empty()).unwrap_or(last),
        )?;
        let unit = match self.string(self.types[chosen].unit)? {
            b"count" | b"" => names[chosen],
            unit => unit,
        };
        cx.set_unit(Unit::named(&String::from_utf8_lossy(unit)))?;
        let counts = names.iter().position(|&name| name == b"samples");

        let frames = self.used_locations.iter().map(|&id| self.frames(id, cx)).collect::<Result<Vec<_>>>()?;
        let samples = self.stacks.iter().map(|(node, sums)| match sums.get(chosen) {
            Some(&Some(weight)) => {
                let samples = counts.and_then(|counts| *sums.get(counts)?).map_or(0, Weight::rounded);
                Ok((*node, Tally::sampled(weight, samples.try_into().unwrap_or(u64::MAX))))
            }
            Some(None) => {
                Err(Error::failed("a sample is negative, as in a diff; give fold-diff the two profiles instead"))
            }
            None => Err(Error::failed("a sample has fewer values than there are sample types")),
        });
        cx.replay(&self.tree, samples, |location, stack| {
            // Beyond the limit the stack is refused, and need not grow.
            if stack.len() <= MAX_FRAMES {
                frames[location.index()].iter().for_each(|&frame| stack.push(frame));
            }
        })
    }
}
