//! Large tables are read in no order, and waiting for memory is most of the time that they take.

/// Starts bringing `value` into the processor's cache. It changes nothing but speed.
#[inline(always)]
pub fn prefetch<T>(value: Option<&T>) {
    #[cfg(target_arch = "x86_64")]
    if let Some(value) = value {
        safe_arch::prefetch_t0(value);
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = value;
}
