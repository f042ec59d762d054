//! Which module is mapped at which addresses.

use super::module::ModuleId;
use super::spans::{Span, Spans};

/// A place in some code.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Location {
    /// `None` where nothing is mapped; the offset is then the address.
    pub module: Option<ModuleId>,
    pub offset: u64,
    /// The offset is that of the instruction after a call, which may belong to another line or function.
    pub is_return: bool,
}

impl Location {
    pub const UNKNOWN: Location = Location { module: None, offset: u64::MAX, is_return: false };

    /// An offset inside the instruction that the frame is at.
    #[inline]
    pub(super) fn instruction_offset(self) -> u64 {
        self.offset.wrapping_sub(self.is_return.into())
    }
}

#[derive(Clone, Copy)]
pub struct Mapping {
    pub module: ModuleId,
    /// An address, less this, is an offset in the module.
    pub bias: u64,
    pub is_executable: bool,
}

impl Mapping {
    #[inline]
    fn locate(self, address: u64, is_return: bool) -> Location {
        Location { module: Some(self.module), offset: address.wrapping_sub(self.bias), is_return }
    }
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
    pub fn locate(&mut self, address: u64, is_return: bool) -> Location {
        match self.find(address.wrapping_sub(is_return.into())) {
            Some(mapping) => mapping.locate(address, is_return),
            None => Location { module: None, offset: address, is_return },
        }
    }

    /// `None` for an address that is in no code.
    #[inline]
    pub fn locate_code(&mut self, address: u64, is_return: bool) -> Option<Location> {
        let mapping = self.find(address.wrapping_sub(is_return.into()))?;
        mapping.is_executable.then(|| mapping.locate(address, is_return))
    }

    #[inline]
    fn find(&mut self, address: u64) -> Option<Mapping> {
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
