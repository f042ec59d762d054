//! The numbers of the fields that are used, by message.

/// The only field of `Trace`.
pub const PACKET: u32 = 1;

pub mod packet {
    pub const FTRACE_EVENTS: u32 = 1;
    pub const PROCESS_TREE: u32 = 2;
    pub const TRUSTED_UID: u32 = 3;
    pub const CLOCK_SNAPSHOT: u32 = 6;
    pub const TIMESTAMP: u32 = 8;
    pub const SEQUENCE_ID: u32 = 10;
    pub const TRACK_EVENT: u32 = 11;
    pub const INTERNED_DATA: u32 = 12;
    pub const SEQUENCE_FLAGS: u32 = 13;
    pub const STATE_CLEARED: u32 = 41;
    pub const PREVIOUS_DROPPED: u32 = 42;
    pub const PROFILE_PACKET: u32 = 37;
    pub const PROCESS_DESCRIPTOR: u32 = 43;
    pub const THREAD_DESCRIPTOR: u32 = 44;
    pub const COMPRESSED_PACKETS: u32 = 50;
    pub const STREAMING_PROFILE: u32 = 54;
    pub const HEAP_GRAPH: u32 = 56;
    pub const CLOCK_ID: u32 = 58;
    pub const DEFAULTS: u32 = 59;
    pub const TRACK_DESCRIPTOR: u32 = 60;
    pub const PERF_SAMPLE: u32 = 66;
    pub const MEMORY_SNAPSHOT: u32 = 73;
    pub const STREAMING_ALLOCATION: u32 = 74;
    pub const TRUSTED_PID: u32 = 79;
    pub const TRANSLATION_TABLE: u32 = 82;
    pub const FIRST_ON_SEQUENCE: u32 = 87;
    pub const MACHINE_ID: u32 = 98;
    pub const ZSTD_COMPRESSED_PACKETS: u32 = 133;
    pub const STACK_SAMPLE: u32 = 135;
    /// What says who wrote the packet.
    pub const WRITER: [u32; 4] = [TRUSTED_UID, SEQUENCE_ID, TRUSTED_PID, MACHINE_ID];
    /// What describes the trace, its machine, its programs or its schema, and profiles that hold their own state.
    pub const DESCRIPTIONS: [u32; 34] = [
        5, 33, 34, 35, 36, 37, 45, 47, 48, 51, 54, 56, 61, 64, 67, 69, 72, 89, 90, 99, 100, 101, 102, 103, 107, 111,
        122, 123, 124, 125, 126, 127, 128, 130,
    ];

    /// Whether a field is a message and not a number. It is known for the fields whose key is one byte.
    pub fn has_body(number: u32) -> Option<bool> {
        match number {
            TRUSTED_UID | TIMESTAMP | SEQUENCE_ID | SEQUENCE_FLAGS => Some(false),
            FTRACE_EVENTS..=INTERNED_DATA => Some(true),
            _ => None,
        }
    }
}

pub mod track_event {
    pub const TIMESTAMP_DELTA_US: u32 = 1;
    pub const THREAD_TIME_DELTA_US: u32 = 2;
    pub const CATEGORY_IIDS: u32 = 3;
    pub const DEBUG_ANNOTATIONS: u32 = 4;
    pub const LEGACY_EVENT: u32 = 6;
    pub const INSTRUCTION_COUNT_DELTA: u32 = 8;
    pub const TYPE: u32 = 9;
    pub const NAME_IID: u32 = 10;
    pub const TRACK_UUID: u32 = 11;
    pub const EXTRA_COUNTER_VALUES: u32 = 12;
    pub const TIMESTAMP_ABSOLUTE_US: u32 = 16;
    pub const THREAD_TIME_ABSOLUTE_US: u32 = 17;
    pub const CATEGORIES: u32 = 22;
    pub const NAME: u32 = 23;
    pub const COUNTER_VALUE: u32 = 30;
    pub const EXTRA_COUNTER_TRACK_UUIDS: u32 = 31;
    pub const EXTRA_DOUBLE_COUNTER_TRACK_UUIDS: u32 = 45;
    /// Its time, its thread's CPU time and its thread's instructions, each as a difference or in full.
    pub const TIMES: [u32; 6] = [1, 16, 2, 17, 8, 20];
    /// The values of counters, whole or not, and their tracks.
    pub const COUNTERS: [u32; 6] = [30, 44, 12, 46, 31, 45];
    /// The flows that pass through it or end in it, in their old and new forms.
    pub const FLOWS: [u32; 4] = [36, 42, 47, 48];
}

pub mod ftrace_bundle {
    pub const CPU: u32 = 1;
    pub const EVENT: u32 = 2;
    pub const LOST_EVENTS: u32 = 3;
    pub const COMPACT_SCHED: u32 = 4;
    pub const FTRACE_CLOCK: u32 = 5;
    pub const FTRACE_TIMESTAMP: u32 = 6;
    pub const BOOT_TIMESTAMP: u32 = 7;
    pub const CLOCK_UNSPECIFIED: u64 = 0;
    pub const CLOCK_GLOBAL: u64 = 2;
    pub const CLOCK_MONO_RAW: u64 = 4;
}

pub mod ftrace_event {
    pub const TIMESTAMP: u32 = 1;
    pub const PID: u32 = 2;
    pub const PRINT: u32 = 3;
    pub const SCHED_SWITCH: u32 = 4;
    pub const PRINT_BUF: u32 = 2;
}

pub mod compact_sched {
    pub const SWITCH_TIMESTAMP: u32 = 1;
    pub const WAKING_TIMESTAMP: u32 = 7;
}

pub mod legacy_event {
    pub const NAME_IID: u32 = 1;
    pub const PHASE: u32 = 2;
    pub const DURATION_US: u32 = 3;
    pub const THREAD_DURATION_US: u32 = 4;
    pub const UNSCOPED_ID: u32 = 6;
    pub const ID_SCOPE: u32 = 7;
    pub const LOCAL_ID: u32 = 10;
    pub const GLOBAL_ID: u32 = 11;
    pub const PID_OVERRIDE: u32 = 18;
    pub const TID_OVERRIDE: u32 = 19;
}

pub mod debug_annotation {
    pub const NAME_IID: u32 = 1;
    pub const BOOL_VALUE: u32 = 2;
    pub const UINT_VALUE: u32 = 3;
    pub const INT_VALUE: u32 = 4;
    pub const DOUBLE_VALUE: u32 = 5;
    pub const STRING_VALUE: u32 = 6;
    pub const LEGACY_JSON_VALUE: u32 = 9;
    pub const NAME: u32 = 10;
    pub const DICT_ENTRIES: u32 = 11;
    pub const ARRAY_VALUES: u32 = 12;
    pub const STRING_VALUE_IID: u32 = 17;
}

pub mod interned_data {
    pub const EVENT_CATEGORIES: u32 = 1;
    pub const EVENT_NAMES: u32 = 2;
    pub const ANNOTATION_NAMES: u32 = 3;
    pub const KERNEL_SYMBOLS: u32 = 26;
    pub const ANNOTATION_STRINGS: u32 = 29;
    pub const ENTRY_IID: u32 = 1;
    pub const ENTRY_TEXT: u32 = 2;
    /// The strings of annotations, source locations with and without symbols, the bodies of log messages, the names of
    /// histograms, and correlation ids.
    pub const ARGUMENT_VALUES: [u32; 6] = [ANNOTATION_STRINGS, 4, 28, 20, 25, 43];
}

pub mod track_descriptor {
    pub const UUID: u32 = 1;
    pub const NAME: u32 = 2;
    pub const PROCESS: u32 = 3;
    pub const THREAD: u32 = 4;
    pub const PARENT_UUID: u32 = 5;
    pub const COUNTER: u32 = 8;
    pub const DISALLOW_MERGING: u32 = 9;
    pub const STATIC_NAME: u32 = 10;
    pub const ATRACE_NAME: u32 = 13;
}

pub mod thread_descriptor {
    pub const PID: u32 = 1;
    pub const TID: u32 = 2;
    pub const NAME: u32 = 5;
    pub const REFERENCE_TIMESTAMP_US: u32 = 6;
    pub const REFERENCE_THREAD_TIME_US: u32 = 7;
}

pub mod process_descriptor {
    pub const PID: u32 = 1;
    pub const NAME: u32 = 6;
}

pub mod counter_descriptor {
    pub const TYPE: u32 = 1;
    pub const UNIT_MULTIPLIER: u32 = 4;
    pub const IS_INCREMENTAL: u32 = 5;
    pub const TYPE_THREAD_TIME: u64 = 1;
}

pub mod process_tree {
    pub const PROCESS: u32 = 1;
    pub const PROCESS_PID: u32 = 1;
    pub const CMDLINE: u32 = 3;
    pub const THREAD: u32 = 2;
    pub const TID: u32 = 1;
    pub const THREAD_NAME: u32 = 2;
    pub const TGID: u32 = 3;
}

pub mod memory_snapshot {
    pub const GLOBAL_DUMP_ID: u32 = 1;
    pub const LEVEL_OF_DETAIL: u32 = 2;
    pub const DETAIL_FULL: u64 = 0;
}

pub mod translation_table {
    pub const SLICE_NAME: u32 = 4;
    pub const KEY: u32 = 1;
    pub const VALUE: u32 = 2;
}
