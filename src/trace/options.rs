//! What `trace-strip` is asked to do, and what one of its passes did.

use std::str::FromStr;

use super::budget::Priority;
use super::{Filter, Stats};

pub struct Strip {
    pub filter: Filter,
    pub keep_dumps: KeepDumps,
    pub drop_args: bool,
    pub max_size: Option<u64>,
    pub salvage: bool,
    /// Count events by phase, category and name.
    pub breakdown: bool,
}

impl Strip {
    pub(super) fn needs_times(&self) -> bool {
        self.filter.needs_times() || self.max_size.is_some()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum KeepDumps {
    Last(usize),
    /// Where they are.
    All,
}

impl FromStr for KeepDumps {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<KeepDumps, Self::Err> {
        match text {
            "all" => Ok(KeepDumps::All),
            _ => text.parse().map(KeepDumps::Last).map_err(|_| "expected a number, or all"),
        }
    }
}

pub struct Outcome {
    pub stats: Stats,
    pub lost_args: bool,
    /// Events of this priority or a lower one did not fit, and they were so many.
    pub cut: Option<Priority>,
    pub over_budget: u64,
}
