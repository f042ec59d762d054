//! What perf knows of a sample, however it was saved.

use super::event;
use crate::io::Result;
use crate::profile::{LabelSetId, MetricId, RootStyle, Unit, keys};
use crate::read::emit::Emitter;
use crate::transform::{FormatProperties, IdleRule, MetricOffer};

pub const PROPERTIES: FormatProperties = FormatProperties {
    idle: IdleRule::IdleLoopOnly,
    interleaves_threads: true,
    guesses_counts: false,
    how_to_time: Some("add `time` to perf script's -F"),
    how_to_label: &[
        (keys::PID, "`perf script -F +pid`"),
        (keys::TID, "`perf script -F +tid`"),
        (keys::CPU, "`perf record --sample-cpu`"),
        (keys::PROCESS, "`perf script -F +comm`"),
        (keys::THREAD, "`perf script -F +comm`"),
    ],
};

/// Whose a sample is. Empty fields are not known, or not needed.
#[derive(Clone, Copy)]
pub struct Task<'a> {
    pub name: &'a [u8],
    pub pid: &'a [u8],
    pub tid: &'a [u8],
    pub cpu: &'a [u8],
}

impl Task<'_> {
    pub fn labels(self, emit: &mut Emitter<'_>) -> Result<LabelSetId> {
        if !self.name.is_empty() {
            emit.root(RootStyle::Process, self.name)?;
        }
        let zeros = self.cpu.iter().take(self.cpu.len().saturating_sub(1)).take_while(|&&digit| digit == b'0').count();
        // perf knows one name for a task.
        let names = [(keys::PROCESS, self.name), (keys::THREAD, self.name)];
        let ids = [(keys::PID, self.pid), (keys::TID, self.tid), (keys::CPU, &self.cpu[zeros..])];
        for (key, value) in names.into_iter().chain(ids).filter(|(_, value)| !value.is_empty()) {
            emit.label(key, value)?;
        }
        emit.take_labels()
    }
}

/// The metric of an event. Without their periods, its samples weigh 1.
pub fn event_metric(event: &[u8], has_period: bool, emit: &mut Emitter<'_>) -> Result<MetricId> {
    let unit = if has_period { event::unit(event) } else { Unit::samples() };
    emit.meet_metric(MetricOffer::new(event::identity(event), Some(unit)), |wanted| event::is_named(event, wanted))
}
