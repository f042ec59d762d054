//! The JVM's own account of a deadlock, which knows owners that the threads' entries may not show.
//!
//! ```text
//! Found one Java-level deadlock:
//! =============================
//! "writer":
//!   waiting to lock monitor 0x00007f3bb8003e20 (object 0x000000069ec1a9b8, a db.Ledger),
//!   which is held by "checker"
//! ```

use bstr::ByteSlice;

use crate::dump::{Doubt, Recorder, StatedWait};
use crate::io::Result;
use crate::io::text::{split_at_text, split_while};

pub const TITLE: &str = "Found one Java-level deadlock";

#[derive(Default)]
pub struct StatedDeadlocks {
    cycles: Vec<Vec<StatedWait>>,
    /// The links of the last one are being read.
    pub is_open: bool,
}

/// The name in `"writer":`.
pub fn member_name(line: &[u8]) -> Option<&[u8]> {
    line.strip_prefix(b"\"")?.strip_suffix(b"\":")
}

/// Whether a line says what a member waits for.
pub fn is_link(line: &[u8]) -> bool {
    line.starts_with(b"waiting to lock monitor ") || line.starts_with(b"waiting for ownable synchronizer ")
}

impl StatedDeadlocks {
    pub fn begin_cycle(&mut self) {
        self.cycles.push(Vec::new());
        self.is_open = true;
    }

    pub fn has_any(&self) -> bool {
        !self.cycles.is_empty()
    }

    pub fn read_line(&mut self, text: &[u8], recorder: &mut Recorder<'_>) -> Result<()> {
        let Some(cycle) = self.cycles.last_mut() else { return Ok(()) };
        if let Some(name) = member_name(text) {
            cycle.push(StatedWait { waiter: recorder.text(name)?, lock: None, holder: None });
            return Ok(());
        }
        let Some(link) = cycle.last_mut() else { return Ok(()) };
        if let Some((_, holder)) = split_at_text(text, "which is held by ") {
            let name = holder.strip_prefix(b"\"").and_then(|name| name.strip_suffix(b"\""));
            link.holder = name.map(|name| recorder.text(name)).transpose()?;
        } else if let Some(at) = text.rfind("0x").filter(|_| text.starts_with(b"waiting ")) {
            // A monitor's own address comes before its object's.
            let at = text.find("(object 0x").map_or(at, |object| object + "(object ".len());
            let (address, rest) = split_while(&text[at..], |byte| byte.is_ascii_alphanumeric());
            let class =
                split_at_text(rest, "a ").map_or(&[][..], |(_, class)| split_while(class, |byte| byte != b')').0);
            link.lock = Some(recorder.lock_name(address, class)?);
        }
        Ok(())
    }

    /// Adds the cycles to the current dump, and any member that it lacks.
    pub fn add_to(&mut self, recorder: &mut Recorder<'_>) -> Result<()> {
        for cycle in std::mem::take(self).cycles {
            for link in &cycle {
                if !recorder.table.has_in_current_dump(link.waiter) {
                    let name = recorder.table.text(link.waiter).to_vec();
                    recorder.begin_thread(&name, Some(&name), None)?;
                    recorder.reach_trailer()?;
                }
            }
            recorder.table.add_stated_cycle(&cycle);
            let is_member = |holder| cycle.iter().any(|link| Some(link.waiter) == holder);
            if cycle.is_empty() || !cycle.iter().all(|link| is_member(link.holder)) {
                recorder.table.doubts.insert(Doubt::DeadlockReported);
            }
        }
        Ok(())
    }
}
