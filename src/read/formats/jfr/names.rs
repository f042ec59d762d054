//! The frames and labels that a recording's constants stand for.

use bstr::ByteSlice;

use super::value::Value;
use crate::io::Result;
use crate::profile::{FrameId, LabelSetId, RootStyle, keys};
use crate::read::emit::Emitter;
use crate::symbol::{FrameInfo, java_name};

pub const CLASS: &[u8] = b"class";

pub fn frame(frame: Value<'_>, emit: &mut Emitter<'_>) -> Result<FrameId> {
    let Some((method, name)) = frame.get("method").and_then(|method| Some((method, method.text("name")?))) else {
        return emit.frame(FrameInfo::literal(b"[unknown]"));
    };
    let class = method.get("type");
    let class_name = class.and_then(|class| class.text("name")).unwrap_or_default();
    // async-profiler gives native code a type that no Java method has, and its library for a class.
    if method.text("descriptor").is_some_and(|descriptor| descriptor.ends_with(b")L;")) {
        return emit.frame(FrameInfo { module: &class_name, ..FrameInfo::native(&name) });
    }
    let class_name = java_name(&class_name);
    let qualified = if class_name.is_empty() { name.to_vec() } else { [&class_name, &b"."[..], &name].concat() };
    let module =
        class.filter(|_| emit.needs.modules).and_then(|class| class.get("package")?.get("module")?.text("name"));
    let line = frame.number("lineNumber").map(|line| i64::from(line as i32)).filter(|&line| line > 0);
    // A recording names no files. The outermost class is what a file is usually named for.
    let file = class_name.rsplit_str(".").next().and_then(|class| class.split_str("$").next());
    let file = file.filter(|_| line.is_some() && emit.needs.positions).unwrap_or_default();
    emit.frame(FrameInfo { module: &module.unwrap_or_default(), file, line, ..FrameInfo::plain(&qualified) })
}

/// What an event refers to.
pub struct Subjects<'a> {
    pub thread: Option<Value<'a>>,
    /// The class that was allocated, locked or parked on.
    pub class: Option<Value<'a>>,
    pub state: Option<Value<'a>>,
    pub pid: Option<u64>,
}

pub fn labels(Subjects { thread, class, state, pid }: Subjects<'_>, emit: &mut Emitter<'_>) -> Result<LabelSetId> {
    let name = thread.map(|thread| {
        let unnamed = if thread.number("virtual") == Some(1) { "[virtual]" } else { "[unnamed]" };
        thread.text("javaName").or_else(|| thread.text("osName")).unwrap_or(unnamed.as_bytes().into())
    });
    let tid = thread.and_then(|thread| thread.number("osThreadId"));
    let [pid, tid] = [pid, tid].map(|id| id.filter(|&id| id as i64 > 0).map(|id| id.to_string().into_bytes()));
    let class = class.and_then(|class| Some(java_name(&class.text("name")?).to_vec()));
    let state = state.and_then(|state| state.text("name"));
    let state = state.as_deref().map(|name| name.strip_prefix(b"STATE_").unwrap_or(name));
    let values = [name.as_deref(), pid.as_deref(), tid.as_deref(), class.as_deref(), state];
    let labels = [keys::THREAD, keys::PID, keys::TID, CLASS, keys::STATE].into_iter().zip(values);
    emit.labels(
        name.as_deref().map(|name| (RootStyle::WithIdsOnly, name)),
        labels.filter_map(|(key, value)| Some((key, value?))),
    )
}
