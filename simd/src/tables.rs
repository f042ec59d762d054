//! What makes a look-up in a hash table fast.

use wide::u32x4;

/// Asks the processor to load `value` into its cache, so that a later random access to a large table need not wait.
/// Without it, `stackcollapse` takes a fifth longer on `perf script` output.
#[inline]
pub fn prefetch<T>(value: Option<&T>) {
    #[cfg(target_arch = "x86_64")]
    if let Some(value) = value {
        safe_arch::prefetch_t0(value);
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = value;
}

/// Returns the first place at which `lows` and `highs` have the two halves of `key`, or a number above 3 if there is none.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn find_in_four(key: u64, lows: [u32; 4], highs: [u32; 4]) -> usize {
    let agree = |halves: [u32; 4], wanted: u64| u32x4::from_array(halves).simd_eq(u32x4::splat(wanted as u32));
    (agree(lows, key) & agree(highs, key >> 32)).to_bitmask().trailing_zeros() as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn find_in_four_agrees_with_a_plain_search() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let [lows, highs] = [(); 2].map(|()| [(); 4].map(|()| random.u32(..3)));
            let expected = (0..4).find(|&at| (lows[at], highs[at]) == (1, 2));
            assert_eq!(Some(find_in_four(2 << 32 | 1, lows, highs)).filter(|&at| at < 4), expected);
        }
    }
}
