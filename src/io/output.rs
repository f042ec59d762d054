//! Where results go: stdout, or a file that is replaced only on success.

use std::fmt;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::path::Path;

use flate2::write::GzEncoder;

use super::replace::Replacement;
use super::{Error, Result};

const BUFFER_SIZE: usize = 128 << 10;

/// Dropped without `finish`, it discards what it holds and leaves an old file as it was.
pub struct Output {
    name: String,
    buffer: Vec<u8>,
    encoder: Encoder,
    replacement: Option<Replacement>,
    terminal: bool,
    takes_colour: bool,
}

enum Encoder {
    Plain(Box<dyn Write>),
    Gzip(Box<GzEncoder<File>>),
    Zstd(zstd::Encoder<'static, File>),
}

impl Output {
    /// The file at `path`, compressed if its name says so; stdout for `None` and `-`.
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
        let takes_colour = terminal && anstream::AutoStream::choice(&file) != anstream::ColorChoice::Never;
        let encoder = match path.and_then(Path::extension).and_then(|suffix| suffix.to_str()) {
            Some("gz") => Encoder::Gzip(Box::new(GzEncoder::new(file, flate2::Compression::default()))),
            Some("zst") => {
                let mut encoder = zstd::Encoder::new(file, 0).map_err(failed)?;
                encoder.include_checksum(true).map_err(failed)?;
                Encoder::Zstd(encoder)
            }
            _ => Encoder::Plain(Box::new(file)),
        };
        Ok(Output { name, buffer: Vec::new(), encoder, replacement, terminal, takes_colour })
    }

    pub fn to_writer(name: &str, writer: impl Write + 'static) -> Output {
        let encoder = Encoder::Plain(Box::new(writer));
        Output {
            name: name.into(),
            buffer: Vec::new(),
            encoder,
            replacement: None,
            terminal: false,
            takes_colour: false,
        }
    }

    pub fn is_terminal(&self) -> bool {
        self.terminal
    }

    /// Whether it is a terminal that has colours, and the user has not turned them off.
    pub fn takes_colour(&self) -> bool {
        self.takes_colour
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

    /// Writes bytes that are too many to be worth a copy.
    pub(super) fn write_through(&mut self, bytes: &[u8]) -> Result<()> {
        self.flush()?;
        self.encoder.writer().write_all(bytes).map_err(|error| write_error(&self.name, &error))
    }

    /// Lets `write!` and `writeln!` give our errors.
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
        finished
            .and_then(|()| self.replacement.map_or(Ok(()), Replacement::commit))
            .map_err(|error| write_error(&self.name, &error))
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
