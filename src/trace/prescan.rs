//! A first pass, for what one event cannot tell: when the trace starts, and when each begin ends.

use super::pairs::OpenBegins;
use super::{Event, Visitor};
use crate::io::{Column, Result};
use crate::profile::Nanos;

#[derive(Default)]
pub struct Prescan {
    origin: Option<Nanos>,
    ends: Column<16>,
    /// For each open begin, its place in `ends`.
    open: OpenBegins<u64>,
}

impl Prescan {
    pub fn origin(&self) -> Nanos {
        self.origin.unwrap_or_default()
    }

    /// When each begin ends, in their order.
    pub fn ends(&self) -> impl Iterator<Item = Result<Nanos>> {
        self.ends.iter().map(|end| end.map(Nanos::from_bytes))
    }
}

impl Visitor for Prescan {
    fn event(&mut self, event: &Event<'_>) -> Result<()> {
        self.origin = self.origin.into_iter().chain(event.time_for_origin()).min();
        match event.phase {
            b'B' | b'b' | b'S' => {
                self.open.begin(event, self.ends.len())?;
                self.ends.push(Nanos::FOREVER.to_bytes())
            }
            b'E' | b'e' | b'F' => match self.open.end(event) {
                Some(begin) => self.ends.set(begin, event.timestamp().unwrap_or_default().to_bytes()),
                None => Ok(()),
            },
            _ => Ok(()),
        }
    }

    fn end_of_events(&mut self) -> Result<()> {
        self.open = OpenBegins::default();
        Ok(())
    }
}
