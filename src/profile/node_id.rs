//! The id of a stack in a tree.

use super::id_type;

id_type! {
    /// A stack. A node's id is greater than its parent's.
    pub NodeId
}

impl NodeId {
    /// The empty stack.
    pub const ROOT: NodeId = NodeId(0);

    pub fn to_bytes(self) -> [u8; 4] {
        self.0.to_ne_bytes()
    }

    pub fn from_bytes(bytes: [u8; 4]) -> NodeId {
        NodeId(u32::from_ne_bytes(bytes))
    }
}
