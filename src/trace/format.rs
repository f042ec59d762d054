//! Reading the events of a trace in either format.

use super::event::EventVisitor;
use super::{json, perfetto};
use crate::io::{Input, Log, Result};

/// `salvage` reads what there is of a trace that was cut off, where that is else an error.
pub fn read_events(input: &mut Input, visitor: &mut impl EventVisitor, salvage: bool, log: &mut Log) -> Result<()> {
    match perfetto::is_trace(input)? {
        true => perfetto::read_events(input, visitor, salvage, log),
        false => json::walk(input, &mut OnlyEvents(visitor), salvage, log),
    }
}

struct OnlyEvents<'a, V>(&'a mut V);

impl<V: EventVisitor> json::Visitor for OnlyEvents<'_, V> {
    #[inline(always)]
    fn event(&mut self, event: &json::JsonEvent<'_>) -> Result<()> {
        self.0.event(event)
    }
}
