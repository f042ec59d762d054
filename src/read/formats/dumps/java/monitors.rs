//! What a Java thread holds and waits for, from remarks between its frames.
//!
//! ```text
//! - waiting to lock <0x000000069ec1a9b8> (a db.Ledger)            jstack
//! -  blocked on db.Ledger@3f1a77c2                                ThreadInfo.toString()
//! - waiting to lock <3f1a77c2> (a db.Ledger) owned by "x" t@22    JMX consoles
//! - locked <db.Ledger@3f1a77c2>                                   jcmd Thread.dump_to_file
//! ```

use bstr::ByteSlice;

use crate::dump::{LockName, Owner, Recorder};
use crate::io::Result;
use crate::io::text::{first_word, last_word, parse_number, split_at_text, split_while};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Holds,
    WaitsToLock,
    /// In `Object.wait`, or in some dumps parked too.
    WaitsOn,
    WaitsToRelock,
    Parks,
}

const WAIT: &[u8] = b"java.lang.Object.wait";
const INITIALISER: &[u8] = b".<clinit>";

const ACTIONS: [(&str, Action); 6] = [
    ("locked", Action::Holds),
    ("waiting to lock", Action::WaitsToLock),
    ("blocked on", Action::WaitsToLock),
    ("waiting to re-lock in wait()", Action::WaitsToRelock),
    ("waiting on", Action::WaitsOn),
    ("parking to wait for", Action::Parks),
];

/// The monitor that a thread has let go of in `Object.wait`, though an outer frame says `locked`.
#[derive(Clone, Copy, Default)]
enum Released {
    #[default]
    Nothing,
    Monitor(LockName),
    /// The dump does not say which; it is the next one that is locked.
    NextLocked,
}

#[derive(Default)]
pub struct Monitors {
    released: Released,
    pub is_blocked: bool,
}

impl Monitors {
    /// Whether a frame of this name may say something of locks.
    pub fn cares_for(name: &[u8]) -> bool {
        name.starts_with(WAIT) || name.ends_with(INITIALISER)
    }

    /// Hears of a frame before it is added.
    pub fn meet_frame(&mut self, name: &[u8], recorder: &mut Recorder<'_>) -> Result<()> {
        if recorder.thread.frames.is_empty() && name.starts_with(WAIT) {
            self.released = Released::NextLocked;
        } else if name.ends_with(INITIALISER) {
            let initialisation = recorder.text(name)?;
            recorder.thread.held.push(initialisation);
        }
        Ok(())
    }

    /// Reads what follows a `-`. False if it is nothing about a lock.
    pub fn read_remark(&mut self, remark: &[u8], recorder: &mut Recorder<'_>) -> Result<bool> {
        if let Some(class) = remark.strip_prefix(b"waiting on the Class initialization monitor for ") {
            let lock = recorder.lock_name(&[class, INITIALISER].concat(), b"")?;
            (recorder.thread.waits, recorder.thread.wait.lock) = (true, Some(lock));
            return Ok(true);
        }
        let known = ACTIONS.iter().find_map(|&(words, action)| Some((action, remark.strip_prefix(words.as_bytes())?)));
        // With no action, it is listed under the thread's ownable synchronizers.
        let is_listed = remark.starts_with(b"<") || remark.contains(&b'@') && !remark.contains(&b' ');
        let Some((action, object)) = known.or(is_listed.then_some((Action::Holds, remark))) else { return Ok(false) };
        self.record(action, object.trim_ascii_start(), recorder)?;
        Ok(true)
    }

    /// `object` names the lock, and perhaps then its owner.
    pub fn record(&mut self, action: Action, object: &[u8], recorder: &mut Recorder<'_>) -> Result<()> {
        let (address, label) = split_object(object);
        let lock = address.map(|address| recorder.lock_name(address, label)).transpose()?;
        let class = if label.is_empty() { address.unwrap_or_default() } else { label };
        let is_in_wait = !matches!(self.released, Released::Nothing);
        let owner = if action == Action::Holds { None } else { owner_in(object) };
        let waits = match action {
            Action::Holds => {
                self.hold(lock, recorder);
                return Ok(());
            }
            Action::WaitsToLock | Action::WaitsToRelock => true,
            Action::WaitsOn if is_in_wait => false,
            Action::WaitsOn | Action::Parks => is_lock(class) || owner.is_some(),
        };
        if let Some(lock) = lock.filter(|_| is_in_wait && action != Action::Parks) {
            self.released = Released::Monitor(lock);
        }
        if waits {
            let thread = &mut recorder.thread;
            (thread.waits, thread.wait.lock) = (true, lock.or(thread.wait.lock));
            thread.wait.owner = owner.unwrap_or(thread.wait.owner);
        }
        Ok(())
    }

    fn hold(&mut self, lock: Option<LockName>, recorder: &mut Recorder<'_>) {
        match (lock, self.released) {
            (Some(lock), Released::NextLocked) => self.released = Released::Monitor(lock),
            (Some(lock), Released::Monitor(monitor)) if monitor.address == lock.address => {}
            (lock, _) => recorder.thread.held.extend(lock.map(|lock| lock.address)),
        }
    }

    /// A blocked thread waits for a monitor, whatever its remarks say. Inside `Object.wait`, it is the one let go.
    pub fn end_thread(&mut self, recorder: &mut Recorder<'_>) {
        let Monitors { released, is_blocked } = std::mem::take(self);
        recorder.thread.waits |= is_blocked;
        if let (true, Released::Monitor(monitor)) = (recorder.thread.waits, released) {
            recorder.thread.wait.lock.get_or_insert(monitor);
        }
    }
}

/// The address, if there is one, and the class where that is given apart.
fn split_object(text: &[u8]) -> (Option<&[u8]>, &[u8]) {
    let Some((address, rest)) = text.strip_prefix(b"<").and_then(|text| split_at_text(text, ">")) else {
        return (Some(first_word(text).0).filter(|word| word.contains(&b'@')), b"");
    };
    let class =
        rest.strip_prefix(b" (a ").and_then(|class| split_at_text(class, ")")).map_or(&[][..], |(class, _)| class);
    // `<no object reference available>`, and `<unknown>`.
    (Some(address).filter(|address| !address.contains(&b' ') && *address != b"unknown"), class)
}

/// From `owned by "x" Id=22`, `owned by "x" t@22`, `owned by x id=22` or `, owner #22`.
pub fn owner_in(text: &[u8]) -> Option<Owner> {
    let owner = split_at_text(text, "owned by ").or_else(|| split_at_text(text, ", owner "))?.1;
    let after_name = owner.rsplit_once_str("\" ").map_or(last_word(owner).1, |(_, rest)| first_word(rest).0);
    let digits = split_while(after_name, |byte| !byte.is_ascii_digit()).1;
    Some(parse_number(digits).map_or(Owner::NotStated, Owner::Serial))
}

/// Whether parking on this class is waiting for a lock, and not for a condition, a latch or a future.
fn is_lock(class: &[u8]) -> bool {
    let name = class.rsplit(|&byte| byte == b'.').next().unwrap_or(class);
    let has = |word| split_at_text(name, word).is_some();
    !has("Condition") && (has("Lock") || has("Mutex"))
}
