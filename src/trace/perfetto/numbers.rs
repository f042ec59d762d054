//! The numbers of the fields that are used, by message. Those of small messages stand where they are read.

/// The only field of `Trace`.
pub const PACKET: u32 = 1;

pub mod packet {
    pub const FTRACE_EVENTS: u32 = 1;
    pub const PROCESS_TREE: u32 = 2;
    pub const CLOCK_SNAPSHOT: u32 = 6;
    pub const TIMESTAMP: u32 = 8;
    pub const SEQUENCE_ID: u32 = 10;
    pub const TRACK_EVENT: u32 = 11;
    pub const INTERNED_DATA: u32 = 12;
    pub const SEQUENCE_FLAGS: u32 = 13;
    pub const STATE_CLEARED: u32 = 41;
    pub const PREVIOUS_DROPPED: u32 = 42;
    pub const THREAD_DESCRIPTOR: u32 = 44;
    pub const COMPRESSED_PACKETS: u32 = 50;
    pub const CLOCK_ID: u32 = 58;
    pub const DEFAULTS: u32 = 59;
    pub const TRACK_DESCRIPTOR: u32 = 60;
    pub const MEMORY_SNAPSHOT: u32 = 73;
    pub const FIRST_ON_SEQUENCE: u32 = 87;
    /// `trusted_uid` and `trusted_pid`, and `machine_id`.
    pub const WRITER: [u32; 3] = [3, 79, 98];
    /// What describes the trace, its machine, its programs or its schema, and profiles that hold their own state.
    pub const DESCRIPTIONS: [u32; 18] = [5, 33, 34, 35, 36, 37, 43, 45, 47, 48, 51, 54, 61, 64, 67, 69, 72, 82];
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
}

pub mod ftrace_bundle {
    pub const CPU: u32 = 1;
    pub const EVENT: u32 = 2;
    pub const COMPACT_SCHED: u32 = 4;
}
