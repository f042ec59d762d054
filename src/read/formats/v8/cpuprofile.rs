//! V8's `.cpuprofile`: a table of nodes, and the node of each sample.
//!
//! ```text
//! {"nodes": [{"id": 1, "callFrame": {"functionName": "(root)"}, "children": [2]},
//!            {"id": 2, "callFrame": {"functionName": "flush", "url": "log.js", "lineNumber": 87}}],
//!  "samples": [2, 2], "timeDeltas": [1030, 998]}
//! ```
//!
//! Older files nest the nodes under `head`, and have `timestamps`. The inspector gives either kind of profile as
//! `{"profile": …}`, and its protocol has that under `result`.

use bstr::ByteSlice;

use crate::read::format::{Claim, Detector, Format, Reader};

pub const FORMAT: Format = Format {
    name: "cpuprofile",
    help: "V8's .cpuprofile, from Chrome and Node.js",
    has_addresses: false,
    detector: Detector::JsonKey(claim),
    reader: Reader::Samples(super::document::read),
};

fn claim(key: &[u8], value: &[u8]) -> Claim {
    Claim::sure_if(match key {
        b"timeDeltas" => true,
        b"head" => !value.contains_str("\"selfSize\""),
        b"nodes" => value.contains_str("\"callFrame\""),
        b"profile" | b"result" => value.contains_str("\"callFrame\"") && !value.contains_str("\"selfSize\""),
        _ => false,
    })
}
