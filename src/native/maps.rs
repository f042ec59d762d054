//! Which module is mapped at which addresses.

use super::ModuleId;
use super::spans::{Span, Spans};

#[derive(Clone, Copy)]
pub struct Mapping {
    pub module: ModuleId,
    /// An address, less this, is an offset in the module.
    pub bias: u64,
    pub is_executable: bool,
}

/// The mappings of a process, or of the kernel.
#[derive(Clone, Default)]
pub struct AddressSpace {
    mappings: Spans<Mapping>,
    /// Those from before an `exec`, which the thread's user frames are in until the kernel returns.
    replaced: Option<Spans<Mapping>>,
    /// Most frames are in one of a few modules. The latest is first.
    recent: [Option<Span<Mapping>>; 4],
}

impl AddressSpace {
    pub fn map(&mut self, start: u64, length: u64, mapping: Mapping) {
        self.mappings.insert(start, length, mapping);
        self.recent = Default::default();
    }

    pub fn unmap(&mut self, module: ModuleId) {
        self.mappings.retain(|mapping| mapping.module != module);
        self.recent = Default::default();
    }

    pub fn begin_exec(&mut self) {
        self.replaced = Some(std::mem::take(&mut self.mappings));
    }

    /// The new program has been seen to run.
    #[inline]
    pub fn end_exec(&mut self) {
        if self.replaced.is_some() {
            (self.replaced, self.recent) = Default::default();
        }
    }

    #[inline]
    pub fn find(&mut self, address: u64) -> Option<Mapping> {
        match self.recent.iter().flatten().find(|span| span.contains(address)) {
            Some(span) => Some(span.value),
            None => self.search(address),
        }
    }

    fn search(&mut self, address: u64) -> Option<Mapping> {
        let Some(span) = self.mappings.find(address) else { return Some(self.replaced.as_ref()?.find(address)?.value) };
        self.recent.rotate_right(1);
        self.recent[0] = Some(span);
        Some(span.value)
    }
}
