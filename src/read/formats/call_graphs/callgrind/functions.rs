//! The functions of a file, and their costs in one event.

use ahash::{HashMap, RandomState};
use bstr::ByteSlice;
use indexmap::IndexMap;

use super::names::{NameId, Names, UNKNOWN};
use crate::io::Result;
use crate::io::limits::TABLE_ENTRIES;
use crate::io::text::split_while;
use crate::profile::{FrameId, Weight};
use crate::read::common::call_graph::{Call, CallGraph, Function};
use crate::read::emit::Emitter;
use crate::symbol::FrameInfo;
use crate::symbol::brackets::{closer, next_opener};

/// What tells one function from another. Under `--separate-callers`, its name is followed by its callers'.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct FunctionKey {
    pub object: Option<NameId>,
    pub file: Option<NameId>,
    pub name: NameId,
}

#[derive(Clone, Copy, Default)]
pub struct Mentions {
    /// How often the file gives costs of its own for it. Xdebug does so once for each time that it ran.
    pub blocks: u64,
    pub calls: u64,
}

/// Functions go by their places in this.
pub type Functions = IndexMap<FunctionKey, Mentions, RandomState>;

#[derive(Default)]
pub struct Costs {
    /// By function: its own cost, and that with its callees'.
    functions: Vec<(u64, u64)>,
    /// By caller and callee.
    calls: IndexMap<(usize, usize), u64, RandomState>,
}

impl Costs {
    /// `is_nested` is for a function within itself, whose total is counted further out.
    pub fn add(&mut self, function: usize, callee: Option<usize>, cost: u64, is_nested: bool) -> Result<()> {
        TABLE_ENTRIES.extend_to(&mut self.functions, function + 1, (0, 0))?;
        let (own, total) = &mut self.functions[function];
        if !is_nested {
            *total = total.saturating_add(cost);
        }
        match callee {
            Some(callee) => {
                TABLE_ENTRIES.check(self.calls.len() + 1)?;
                let sum = self.calls.entry((function, callee)).or_default();
                *sum = sum.saturating_add(cost);
            }
            None => *own = own.checked_add(cost).ok_or_else(Weight::overflow)?,
        }
        Ok(())
    }

    /// Whether names are followed by their callers'. Haskell's and Python's have apostrophes of their own.
    pub fn has_callers_in_names(&self, functions: &Functions, names: &Names) -> bool {
        let name_of = |index: usize| functions.get_index(index).map_or(&[][..], |(key, _)| names.texts.get(key.name));
        self.calls.keys().any(|&(caller, callee)| {
            let callers = split_callers(name_of(callee)).1;
            !callers.is_empty() && split_callers(callers).0 == split_callers(name_of(caller)).0
        })
    }

    /// `frames` and `definitions` are by function.
    pub fn into_graph(self, frames: &[FrameId], definitions: &[usize]) -> CallGraph {
        let mut functions = Vec::from_iter(frames.iter().map(|&frame| Function::new(frame)));
        for (function, (own, total)) in functions.iter_mut().zip(self.functions) {
            function.own = own;
            function.total = total;
        }
        let call = |((caller, callee), cost): ((usize, usize), u64)| Call { caller, callee: definitions[callee], cost };
        CallGraph { functions, calls: self.calls.into_iter().map(call).collect(), ..CallGraph::default() }
    }
}

/// A name without the level of recursion that valgrind adds: `flush'2'main` is `flush'main` within itself.
pub fn without_level(name: &[u8]) -> Option<Vec<u8>> {
    let (own, rest) = split_callers(name);
    let (level, callers) = split_while(rest, |byte| byte.is_ascii_digit());
    (!level.is_empty() && matches!(callers, [] | [b'\'', ..])).then(|| [own, callers].concat())
}

/// Splits at the first apostrophe that is in no brackets, where Rust has its lifetimes.
fn split_callers(name: &[u8]) -> (&[u8], &[u8]) {
    let mut at = 0;
    while let Some(apostrophe) = name[at..].find_byte(b'\'').map(|offset| at + offset) {
        match next_opener(&name[..apostrophe], at).and_then(|open| closer(name, open)) {
            Some(close) => at = close + 1,
            None => return (&name[..apostrophe], &name[apostrophe + 1..]),
        }
    }
    (name, b"")
}

pub fn frames_of(
    functions: &Functions,
    names: &Names,
    has_callers: bool,
    emit: &mut Emitter<'_>,
) -> Result<Vec<FrameId>> {
    let text =
        |id: Option<NameId>| id.map(|id| names.texts.get(id)).filter(|&text| text != UNKNOWN).unwrap_or_default();
    let frame_of = |key: &FunctionKey| {
        let name = names.texts.get(key.name);
        let name = if has_callers { split_callers(name).0 } else { name };
        emit.frame(FrameInfo { module: text(key.object), file: text(key.file), ..FrameInfo::native(name) })
    };
    functions.keys().map(frame_of).collect()
}

/// For each function, the one that calls to it mean. Some writers leave out a callee's file, which then seems to be
/// its caller's. So a callee with no costs of its own is the only function of that name that has some.
pub fn definitions(functions: &Functions) -> Vec<usize> {
    let mut only_of_name: HashMap<_, Option<usize>> = HashMap::default();
    for (index, (key, _)) in functions.iter().enumerate().filter(|(_, (_, mentions))| mentions.blocks > 0) {
        only_of_name.entry((key.object, key.name)).and_modify(|only| *only = None).or_insert(Some(index));
    }
    let definition = |(index, (key, mentions)): (usize, (&FunctionKey, &Mentions))| match mentions.blocks {
        0 => only_of_name.get(&(key.object, key.name)).copied().flatten().unwrap_or(index),
        _ => index,
    };
    functions.iter().enumerate().map(definition).collect()
}
