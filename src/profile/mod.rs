//! The one model that every profile becomes: interned frames, a tree of stacks, and exact weights.

mod branches;
mod children;
mod decimal;
mod frames;

mod sink;
mod stack_text;
mod stacks;
mod time;
mod tree;
mod unit;
mod weight;

pub use children::Children;
pub use decimal::NumberError;
pub use frames::{FrameId, FrameMemo, Frames};

pub use sink::{MAX_FRAMES, Sink, Stack, Tally, too_deep};
pub use stack_text::StackText;
pub use stacks::Stacks;
pub use time::{Nanos, Window};
pub use tree::{Cursor, Descent, Move, NodeId, Tree};
pub use unit::Unit;
pub use weight::{Scale, Threshold, Weight};

pub struct Profile {
    pub frames: Frames,
    pub stacks: Stacks,
    /// What the weights measure, where the input says.
    pub unit: Option<Unit>,
}
