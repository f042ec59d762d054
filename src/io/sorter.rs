//! Sorting more records than memory should hold: in batches, which are spooled and then merged.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use super::{Column, Result};

const BATCH_RECORDS: usize = 1 << 15;
/// Every batch has a buffer of this size during the merge.
const MERGE_BUFFER_SIZE: usize = 8 << 10;

/// Orders records of `N` bytes by the `i128` that each starts with. Equal ones stay in their order.
#[derive(Default)]
pub struct Sorter<const N: usize> {
    batch: Vec<[u8; N]>,
    /// The earlier batches, each in order.
    spooled: Column<N>,
}

fn key_of<const N: usize>(record: &[u8; N]) -> i128 {
    i128::from_ne_bytes(record.as_chunks().0[0])
}

impl<const N: usize> Sorter<N> {
    #[inline]
    pub fn push(&mut self, record: [u8; N]) -> Result<()> {
        if self.batch.len() == BATCH_RECORDS {
            self.spool_batch()?;
        }
        self.batch.push(record);
        Ok(())
    }

    fn spool_batch(&mut self) -> Result<()> {
        self.batch.sort_by_key(key_of);
        self.spooled.extend(&self.batch)?;
        self.batch.clear();
        Ok(())
    }

    pub fn finish(mut self, mut visit: impl FnMut(&[u8; N]) -> Result<()>) -> Result<()> {
        self.spool_batch()?;
        drop(self.batch);
        let mut batches = Vec::new();
        // The key of each batch's next record, with the batch.
        let mut next_keys = BinaryHeap::new();
        for start in (0..self.spooled.len()).step_by(BATCH_RECORDS) {
            let end = self.spooled.len().min(start + BATCH_RECORDS as u64);
            let mut rest = self.spooled.range(start..end, MERGE_BUFFER_SIZE);
            let first = rest.next().expect("no batch is empty")?;
            next_keys.push(Reverse((key_of(&first), batches.len())));
            batches.push((first, rest));
        }
        while let Some(mut least) = next_keys.peek_mut() {
            let (record, rest) = &mut batches[least.0.1];
            visit(record)?;
            if let Some(next) = rest.next() {
                *record = next?;
                least.0.0 = key_of(record);
            } else {
                PeekMut::pop(least);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_stable_sort_in_memory() {
        let mut random = fastrand::Rng::with_seed(1);
        for count in [0, 1, BATCH_RECORDS, BATCH_RECORDS + 1, 3 * BATCH_RECORDS + 500] {
            let mut expected = Vec::new();
            let mut sorter = Sorter::default();
            for number in 0..count as u32 {
                let mut record = [0; 20];
                record[..16].copy_from_slice(&random.i128(-1000..1000).to_ne_bytes());
                record[16..].copy_from_slice(&number.to_ne_bytes());
                expected.push(record);
                sorter.push(record).unwrap();
            }
            expected.sort_by_key(key_of);
            let mut sorted = Vec::new();
            let collect = |record: &[u8; 20]| {
                sorted.push(*record);
                Ok(())
            };
            sorter.finish(collect).unwrap();
            assert!(sorted == expected, "{count} records");
        }
    }
}
