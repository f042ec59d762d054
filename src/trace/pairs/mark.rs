//! A begin or an end, in as little room as it can have.

use crate::profile::Nanos;
use crate::trace::event::Identity;

/// A mark and its key, as they are spooled.
pub type Record = [u64; RECORD_WORDS];
pub const RECORD_WORDS: usize = 5;

const IS_BEGIN: i128 = 1;
const HAS_TIME: i128 = 2;
const IS_UNNESTABLE: i128 = 4;
const FLAG_BITS: u32 = 3;
/// A time has at most 101 bits, so it and the flags leave room for an identity.
const IDENTITY_SHIFT: u32 = i128::BITS - Identity::BITS;
const BELOW_IDENTITY: i128 = (1 << IDENTITY_SHIFT) - 1;

#[derive(Clone, Copy, Default)]
pub struct Mark {
    /// From the top: the identity, the time and the flags.
    stamp: i128,
    /// What the caller has to remember of the event.
    pub tag: [u64; 2],
}

impl Mark {
    #[inline]
    pub fn new(time: Option<Nanos>, is_begin: bool, tag: [u64; 2]) -> Mark {
        let stamp = time.map_or(0, |time| time.get() << FLAG_BITS & BELOW_IDENTITY | HAS_TIME);
        Mark { stamp: stamp | if is_begin { IS_BEGIN } else { 0 }, tag }
    }

    #[inline]
    pub(super) fn set_identity(&mut self, identity: Identity) {
        self.stamp |= i128::from(identity.0) << IDENTITY_SHIFT;
    }

    #[inline]
    pub(super) fn identity(self) -> Identity {
        Identity((self.stamp as u128 >> IDENTITY_SHIFT) as u32)
    }

    pub fn set_unnestable(&mut self) {
        self.stamp |= IS_UNNESTABLE;
    }

    pub(super) fn is_unnestable(self) -> bool {
        self.stamp & IS_UNNESTABLE != 0
    }

    pub fn time(self) -> Option<Nanos> {
        (self.stamp & HAS_TIME != 0).then(|| self.pairing_time())
    }

    /// Where its event has no time, that of the mark before it on its track.
    pub(super) fn pairing_time(self) -> Nanos {
        Nanos::new(self.stamp << Identity::BITS >> (Identity::BITS + FLAG_BITS))
    }

    pub(super) fn is_begin(self) -> bool {
        self.stamp & IS_BEGIN != 0
    }

    /// Gives a time to a mark that has none.
    pub(super) fn assume_time(&mut self, time: Nanos) {
        self.stamp |= time.get() << FLAG_BITS & BELOW_IDENTITY;
    }

    pub(super) fn to_record(self, key: u64) -> Record {
        [key, self.stamp as u64, (self.stamp >> 64) as u64, self.tag[0], self.tag[1]]
    }

    pub(super) fn from_record([_, low, high, tag @ ..]: Record) -> Mark {
        Mark { stamp: i128::from(high) << 64 | i128::from(low), tag }
    }
}
