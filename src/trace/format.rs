//! Reading the events of a trace in either format.

use super::event::EventVisitor;
use super::json::system_trace;
use super::{json, perfetto};
use crate::io::{Input, Log, Position, Result};
use crate::json::Reader;

/// `salvage` reads what there is of a trace that was cut off, where that is else an error.
pub fn read_events(input: &mut Input, visitor: &mut impl EventVisitor, salvage: bool, log: &mut Log) -> Result<()> {
    match perfetto::is_trace(input)? {
        true => perfetto::read_events(input, visitor, salvage, log).map(drop),
        false => {
            let mut visitor = OnlyEvents { visitor, has_unread_system_trace: false };
            json::walk(input, &mut visitor, salvage, log)?;
            if visitor.has_unread_system_trace {
                log.note_at(Position::Whole, system_trace::UNREAD);
            }
            Ok(())
        }
    }
}

struct OnlyEvents<'a, V> {
    visitor: &'a mut V,
    has_unread_system_trace: bool,
}

impl<V: EventVisitor> json::Visitor for OnlyEvents<'_, V> {
    #[inline(always)]
    fn event(&mut self, event: &json::JsonEvent<'_>) -> Result<()> {
        self.visitor.event(event)
    }

    fn read_key(&mut self, key: &[u8], reader: &mut Reader<'_>) -> Result<bool> {
        let is_system_trace = key == system_trace::KEY && V::WEIGHS_SLICES;
        self.has_unread_system_trace |= is_system_trace && !system_trace::read(reader, self.visitor)?;
        Ok(is_system_trace)
    }
}
