//! ELF core files, as the kernel, gdb's `gcore` and qemu write them.
//!
//! ```text
//! PT_NOTE   NT_PRSTATUS   one for each thread: its id and registers
//!           NT_PRPSINFO   the process's id and name
//!           NT_AUXV       the entry point and the vDSO
//!           NT_FILE       the mapped files
//! PT_LOAD   one for each mapping, with as much of its memory as was dumped
//! ```
//!
//! Only these notes, the stacks, and the first page of each module are read. The first page identifies a module's
//! build.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use ahash::{HashMap, HashSet};
use bstr::ByteSlice;
use object::elf::{
    DT_DEBUG, ELF_NOTE_GNU, EM_AARCH64, EM_X86_64, FileHeader64, NT_GNU_BUILD_ID, PF_W, PF_X, PT_DYNAMIC, PT_LOAD,
    PT_NOTE, ProgramHeader64,
};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian, ReadCache, ReadRef};

use super::dumper::Dumper;
use super::image::{
    FileLock, MappedModule, PAGE_SIZE, ProcessImage, ProcessMemory, System, ThreadImage, module_of_file,
};
use super::registers::ThreadRegisters;
use crate::dump::{Doubt, DumpSource, Holder, Recorder};
use crate::io::limits::TABLE_ENTRIES;
use crate::io::text::grouped;
use crate::io::{Advice, Error, Input, Message, Position, Result};
use crate::native::{Cpu, Module, ModuleKind, Store, SymbolSearch, is_anonymous};
use crate::read::common::bytes::{Fields, until_nul};
use crate::read::format::{Claim, Detector, Format, Reader, Symbolizing, elf_kind};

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
    let mappings = of(&core, &notes, &symbolizing.search)?;
    for thread in &mut notes.threads {
        // A futex need not be a mutex, and without a stack nothing can show that the thread is in a lock function.
        let has_stack = |registers: &ThreadRegisters| core.read(registers.general.stack(), &mut [0]);
        let wait = thread.registers.filter(has_stack).and_then(|registers| registers.futex_wait());
        thread.futex = wait.and_then(|wait| core.around_futex(wait.address));
        thread.own_tid = id_in_glibc(thread, &core).unwrap_or(thread.tid);
    }
    let is_shared = |path: &[u8]| is_anonymous(path) || path.starts_with(b"/dev/shm/");
    let shared = notes.files.iter().filter(|file| is_shared(&file.path)).map(|file| file.addresses.clone()).collect();
    let system = &UnknownSystem { shared, has_all_threads: !notes.are_cut };
    let language = dumper.language_of(&mappings, &core)?;
    let stacks = language.copy(&core, &Vec::from_iter(&notes.threads));
    let image =
        ProcessImage { pid: notes.pid, name: notes.name, threads: notes.threads, mappings, memory: &core, system };
    recorder.table.source = DumpSource::Core;
    dumper.add(&image, &language, &stacks, recorder)?;
    dumper.finish(recorder.log());
    Ok(())
}

/// Returns the thread id that glibc writes into locks. It differs from the id in the notes if the core was taken from
/// outside a container.
fn id_in_glibc(thread: &ThreadImage, core: &CoreFile) -> Option<u64> {
    /// Offsets in x86-64's `struct pthread`, which starts with two pointers to itself.
    const SELF_POINTERS: [u64; 2] = [0, 16];
    const TID: u64 = 720;
    let record = thread.registers?.thread_pointer?;
    let is_glibcs = SELF_POINTERS.iter().all(|&offset| core.word(record.wrapping_add(offset)) == Some(record));
    let id = core.word(record.wrapping_add(TID)).filter(|_| is_glibcs)? as u32;
    // In musl, the word at offset 24 points to the next thread, which is the thread itself in a single-threaded
    // process.
    (id.cast_signed() > 0 && core.word(record.wrapping_add(24)) != Some(record)).then_some(id.into())
}

/// The `System` of a core file, which says nothing about other processes.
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

pub type Header = FileHeader64<LittleEndian>;

pub struct Segment {
    pub addresses: Range<u64>,
    /// The file range of the part that was dumped, which may be empty.
    pub in_file: Range<u64>,
    pub is_executable: bool,
}

pub struct CoreFile {
    file: File,
    pub cpu: Cpu,
    pub length: u64,
    /// The length that the file should have, according to its program headers.
    pub whole_length: u64,
    /// The loadable segments, in address order.
    pub segments: Vec<Segment>,
    pub notes: Vec<Range<u64>>,
}

pub fn damaged(what: &str, offset: u64) -> Error {
    Error::failed(format!("the core is damaged or cut off: {what}")).at(Position::Byte(offset))
}

impl CoreFile {
    pub fn open(file: File) -> Result<CoreFile> {
        let length = file.metadata().map_err(|error| Error::io("cannot read", &error))?.len();
        let cache = ReadCache::new(&file);
        let other_cpu = || {
            Error::failed("this is no core of an x86-64 or AArch64 process")
                .advise("pipe in gdb's `thread apply all bt`")
        };
        if length < size_of::<Header>() as u64 {
            return Err(damaged("its header is not whole", length));
        }
        let header = Header::parse(&cache).ok().filter(|header| header.is_little_endian()).ok_or_else(other_cpu)?;
        let cpu = match header.e_machine(LittleEndian) {
            EM_X86_64 => Cpu::X86_64,
            EM_AARCH64 => Cpu::Aarch64,
            _ => return Err(other_cpu()),
        };
        let table = header.program_headers(LittleEndian, &cache);
        let table = table.map_err(|_| damaged("its table of segments cannot be read", header.e_phoff(LittleEndian)))?;
        let mut segments = Vec::new();
        let mut notes = Vec::new();
        for entry in table {
            let range = |(start, size): (u64, u64)| start..start.saturating_add(size);
            let in_file = range(entry.file_range(LittleEndian));
            match entry.p_type(LittleEndian) {
                PT_NOTE => notes.push(in_file),
                PT_LOAD => segments.push(Segment {
                    addresses: range((entry.p_vaddr(LittleEndian), entry.p_memsz(LittleEndian))),
                    in_file,
                    is_executable: entry.p_flags(LittleEndian) & PF_X == PF_X,
                }),
                _ => {}
            }
        }
        drop(cache);
        segments.sort_by_key(|segment| segment.addresses.start);
        let parts = segments.iter().map(|segment| &segment.in_file).chain(&notes).filter(|part| !part.is_empty());
        let whole_length = parts.map(|part| part.end).max().unwrap_or(0);
        Ok(CoreFile { file, cpu, length, whole_length, segments, notes })
    }

    pub fn segment_at(&self, address: u64) -> Option<&Segment> {
        let before = &self.segments[..self.segments.partition_point(|segment| segment.addresses.start <= address)];
        before.last().filter(|segment| segment.addresses.contains(&address))
    }

    /// Returns false if the file ends before `bytes` is full.
    pub fn read_at(&self, offset: u64, bytes: &mut [u8]) -> bool {
        self.file.read_exact_at(bytes, offset).is_ok()
    }
}

impl ProcessMemory for CoreFile {
    fn read(&self, mut address: u64, mut bytes: &mut [u8]) -> bool {
        while !bytes.is_empty() {
            let Some(Segment { addresses, in_file, .. }) = self.segment_at(address) else { return false };
            let offset = in_file.start.saturating_add(address - addresses.start);
            let count = in_file.end.saturating_sub(offset).min(addresses.end - address).min(bytes.len() as u64);
            let (part, rest) = bytes.split_at_mut(count as usize);
            if count == 0 || !self.read_at(offset, part) {
                return false;
            }
            address += count;
            bytes = rest;
        }
        true
    }
}

const NT_PRSTATUS: u32 = 1;
const NT_PRPSINFO: u32 = 3;
const NT_AUXV: u32 = 6;
const NT_FILE: u32 = 0x4649_4c45;
const AT_PHDR: u64 = 3;
const AT_ENTRY: u64 = 9;
const AT_SYSINFO_EHDR: u64 = 33;

/// The largest note that is accepted. The kernel limits its list of files to 16 MiB.
const MAX_NOTE_SIZE: u64 = 64 << 20;
/// The signals whose default action is to dump core. Any other signal merely stopped the process for a debugger.
const FATAL_SIGNALS: [(u8, &str); 10] = [
    (3, "SIGQUIT"),
    (4, "SIGILL"),
    (5, "SIGTRAP"),
    (6, "SIGABRT"),
    (7, "SIGBUS"),
    (8, "SIGFPE"),
    (11, "SIGSEGV"),
    (24, "SIGXCPU"),
    (25, "SIGXFSZ"),
    (31, "SIGSYS"),
];

pub struct MappedFile {
    pub addresses: Range<u64>,
    pub offset: u64,
    pub path: Vec<u8>,
}

/// The contents of a core's notes. Most of their bytes are vector registers, which are skipped without being read.
#[derive(Default)]
pub struct Notes {
    pub pid: u64,
    pub name: Vec<u8>,
    pub threads: Vec<ThreadImage>,
    pub files: Vec<MappedFile>,
    /// The address of the program's entry point.
    pub entry: u64,
    /// The address of the program's own program headers, which are in its first page.
    pub program_headers: u64,
    pub vdso: Option<u64>,
    pub are_cut: bool,
}

impl Notes {
    pub fn read(core: &CoreFile) -> Result<Notes> {
        let mut notes = Notes::default();
        let mut end_of_last = 0;
        for range in &core.notes {
            if range.start < end_of_last {
                return Err(damaged("two segments of notes overlap", range.start));
            }
            notes.read_segment(range, core)?;
            end_of_last = range.end;
        }
        if notes.threads.is_empty() {
            return Err(damaged("it lists no threads, as when a core from gcore has lost its end", core.length));
        }
        Ok(notes)
    }

    fn read_segment(&mut self, range: &Range<u64>, core: &CoreFile) -> Result<()> {
        let mut offset = range.start;
        while offset < range.end {
            // A note's header has three numbers, and is followed by the name of its owner.
            let mut header = [0; 16];
            if !core.read_at(offset, &mut header) {
                self.are_cut = range.end > core.length;
                break;
            }
            let [name_size, size, kind] = [0, 1, 2].map(|index| u32::from_le_bytes(header.as_chunks().0[index]));
            if header == [0; 16] {
                break;
            }
            let start = offset + 12 + u64::from(name_size).next_multiple_of(4);
            let end = start + u64::from(size);
            if end > range.end || u64::from(size) > MAX_NOTE_SIZE {
                return Err(damaged("a note is longer than its segment", offset));
            }
            if end > core.length {
                self.are_cut = true;
                break;
            }
            if header.ends_with(b"CORE") && [NT_PRSTATUS, NT_PRPSINFO, NT_AUXV, NT_FILE].contains(&kind) {
                let mut body = vec![0; size as usize];
                core.read_at(start, &mut body);
                self.add(kind, &body, core).ok_or_else(|| damaged("a note is too short for its kind", offset))?;
                TABLE_ENTRIES.check(self.threads.len() + self.files.len())?;
            }
            offset = start + u64::from(size).next_multiple_of(4);
        }
        Ok(())
    }

    fn add(&mut self, kind: u32, body: &[u8], core: &CoreFile) -> Option<()> {
        let words = |bytes: &[u8]| Vec::from_iter(bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)));
        match kind {
            NT_PRSTATUS => {
                let tid = Fields(body.get(32..)?).u32()?.into();
                let registers = Some(ThreadRegisters::from_words(core.cpu, &words(body.get(112..)?))?);
                // Every thread records the signal's number, but the thread that received the signal comes first.
                let signal = FATAL_SIGNALS.iter().find(|(number, _)| *number == body[12] && self.threads.is_empty());
                let state = signal.map(|&(_, name)| name);
                let took_fatal_signal = signal.is_some();
                self.threads.push(ThreadImage {
                    tid,
                    own_tid: tid,
                    state,
                    took_fatal_signal,
                    registers,
                    ..Default::default()
                });
            }
            NT_PRPSINFO => {
                self.pid = Fields(body.get(24..)?).u32()?.into();
                self.name = until_nul(body.get(40..56)?).to_vec();
            }
            NT_AUXV => {
                let pairs = words(body);
                let value_of = |key| pairs.as_chunks().0.iter().find(|[own, _]| *own == key).map(|&[_, value]| value);
                self.entry = value_of(AT_ENTRY).unwrap_or(0);
                self.program_headers = value_of(AT_PHDR).unwrap_or(0);
                self.vdso = value_of(AT_SYSINFO_EHDR);
            }
            _ => {
                let mut fields = Fields(body);
                let count = fields.u64()?;
                let page_size = fields.u64()?;
                let places = words(fields.bytes(count.checked_mul(24)?)?);
                for (&[start, end, pages], path) in places.as_chunks().0.iter().zip(fields.0.split_str("\0")) {
                    let offset = pages.wrapping_mul(page_size);
                    self.files.push(MappedFile { addresses: start..end, offset, path: path.to_vec() });
                }
            }
        }
        Some(())
    }
}

/// The dynamic loader's list is part of the input and may be damaged, so the walk over it is limited.
const MAX_LIBRARIES: usize = 10_000;
const MAX_DYNAMIC_ENTRIES: u64 = 1000;
const MAX_PATH: usize = 4096;

/// Offsets in the loader's `struct r_debug` and `struct link_map`.
const FIRST_LIBRARY: u64 = 8;
const LIBRARY_BIAS: u64 = 0;
const LIBRARY_PATH: u64 = 8;
const NEXT_LIBRARY: u64 = 24;

type ElfSegment = ProgramHeader64<LittleEndian>;

pub fn of(core: &CoreFile, notes: &Notes, search: &SymbolSearch) -> Result<Vec<MappedModule>> {
    let mut mappings = Vec::new();
    // Executable memory without a file is JIT code. The file mappings that are added below override these entries.
    for segment in core.segments.iter().filter(|segment| segment.is_executable) {
        let addresses = segment.addresses.clone();
        let mut module = Module::new(ModuleKind::Data, b"");
        if notes.vdso == Some(addresses.start) {
            module = Module { image: core.vdso(&addresses), ..Module::new(ModuleKind::Vdso, b"[vdso]") };
        }
        mappings.push(MappedModule { addresses, offset: 0, is_executable: true, module });
    }
    let program = search.program.as_deref();
    let main = notes.files.iter().find(|file| file.addresses.contains(&notes.entry)).map(|file| &file.path);
    let mut modules = HashMap::default();
    for file in &notes.files {
        if file.offset == 0 {
            modules.insert(&file.path, module_at(file.addresses.start, &file.path, core));
        }
        let mut module = modules.get(&file.path).cloned().unwrap_or_else(|| Module::of_mapped_file(&file.path));
        module.file = program.filter(|_| main == Some(&file.path)).map(Path::to_owned);
        // gcore omits segments that are unchanged from their files, as code is, so a missing segment counts as
        // executable.
        let is_executable = core.segment_at(file.addresses.start).is_none_or(|segment| segment.is_executable);
        mappings.push(MappedModule { addresses: file.addresses.clone(), offset: file.offset, is_executable, module });
    }
    if let (Some(program), None) = (program, main) {
        let error = || Error::failed("this is no 64-bit ELF program").in_file(&program.display().to_string());
        let (entry, segments) = segments_of_file(program).ok_or_else(error)?;
        // The load bias is the difference between the entry points in the core and in the file.
        let bias = notes.entry.wrapping_sub(entry);
        let first_page = notes.program_headers & !(PAGE_SIZE as u64 - 1);
        let module = module_at(first_page, program.as_os_str().as_encoded_bytes(), core);
        mappings.extend(mappings_of(&segments, bias, &Module { file: Some(program.into()), ..module }));
        if notes.files.is_empty() {
            add_libraries(&segments, bias, core, search, &mut mappings);
        }
    }
    Ok(mappings)
}

/// Returns the module whose first page is mapped at `address`.
fn module_at(address: u64, path: &[u8], core: &CoreFile) -> Module {
    let mut module = module_of_file(path, address, core);
    let mut page = [0; PAGE_SIZE];
    if core.read(address, &mut page)
        && let Some((_, segments)) = segments_in(&page[..])
    {
        module.build_id = build_id_in(&page, &segments);
        module.after_header = module.build_id.is_none().then(|| unchanging_part(&page, &segments).to_vec());
    }
    module
}

fn build_id_in(page: &[u8], segments: &[ElfSegment]) -> Option<Vec<u8>> {
    for segment in segments {
        let Ok(Some(mut notes)) = segment.notes(LittleEndian, page) else { continue };
        while let Ok(Some(note)) = notes.next() {
            if note.name() == ELF_NOTE_GNU && note.n_type(LittleEndian) == NT_GNU_BUILD_ID && !note.desc().is_empty() {
                return Some(note.desc().to_vec());
            }
        }
    }
    None
}

/// Returns the part of a file's first page that neither the running program nor `strip` changes. That excludes the ELF
/// header, which `strip` rewrites.
fn unchanging_part<'p>(page: &'p [u8], segments: &[ElfSegment]) -> &'p [u8] {
    let table_end = size_of::<Header>() + size_of_val(segments);
    let first = segments.iter().find(|segment| segment.p_type(LittleEndian) == PT_LOAD);
    let read_only =
        first.filter(|first| first.p_flags(LittleEndian) & PF_W != PF_W && first.p_offset(LittleEndian) == 0);
    let end = read_only.map_or(table_end, |first| first.p_filesz(LittleEndian) as usize);
    page.get(size_of::<Header>()..end.min(page.len())).unwrap_or_default()
}

/// Returns the entry point and the program headers of an ELF file.
fn segments_in<'d>(data: impl ReadRef<'d>) -> Option<(u64, Vec<ElfSegment>)> {
    let header = Header::parse(data).ok()?;
    Some((header.e_entry(LittleEndian), header.program_headers(LittleEndian, data).ok()?.to_vec()))
}

fn segments_of_file(path: &Path) -> Option<(u64, Vec<ElfSegment>)> {
    segments_in(&ReadCache::new(path.is_file().then(|| File::open(path))?.ok()?))
}

fn mappings_of(segments: &[ElfSegment], bias: u64, module: &Module) -> impl Iterator<Item = MappedModule> {
    segments.iter().filter(|segment| segment.p_type(LittleEndian) == PT_LOAD).map(move |segment| {
        let start = segment.p_vaddr(LittleEndian).wrapping_add(bias);
        let (offset, size) = segment.file_range(LittleEndian);
        let is_executable = segment.p_flags(LittleEndian) & PF_X == PF_X;
        MappedModule { addresses: start..start.saturating_add(size), offset, is_executable, module: module.clone() }
    })
}

/// Finds the libraries by walking the dynamic loader's `link_map` list. This is for cores that list no files, such as
/// qemu's.
fn add_libraries(
    program: &[ElfSegment],
    bias: u64,
    core: &CoreFile,
    search: &SymbolSearch,
    mappings: &mut Vec<MappedModule>,
) {
    let mut next = loader_state(program, bias, core).and_then(|state| core.word(state.wrapping_add(FIRST_LIBRARY)));
    let mut seen = HashSet::default();
    while let Some(entry) = next.filter(|&entry| entry != 0 && seen.len() < MAX_LIBRARIES && seen.insert(entry)) {
        let field = |offset| core.word(entry.wrapping_add(offset));
        next = field(NEXT_LIBRARY);
        // In that list the program itself has no path, and the vDSO has a name without a slash.
        let path = field(LIBRARY_PATH).map(|address| text_at(address, core)).filter(|path| path.contains(&b'/'));
        let (Some(path), Some(bias)) = (path, field(LIBRARY_BIAS)) else { continue };
        let mut page = [0; PAGE_SIZE];
        let in_core = core.read(bias, &mut page).then(|| segments_in(&page[..])).flatten();
        if let Some((_, segments)) = in_core.or_else(|| segments_of_file(&search.local_path(&path))) {
            mappings.extend(mappings_of(&segments, bias, &module_at(bias, &path, core)));
        }
    }
}

/// Returns the address of `struct r_debug`, which the loader writes into the program's dynamic section.
fn loader_state(program: &[ElfSegment], bias: u64, core: &CoreFile) -> Option<u64> {
    let dynamic = program.iter().find(|segment| segment.p_type(LittleEndian) == PT_DYNAMIC)?;
    let start = dynamic.p_vaddr(LittleEndian).wrapping_add(bias);
    let count = (dynamic.p_memsz(LittleEndian) / 16).min(MAX_DYNAMIC_ENTRIES);
    let mut entries = (0..count).map(|index| start.wrapping_add(16 * index));
    let entry = entries.find(|&entry| core.word(entry) == Some(DT_DEBUG.0 as u64))?;
    core.word(entry.wrapping_add(8))
}

/// Reads a C string, or as much of it as the core holds.
fn text_at(address: u64, core: &CoreFile) -> Vec<u8> {
    let mut text = Vec::new();
    while text.len() < MAX_PATH && !text.contains(&0) {
        let next = address.wrapping_add(text.len() as u64);
        let mut rest_of_page = vec![0; PAGE_SIZE - next as usize % PAGE_SIZE];
        if !core.read(next, &mut rest_of_page) {
            break;
        }
        text.extend(rest_of_page);
    }
    until_nul(&text).to_vec()
}
