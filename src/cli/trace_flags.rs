//! The filters that the trace tools share.

use super::flags::{PatternFlags, WindowFlags};
use crate::io::Result;
use crate::profile::Nanos;
use crate::trace::Filter;

#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct TraceFilters {
    /// Drop events with a matching category
    #[arg(long, value_name = "RE")]
    drop_cat: Vec<String>,

    /// Keep only events with a matching category
    #[arg(long, value_name = "RE")]
    keep_cat: Vec<String>,

    /// Drop events with a matching name
    #[arg(long, value_name = "RE")]
    drop_name: Vec<String>,

    /// Keep only events with a matching name
    #[arg(long, value_name = "RE")]
    keep_name: Vec<String>,

    /// Drop events of these phases, as in I,C
    #[arg(long, value_name = "PHASES", value_delimiter = ',', value_parser = parse_phase)]
    drop_phase: Vec<u8>,

    /// Keep only this process (may repeat)
    #[arg(long, value_name = "PID", allow_negative_numbers = true)]
    only_pid: Vec<String>,

    /// Keep only this thread (may repeat)
    #[arg(long, value_name = "TID", allow_negative_numbers = true)]
    only_tid: Vec<String>,

    /// Drop slices shorter than T, which needs a unit (50us)
    #[arg(long, value_name = "T", value_parser = Nanos::parse_duration)]
    min_dur: Option<Nanos>,

    #[command(flatten)]
    window: WindowFlags,

    #[command(flatten)]
    patterns: PatternFlags,
}

impl TraceFilters {
    pub fn filter(&self) -> Result<Filter> {
        Ok(Filter {
            drop_categories: self.patterns.compile_all("--drop-cat", &self.drop_cat)?,
            keep_categories: self.patterns.compile_all("--keep-cat", &self.keep_cat)?,
            drop_names: self.patterns.compile_all("--drop-name", &self.drop_name)?,
            keep_names: self.patterns.compile_all("--keep-name", &self.keep_name)?,
            drop_phases: self.drop_phase.clone(),
            only_pids: self.only_pid.clone(),
            only_tids: self.only_tid.clone(),
            min_duration: self.min_dur,
            window: self.window.window(),
            ..Filter::default()
        })
    }
}

fn parse_phase(text: &str) -> Result<u8, &'static str> {
    <[u8; 1]>::try_from(text.trim().as_bytes()).map(|[letter]| letter).map_err(|_| "a phase is one letter")
}
