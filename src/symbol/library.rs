//! Tells a program's own frames from those of its runtime and its libraries, and knows the functions in which threads
//! start.

use bstr::ByteSlice;

use super::basename;

/// The canonical names of library functions start with these.
const NAME_PREFIXES: &str = "
    std:: core:: alloc:: gnu_cxx:: cxxabiv1:: boost:: absl:: Absl parking_lot lock_api:: crossbeam tokio:: mio:: rayon_core::
    pybind11:: nanobind::
    java. javax. jdk. sun. com.sun. kotlin.
    runtime. runtime/ internal/ sync. sync/ syscall. time. os. os/ io. bufio. net. net/ context. crypto/ database/sql.
    futex_ lll_ pthread_";

/// The source files of libraries have one of these in their paths.
const FOLDERS: &str = "
    /usr/include/ /usr/lib/gcc/ /include/c++/ libstdc++-v3/ /libcxx/
    sysdeps/ nptl/ libio/ stdio-common/ csu/ glibc- malloc/malloc.c malloc/arena.c musl- ../src_musl/
    /rustc/ library/std/ library/core/ library/alloc/ /.cargo/registry/ /rust/deps/ _cgo_gotypes.go";

/// The modules of Python's standard library in which threads start and wait. py-spy prints no more of their paths.
const PYTHON_MODULES: &str = "
    threading.py queue.py selectors.py socket.py socketserver.py subprocess.py ssl.py runpy.py contextlib.py
    concurrent/ multiprocessing/ asyncio/ logging/ importlib/ <frozen";

/// The file names of the C library start with these, in glibc and in musl.
const C_LIBRARIES: &str = "libc.so libc-2. libc.musl libpthread ld-linux ld-2. ld-musl";
const OTHER_MODULES: &str =
    "libstdc++ libc++ libgcc_s libm.so librt libabsl libglib- libsystem_ libdyld libffi [vdso] linux-vdso";

fn starts_with_any(text: &[u8], prefixes: &str) -> bool {
    prefixes.split_ascii_whitespace().any(|prefix| text.starts_with_str(prefix))
}

/// Whether a source file belongs to a Python package that pip, conda or the system has installed.
pub fn is_installed_package(file: &[u8]) -> bool {
    file.contains_str("/site-packages/") || file.contains_str("/dist-packages/")
}

pub fn is_c_library(module: &[u8]) -> bool {
    starts_with_any(basename(module), C_LIBRARIES)
}

/// Returns the module's name if `file` is Python source: `queue` for `/usr/lib/python3/queue.py`.
pub(super) fn python_module(file: &[u8]) -> Option<&[u8]> {
    basename(file).strip_suffix(b".py")
}

/// Whether a frame is a library's. `printed` is the name as the input has it. `file` and `module` are empty where they
/// are not known.
pub(super) fn is_library_frame(printed: &[u8], canonical: &[u8], file: &[u8], module: &[u8]) -> bool {
    if python_module(file).is_some() || file.starts_with(b"<frozen") {
        let is_installed = file.contains_str("/lib/python") && !file.contains_str("-packages/");
        return is_installed || starts_with_any(file, PYTHON_MODULES);
    }
    // C and C++ reserve the names that start with an underscore for libraries. The underscore of a mangled name does
    // not count.
    let is_reserved = printed.starts_with(b"_") && !super::is_mangled(printed) || printed.starts_with(b"::_");
    is_reserved
        || starts_with_any(canonical, NAME_PREFIXES)
        || canonical.contains_str("$$Lambda")
        || FOLDERS.split_ascii_whitespace().any(|folder| file.contains_str(folder))
        || is_c_library(module)
        || module.contains_str("/lib-dynload/")
        || starts_with_any(basename(module), OTHER_MODULES)
}

const ENTRY_POINTS: [&str; 18] = [
    "main",
    "start",
    "libc_start_main",
    "clone",
    "clone3",
    "thread_start",
    "start_thread",
    "start_wqthread",
    "RtlUserThreadStart",
    "ret_from_fork",
    "ret_from_fork_asm",
    "secondary_startup_64",
    "secondary_startup_64_no_verify",
    "common_startup_64",
    "<module>",
    "bootstrap",
    "run_module_as_main",
    "runtime.goexit",
];

/// Whether threads start in this function. A stack that ends in one has probably not been cut short.
pub fn is_entry_point(name: &[u8]) -> bool {
    let name = name.rsplit(|&byte| byte == b'`').next().unwrap_or(name);
    let name = super::frame::without_mark(super::frame::without_position(name));
    let bare = name.strip_prefix(b"__GI_").unwrap_or(name).trim_start_with(|letter| letter == '_');
    ENTRY_POINTS.iter().any(|entry| entry.as_bytes() == bare)
        || name.ends_with(b".main")
        || name.ends_with(b"Thread._bootstrap")
        || name.ends_with(b".run") && !name.ends_with(b".Continuation.run")
        || name.starts_with(b"created by ")
}
