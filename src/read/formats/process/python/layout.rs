//! Where each version of CPython keeps the fields that are read. `scripts/python-offsets` prints these numbers from a
//! version's own headers.
//!
//! From 3.13, `_PyRuntime` starts with a table of the offsets, `_Py_DebugOffsets`, and the numbers here are then the
//! places in that table.

use super::super::pages::Pages;

#[derive(Clone, Copy)]
pub struct Layout {
    pub minor: u8,
    pub is_free_threaded: bool,
    pub first_interpreter: u64,
    pub interpreter: InterpreterLayout,
    pub thread: ThreadLayout,
    pub frame: FrameLayout,
    pub code: CodeLayout,
}

#[derive(Clone, Copy)]
pub struct InterpreterLayout {
    pub next: u64,
    pub first_thread: u64,
    pub modules: u64,
    /// Up to 3.11 this is the GIL's offset in `_PyRuntime`. Later it is that of the interpreter's pointer to its GIL.
    pub gil: u64,
}

#[derive(Clone, Copy)]
pub struct ThreadLayout {
    pub next: u64,
    pub interpreter: u64,
    pub thread_id: u64,
    /// 3.10 has no such field.
    pub native_id: u64,
    /// In 3.11, it is the `_PyCFrame` that points to the innermost frame, at this offset. 3.12 has it at offset 0.
    pub innermost_frame: u64,
    /// Up to 3.12, this points to a chain of `_PyCFrame`s on the native stack, one for each call of the evaluation loop.
    pub c_frame: u64,
}

#[derive(Clone, Copy)]
pub struct FrameLayout {
    pub previous: u64,
    pub code: u64,
    pub instruction: u64,
    /// This is `is_entry` in 3.11, and `owner` later.
    pub kind: u64,
    /// Without the GIL, each thread runs a copy of the bytecode, from 3.14.
    pub copy_index: u64,
}

#[derive(Clone, Copy)]
pub struct CodeLayout {
    pub file: u64,
    pub name: u64,
    pub line_table: u64,
    pub first_line: u64,
    pub bytecode: u64,
    pub copies: u64,
}

const PYTHON_3_10: Layout = Layout {
    minor: 10,
    is_free_threaded: false,
    first_interpreter: 32,
    interpreter: InterpreterLayout { next: 0, first_thread: 8, modules: 856, gil: 352 },
    thread: ThreadLayout { next: 8, interpreter: 16, thread_id: 176, native_id: 0, innermost_frame: 24, c_frame: 48 },
    frame: FrameLayout { previous: 24, code: 32, instruction: 96, kind: 0, copy_index: 0 },
    code: CodeLayout { file: 104, name: 112, line_table: 120, first_line: 40, bytecode: 0, copies: 0 },
};

const PYTHON_3_11: Layout = Layout {
    minor: 11,
    is_free_threaded: false,
    first_interpreter: 40,
    interpreter: InterpreterLayout { next: 0, first_thread: 16, modules: 888, gil: 360 },
    thread: ThreadLayout { next: 8, interpreter: 16, thread_id: 152, native_id: 160, innermost_frame: 8, c_frame: 56 },
    frame: FrameLayout { previous: 48, code: 32, instruction: 56, kind: 68, copy_index: 0 },
    code: CodeLayout { file: 112, name: 128, line_table: 136, first_line: 72, bytecode: 184, copies: 0 },
};

const PYTHON_3_12: Layout = Layout {
    minor: 12,
    is_free_threaded: false,
    first_interpreter: 40,
    interpreter: InterpreterLayout { next: 0, first_thread: 72, modules: 944, gil: 384 },
    thread: ThreadLayout { next: 8, interpreter: 16, thread_id: 136, native_id: 144, innermost_frame: 0, c_frame: 56 },
    frame: FrameLayout { previous: 8, code: 0, instruction: 56, kind: 70, copy_index: 0 },
    code: CodeLayout { file: 112, name: 128, line_table: 136, first_line: 68, bytecode: 192, copies: 0 },
};

const TABLE_3_13: Layout = Layout {
    minor: 13,
    is_free_threaded: false,
    first_interpreter: 40,
    interpreter: InterpreterLayout { next: 64, first_thread: 72, modules: 88, gil: 112 },
    thread: ThreadLayout {
        next: 168,
        interpreter: 176,
        thread_id: 192,
        native_id: 200,
        innermost_frame: 184,
        c_frame: 0,
    },
    frame: FrameLayout { previous: 232, code: 240, instruction: 248, kind: 264, copy_index: 0 },
    code: CodeLayout { file: 280, name: 296, line_table: 304, first_line: 312, bytecode: 344, copies: 0 },
};

const TABLE_3_14: Layout = Layout {
    minor: 14,
    is_free_threaded: false,
    first_interpreter: 40,
    interpreter: InterpreterLayout { next: 64, first_thread: 72, modules: 96, gil: 120 },
    thread: ThreadLayout {
        next: 192,
        interpreter: 200,
        thread_id: 216,
        native_id: 224,
        innermost_frame: 208,
        c_frame: 0,
    },
    frame: FrameLayout { previous: 256, code: 264, instruction: 272, kind: 288, copy_index: 304 },
    code: CodeLayout { file: 320, name: 336, line_table: 344, first_line: 352, bytecode: 384, copies: 392 },
};

const TABLE_3_15: Layout = Layout {
    minor: 15,
    is_free_threaded: false,
    first_interpreter: 40,
    interpreter: InterpreterLayout { next: 64, first_thread: 72, modules: 96, gil: 120 },
    thread: ThreadLayout {
        next: 192,
        interpreter: 200,
        thread_id: 240,
        native_id: 248,
        innermost_frame: 208,
        c_frame: 0,
    },
    frame: FrameLayout { previous: 320, code: 328, instruction: 336, kind: 352, copy_index: 368 },
    code: CodeLayout { file: 384, name: 400, line_table: 408, first_line: 416, bytecode: 448, copies: 456 },
};

const TABLE_COOKIE: [u8; 8] = *b"xdebugpy";
const TABLE_FREE_THREADED: u64 = 16;
/// The layouts are fixed from a version's first release candidate, whose level in `PY_VERSION_HEX` is this.
const CANDIDATE_LEVEL: u32 = 0xc;

impl Layout {
    /// `version` is `PY_VERSION_HEX`, and `runtime` the address of `_PyRuntime`. Returns `None` for an unknown version.
    pub fn of(version: u32, runtime: u64, memory: &Pages<'_>) -> Option<Layout> {
        if version >> 4 & 0xf < CANDIDATE_LEVEL {
            return None;
        }
        match version >> 16 {
            0x30a => Some(PYTHON_3_10),
            0x30b => Some(PYTHON_3_11),
            0x30c => Some(PYTHON_3_12),
            0x30d => TABLE_3_13.looked_up(runtime, memory),
            0x30e => TABLE_3_14.looked_up(runtime, memory),
            0x30f => TABLE_3_15.looked_up(runtime, memory),
            _ => None,
        }
    }

    /// Replaces each place in the table by the offset that stands there.
    fn looked_up(mut self, runtime: u64, memory: &Pages<'_>) -> Option<Layout> {
        if memory.array(runtime, 0)? != TABLE_COOKIE {
            return None;
        }
        self.is_free_threaded = memory.u64(runtime, TABLE_FREE_THREADED)? != 0;
        let Layout { first_interpreter, interpreter, thread, frame, code, .. } = &mut self;
        let places = [
            vec![
                first_interpreter,
                &mut interpreter.next,
                &mut interpreter.first_thread,
                &mut interpreter.modules,
                &mut interpreter.gil,
            ],
            vec![
                &mut thread.next,
                &mut thread.interpreter,
                &mut thread.thread_id,
                &mut thread.native_id,
                &mut thread.innermost_frame,
            ],
            vec![&mut frame.previous, &mut frame.code, &mut frame.instruction, &mut frame.kind, &mut frame.copy_index],
            vec![
                &mut code.file,
                &mut code.name,
                &mut code.line_table,
                &mut code.first_line,
                &mut code.bytecode,
                &mut code.copies,
            ],
        ];
        for place in places.into_iter().flatten().filter(|place| **place != 0) {
            *place = memory.u64(runtime, *place)?;
        }
        Some(self)
    }

    /// Returns the size of `PyObject`, with which every object starts. Its last word is the object's type.
    pub fn header_size(&self) -> u64 {
        if self.is_free_threaded { 32 } else { 16 }
    }

    /// Returns the offset of `last_holder` in the GIL. The word `locked` follows it.
    pub fn gil_holder(&self) -> u64 {
        if self.is_free_threaded { 16 } else { 8 }
    }

    /// Returns the size of the GIL, with its mutexes and condition variables, on x86-64. AArch64's are a little larger.
    pub fn gil_size(&self) -> u64 {
        self.gil_holder() + 200
    }

    /// Returns the offset of `ht_cached_keys` in a class, counted from the end of the object's header.
    pub fn cached_keys(&self) -> u64 {
        match self.minor {
            ..=11 => 856,
            12..=14 => 864,
            _ => 872,
        }
    }
}
