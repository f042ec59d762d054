//! Walks the outer structure of a JSON trace: `{"traceEvents": [...], ...}`, or a bare array that may be left open.

use std::ops::Range;

use super::event::{Fields, JsonEvent};
use crate::io::text::counted;
use crate::io::{Advice, Error, ErrorKind, Input, Log, Position, Result, Spool};
use crate::json::{Reader, ShapeCache, text_of};

/// Receives the parts of a JSON trace in file order.
pub trait Visitor {
    fn event(&mut self, event: &JsonEvent<'_>) -> Result<()>;

    /// Called after the last event.
    fn end_of_events(&mut self) -> Result<()> {
        Ok(())
    }

    /// Offers the value of another top-level key. If the visitor reads it and returns true, the key and its value are
    /// not passed to `surrounding_text`.
    fn read_key(&mut self, _key: &[u8], _json: &mut Reader<'_>) -> Result<bool> {
        Ok(false)
    }

    /// Called after a key that `read_key` declined has been copied. `_place` is the range of its value in the input.
    fn copied_key(&mut self, _key: &[u8], _place: Range<u64>) {}

    /// Called after the last top-level key, and before the closing bracket.
    fn end_of_keys(&mut self) -> Result<()> {
        Ok(())
    }

    /// Receives the text around the events. Together with the events and their commas, it makes valid JSON.
    fn surrounding_text(&mut self, _text: &[u8]) -> Result<()> {
        Ok(())
    }
}

/// Passes the whole trace to `visitor`. A truncated trace is an error, unless `salvage` is set, which closes it.
pub fn walk(input: &mut Input, visitor: &mut impl Visitor, salvage: bool, log: &mut Log) -> Result<()> {
    let mut json = Reader::new(input);
    let mut walk = Walk { visitor, salvage, events: 0, stage: Stage::BeforeEvents, in_object: false };
    match walk.document(&mut json).and_then(|()| json.finish(log)) {
        Err(error) if error.kind() == ErrorKind::CutOff && walk.stage != Stage::BeforeEvents => {
            let whole = counted(walk.events, "whole event");
            if !salvage {
                return Err(error.advise(Advice::Salvage(walk.events)));
            }
            json.report_repairs(log)?;
            log.note_at(json.position(), format!("the trace is cut off from here on; kept the {whole} before"));
            walk.close_events()?;
            walk.close_document()
        }
        result => result,
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    BeforeEvents,
    InEvents,
    AfterEvents,
    Closed,
}

struct Walk<'a, V> {
    visitor: &'a mut V,
    salvage: bool,
    events: u64,
    stage: Stage,
    in_object: bool,
}

impl<V: Visitor> Walk<'_, V> {
    fn document(&mut self, json: &mut Reader<'_>) -> Result<()> {
        let shape = "a trace is a JSON object with the key traceEvents, or an array of events";
        match json.peek()? {
            Some(b'[') => self.events(json)?,
            Some(b'{') => self.object(json)?,
            Some(b'`') => {
                return Err(Error::failed("this is not JSON, and starts as a Markdown code fence does")
                    .advise("delete the fence and all that is outside it")
                    .at(json.position()));
            }
            Some(_) => {
                return Err(Error::failed("this is not JSON, nor Perfetto's protobuf")
                    .advise(shape)
                    .at(json.position()));
            }
            None => return Err(Error::failed("the input is empty").advise(shape)),
        }
        if self.stage == Stage::BeforeEvents {
            return Err(Error::failed("this JSON has no events").advise(shape));
        }
        self.close_document()
    }

    fn object(&mut self, json: &mut Reader<'_>) -> Result<()> {
        self.in_object = true;
        let mut object = json.begin_object()?;
        let mut separator = b"{";
        while let Some(key) = json.next_raw_key(&mut object)? {
            let lead = [separator, &key[..], b":"].concat();
            let name = text_of(key.trim_ascii_start());
            if *name != *b"traceEvents" {
                let start = json.offset();
                if self.visitor.read_key(&name, json)? {
                    continue;
                }
                self.other_key(&lead, json)?;
                self.visitor.copied_key(&name, start..json.offset());
            } else if self.stage == Stage::BeforeEvents {
                self.visitor.surrounding_text(&lead)?;
                self.events(json)?;
            } else {
                return Err(Error::failed("the trace has the key traceEvents twice").at(json.position()));
            }
            separator = b",";
        }
        Ok(())
    }

    fn other_key(&mut self, lead: &[u8], json: &mut Reader<'_>) -> Result<()> {
        if !self.salvage {
            self.visitor.surrounding_text(lead)?;
            return json.copy_value(|text| self.visitor.surrounding_text(text));
        }
        // The value may be truncated, and half a value could not be taken back once it is written.
        let mut value = Spool::default();
        json.copy_value(|text| value.append(text))?;
        self.visitor.surrounding_text(lead)?;
        value.copy(0..value.len(), |text| self.visitor.surrounding_text(text))
    }

    fn events(&mut self, json: &mut Reader<'_>) -> Result<()> {
        let mut array = json.begin_array().map_err(|error| error.advise("traceEvents holds the events"))?;
        self.stage = Stage::InEvents;
        self.visitor.surrounding_text(b"[")?;
        let mut fields = Fields::default();
        let mut shapes = ShapeCache::default();
        let may_stay_open = !self.in_object;
        let is_left_open = |json: &mut Reader<'_>| Ok::<_, Error>(may_stay_open && json.peek()?.is_none());
        loop {
            // A bare array may stop after an event, or after the comma that follows one.
            if is_left_open(json)? || !json.next_item(&mut array)? || is_left_open(json)? {
                break;
            }
            // Trace viewers accept a comma after the last event.
            if json.peek()? == Some(b']') {
                continue;
            }
            let offset = json.offset();
            let (text, is_repaired) = match json.spaced_value(&mut fields) {
                Ok(event) => event,
                Err(error) if error.kind() == ErrorKind::CutOff => return Err(error),
                Err(error) => {
                    self.repair_event(json, &mut fields, error)?;
                    (json.repaired(), true)
                }
            };
            self.event(text, &fields, offset, is_repaired)?;
            json.read_cached_items(&mut shapes, |text, fields, offset| self.event(text, fields, offset, false))?;
        }
        self.close_events()
    }

    /// Repairs an event that is malformed because a string holds unescaped quotes, or else returns `error`.
    ///
    /// Profilers are known to write such names, so those are always repaired. In any other string the quotes could as
    /// well be a missing comma, so the repair is made only when salvaging.
    #[cold]
    fn repair_event(&self, json: &mut Reader<'_>, fields: &mut Fields, error: Error) -> Result<()> {
        let other_string = json.string_before_error();
        if json.repair_bare_quotes(fields.name_start(), fields, Fields::is_whole_event)? {
            return Ok(());
        }
        if !json.repair_bare_quotes(other_string, fields, Fields::is_whole_event)? {
            return Err(error);
        }
        if self.salvage { Ok(()) } else { Err(error.advise(Advice::SalvageQuotes)) }
    }

    #[inline(always)]
    fn event(&mut self, text: &[u8], fields: &Fields, offset: u64, is_repaired: bool) -> Result<()> {
        let space = || (text.len() - text.trim_ascii_start().len()) as u64;
        self.visitor
            .event(&JsonEvent::new(text, fields, (!is_repaired).then_some(offset)))
            .map_err(|error| error.at(Position::Byte(offset + space())))?;
        self.events += 1;
        Ok(())
    }

    fn close_events(&mut self) -> Result<()> {
        if self.stage != Stage::InEvents {
            return Ok(());
        }
        self.stage = Stage::AfterEvents;
        self.visitor.end_of_events()?;
        self.visitor.surrounding_text(b"]")
    }

    fn close_document(&mut self) -> Result<()> {
        if self.stage == Stage::Closed {
            return Ok(());
        }
        self.stage = Stage::Closed;
        self.visitor.end_of_keys()?;
        self.visitor.surrounding_text(if self.in_object { b"}\n" } else { b"\n" })
    }
}
