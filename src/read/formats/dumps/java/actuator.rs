//! The JSON of Spring Boot's `threaddump` endpoint, which is a list of the JVM's `ThreadInfo`. Before Spring Boot 2,
//! the list was the whole document.
//!
//! ```text
//! {"threads": [{"threadName": "writer", "threadId": 14, "threadState": "BLOCKED", "lockName": "db.Ledger@3f1a77c2",
//!   "lockOwnerId": 15, "stackTrace": [{"className": "db.Log", "methodName": "flush", "fileName": "Log.java", "lineNumber": 88}]}]}
//! ```

use std::borrow::Cow;

use bstr::ByteSlice;
use serde::Deserialize;

use super::entry::Entry;
use super::monitors::{Action, Remark};
use crate::dump::{Holder, Recorder, Runtime};
use crate::io::{Input, Result};
use crate::json;
use crate::read::format::{Claim, Detector, Format, Reader};
use crate::symbol::FrameInfo;

pub const FORMAT: Format = Format {
    name: "actuator",
    help: "the JSON of Spring Boot's threaddump endpoint",
    has_addresses: false,
    detector: Detector::JsonKey(claim),
    reader: Reader::ThreadDocument(Runtime::Java, read),
};

fn claim(key: &[u8], value: &[u8]) -> Claim {
    let has_field = ["\"threadState\"", "\"blockedCount\""].iter().any(|field| value.contains_str(field));
    Claim::sure_if(matches!(key, b"threads" | b"") && has_field)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ThreadInfo<'a> {
    thread_name: Cow<'a, str>,
    thread_id: u64,
    thread_state: Cow<'a, str>,
    lock_name: Option<Cow<'a, str>>,
    /// The owner's thread id, or -1 if there is no owner.
    lock_owner_id: Option<i64>,
    #[serde(borrow)]
    stack_trace: Vec<StackTraceElement<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StackTraceElement<'a> {
    #[serde(borrow)]
    class_name: Cow<'a, str>,
    #[serde(borrow)]
    method_name: Cow<'a, str>,
    module_name: Option<Cow<'a, str>>,
    file_name: Option<Cow<'a, str>>,
    line_number: i64,
}

impl StackTraceElement<'_> {
    /// Returns the file and the line as a text dump would show them.
    fn location(&self) -> String {
        const NATIVE: i64 = -2;
        match (&self.file_name, self.line_number) {
            (_, NATIVE) => "Native Method".into(),
            (None, _) => "Unknown Source".into(),
            (Some(file), ..0) => file.to_string(),
            (Some(file), line) => format!("{file}:{line}"),
        }
    }
}

fn read(input: &mut Input, recorder: &mut Recorder<'_>) -> Result<()> {
    let mut json = json::Reader::new(input);
    while let Some(opener) = json.peek()? {
        let mut read_list = |json: &mut json::Reader<'_>| {
            json.each_item(|json| add_thread(&json::parse(json.value()?, "a thread")?, recorder))
        };
        if opener == b'[' {
            read_list(&mut json)?;
        } else {
            json.each_member(|key, json| if key == b"threads" { read_list(json) } else { json.skip_value() })?;
        }
        recorder.end_dump()?;
    }
    json.finish(recorder.log())
}

fn add_thread(thread: &ThreadInfo<'_>, recorder: &mut Recorder<'_>) -> Result<()> {
    let name = thread.thread_name.as_bytes();
    let mut entry = Entry::default();
    recorder.begin_thread(name, Some(name), None)?;
    recorder.thread.serial = Some(thread.thread_id);
    entry.set_state(thread.thread_state.as_bytes(), recorder)?;
    for element in &thread.stack_trace {
        let name = format!("{}.{}", element.class_name, element.method_name);
        let location = element.location();
        let module = element.module_name.as_deref().unwrap_or_default().as_bytes();
        let frame = FrameInfo { name: name.as_bytes(), module, ..FrameInfo::default() }.at(location.as_bytes());
        entry.add_frame(frame, recorder)?;
    }
    if let Some(lock) = &thread.lock_name {
        entry.monitors.record(Remark::new(Action::WaitsOn, lock.as_bytes(), recorder)?, recorder);
    }
    if let Some(owner) = thread.lock_owner_id.and_then(|id| u64::try_from(id).ok()) {
        entry.monitors.set_owner(Holder::Serial(owner));
    }
    entry.complete(recorder);
    recorder.reach_trailer()
}
