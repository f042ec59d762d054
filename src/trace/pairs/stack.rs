//! The open begins of one key, as its marks come in time order.

use super::mark::Mark;
use crate::io::Result;
use crate::io::limits::OPEN_SLICES;

/// How far down an end looks for the begin with its name. Perfetto nests no deeper.
const MAX_SEARCHED: usize = 512;

pub enum Pair {
    Whole {
        begin: Mark,
        end: Mark,
    },
    /// A slice that ends because one around it does. `end` is that other slice's.
    Overtaken {
        begin: Mark,
        end: Mark,
    },
    Unended(Mark),
    Unbegun(Mark),
    /// An unnestable begin that came while `begin` was open, and so begins nothing. It is shown after that slice.
    Repeated {
        repeat: Mark,
        begin: Mark,
        end: Option<Mark>,
    },
}

#[derive(Default)]
pub struct OpenStack {
    open: Vec<Mark>,
    repeats: Vec<Mark>,
    /// An end that has closed an outer slice by name, and where those start in `open` that were inside it.
    overtaken: Option<(Mark, usize)>,
}

impl OpenStack {
    #[inline(always)]
    pub fn add(&mut self, mark: Mark, visit: &mut impl FnMut(Pair) -> Result<()>) -> Result<()> {
        if self.overtaken.is_some() {
            self.end_overtaken(mark, visit)?;
        }
        if mark.is_begin() {
            let list = if mark.is_unnestable() && !self.open.is_empty() { &mut self.repeats } else { &mut self.open };
            return OPEN_SLICES.push(list, mark);
        }
        let latest = self.open.pop_if(|begin| mark.identity().closes(begin.identity()));
        let Some(begin) = latest.or_else(|| self.take_outer_begin(mark)) else { return visit(Pair::Unbegun(mark)) };
        visit(Pair::Whole { begin, end: mark })?;
        while let Some(repeat) = self.repeats.pop() {
            visit(Pair::Repeated { repeat, begin, end: Some(mark) })?;
        }
        Ok(())
    }

    #[cold]
    fn take_outer_begin(&mut self, end: Mark) -> Option<Mark> {
        let depth =
            self.open.iter().rev().take(MAX_SEARCHED).position(|begin| end.identity().closes(begin.identity()))?;
        let place = self.open.len() - 1 - depth;
        self.overtaken = Some((end, self.overtaken.map_or(place, |(_, earlier)| earlier.min(place))));
        Some(self.open.remove(place))
    }

    /// The slices that are still open inside one that has ended, end with it once time moves on.
    #[cold]
    fn end_overtaken(&mut self, next: Mark, visit: &mut impl FnMut(Pair) -> Result<()>) -> Result<()> {
        let Some((end, place)) = self.overtaken.take_if(|(end, _)| end.pairing_time() < next.pairing_time()) else {
            return Ok(());
        };
        self.open.drain(place.min(self.open.len())..).try_for_each(|begin| visit(Pair::Overtaken { begin, end }))
    }

    /// Shows what is still open, and is ready for the next key.
    pub fn finish(&mut self, visit: &mut impl FnMut(Pair) -> Result<()>) -> Result<()> {
        self.overtaken = None;
        for begin in self.open.drain(..) {
            visit(Pair::Unended(begin))?;
            self.repeats.drain(..).try_for_each(|repeat| visit(Pair::Repeated { repeat, begin, end: None }))?;
        }
        Ok(())
    }
}
