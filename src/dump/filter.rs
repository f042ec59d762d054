//! `--where`, for threads.

use super::{ThreadIndex, ThreadTable};
use crate::io::Result;
use crate::transform::{KeysSeen, LabelFilter};

pub fn filter_threads(
    table: &ThreadTable,
    threads: Vec<ThreadIndex>,
    filters: &[LabelFilter],
) -> Result<Vec<ThreadIndex>> {
    let mut keys = KeysSeen::default();
    for thread in 0..table.threads.len() {
        table.labels(thread).iter().for_each(|(key, _)| keys.add(key));
    }
    filters.iter().try_for_each(|filter| keys.check(&filter.key, "thread"))?;
    let mut kept = Vec::new();
    for thread in threads {
        if LabelFilter::all_keep(filters, table.labels(thread).iter().map(|(key, value)| (*key, &value[..])))? {
            kept.push(thread);
        }
    }
    Ok(kept)
}
