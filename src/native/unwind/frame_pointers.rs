//! The step to a caller by the frame pointer, and what the unwinder learns about where that step can be trusted.

use super::registers::{Memory, Registers, Stop, read};
use crate::native::{Location, LocationCache};

#[inline]
pub fn follow_frame_pointer(registers: &mut Registers, memory: &impl Memory) -> Result<(), Stop> {
    let frame = registers.get(registers.cpu.frame_pointer()).ok_or(Stop::NoUnwindRule)?;
    // Code that was built without frame pointers may keep any value in that register.
    if frame < registers.stack() || !frame.is_multiple_of(8) {
        return Err(Stop::NoUnwindRule);
    }
    let callers_frame = read(memory, frame)?;
    let caller = read(memory, frame.wrapping_add(8))?;
    registers.return_to(caller, frame.wrapping_add(16), callers_frame);
    Ok(())
}

/// Recent return addresses at which the caller is found by the frame pointer. A step from one needs no other look-up.
/// The table is made when it is first needed, since most recordings have no stack to unwind.
#[derive(Default)]
pub struct FramedCalls(Option<LocationCache>);

impl FramedCalls {
    #[inline]
    pub fn contains(&self, location: Location) -> bool {
        self.0.as_ref().is_some_and(|calls| calls.get(location).is_some())
    }

    pub fn insert(&mut self, location: Location) {
        if location.is_return && location.module.is_some() {
            self.0.get_or_insert_default().insert(location, 0);
        }
    }
}

/// How often the frame pointer has led to the same caller as the machine code did, at distinct calls of one module.
#[derive(Default)]
pub struct FramePointerUse {
    calls: u32,
    differences: u32,
}

impl FramePointerUse {
    pub fn count_call(&mut self, is_framed: bool) {
        self.calls += 1;
        self.differences += u32::from(!is_framed);
    }

    /// Whether the module was evidently built with frame pointers. Analysing every call of one that is as large as a
    /// browser would take longer than all the rest of the work.
    pub fn is_proven(&self) -> bool {
        self.calls >= 200 && self.differences * 50 <= self.calls
    }
}
