//! The phase of a trace event, which says what kind of event it is. Chrome's JSON writes it as one letter in `ph`.

/// Events from protobuf get the phase that their JSON counterparts have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// A whole slice, with its duration.
    Complete,
    Begin,
    End,
    AsyncBegin,
    AsyncEnd,
    AsyncInstant,
    /// The deprecated async events, which do not nest.
    LegacyAsyncBegin,
    LegacyAsyncEnd,
    LegacyAsyncStep,
    Instant,
    /// The newer spelling of an instant.
    ScopedInstant,
    /// An instant from a page's navigation timing.
    Mark,
    Counter,
    Metadata,
    /// A stack sample, or a chunk of a V8 profile.
    Sample,
    FlowStart,
    FlowStep,
    FlowEnd,
    ProcessMemoryDump,
    GlobalMemoryDump,
    /// An ftrace event of a protobuf trace. The JSON format has no such phase.
    Kernel,
    /// The event has no phase, or one that is longer than a letter.
    Missing,
    Other(u8),
}

const LETTERS: [(Phase, u8); 22] = [
    (Phase::Complete, b'X'),
    (Phase::Begin, b'B'),
    (Phase::End, b'E'),
    (Phase::AsyncBegin, b'b'),
    (Phase::AsyncEnd, b'e'),
    (Phase::LegacyAsyncBegin, b'S'),
    (Phase::LegacyAsyncEnd, b'F'),
    (Phase::Instant, b'I'),
    (Phase::ScopedInstant, b'i'),
    (Phase::Counter, b'C'),
    (Phase::Metadata, b'M'),
    (Phase::Sample, b'P'),
    (Phase::FlowStart, b's'),
    (Phase::FlowStep, b't'),
    (Phase::FlowEnd, b'f'),
    (Phase::ProcessMemoryDump, b'v'),
    (Phase::GlobalMemoryDump, b'V'),
    (Phase::Kernel, b'K'),
    (Phase::AsyncInstant, b'n'),
    (Phase::LegacyAsyncStep, b'T'),
    (Phase::Mark, b'R'),
    (Phase::Missing, 0),
];

static BY_LETTER: [Phase; 256] = {
    let mut phases = [Phase::Missing; 256];
    let mut letter = 0;
    while letter < phases.len() {
        phases[letter] = Phase::Other(letter as u8);
        letter += 1;
    }
    let mut index = 0;
    while index < LETTERS.len() {
        phases[LETTERS[index].1 as usize] = LETTERS[index].0;
        index += 1;
    }
    phases
};

impl Phase {
    #[inline]
    pub fn from_letter(letter: u8) -> Phase {
        BY_LETTER[usize::from(letter)]
    }

    /// The inverse of `from_letter`. A missing phase has the letter 0.
    pub fn letter(self) -> u8 {
        match self {
            Phase::Other(letter) => letter,
            _ => LETTERS.iter().find(|&&(phase, _)| phase == self).map_or(0, |&(_, letter)| letter),
        }
    }

    /// Whether the event begins a slice, on a thread or async.
    #[inline]
    pub fn is_begin(self) -> bool {
        matches!(self, Phase::Begin | Phase::AsyncBegin | Phase::LegacyAsyncBegin)
    }

    /// Whether the event ends a slice, on a thread or async.
    #[inline]
    pub fn is_end(self) -> bool {
        matches!(self, Phase::End | Phase::AsyncEnd | Phase::LegacyAsyncEnd)
    }

    /// Whether the event begins or ends a slice on a thread's stack.
    #[inline]
    pub fn is_sync_boundary(self) -> bool {
        matches!(self, Phase::Begin | Phase::End)
    }

    /// Whether the event begins or ends an async slice, in either the current or the deprecated form.
    #[inline]
    pub fn is_async_boundary(self) -> bool {
        matches!(self, Phase::AsyncBegin | Phase::AsyncEnd) || self.is_legacy_async_boundary()
    }

    #[inline]
    pub fn is_legacy_async_boundary(self) -> bool {
        matches!(self, Phase::LegacyAsyncBegin | Phase::LegacyAsyncEnd)
    }

    /// Whether the event is a slice, or the begin or the end of one.
    #[inline]
    pub fn is_slice(self) -> bool {
        self == Phase::Complete || self.is_begin() || self.is_end()
    }

    #[inline]
    pub fn is_memory_dump(self) -> bool {
        matches!(self, Phase::ProcessMemoryDump | Phase::GlobalMemoryDump)
    }

    /// Whether the event's arguments are its whole content, so that `--drop-args` must leave them.
    pub fn needs_arguments(self) -> bool {
        matches!(self, Phase::Metadata | Phase::Counter | Phase::Sample) || self.is_memory_dump()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_survives_a_round_trip() {
        for letter in 0..=u8::MAX {
            assert_eq!(Phase::from_letter(letter).letter(), letter);
        }
    }

    #[test]
    fn each_class_has_the_letters_of_the_trace_event_format() {
        let letters = |is_member: fn(Phase) -> bool| {
            String::from_iter((0..=u8::MAX).filter(|&letter| is_member(Phase::from_letter(letter))).map(char::from))
        };
        assert_eq!(letters(Phase::is_begin), "BSb");
        assert_eq!(letters(Phase::is_end), "EFe");
        assert_eq!(letters(Phase::is_async_boundary), "FSbe");
        assert_eq!(letters(Phase::is_slice), "BEFSXbe");
        assert_eq!(letters(Phase::needs_arguments), "CMPVv");
    }
}
