//! Who calls whom, and at what cost.

use ahash::HashMap;

use crate::profile::FrameId;

pub struct Function {
    pub frame: FrameId,
    pub own: u64,
    /// With its callees', and counted once where it is within itself.
    pub total: u64,
    /// The cost of its calls from where nothing was recorded. `None` if it had no such calls.
    pub from_outside: Option<u64>,
}

impl Function {
    pub fn new(frame: FrameId) -> Function {
        Function { frame, own: 0, total: 0, from_outside: None }
    }
}

/// The functions are known by their places in the graph's list.
#[derive(Clone, Copy)]
pub struct Call {
    pub caller: usize,
    pub callee: usize,
    pub cost: u64,
}

#[derive(Default)]
pub struct CallGraph {
    pub functions: Vec<Function>,
    pub calls: Vec<Call>,
    /// The function's frame at each line with such a cost.
    pub sites: HashMap<Outlet, Vec<(FrameId, u64)>>,
}

/// A function and its callee, or `None` for its own cost.
type Outlet = (usize, Option<usize>);
