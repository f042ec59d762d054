//! The records that say what is mapped where.

use std::borrow::Cow;

use byteorder::LittleEndian;
use linux_perf_data::linux_perf_event_reader::constants::{PERF_RECORD_MISC_MMAP_BUILD_ID, PERF_RECORD_MISC_MMAP_DATA};
use linux_perf_data::linux_perf_event_reader::{CpuMode, Mmap2FileId, Mmap2Record, MmapRecord, RecordType};

use super::header::KERNEL;
use super::records::Record;
use super::tasks::Process;
use crate::io::Result;
use crate::native::{AddressSpace, Mapping, Module, ModuleKind, Modules, is_anonymous};
use crate::read::common::bytes::{Fields, until_nul};
use crate::symbol::DELETED;
use crate::symbol::perf::is_jit_dump;

/// The offset of the build id's length in a record's body.
const BUILD_ID_LENGTH_AT: usize = 32;

pub struct MappingRecord<'a> {
    pub pid: i32,
    pub tid: i32,
    pub mode: CpuMode,
    start: u64,
    length: u64,
    file_offset: u64,
    is_executable: bool,
    path: Cow<'a, [u8]>,
    build_id: Option<Vec<u8>>,
    inode: Option<u64>,
}

impl<'a> MappingRecord<'a> {
    pub fn parse(record: Record<'a>) -> Option<MappingRecord<'a>> {
        // `perf inject --jit` puts the file's mode where the protection belongs, so only this tells.
        let is_executable = record.misc & PERF_RECORD_MISC_MMAP_DATA == 0;
        if record.kind == RecordType::MMAP {
            let map = MmapRecord::parse::<LittleEndian>(record.body.into(), record.misc).ok()?;
            return Some(MappingRecord {
                pid: map.pid,
                tid: map.tid,
                mode: map.cpu_mode,
                start: map.address,
                length: map.length,
                file_offset: map.page_offset,
                is_executable,
                path: map.path.as_slice(),
                build_id: None,
                inode: None,
            });
        }
        // linux-perf-data would panic on a longer build id.
        if record.misc & PERF_RECORD_MISC_MMAP_BUILD_ID != 0 && *record.body.get(BUILD_ID_LENGTH_AT)? > 20 {
            return None;
        }
        let map = Mmap2Record::parse::<LittleEndian>(record.body.into(), record.misc).ok()?;
        let (build_id, inode) = match map.file_id {
            Mmap2FileId::BuildId(id) => ((!id.is_empty()).then_some(id), None),
            Mmap2FileId::InodeAndVersion(file) => (None, Some(file.inode)),
        };
        Some(MappingRecord {
            pid: map.pid,
            tid: map.tid,
            mode: map.cpu_mode,
            start: map.address,
            length: map.length,
            file_offset: map.page_offset,
            is_executable,
            path: map.path.as_slice(),
            build_id,
            inode,
        })
    }

    /// A JIT maps its jitdump file only so that the recording has its path.
    pub fn jit_dump(&self, process: &Process) -> Option<Module> {
        let container = process.container.as_ref().map(|container| container.file_system.clone());
        is_jit_dump(&self.path).then(|| Module { container, ..Module::new(ModuleKind::JitDump, &self.path) })
    }

    pub fn add_to_process(&self, process: &mut Process, modules: &mut Modules<'_>) -> Result<()> {
        let has_jit_code = process.has_jit_code();
        let Process { space, container, .. } = process;
        let path = self.path.strip_suffix(DELETED).unwrap_or(&self.path);
        let is_anonymous = is_anonymous(path);
        if is_anonymous && self.is_executable {
            // A JIT changes the protection of its pages again and again, and its functions stay where they are.
            if has_jit_code {
                return Ok(());
            }
            let mut map = Module::new(ModuleKind::Jit, format!("/tmp/perf-{}.map", self.pid).as_bytes());
            map.file = container.as_ref().and_then(|container| container.jit_map());
            let module = modules.add(&map)?;
            space.map(self.start, self.length, Mapping { module, bias: 0, is_executable: true });
            return Ok(());
        }
        let kind = match path {
            b"[vdso]" if self.start > u32::MAX.into() => ModuleKind::Vdso,
            _ if is_anonymous || !self.is_executable || !path.starts_with(b"/") => ModuleKind::Data,
            _ if path.len() < self.path.len() => ModuleKind::DeletedFile,
            _ => ModuleKind::File,
        };
        let file_offset = if kind == ModuleKind::Vdso { 0 } else { self.file_offset };
        let bias = self.start.wrapping_sub(file_offset);
        let module = modules.add(&Module {
            build_id: self.build_id.clone(),
            inode: self.inode,
            container: container.as_ref().map(|container| container.file_system.clone()),
            ..Module::new(kind, path)
        })?;
        space.map(self.start, self.length, Mapping { module, bias, is_executable: self.is_executable });
        Ok(())
    }

    pub fn add_to_kernel(&self, space: &mut AddressSpace, modules: &mut Modules<'_>) -> Result<()> {
        // The kernel's name is followed by the name of a symbol, and the offset field holds that symbol's address.
        let (module, bias) = match self.path.strip_prefix(KERNEL) {
            Some(symbol) => {
                let kernel = &mut modules.provenance.kernel;
                kernel.landmark = (self.file_offset != 0).then(|| (symbol.to_vec(), self.file_offset));
                if let Some(build_id) = &self.build_id {
                    kernel.build_id = build_id.clone();
                }
                (modules.add(&Module::new(ModuleKind::Kernel, KERNEL))?, 0)
            }
            None => {
                let module = Module::new(ModuleKind::KernelModule(self.start), &self.path);
                (modules.add(&Module { build_id: self.build_id.clone(), ..module })?, self.start)
            }
        };
        // Without the right to see the kernel's addresses, perf records none.
        if self.start != 0 {
            space.unmap(module);
            space.map(self.start, self.length, Mapping { module, bias, is_executable: true });
        }
        Ok(())
    }
}

/// Returns the kernel's address space. Until a recording says where the kernel is, every address there counts as the
/// kernel's.
pub fn kernel_space(modules: &mut Modules<'_>) -> Result<AddressSpace> {
    let mut space = AddressSpace::default();
    let module = modules.add(&Module::new(ModuleKind::Kernel, KERNEL))?;
    space.map(0, u64::MAX, Mapping { module, bias: 0, is_executable: true });
    Ok(space)
}

/// Code that the kernel has made while it ran, such as a BPF program.
pub struct KernelFunction<'a> {
    start: u64,
    length: u32,
    is_removed: bool,
    name: &'a [u8],
}

impl<'a> KernelFunction<'a> {
    pub fn parse(body: &'a [u8]) -> Option<KernelFunction<'a>> {
        let mut fields = Fields(body);
        let start = fields.u64()?;
        let length = fields.u32()?;
        let kind_and_flags = fields.u32()?;
        Some(KernelFunction { start, length, is_removed: kind_and_flags >> 16 & 1 == 1, name: until_nul(fields.0) })
    }

    pub fn add_to_kernel(&self, space: &mut AddressSpace, modules: &mut Modules<'_>) -> Result<()> {
        let module = modules.add(&Module::new(ModuleKind::Function, self.name))?;
        if !self.is_removed {
            space.map(self.start, self.length.into(), Mapping { module, bias: self.start, is_executable: true });
        }
        Ok(())
    }
}
