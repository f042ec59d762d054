//! Collects the modules whose code could not be symbolized, and reports them in one note that says how to fix that.

use std::cmp::Reverse;

use ahash::RandomState;
use bstr::ByteSlice;
use indexmap::{IndexMap, IndexSet};

use super::dwarf::Fault;
use super::modules::{MissingSymbols, ModuleId, Modules};
use crate::io::text::{grouped, percent};
use crate::io::{Advice, Log, Message, Position};
use crate::symbol::basename;

const MAX_MODULES_NAMED: usize = 4;

#[derive(Default)]
pub struct MissingNames {
    /// Code without a symbol gets a separate frame for each offset.
    pub shows_addresses: bool,
    stacks: u64,
    /// For each module with unnamed code, the number of stacks that end in such code.
    unnamed: IndexMap<ModuleId, u64, RandomState>,
    used: IndexSet<ModuleId, RandomState>,
}

impl MissingNames {
    pub(super) fn meet_code(&mut self, module: ModuleId, has_name: bool) {
        self.used.insert(module);
        if !has_name {
            self.unnamed.entry(module).or_default();
        }
    }

    #[inline]
    pub fn count_stack(&mut self, unnamed: impl IntoIterator<Item = ModuleId>) {
        self.stacks += 1;
        for module in unnamed {
            *self.unnamed.entry(module).or_default() += 1;
        }
    }

    /// `counted` names what each call of `count_stack` stood for, such as "samples".
    pub fn report(&self, modules: &Modules<'_>, counted: &str, log: &mut Log) {
        self.note_symbols(modules, counted, log);
        if let Some(note) = self.on_debug_info(modules) {
            log.note_at(Position::Whole, note);
        }
    }

    fn note_symbols(&self, modules: &Modules<'_>, counted: &str, log: &mut Log) {
        let mut lacking = Vec::new();
        for (&module, &stacks) in &self.unnamed {
            let Some(cause) = modules.missing_symbols(module) else { continue };
            // Nearly every profile touches some stripped library, so those are reported only from 1% of the stacks.
            let is_stripped = matches!(cause, MissingSymbols::Stripped | MissingSymbols::StrippedGo);
            if !is_stripped || stacks * 100 >= self.stacks {
                lacking.push((module, stacks, cause));
            }
        }
        if lacking.is_empty() {
            return;
        }
        lacking.sort_by_key(|&(_, stacks, _)| Reverse(stacks));
        let (named, others) = lacking.split_at(lacking.len().min(MAX_MODULES_NAMED));
        let mut parts = Vec::new();
        for &(module, stacks, cause) in named {
            let is_by_id = cause == MissingSymbols::OtherBuild && modules.get(module).build_id.is_some();
            parts.push(format!(
                "{} ({}, {}{})",
                name_of(module, modules),
                percent(stacks, self.stacks),
                explain(cause).0,
                if is_by_id { ", with another build id" } else { "" }
            ));
        }
        if !others.is_empty() {
            let stacks = others.iter().map(|&(_, stacks, _)| stacks).sum();
            parts.push(format!("{} more ({})", grouped(others.len()), percent(stacks, self.stacks)));
        }
        let mut note =
            Message::from(format!("symbols are missing, by share of the {counted}, for {}", parts.join(", ")));
        for advice in named.iter().map(|&(.., cause)| explain(cause).1) {
            if !note.advice.contains(&advice) {
                note.advice.push(advice);
            }
        }
        if !self.shows_addresses {
            note.advice.push(Advice::ShowAddresses);
        }
        // The shares differ a little from one run of a program to the next, and that makes no new note.
        let mut topic =
            Vec::from_iter(lacking.iter().map(|&(module, _, cause)| (name_of(module, modules), explain(cause).0)));
        topic.sort_unstable();
        log.note_on_topic(format!("{topic:?}"), note);
    }

    fn on_debug_info(&self, modules: &Modules<'_>) -> Option<String> {
        let (module, fault) = self.used.iter().find_map(|&id| Some((id, modules.found_program(id)?.debug_fault()?)))?;
        let name = name_of(module, modules);
        Some(match fault {
            Fault::Damaged => {
                format!("the debug information of {name} is damaged, so some lines and inlined functions are missing")
            }
            Fault::NoSplitFile => format!(
                "some .dwo files of {name} were not found, so their inlined functions are missing; \
                put them, or their package {name}.dwp, beside it"
            ),
            Fault::NoRoom => format!(
                "the debug information of {name} could not be unpacked, so some lines and inlined functions are \
                missing; set TMPDIR to a folder with room"
            ),
        })
    }
}

fn name_of(module: ModuleId, modules: &Modules<'_>) -> String {
    basename(&modules.get(module).path).as_bstr().to_string()
}

/// Returns the description of a cause, and the advice that fixes it.
fn explain(cause: MissingSymbols) -> (&'static str, Advice) {
    match cause {
        MissingSymbols::NotFound => ("not found", Advice::GiveSymbolFolder),
        MissingSymbols::Unreadable => ("not a readable ELF file", Advice::GiveSymbolFolder),
        MissingSymbols::OtherBuild => ("rebuilt since", Advice::GiveSymbolFolder),
        MissingSymbols::Stripped => {
            ("stripped", "install the debug symbols (a -dbg, -dbgsym or -debuginfo package)".into())
        }
        MissingSymbols::StrippedGo => ("stripped", "build Go programs without -ldflags=-s".into()),
        MissingSymbols::NoJitMap => (
            "no JIT map",
            "have the runtime write its map, with `node --perf-basic-prof` or `jcmd PID Compiler.perfmap`".into(),
        ),
        MissingSymbols::NoKallsyms => ("no kernel addresses", Advice::GiveKallsyms),
    }
}
