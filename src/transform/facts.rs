//! What an input declares of itself, so that the user's choices mean the right thing for it.

use crate::profile::Nanos;

#[derive(Clone, Copy)]
pub enum Fact {
    /// It starts then, and not with its first sample.
    StartsAt(Nanos),
    /// For a recording whose samples have no times.
    Lasts(Nanos),
    /// When it was made, since the Unix epoch.
    Dated(Nanos),
    /// Samples are taken on a running CPU, so even one in a wait function is work.
    SamplesRunningCpus,
    /// It does not say how many samples a weight is, and the reader has concluded that.
    GuessesCounts,
    /// For a format whose samples usually have times: how to get them where they are missing.
    HowToTime(&'static str),
    /// A label that a recording may lack, and how to get it.
    HowToLabel(&'static [u8], &'static str),
}
