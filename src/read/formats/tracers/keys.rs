//! The keys of an aggregation that are not stacks, such as a process's name.

use bstr::ByteSlice;

use crate::io::{Line, Result};
use crate::profile::{LabelSetId, RootStyle};
use crate::read::common::leaf_first::LeafFirst;
use crate::read::emit::Emitter;
use crate::symbol::FrameInfo;

/// Drains `scalars`. If there is a stack, they become its labels and root frames. Otherwise they form the stack.
pub fn report_scalars(
    scalars: &mut Vec<Vec<u8>>,
    stack: &mut LeafFirst,
    line: Line<'_>,
    emit: &mut Emitter<'_>,
) -> Result<LabelSetId> {
    let has_stack = !stack.is_empty();
    let values = scalars.iter().map(Vec::as_slice);
    let keys = Vec::from_iter((1..=values.len()).filter(|_| emit.needs.labels).map(|number| format!("key{number}")));
    let roots = values.clone().filter(|_| has_stack).map(|scalar| (RootStyle::MapKey, scalar));
    let labels = emit.labels(roots, keys.iter().map(String::as_bytes).zip(values))?;
    for scalar in scalars.drain(..).rev().filter(|_| !has_stack) {
        stack.push(emit.frame(FrameInfo::literal(&scalar.replace(" ", "_")))?, line)?;
    }
    Ok(labels)
}
