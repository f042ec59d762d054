//! The names of the numbers in the kernel's events.

/// Decides what a system call's number means.
#[derive(Clone, Copy, Default)]
pub enum Architecture {
    #[default]
    Unknown,
    Arm,
    Arm64,
    X86,
    X86_64,
}

impl Architecture {
    /// Takes what `uname -m` prints.
    pub fn named(machine: &[u8]) -> Architecture {
        match machine {
            b"aarch64" => Architecture::Arm64,
            b"armv7l" | b"armv8l" => Architecture::Arm,
            b"i686" => Architecture::X86,
            b"x86_64" => Architecture::X86_64,
            _ => Architecture::Unknown,
        }
    }

    pub fn system_call(self, number: u64) -> Option<&'static str> {
        let number = number as usize;
        match self {
            Architecture::Unknown => None,
            Architecture::Arm => syscalls::arm::Sysno::new(number).map(|call| call.name()),
            Architecture::Arm64 => syscalls::aarch64::Sysno::new(number).map(|call| call.name()),
            Architecture::X86 => syscalls::x86::Sysno::new(number).map(|call| call.name()),
            Architecture::X86_64 => syscalls::x86_64::Sysno::new(number).map(|call| call.name()),
        }
    }
}

/// Runs of names: the number of the first, and the names with commas between them.
pub struct Names(&'static [(u64, &'static str)]);

impl Names {
    /// The number itself if it has no name.
    pub fn of(&self, number: u64) -> String {
        let find = |&(first, names): &(u64, &'static str)| names.split(',').nth(number.checked_sub(first)? as usize);
        self.0.iter().find_map(find).map_or_else(|| format!("{number:#x}"), String::from)
    }
}

pub const SOFT_IRQS: Names = Names(&[(0, "HI,TIMER,NET_TX,NET_RX,BLOCK,BLOCK_IOPOLL,TASKLET,SCHED,HRTIMER,RCU")]);

pub const TCP_STATES: Names = Names(&[
    (1, "TCP_ESTABLISHED,TCP_SYN_SENT,TCP_SYN_RECV,TCP_FIN_WAIT1,TCP_FIN_WAIT2,TCP_TIME_WAIT,TCP_CLOSE"),
    (8, "TCP_CLOSE_WAIT,TCP_LAST_ACK,TCP_LISTEN,TCP_CLOSING,TCP_NEW_SYN_RECV"),
]);

pub const DEVICE_POWER_STATES: Names = Names(&[(0, "Active,Resuming,Suspended,Suspending")]);

pub const SCSI_COMMANDS: Names = Names(&[
    (0x00, "TEST UNIT READY"),
    (0x03, "REQUEST SENSE,FORMAT UNIT"),
    (0x08, "READ (6)"),
    (0x0a, "WRITE (6)"),
    (0x12, "INQUIRY"),
    (0x1b, "START STOP UNIT"),
    (0x25, "READ CAPACITY (10)"),
    (0x28, "READ (10)"),
    (0x2a, "WRITE (10)"),
    (0x34, "PRE-FETCH (10),SYNCHRONIZE CACHE (10)"),
    (0x3b, "WRITE BUFFER,READ BUFFER"),
    (0x42, "UNMAP"),
    (0x88, "READ (16)"),
    (0x8a, "WRITE (16)"),
    (0x90, "PRE-FETCH (16),SYNCHRONIZE CACHE (16)"),
    (0xa2, "SECURITY PROTOCOL IN"),
    (0xb5, "SECURITY PROTOCOL OUT"),
]);

pub const VIRTIO_GPU_COMMANDS: Names = Names(&[
    (0x100, "GET_DISPLAY_INFO,RESOURCE_CREATE_2D,RESOURCE_UNREF,SET_SCANOUT,RESOURCE_FLUSH,TRANSFER_TO_HOST_2D"),
    (0x106, "RESOURCE_ATTACH_BACKING,RESOURCE_DETACH_BACKING,GET_CAPSET_INFO,GET_CAPSET,GET_EDID"),
    (0x10b, "RESOURCE_ASSIGN_UUID,RESOURCE_CREATE_BLOB,SET_SCANOUT_BLOB"),
    (0x200, "CTX_CREATE,CTX_DESTROY,CTX_ATTACH_RESOURCE,CTX_DETACH_RESOURCE,RESOURCE_CREATE_3D,TRANSFER_TO_HOST_3D"),
    (0x206, "TRANSFER_FROM_HOST_3D,SUBMIT_3D,RESOURCE_MAP_BLOB,RESOURCE_UNMAP_BLOB"),
    (0x300, "UPDATE_CURSOR,MOVE_CURSOR"),
]);

pub const BUFFER_EVENTS: Names = Names(&[
    (0, "unspecified_event,Dequeue,Queue,Post,AcquireFenceSignaled,Latch,HWCCompositionQueued,FallbackComposition"),
    (8, "PresentFenceSignaled,ReleaseFenceSignaled,Modify,Detach,Attach,Cancel"),
]);
