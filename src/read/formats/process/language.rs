//! Finds out whether a process runs CPython or Go, and copies that language's own stacks.

use std::ops::Range;

use ahash::HashMap;
use bstr::ByteSlice;

use super::goroutines::{self, Go, Goroutines};
use super::image::{MappedModule, ProcessMemory, ThreadImage};
use super::pages::Pages;
use super::python::{Python, PythonStacks};
use crate::io::Result;
use crate::native::{ModuleId, ModuleKind, Modules, StructLayouts};
use crate::symbol::basename;

/// `Py_Version` is there from 3.11, and `Py_Is` from 3.10.
const PYTHON_SYMBOLS: [&str; 5] = ["_PyRuntime", "PyCode_Type", "Py_Version", "Py_Is", "_PyEval_EvalFrameDefault"];
const VERSION_3_10: u32 = 0x030a_00f0;

pub struct Language<'s> {
    pub kind: LanguageKind<'s>,
    /// The contents of the runtime's files, for the pages that a core has left out.
    files: Vec<(Range<u64>, &'s [u8])>,
}

pub enum LanguageKind<'s> {
    /// Each kind of CPython comes with its version, in words.
    Python {
        python: Box<Python>,
        version: String,
        interpreter: ModuleId,
    },
    UnknownPython {
        version: String,
    },
    Go(Box<Go<'s>>),
    Other,
}

pub enum LanguageStacks {
    Python(PythonStacks),
    Go(Goroutines),
    None,
}

impl<'s> Language<'s> {
    pub fn none() -> Language<'s> {
        Language { kind: LanguageKind::Other, files: Vec::new() }
    }

    pub fn pages<'a>(&'a self, memory: &'a dyn ProcessMemory) -> Pages<'a> {
        Pages::new(memory, &self.files)
    }

    /// A live process must stand still meanwhile.
    pub fn copy(&self, memory: &dyn ProcessMemory, threads: &[&ThreadImage]) -> LanguageStacks {
        match &self.kind {
            LanguageKind::Python { python, .. } => LanguageStacks::Python(python.copy(&self.pages(memory))),
            LanguageKind::Go(go) => LanguageStacks::Go(go.copy(&self.pages(memory), threads)),
            LanguageKind::UnknownPython { .. } | LanguageKind::Other => LanguageStacks::None,
        }
    }
}

/// Remembers what it has looked up in each module, since the processes of a job share them.
#[derive(Default)]
pub struct LanguageFinder<'s> {
    python_symbols: HashMap<ModuleId, [Option<u64>; PYTHON_SYMBOLS.len()]>,
    go_facts: HashMap<ModuleId, ([Option<u64>; goroutines::SYMBOLS.len()], StructLayouts<'s>)>,
}

impl<'s> LanguageFinder<'s> {
    pub fn find(
        &mut self,
        mappings: &[MappedModule],
        memory: &dyn ProcessMemory,
        modules: &mut Modules<'s>,
    ) -> Result<Language<'s>> {
        let is_file = |mapped: &&MappedModule| matches!(mapped.module.kind, ModuleKind::File | ModuleKind::DeletedFile);
        let is_code_file =
            |first: &&MappedModule| mappings.iter().any(|it| it.is_executable && it.module.path == first.module.path);
        let is_python = |mapped: &MappedModule| basename(&mapped.module.path).starts_with_str("libpython");
        // The program comes first in memory, and its definition of a symbol overrides a library's.
        let mut starts = mappings.iter().filter(is_file).filter(|mapped| mapped.offset == 0);
        let program = starts.find(is_code_file);
        let mut candidates = Vec::new();
        let mut files = Vec::new();
        for first in program.into_iter().chain(starts.filter(|mapped| is_python(mapped))) {
            let id = modules.add(&first.module)?;
            if candidates.iter().all(|&(known, _)| known != id) {
                candidates.push((id, first.addresses.start));
                let parts = mappings.iter().filter(|mapped| mapped.module.path == first.module.path);
                files
                    .extend(parts.filter_map(|part| Some((part.addresses.clone(), modules.code_at(id, part.offset)?))));
            }
        }
        let pages = &Pages::new(memory, &files);
        let go = candidates.first().and_then(|&(id, start)| self.find_go(id, start, pages, modules));
        let kind = go.or_else(|| self.find_python(&candidates, pages, modules)).unwrap_or(LanguageKind::Other);
        Ok(Language { kind, files })
    }

    fn find_go(
        &mut self,
        id: ModuleId,
        start: u64,
        memory: &Pages<'_>,
        modules: &mut Modules<'s>,
    ) -> Option<LanguageKind<'s>> {
        let table = modules.go_table(id)?;
        let (distances, layouts) = self.go_facts.entry(id).or_insert_with(|| {
            (modules.symbol_distances(id, goroutines::SYMBOLS, false), modules.struct_layouts(id, &goroutines::STRUCTS))
        });
        let symbols = distances.map(|distance| start.checked_add(distance?));
        Go::new(table, symbols, layouts, memory).map(|go| LanguageKind::Go(Box::new(go)))
    }

    /// `candidates` are modules with their load addresses.
    fn find_python(
        &mut self,
        candidates: &[(ModuleId, u64)],
        memory: &Pages<'_>,
        modules: &mut Modules<'s>,
    ) -> Option<LanguageKind<'s>> {
        let mut found = [None; PYTHON_SYMBOLS.len()];
        for &(id, start) in candidates {
            let distances =
                self.python_symbols.entry(id).or_insert_with(|| modules.symbol_distances(id, PYTHON_SYMBOLS, true));
            for (symbol, distance) in found.iter_mut().zip(*distances) {
                *symbol = symbol.or(distance.and_then(|distance| Some((id, start.checked_add(distance)?))));
            }
        }
        let [runtime, code_type, version, is_3_10_or_later, evaluator] = found;
        let (interpreter, _) = evaluator?;
        let number = match version {
            Some((_, address)) => memory.u32(address, 0),
            None => is_3_10_or_later.map(|_| VERSION_3_10),
        };
        let version = match number {
            Some(number) => format!("CPython {}.{}", number >> 24, number >> 16 & 0xff),
            None => format!("the CPython in {}", basename(&modules.get(interpreter).path).as_bstr()),
        };
        let python = || Python::new(number?, runtime?.1, code_type?.1, memory);
        Some(match python() {
            Some(python) => LanguageKind::Python { python: Box::new(python), version, interpreter },
            None => LanguageKind::UnknownPython { version },
        })
    }
}
