//! What the readers of heap profiles share: their metrics, and leaving out the allocator's own frames.

use super::addresses::NamedFrame;
use crate::profile::Unit;
use crate::transform::MetricOffer;

/// The name and the unit of each metric. The first two are of what is in use, and the others of all that was allocated.
pub const HEAP_METRICS: [(&str, &str); 4] =
    [("inuse_space", "bytes"), ("inuse_objects", "objects"), ("alloc_space", "bytes"), ("alloc_objects", "objects")];

/// Returns the metrics of a heap profile. The first is the default.
pub fn heap_offers(has_allocated: bool) -> Vec<MetricOffer<'static>> {
    (0..if has_allocated { 4 } else { 2 }).map(heap_offer).collect()
}

/// Returns one of `HEAP_METRICS`.
pub fn heap_offer(index: usize) -> MetricOffer<'static> {
    let (name, unit) = HEAP_METRICS[index];
    MetricOffer::new(name, Some(Unit::named(unit)))
}

/// Drops the allocator's frames from the leaf end of a stack, whose frames each come with their module. In a stripped
/// program only the allocator's entry points have names, so unnamed code that they call in the same module is dropped too.
pub fn drop_allocator<T: Copy, M: PartialEq>(stack: &mut Vec<(NamedFrame, T)>, module_of: impl Fn(T) -> Option<M>) {
    while let Some(last) = stack.iter().rposition(|(frame, _)| frame.has_name || frame.is_allocator) {
        let (frame, place) = stack[last];
        let is_own = |&(_, inner): &(NamedFrame, T)| module_of(inner).is_none() || module_of(inner) == module_of(place);
        if !frame.is_allocator || !stack[last..].iter().all(is_own) {
            break;
        }
        stack.truncate(last);
    }
}
