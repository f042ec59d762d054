//! Buffered output to stdout or to a file, optionally compressed, and optionally formatted on several threads.
//!
//! A file is replaced only once its new content is complete. Until then the content goes to a file with no name, so a
//! run that fails or is killed leaves nothing behind.

use std::fs::{File, Permissions};
use std::io::{IsTerminal, Seek, Write};
use std::ops::Range;
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::{fmt, fs, io, thread};

use flate2::write::GzEncoder;
use nix::sys::signal::{SigSet, SigmaskHow};
use nix::sys::stat::{Mode, umask};

use super::{Error, Result};

const BUFFER_SIZE: usize = 128 << 10;

/// An output stream. If it is dropped without `finish`, it discards its buffer and leaves an existing file untouched.
pub struct Output {
    name: String,
    buffer: Vec<u8>,
    encoder: Encoder,
    replacement: Option<Replacement>,
    terminal: bool,
    supports_colour: bool,
}

enum Encoder {
    Plain(Box<dyn Write>),
    Gzip(Box<GzEncoder<File>>),
    Zstd(zstd::Encoder<'static, File>),
}

impl Output {
    /// Opens the file at `path`, compressed if its suffix says so. `None` and `-` mean stdout.
    pub fn create(path: Option<&Path>) -> Result<Output> {
        let path = path.filter(|path| path.as_os_str() != "-");
        let name = path.map_or("stdout".into(), |path| path.display().to_string());
        let failed = |error| write_error(&name, &error);
        let (file, replacement) = match path {
            Some(path) => Replacement::open(path).map_err(failed)?,
            None => (io::stdout().as_fd().try_clone_to_owned().map_err(failed)?.into(), None),
        };
        let terminal = file.is_terminal();
        // What goes to a pipe or a file must not depend on the environment.
        let supports_colour = terminal && anstream::AutoStream::choice(&file) != anstream::ColorChoice::Never;
        let encoder = match path.and_then(Path::extension).and_then(|suffix| suffix.to_str()) {
            Some("gz") => Encoder::Gzip(Box::new(GzEncoder::new(file, flate2::Compression::default()))),
            Some("zst") => {
                let mut encoder = zstd::Encoder::new(file, 0).map_err(failed)?;
                encoder.include_checksum(true).map_err(failed)?;
                Encoder::Zstd(encoder)
            }
            _ => Encoder::Plain(Box::new(file)),
        };
        Ok(Output { name, buffer: Vec::with_capacity(BUFFER_SIZE), encoder, replacement, terminal, supports_colour })
    }

    pub fn to_writer(name: &str, writer: impl Write + 'static) -> Output {
        let encoder = Encoder::Plain(Box::new(writer));
        Output {
            name: name.into(),
            buffer: Vec::new(),
            encoder,
            replacement: None,
            terminal: false,
            supports_colour: false,
        }
    }

    pub fn is_terminal(&self) -> bool {
        self.terminal
    }

    /// Whether the output is a terminal that supports colours, and the user has not turned them off.
    pub fn supports_colour(&self) -> bool {
        self.supports_colour
    }

    pub fn is_compressed(&self) -> bool {
        !matches!(self.encoder, Encoder::Plain(_))
    }

    #[inline(always)]
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        if self.buffer.len() + bytes.len() > BUFFER_SIZE {
            return self.flush_and_write(bytes);
        }
        self.buffer.extend_from_slice(bytes);
        Ok(())
    }

    #[cold]
    fn flush_and_write(&mut self, bytes: &[u8]) -> Result<()> {
        if bytes.len() > BUFFER_SIZE {
            return self.write_through(bytes);
        }
        self.flush()?;
        self.buffer.extend_from_slice(bytes);
        Ok(())
    }

    /// Flushes the buffer and writes `bytes` directly, which saves copying a large slice.
    pub(super) fn write_through(&mut self, bytes: &[u8]) -> Result<()> {
        self.flush()?;
        self.encoder.writer().write_all(bytes).map_err(|error| write_error(&self.name, &error))
    }

    /// Lets `write!` and `writeln!` return our error type.
    pub fn write_fmt(&mut self, arguments: fmt::Arguments<'_>) -> Result<()> {
        self.buffer.write_fmt(arguments).map_err(|error| write_error(&self.name, &error))?;
        self.write(&[])
    }

    pub fn flush(&mut self) -> Result<()> {
        self.encoder.writer().write_all(&self.buffer).map_err(|error| write_error(&self.name, &error))?;
        self.buffer.clear();
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.flush()?;
        let finished = match self.encoder {
            Encoder::Plain(_) => Ok(()),
            Encoder::Gzip(encoder) => encoder.finish().map(drop),
            Encoder::Zstd(encoder) => encoder.finish().map(drop),
        };
        let failed = |error| write_error(&self.name, &error);
        finished.map_err(failed)?;
        if let Some(replacement) = self.replacement {
            replacement.commit().map_err(failed)?;
        }
        Ok(())
    }
}

impl Encoder {
    fn writer(&mut self) -> &mut dyn Write {
        match self {
            Encoder::Plain(writer) => writer,
            Encoder::Gzip(encoder) => encoder,
            Encoder::Zstd(encoder) => encoder,
        }
    }
}

fn write_error(name: &str, error: &io::Error) -> Error {
    Error::io("cannot write", error).in_file(name)
}

/// The new content of a file, which has no name until `commit` moves it into place.
pub struct Replacement {
    target: PathBuf,
    content: File,
}

impl Replacement {
    /// Returns the file to write to, and the `Replacement` that moves it into place. A device or a FIFO is written
    /// directly, and needs none.
    pub fn open(path: &Path) -> io::Result<(File, Option<Replacement>)> {
        let special = fs::metadata(path).is_ok_and(|metadata| !metadata.is_file());
        let Some(target) = follow_links(path)?.filter(|_| !special) else {
            return Ok((File::options().append(true).open(path)?, None));
        };
        // A rename would bypass the file's own permissions, so check them first.
        if target.exists() {
            File::options().write(true).open(&target)?;
        }
        let content = tempfile::tempfile_in(folder_of(&target))?;
        Ok((content.try_clone()?, Some(Replacement { target, content })))
    }

    pub fn commit(self) -> io::Result<()> {
        // The content needs a temporary name for the rename. Signals are blocked so that this name is never left
        // behind.
        let blocked_before = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        let result = self.rename_into_place();
        blocked_before.thread_set_mask()?;
        result
    }

    fn rename_into_place(&self) -> io::Result<()> {
        let named = tempfile::Builder::new().make_in(folder_of(&self.target), |path| self.link_or_copy(path))?;
        let permissions = match fs::metadata(&self.target) {
            Ok(old) => {
                // Only root may change a file's owner. For other users the new file becomes their own.
                let _ = fchown(named.as_file(), Some(old.uid()), Some(old.gid()));
                old.permissions()
            }
            Err(_) => new_file_permissions(),
        };
        // Some file systems have no permissions to set.
        let _ = named.as_file().set_permissions(permissions);
        named.persist(&self.target)?;
        Ok(())
    }

    /// Hard-links the content to `path` where the system allows that, and otherwise copies it there.
    fn link_or_copy(&self, path: &Path) -> io::Result<File> {
        #[cfg(target_os = "linux")]
        {
            use nix::fcntl::{AT_FDCWD, AtFlags};
            let open_file = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&self.content));
            if nix::unistd::linkat(AT_FDCWD, open_file.as_str(), AT_FDCWD, path, AtFlags::AT_SYMLINK_FOLLOW).is_ok() {
                return self.content.try_clone();
            }
        }
        let mut copy = File::create_new(path)?;
        let mut content = &self.content;
        if let Err(error) = content.rewind().and_then(|()| io::copy(&mut content, &mut copy)) {
            let _ = fs::remove_file(path);
            return Err(error);
        }
        Ok(copy)
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Returns where a chain of symbolic links ends, even if nothing exists there yet. Returns `None` for the name of an
/// open descriptor, such as `/dev/stdout`.
fn follow_links(path: &Path) -> io::Result<Option<PathBuf>> {
    let mut path = path.to_owned();
    for _ in 0..40 {
        if path.starts_with("/proc") || path.starts_with("/dev/fd") {
            return Ok(None);
        }
        match fs::read_link(&path) {
            Ok(next) => path = folder_of(&path).join(next),
            Err(_) => return Ok(Some(path)),
        }
    }
    Err(nix::errno::Errno::ELOOP.into())
}

fn new_file_permissions() -> Permissions {
    // The mask can only be read by setting it.
    let mask = umask(Mode::empty());
    umask(mask);
    Permissions::from_mode(0o666 & !(mask.bits() as u32))
}

/// The number of output buffers by which a worker may run ahead of the writer.
const BUFFERS_AHEAD: usize = 8;
/// With fewer parts than this, threads would not pay off.
const MIN_PARTS: usize = 8;

enum Piece<T> {
    Bytes(Vec<u8>),
    /// The result of a part, which follows its last bytes.
    Outcome(Result<T>),
}

/// Formats a list of items, such as lines, on several threads in parts of `size`, and writes the parts in order.
pub struct Parts {
    pub items: usize,
    pub size: usize,
    pub threads: usize,
}

impl Parts {
    /// Writes all items, and returns each part's result. Every thread calls `new_writer` once for a function that
    /// writes a range of items.
    pub fn write<T: Send + 'static, W: FnMut(Range<usize>, &mut Output) -> Result<T>>(
        &self,
        new_writer: impl Fn() -> W + Sync,
        output: &mut Output,
    ) -> Result<Vec<T>> {
        let count = self.items.div_ceil(self.size);
        // Text for a terminal must be escaped, and a worker's own `Output` would not know that.
        let threads = if count < MIN_PARTS || output.is_terminal() { 1 } else { self.threads.min(count) };
        let range = |part: usize| part * self.size..self.items.min((part + 1) * self.size);
        let new_writer = &new_writer;
        thread::scope(|scope| {
            let start_worker = |first: usize| {
                let (sender, receiver) = sync_channel(BUFFERS_AHEAD);
                let work = move || write_ahead((first..count).step_by(threads).map(range), new_writer(), sender);
                // If no thread can be started, the calling thread writes this worker's parts.
                thread::Builder::new().spawn_scoped(scope, work).ok().map(|_| receiver)
            };
            let workers = Vec::from_iter([None].into_iter().chain((1..threads).map(start_worker)));
            let mut write = new_writer();
            let write_part = |part: usize| match &workers[part % threads] {
                Some(worker) => copy_part(worker, output),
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
    let mut output = Output::to_writer("another thread", ChannelWriter(sender.clone()));
    for range in ranges {
        let outcome = write(range, &mut output);
        if output.flush().is_err() || sender.send(Piece::Outcome(outcome)).is_err() {
            return;
        }
    }
}

fn copy_part<T>(worker: &Receiver<Piece<T>>, output: &mut Output) -> Result<T> {
    loop {
        match worker.recv().expect("a helper ends each of its parts") {
            Piece::Bytes(bytes) => output.write_through(&bytes)?,
            Piece::Outcome(outcome) => return outcome,
        }
    }
}

struct ChannelWriter<T>(SyncSender<Piece<T>>);

impl<T> Write for ChannelWriter<T> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.send(Piece::Bytes(bytes.to_vec())).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
