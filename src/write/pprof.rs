//! pprof's protocol buffer, gzipped as that format asks. Each frame is one function at one location.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::encoding::{bytes, message};

use super::numbering::Numbering;
use crate::io::{Error, Output, Result};
use crate::profile::{Profile, Unit, Weight};
use crate::proto::pprof::{Function, Line, Location, Sample, ValueType, field};

pub fn write(profile: &Profile, output: &mut Output) -> Result<()> {
    profile.stacks.iter().try_for_each(|(_, tally)| whole(tally.weight).map(drop))?;
    whole(profile.stacks.total().weight)?;
    let mut gzip = (!output.is_compressed()).then(|| GzEncoder::new(Vec::new(), Compression::default()));
    let failed = |error| Error::io("cannot compress", &error);
    encode(profile, |field| match &mut gzip {
        Some(gzip) => {
            gzip.write_all(field).map_err(failed)?;
            output.write(&std::mem::take(gzip.get_mut()))
        }
        None => output.write(field),
    })?;
    gzip.map_or(Ok(()), |gzip| output.write(&gzip.finish().map_err(failed)?))
}

fn whole(weight: Weight) -> Result<i64> {
    let (cause, scale) = match i64::try_from(weight.rounded()) {
        Ok(whole) if weight.is_whole() => return Ok(whole),
        Ok(_) => ("holds whole numbers", "1e9"),
        Err(_) => ("holds numbers under 2^63", "1e-9"),
    };
    Err(Error::failed(format!("pprof {cause}, and {weight} is not one; multiply the weights, as with --scale {scale}")))
}

/// The sample type's name and unit.
fn sample_type(unit: Option<&Unit>) -> [&str; 2] {
    match unit {
        Some(time) if time.seconds().is_some() => ["time", time.name()],
        Some(size) if size.name() == "bytes" => ["space", "bytes"],
        other => [other.map_or("samples", Unit::name), "count"],
    }
}

fn encode(profile: &Profile, mut write: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    let mut buffer = Vec::new();
    let mut put = |encode: &dyn Fn(&mut Vec<u8>)| {
        buffer.clear();
        encode(&mut buffer);
        write(&buffer)
    };
    let [name, unit] = sample_type(profile.unit.as_ref());
    put(&|buffer| message::encode(field::SAMPLE_TYPE, &ValueType { name: 1, unit: 2 }, buffer))?;
    let mut strings = vec![&b""[..], name.as_bytes(), unit.as_bytes()];

    let mut numbers = Numbering::default();
    for (node, tally) in profile.stacks.iter() {
        let location_ids = profile.stacks.tree().frames_up(node).map(|frame| numbers.of(frame) + 1).collect();
        let sample = Sample { location_ids, values: vec![whole(tally.weight)?] };
        put(&|buffer| message::encode(field::SAMPLE, &sample, buffer))?;
    }
    for (&frame, id) in numbers.frames.iter().zip(1..) {
        // With no system name, pprof leaves a name as it is.
        let function = Function { id, name: strings.len() as u64, system_name: 0, file: 0 };
        let location = Location { id, address: 0, lines: vec![Line { function_id: id, line: 0 }] };
        strings.push(profile.frames.name(frame));
        put(&|buffer| message::encode(field::LOCATION, &location, buffer))?;
        put(&|buffer| message::encode(field::FUNCTION, &function, buffer))?;
    }
    strings.into_iter().try_for_each(|string| put(&|buffer| bytes::encode(field::STRING, &string.to_vec(), buffer)))
}
