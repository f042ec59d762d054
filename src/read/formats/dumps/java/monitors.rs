//! The locks that a Java thread holds and waits for, from the annotations between its frames.
//!
//! ```text
//! - waiting to lock <0x000000069ec1a9b8> (a db.Ledger)            jstack
//! -  blocked on db.Ledger@3f1a77c2                                ThreadInfo.toString()
//! - waiting to lock <3f1a77c2> (a db.Ledger) owned by "x" t@22    JMX consoles
//! on db.Ledger@3f1a77c2 owned by "x" Id=22                        IntelliJ
//! - locked <db.Ledger@3f1a77c2>                                   jcmd Thread.dump_to_file
//! ```

use bstr::ByteSlice;

use crate::dump::{Doubt, Holder, LockName, Recorder, ThreadFrame, WaitEvidence, WaitKind};
use crate::io::Result;
use crate::io::text::{first_word, last_word, parse_number, split_at_text, split_while};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Holds,
    WaitsToLock,
    /// The thread is in `Object.wait`. Some dumps also say this of any blocked or parked thread.
    WaitsOn,
    Parks,
}

const WAIT: &[u8] = b"java.lang.Object.wait";
const INITIALISER: &[u8] = b".<clinit>";

const ACTIONS: [(&str, Action); 6] = [
    ("locked", Action::Holds),
    ("waiting to lock", Action::WaitsToLock),
    ("blocked on", Action::WaitsToLock),
    ("waiting to re-lock in wait()", Action::WaitsOn),
    ("waiting on", Action::WaitsOn),
    ("parking to wait for", Action::Parks),
];

/// What a frame's method implies about locks.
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

/// The contents of one lock annotation, independent of the thread that it appears under.
#[derive(Clone, Copy)]
pub struct Remark {
    action: Action,
    lock: Option<LockName>,
    owner: Option<Holder>,
    /// Whether the object is a lock, as opposed to a condition, a latch or a future.
    is_lock: bool,
}

impl Remark {
    /// Parses the text after a `-`, if it is about a lock.
    pub fn parse(text: &[u8], recorder: &mut Recorder<'_>) -> Result<Option<Remark>> {
        if let Some(class) = text.strip_prefix(b"waiting on the Class initialization monitor for ") {
            let lock = Some(recorder.lock_name(&[class, INITIALISER].concat(), b"")?);
            return Ok(Some(Remark { action: Action::Parks, lock, owner: None, is_lock: true }));
        }
        let known = ACTIONS.iter().find_map(|&(words, action)| Some((action, text.strip_prefix(words.as_bytes())?)));
        // A lock without an action is an entry in the thread's list of ownable synchronizers.
        let is_listed = || text.starts_with(b"<") || text.contains(&b'@') && !text.contains(&b' ');
        let found = known.or_else(|| is_listed().then_some((Action::Holds, text)));
        found.map(|(action, object)| Remark::new(action, object.trim_ascii_start(), recorder)).transpose()
    }

    /// `object` identifies the lock, and may be followed by its owner.
    pub fn new(action: Action, object: &[u8], recorder: &mut Recorder<'_>) -> Result<Remark> {
        let (address, label) = split_object(object);
        let lock = address.map(|address| recorder.lock_name(address, label)).transpose()?;
        if action == Action::Holds {
            return Ok(Remark { action, lock, owner: None, is_lock: true });
        }
        let class = if label.is_empty() { address.unwrap_or_default() } else { label };
        let owner = owner_in(object, recorder)?;
        Ok(Remark { action, lock, owner, is_lock: owner.is_some() || is_lock(class) })
    }
}

/// Collects one thread's lock annotations. They may come in any order, so they are evaluated at the end of the thread.
#[derive(Default)]
pub struct Monitors {
    pub is_blocked: bool,
    pub is_timed: bool,
    /// The thread's header is HotSpot's own. No other dump tells a thread that waits for an initialiser from one that runs.
    pub has_native_header: bool,
    /// That header says `in Object.wait()`.
    pub header_tells_of_wait: bool,
    is_in_object_wait: bool,
    awaited: Option<Remark>,
    owner: Option<Holder>,
    first_locked: Option<LockName>,
}

impl Monitors {
    /// Must be called for each frame, before the frame is added to the thread.
    #[inline]
    pub fn before_frame(&mut self, frame: &ThreadFrame, role: Role, recorder: &mut Recorder<'_>) -> Result<()> {
        match role {
            Role::ObjectWait if recorder.thread.frames.is_empty() => self.is_in_object_wait = true,
            Role::Initialiser => {
                let table = &mut *recorder.table;
                table.doubts.extend((!self.has_native_header).then_some(Doubt::ClassInitialiser));
                recorder.thread.held.push(table.texts.intern(table.frames.name(frame.id))?);
            }
            Role::ObjectWait | Role::Nothing => {}
        }
        Ok(())
    }

    pub fn record(&mut self, remark: Remark, recorder: &mut Recorder<'_>) {
        if remark.action == Action::Holds {
            self.first_locked = self.first_locked.or(remark.lock);
            recorder.thread.held.extend(remark.lock.map(|lock| lock.address));
            return;
        }
        self.owner = remark.owner.or(self.owner);
        self.awaited = Some(Remark { lock: remark.lock.or(self.awaited.and_then(|earlier| earlier.lock)), ..remark });
    }

    /// Records the owner of the lock that the thread waits for.
    pub fn set_owner(&mut self, owner: Holder) {
        self.owner = Some(owner);
    }

    pub fn end_thread(&mut self, recorder: &mut Recorder<'_>) {
        let Monitors {
            is_blocked,
            is_timed,
            header_tells_of_wait,
            is_in_object_wait,
            awaited,
            owner,
            first_locked,
            ..
        } = std::mem::take(self);
        let thread = &mut recorder.thread;
        // This is all that an older JVM shows of a wait for an initialiser.
        let seems_to_run = thread.wait.kind == Some(WaitKind::Runnable) && !thread.frames.is_empty();
        if header_tells_of_wait && seems_to_run && !is_in_object_wait && awaited.is_none() {
            recorder.table.doubts.insert(Doubt::ClassInitialiser);
        }
        // If the dump does not say which monitor `Object.wait` released, it is the innermost one listed as locked.
        let lock = awaited.and_then(|remark| remark.lock).or(first_locked.filter(|_| is_in_object_wait));
        // Dumps still list the released monitor as locked, and some list any awaited lock that way. Monitors are
        // reentrant, so only a lock that a thread is parked on can be both held and awaited by it.
        if let Some(lock) = lock.filter(|_| awaited.is_none_or(|remark| remark.action != Action::Parks)) {
            thread.held.retain(|&held| held != lock.address);
        }
        let wants_lock = |remark: Remark| remark.action == Action::WaitsToLock || remark.is_lock || owner.is_some();
        if is_blocked || !is_in_object_wait && awaited.is_some_and(wants_lock) {
            let holder = owner.unwrap_or_default();
            thread.wait = WaitEvidence { kind: Some(WaitKind::Lock), lock, holder, is_timed: Some(is_timed) };
        }
    }
}

/// Returns the object's address if there is one, and its class if that is given separately.
fn split_object(text: &[u8]) -> (Option<&[u8]>, &[u8]) {
    let Some((address, rest)) = text.strip_prefix(b"<").and_then(|text| split_at_text(text, ">")) else {
        return (Some(first_word(text).0).filter(|word| word.contains(&b'@')), b"");
    };
    let class =
        rest.strip_prefix(b" (a ").and_then(|class| split_at_text(class, ")")).map_or(&[][..], |(class, _)| class);
    // `<no object reference available>` and `<unknown>` are not addresses.
    (Some(address).filter(|address| !address.contains(&b' ') && *address != b"unknown"), class)
}

/// Parses the owner in `owned by "x" Id=22`, `owned by "x" t@22`, `owned by x id=22`, `owned by "x"` or `, owner #22`.
pub fn owner_in(text: &[u8], recorder: &mut Recorder<'_>) -> Result<Option<Holder>> {
    let Some((_, owner)) = split_at_text(text, "owned by ").or_else(|| split_at_text(text, ", owner ")) else {
        return Ok(None);
    };
    let (name, id) = match owner.strip_prefix(b"\"").and_then(|quoted| quoted.rsplit_once_str("\"")) {
        Some((name, rest)) => (name, first_word(rest).0),
        None => last_word(owner),
    };
    let serial = parse_number(split_while(id, |byte| !byte.is_ascii_digit()).1);
    Ok(Some(match (recorder.optional_text(name.trim_ascii())?, serial) {
        (Some(name), _) => Holder::Named { name, serial },
        (None, serial) => serial.map_or(Holder::NotStated, Holder::Serial),
    }))
}

/// Tells whether parking on this class means waiting for a lock, as opposed to a condition, a latch or a future.
fn is_lock(class: &[u8]) -> bool {
    let name = class.rsplit(|&byte| byte == b'.').next().unwrap_or(class);
    let has = |word| split_at_text(name, word).is_some();
    !has("Condition") && (has("Lock") || has("Mutex"))
}
