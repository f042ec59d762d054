//! ELF core files, as the kernel, gdb's `gcore` and qemu write them. Only the notes and the stacks are read.

mod file;
mod mappings;
mod notes;

use super::dumper::Dumper;
use super::image::{ProcessImage, ProcessMemory};
use super::registers::ThreadRegisters;
use crate::dump::{Doubt, Recorder};
use crate::io::text::grouped;
use crate::io::{Advice, Input, Message, Position, Result};
use crate::native::Store;
use crate::read::format::{Claim, Detector, Format, Reader, Symbolizing, elf_kind};
use file::CoreFile;
use notes::Notes;

pub const FORMAT: Format = Format {
    name: "core",
    help: "an ELF core file, from the kernel, gcore or coredumpctl",
    detector: Detector::Binary(|input| Ok(Claim::sure_if(elf_kind(input)? == Some(object::elf::ET_CORE)))),
    reader: Reader::Process(read),
};

fn read(input: &mut Input, symbolizing: &Symbolizing, recorder: &mut Recorder<'_>) -> Result<()> {
    let store = Store::default();
    let mut dumper = Dumper::new(symbolizing, &store)?;
    let (file, is_whole) = input.take_as_file()?;
    let core = CoreFile::open(file)?;
    let mut notes = Notes::read(&core)?;
    if core.length < core.whole_length || notes.are_cut || !is_whole {
        recorder.table.doubts.insert(if notes.are_cut { Doubt::MissingThreads } else { Doubt::UnreadFrames });
        let describe = || {
            let whole = grouped(core.whole_length);
            format!("the core is cut off, and should have {whole} bytes; see `ulimit -c` and the room on the disk")
        };
        recorder.log().problems(Position::Byte(core.length), 1, "some stacks may be missing", describe)?;
    }
    let program = symbolizing.search.program.as_deref();
    if notes.files.is_empty() && program.is_none() {
        recorder.log().note_at(Position::Whole, Message::from("the core lists no files").advise(Advice::GiveProgram));
    }
    let mappings = mappings::of(&core, &notes, program)?;
    for thread in &mut notes.threads {
        // A futex is not by itself a mutex, and with no stack nothing shows that the thread is in a lock function.
        let has_stack = |registers: &ThreadRegisters| core.read(registers.general.stack(), &mut [0]);
        thread.futex = thread.registers.filter(has_stack).and_then(|registers| core.futex_of(&registers));
    }
    let image = ProcessImage { pid: notes.pid, name: notes.name, threads: notes.threads, mappings, memory: &core };
    dumper.add(&image, recorder)?;
    dumper.finish(recorder);
    Ok(())
}
