//! What a note or an error says. Only `cli` knows the flags, so what concerns one is a value that it puts into words.

/// A cause, and the ways out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Message {
    /// The file and the position in it, if it is about one.
    pub place: Option<String>,
    /// Empty where the advice says it all.
    pub cause: String,
    pub advice: Vec<Advice>,
}

/// A way out, or a remark on what the user chose.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Advice {
    /// It names none of our flags.
    Text(String),
    BeStrict,
    RaiseLimits,
    ListFormats,
    ReadAsFolded,
    GiveSymbolFolder,
    GiveKallsyms,
    GiveProgram,
    GiveSourceFolder,
    FoldWithLines,
    RecordWithLines,
    FoldWithModules,
    Scale(&'static str),
    /// With the names of the others.
    PickMetric(String),
    PickCommonMetric,
    PickMetricWithoutNegatives(String),
    PickRank(String),
    LargestOfRanks,
    /// So many whole events come before the cut.
    Salvage(u64),
    SeeTraceSizes,
    SizeLimitCut {
        dropped: String,
        kept: String,
    },
    SizeLimitTooSmall(u64),
    WindowNeedsTimes,
    WindowIsEmpty,
    /// Of so many samples.
    LabelFiltersLeftNone(u64),
    CountsMixWith(String),
    /// No input has had what a choice works on.
    Unused(ReadOption),
    /// This input, of this format, has not.
    UnusedHere(ReadOption, &'static str),
}

/// The choices that an input may give nothing to work on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadOption {
    Window,
    Metric,
    Count,
    Rank,
    NoRoot,
    RootWithPid,
    RootWithTid,
    KernelMarks,
    JitMarks,
    Addresses,
    Modules,
    Lines,
    SymbolFolder,
    Kallsyms,
    Program,
    Inlined,
    NotInlined,
}

impl Message {
    pub fn advise(mut self, advice: impl Into<Advice>) -> Message {
        self.advice.push(advice.into());
        self
    }

    /// One line. `word` may leave out advice that the reader cannot follow.
    pub fn to_text(&self, word: impl Fn(&Advice) -> Option<String>) -> String {
        let cause = Some(self.cause.clone()).filter(|cause| !cause.is_empty());
        let text = Vec::from_iter(cause.into_iter().chain(self.advice.iter().filter_map(word))).join("; ");
        self.place.as_ref().map_or(text.clone(), |place| format!("{place}: {text}"))
    }
}

impl From<String> for Message {
    fn from(cause: String) -> Message {
        Message { cause, ..Message::default() }
    }
}

impl<T: AsRef<str> + ?Sized> From<&T> for Message {
    fn from(cause: &T) -> Message {
        cause.as_ref().to_owned().into()
    }
}

impl From<Advice> for Message {
    fn from(advice: Advice) -> Message {
        Message::default().advise(advice)
    }
}

impl<T: AsRef<str> + ?Sized> From<&T> for Advice {
    fn from(text: &T) -> Advice {
        Advice::Text(text.as_ref().to_owned())
    }
}
