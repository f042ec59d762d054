//! A progress bar for runs that take more than a second.

use std::io::{self, Read};
use std::sync::{Arc, Mutex, Once, Weak};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const QUIET_START: Duration = Duration::from_secs(1);
/// The interval at which the bar is redrawn while the run waits for an activity.
const TICK: Duration = Duration::from_millis(200);

/// The progress of one input. The default meter shows nothing.
#[derive(Clone, Default)]
pub struct ProgressMeter(Option<Arc<Shared>>);

struct Shared {
    length: Option<u64>,
    started: Instant,
    state: Mutex<State>,
    ticker: Once,
}

#[derive(Default)]
struct State {
    bar: Option<ProgressBar>,
    position: u64,
    activities: Vec<String>,
}

impl ProgressMeter {
    /// `started` is when the whole run began, so that a run over many short files gets a bar too. `None` disables the
    /// bar.
    pub fn new(length: Option<u64>, started: Option<Instant>) -> ProgressMeter {
        ProgressMeter(
            started.map(|started| Arc::new(Shared { length, started, state: Mutex::default(), ticker: Once::new() })),
        )
    }

    pub(super) fn show(&self, position: u64) {
        self.change(|shared, state| {
            state.position = position;
            shared.draw(state);
        });
    }

    pub(super) fn advance(&self, count: usize) {
        self.change(|shared, state| {
            state.position += count as u64;
            shared.draw(state);
        });
    }

    /// Names what the run is doing, until the result is dropped. The bar shows the name if the activity takes long.
    pub fn begin(&self, activity: &str) -> Option<Activity<'_>> {
        let shared = self.0.as_ref()?;
        shared.ticker.call_once(|| {
            let shared = Arc::downgrade(shared);
            // If no thread can be started, the bar is redrawn only as the input advances.
            let _ = std::thread::Builder::new().spawn(move || tick(&shared));
        });
        self.change(|_, state| state.activities.push(activity.to_owned()));
        Some(Activity { meter: self, text: activity.to_owned() })
    }

    fn change(&self, change: impl FnOnce(&Shared, &mut State)) {
        if let Some(shared) = &self.0
            && let Ok(mut state) = shared.state.lock()
        {
            change(shared, &mut state);
        }
    }
}

impl Shared {
    fn draw(&self, state: &mut State) {
        if self.started.elapsed() > QUIET_START {
            let bar = state.bar.get_or_insert_with(|| new_bar(self.length));
            bar.set_position(state.position);
            bar.set_message(state.activities.first().map_or(String::new(), |activity| format!(", {activity}")));
        }
    }
}

fn tick(shared: &Weak<Shared>) {
    loop {
        std::thread::sleep(TICK);
        let Some(shared) = shared.upgrade() else { return };
        ProgressMeter(Some(shared)).change(|shared, state| {
            if !state.activities.is_empty() {
                shared.draw(state);
            }
        });
    }
}

pub struct Activity<'a> {
    meter: &'a ProgressMeter,
    text: String,
}

impl Drop for Activity<'_> {
    fn drop(&mut self) {
        self.meter.change(|_, state| state.activities.retain(|activity| *activity != self.text));
    }
}

/// A reader that reports its progress to a `ProgressMeter`.
pub struct Progress<R> {
    reader: R,
    meter: ProgressMeter,
}

impl<R> Progress<R> {
    pub fn new(reader: R, meter: ProgressMeter) -> Progress<R> {
        Progress { reader, meter }
    }
}

impl<R: Read> Read for Progress<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        if count == 0 {
            self.meter.change(|_, state| state.bar = None);
        } else {
            self.meter.advance(count);
        }
        Ok(count)
    }
}

fn new_bar(length: Option<u64>) -> ProgressBar {
    let (bar, template) = match length {
        Some(length) => (ProgressBar::new(length), "{wide_bar} {decimal_bytes} of {decimal_total_bytes}{msg}"),
        None => (ProgressBar::no_length(), "{spinner} {decimal_bytes} read{msg}"),
    };
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    bar.with_style(style).with_finish(ProgressFinish::AndClear)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_wait_brings_up_the_bar_with_its_cause() {
        let meter = ProgressMeter::new(Some(10), Instant::now().checked_sub(QUIET_START));
        let _waiting = meter.begin("reading libjvm.so");
        let message = || Some(meter.0.as_ref()?.state.lock().ok()?.bar.as_ref()?.message());
        let shown = (0..100).find_map(|_| {
            std::thread::sleep(TICK);
            message()
        });
        assert_eq!(shown.as_deref(), Some(", reading libjvm.so"));
    }
}
