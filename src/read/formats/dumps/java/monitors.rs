//! What a Java thread holds and waits for, from remarks between its frames.
//!
//! ```text
//! - waiting to lock <0x000000069ec1a9b8> (a db.Ledger)            jstack
//! -  blocked on db.Ledger@3f1a77c2                                ThreadInfo.toString()
//! - waiting to lock <3f1a77c2> (a db.Ledger) owned by "x" t@22    JMX consoles
//! - locked <db.Ledger@3f1a77c2>                                   jcmd Thread.dump_to_file
//! ```

use bstr::ByteSlice;

use crate::dump::{LockName, Owner, Recorder, TextId};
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

/// What a frame's name says of locks.
#[derive(Clone, Copy)]
pub enum Role {
    Nothing,
    ObjectWait,
    Initialiser,
}

impl Role {
    pub fn of(name: &[u8]) -> Role {
        match name {
            _ if name.starts_with(WAIT) => Role::ObjectWait,
            _ if name.ends_with(INITIALISER) => Role::Initialiser,
            _ => Role::Nothing,
        }
    }
}

/// What one line says, whichever thread it is under.
#[derive(Clone, Copy)]
pub struct Remark {
    action: Action,
    lock: Option<LockName>,
    owner: Option<Owner>,
    /// The object is a lock, and not a condition, a latch or a future.
    is_lock: bool,
}

impl Remark {
    /// Reads what follows a `-`, if that is about a lock.
    pub fn parse(text: &[u8], recorder: &mut Recorder<'_>) -> Result<Option<Remark>> {
        if let Some(class) = text.strip_prefix(b"waiting on the Class initialization monitor for ") {
            let lock = Some(recorder.lock_name(&[class, INITIALISER].concat(), b"")?);
            return Ok(Some(Remark { action: Action::Parks, lock, owner: None, is_lock: true }));
        }
        let known = ACTIONS.iter().find_map(|&(words, action)| Some((action, text.strip_prefix(words.as_bytes())?)));
        // With no action, it is listed under the thread's ownable synchronizers.
        let is_listed = || text.starts_with(b"<") || text.contains(&b'@') && !text.contains(&b' ');
        let found = known.or_else(|| is_listed().then_some((Action::Holds, text)));
        found.map(|(action, object)| Remark::new(action, object.trim_ascii_start(), recorder)).transpose()
    }

    /// `object` names the lock, and perhaps then its owner.
    pub fn new(action: Action, object: &[u8], recorder: &mut Recorder<'_>) -> Result<Remark> {
        let (address, label) = split_object(object);
        let lock = address.map(|address| recorder.lock_name(address, label)).transpose()?;
        if action == Action::Holds {
            return Ok(Remark { action, lock, owner: None, is_lock: true });
        }
        let (class, owner) = (if label.is_empty() { address.unwrap_or_default() } else { label }, owner_in(object));
        Ok(Remark { action, lock, owner, is_lock: owner.is_some() || is_lock(class) })
    }
}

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
    /// Hears of a frame before it is added.
    #[inline]
    pub fn meet_frame(&mut self, name: TextId, role: Role, recorder: &mut Recorder<'_>) {
        match role {
            Role::ObjectWait if recorder.thread.frames.is_empty() => self.released = Released::NextLocked,
            Role::Initialiser => recorder.thread.held.push(name),
            Role::ObjectWait | Role::Nothing => {}
        }
    }

    pub fn record(&mut self, Remark { action, lock, owner, is_lock }: Remark, recorder: &mut Recorder<'_>) {
        let is_in_wait = !matches!(self.released, Released::Nothing);
        let waits = match action {
            Action::Holds => return self.hold(lock, recorder),
            Action::WaitsToLock | Action::WaitsToRelock => true,
            Action::WaitsOn if is_in_wait => false,
            Action::WaitsOn | Action::Parks => is_lock,
        };
        if let Some(lock) = lock.filter(|_| is_in_wait && action != Action::Parks) {
            self.released = Released::Monitor(lock);
        }
        if waits {
            let thread = &mut recorder.thread;
            (thread.waits, thread.wait.lock) = (true, lock.or(thread.wait.lock));
            thread.wait.owner = owner.unwrap_or(thread.wait.owner);
        }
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
