//! Opens files and stdin, and undoes compression and text encodings, which are recognised by content.
//!
//! A long compressed input is decompressed on a thread of its own, while the caller parses the earlier bytes.

use std::fs::File;
use std::io::Read;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Instant;
use std::{io, thread};

use super::file::PlainFile;
use super::input::UNENCODED;
use super::progress::{Progress, ProgressMeter};
use super::{Error, Input, Result};

/// A compressed stream can decompress to itself, so the number of layers must be bounded.
const MAX_LAYERS: usize = 4;

/// An xz header may ask for a dictionary of 4 GiB, whereas `xz -9` uses 64 MiB.
const MAX_XZ_KIB: u32 = 1 << 20;

/// A file named on the command line, or stdin for `-`.
#[derive(Clone)]
pub struct Source {
    path: PathBuf,
    /// When the run began, or `None` if no progress bar is wanted.
    progress: Option<Instant>,
}

impl Source {
    pub fn new(path: PathBuf, progress: Option<Instant>) -> Source {
        Source { path, progress }
    }

    pub fn without_progress(self) -> Source {
        Source { progress: None, ..self }
    }

    pub fn is_stdin(&self) -> bool {
        self.path.as_os_str() == "-"
    }

    pub fn is_regular_file(&self) -> bool {
        !self.is_stdin() && self.path.is_file()
    }

    /// If this source is a folder with a file called `name`, returns that file.
    pub fn within_folder(&self, name: &str) -> Option<Source> {
        let path = self.path.join(name);
        (!self.is_stdin() && path.is_file()).then_some(Source { path, progress: self.progress })
    }

    pub fn name(&self) -> String {
        if self.is_stdin() { "stdin".into() } else { self.path.display().to_string() }
    }

    pub fn open(&self) -> Result<Input> {
        let file = self.open_file()?;
        let plain = PlainFile::of(&file);
        let length = length_of(&file);
        let modified = length.and_then(|_| file.metadata().ok()?.modified().ok());
        let mut input = self.input(file, length)?;
        input.modified = modified;
        input.set_plain_file(plain);
        input.path = (!self.is_stdin()).then(|| self.path.clone());
        Ok(input)
    }

    pub(super) fn open_file(&self) -> Result<File> {
        let opened = if self.is_stdin() {
            io::stdin().as_fd().try_clone_to_owned().map(File::from)
        } else {
            File::open(&self.path)
        };
        let file = opened.map_err(|error| Error::io("cannot open", &error))?;
        // A larger pipe buffer means fewer reads. On anything but a pipe the call fails harmlessly.
        #[cfg(target_os = "linux")]
        let _ = nix::fcntl::fcntl(&file, nix::fcntl::FcntlArg::F_SETPIPE_SZ(1 << 20));
        Ok(file)
    }

    pub(super) fn input(&self, reader: impl Read + Send + 'static, length: Option<u64>) -> Result<Input> {
        let meter = ProgressMeter::new(length, self.progress);
        let mut input = Input::decoding(Progress::new(reader, meter.clone()))?;
        input.meter = meter;
        input.allow_read_ahead();
        Ok(input)
    }
}

/// Returns the length of a regular file, or `None` for a pipe or a device.
pub(super) fn length_of(file: &File) -> Option<u64> {
    file.metadata().ok().filter(|metadata| metadata.is_file()).map(|metadata| metadata.len())
}

impl Input {
    /// Wraps a stream so that it yields plain bytes, even if it is compressed or starts with a byte-order mark.
    pub fn decoding(reader: impl Read + Send + 'static) -> Result<Input> {
        let mut input = Input::new(reader, UNENCODED);
        for _ in 0..=MAX_LAYERS {
            let is_bzip2 = starts_bzip2(&mut input)?;
            input = match input.peek(4)? {
                _ if is_bzip2 => Input::new(bzip2::bufread::MultiBzDecoder::new(input), "bzip2"),
                [0xfd, b'7', b'z', b'X', ..] => {
                    Input::new(lzma_rust2::XzReader::new_mem_limit(input, true, MAX_XZ_KIB), "xz")
                }
                [0x1f, 0x8b, ..] => Input::new(flate2::bufread::MultiGzDecoder::new(input), "gzip"),
                [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => unzstd(input)?,
                [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
                    return Ok(Input::new(encoding_rs_io::DecodeReaderBytes::new(input), "UTF-16"));
                }
                [0xef, 0xbb, 0xbf, ..] => {
                    input.advance(3);
                    return Ok(input);
                }
                _ => return Ok(input),
            };
        }
        Err(Error::failed(format!("the input is compressed more than {MAX_LAYERS} times over")))
    }
}

/// The first four bytes of bzip2 could start a line of text, so the magic number of a block or of the stream's end must
/// follow them.
fn starts_bzip2(input: &mut Input) -> Result<bool> {
    if !matches!(input.peek(4)?, [b'B', b'Z', b'h', b'1'..=b'9', ..]) {
        return Ok(false);
    }
    Ok(matches!(input.peek(10)?.get(4..10), Some(b"1AY&SY" | b"\x17rE8P\x90")))
}

fn unzstd(input: Input) -> Result<Input> {
    let failed = |error| Error::io("cannot unpack zstd", &error);
    let mut decoder = zstd::Decoder::with_buffer(input).map_err(failed)?;
    // Allow the largest window that `zstd --long` can use.
    decoder.window_log_max(if usize::BITS < 64 { 30 } else { 31 }).map_err(failed)?;
    Ok(Input::new(decoder, "zstd"))
}

const CHUNK_SIZE: usize = 128 << 10;
const CHUNKS: usize = 4;

type Reader = Box<dyn Read + Send>;

/// Receives the chunks that another thread has read and decompressed.
pub(super) struct ReadAhead {
    /// The chunks that the thread has read into, each with the result of its read.
    filled: Receiver<(Vec<u8>, io::Result<usize>)>,
    spare: Sender<Vec<u8>>,
    chunk: Vec<u8>,
    start: usize,
    end: usize,
}

impl ReadAhead {
    /// Moves `reader` to a new thread, or returns it unchanged if none can be started. The thread is never joined,
    /// since a pipe may never end.
    pub fn start(reader: Reader) -> Reader {
        let (hand_over, handed_over) = channel::<Reader>();
        let (hand_in, filled) = channel();
        let (spare, spares) = channel::<Vec<u8>>();
        let started = thread::Builder::new().spawn(move || {
            let Ok(mut reader) = handed_over.recv() else { return };
            for mut chunk in spares {
                let read = reader.read(&mut chunk);
                let is_last = match &read {
                    Ok(count) => *count == 0,
                    Err(error) => error.kind() != io::ErrorKind::Interrupted,
                };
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
