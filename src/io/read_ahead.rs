//! Unpacking on a thread of its own, while the caller parses what came before.

use std::io::{self, Read};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

const CHUNK_SIZE: usize = 128 << 10;
const CHUNKS: usize = 4;

type Reader = Box<dyn Read + Send>;

pub(super) struct ReadAhead {
    /// Each with the result of the read into it.
    filled: Receiver<(Vec<u8>, io::Result<usize>)>,
    spare: Sender<Vec<u8>>,
    chunk: Vec<u8>,
    start: usize,
    end: usize,
}

impl ReadAhead {
    /// Gives `reader` back if the system has no thread to give. The thread is never waited for, since a pipe may have
    /// no end.
    pub fn start(reader: Reader) -> Reader {
        let (hand_over, handed_over) = channel::<Reader>();
        let (hand_in, filled) = channel();
        let (spare, spares) = channel::<Vec<u8>>();
        let started = thread::Builder::new().spawn(move || {
            let Ok(mut reader) = handed_over.recv() else { return };
            for mut chunk in spares {
                let read = reader.read(&mut chunk);
                let is_last =
                    read.as_ref().map_or_else(|error| error.kind() != io::ErrorKind::Interrupted, |&count| count == 0);
                if hand_in.send((chunk, read)).is_err() || is_last {
                    return;
                }
            }
        });
        if started.is_err() {
            return reader;
        }
        let _ = hand_over.send(reader);
        for _ in 1..CHUNKS {
            let _ = spare.send(vec![0; CHUNK_SIZE]);
        }
        Box::new(ReadAhead { filled, spare, chunk: vec![0; CHUNK_SIZE], start: 0, end: 0 })
    }
}

impl Read for ReadAhead {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.start == self.end {
            let Ok((chunk, read)) = self.filled.recv() else { return Ok(0) };
            let _ = self.spare.send(std::mem::replace(&mut self.chunk, chunk));
            self.end = read?;
            self.start = 0;
        }
        let count = (&self.chunk[self.start..self.end]).read(into)?;
        self.start += count;
        Ok(count)
    }
}
