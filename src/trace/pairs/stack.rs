//! The open begins of one key, as its marks come in time order.

use super::mark::Mark;
use crate::io::Result;
use crate::io::limits::OPEN_SLICES;
use crate::trace::event::Identity;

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
    /// An unnestable begin that came while `begin` was open, and so begins nothing.
    Repeated {
        repeat: Mark,
        begin: Mark,
        end: Mark,
    },
}

#[derive(Default)]
pub struct OpenStack {
    open: Vec<Mark>,
    repeats: Vec<Mark>,
    rare_pairs: Vec<Pair>,
    /// An end that has closed an outer slice by name, and where those start in `open` that were inside it.
    overtaken: Option<(Mark, usize)>,
}

impl OpenStack {
    /// Gives the pair that an end makes. Any others that follow from the mark wait for `next_leftover`.
    #[inline(always)]
    pub fn add(&mut self, mark: Mark) -> Result<Option<Pair>> {
        if self.overtaken.is_some() {
            self.end_overtaken(mark)?;
        }
        if mark.is_begin() {
            let list = if mark.is_unnestable() && !self.open.is_empty() { &mut self.repeats } else { &mut self.open };
            return OPEN_SLICES.push(list, mark).map(|()| None);
        }
        let identity = mark.identity();
        let is_latest = |begin: &mut Mark| identity == Identity::default() || identity.closes(begin.identity());
        let Some(begin) = self.open.pop_if(is_latest).or_else(|| self.take_outer_begin(mark)) else {
            return Ok(Some(Pair::Unbegun(mark)));
        };
        if !self.repeats.is_empty() {
            self.end_repeats(begin, mark)?;
        }
        Ok(Some(Pair::Whole { begin, end: mark }))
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
    fn end_overtaken(&mut self, next: Mark) -> Result<()> {
        let Some((end, place)) = self.overtaken.take_if(|(end, _)| end.pairing_time() < next.pairing_time()) else {
            return Ok(());
        };
        let mut inner = self.open.drain(place.min(self.open.len())..);
        inner.try_for_each(|begin| OPEN_SLICES.push(&mut self.rare_pairs, Pair::Overtaken { begin, end }))
    }

    #[cold]
    fn end_repeats(&mut self, begin: Mark, end: Mark) -> Result<()> {
        self.repeats
            .drain(..)
            .try_for_each(|repeat| OPEN_SLICES.push(&mut self.rare_pairs, Pair::Repeated { repeat, begin, end }))
    }

    /// After a key's last mark: the pairs that `add` has not given, and then the begins that are still open.
    #[inline(always)]
    pub fn next_leftover(&mut self) -> Option<Pair> {
        self.overtaken = None;
        self.repeats.clear();
        self.rare_pairs.pop().or_else(|| self.open.pop().map(Pair::Unended))
    }
}
