//! What a format declares of itself, so that the user's choices mean the right thing for it.

#[derive(Clone, Copy)]
pub struct FormatProperties {
    pub idle: IdleRule,
    /// Neighbouring samples are from different threads, and so have little in common.
    pub interleaves_threads: bool,
    /// It does not say how many samples a weight is, and the reader has concluded that.
    pub guesses_counts: bool,
    /// For a format whose samples usually have times: how to get them where they are missing.
    pub how_to_time: Option<&'static str>,
    /// Labels that a recording may lack, and how to get each.
    pub how_to_label: &'static [(&'static [u8], &'static str)],
}

impl FormatProperties {
    pub const USUAL: FormatProperties = FormatProperties {
        idle: IdleRule::WaitsForWork,
        interleaves_threads: false,
        guesses_counts: false,
        how_to_time: None,
        how_to_label: &[],
    };
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IdleRule {
    /// Threads are sampled whether or not they run.
    WaitsForWork,
    /// Samples are taken on a running CPU, so even one in a wait function is work.
    IdleLoopOnly,
}
