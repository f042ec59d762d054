//! Reads the fields that say whose a record is: its event, thread, time and CPU. A sample has them near its start, and
//! the kernel appends them to its other records as `struct sample_id`. They are read for every record, so their offsets
//! are worked out once for each event.

use linux_perf_data::linux_perf_event_reader::RecordType;
use linux_perf_data::linux_perf_event_reader::constants::*;

use super::records::Record;

/// The records of perf itself, whose types start here, have none of these fields.
pub const FIRST_USER_RECORD: u32 = 64;

/// The first fields of a sample, each of one word.
pub const IN_SAMPLE: [u64; 8] = [
    PERF_SAMPLE_IDENTIFIER,
    PERF_SAMPLE_IP,
    PERF_SAMPLE_TID,
    PERF_SAMPLE_TIME,
    PERF_SAMPLE_ADDR,
    PERF_SAMPLE_ID,
    PERF_SAMPLE_STREAM_ID,
    PERF_SAMPLE_CPU,
];
const LAST_FIRST_IN_OTHER_RECORDS: [u64; 6] =
    [PERF_SAMPLE_IDENTIFIER, PERF_SAMPLE_CPU, PERF_SAMPLE_STREAM_ID, PERF_SAMPLE_ID, PERF_SAMPLE_TIME, PERF_SAMPLE_TID];

#[derive(Clone, Copy)]
pub enum IdField {
    Event,
    /// The process id is in the low half, and the thread id in the high half.
    Task,
    Time,
    Cpu,
}

/// For each `IdField`, its index among the words of a record. It is `None` if the field is not recorded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct IdLayout {
    in_sample: [Option<u8>; 4],
    /// These are counted from the record's end.
    in_other_records: [Option<u8>; 4],
}

impl IdLayout {
    /// `fields` is an event's `sample_type`, and `is_in_all_records` its `sample_id_all`.
    pub fn new(fields: u64, is_in_all_records: bool) -> IdLayout {
        let indexes = |order: &[u64], fields: u64| {
            let index = |wanted| order.iter().filter(|&field| fields & field != 0).position(|&field| field == wanted);
            let event = index(PERF_SAMPLE_IDENTIFIER).or(index(PERF_SAMPLE_ID));
            [event, index(PERF_SAMPLE_TID), index(PERF_SAMPLE_TIME), index(PERF_SAMPLE_CPU)]
                .map(|index| index.map(|index| index as u8))
        };
        IdLayout {
            in_sample: indexes(&IN_SAMPLE, fields),
            in_other_records: indexes(&LAST_FIRST_IN_OTHER_RECORDS, if is_in_all_records { fields } else { 0 }),
        }
    }

    /// Returns `None` if the record does not have the field.
    #[inline]
    pub fn read(&self, field: IdField, record: Record<'_>) -> Option<u64> {
        let word = match record.kind {
            RecordType::SAMPLE => record.body.as_chunks().0.get(usize::from(self.in_sample[field as usize]?)),
            RecordType(FIRST_USER_RECORD..) => None,
            _ => record.body.as_rchunks().1.iter().nth_back(self.in_other_records[field as usize]?.into()),
        };
        word.copied().map(u64::from_le_bytes)
    }
}

/// Splits the word of `IdField::Task` into the process id and the thread id.
#[inline]
pub fn split_task(word: u64) -> (i32, i32) {
    (word as i32, (word >> 32) as i32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_found_from_a_samples_start_and_from_another_records_end() {
        let fields = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_CPU;
        let body = [10_u64, 11, 12, 13, 14, 15, 16].map(u64::to_le_bytes);
        let read = |kind, is_in_all_records| {
            let record = Record { kind, misc: 0, body: body.as_flattened(), offset: 0, is_mapped: false };
            [IdField::Task, IdField::Time, IdField::Event, IdField::Cpu]
                .map(|field| IdLayout::new(fields, is_in_all_records).read(field, record))
        };
        assert_eq!(read(RecordType::SAMPLE, false), [11, 12, 13, 14].map(Some));
        assert_eq!(read(RecordType::SWITCH, true), [13, 14, 15, 16].map(Some));
        assert_eq!(read(RecordType::SWITCH, false), [None; 4]);
    }
}
