//! The JVM's thread dumps. Their headers differ, and what stands under a header is much the same in all.

pub mod actuator;
mod entry;
pub mod jcmd;
pub mod jstack;
mod monitors;
