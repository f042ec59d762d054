//! The flags for input that holds addresses.

use std::path::PathBuf;

use clap::Args;

use crate::io::Result;
use crate::native::{SourceSearch, SymbolSearch};

#[derive(Args)]
pub struct SymbolFlags {
    /// For input that holds addresses: look for programs, debug files and JIT maps under DIR
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    symfs: Option<PathBuf>,

    /// For a core: where its program is now
    #[arg(long, value_name = "FILE")]
    exe: Option<PathBuf>,

    /// Make frames of inlined functions [default: wherever stacks are unwound]
    #[arg(long, overrides_with = "no_inline")]
    inline: bool,

    /// Make no frames of inlined functions
    #[arg(long)]
    no_inline: bool,
}

impl SymbolFlags {
    pub fn search(&self) -> SymbolSearch {
        SymbolSearch { symfs: self.symfs.clone(), kallsyms: None, program: self.exe.clone() }
    }

    pub fn inlined(&self) -> Option<bool> {
        (self.inline || self.no_inline).then_some(self.inline)
    }
}

#[derive(Args)]
pub struct SourceFlag {
    /// Also look for source files under DIR, by ever shorter tails of their paths (may repeat)
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    pub source: Vec<PathBuf>,
}

impl SourceFlag {
    pub fn search(&self, symbols: &SymbolFlags) -> Result<SourceSearch> {
        SourceSearch::new(symbols.symfs.clone(), self.source.clone())
    }
}
