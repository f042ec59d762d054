//! The command line of `trace-strip`, which shrinks and merges traces.

use std::ffi::OsStr;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use ahash::HashMap;
use bstr::ByteSlice;
use clap::{ArgMatches, Parser};

use super::common::Common;
use super::flags::TraceFilters;
use super::tool::{self, Tool};
use crate::io::text::counted;
use crate::io::{Advice, Error, ErrorKind, Log, Output, Result, Source};
use crate::profile::Weight;
use crate::report::trace_stats;
use crate::trace::json::merge;
use crate::trace::{KeepDumps, Stats, StripOptions};

/// Shrink a Chrome or Perfetto trace of any size, as JSON or protobuf
///
/// Always drops memory-infra diagnostics and all but the last memory dumps. What stays passes through byte
/// for byte. Begin and end events leave together, and the names of processes and threads stay.
#[derive(Parser)]
#[command(name = "trace-strip")]
#[command(mut_arg("files", |files| files.help("The trace to read; none, or -, is stdin. Several need --save or --merge")))]
struct TraceStrip {
    /// Write NAME-filtered.json, or NAME-filtered.pftrace, beside each FILE
    #[arg(long, conflicts_with = "output", requires = "files")]
    save: bool,

    /// Join JSON traces into one, with their processes kept apart and their clocks aligned
    #[arg(long, conflicts_with = "save")]
    merge: bool,

    /// Drop the shortest slices until the result fits; K, M and G are powers of 1000
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_size: Option<u64>,

    /// Keep the whole events of a trace that was cut off
    #[arg(long)]
    salvage: bool,

    /// How many memory dumps to keep, the last detailed ones first
    #[arg(long, value_name = "N|all", default_value = "2", help_heading = "Filters")]
    keep_dumps: KeepDumps,

    /// Remove arguments, except from metadata, counters, memory dumps and V8 profiles
    #[arg(long, help_heading = "Filters")]
    drop_args: bool,

    #[command(flatten)]
    filters: TraceFilters,

    #[command(flatten)]
    common: Common,
}

/// Runs the tool on the process's arguments.
pub fn main() -> ExitCode {
    tool::main::<TraceStrip>()
}

impl Tool for TraceStrip {
    const EXAMPLES: &str = "  zcat trace.json.gz | trace-strip > small.json
  trace-strip --stats -o /dev/null trace.json.gz
  trace-strip --drop-cat '^(v8|ipc)$' --min-dur 50us -o small.json.gz trace.json.gz
  trace-strip --max-size 200M big.pftrace > small.pftrace
  trace-strip --merge rank*.json > all.json";

    fn common(&self) -> &Common {
        &self.common
    }

    fn run(&self, _: &ArgMatches, log: &mut Log) -> Result<()> {
        let mut strip = StripOptions {
            filter: self.filters.filter()?,
            keep_dumps: self.keep_dumps,
            drop_args: self.drop_args,
            max_size: self.max_size,
            salvage: self.salvage,
            breakdown: self.common.stats,
        };
        let sources = self.common.sources();
        if self.save {
            if sources.iter().any(Source::is_stdin) {
                return Err(Error::usage("--save names the result after its file, and stdin has no name; use -o"));
            }
            let names = saved_names(&self.common.files)?;
            for (source, name) in sources.iter().zip(names) {
                strip_one(&strip, source, Output::create(Some(&name))?, log)?;
            }
            return Ok(());
        }
        if sources.len() > 1 && !self.merge {
            return Err(Error::usage("give one trace; or use --merge to join them, or --save to strip each"));
        }
        let mut output = self.common.open_output()?;
        if output.is_terminal() {
            log.note("a trace is not written to a terminal; to keep the result, use -o FILE, --save or > FILE");
            output = Output::to_writer("nowhere", std::io::sink());
            strip.breakdown = true;
        }
        if self.merge {
            strip_merged(strip, &sources, output, log)
        } else {
            strip_one(&strip, &sources[0], output, log)
        }
    }
}

/// Merges the traces into a pipe on another thread, and strips what comes out of that pipe on this one.
fn strip_merged(mut strip: StripOptions, sources: &[Source], mut output: Output, log: &mut Log) -> Result<()> {
    const NAME: &str = "the joined traces";
    let (reader, writer) = std::io::pipe().map_err(|error| Error::io("cannot make a pipe", &error))?;
    let joined = Source::new(format!("/dev/fd/{}", reader.as_raw_fd()).into(), None);
    let salvage = std::mem::take(&mut strip.salvage);
    let mut own_log = log.separate();
    let (merged, stripped) = std::thread::scope(|scope| {
        let merger = std::thread::Builder::new().spawn_scoped(scope, || {
            let mut pipe = Output::to_writer(NAME, writer);
            merge(sources, salvage, &mut pipe, log).and_then(|()| pipe.finish())
        });
        let merger = merger.map_err(|error| Error::io("cannot start a thread to join the traces", &error))?;
        let stripped = own_log.within(NAME, |log| strip.run(&joined, &mut output, log));
        drop(reader);
        Ok::<_, Error>((merger.join().expect("no panic"), stripped))
    })?;
    // When one side fails, the other finds its pipe closed, and that second error is not the one to report.
    let stats = match merged {
        Err(error) if error.kind() != ErrorKind::ClosedPipe => return Err(error),
        _ => stripped?,
    };
    // A merge that removes nothing has done what was asked, so the note about that is left out.
    let (notes, _) = own_log.notes();
    for note in notes.iter().filter(|note| !note.advice.contains(&Advice::SeeTraceSizes)) {
        log.note(note.clone());
    }
    report(&strip, NAME, &stats, log);
    output.finish()
}

fn strip_one(strip: &StripOptions, source: &Source, mut output: Output, log: &mut Log) -> Result<()> {
    let stats = log.within(&source.name(), |log| strip.run(source, &mut output, log))?;
    report(strip, &source.name(), &stats, log);
    output.finish()
}

fn report(strip: &StripOptions, name: &str, stats: &Stats, log: &mut Log) {
    if stats.dropped_dumps > 0 {
        let dumps = counted(stats.dropped_dumps, "memory dump");
        log.note(format!("{name}: dropped {dumps}; --keep-dumps all keeps them"));
    }
    if strip.breakdown {
        log.add_stats(&trace_stats::describe(name, stats));
    }
}

/// Returns the output path for each input. Fails if one would overwrite an input or another output.
fn saved_names(inputs: &[PathBuf]) -> Result<Vec<PathBuf>> {
    // The same file may be spelt in several ways, and a result need not exist yet.
    let identity = |path: &Path| {
        let in_its_folder =
            || Some(std::path::absolute(path).ok()?.parent()?.canonicalize().ok()?.join(path.file_name()?));
        path.canonicalize().ok().or_else(in_its_folder).unwrap_or_else(|| path.to_owned())
    };
    let mut taken: HashMap<PathBuf, String> =
        inputs.iter().map(|input| (identity(input), "another input".into())).collect();
    for input in inputs {
        let name = saved_name(input);
        if let Some(other) = taken.insert(identity(&name), format!("the result of {}", input.display())) {
            let clash =
                format!("--save would write the result of {} to {}, which is {other}", input.display(), name.display());
            return Err(Error::usage(clash).advise("nothing was written; rename one, or use -o"));
        }
    }
    Ok(inputs.iter().map(|input| saved_name(input)).collect())
}

/// Returns `NAME-filtered.json` for `NAME.json`, `NAME.json.gz` or `NAME`. A protobuf suffix is kept in the same way.
fn saved_name(path: &Path) -> PathBuf {
    let name = path.file_name().unwrap_or_default().as_bytes();
    let split = |suffix: &'static str| Some((name.split_once_str(suffix)?.0, suffix));
    let found = [".json", ".pftrace", ".perfetto-trace", ".perfetto", ".pb"].into_iter().find_map(split);
    let (stem, suffix) = found.unwrap_or((name, ".json"));
    path.with_file_name(OsStr::from_bytes(&[stem, b"-filtered", suffix.as_bytes()].concat()))
}

fn parse_size(text: &str) -> Result<u64, &'static str> {
    let text = text.trim_end_matches(['B', 'b']).to_ascii_uppercase();
    let with_unit = [("K", "e3"), ("M", "e6"), ("G", "e9")]
        .iter()
        .find_map(|(unit, power)| Some(text.strip_suffix(unit)?.to_owned() + power));
    let size = with_unit.unwrap_or(text).parse::<Weight>().ok().and_then(|size| size.rounded().try_into().ok());
    size.ok_or("expected a number of bytes, such as 150000, 150K, 200M or 1.5G")
}
