//! The JVM's thread dumps. The formats differ in their thread headers, but share most of what comes under a header.

pub mod actuator;
mod entry;
pub mod jcmd;
pub mod jstack;
mod monitors;
