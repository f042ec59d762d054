//! What perf knows of a sample, however it was saved.

use super::event;
use crate::io::Result;
use crate::profile::{DeclaredMetric, LabelSetId, RootStyle, Unit, keys};
use crate::read::emit::Emitter;
use crate::transform::{InputFact, MetricOffer};

const FACTS: [InputFact; 7] = [
    InputFact::SamplesRunningCpus,
    InputFact::HowToTime("add `time` to perf script's -F"),
    InputFact::HowToLabel(keys::PID, "`perf script -F +pid`"),
    InputFact::HowToLabel(keys::TID, "`perf script -F +tid`"),
    InputFact::HowToLabel(keys::CPU, "`perf record --sample-cpu`"),
    InputFact::HowToLabel(keys::PROCESS, "`perf script -F +comm`"),
    InputFact::HowToLabel(keys::THREAD, "`perf script -F +comm`"),
];

pub fn declare(emit: &mut Emitter<'_>) {
    for fact in FACTS {
        emit.declare(fact);
    }
}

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
        let root = (!self.name.is_empty()).then_some((RootStyle::Process, self.name));
        let zeros = self.cpu.iter().take(self.cpu.len().saturating_sub(1)).take_while(|&&digit| digit == b'0').count();
        // perf knows one name for a task.
        let names = [(keys::PROCESS, self.name), (keys::THREAD, self.name)];
        let ids = [(keys::PID, self.pid), (keys::TID, self.tid), (keys::CPU, &self.cpu[zeros..])];
        emit.labels(root, names.into_iter().chain(ids).filter(|(_, value)| !value.is_empty()))
    }
}

/// The metric of an event. Without their periods, its samples weigh 1.
pub fn event_metric(event: &[u8], has_period: bool, emit: &mut Emitter<'_>) -> Result<DeclaredMetric> {
    let unit = if has_period { event::unit(event) } else { Unit::samples() };
    emit.register_metric(MetricOffer::new(event::identity(event), Some(unit)), |wanted| event::is_named(event, wanted))
}
