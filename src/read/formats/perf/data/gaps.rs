//! What a profile lacks: lost samples, stacks that stop early, and names. Each gets one note, with the way out.

use std::cmp::Reverse;

use bstr::ByteSlice;
use indexmap::{IndexMap, IndexSet};

use crate::io::text::{counted, grouped};
use crate::io::{Log, Position};
use crate::native::{Lack, ModuleId, Modules, Stop};
use crate::symbol::basename;

const MAX_MODULES_NAMED: usize = 4;

#[derive(Default)]
pub struct Gaps {
    samples: u64,
    /// By the kernel's reports as it goes, and by its totals at the end, which count the same losses.
    pub lost_records: u64,
    pub lost_samples: u64,
    out_of_stack: u64,
    no_way: u64,
    /// The modules that have code with no name, and how many samples end in that.
    unnamed: IndexMap<ModuleId, u64, foldhash::fast::RandomState>,
    damaged: IndexSet<ModuleId>,
}

impl Gaps {
    pub fn meet_code(&mut self, module: ModuleId, has_name: bool, is_damaged: bool) {
        if !has_name {
            self.unnamed.entry(module).or_default();
        }
        self.damaged.extend(is_damaged.then_some(module));
    }

    #[inline]
    pub fn count_sample(&mut self, stop: Stop, unnamed_leaf: Option<ModuleId>) {
        self.samples += 1;
        self.out_of_stack += u64::from(stop == Stop::OutOfStack);
        self.no_way += u64::from(stop == Stop::NoWay);
        if let Some(module) = unnamed_leaf {
            *self.unnamed.entry(module).or_default() += 1;
        }
    }

    pub fn report(&self, modules: &Modules<'_>, log: &mut Log) {
        let notes = [self.on_losses(), self.on_unwinding(), self.on_names(modules), self.on_debug_info(modules)];
        notes.iter().flatten().for_each(|note| log.note_at(Position::Whole, note));
    }

    fn share(&self, samples: u64) -> String {
        format!("{:.1}%", 100.0 * samples as f64 / self.samples.max(1) as f64)
    }

    fn on_losses(&self) -> Option<String> {
        let lost = Some(self.lost_records.max(self.lost_samples)).filter(|&lost| lost > 0)?;
        let (lost, kept) = (counted(lost, "record"), counted(self.samples, "sample"));
        Some(format!("perf lost {lost}, beside {kept}; record with a larger buffer (-m 4096) or a lower rate (-F)"))
    }

    fn on_unwinding(&self) -> Option<String> {
        let causes = [
            (self.out_of_stack, "where the copy of the stack ends; record with --call-graph dwarf,65528"),
            (self.no_way, "in code with neither unwind tables nor frame pointers"),
        ];
        let describe = |&(count, cause): &(u64, &str)| format!("{} ({}) {cause}", grouped(count), self.share(count));
        let parts = Vec::from_iter(causes.iter().rev().filter(|(count, _)| *count > 0).map(describe));
        (!parts.is_empty()).then(|| format!("some stacks lack their outer frames: {}", parts.join(", and ")))
    }

    fn on_names(&self, modules: &Modules<'_>) -> Option<String> {
        let lacks =
            self.unnamed.iter().filter_map(|(&module, &samples)| Some((module, samples, modules.lack(module)?)));
        // Nearly every stack passes through some code of a stripped library.
        let matters = |&(_, samples, lack): &(_, u64, _)| lack != Lack::Stripped || samples * 100 >= self.samples;
        let mut lacks = Vec::from_iter(lacks.filter(matters));
        lacks.sort_by_key(|&(_, samples, _)| Reverse(samples));
        let (named, others) = lacks.split_at(lacks.len().min(MAX_MODULES_NAMED));
        let mut parts = Vec::new();
        for &(module, samples, lack) in named {
            let name = basename(modules.path(module)).as_bstr();
            parts.push(format!("{name} ({}, {})", self.share(samples), explain(lack).0));
        }
        if !others.is_empty() {
            let samples = others.iter().map(|&(_, samples, _)| samples).sum();
            parts.push(format!("{} more ({})", grouped(others.len()), self.share(samples)));
        }
        let advice = Vec::from_iter(IndexSet::<_>::from_iter(named.iter().map(|&(.., lack)| explain(lack).1)));
        let (parts, advice) = (parts.join(", "), advice.join("; "));
        (!named.is_empty()).then(|| format!("symbols are missing, by share of the samples, for {parts}; {advice}"))
    }

    fn on_debug_info(&self, modules: &Modules<'_>) -> Option<String> {
        let name = basename(modules.path(*self.damaged.first()?)).as_bstr();
        Some(format!("the debug information of {name} is damaged, so some lines and inlined functions are missing"))
    }
}

/// The cause, and the way out.
fn explain(lack: Lack) -> (&'static str, &'static str) {
    const COPY: &str = "pass --symfs a folder with the files that ran, or unpack `perf archive` into ~/.debug";
    match lack {
        Lack::NotFound => ("not found", COPY),
        Lack::Unreadable => ("not a readable ELF file", COPY),
        Lack::OtherBuild => ("rebuilt since", COPY),
        Lack::Stripped => ("stripped", "install the debug symbols (a -dbg, -dbgsym or -debuginfo package)"),
        Lack::JitMap => ("no JIT map", "have the runtime write its map, as `node --perf-basic-prof` does"),
        Lack::Kallsyms => ("no kernel addresses", "pass --kallsyms a copy of /proc/kallsyms, made there by root"),
    }
}
