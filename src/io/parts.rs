//! Making the parts of an output on several threads, and writing them in their order.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;

use super::{Output, Result};

/// How many buffers of output a thread may run ahead.
const BUFFERS_AHEAD: usize = 8;
/// Fewer parts are done before threads would pay.
const MIN_PARTS: usize = 8;

enum Piece<T> {
    Bytes(Vec<u8>),
    /// A part has ended.
    Outcome(Result<T>),
}

/// A list of things to write, such as lines, in parts of `size`.
pub struct Parts {
    pub items: usize,
    pub size: usize,
    pub threads: usize,
}

impl Parts {
    /// Each thread gets a writer from `new_writer`, which writes the items in a range. Gives each part's outcome.
    pub fn write<T: Send + 'static, W: FnMut(Range<usize>, &mut Output) -> Result<T>>(
        &self,
        new_writer: impl Fn() -> W + Sync,
        output: &mut Output,
    ) -> Result<Vec<T>> {
        let count = self.items.div_ceil(self.size);
        // A terminal gets its text escaped, which another thread's output would not know.
        let threads = if count < MIN_PARTS || output.is_terminal() { 1 } else { self.threads.min(count) };
        let range = |part: usize| part * self.size..self.items.min((part + 1) * self.size);
        let new_writer = &new_writer;
        thread::scope(|scope| {
            let start_helper = |first: usize| {
                let (sender, receiver) = sync_channel(BUFFERS_AHEAD);
                let help = move || write_ahead((first..count).step_by(threads).map(range), new_writer(), sender);
                // If the system has no thread to give, this one does its share.
                thread::Builder::new().spawn_scoped(scope, help).ok().map(|_| receiver)
            };
            let helpers = Vec::from_iter([None].into_iter().chain((1..threads).map(start_helper)));
            let mut write = new_writer();
            let write_part = |part: usize| match &helpers[part % threads] {
                Some(helper) => pass_on(helper, output),
                None => write(range(part), output),
            };
            (0..count).map(write_part).collect()
        })
    }
}

fn write_ahead<T: 'static>(
    ranges: impl Iterator<Item = Range<usize>>,
    mut write: impl FnMut(Range<usize>, &mut Output) -> Result<T>,
    sender: SyncSender<Piece<T>>,
) {
    let mut output = Output::to_writer("another thread", Sending(sender.clone()));
    for range in ranges {
        let outcome = write(range, &mut output);
        if output.flush().is_err() || sender.send(Piece::Outcome(outcome)).is_err() {
            return;
        }
    }
}

fn pass_on<T>(helper: &Receiver<Piece<T>>, output: &mut Output) -> Result<T> {
    loop {
        match helper.recv().expect("a helper ends each of its parts") {
            Piece::Bytes(bytes) => output.write_through(&bytes)?,
            Piece::Outcome(outcome) => return outcome,
        }
    }
}

struct Sending<T>(SyncSender<Piece<T>>);

impl<T> Write for Sending<T> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.send(Piece::Bytes(bytes.to_vec())).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
