//! `fold-flame`, and its `--fg-bin`, under which another program draws the stacks.

use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::thread;

use clap::{ArgMatches, Args, Parser};

use super::common::Common;
use super::flags::{DiffFlag, MinFlag};
use super::profiles::{ProfileFlags, scale_and_trim};
use super::tool::{self, Tool};
use crate::io::{Error, ErrorKind, Log, Output, Result};
use crate::profile::{Profile, RowPer, Weight, Weights};
use crate::read::ReportRequirements;
use crate::report::headline::headline;
use crate::transform::{Step, Steps};
use crate::write::flame::{Flame, MinWidth, Palette};
use crate::write::folded::{Columns, Order, Writer};

/// Draw a flame graph
///
/// Writes an SVG. It holds the whole profile: in a browser, click a box to zoom, press / to search, f to rank
/// the functions, and Escape to reset. Reads any profile, and takes fold-filter's steps. Under --diff, what
/// grew is red and what shrank is blue.
#[derive(Parser)]
#[command(name = "fold-flame")]
struct FoldFlame {
    /// Keep the input's order from left to right, and merge only neighbours
    #[arg(long)]
    flamechart: bool,

    #[command(flatten)]
    diff: DiffFlag,

    /// Pipe the folded stacks to this program, and write what it prints
    #[arg(long, value_name = "PATH")]
    fg_bin: Option<PathBuf>,

    #[command(flatten)]
    min: MinFlag,

    #[command(flatten)]
    drawing: Drawing,

    #[command(flatten)]
    profiles: ProfileFlags,
    /// The arguments for --fg-bin; without that, more files
    #[arg(last = true, index = 2, value_name = "ARGS", help_heading = None::<&str>)]
    after_dashes: Vec<OsString>,
}

#[derive(Args)]
#[command(next_help_heading = "Drawing")]
struct Drawing {
    /// The title [default: Flame Graph]
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,

    /// A second line under the title; none if empty [default: what the input says of itself]
    #[arg(long, value_name = "TEXT")]
    subtitle: Option<String>,

    /// The image's width [default: 1200, and in a browser the window's]
    #[arg(long, value_name = "PIXELS", value_parser = clap::value_parser!(u32).range(50..))]
    width: Option<u32>,

    /// The height of each box
    #[arg(long, value_name = "PIXELS", default_value_t = 16, value_parser = clap::value_parser!(u16).range(2..))]
    height: u16,

    /// The size of the text
    #[arg(long, value_name = "PIXELS", default_value = "12", value_parser = parse_font_size)]
    fontsize: f64,

    /// Draw no box narrower than this, until a zoom widens it
    #[arg(long, value_name = "PIXELS|P%", default_value = "0.1", value_parser = parse_min_width)]
    minwidth: MinWidth,

    /// The palette; java, js and perl colour by the kind of code
    #[arg(long, value_name = "PALETTE", default_value = "hot")]
    colors: Palette,

    /// What the weights are called [default: the input's unit, or samples]
    #[arg(long, value_name = "TEXT")]
    countname: Option<String>,

    /// Put the root at the top
    #[arg(long)]
    inverted: bool,
}

/// Runs the tool on the process's arguments.
pub fn main() -> ExitCode {
    tool::main::<FoldFlame>()
}

impl Tool for FoldFlame {
    const EXAMPLES: &str = "  perf script | fold-flame > cpu.svg
  fold-flame --title Solver --rank sum -o run.svg run.cali
  fold-diff before.txt after.txt | fold-flame --diff > change.svg
  fold-flame --fg-bin flamegraph.pl run.cali -- --colors mem > run.svg";

    fn common(&self) -> &Common {
        &self.profiles.common
    }

    fn lacks_input(&self) -> bool {
        self.common().files.is_empty() && self.after_dashes.is_empty()
    }

    fn run(&self, matches: &ArgMatches, log: &mut Log) -> Result<()> {
        let mut files = self.common().files.clone();
        let mut output = self.common().open_output()?;
        if self.fg_bin.is_none() {
            files.extend(self.after_dashes.iter().map(PathBuf::from));
        }
        let draws_svg = self.fg_bin.is_none();
        let requirements = ReportRequirements {
            two_weights: self.diff.diff,
            modules: draws_svg,
            times: draws_svg && self.drawing.subtitle.is_none(),
            ..ReportRequirements::default()
        };
        let weights = Weights::new(if self.flamechart { RowPer::Run } else { RowPer::Stack });
        let steps = self.profiles.steps(matches)?;
        let leaf_depth = leaf_depth(&steps);
        let load = self.profiles.start(requirements, steps, weights)?;
        let profile = load.read_all(&self.common().sources_of(&files), log)?;
        let profile = scale_and_trim(profile, self.profiles.reading.scale, self.min.min, log)?;
        if let Some(program) = &self.fg_bin {
            if matches.contains_id("Drawing") {
                log.note("the drawing flags are not passed to --fg-bin; put its own after --");
            }
            let order = if self.flamechart { Order::First } else { Order::Name };
            render_with(program, &self.after_dashes, (&profile, order, self.diff.columns()), &mut output, log)?;
        } else {
            let subtitle = self.drawing.subtitle.clone().or_else(|| headline(&profile));
            let subtitle = subtitle.as_deref().filter(|text| !text.is_empty());
            self.flame(subtitle, leaf_depth).write(&profile, self.profiles.reading.threads(), &mut output)?;
        }
        output.finish()
    }
}

impl FoldFlame {
    fn flame<'a>(&'a self, subtitle: Option<&'a str>, leaf_depth: Option<usize>) -> Flame<'a> {
        let drawing = &self.drawing;
        Flame {
            title: drawing.title.as_deref().unwrap_or(if self.flamechart { "Flame Chart" } else { "Flame Graph" }),
            subtitle,
            width: drawing.width.unwrap_or(1200).into(),
            fits_window: drawing.width.is_none(),
            row_height: drawing.height.into(),
            font_size: drawing.fontsize,
            min_width: drawing.minwidth,
            palette: drawing.colors,
            count_name: drawing.countname.as_deref(),
            inverted: drawing.inverted,
            diff: self.diff.diff,
            leaf_depth,
        }
    }
}

/// If the steps turn the stacks bottom-up, the depth at which they leave each stack's leaf.
fn leaf_depth(steps: &Steps) -> Option<usize> {
    let mut is_reversed = false;
    let mut frames_before_leaf = 0;
    for step in &steps.0 {
        match step {
            Step::Reverse => is_reversed = !is_reversed,
            Step::Prefix(_) if is_reversed => frames_before_leaf += 1,
            _ => {}
        }
    }
    is_reversed.then_some(1 + frames_before_leaf)
}

fn parse_font_size(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|size| (1.0..=65535.0).contains(size)).ok_or("expected a number from 1 to 65535")
}

fn parse_min_width(text: &str) -> Result<MinWidth, &'static str> {
    let number = text.trim_end_matches('%').parse::<Weight>()?.to_f64();
    Ok(if text.ends_with('%') { MinWidth::Percent(number) } else { MinWidth::Pixels(number) })
}

/// Runs `program` with no shell. What it prints goes through `output`, so that `-o` is as safe as ever.
fn render_with(
    program: &Path,
    arguments: &[OsString],
    (profile, order, columns): (&Profile, Order, Columns),
    output: &mut Output,
    log: &mut Log,
) -> Result<()> {
    let name = program.display().to_string();
    let failed = |doing, error| Error::io(doing, &error).in_file(&name);
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().map_err(|error| failed("cannot run", error))?;
    let (Some(stdin), Some(mut stdout)) = (child.stdin.take(), child.stdout.take()) else { return Ok(()) };

    // The program may print before it has read everything, so one thread cannot do both without a deadlock.
    let (fed, copied) = thread::scope(|scope| {
        let feeder = thread::Builder::new().spawn_scoped(scope, || {
            let mut pipe = Output::to_writer(&name, stdin);
            let mut writer = Writer::new(&mut pipe, columns);
            writer.write_profile(profile, order, 1)?;
            writer.finish(log);
            pipe.finish()
        });
        let feeder = match feeder {
            Ok(feeder) => feeder,
            Err(error) => {
                // Left alone, the program would complain of an empty profile.
                let _ = child.kill();
                return (Ok(()), Err(failed("cannot start a thread to feed it", error)));
            }
        };
        let copied = copy_all(&mut stdout, &name, output);
        // If we stopped early, this ends the program, and so the feeder.
        drop(stdout);
        (feeder.join().unwrap_or(Ok(())), copied)
    });
    let status = child.wait().map_err(|error| failed("cannot wait for", error))?;
    copied?;
    if !status.success() {
        return Err(Error::failed(format!("the program failed ({status})")).in_file(&name));
    }
    // A program that succeeds need not have read everything.
    fed.or_else(|error| if error.kind() == ErrorKind::ClosedPipe { Ok(()) } else { Err(error) })
}

fn copy_all(printed: &mut impl Read, program: &str, output: &mut Output) -> Result<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        let count =
            printed.read(&mut buffer).map_err(|error| Error::io("cannot read from", &error).in_file(program))?;
        if count == 0 {
            return Ok(());
        }
        output.write(&buffer[..count])?;
    }
}
