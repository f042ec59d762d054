//! ELF core files, as the kernel, gdb's `gcore` and qemu write them. Only the notes and the stacks are read.

mod file;
mod mappings;
mod notes;

use std::ops::Range;

use super::dumper::Dumper;
use super::image::{FileLock, ProcessImage, ProcessMemory, System, ThreadImage};
use super::registers::ThreadRegisters;
use crate::dump::{Doubt, DumpSource, Holder, Recorder};
use crate::io::text::grouped;
use crate::io::{Advice, Input, Message, Position, Result};
use crate::native::{Store, is_anonymous};
use crate::read::format::{Claim, Detector, Format, Reader, Symbolizing, elf_kind};
use file::CoreFile;
use notes::Notes;

pub const FORMAT: Format = Format {
    name: "core",
    help: "an ELF core file, from the kernel, gcore or coredumpctl",
    has_addresses: true,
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
    let mappings = mappings::of(&core, &notes, &symbolizing.search)?;
    for thread in &mut notes.threads {
        // A futex is not by itself a mutex, and with no stack nothing shows that the thread is in a lock function.
        let has_stack = |registers: &ThreadRegisters| core.read(registers.general.stack(), &mut [0]);
        let wait = thread.registers.filter(has_stack).and_then(|registers| registers.futex_wait());
        thread.futex = wait.and_then(|wait| core.around_futex(wait.address));
        thread.own_tid = id_in_glibc(thread, &core).unwrap_or(thread.tid);
    }
    let is_shared = |path: &[u8]| is_anonymous(path) || path.starts_with(b"/dev/shm/");
    let shared = notes.files.iter().filter(|file| is_shared(&file.path)).map(|file| file.addresses.clone()).collect();
    let system = &UnknownSystem { shared, has_all_threads: !notes.are_cut };
    let image =
        ProcessImage { pid: notes.pid, name: notes.name, threads: notes.threads, mappings, memory: &core, system };
    recorder.table.source = DumpSource::Core;
    dumper.add(&image, recorder)?;
    dumper.finish(recorder);
    Ok(())
}

/// The id that glibc writes into the locks that a thread takes. A core that was made from outside a container has other
/// ids for its threads.
fn id_in_glibc(thread: &ThreadImage, core: &CoreFile) -> Option<u64> {
    /// Offsets in x86-64's `struct pthread`, which starts with two pointers to itself.
    const SELF_POINTERS: [u64; 2] = [0, 16];
    const TID: u64 = 720;
    let record = thread.registers?.thread_pointer?;
    let is_glibcs = SELF_POINTERS.iter().all(|&offset| core.word(record.wrapping_add(offset)) == Some(record));
    let id = core.word(record.wrapping_add(TID)).filter(|_| is_glibcs)? as u32;
    // musl's record has the thread before it in that place, which is itself where there is only one.
    (id.cast_signed() > 0 && core.word(record.wrapping_add(24)) != Some(record)).then_some(id.into())
}

/// A core says nothing of other processes.
struct UnknownSystem {
    /// The mappings that look like shared memory.
    shared: Vec<Range<u64>>,
    has_all_threads: bool,
}

impl System for UnknownSystem {
    fn is_shared_with_other_namespace(&self, _: u64) -> bool {
        false
    }

    fn may_be_a_namesake(&self, address: u64) -> bool {
        self.shared.iter().any(|mapping| mapping.contains(&address))
    }

    fn absent_holder(&self, id: u64, _: u64) -> Holder {
        if self.has_all_threads { Holder::EndedThread(id) } else { Holder::NotStated }
    }

    fn file_lock(&self, _: i32) -> Option<FileLock> {
        None
    }
}
