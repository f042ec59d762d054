//! A progress bar for reads that take more than a second.

use std::io::{self, Read};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const QUIET_START: Duration = Duration::from_secs(1);

pub struct Meter {
    length: Option<u64>,
    started: Instant,
    bar: Option<ProgressBar>,
}

impl Meter {
    /// `started` is when the run began, so that many short files get a bar too.
    pub fn new(length: Option<u64>, started: Instant) -> Meter {
        Meter { length, started, bar: None }
    }

    pub fn show(&mut self, position: u64) {
        if self.started.elapsed() > QUIET_START {
            self.bar.get_or_insert_with(|| new_bar(self.length)).set_position(position);
        }
    }
}

/// A reader that shows how far it has come.
pub struct Progress<R> {
    reader: R,
    position: u64,
    meter: Meter,
}

impl<R> Progress<R> {
    pub fn new(reader: R, length: Option<u64>, started: Instant) -> Progress<R> {
        Progress { reader, position: 0, meter: Meter::new(length, started) }
    }
}

impl<R: Read> Read for Progress<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.position += count as u64;
        if count == 0 {
            self.meter.bar = None;
        } else {
            self.meter.show(self.position);
        }
        Ok(count)
    }
}

fn new_bar(length: Option<u64>) -> ProgressBar {
    let (bar, template) = match length {
        Some(length) => (ProgressBar::new(length), "{wide_bar} {decimal_bytes} of {decimal_total_bytes}"),
        None => (ProgressBar::no_length(), "{spinner} {decimal_bytes} read"),
    };
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    bar.with_style(style).with_finish(ProgressFinish::AndClear)
}
