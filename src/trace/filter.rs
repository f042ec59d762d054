//! The user's filters on trace events: by category, name, phase, process, thread, duration and time.

use std::cell::RefCell;
use std::ops::Range;

use super::Phase;
use super::event::{Event, Kind};
use crate::io::Result;
use crate::profile::{FingerprintCache, Nanos, Window, id_type};
use crate::transform::Pattern;

/// An event is kept only if it passes every filter. It passes a list of what to keep if it matches any entry.
#[derive(Default)]
pub struct Filter {
    pub drop_categories: Vec<Pattern>,
    pub keep_categories: Vec<Pattern>,
    pub drop_names: Vec<Pattern>,
    pub keep_names: Vec<Pattern>,
    pub drop_phases: Vec<u8>,
    pub only_pids: Vec<String>,
    pub only_tids: Vec<String>,
    pub min_duration: Option<Nanos>,
    pub window: Option<Window>,
    pub category_cache: PatternCache,
    pub name_cache: PatternCache,
}

id_type!(Outcome);
const KEPT: Outcome = Outcome(1);
const DROPPED: Outcome = Outcome(0);

/// Remembers whether each text passes the patterns, since a trace has few distinct names and categories.
#[derive(Default)]
pub struct PatternCache(RefCell<Option<FingerprintCache<Outcome, { 1 << 9 }>>>);

impl PatternCache {
    #[inline]
    fn passes(&self, text: &[u8], run_patterns: impl FnOnce() -> Result<bool>) -> Result<bool> {
        let mut cache = self.0.borrow_mut();
        let cache = cache.get_or_insert_default();
        let outcome = cache.get_or(cache.fingerprint([text]), || Ok(if run_patterns()? { KEPT } else { DROPPED }))?;
        Ok(outcome == KEPT)
    }
}

impl Filter {
    pub(super) fn needs_times(&self) -> bool {
        self.min_duration.is_some() || self.window.is_some()
    }

    pub(super) fn needs_pid_and_tid(&self) -> bool {
        !self.only_pids.is_empty() || !self.only_tids.is_empty()
    }

    /// Whether the filters could treat a begin and its end differently, so that the two must be paired first.
    pub(super) fn could_split_pairs(&self) -> bool {
        self.needs_times() || !self.has_no_attribute_filters()
    }

    #[inline]
    fn has_no_attribute_filters(&self) -> bool {
        let by_name = [&self.drop_categories, &self.keep_categories, &self.drop_names, &self.keep_names];
        by_name.iter().all(|patterns| patterns.is_empty())
            && self.drop_phases.is_empty()
            && self.only_pids.is_empty()
            && self.only_tids.is_empty()
    }

    /// Applies the default rule and every filter that does not depend on time. `thread` overrides the event's tid, for
    /// an event that one thread writes on behalf of another.
    #[inline(always)]
    pub(super) fn keeps(&self, event: &impl Event, thread: Option<&[u8]>) -> Result<bool> {
        Ok(!event.is_memory_diagnostic() && self.user_filters_keep(event, thread)?)
    }

    /// Like `keeps`, but without the default rule that drops memory diagnostics.
    #[inline(always)]
    pub(super) fn user_filters_keep(&self, event: &impl Event, thread: Option<&[u8]>) -> Result<bool> {
        Ok(self.has_no_attribute_filters() || event.kind() != Kind::Event || self.matches_attributes(event, thread)?)
    }

    fn matches_attributes(&self, event: &impl Event, thread: Option<&[u8]>) -> Result<bool> {
        let is_among = |ids: &[String], id: &[u8]| ids.iter().any(|wanted| wanted.as_bytes() == id);
        if !self.only_pids.is_empty() && !is_among(&self.only_pids, &event.pid()) {
            return Ok(false);
        }
        let in_thread = || self.only_tids.is_empty() || is_among(&self.only_tids, thread.unwrap_or(&event.tid()));
        if event.phase() == Phase::Metadata {
            return Ok(in_thread() || !event.name().starts_with(b"thread_"));
        }
        if !in_thread() || !self.drop_phases.is_empty() && self.drop_phases.contains(&event.phase().letter()) {
            return Ok(false);
        }
        let filters_categories = !self.drop_categories.is_empty() || !self.keep_categories.is_empty();
        if filters_categories && !self.keeps_categories(&event.category())? {
            return Ok(false);
        }
        if self.drop_names.is_empty() && self.keep_names.is_empty() {
            return Ok(true);
        }
        let name = event.name();
        self.name_cache.passes(&name, || passes(&self.drop_names, &self.keep_names, std::iter::once(&*name)))
    }

    #[inline]
    fn keeps_categories(&self, categories: &[u8]) -> Result<bool> {
        let each = || categories.split(|&byte| byte == b',');
        self.category_cache.passes(categories, || passes(&self.drop_categories, &self.keep_categories, each()))
    }

    /// Applies the filters on duration and time. `span` is counted from the start of the trace.
    pub(super) fn keeps_span(&self, phase: Phase, span: &Range<Nanos>) -> bool {
        let is_slice = phase.is_slice();
        let long_enough = self.min_duration.is_none_or(|least| !is_slice || span.end - span.start >= least);
        let in_window = self.window.is_none_or(|window| span.end >= window.since && span.start < window.until);
        matches!(phase, Phase::Metadata | Phase::Sample) || long_enough && in_window
    }
}

/// Whether none of `texts` matches a pattern in `drop`, and one matches a pattern in `keep` unless that is empty.
fn passes<'a>(drop: &[Pattern], keep: &[Pattern], texts: impl Iterator<Item = &'a [u8]> + Clone) -> Result<bool> {
    if any_match(drop, texts.clone())? {
        return Ok(false);
    }
    Ok(keep.is_empty() || any_match(keep, texts)?)
}

fn any_match<'a>(patterns: &[Pattern], texts: impl IntoIterator<Item = &'a [u8]>) -> Result<bool> {
    for text in texts {
        for pattern in patterns {
            if pattern.is_match(text)? {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn duration_and_window_apply_to_the_phases_that_have_them() {
        let window = Window::new(Some(Nanos::new(100)), Some(Nanos::new(200)));
        let filter = Filter { min_duration: Some(Nanos::new(10)), window, ..Filter::default() };
        let cases = [
            (Phase::Complete, 120, 130, true),
            (Phase::Complete, 120, 129, false),
            (Phase::AsyncBegin, 120, 129, false),
            (Phase::Complete, 0, 100, true),
            (Phase::Complete, 0, 99, false),
            (Phase::Complete, 199, 300, true),
            (Phase::Complete, 200, 300, false),
            (Phase::Instant, 150, 150, true),
            (Phase::Instant, 50, 50, false),
            (Phase::Metadata, 0, 0, true),
            (Phase::Sample, 0, 0, true),
        ];
        for (phase, start, end, is_kept) in cases {
            assert_eq!(
                filter.keeps_span(phase, &(Nanos::new(start)..Nanos::new(end))),
                is_kept,
                "{phase:?} {start} {end}"
            );
        }
    }
}
