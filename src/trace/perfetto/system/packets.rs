//! Derives slices from system packets other than ftrace: Android's frames, GPU render stages and network traffic.

use super::kernel::{Architecture, BUFFER_EVENTS};
use super::ordered::{BufferStep, Record};
use super::{Lane, RecordContext, SystemSlices, first_fields};
use crate::io::Result;
use crate::io::limits::{NAMES, TABLE_ENTRIES};
use crate::proto::wire::{Field, each_field, fields_of};
use crate::trace::event::fingerprint;
use crate::trace::perfetto::event::InternedTexts;
use crate::trace::perfetto::numbers::packet::*;
use crate::trace::perfetto::numbers::{buffer_event, frame_timeline, gpu_render_stage};

impl SystemSlices {
    /// Handles the payload of any packet that is not a track event.
    pub fn add_packet(&mut self, data: Field<'_>, at: RecordContext, texts: &InternedTexts) -> Result<()> {
        let message = data.bytes();
        match data.number {
            SYSTEM_INFO => {
                let [utsname] = first_fields(message)?;
                let [_sysname, _version, _release, machine] = first_fields(utsname.bytes())?;
                self.architectures.insert(at.machine, Architecture::named(machine.bytes()));
            }
            PACKAGES_LIST => each_field(message, |package| {
                let [name, uid] = first_fields(package.bytes())?;
                NAMES.reserve_entry(&mut self.packages)?.entry(uid.value).or_insert_with(|| name.bytes().into());
                Ok(())
            })?,
            GPU_RENDER_STAGE => self.add_render_stage(message, at, texts)?,
            GRAPHICS_FRAME => self.add_buffer_event(message, at)?,
            VULKAN_API => {
                let [_object_name, queue_submit] = first_fields(message)?;
                let [duration] = first_fields(queue_submit.bytes())?;
                self.slices.add(at, Lane::Async, "vkQueueSubmit", duration.value)?;
            }
            FRAME_TIMELINE => each_field(message, |event| self.add_frame_event(event, at))?,
            NETWORK_PACKET_BUNDLE => {
                const UIDS_PER_USER: u64 = 100_000;
                let [id, context, _times, _lengths, _packets, duration] = first_fields(message)?;
                let context = texts.network_contexts.get(id.value).unwrap_or(context.bytes());
                let [_direction, _interface, _length, uid] = first_fields(context)?;
                let package = self.packages.get(&(uid.value % UIDS_PER_USER)).filter(|_| uid.value > 0);
                let name = package.cloned().unwrap_or_else(|| format!("uid={}", uid.value).into());
                self.slices.add(at, Lane::Async, name, duration.value)?;
            }
            CHROME_EVENTS => {
                let [events, _metadata, _strings, kernel_text, json] = first_fields(message)?;
                self.unread += u64::from([events, kernel_text, json].iter().any(|field| !field.bytes().is_empty()));
            }
            METATRACE | APP_WAKELOCK_BUNDLE => self.unread += 1,
            _ => {}
        }
        Ok(())
    }

    fn add_render_stage(&mut self, event: &[u8], at: RecordContext, texts: &InternedTexts) -> Result<()> {
        use gpu_render_stage::*;
        let [id, duration, queue, specifications] = fields_of(event, [EVENT_ID, DURATION, QUEUE_IID, SPECIFICATIONS])?;
        each_field(specifications.unwrap_or_default().bytes(), |entry| {
            if entry.number != SPECIFIED_STAGE {
                return Ok(());
            }
            let [name] = first_fields(entry.bytes())?;
            NAMES.push(&mut self.stage_names, name.bytes().into())
        })?;
        // A packet with no id only describes the stages.
        if id.is_none() {
            return Ok(());
        }
        if queue.is_some_and(|queue| texts.gpu_specifications.get(queue.value).is_none()) {
            self.without_queue += 1;
            return Ok(());
        }
        let name = match fields_of(event, [NAME_IID, NAME, STAGE_IID, STAGE_ID])? {
            [Some(name), ..] => texts.names.get(name.value).unwrap_or_default().to_vec(),
            [_, Some(name), ..] => name.bytes().to_vec(),
            [_, _, Some(stage), _] => texts.gpu_specifications.get(stage.value).unwrap_or_default().to_vec(),
            [.., stage] => {
                let index = stage.unwrap_or_default().value;
                self.stage_names.get(index as usize).cloned().unwrap_or_else(|| format!("render stage({index})").into())
            }
        };
        self.slices.add(at, Lane::Async, name, duration.unwrap_or_default().value)
    }

    fn add_buffer_event(&mut self, event: &[u8], at: RecordContext) -> Result<()> {
        let [event] = first_fields(event)?;
        let [frame, kind, layer, duration, buffer] = first_fields(event.bytes())?;
        if buffer.whole.is_empty() {
            return Ok(());
        }
        self.slices.add(at, Lane::Async, BUFFER_EVENTS.of(kind.value), duration.value)?;
        let step = match kind.value {
            buffer_event::DEQUEUE => BufferStep::Dequeue,
            buffer_event::QUEUE => BufferStep::Queue,
            buffer_event::ACQUIRE_FENCE => BufferStep::Acquire,
            buffer_event::LATCH => BufferStep::Latch,
            buffer_event::PRESENT_FENCE => BufferStep::Present,
            _ => return Ok(()),
        };
        let layer = fingerprint(layer.bytes());
        self.ordered.add(
            at,
            Record::Buffer { buffer: fingerprint((layer, buffer.value)), layer, frame: frame.value as u32, step },
        )
    }

    /// Handles a frame timeline event. A frame's slice is named after its token, as in Perfetto.
    fn add_frame_event(&mut self, event: Field<'_>, at: RecordContext) -> Result<()> {
        use frame_timeline::*;
        let [cookie, token, display_token_or_pid, surface_pid] = first_fields(event.bytes())?;
        let is_surface = matches!(event.number, EXPECTED_SURFACE_FRAME | ACTUAL_SURFACE_FRAME);
        let is_missing = |field: Field<'_>| field.whole.is_empty();
        let is_incomplete =
            [cookie, token, display_token_or_pid].into_iter().any(is_missing) || is_surface && is_missing(surface_pid);
        let key = ("frame", cookie.value);
        let begins = match event.number {
            FRAME_END => return self.slices.end(at, key),
            _ if is_incomplete => false,
            EXPECTED_DISPLAY_FRAME | ACTUAL_DISPLAY_FRAME | ACTUAL_SURFACE_FRAME => true,
            // Each of an app's layers repeats the expected frame.
            EXPECTED_SURFACE_FRAME => {
                TABLE_ENTRIES.check(self.expected_frames.len())?;
                self.expected_frames.insert((at.machine, surface_pid.value, token.value))
            }
            _ => false,
        };
        if begins { self.slices.begin_once(at, key, (token.value as i64).to_string()) } else { Ok(()) }
    }
}
