//! Telling from a native frame that its thread waits for a pthread mutex, and for which.

use bstr::ByteSlice;

use crate::dump::{Owner, Recorder};
use crate::io::Result;
use crate::io::text::split_while;
use crate::simd::find_text;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MutexRole {
    None,
    /// `pthread_mutex_lock` or its kin.
    Locks,
    /// The same for a read-write lock.
    LocksShared,
    /// Next to that on the stack, with the same address among its arguments.
    Names,
}

impl MutexRole {
    pub fn of(name: &[u8]) -> MutexRole {
        // A long name is some template that merely mentions a mutex.
        if name.len() > 64 || find_text(b"lock", name).is_none() {
            return MutexRole::None;
        }
        let locks =
            |kind: &[u8]| [&b"lock"[..], b"timedlock", b"clocklock", b"cond_lock"].iter().any(|k| kind.starts_with(k));
        match name.split_once_str("pthread_mutex_") {
            Some((_, kind)) if locks(kind) => MutexRole::Locks,
            _ if name.contains_str("pthread_rwlock_")
                && (name.contains_str("rdlock") || name.contains_str("wrlock"))
                && !name.contains_str("try") =>
            {
                MutexRole::LocksShared
            }
            _ if name.contains_str("mutex_lock") || name.contains_str("lll_lock_wait") => MutexRole::Names,
            _ => MutexRole::None,
        }
    }

    /// Takes what a frame in this role says. The innermost address wins, since the mutex starts with its futex.
    pub fn record(self, arguments: &[u8], recorder: &mut Recorder<'_>) -> Result<()> {
        recorder.thread.waits |= matches!(self, MutexRole::Locks | MutexRole::LocksShared);
        if self == MutexRole::LocksShared {
            recorder.thread.wait.owner = Owner::Unknowable;
        }
        if self == MutexRole::None || recorder.thread.wait.lock.is_some() {
            return Ok(());
        }
        let value = ["mutex=", "futex=", "rwlock="].iter().find_map(|key| {
            let value = arguments.split_once_str(key)?.1;
            let at_entry =
                value.strip_prefix(key.trim_end_matches('=').as_bytes()).and_then(|rest| rest.strip_prefix(b"@entry="));
            Some(at_entry.unwrap_or(value))
        });
        let Some(value) = value.filter(|value| value.starts_with(b"0x")) else { return Ok(()) };
        let (address, rest) = split_while(value, |byte| byte.is_ascii_alphanumeric());
        let label = rest.strip_prefix(b" <").and_then(|rest| {
            let end = rest.find(">, ").or_else(|| rest.rfind_byte(b'>'))?;
            Some(&rest[..end])
        });
        recorder.thread.wait.lock = Some(recorder.lock_name(address, label.unwrap_or_default())?);
        Ok(())
    }
}
