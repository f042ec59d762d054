//! Derives slices from ftrace events, under the names that Perfetto gives them.

use bstr::ByteSlice;

use super::ordered::{Record, Transaction};
use super::{Lane, RecordContext, SystemSlices, first_fields};
use crate::io::Result;
use crate::proto::wire::{Field, fields_of};
use crate::trace::Phase;
use crate::trace::event::fingerprint;
use crate::trace::perfetto::event::InternedTexts;
use crate::trace::perfetto::numbers::ftrace_event::PRINT;
use crate::trace::perfetto::numbers::kernel_event::*;
use crate::trace::perfetto::numbers::{napi_gro_receive, virtio_video};

/// Returns the name of a kernel function, or its address if the name is unknown.
fn symbol(id: Field<'_>, texts: &InternedTexts) -> Vec<u8> {
    texts.kernel_symbols.get(id.value).map_or_else(|| format!("{:#x}", id.value).into(), |name| name.to_vec())
}

impl SystemSlices {
    /// Handles the payload of an `FtraceEvent`. Each method passes the kinds that it does not know on to the next one.
    pub fn add_kernel_event(&mut self, event: Field<'_>, at: RecordContext, texts: &InternedTexts) -> Result<()> {
        let (number, message) = (event.number, event.bytes());
        let thread = Lane::Thread(at.tid);
        let slices = &mut self.slices;
        match number {
            SYS_ENTER | SYS_EXIT => {
                let [id] = first_fields(message)?;
                let call = self.architectures.get(&at.machine).and_then(|machine| machine.system_call(id.value));
                let name = call.map_or_else(|| format!("sys_{}", id.value as i64), |call| format!("sys_{call}"));
                self.has_system_calls = true;
                match number {
                    SYS_EXIT => slices.end(at, (name.as_str(), at.tid)),
                    // This system call never returns.
                    _ if call == Some("rt_sigreturn") => Ok(()),
                    _ => slices.begin(at, (name.as_str(), at.tid), thread, &name),
                }
            }
            // A mark is written from inside `write`, whose slice would otherwise overlap the one that the mark begins.
            PRINT if self.has_system_calls => slices.end(at, ("sys_write", at.tid)),
            DIRECT_RECLAIM_BEGIN => slices.begin(at, ("reclaim", at.tid), thread, "mm_vmscan_direct_reclaim"),
            DIRECT_RECLAIM_END => slices.end(at, ("reclaim", at.tid)),
            SHRINK_SLAB_START => slices.begin(at, ("slab", at.tid), thread, "mm_vmscan_shrink_slab"),
            SHRINK_SLAB_END => slices.end(at, ("slab", at.tid)),
            CMA_ALLOC_START => slices.begin(at, ("cma", at.tid), thread, "mm_cma_alloc"),
            CMA_ALLOC_INFO | CMA_ALLOC_FINISH => slices.end(at, ("cma", at.tid)),
            DMA_FENCE_WAIT_START => slices.begin(at, ("fence", at.tid), thread, "dma_fence_wait"),
            DMA_FENCE_WAIT_END => slices.end(at, ("fence", at.tid)),
            WORKQUEUE_EXECUTE_START => {
                let [_work, function] = first_fields(message)?;
                slices.begin(at, ("work", at.tid), thread, symbol(function, texts))
            }
            WORKQUEUE_EXECUTE_END => slices.end(at, ("work", at.tid)),
            SCM_CALL_START => {
                let [_arginfo, id] = first_fields(message)?;
                slices.begin(at, ("scm", at.tid), thread, format!("scm id={:#x}", id.value))
            }
            SCM_CALL_END => slices.end(at, ("scm", at.tid)),
            KPROBE => {
                const BEGIN: u64 = 1;
                const END: u64 = 2;
                let [name, kind] = first_fields(message)?;
                match kind.value {
                    BEGIN => slices.begin(at, ("kprobe", at.tid, name.bytes()), thread, name.bytes()),
                    END => slices.end(at, ("kprobe", at.tid, name.bytes())),
                    _ => Ok(()),
                }
            }
            FUNCGRAPH_ENTRY | FUNCGRAPH_EXIT => {
                // Every CPU's idle task has the tid 0.
                let lane = if at.tid == 0 {
                    Lane::Track("Funcgraph Cpu", at.cpu)
                } else {
                    Lane::Track("Funcgraph", at.tid as u32)
                };
                if number == FUNCGRAPH_ENTRY {
                    let [_depth, function] = first_fields(message)?;
                    return slices.begin(at, (lane, function.value), lane, symbol(function, texts));
                }
                let [_calltime, _depth, function] = first_fields(message)?;
                slices.end(at, (lane, function.value))
            }
            MDSS_MARK | ZERO_MARK | SDE_MARK | DPU_MARK | G2D_MARK | MALI_MARK | LWIS_MARK | SAMSUNG_MARK
            | PANEL_MARK => match driver_mark(number, message)? {
                (Phase::Begin, name) => slices.begin(at, ("mark", at.tid), thread, name),
                (Phase::End, _) => slices.end(at, ("mark", at.tid)),
                _ => Ok(()),
            },
            _ => self.add_binder_event(number, message, at, texts),
        }
    }

    fn add_binder_event(
        &mut self,
        number: u32,
        message: &[u8],
        at: RecordContext,
        texts: &InternedTexts,
    ) -> Result<()> {
        const ONE_WAY: u64 = 1;
        /// The return codes which say that the other side is dead, has failed or is frozen.
        const FAILURES: [u64; 4] = [0x7205, 0x7211, 0x7212, 0x7214];
        let lock = ("binder lock", at.tid);
        match number {
            BINDER_TRANSACTION => {
                let [id, _node, _to_process, _to_thread, is_reply, _code, flags] = first_fields(message)?;
                let kind = match (is_reply.value, flags.value & ONE_WAY) {
                    (0, 0) => Transaction::Call,
                    (0, _) => Transaction::OneWayCall,
                    _ => Transaction::Reply,
                };
                self.ordered.add(at, Record::BinderSent { id: id.value as u32, kind })
            }
            BINDER_TRANSACTION_RECEIVED => {
                let [id] = first_fields(message)?;
                self.ordered.add(at, Record::BinderReceived { id: id.value as u32 })
            }
            BINDER_RETURN => {
                let [command] = first_fields(message)?;
                if FAILURES.contains(&command.value) { self.ordered.add(at, Record::BinderFailed) } else { Ok(()) }
            }
            BINDER_LOCK => self.slices.begin(at, lock, Lane::Thread(at.tid), "binder lock waiting"),
            BINDER_LOCKED => {
                self.slices.end(at, lock)?;
                self.slices.begin(at, lock, Lane::Thread(at.tid), "binder lock held")
            }
            BINDER_UNLOCK => self.slices.end(at, lock),
            _ => self.add_cpu_event(number, message, at, texts),
        }
    }

    /// Handles interrupts and other work that runs on a CPU outside any thread.
    fn add_cpu_event(&mut self, number: u32, message: &[u8], at: RecordContext, texts: &InternedTexts) -> Result<()> {
        let [irq, soft_irq, timer, network, hypervisor] =
            ["Irq Cpu", "SoftIrq Cpu", "Hrtimer Cpu", "Napi Gro Cpu", "pkvm Hypervisor CPU"]
                .map(|title| Lane::Track(title, at.cpu));
        let slices = &mut self.slices;
        match number {
            IRQ_HANDLER_ENTRY => {
                let [_irq, name] = first_fields(message)?;
                slices.begin(at, irq, irq, [b"IRQ (", name.bytes(), b")"].concat())
            }
            LOCAL_TIMER_ENTRY => slices.begin(at, irq, irq, "IRQ (LocalTimer)"),
            IRQ_HANDLER_EXIT | LOCAL_TIMER_EXIT => slices.end(at, irq),
            SOFTIRQ_ENTRY => {
                let [vector] = first_fields(message)?;
                slices.begin(at, soft_irq, soft_irq, SOFT_IRQS.of(vector.value))
            }
            SOFTIRQ_EXIT => slices.end(at, soft_irq),
            HRTIMER_EXPIRE_ENTRY => {
                let [_timer, _now, function] = first_fields(message)?;
                slices.begin(at, timer, timer, symbol(function, texts))
            }
            HRTIMER_EXPIRE_EXIT => slices.end(at, timer),
            NAPI_GRO_RECEIVE_ENTRY => {
                let [device] = fields_of(message, [napi_gro_receive::DEVICE_NAME])?.map(Option::unwrap_or_default);
                slices.begin(at, network, network, device.bytes())
            }
            NAPI_GRO_RECEIVE_EXIT => slices.end(at, network),
            HYP_ENTER | HYPERVISOR_HYP_ENTER => slices.begin(at, hypervisor, hypervisor, "hyp"),
            HYP_EXIT | HYPERVISOR_HYP_EXIT => slices.end(at, hypervisor),
            _ => self.add_power_event(number, message, at),
        }
    }

    fn add_power_event(&mut self, number: u32, message: &[u8], at: RecordContext) -> Result<()> {
        let slices = &mut self.slices;
        match number {
            SUSPEND_RESUME => {
                let [action, value, is_start] = first_fields(message)?;
                let action = action.bytes().as_bstr();
                // One CPU freezes the clock, and another may thaw it.
                let value = if action == "timekeeping_freeze" { 0 } else { value.value as i32 };
                let key = (action, if action == "suspend_enter" { 0 } else { value });
                if is_start.value != 0 {
                    return slices.begin(at, key, Lane::Async, format!("{action}({value})"));
                }
                // A suspend that is aborted while processes are being frozen has no end event of its own.
                if action == "thaw_processes" {
                    slices.end(at, (b"suspend_enter".as_bstr(), 0))?;
                }
                slices.end(at, key)
            }
            SUSPEND_RESUME_MINIMAL => {
                let [is_start] = first_fields(message)?;
                if is_start.value != 0 {
                    slices.begin(at, number, Lane::Async, "Suspended")
                } else {
                    slices.end(at, number)
                }
            }
            WAKEUP_SOURCE_ACTIVATE | WAKEUP_SOURCE_DEACTIVATE => {
                let [source] = first_fields(message)?;
                let name = [b"Wakelock(", source.bytes(), b")"].concat();
                let step =
                    Record::Wakelock { name: slices.name_id(&name)?, is_taken: number == WAKEUP_SOURCE_ACTIVATE };
                self.ordered.add(at, step)
            }
            DEVICE_PM_CALLBACK_START | DEVICE_PM_CALLBACK_END => {
                let [device, driver] = first_fields(message)?;
                let name = [device.bytes(), b" ", driver.bytes()].concat();
                if number == DEVICE_PM_CALLBACK_START {
                    slices.begin(at, &name, Lane::Async, &name)
                } else {
                    slices.end(at, &name)
                }
            }
            RPM_STATUS => {
                const SUSPENDED: u64 = 2;
                let [device, status] = first_fields(message)?;
                let key = (number, device.bytes());
                if status.value == SUSPENDED {
                    slices.end(at, key)
                } else {
                    slices.change(at, key, DEVICE_POWER_STATES.of(status.value))
                }
            }
            CPUHP_ENTER | CPUHP_MULTI_ENTER => {
                let [cpu, _function, step] = first_fields(message)?;
                slices.begin(at, ("hotplug", cpu.value), Lane::Async, format!("cpuhp({})", step.value as i32))
            }
            CPUHP_EXIT => {
                let [cpu] = first_fields(message)?;
                slices.end(at, ("hotplug", cpu.value))
            }
            _ => self.add_io_event(number, message, at),
        }
    }

    /// Handles storage requests and the state changes of sockets.
    fn add_io_event(&mut self, number: u32, message: &[u8], at: RecordContext) -> Result<()> {
        let slices = &mut self.slices;
        match number {
            BLOCK_IO_START | BLOCK_IO_DONE => {
                let [device, sector] = first_fields(message)?;
                let key = ("block", device.value, sector.value);
                if number == BLOCK_IO_START {
                    slices.begin(at, key, Lane::Async, "block_io")
                } else {
                    slices.end(at, key)
                }
            }
            ANDROID_FS_DATAREAD_START => {
                let [_bytes, _command, _size, inode, offset] = first_fields(message)?;
                slices.begin(at, ("read", inode.value, offset.value), Lane::Async, "android_fs_data_read")
            }
            ANDROID_FS_DATAREAD_END => {
                let [_bytes, inode, offset] = first_fields(message)?;
                slices.end(at, ("read", inode.value, offset.value))
            }
            UFSHCD_COMMAND => {
                const SENT: u64 = 0;
                let [_device, _doorbell, _interrupt, _block, opcode, _text, tag, _length, group, stage] =
                    first_fields(message)?;
                if stage.value != SENT {
                    return slices.end(at, (number, tag.value));
                }
                let group = if group.value > 0 { format!(" (GID={:#x})", group.value) } else { String::new() };
                slices.begin(at, (number, tag.value), Lane::Async, SCSI_COMMANDS.of(opcode.value) + &group)
            }
            INET_SOCK_SET_STATE => {
                const TCP: u64 = 6;
                const ESTABLISHED: u64 = 1;
                const SYN_SENT: u64 = 2;
                let [_to, to_port, _family, state, _old_state, protocol, _from, socket, from_port] =
                    first_fields(message)?;
                let detail = match state.value {
                    _ if protocol.value != TCP => return Ok(()),
                    ESTABLISHED => format!("(sport={},dport={})", from_port.value, to_port.value),
                    SYN_SENT => format!("(pid={})", at.tid),
                    _ => String::new(),
                };
                slices.change(at, (number, socket.value), TCP_STATES.of(state.value) + &detail)
            }
            _ => self.add_graphics_event(number, message, at),
        }
    }

    fn add_graphics_event(&mut self, number: u32, message: &[u8], at: RecordContext) -> Result<()> {
        let slices = &mut self.slices;
        match number {
            ION_STAT | DMA_HEAP_STAT => {
                let [buffer, change] = first_fields(message)?;
                match change.value as i64 {
                    bytes @ 1.. => {
                        slices.begin(at, (number, buffer.value), Lane::Async, format!("{} kB", bytes / 1024))
                    }
                    _ => slices.end(at, (number, buffer.value)),
                }
            }
            DRM_RUN_JOB => {
                let [_entity, fence, _running, _id, _queued, ring] = first_fields(message)?;
                self.ordered.add(at, Record::JobRun { ring: fingerprint(ring.bytes()), fence: fence.value })
            }
            DRM_SCHED_PROCESS_JOB => {
                let [fence] = first_fields(message)?;
                self.ordered.add(at, Record::JobDone { fence: fence.value })
            }
            DRM_SCHED_JOB_RUN => {
                let [ring, _queued, _running, _device, context, fence] = first_fields(message)?;
                let fence = fingerprint((context.value, fence.value));
                self.ordered.add(at, Record::JobRun { ring: fingerprint(ring.bytes()), fence })
            }
            DRM_SCHED_JOB_DONE => {
                let [context, fence] = first_fields(message)?;
                self.ordered.add(at, Record::JobDone { fence: fingerprint((context.value, fence.value)) })
            }
            DMA_FENCE_INIT | DMA_FENCE_EMIT | DMA_FENCE_SIGNALED => {
                let [context, _driver, fence, timeline] = first_fields(message)?;
                let record = match number {
                    _ if timeline.bytes() == b"unbound" => return Ok(()),
                    DMA_FENCE_SIGNALED => Record::FenceSignaled { context: context.value, number: fence.value },
                    _ => Record::FenceMade {
                        context: context.value,
                        number: fence.value,
                        is_emitted: number == DMA_FENCE_EMIT,
                    },
                };
                self.ordered.add(at, record)
            }
            VIRTIO_GPU_CMD_QUEUE | VIRTIO_GPU_CMD_RESPONSE => {
                let [_context, _device, _fence, _flags, queue, _free, serial, command] = first_fields(message)?;
                let key = ("virtio gpu", queue.bytes(), serial.value);
                match number {
                    VIRTIO_GPU_CMD_QUEUE => slices.begin(at, key, Lane::Async, VIRTIO_GPU_COMMANDS.of(command.value)),
                    _ => slices.end(at, key),
                }
            }
            VIRTIO_VIDEO_CMD | VIRTIO_VIDEO_CMD_DONE => {
                // The driver records no length, and Perfetto shows each command and each answer with this one.
                const NOMINAL_NANOS: u64 = 100_000;
                let [_stream, command] = first_fields(message)?;
                slices.add(at, Lane::Async, VIRTIO_VIDEO_COMMANDS.of(command.value), NOMINAL_NANOS)
            }
            VIRTIO_VIDEO_RESOURCE_QUEUE | VIRTIO_VIDEO_RESOURCE_QUEUE_DONE => {
                use virtio_video::*;
                let [queue, resource, stream] =
                    fields_of(message, [QUEUE_TYPE, RESOURCE_ID, STREAM_ID])?.map(Option::unwrap_or_default);
                let key = ("virtio video", stream.value, queue.value, resource.value);
                match number {
                    VIRTIO_VIDEO_RESOURCE_QUEUE => {
                        slices.begin(at, key, Lane::Async, format!("Resource #{}", resource.value))
                    }
                    _ => slices.end(at, key),
                }
            }
            _ => {
                self.unread += u64::from(begins_unread_slice(number));
                Ok(())
            }
        }
    }
}

/// Returns the phase and the name of a driver's own form of an atrace mark. Each vendor orders the fields differently.
fn driver_mark(number: u32, message: &[u8]) -> Result<(Phase, &[u8])> {
    let letter_or_flag = |letter: Field<'_>, is_begin: Field<'_>| match (letter.value, is_begin.value) {
        (0, 0) => Phase::End,
        (0, _) => Phase::Begin,
        (letter, _) => Phase::from_letter(letter as u8),
    };
    let none = Field::default();
    let (phase, name) = match (number, first_fields::<5>(message)?) {
        (MDSS_MARK, [_pid, name, is_begin, ..]) => (letter_or_flag(none, is_begin), name),
        (SDE_MARK, [_pid, name, letter, _value, is_begin]) => (letter_or_flag(letter, is_begin), name),
        (SAMSUNG_MARK, [_pid, name, _, letter, _]) => (Phase::from_letter(letter.value as u8), name),
        (MALI_MARK, [name, _pid, letter, ..]) => (Phase::from_letter(letter.value as u8), name),
        (LWIS_MARK, [_device, letter, _pid, name, _]) => (Phase::from_letter(letter.value as u8), name),
        (ZERO_MARK, [flags, name, ..]) => {
            const BEGINS: u64 = 1;
            const ENDS: u64 = 2;
            let phase = match (flags.value & BEGINS, flags.value & ENDS) {
                (BEGINS, _) => Phase::Begin,
                (_, ENDS) => Phase::End,
                _ => Phase::Missing,
            };
            (phase, name)
        }
        (_, [.., name, letter]) => (Phase::from_letter(letter.value as u8), name),
    };
    Ok((phase, name.bytes()))
}

/// The architecture of the traced machine, which decides what a system call's number means.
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
    /// Parses the output of `uname -m`.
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

/// Names for numeric constants. Each entry is a first number, and the comma-separated names from that number on.
pub struct NameTable(&'static [(u64, &'static str)]);

impl NameTable {
    /// Returns the name of a number, or the number in hex if it has none.
    pub fn of(&self, number: u64) -> String {
        let find = |&(first, names): &(u64, &'static str)| names.split(',').nth(number.checked_sub(first)? as usize);
        self.0.iter().find_map(find).map_or_else(|| format!("{number:#x}"), String::from)
    }
}

pub const SOFT_IRQS: NameTable =
    NameTable(&[(0, "HI,TIMER,NET_TX,NET_RX,BLOCK,BLOCK_IOPOLL,TASKLET,SCHED,HRTIMER,RCU")]);

pub const TCP_STATES: NameTable = NameTable(&[
    (1, "TCP_ESTABLISHED,TCP_SYN_SENT,TCP_SYN_RECV,TCP_FIN_WAIT1,TCP_FIN_WAIT2,TCP_TIME_WAIT,TCP_CLOSE"),
    (8, "TCP_CLOSE_WAIT,TCP_LAST_ACK,TCP_LISTEN,TCP_CLOSING,TCP_NEW_SYN_RECV"),
]);

pub const DEVICE_POWER_STATES: NameTable = NameTable(&[(0, "Active,Resuming,Suspended,Suspending")]);

pub const SCSI_COMMANDS: NameTable = NameTable(&[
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

pub const VIRTIO_GPU_COMMANDS: NameTable = NameTable(&[
    (0x100, "GET_DISPLAY_INFO,RESOURCE_CREATE_2D,RESOURCE_UNREF,SET_SCANOUT,RESOURCE_FLUSH,TRANSFER_TO_HOST_2D"),
    (0x106, "RESOURCE_ATTACH_BACKING,RESOURCE_DETACH_BACKING,GET_CAPSET_INFO,GET_CAPSET,GET_EDID"),
    (0x10b, "RESOURCE_ASSIGN_UUID,RESOURCE_CREATE_BLOB,SET_SCANOUT_BLOB"),
    (0x200, "CTX_CREATE,CTX_DESTROY,CTX_ATTACH_RESOURCE,CTX_DETACH_RESOURCE,RESOURCE_CREATE_3D,TRANSFER_TO_HOST_3D"),
    (0x206, "TRANSFER_FROM_HOST_3D,SUBMIT_3D,RESOURCE_MAP_BLOB,RESOURCE_UNMAP_BLOB"),
    (0x300, "UPDATE_CURSOR,MOVE_CURSOR"),
]);

const VIRTIO_VIDEO_COMMANDS: NameTable = NameTable(&[
    (0x100, "QUERY_CAPABILITY,STREAM_CREATE,STREAM_DESTROY,STREAM_DRAIN,RESOURCE_CREATE,RESOURCE_QUEUE"),
    (0x106, "RESOURCE_DESTROY_ALL,QUEUE_CLEAR,GET_PARAMS,SET_PARAMS,QUERY_CONTROL,GET_CONTROL,SET_CONTROL"),
    (0x10d, "GET_PARAMS_EXT,SET_PARAMS_EXT"),
]);

pub const BUFFER_EVENTS: NameTable = NameTable(&[
    (0, "unspecified_event,Dequeue,Queue,Post,AcquireFenceSignaled,Latch,HWCCompositionQueued,FallbackComposition"),
    (8, "PresentFenceSignaled,ReleaseFenceSignaled,Modify,Detach,Attach,Cancel"),
]);
