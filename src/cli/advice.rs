//! Puts advice into words, with the flags of the tool that is running.

use clap::Command;

use crate::io::text::{counted, grouped};
use crate::io::{Advice, Message, ReadOption};

pub fn in_words(message: &Message, tool: &Command) -> String {
    let has_flag = |name: &str| tool.get_arguments().any(|flag| flag.get_long() == Some(name));
    message.to_text(|advice| word(advice, has_flag))
}

/// Returns `None` for advice about a flag that this tool does not have.
fn word(advice: &Advice, has_flag: impl Fn(&str) -> bool) -> Option<String> {
    Some(match advice {
        Advice::Text(text) => text.clone(),
        Advice::BeStrict => "--strict makes this an error".into(),
        Advice::RaiseLimits => "--raise-limits 4 allows four times as many".into(),
        Advice::ListFormats => "`stackcollapse --list-formats` shows the formats".into(),
        Advice::ReadAsFolded if has_flag("metric") => "--from folded reads it anyway".into(),
        Advice::GiveSymbolFolder if has_flag("kallsyms") => {
            "pass --symfs a folder with the files that ran, or unpack `perf archive` into ~/.debug".into()
        }
        Advice::GiveSymbolFolder => "pass --symfs a folder with the files that ran, or --exe a core's program".into(),
        Advice::GiveProgram => "pass --exe the program".into(),
        Advice::GiveKallsyms if has_flag("kallsyms") => {
            "pass --kallsyms a copy of /proc/kallsyms, made there by root".into()
        }
        Advice::ShowAddresses if has_flag("addrs") => {
            "a module's unnamed functions are merged into one frame, and --addrs keeps them apart".into()
        }
        Advice::ReadAsFolded | Advice::GiveKallsyms | Advice::ShowAddresses => return None,
        Advice::GiveSourceFolder => "pass --source a folder that has the source".into(),
        Advice::RecordWithLines => {
            "a program needs debug information (-g), perf script needs -F +srcline, and folded stacks need --lines when they are written".into()
        }
        Advice::FoldWithLines => {
            "perf gives them with `perf script -F +srcline`, and folded stacks need --lines when they are written"
                .into()
        }
        Advice::FoldWithModules => "folded stacks need --modules when they are written".into(),
        Advice::Scale(factor) => format!("multiply the weights, as with --scale {factor}"),
        Advice::PickMetric(others) => format!("--metric picks another: {others}"),
        Advice::PickCommonMetric => "they cannot be added, so pick a --metric that all the inputs have".into(),
        Advice::PickMetricWithoutNegatives(sound) => format!("or pick a --metric with none: {sound}"),
        Advice::PickRank(ranks) => format!("--rank takes {ranks}, sum, mean or max"),
        Advice::LargestOfRanks => {
            "--rank max takes each stack's largest weight, so the totals are no one rank's".into()
        }
        Advice::LeaveOutAsyncTracks => "--where 'track!=async' leaves them out".into(),
        Advice::Salvage(events) => format!("trace-strip --salvage keeps the {}", counted(*events, "whole event")),
        Advice::SalvageQuotes => "a string seems to hold bare quotes, which trace-strip --salvage escapes".into(),
        Advice::SeeTraceSizes => "--stats shows what takes the bytes, and --max-size cuts to a size".into(),
        Advice::SizeLimitCut { dropped, kept } => format!("--max-size dropped {dropped} and kept {kept}"),
        Advice::SizeLimitTooSmall(bytes) => format!("--max-size allows {}", grouped(bytes)),
        Advice::WindowNeedsTimes => "--since and --until need times".into(),
        Advice::WindowIsEmpty => "no sample is between --since and --until".into(),
        Advice::LabelFiltersLeftNone(samples) => {
            format!("--where left none of the {}; a pattern must match a whole value", counted(*samples, "sample"))
        }
        Advice::CountsMixWith(unit) => {
            format!("--count would add numbers of samples to {unit}, since only some of the inputs count their samples")
        }
        Advice::Unused(choice) => {
            let (flag, lack) = flag_and_subject(*choice);
            format!("{flag} does nothing here, since the input has no {lack}")
        }
        Advice::UnusedHere(choice, format) => {
            let (flag, lack) = flag_and_subject(*choice);
            let verb = if *choice == ReadOption::Window { "do" } else { "does" };
            format!("this {format} input has no {lack}, so {flag} {verb} nothing here")
        }
    })
}

/// Returns an option's flag, and what the input must have for that flag to do anything.
fn flag_and_subject(choice: ReadOption) -> (&'static str, &'static str) {
    const ADDRESSES: &str = "addresses to look up";
    match choice {
        ReadOption::Window => ("--since and --until", "times"),
        ReadOption::Metric => ("--metric", "choice of weights"),
        ReadOption::Count => ("--count", "numbers of samples"),
        ReadOption::Rank => ("--rank", "ranks"),
        ReadOption::NoRoot => ("--no-process", "process or thread root frames"),
        ReadOption::RootWithPid => ("--pid", "root frames that take ids"),
        ReadOption::RootWithTid => ("--tid", "root frames that take ids"),
        ReadOption::KernelMarks => ("--kernel", "frames from perf"),
        ReadOption::JitMarks => ("--jit", "frames from perf"),
        ReadOption::Addresses => ("--addrs", "frames from perf"),
        ReadOption::Modules => ("--modules", "modules to add"),
        ReadOption::Lines => ("--lines", "source positions to add"),
        ReadOption::NameArguments => ("--name-arg", "slice with a value there"),
        ReadOption::SymbolFolder => ("--symfs", ADDRESSES),
        ReadOption::Kallsyms => ("--kallsyms", "addresses from perf.data"),
        ReadOption::Program => ("--exe", "core file"),
        ReadOption::Inlined => ("--inline", ADDRESSES),
        ReadOption::NotInlined => ("--no-inline", ADDRESSES),
    }
}
