//! The numbers of the fields of Perfetto's schema that are used, with one module for each message.

/// The only field of `Trace`.
pub const PACKET: u32 = 1;

pub mod packet {
    pub const FTRACE_EVENTS: u32 = 1;
    pub const PROCESS_TREE: u32 = 2;
    pub const TRUSTED_UID: u32 = 3;
    pub const CHROME_EVENTS: u32 = 5;
    pub const CLOCK_SNAPSHOT: u32 = 6;
    pub const TIMESTAMP: u32 = 8;
    pub const SEQUENCE_ID: u32 = 10;
    pub const TRACK_EVENT: u32 = 11;
    pub const INTERNED_DATA: u32 = 12;
    pub const SEQUENCE_FLAGS: u32 = 13;
    pub const TRACE_CONFIG: u32 = 33;
    pub const FTRACE_STATS: u32 = 34;
    pub const TRACE_STATS: u32 = 35;
    pub const SYNCHRONIZATION_MARKER: u32 = 36;
    pub const PROFILE_PACKET: u32 = 37;
    pub const STATE_CLEARED: u32 = 41;
    pub const PREVIOUS_DROPPED: u32 = 42;
    pub const PROCESS_DESCRIPTOR: u32 = 43;
    pub const THREAD_DESCRIPTOR: u32 = 44;
    pub const SYSTEM_INFO: u32 = 45;
    pub const PACKAGES_LIST: u32 = 47;
    pub const CHROME_BENCHMARK_METADATA: u32 = 48;
    pub const METATRACE: u32 = 49;
    pub const COMPRESSED_PACKETS: u32 = 50;
    pub const CHROME_METADATA: u32 = 51;
    pub const GPU_RENDER_STAGE: u32 = 53;
    pub const STREAMING_PROFILE: u32 = 54;
    pub const HEAP_GRAPH: u32 = 56;
    pub const GRAPHICS_FRAME: u32 = 57;
    pub const CLOCK_ID: u32 = 58;
    pub const DEFAULTS: u32 = 59;
    pub const TRACK_DESCRIPTOR: u32 = 60;
    pub const MODULE_SYMBOLS: u32 = 61;
    pub const DEOBFUSCATION_MAPPING: u32 = 64;
    pub const VULKAN_API: u32 = 65;
    pub const PERF_SAMPLE: u32 = 66;
    pub const CPU_INFO: u32 = 67;
    pub const SERVICE_EVENT: u32 = 69;
    pub const EXTENSION_DESCRIPTOR: u32 = 72;
    pub const MEMORY_SNAPSHOT: u32 = 73;
    pub const STREAMING_ALLOCATION: u32 = 74;
    pub const FRAME_TIMELINE: u32 = 76;
    pub const TRUSTED_PID: u32 = 79;
    pub const TRANSLATION_TABLE: u32 = 82;
    pub const FIRST_ON_SEQUENCE: u32 = 87;
    pub const TRACE_UUID: u32 = 89;
    pub const RANGE_OF_INTEREST: u32 = 90;
    pub const NETWORK_PACKET_BUNDLE: u32 = 92;
    pub const MACHINE_ID: u32 = 98;
    pub const V8_JS_CODE: u32 = 99;
    pub const V8_INTERNAL_CODE: u32 = 100;
    pub const V8_WASM_CODE: u32 = 101;
    pub const V8_REG_EXP_CODE: u32 = 102;
    pub const V8_CODE_MOVE: u32 = 103;
    pub const REMOTE_CLOCK_SYNC: u32 = 107;
    pub const PIXEL_MODEM_TOKEN_DATABASE: u32 = 111;
    pub const APP_WAKELOCK_BUNDLE: u32 = 116;
    pub const KERNEL_PROCESS_TREE: u32 = 122;
    pub const USER_LIST: u32 = 123;
    pub const TRACE_PROVENANCE: u32 = 124;
    pub const PROTOVMS: u32 = 125;
    pub const TRACE_ATTRIBUTES: u32 = 126;
    pub const ANDROID_AFLAGS: u32 = 127;
    pub const GPU_INFO: u32 = 128;
    pub const INTERRUPT_INFO: u32 = 130;
    pub const ZSTD_COMPRESSED_PACKETS: u32 = 133;
    pub const STACK_SAMPLE: u32 = 135;

    /// The bits of `SEQUENCE_FLAGS`.
    pub const FLAG_CLEARS_STATE: u64 = 1;
    pub const FLAG_NEEDS_STATE: u64 = 2;

    /// The fields that identify a packet's writer.
    pub const WRITER: [u32; 4] = [TRUSTED_UID, SEQUENCE_ID, TRUSTED_PID, MACHINE_ID];
    /// The payloads that are never dropped: those that describe the trace, its machine, its programs or its schema, and
    /// profiles that carry their own incremental state.
    pub const METADATA: [u32; 34] = [
        CHROME_EVENTS,
        TRACE_CONFIG,
        FTRACE_STATS,
        TRACE_STATS,
        SYNCHRONIZATION_MARKER,
        PROFILE_PACKET,
        SYSTEM_INFO,
        PACKAGES_LIST,
        CHROME_BENCHMARK_METADATA,
        CHROME_METADATA,
        STREAMING_PROFILE,
        HEAP_GRAPH,
        MODULE_SYMBOLS,
        DEOBFUSCATION_MAPPING,
        CPU_INFO,
        SERVICE_EVENT,
        EXTENSION_DESCRIPTOR,
        TRACE_UUID,
        RANGE_OF_INTEREST,
        V8_JS_CODE,
        V8_INTERNAL_CODE,
        V8_WASM_CODE,
        V8_REG_EXP_CODE,
        V8_CODE_MOVE,
        REMOTE_CLOCK_SYNC,
        PIXEL_MODEM_TOKEN_DATABASE,
        KERNEL_PROCESS_TREE,
        USER_LIST,
        TRACE_PROVENANCE,
        PROTOVMS,
        TRACE_ATTRIBUTES,
        ANDROID_AFLAGS,
        GPU_INFO,
        INTERRUPT_INFO,
    ];

    /// Whether a field is length-delimited and not a varint. This is known for the fields whose key is one byte.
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
    pub const INSTRUCTION_COUNT_ABSOLUTE: u32 = 20;
    pub const CATEGORIES: u32 = 22;
    pub const NAME: u32 = 23;
    pub const COUNTER_VALUE: u32 = 30;
    pub const EXTRA_COUNTER_TRACK_UUIDS: u32 = 31;
    pub const OLD_FLOW_IDS: u32 = 36;
    pub const OLD_TERMINATING_FLOW_IDS: u32 = 42;
    pub const DOUBLE_COUNTER_VALUE: u32 = 44;
    pub const EXTRA_DOUBLE_COUNTER_TRACK_UUIDS: u32 = 45;
    pub const EXTRA_DOUBLE_COUNTER_VALUES: u32 = 46;
    pub const FLOW_IDS: u32 = 47;
    pub const TERMINATING_FLOW_IDS: u32 = 48;

    /// The values of `TYPE`.
    pub const TYPE_SLICE_BEGIN: u64 = 1;
    pub const TYPE_SLICE_END: u64 = 2;
    pub const TYPE_INSTANT: u64 = 3;
    pub const TYPE_COUNTER: u64 = 4;

    /// The fields for the event's time, its thread's CPU time and its thread's instruction count, each as a delta or in
    /// full.
    pub const TIMES: [u32; 6] = [
        TIMESTAMP_DELTA_US,
        TIMESTAMP_ABSOLUTE_US,
        THREAD_TIME_DELTA_US,
        THREAD_TIME_ABSOLUTE_US,
        INSTRUCTION_COUNT_DELTA,
        INSTRUCTION_COUNT_ABSOLUTE,
    ];
    /// The fields for integer and floating-point counter values, and for their tracks.
    pub const COUNTERS: [u32; 6] = [
        COUNTER_VALUE,
        DOUBLE_COUNTER_VALUE,
        EXTRA_COUNTER_VALUES,
        EXTRA_DOUBLE_COUNTER_VALUES,
        EXTRA_COUNTER_TRACK_UUIDS,
        EXTRA_DOUBLE_COUNTER_TRACK_UUIDS,
    ];
    /// The fields for the flows that pass through the event or end in it, in their old and new forms.
    pub const FLOWS: [u32; 4] = [OLD_FLOW_IDS, OLD_TERMINATING_FLOW_IDS, FLOW_IDS, TERMINATING_FLOW_IDS];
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
    pub const GPU_SPECIFICATIONS: u32 = 24;
    pub const NETWORK_CONTEXTS: u32 = 30;
    pub const KERNEL_SYMBOLS: u32 = 26;
    pub const ANNOTATION_STRINGS: u32 = 29;
    pub const SOURCE_LOCATIONS: u32 = 4;
    pub const LOG_MESSAGE_BODIES: u32 = 20;
    pub const HISTOGRAM_NAMES: u32 = 25;
    pub const UNSYMBOLIZED_SOURCE_LOCATIONS: u32 = 28;
    pub const CORRELATION_IDS: u32 = 43;
    pub const FUNCTION_NAMES: u32 = 5;
    pub const FRAMES: u32 = 6;
    pub const CALLSTACKS: u32 = 7;
    pub const BUILD_IDS: u32 = 16;
    pub const MAPPING_PATHS: u32 = 17;
    pub const SOURCE_PATHS: u32 = 18;
    pub const MAPPINGS: u32 = 19;

    pub const ENTRY_IID: u32 = 1;
    pub const ENTRY_TEXT: u32 = 2;
    /// The tables that only the arguments of events refer to.
    pub const ARGUMENT_VALUES: [u32; 6] = [
        ANNOTATION_STRINGS,
        SOURCE_LOCATIONS,
        LOG_MESSAGE_BODIES,
        HISTOGRAM_NAMES,
        UNSYMBOLIZED_SOURCE_LOCATIONS,
        CORRELATION_IDS,
    ];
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

/// The fields of `FtraceEvent` that begin or end slices.
pub mod kernel_event {
    pub const SOFTIRQ_ENTRY: u32 = 24;
    pub const SOFTIRQ_EXIT: u32 = 25;
    pub const IRQ_HANDLER_ENTRY: u32 = 36;
    pub const IRQ_HANDLER_EXIT: u32 = 37;
    pub const DIRECT_RECLAIM_BEGIN: u32 = 46;
    pub const DIRECT_RECLAIM_END: u32 = 47;
    pub const BINDER_TRANSACTION: u32 = 50;
    pub const BINDER_TRANSACTION_RECEIVED: u32 = 51;
    pub const BINDER_LOCK: u32 = 53;
    pub const BINDER_LOCKED: u32 = 54;
    pub const BINDER_UNLOCK: u32 = 55;
    pub const WORKQUEUE_EXECUTE_END: u32 = 57;
    pub const WORKQUEUE_EXECUTE_START: u32 = 58;
    pub const MDSS_MARK: u32 = 80;
    pub const SUSPEND_RESUME: u32 = 113;
    pub const SYS_ENTER: u32 = 329;
    pub const SYS_EXIT: u32 = 330;
    pub const ZERO_MARK: u32 = 331;
    pub const SDE_MARK: u32 = 333;
    pub const ION_STAT: u32 = 335;
    pub const SCM_CALL_START: u32 = 338;
    pub const SCM_CALL_END: u32 = 339;
    pub const CPUHP_EXIT: u32 = 343;
    pub const CPUHP_MULTI_ENTER: u32 = 344;
    pub const CPUHP_ENTER: u32 = 345;
    pub const DPU_MARK: u32 = 348;
    pub const G2D_MARK: u32 = 349;
    pub const MALI_MARK: u32 = 350;
    pub const DMA_HEAP_STAT: u32 = 351;
    pub const INET_SOCK_SET_STATE: u32 = 362;
    pub const NAPI_GRO_RECEIVE_ENTRY: u32 = 365;
    pub const NAPI_GRO_RECEIVE_EXIT: u32 = 366;
    pub const WAKEUP_SOURCE_ACTIVATE: u32 = 404;
    pub const WAKEUP_SOURCE_DEACTIVATE: u32 = 405;
    pub const UFSHCD_COMMAND: u32 = 406;
    pub const DRM_RUN_JOB: u32 = 412;
    pub const DRM_SCHED_PROCESS_JOB: u32 = 413;
    pub const DMA_FENCE_INIT: u32 = 414;
    pub const DMA_FENCE_EMIT: u32 = 415;
    pub const DMA_FENCE_SIGNALED: u32 = 416;
    pub const DMA_FENCE_WAIT_START: u32 = 417;
    pub const DMA_FENCE_WAIT_END: u32 = 418;
    pub const ANDROID_FS_DATAREAD_END: u32 = 431;
    pub const ANDROID_FS_DATAREAD_START: u32 = 432;
    pub const FUNCGRAPH_ENTRY: u32 = 437;
    pub const FUNCGRAPH_EXIT: u32 = 438;
    pub const VIRTIO_VIDEO_CMD: u32 = 439;
    pub const VIRTIO_VIDEO_CMD_DONE: u32 = 440;
    pub const VIRTIO_VIDEO_RESOURCE_QUEUE: u32 = 441;
    pub const VIRTIO_VIDEO_RESOURCE_QUEUE_DONE: u32 = 442;
    pub const SHRINK_SLAB_START: u32 = 443;
    pub const SHRINK_SLAB_END: u32 = 444;
    pub const CMA_ALLOC_START: u32 = 465;
    pub const CMA_ALLOC_INFO: u32 = 466;
    pub const LWIS_MARK: u32 = 467;
    pub const VIRTIO_GPU_CMD_QUEUE: u32 = 468;
    pub const VIRTIO_GPU_CMD_RESPONSE: u32 = 469;
    pub const HYP_ENTER: u32 = 476;
    pub const HYP_EXIT: u32 = 477;
    pub const SUSPEND_RESUME_MINIMAL: u32 = 481;
    pub const SAMSUNG_MARK: u32 = 484;
    pub const BINDER_RETURN: u32 = 486;
    pub const RPM_STATUS: u32 = 489;
    pub const PANEL_MARK: u32 = 490;
    pub const DEVICE_PM_CALLBACK_START: u32 = 504;
    pub const DEVICE_PM_CALLBACK_END: u32 = 505;
    pub const KPROBE: u32 = 542;
    pub const BLOCK_IO_START: u32 = 546;
    pub const BLOCK_IO_DONE: u32 = 547;
    pub const HRTIMER_EXPIRE_ENTRY: u32 = 553;
    pub const HRTIMER_EXPIRE_EXIT: u32 = 554;
    pub const LOCAL_TIMER_ENTRY: u32 = 559;
    pub const LOCAL_TIMER_EXIT: u32 = 560;
    pub const CMA_ALLOC_FINISH: u32 = 576;
    pub const HYPERVISOR_HYP_EXIT: u32 = 584;
    pub const HYPERVISOR_HYP_ENTER: u32 = 588;
    pub const DRM_SCHED_JOB_DONE: u32 = 592;
    pub const DRM_SCHED_JOB_RUN: u32 = 594;

    const I2C_READ: u32 = 27;
    const I2C_WRITE: u32 = 28;
    const TRUSTY_SMC: u32 = 445;
    const TRUSTY_STD_CALL32: u32 = 447;
    const TRUSTY_SHARE_MEMORY: u32 = 449;
    const TRUSTY_RECLAIM_MEMORY: u32 = 451;
    const TRUSTY_IPC_CONNECT: u32 = 455;
    const TRUSTY_IPC_READ: u32 = 460;
    const MALI_KCPU_CQS_WAIT_START: u32 = 471;
    const MALI_KCPU_FENCE_WAIT_START: u32 = 474;
    const MALI_CSF_INTERRUPT_START: u32 = 482;
    const GPU_WORK_PERIOD: u32 = 488;
    const PIXEL_MM_KSWAPD_WAKE: u32 = 538;
    const DPU_DISP_VBLANK_IRQ_ENABLE: u32 = 550;
    const FIRST_MALI_MCU_STATE: u32 = 510;
    const LAST_MALI_MCU_STATE: u32 = 532;

    /// Whether an event begins a slice that is not read. These come from I2C, Trusty, Mali and Pixel's own drivers.
    pub fn begins_unread_slice(number: u32) -> bool {
        matches!(
            number,
            I2C_READ
                | I2C_WRITE
                | TRUSTY_SMC
                | TRUSTY_STD_CALL32
                | TRUSTY_SHARE_MEMORY
                | TRUSTY_RECLAIM_MEMORY
                | TRUSTY_IPC_CONNECT
                | TRUSTY_IPC_READ
                | MALI_KCPU_CQS_WAIT_START
                | MALI_KCPU_FENCE_WAIT_START
                | MALI_CSF_INTERRUPT_START
                | GPU_WORK_PERIOD
                | PIXEL_MM_KSWAPD_WAKE
                | DPU_DISP_VBLANK_IRQ_ENABLE
                | FIRST_MALI_MCU_STATE..=LAST_MALI_MCU_STATE
        )
    }
}

pub mod clock_snapshot {
    pub const CLOCK: u32 = 1;
    pub const PRIMARY_TRACE_CLOCK: u32 = 2;

    /// The fields of each `CLOCK`.
    pub const CLOCK_ID: u32 = 1;
    pub const TIMESTAMP: u32 = 2;
    pub const IS_INCREMENTAL: u32 = 3;
    pub const UNIT_MULTIPLIER_NS: u32 = 4;
}

pub mod gpu_render_stage {
    pub const EVENT_ID: u32 = 1;
    pub const DURATION: u32 = 2;
    pub const STAGE_ID: u32 = 4;
    pub const SPECIFICATIONS: u32 = 7;
    pub const QUEUE_IID: u32 = 13;
    pub const STAGE_IID: u32 = 14;
    pub const NAME: u32 = 17;
    pub const NAME_IID: u32 = 20;

    /// The field of `SPECIFICATIONS` that lists the stages.
    pub const SPECIFIED_STAGE: u32 = 3;
}

pub mod frame_timeline {
    pub const EXPECTED_DISPLAY_FRAME: u32 = 1;
    pub const ACTUAL_DISPLAY_FRAME: u32 = 2;
    pub const EXPECTED_SURFACE_FRAME: u32 = 3;
    pub const ACTUAL_SURFACE_FRAME: u32 = 4;
    pub const FRAME_END: u32 = 5;
}

/// The values of `BufferEventType`.
pub mod buffer_event {
    pub const DEQUEUE: u64 = 1;
    pub const QUEUE: u64 = 2;
    pub const ACQUIRE_FENCE: u64 = 4;
    pub const LATCH: u64 = 5;
    pub const PRESENT_FENCE: u64 = 8;
}

pub mod napi_gro_receive {
    pub const DEVICE_NAME: u32 = 10;
}

pub mod virtio_video {
    pub const QUEUE_TYPE: u32 = 5;
    pub const RESOURCE_ID: u32 = 6;
    pub const STREAM_ID: u32 = 7;
}

pub mod callstack {
    pub const FRAME_IDS: u32 = 2;
}

pub mod frame {
    pub const FUNCTION_NAME_ID: u32 = 2;
    pub const MAPPING_ID: u32 = 3;
    pub const REL_PC: u32 = 4;
    pub const SOURCE_PATH_IID: u32 = 5;
    pub const LINE_NUMBER: u32 = 6;
}

pub mod mapping {
    pub const BUILD_ID: u32 = 2;
    pub const PATH_STRING_IDS: u32 = 7;
}

pub mod module_symbols {
    pub const PATH: u32 = 1;
    pub const BUILD_ID: u32 = 2;
    pub const ADDRESS_SYMBOLS: u32 = 3;
}

pub mod address_symbols {
    pub const ADDRESS: u32 = 1;
    pub const LINES: u32 = 2;
}

pub mod line {
    pub const FUNCTION_NAME: u32 = 1;
    pub const SOURCE_FILE_NAME: u32 = 2;
    pub const LINE_NUMBER: u32 = 3;
}

pub mod perf_sample {
    pub const PID: u32 = 2;
    pub const TID: u32 = 3;
    pub const CALLSTACK_IID: u32 = 4;
    pub const KERNEL_RECORDS_LOST: u32 = 17;
    pub const PRODUCER_EVENT: u32 = 19;
}

pub mod streaming_profile {
    pub const CALLSTACK_IID: u32 = 1;
    pub const TIMESTAMP_DELTA_US: u32 = 2;
}

pub mod profile_packet {
    pub const STRINGS: u32 = 1;
    pub const FRAMES: u32 = 2;
    pub const CALLSTACKS: u32 = 3;
    pub const MAPPINGS: u32 = 4;
    pub const PROCESS_DUMPS: u32 = 5;
    pub const CONTINUED: u32 = 6;
}

pub mod process_heap_samples {
    pub const PID: u32 = 1;
    pub const SAMPLES: u32 = 2;
    pub const REJECTED_CONCURRENT: u32 = 4;
    pub const BUFFER_OVERRAN: u32 = 7;
    pub const BUFFER_CORRUPTED: u32 = 8;
    pub const HIT_GUARDRAIL: u32 = 10;
    pub const HEAP_NAME: u32 = 11;
    pub const CLIENT_ERROR: u32 = 14;
}

pub mod heap_sample {
    pub const CALLSTACK_ID: u32 = 1;
    pub const SELF_ALLOCATED: u32 = 2;
    pub const SELF_FREED: u32 = 3;
    pub const ALLOC_COUNT: u32 = 5;
    pub const FREE_COUNT: u32 = 6;
    pub const SELF_MAX: u32 = 8;
    pub const SELF_MAX_COUNT: u32 = 9;
}
