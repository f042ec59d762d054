//! A profile's tables, and the sums of its samples, as they are read a top-level field at a time.

use ahash::HashMap;
use ahash::RandomState;
use indexmap::{IndexMap, IndexSet};
use prost::Message;

use crate::io::limits::{NAME_BYTES, TABLE_ENTRIES};
use crate::io::memory::allow_allocation_failure;
use crate::io::{Error, Input, Position, Result};
use crate::profile::{Id, MAX_FRAMES, Nanos, NodeId, Tree, Weight, id_type, too_deep};
use crate::proto::pprof::{Function, Label, Location, Mapping, Sample, ValueType, field};
use crate::proto::{FieldHead, next_field};
use crate::symbol::is_mangled;

pub fn is_valid(head: &FieldHead) -> bool {
    match head.field {
        1..=6 | 11 => head.has_body,
        7..=10 | 12 | 14 | 15 => !head.has_body,
        _ => true,
    }
}

id_type!(pub UsedLocation);

id_type!(pub TagSetId);

#[derive(Default)]
pub struct Tables {
    pub types: Vec<ValueType>,
    pub default_type: u64,
    pub drop_frames: u64,
    pub keep_frames: u64,
    strings: Vec<u8>,
    string_ends: Vec<u32>,
    pub mappings: HashMap<u64, Mapping>,
    functions: HashMap<u64, Function>,
    locations: HashMap<u64, Location>,
    /// The ids of the locations that samples use.
    pub used_locations: IndexSet<u64, RandomState>,
    pub tag_sets: IndexSet<Vec<Label>, RandomState>,
    pub tree: Tree<UsedLocation>,
    /// A sum for each sample type, or `None` once it has had a negative value.
    pub sums: IndexMap<(NodeId, TagSetId), Vec<Option<Weight>>, RandomState>,
    seams: Seams,
    pub date: Option<Nanos>,
    pub duration: Option<Nanos>,
}

/// Signs of a second profile, whose ids would be taken for the first one's.
#[derive(Default)]
struct Seams {
    last_field: u32,
    has_second_type_list: bool,
    has_second_string_table: bool,
}

fn decode<M: Message + Default>(body: &[u8]) -> Result<M> {
    // Each byte may be a frame of eight, once decoded.
    if body.len() > 16 * MAX_FRAMES {
        return Err(too_deep());
    }
    M::decode(body).map_err(|error| Error::failed(error.to_string()))
}

fn insert<M: Message + Default>(table: &mut HashMap<u64, M>, body: &[u8], id: fn(&M) -> u64) -> Result<()> {
    let entry = decode(body)?;
    TABLE_ENTRIES.reserve_entry(table)?.insert(id(&entry), entry);
    Ok(())
}

fn missing(what: &str, id: u64) -> Error {
    Error::failed(format!("{what} {id} is referred to, and there is no such one; the profile may be cut off"))
}

impl Tables {
    pub fn read(input: &mut Input, needs_labels: bool) -> Result<Tables> {
        let mut tables = Tables::default();
        loop {
            let position = Position::Byte(input.offset());
            let Some((head, body)) = next_field(input, is_valid).map_err(|error| error.at(position))? else { break };
            tables.add_field(&head, body, needs_labels).map_err(|error| error.at(position))?;
        }
        if tables.seams.has_second_type_list && tables.seams.has_second_string_table {
            return Err(Error::failed(
                "this is several pprof profiles joined end to end; give each as a file of its own",
            ));
        }
        Ok(tables)
    }

    fn add_field(&mut self, head: &FieldHead, body: &[u8], needs_labels: bool) -> Result<()> {
        let follows_same_field = self.seams.last_field == head.field;
        self.seams.last_field = head.field;
        match head.field {
            field::SAMPLE_TYPE => {
                self.seams.has_second_type_list |= !self.types.is_empty() && !follows_same_field;
                TABLE_ENTRIES.push(&mut self.types, decode(body)?)?;
            }
            field::STRING => {
                self.seams.has_second_string_table |= !self.string_ends.is_empty() && body.is_empty();
                NAME_BYTES.reserve(&mut self.strings, body.len())?;
                self.strings.extend_from_slice(body);
                TABLE_ENTRIES.push(&mut self.string_ends, self.strings.len() as u32)?;
            }
            field::SAMPLE => self.add_sample(decode(body)?, needs_labels)?,
            field::MAPPING => insert(&mut self.mappings, body, |mapping| mapping.id)?,
            field::LOCATION => insert(&mut self.locations, body, |location| location.id)?,
            field::FUNCTION => insert(&mut self.functions, body, |function| function.id)?,
            field::TIME_NANOS if head.number > 0 => self.date = Some(Nanos::new(head.number.into())),
            field::DURATION_NANOS if head.number > 0 => self.duration = Some(Nanos::new(head.number.into())),
            field::DROP_FRAMES => self.drop_frames = head.number,
            field::KEEP_FRAMES => self.keep_frames = head.number,
            field::DEFAULT_SAMPLE_TYPE => self.default_type = head.number,
            _ => {}
        }
        Ok(())
    }

    fn add_sample(&mut self, sample: Sample, needs_labels: bool) -> Result<()> {
        let locations = sample.location_ids.iter().rev();
        let node =
            self.tree.insert(locations.map(|&id| UsedLocation::from_index(self.used_locations.insert_full(id).0)))?;
        let tags =
            TagSetId::from_index(self.tag_sets.insert_full(if needs_labels { sample.labels } else { Vec::new() }).0);
        TABLE_ENTRIES.check(self.sums.len())?;
        allow_allocation_failure(|| self.sums.try_reserve(1))
            .map_err(|_| TABLE_ENTRIES.out_of_memory(self.sums.len()))?;
        let sums = match self.sums.entry((node, tags)) {
            indexmap::map::Entry::Occupied(known) => known.into_mut(),
            indexmap::map::Entry::Vacant(new) => {
                new.insert(TABLE_ENTRIES.filled(sample.values.len(), Some(Weight::ZERO))?)
            }
        };
        sums.truncate(sample.values.len());
        // A negative value spoils only its own sample type.
        for (sum, value) in sums.iter_mut().zip(sample.values) {
            *sum = sum.zip(u64::try_from(value).ok()).map(|(sum, value)| sum.checked_add(value.into())).transpose()?;
        }
        Ok(())
    }

    /// The name that a function is shown by, and whether that is still to be demangled.
    pub fn function_name(&self, function: &Function) -> Result<(&[u8], bool)> {
        let system_name = self.string(function.system_name).unwrap_or_default();
        let name = self.string(function.name)?;
        let name = if name.is_empty() { system_name } else { name };
        Ok((name, name == system_name && is_mangled(name)))
    }

    pub fn location(&self, id: u64) -> Result<&Location> {
        self.locations.get(&id).ok_or_else(|| missing("location", id))
    }

    pub fn function(&self, id: u64) -> Result<&Function> {
        self.functions.get(&id).ok_or_else(|| missing("function", id))
    }

    pub fn string(&self, index: u64) -> Result<&[u8]> {
        let at = usize::try_from(index).unwrap_or(usize::MAX);
        let end = *self.string_ends.get(at).ok_or_else(|| missing("string", index))?;
        let start = at.checked_sub(1).map_or(0, |previous| self.string_ends[previous]);
        Ok(&self.strings[start as usize..end as usize])
    }
}
