//! The slices that Perfetto makes of the system's own records: interrupts, system calls, binder, frames, GPU stages.
//!
//! They pair among themselves, so that one with a lost end never takes a program's, and are shown after the last packet.
//! `trace-strip` has no use for them, since it treats their records as the kernel's other events.

mod kernel;
mod names;
mod ordered;
mod packets;
mod slices;
mod state;

pub use slices::Moment;
pub use state::System;
