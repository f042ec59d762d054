//! One thread's table of frames. Each symbol is tidied and demangled once.

use std::ops::Range;

use super::frame::Code;
use super::header::Header;
use crate::profile::{FrameId, Frames};
use crate::read::{Options, Root};
use crate::symbol::with_position;

pub struct Namer<'a> {
    options: &'a Options,
    pub frames: Frames,
    /// Symbols with their modules, and for each its run of `named`.
    symbols: Frames,
    runs: Vec<Range<usize>>,
    named: Vec<FrameId>,
    scratch: Vec<u8>,
}

impl<'a> Namer<'a> {
    pub fn new(options: &'a Options) -> Namer<'a> {
        let (frames, symbols, runs, named, scratch) = Default::default();
        Namer { options, frames, symbols, runs, named, scratch }
    }

    pub fn is_large(&self) -> bool {
        self.frames.is_large() || self.symbols.is_large()
    }

    /// Whether the frame's name holds its address.
    pub fn shows_address(&self, code: Code<'_>) -> bool {
        self.options.addresses && code.symbol.is_empty()
    }

    /// The frames of one line, leaf first.
    pub fn frames_of(&mut self, address: &[u8], code: Code<'_>) -> &[FrameId] {
        let address = if self.shows_address(code) { address } else { b"" };
        self.scratch.clear();
        for part in [code.symbol, b"\n", code.module_kind(), b"\n", address] {
            self.scratch.extend_from_slice(part);
        }
        let symbol = self.symbols.intern_exact(&self.scratch).index();
        if symbol == self.runs.len() {
            let start = self.named.len();
            self.named.extend(code.names(address, self.options).iter().rev().map(|name| self.frames.intern(name)));
            self.runs.push(start..self.named.len());
        }
        &self.named[self.runs[symbol].clone()]
    }

    pub fn root(&mut self, header: &Header<'_>) -> Option<FrameId> {
        if header.process.is_empty() || self.options.root == Root::None {
            return None;
        }
        self.options.root.spell(&mut self.scratch, header.process, header.pid, header.tid);
        Some(self.frames.intern(&self.scratch))
    }

    pub fn placed(&mut self, frame: FrameId, position: &[u8]) -> FrameId {
        self.frames.intern(&with_position(self.frames.name(frame), position))
    }
}
