//! One event's top-level fields. The scan only notes where they are; a field is decoded when it is asked for.

use std::borrow::Cow;
use std::ops::Range;

use crate::json::{Members, member, text_of};
use crate::profile::Nanos;

/// A range in half the room. An event is at most 256 MiB, and six times that once repaired.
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

/// Where each value is in the event's text; empty if it is not there.
#[derive(Clone, Default)]
// In this order, the two that every event is asked for share a cache line with its shape.
#[repr(C)]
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
    args: Span,
    /// Where the key of `args` starts.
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
            br#""args""# => {
                self.args_key = whole.start as u32;
                &mut self.args
            }
            // One escaped letter takes six bytes.
            _ if key.len() > 8 => return self.escaped_member(key, whole, value),
            _ => return,
        };
        *field = Span(value.start as u32, value.end as u32);
    }
}

impl Fields {
    #[inline(never)]
    fn escaped_member(&mut self, key: &[u8], whole: Range<usize>, value: Range<usize>) {
        if let Cow::Owned(key) = text_of(key)
            && key.len() <= 4
        {
            self.member(&[b"\"", &key[..], b"\""].concat(), whole, value);
        }
    }
}

pub struct Event<'a> {
    /// As it was written, with the white space before it.
    pub text: &'a [u8],
    /// 0 if it has none, or one of more than a letter.
    pub phase: u8,
    fields: &'a Fields,
}

impl<'a> Event<'a> {
    #[inline(always)]
    pub(super) fn new(text: &'a [u8], fields: &'a Fields) -> Event<'a> {
        let phase = match &text[fields.ph.range()] {
            &[b'"', letter, b'"'] => letter,
            other => <[u8; 1]>::try_from(&*text_of(other)).map_or(0, |[letter]| letter),
        };
        Event { text, phase, fields }
    }

    #[inline]
    fn field(&self, span: Span) -> Cow<'a, [u8]> {
        text_of(&self.text[span.range()])
    }

    /// Whether it begins an async slice, in the newer phases or the older.
    pub fn begins_async(&self) -> bool {
        matches!(self.phase, b'b' | b'S')
    }

    pub fn ends_async(&self) -> bool {
        matches!(self.phase, b'e' | b'F')
    }

    pub fn has_phase(&self) -> bool {
        !self.fields.ph.is_empty()
    }

    #[inline]
    pub fn category(&self) -> Cow<'a, [u8]> {
        self.field(self.fields.cat)
    }

    /// Whether it only serves to debug Chrome's memory dumps.
    #[inline(always)]
    pub(super) fn is_memory_diagnostic(&self) -> bool {
        // Most categories can be told by their last letter, which may be written `\u0061`.
        matches!(self.text[self.fields.cat.range()], [.., b'a' | b'1', b'"'])
            && !matches!(self.phase, b'v' | b'V')
            && self.category().ends_with(b"memory-infra")
    }

    pub fn name(&self) -> Cow<'a, [u8]> {
        self.field(self.fields.name)
    }

    pub fn pid(&self) -> Cow<'a, [u8]> {
        self.field(self.fields.pid)
    }

    pub fn tid(&self) -> Cow<'a, [u8]> {
        self.field(self.fields.tid)
    }

    /// `id`, or else `id2`.
    pub fn id(&self) -> Cow<'a, [u8]> {
        self.field(if self.fields.id.is_empty() { self.fields.id2 } else { self.fields.id })
    }

    /// `None` if it is missing or no number.
    pub fn timestamp(&self) -> Option<Nanos> {
        Nanos::parse(&self.field(self.fields.ts), 3)
    }

    pub fn duration(&self) -> Nanos {
        Nanos::parse(&self.field(self.fields.dur), 3).unwrap_or_default()
    }

    /// Its time, if that can be the trace's first. Other events often have 0 for want of a time.
    pub fn time_for_origin(&self) -> Option<Nanos> {
        self.timestamp()
            .filter(|&time| self.phase != b'M' && (time != Nanos::ZERO || matches!(self.phase, b'X' | b'B')))
    }

    /// The value at a path of keys within `args`, as JSON.
    pub fn argument(&self, path: &[impl AsRef<str>]) -> Option<&'a [u8]> {
        path.iter().try_fold(&self.text[self.fields.args.range()], |object, key| member(object, key.as_ref()))
    }

    /// The text before `args` and after it, without the comma that it needed.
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

    /// Spells out fields as one key for a table.
    pub fn key(parts: &[Cow<'_, [u8]>], key: &mut Vec<u8>) {
        key.clear();
        for part in parts {
            key.extend_from_slice(part);
            key.extend((part.len() as u32).to_le_bytes());
        }
    }
}
