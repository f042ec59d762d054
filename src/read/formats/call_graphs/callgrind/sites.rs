//! The lines that costs are on.

use ahash::{HashMap, RandomState};
use indexmap::IndexMap;

use super::names::{NameId, Names, UNKNOWN};
use crate::io::Result;
use crate::io::limits::TABLE_ENTRIES;
use crate::io::text::parse_number;
use crate::profile::FrameId;
use crate::read::common::call_graph::CallGraph;
use crate::read::emit::Emitter;

/// A function's line, with the callee whose cost is meant.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Site {
    pub function: usize,
    pub callee: Option<usize>,
    /// It is not the function's own for code that was inlined from elsewhere.
    pub file: Option<NameId>,
    pub line: i64,
}

#[derive(Default)]
pub struct Sites(IndexMap<Site, u64, RandomState>);

impl Sites {
    pub fn add(&mut self, site: Site, cost: u64) -> Result<()> {
        if cost > 0 {
            TABLE_ENTRIES.check(self.0.len() + 1)?;
            let sum = self.0.entry(site).or_default();
            *sum = sum.saturating_add(cost);
        }
        Ok(())
    }

    /// `definitions` are by function.
    pub fn add_to(
        self,
        graph: &mut CallGraph,
        definitions: &[usize],
        names: &Names,
        emit: &mut Emitter<'_>,
    ) -> Result<()> {
        let mut sites = HashMap::<_, Vec<(FrameId, u64)>>::default();
        for (Site { function, callee, file, line }, cost) in self.0 {
            let file = file.map(|file| names.texts.get(file)).filter(|&file| file != UNKNOWN);
            let frame = emit.at_line(graph.functions[function].frame, file, line)?;
            sites.entry((function, callee.map(|callee| definitions[callee]))).or_default().push((frame, cost));
        }
        graph.sites = sites;
        Ok(())
    }
}

/// A position is a number, a step from the last one, or `*` for the last one again.
pub fn next_position(last: i64, word: &[u8]) -> Option<i64> {
    let number = |digits| i64::try_from(parse_number(digits)?).ok();
    match word {
        b"*" => Some(last),
        [b'+', step @ ..] => last.checked_add(number(step)?),
        [b'-', step @ ..] => last.checked_sub(number(step)?),
        _ => number(word),
    }
}
