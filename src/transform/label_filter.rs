//! Implements `--where`, and checks that the label keys which the user names exist.

use indexmap::IndexSet;

use super::{Pattern, PatternOptions};
use crate::io::text::listed;
use crate::io::{Error, Result};

/// A filter that is written `KEY=RE` or `KEY!=RE`.
pub struct LabelFilter {
    pub key: String,
    pattern: Pattern,
    keeps_matches: bool,
}

impl LabelFilter {
    pub fn parse(flag: &str, text: &str, options: PatternOptions) -> Result<LabelFilter> {
        let (left, source) = text.split_once('=').unwrap_or_default();
        let key = left.strip_suffix('!').unwrap_or(left);
        if key.is_empty() {
            return Err(Error::usage(format!("{flag} takes KEY=RE or KEY!=RE, such as thread=main, and not `{text}`")));
        }
        let pattern = Pattern::whole(flag, source, options)?;
        Ok(LabelFilter { key: key.to_owned(), pattern, keeps_matches: key == left })
    }

    /// Whether a sample with these keys and values passes all of `filters`.
    pub fn all_keep<'a>(
        filters: &[LabelFilter],
        labels: impl Iterator<Item = (&'a [u8], &'a [u8])> + Clone,
    ) -> Result<bool> {
        for filter in filters {
            if filter.matches(labels.clone())? != filter.keeps_matches {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// A key may have several values, of which one must match. A missing label is the empty text.
    fn matches<'a>(&self, labels: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Result<bool> {
        let mut is_missing = true;
        for (_, value) in labels.filter(|(key, _)| *key == self.key.as_bytes()) {
            if self.pattern.is_match(value)? {
                return Ok(true);
            }
            is_missing = false;
        }
        Ok(is_missing && self.pattern.is_match(b"")?)
    }
}

/// The label keys that the inputs have had, and advice on how to record those that they lack.
#[derive(Default)]
pub struct KeysSeen {
    keys: IndexSet<Vec<u8>>,
    pub(super) hints: ahash::HashMap<&'static [u8], &'static str>,
}

impl KeysSeen {
    pub fn add(&mut self, key: &[u8]) {
        if !self.keys.contains(key) {
            self.keys.insert(key.to_vec());
        }
    }

    /// Refuses a key that nothing has. `holder` is the word for what carries labels here, such as `sample`.
    pub fn check(&self, key: &str, holder: &str) -> Result<()> {
        if self.keys.contains(key.as_bytes()) {
            return Ok(());
        }
        let known = match listed(&self.keys) {
            none if none.is_empty() => "this input has no labels".into(),
            keys => format!("the labels here are {keys}"),
        };
        let error = Error::failed(format!("no {holder} has the label `{key}`; {known}"));
        match self.hints.get(key.as_bytes()) {
            Some(hint) => Err(error.advise(&format!("to record it, use {hint}"))),
            None => Err(error),
        }
    }
}
