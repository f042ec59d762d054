//! An event of a JSON trace. The scan only records where its fields are, and a field is decoded when it is asked for.

use std::borrow::Cow;
use std::ops::Range;

use bstr::ByteSlice;

use crate::json::{Members, member, members, text_of};
use crate::profile::Nanos;
use crate::trace::Phase;
use crate::trace::event::{Event, Role, dotnet_sample_kind, fingerprint, thread_track};

/// A byte range in half the size of a `Range<usize>`. An event is at most 256 MiB, or six times that once repaired.
#[derive(Clone, Copy, Default)]
struct Span(u32, u32);

impl Span {
    #[inline]
    fn range(self) -> Range<usize> {
        self.0 as usize..self.1 as usize
    }

    fn is_empty(self) -> bool {
        self.0 == self.1
    }
}

/// The range of each field's value in the event's text. The range of a missing field is empty.
#[derive(Clone, Default)]
pub struct Fields {
    ph: Span,
    cat: Span,
    name: Span,
    pid: Span,
    tid: Span,
    ts: Span,
    dur: Span,
    id: Span,
    id2: Span,
    scope: Span,
    tts: Span,
    tdur: Span,
    args: Span,
    /// The offset of the key `"args"`.
    args_key: u32,
}

impl Members for Fields {
    #[inline]
    fn clear(&mut self) {
        *self = Fields::default();
    }

    #[inline(always)]
    fn member(&mut self, key: &[u8], whole: Range<usize>, value: Range<usize>) {
        let field = match key {
            br#""ph""# => &mut self.ph,
            br#""cat""# => &mut self.cat,
            br#""name""# => &mut self.name,
            br#""pid""# => &mut self.pid,
            br#""tid""# => &mut self.tid,
            br#""ts""# => &mut self.ts,
            br#""dur""# => &mut self.dur,
            br#""id""# => &mut self.id,
            br#""id2""# => &mut self.id2,
            br#""scope""# => &mut self.scope,
            br#""tts""# => &mut self.tts,
            br#""tdur""# => &mut self.tdur,
            br#""args""# => {
                self.args_key = whole.start as u32;
                &mut self.args
            }
            // A key with an escaped letter is longer than any of the above, since the escape alone takes six bytes.
            _ if key.len() > 8 => return self.escaped_member(key, whole, value),
            _ => return,
        };
        *field = Span(value.start as u32, value.end as u32);
    }
}

impl Fields {
    /// Returns the offset of the value of `name`, if the scan got that far.
    pub fn name_start(&self) -> Option<usize> {
        (!self.name.is_empty()).then_some(self.name.range().start)
    }

    /// Whether a repair of bare quotes is plausible: the event has a phase, and `string` has swallowed none of its
    /// keys.
    pub fn is_whole_event(&self, string: &[u8]) -> bool {
        const KEYS: [&str; 9] = ["ph", "cat", "name", "pid", "tid", "ts", "dur", "id", "args"];
        !self.ph.is_empty() && !KEYS.iter().any(|key| string.contains_str(format!("\"{key}\":")))
    }

    #[inline(never)]
    fn escaped_member(&mut self, key: &[u8], whole: Range<usize>, value: Range<usize>) {
        if let Cow::Owned(key) = text_of(key)
            && key.len() <= "scope".len()
        {
            self.member(&[b"\"", &key[..], b"\""].concat(), whole, value);
        }
    }
}

pub struct JsonEvent<'a> {
    /// The event as it was written, with the white space before it.
    pub text: &'a [u8],
    pub phase: Phase,
    /// The offset of `text` in the input, or `None` if the text was repaired.
    pub(super) offset: Option<u64>,
    fields: &'a Fields,
}

impl<'a> JsonEvent<'a> {
    #[inline(always)]
    pub(super) fn new(text: &'a [u8], fields: &'a Fields, offset: Option<u64>) -> JsonEvent<'a> {
        let letter = match &text[fields.ph.range()] {
            &[b'"', letter, b'"'] => letter,
            other => <[u8; 1]>::try_from(&*text_of(other)).map_or(0, |[letter]| letter),
        };
        JsonEvent { text, phase: Phase::from_letter(letter), offset, fields }
    }

    #[inline]
    fn field(&self, span: Span) -> Cow<'a, [u8]> {
        text_of(&self.text[span.range()])
    }

    pub fn has_phase(&self) -> bool {
        !self.fields.ph.is_empty()
    }

    /// Returns the value at a path of keys within `args`, as JSON.
    pub fn argument(&self, path: &[impl AsRef<str>]) -> Option<&'a [u8]> {
        path.iter().try_fold(&self.text[self.fields.args.range()], |object, key| member(object, key.as_ref()))
    }

    /// Returns the text before and after the member `args`, without that member's comma.
    pub fn without_args(&self) -> [&'a [u8]; 2] {
        if self.fields.args.is_empty() {
            return [self.text, b""];
        }
        let before = &self.text[..self.fields.args_key as usize];
        let after = &self.text[self.fields.args.range().end..];
        match after.trim_ascii_start().strip_prefix(b",") {
            Some(after) => [before, after.trim_ascii_start()],
            None => [before.trim_ascii_end().strip_suffix(b",").unwrap_or(before), after],
        }
    }
}

impl Event for JsonEvent<'_> {
    #[inline]
    fn phase(&self) -> Phase {
        self.phase
    }

    #[inline]
    fn category(&self) -> Cow<'_, [u8]> {
        self.field(self.fields.cat)
    }

    #[inline(always)]
    fn is_memory_diagnostic(&self) -> bool {
        // The last letter rules out most categories. It is `1` if the final `a` is written as `\u0061`. This test saves
        // 9% of the instructions of `trace-strip`.
        matches!(self.text[self.fields.cat.range()], [.., b'a' | b'1', b'"'])
            && !self.phase.is_memory_dump()
            && self.category().ends_with(b"memory-infra")
    }

    #[inline]
    fn role(&self) -> Role {
        match &self.text[self.fields.cat.range()] {
            br#""python_function""# => Role::PythonCall,
            br#""user_annotation""# => Role::UserRange,
            br#""sampleEvent""# if dotnet_sample_kind(&self.name()).is_some() => Role::SampleKind,
            br#""kernel""# | br#""gpu_memcpy""# | br#""gpu_memset""# => Role::GpuWork,
            br#""cuda_runtime""# | br#""cuda_driver""# => Role::GpuCall,
            // PyTorch 1 used these words, which are too common to count by themselves.
            br#""Kernel""# | br#""Memcpy""# | br#""Memset""# if self.argument(&["correlation"]).is_some() => {
                Role::GpuWork
            }
            br#""Runtime""# if self.argument(&["correlation"]).is_some() => Role::GpuCall,
            br#""Trace""# if self.argument(&["Op count"]).is_some() => Role::WholeRecording,
            br#""Source""# if self.phase.is_async_boundary() && *self.name() == *b"Source" => Role::Header,
            _ => Role::Plain,
        }
    }

    fn name(&self) -> Cow<'_, [u8]> {
        self.field(self.fields.name)
    }

    fn pid(&self) -> Cow<'_, [u8]> {
        self.field(self.fields.pid)
    }

    fn tid(&self) -> Cow<'_, [u8]> {
        self.field(self.fields.tid)
    }

    fn id(&self) -> Cow<'_, [u8]> {
        self.field(if self.fields.id.is_empty() { self.fields.id2 } else { self.fields.id })
    }

    fn timestamp(&self) -> Option<Nanos> {
        Nanos::parse(&self.field(self.fields.ts), 3)
    }

    fn duration(&self) -> Nanos {
        Nanos::parse(&self.field(self.fields.dur), 3).unwrap_or_default()
    }

    /// Writers often put 0 for an unknown time, so 0 counts only for a slice.
    fn time_for_origin(&self) -> Option<Nanos> {
        self.timestamp().filter(|&time| {
            self.phase != Phase::Metadata
                && (time != Nanos::ZERO || matches!(self.phase, Phase::Complete | Phase::Begin))
        })
    }

    fn thread_time(&self) -> Option<Nanos> {
        let span = if self.phase == Phase::Complete { self.fields.tdur } else { self.fields.tts };
        if span.is_empty() { None } else { Nanos::parse(&self.field(span), 3) }
    }

    fn lacks_duration(&self) -> bool {
        // A JSON number needs no parsing to be known for one.
        !self.text[self.fields.dur.range()].first().is_some_and(u8::is_ascii_digit)
            && Nanos::parse(&self.field(self.fields.dur), 3).is_none()
    }

    fn argument_text(&self, path: &[impl AsRef<str>]) -> Option<Cow<'_, [u8]>> {
        self.argument(path).map(text_of)
    }

    fn size(&self) -> u64 {
        self.text.len() as u64 + 1
    }

    /// An async slice's track is given by its category, scope and id. The id is local to the process unless it is
    /// marked as global.
    fn track(&self) -> u64 {
        if !self.phase.is_async_boundary() {
            return thread_track(&self.pid(), &self.tid());
        }
        let id = self.id();
        let global_or_local = if id.starts_with(b"{") { members(&id, ["global", "local"]) } else { [None, None] };
        let (reach, process, id) = match global_or_local {
            [Some(global), _] => ("global", Cow::default(), text_of(global)),
            [_, Some(local)] => ("local", self.pid(), text_of(local)),
            _ => ("", self.pid(), Cow::Borrowed(&id[..])),
        };
        let is_legacy = self.phase.is_legacy_async_boundary();
        fingerprint((is_legacy, reach, process, self.category(), self.field(self.fields.scope), id))
    }
}
