//! What becomes of each begin with its end. That is found track by track, and asked for in file order.
//!
//! So the verdicts wait in a spool, in one list for each page of events. A page is put in order when it is reached.

use crate::io::{PackedList, Result, Spool};
use crate::profile::Nanos;

const PAGE_EVENTS: u64 = 1 << 16;

#[derive(Clone, Copy)]
pub struct Verdict {
    /// By the filters. A size limit may still drop the slice.
    pub stays: bool,
    /// The position of the begin among all events, from 1.
    pub begin: u64,
    pub length: Nanos,
}

#[derive(Default)]
pub struct Verdicts {
    pages: Vec<PackedList<3>>,
    spool: Spool,
}

impl Verdicts {
    #[inline]
    pub fn set(&mut self, position: u64, verdict: Verdict) -> Result<()> {
        let page = (position / PAGE_EVENTS) as usize;
        if page >= self.pages.len() {
            self.pages.resize_with(page + 1, PackedList::default);
        }
        let length = verdict.length.get().clamp(0, u64::MAX.into()) as u64;
        self.pages[page].push([position, verdict.begin << 1 | u64::from(verdict.stays), length], &mut self.spool)
    }

    /// To be called after the last `set`.
    pub fn flush(&mut self) -> Result<()> {
        self.pages.iter_mut().try_for_each(|page| page.flush(&mut self.spool))
    }

    pub fn reader(&self) -> VerdictReader<'_> {
        VerdictReader { verdicts: self, page: None, table: Vec::new() }
    }
}

pub struct VerdictReader<'a> {
    verdicts: &'a Verdicts,
    page: Option<u64>,
    /// For each event of the page: a record without its position, or zeros.
    table: Vec<[u64; 2]>,
}

impl VerdictReader<'_> {
    /// `None` for an event that is in no pair. It is fast for positions that come in order.
    #[inline]
    pub fn get(&mut self, position: u64) -> Result<Option<Verdict>> {
        if self.page != Some(position / PAGE_EVENTS) {
            self.turn_to(position / PAGE_EVENTS)?;
        }
        let [begin, length] = self.table[(position % PAGE_EVENTS) as usize];
        Ok((begin != 0).then(|| Verdict {
            stays: begin & 1 == 1,
            begin: begin >> 1,
            length: Nanos::new(length.into()),
        }))
    }

    #[inline(never)]
    fn turn_to(&mut self, page: u64) -> Result<()> {
        self.page = Some(page);
        self.table.clear();
        self.table.resize(PAGE_EVENTS as usize, [0; 2]);
        let Some(list) = self.verdicts.pages.get(page as usize) else { return Ok(()) };
        let mut records = list.records(&self.verdicts.spool);
        while let Some([position, rest @ ..]) = records.next()? {
            self.table[(position % PAGE_EVENTS) as usize] = rest;
        }
        Ok(())
    }
}
