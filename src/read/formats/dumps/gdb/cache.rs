//! Threads of one pool print the same frames, with other arguments. So a line that starts and ends like a
//! recent one is that frame, and needs no parsing.

use crate::dump::ThreadFrame;

const SLOT_BITS: u32 = 10;

struct CachedFrame {
    /// The line up to and with the bracket that opens the arguments, and then from the one that closes them.
    head_and_tail: Vec<u8>,
    head_length: usize,
    frame: ThreadFrame,
}

#[derive(Default)]
pub struct FrameCache(Vec<Option<CachedFrame>>);

impl FrameCache {
    #[inline]
    pub fn get(&self, line: &[u8]) -> Option<ThreadFrame> {
        let known = self.0.get(slot(line)?)?.as_ref()?;
        let (head, tail) = known.head_and_tail.split_at(known.head_length);
        line.strip_prefix(head)?.ends_with(tail).then_some(known.frame)
    }

    /// `arguments` is where they are in `line`.
    pub fn insert(&mut self, line: &[u8], arguments: std::ops::Range<usize>, frame: ThreadFrame) {
        let Some(slot) = slot(line) else { return };
        self.0.resize_with(1 << SLOT_BITS, || None);
        let known =
            self.0[slot].get_or_insert_with(|| CachedFrame { head_and_tail: Vec::new(), head_length: 0, frame });
        known.head_and_tail.clear();
        known.head_and_tail.extend(&line[..arguments.start]);
        known.head_and_tail.extend(&line[arguments.end..]);
        known.head_length = arguments.start;
        known.frame = frame;
    }
}

/// The first bytes hold the frame's number and address, or the start of its name.
#[inline]
fn slot(line: &[u8]) -> Option<usize> {
    let words = line.get(..24)?.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
    let hash = words.fold(0u64, |hash, word| (hash.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    Some((hash >> (u64::BITS - SLOT_BITS)) as usize)
}
