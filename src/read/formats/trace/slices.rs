//! Slices as samples: each stretch of time belongs to the slices that are open during it.

use super::threads::Threads;
use crate::io::text::counted;
use crate::io::{Position, Result};
use crate::profile::{MetricId, Nanos, RootStyle, Sample, Tally};
use crate::read::emit::Emitter;
use crate::trace::{Edge, Flaws};

pub fn report(threads: &mut Threads, origin: Nanos, metric: MetricId, emit: &mut Emitter<'_>) -> Result<()> {
    emit.has_records = true;
    let mut flaws = Flaws::default();
    let mut total = Nanos::ZERO;
    let mut in_unended = Nanos::ZERO;
    for thread in threads.ids() {
        let timeline = std::mem::take(threads.timeline(thread));
        if timeline.is_empty() {
            continue;
        }
        emit.root(RootStyle::Thread, &threads.name(thread))?;
        threads.add_labels(thread, emit)?;
        let labels = emit.take_labels()?;
        emit.stack.truncate(0);
        // For each open slice, whether it has an end of its own.
        let mut last = Nanos::SINCE_EVER;
        let mut ends = Vec::new();
        timeline.sweep(&mut flaws, |time, edge| {
            if let Some(&has_end) = ends.last()
                && time > last
            {
                let duration = time - last;
                total = total + duration;
                in_unended = in_unended + if has_end { Nanos::ZERO } else { duration };
                let sample = Sample::new(metric, Tally::of(duration.micros()));
                emit.sample(Sample { labels, time: Some(last - origin), duration, ..sample })?;
            }
            last = time;
            match edge {
                Edge::Begin { name, has_end } => {
                    emit.stack.push(name);
                    ends.push(has_end);
                }
                Edge::End => {
                    emit.stack.pop();
                    ends.pop();
                }
            }
            Ok(())
        })?;
    }
    if emit.need_of(metric).is_essential() {
        note(&flaws, in_unended.seconds().share_of(total.seconds()), emit)
    } else {
        Ok(())
    }
}

fn note(flaws: &Flaws, unended_share: f64, emit: &mut Emitter<'_>) -> Result<()> {
    if flaws.unended > 0 {
        let begins = counted(flaws.unended, "begin");
        let percent = 100.0 * unended_share;
        let note =
            format!("{begins} with no end last to the end of their threads, and weigh {percent:.1}% of the total");
        emit.log.note_at(Position::Whole, &note);
    }
    if flaws.clipped > 0 {
        let slices = counted(flaws.clipped, "slice");
        let note = format!("cut {} in all off {slices} that outlast the ones in which they start", flaws.clipped_time);
        emit.log.note_at(Position::Whole, &note);
    }
    if flaws.unbegun > 0 {
        let describe = || format!("{} with no begin", counted(flaws.unbegun, "end event"));
        emit.log.problems(Position::Whole, flaws.unbegun, "skipped", describe)?;
    }
    Ok(())
}
