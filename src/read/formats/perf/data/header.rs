//! What a recording says of itself: its events, its build ids, and the machine that it was made on.

use linux_perf_data::Feature;
use linux_perf_data::linux_perf_event_reader::constants::PERF_RECORD_MISC_BUILD_ID_SIZE;

use super::events::Events;
use super::records::{Record, split_record};
use super::tracepoints::SchedSwitchLayout;
use super::{damaged, joined, unsupported};
use crate::io::{Error, ErrorKind, Input, MappedInput, Position, Result};
use crate::native::Provenance;
use crate::read::common::bytes::{Fields, until_nul};

pub const MAGIC: &[u8] = b"PERFILE2";
pub const SWAPPED_MAGIC: &[u8] = b"2ELIFREP";
pub const KERNEL: &[u8] = b"[kernel.kallsyms]";

const PIPE_HEADER_SIZE: u64 = 16;
const FILE_HEADER_SIZE: u64 = 104;
/// A section is described by an offset and a size.
const SECTION_SIZE: u64 = 16;
const USED_FEATURES: [Feature; 6] = [
    Feature::TRACING_DATA,
    Feature::BUILD_ID,
    Feature::OSRELEASE,
    Feature::ARCH,
    Feature::EVENT_DESC,
    Feature::DIR_FORMAT,
];

/// Where a file's records are.
#[derive(Clone, Copy)]
pub struct Layout {
    pub start: u64,
    /// This is `None` if `perf record` was killed.
    pub end: Option<u64>,
}

#[derive(Default)]
pub struct Metadata {
    pub events: Events,
    /// The name that `uname -m` prints. It is empty if the recording does not state it.
    pub architecture: Vec<u8>,
    pub sched_switch: SchedSwitchLayout,
}

#[derive(Clone, Copy)]
struct Section {
    offset: u64,
    size: u64,
}

impl Section {
    fn parse(fields: &mut Fields<'_>) -> Option<Section> {
        Some(Section { offset: fields.u64()?, size: fields.u64()? })
    }

    fn read<'a>(self, file: &'a MappedInput, what: &str) -> Result<&'a [u8]> {
        file.part(self.offset, self.size, what)
    }
}

struct FileHeader {
    event_size: u64,
    events: Section,
    records: Section,
    features: [u8; 32],
}

impl FileHeader {
    fn parse(bytes: &[u8]) -> Option<FileHeader> {
        let mut fields = Fields(bytes.get(PIPE_HEADER_SIZE as usize..)?);
        let event_size = fields.u64().filter(|&size| size > SECTION_SIZE)?;
        let events = Section::parse(&mut fields)?;
        let records = Section::parse(&mut fields)?;
        let _event_types = Section::parse(&mut fields)?;
        Some(FileHeader { event_size, events, records, features: fields.array()? })
    }

    fn features(&self) -> impl Iterator<Item = Feature> {
        (0..256).filter(|&bit| self.features[bit / 8] >> (bit % 8) & 1 == 1).map(|bit| Feature(bit as u32))
    }
}

/// Returns whether the input is in the pipe format. If so, its short header is consumed.
pub fn read_pipe_header(input: &mut Input) -> Result<bool> {
    let mut start = Fields(input.peek(PIPE_HEADER_SIZE as usize)?);
    match (start.bytes(8), start.u64()) {
        (Some(SWAPPED_MAGIC), _) => Err(unsupported("a recording from a big-endian machine")),
        (Some(MAGIC), Some(PIPE_HEADER_SIZE)) => {
            input.advance(PIPE_HEADER_SIZE as usize);
            Ok(true)
        }
        (Some(MAGIC), Some(_)) => Ok(false),
        (Some(MAGIC), None) => Err(Error::new(ErrorKind::CutOff, "the recording is cut off in its header")),
        _ => Err(Error::failed("this is not a perf.data file, which starts with PERFILE2")),
    }
}

/// Reads all of a file but its records.
pub fn read_file(file: &MappedInput, metadata: &mut Metadata, provenance: &mut Provenance) -> Result<Layout> {
    let header = FileHeader::parse(file.part(0, FILE_HEADER_SIZE, "its header")?);
    let header = header.ok_or_else(|| damaged("its header gives no size for an event"))?;
    for entry in header.events.read(file, "its list of events")?.chunks_exact(header.event_size as usize) {
        let (attributes, ids) = entry.split_at(entry.len() - SECTION_SIZE as usize);
        let ids = Section::parse(&mut Fields(ids)).map(|ids| ids.read(file, "its list of events")).transpose()?;
        let added = metadata.events.add(attributes, ids.unwrap_or_default());
        added.map_err(|error| error.at(Position::Byte(header.events.offset)))?;
    }
    if header.records.size == 0 {
        return Ok(Layout { start: header.records.offset, end: None });
    }
    let end = header.records.offset.saturating_add(header.records.size);
    file.part(end, 0, "its samples").map_err(|error| error.advise("copy it again, whole"))?;
    let sections = file.part(end, SECTION_SIZE * header.features().count() as u64, "its build ids and names")?;
    let mut file_end = end + sections.len() as u64;
    let mut sections = Fields(sections);
    for (feature, section) in header.features().zip(std::iter::from_fn(|| Section::parse(&mut sections))) {
        file.part(section.offset.saturating_add(section.size), 0, "its build ids and names")?;
        file_end = file_end.max(section.offset + section.size);
        if USED_FEATURES.contains(&feature) {
            let read = metadata.read_feature(feature, section.read(file, "its build ids and names")?, provenance);
            read.map_err(|error| error.at(Position::Byte(section.offset)))?;
        }
    }
    if let Some(at) = memchr::memmem::find(&file.bytes()[file_end as usize..], MAGIC) {
        return Err(joined().at(Position::Byte(file_end + at as u64)));
    }
    Ok(Layout { start: header.records.offset, end: Some(end) })
}

impl Metadata {
    pub fn read_feature(&mut self, feature: Feature, bytes: &[u8], provenance: &mut Provenance) -> Result<()> {
        let mut fields = Fields(bytes);
        let read = match feature {
            Feature::OSRELEASE => string(&mut fields).map(|release| provenance.kernel.release = release.to_vec()),
            Feature::ARCH => string(&mut fields).map(|name| self.architecture = name.to_vec()),
            Feature::TRACING_DATA => {
                self.sched_switch = SchedSwitchLayout::find(bytes).unwrap_or_default();
                Some(())
            }
            Feature::EVENT_DESC => self.read_event_names(fields),
            Feature::BUILD_ID => read_build_ids(bytes, provenance),
            Feature::DIR_FORMAT if fields.u64() != Some(0) => {
                return Err(unsupported("the folder that `perf record --threads` writes"));
            }
            _ => Some(()),
        };
        read.ok_or_else(|| damaged(&format!("its {feature} section does not fit its length")))
    }

    /// Reads the names, which are in the order of the events.
    fn read_event_names(&mut self, mut fields: Fields<'_>) -> Option<()> {
        let count = fields.u32()?;
        let attributes_size = fields.u32()?;
        for index in 0..count as usize {
            fields.bytes(attributes_size.into())?;
            let id_count = fields.u32()?;
            self.events.set_name(index, string(&mut fields)?);
            fields.words(id_count.into())?;
        }
        Some(())
    }
}

fn string<'a>(fields: &mut Fields<'a>) -> Option<&'a [u8]> {
    let length = fields.u32()?;
    fields.bytes(length.into()).map(until_nul)
}

fn read_build_ids(mut bytes: &[u8], provenance: &mut Provenance) -> Option<()> {
    while !bytes.is_empty() {
        let record = split_record(bytes, 0).ok()??;
        read_build_id(record, provenance)?;
        bytes = &bytes[record.size()..];
    }
    Some(())
}

pub fn read_build_id(record: Record<'_>, provenance: &mut Provenance) -> Option<()> {
    let mut fields = Fields(record.body);
    let _pid = fields.u32()?;
    let id = fields.array::<24>()?;
    let path = until_nul(fields.0);
    let length = if record.misc & PERF_RECORD_MISC_BUILD_ID_SIZE == 0 { 20 } else { usize::from(id[20]).min(20) };
    let id = id[..length].to_vec();
    // The kernel goes by the path of its vmlinux, if perf found that.
    if path == KERNEL || crate::symbol::basename(path).starts_with(b"vmlinux") {
        provenance.kernel.build_id = id;
    } else {
        provenance.build_ids.insert(path.to_vec(), id);
    }
    Some(())
}
