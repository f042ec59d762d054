//! An event of a protobuf trace, as the decoder has resolved it.

use std::borrow::Cow;

use ahash::HashMap;

use super::numbers::debug_annotation;
use super::numbers::track_event::DEBUG_ANNOTATIONS;
use crate::io::Result;
use crate::io::limits::NAMES;
use crate::profile::Nanos;
use crate::proto::wire::{Field, fields_of, take_field};
use crate::trace::Phase;
use crate::trace::event::{Event, Kind, NameHash, Role, fingerprint};

/// One table of the strings that a sequence has interned, by id.
#[derive(Default)]
pub struct Interned {
    /// The strings with the ids 1, 2, 3 and so on, which is how writers count. Hashing these too makes `trace-top` 4%
    /// slower.
    in_order: Vec<Box<[u8]>>,
    /// Few tables need this, and each of a trace's hundreds of sequences has a dozen of them.
    others: Option<Box<TextsById>>,
}

type TextsById = HashMap<u64, Box<[u8]>>;

impl Interned {
    pub fn insert(&mut self, id: u64, text: &[u8]) -> Result<()> {
        let index = id.wrapping_sub(1) as usize;
        if index == self.in_order.len() {
            return NAMES.push(&mut self.in_order, text.into());
        }
        match self.in_order.get_mut(index) {
            Some(known) => *known = text.into(),
            None => {
                NAMES.reserve_entry(self.others.get_or_insert_default())?.insert(id, text.into());
            }
        }
        Ok(())
    }

    #[inline]
    pub fn get(&self, id: u64) -> Option<&[u8]> {
        self.in_order.get(id.wrapping_sub(1) as usize).or_else(|| self.others.as_ref()?.get(&id)).map(|text| &**text)
    }
}

#[derive(Default)]
pub struct InternedTexts {
    pub categories: Interned,
    pub names: Interned,
    pub argument_names: Interned,
    pub argument_values: Interned,
    pub kernel_symbols: Interned,
    pub gpu_specifications: Interned,
    /// These entries are encoded messages, and not strings.
    pub network_contexts: Interned,
}

#[derive(Clone, Copy)]
pub enum Arguments<'a> {
    None,
    /// The single argument of a metadata event, which is called `name`.
    Name(&'a [u8]),
    /// An encoded `TrackEvent`, whose debug annotations are the arguments.
    Annotations(&'a [u8], &'a InternedTexts),
}

#[derive(Clone, Copy)]
pub struct ProtoEvent<'a> {
    pub phase: Phase,
    pub kind: Kind,
    pub name: &'a [u8],
    pub category: &'a [u8],
    pub machine: u32,
    pub pid: Option<i64>,
    pub tid: Option<i64>,
    pub id: u64,
    pub time: Option<i64>,
    pub duration: i64,
    pub thread_time: Option<i64>,
    pub track: u64,
    pub track_name: &'a [u8],
    pub arguments: Arguments<'a>,
    /// The protobuf field to remove when this event is filtered out. It is empty for the metadata from a descriptor,
    /// which is always kept.
    pub source_field: &'a [u8],
    /// Whether this is a scheduler event that holds a context switch.
    pub has_context_switch: bool,
    pub is_detailed_dump: bool,
    pub is_unnestable: bool,
    pub is_beside_thread: bool,
    /// Whether this is a `LegacyEvent`, which mirrors an event of the JSON format.
    pub is_legacy: bool,
    /// Whether the event is derived from system data. `trace-strip` does not see such events, so they must not move the
    /// start of the trace.
    pub is_derived: bool,
    pub role: Role,
}

impl ProtoEvent<'_> {
    pub const NONE: ProtoEvent<'static> = ProtoEvent {
        phase: Phase::Missing,
        kind: Kind::Event,
        name: b"",
        category: b"",
        machine: 0,
        pid: None,
        tid: None,
        id: 0,
        time: None,
        duration: 0,
        thread_time: None,
        track: 0,
        track_name: b"",
        arguments: Arguments::None,
        source_field: b"",
        has_context_switch: false,
        is_detailed_dump: false,
        is_unnestable: false,
        is_beside_thread: false,
        is_legacy: false,
        is_derived: false,
        role: Role::Plain,
    };
}

fn decimal(number: Option<impl ToString>) -> Cow<'static, [u8]> {
    number.map_or(Cow::default(), |number| number.to_string().into_bytes().into())
}

impl Event for ProtoEvent<'_> {
    #[inline]
    fn phase(&self) -> Phase {
        self.phase
    }

    fn name(&self) -> Cow<'_, [u8]> {
        self.name.into()
    }

    fn category(&self) -> Cow<'_, [u8]> {
        self.category.into()
    }

    fn pid(&self) -> Cow<'_, [u8]> {
        decimal(self.pid)
    }

    fn tid(&self) -> Cow<'_, [u8]> {
        decimal(self.tid)
    }

    fn id(&self) -> Cow<'_, [u8]> {
        decimal(Some(self.id))
    }

    fn timestamp(&self) -> Option<Nanos> {
        self.time.map(|time| Nanos::new(time.into()))
    }

    fn duration(&self) -> Nanos {
        Nanos::new(self.duration.into())
    }

    fn thread_time(&self) -> Option<Nanos> {
        self.thread_time.map(|time| Nanos::new(time.into()))
    }

    fn argument_text(&self, path: &[impl AsRef<str>]) -> Option<Cow<'_, [u8]>> {
        match self.arguments {
            Arguments::None => None,
            Arguments::Name(name) => Some(name.into()),
            Arguments::Annotations(event, texts) => annotation(event, DEBUG_ANNOTATIONS, path, texts),
        }
    }

    fn size(&self) -> u64 {
        self.source_field.len() as u64
    }

    fn track(&self) -> u64 {
        self.track
    }

    fn thread_key(&self) -> u64 {
        if self.pid.or(self.tid).is_none() { self.track } else { fingerprint((self.machine, self.pid, self.tid)) }
    }

    fn machine(&self) -> u32 {
        self.machine
    }

    fn role(&self) -> Role {
        self.role
    }

    fn pairing_key(&self) -> u64 {
        if self.phase.is_legacy_async_boundary() { fingerprint((self.track, self.name)) } else { self.track }
    }

    #[inline]
    fn name_hash(&self) -> NameHash {
        NameHash::of(self.name, self.category)
    }

    fn is_unnestable(&self) -> bool {
        self.is_unnestable
    }

    fn is_beside_thread(&self) -> bool {
        self.is_beside_thread
    }

    fn track_name(&self) -> &[u8] {
        self.track_name
    }

    fn time_for_origin(&self) -> Option<Nanos> {
        self.timestamp().filter(|&time| {
            self.kind != Kind::Unknown && !self.is_derived && self.phase != Phase::Metadata && time != Nanos::ZERO
        })
    }

    fn kind(&self) -> Kind {
        self.kind
    }
}

/// Finds the value at `path` among the `DebugAnnotation`s that `message` holds in its field `number`.
fn annotation<'a>(
    mut message: &'a [u8],
    number: u32,
    path: &[impl AsRef<str>],
    texts: &'a InternedTexts,
) -> Option<Cow<'a, [u8]>> {
    use debug_annotation::*;
    let (key, rest) = path.split_first()?;
    let text = |own: Option<Field<'a>>, id: Option<Field<'a>>, table: &'a Interned| {
        own.map(Field::bytes).or_else(|| table.get(id?.value))
    };
    let has_key = |field: &Field<'a>| {
        let names = fields_of(field.bytes(), [NAME, NAME_IID]).ok();
        names.and_then(|[name, id]| text(name, id, &texts.argument_names)) == Some(key.as_ref().as_bytes())
    };
    let found = std::iter::from_fn(|| take_field(&mut message)).filter(|field| field.number == number).find(has_key)?;
    let [flag, unsigned, signed, double, string, string_id, json] = fields_of(
        found.bytes(),
        [BOOL_VALUE, UINT_VALUE, INT_VALUE, DOUBLE_VALUE, STRING_VALUE, STRING_VALUE_IID, LEGACY_JSON_VALUE],
    )
    .ok()?;
    if let Some(json) = json {
        let value =
            rest.iter().try_fold(json.bytes().trim_ascii(), |object, key| crate::json::member(object, key.as_ref()));
        return value.map(crate::json::text_of);
    }
    if !rest.is_empty() {
        return annotation(found.bytes(), DICT_ENTRIES, rest, texts);
    }
    if let Some(string) = text(string, string_id, &texts.argument_values) {
        return Some(string.into());
    }
    let printed = match (flag, unsigned, signed, double) {
        (Some(flag), ..) => (flag.value != 0).to_string(),
        (_, Some(unsigned), ..) => unsigned.value.to_string(),
        (.., Some(signed), _) => (signed.value as i64).to_string(),
        (.., Some(double)) => f64::from_bits(double.value).to_string(),
        _ => return None,
    };
    Some(printed.into_bytes().into())
}
