//! A process's jitdump file, played along with the recording.

use std::vec::IntoIter;

use crate::io::text::printable;
use crate::io::{Advice, Log, Message, Position, Result};
use crate::native::{AddressSpace, Mapping, Module, ModuleId, Modules, Placement};

pub struct JitCode {
    module: ModuleId,
    /// Those that are still to come.
    placements: IntoIter<Placement>,
}

impl JitCode {
    /// `None` if the file cannot be read. `is_monotonic` says that the recording has the file's clock.
    pub fn open(
        module: &Module,
        is_monotonic: bool,
        modules: &mut Modules<'_>,
        log: &mut Log,
    ) -> Result<Option<JitCode>> {
        let name = printable(&module.path);
        let module = modules.add(module)?;
        let Some(dump) = modules.jit_dump(module)? else {
            let note =
                Message::from(format!("{name} was not found or is no jitdump file, so JIT code may have no names"));
            log.note_at(Position::Whole, note.advise(Advice::GiveSymbolFolder));
            return Ok(None);
        };
        if dump.is_cut {
            log.note_at(Position::Whole, format!("{name} is cut off or damaged, so the last JIT code has no names"));
        }
        let mut placements = dump.placements.clone();
        if !is_monotonic || dump.counts_cycles {
            let note =
                format!("{name} has another clock, so each address has the name of the last code that was there");
            log.note_at(Position::Whole, Message::from(note).advise("record with `perf record -k mono`"));
            placements.iter_mut().for_each(|placement| placement.time = 0);
        }
        Ok(Some(JitCode { module, placements: placements.into_iter() }))
    }

    /// Maps the code that has been made or moved by `time`.
    #[inline]
    pub fn catch_up(&mut self, time: u64, space: &mut AddressSpace) {
        while let Some(&Placement { address, size, offset, .. }) =
            self.placements.as_slice().first().filter(|next| next.time <= time)
        {
            space.map(
                address,
                size,
                Mapping { module: self.module, bias: address.wrapping_sub(offset), is_executable: true },
            );
            self.placements.next();
        }
    }
}
