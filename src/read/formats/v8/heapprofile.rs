//! V8's `.heapprofile`: nested nodes, each with the sampled bytes that it allocated and that are still alive.
//!
//! ```text
//! {"head": {"callFrame": {"functionName": "(root)"}, "selfSize": 0, "children": [
//!            {"callFrame": {"functionName": "load", "url": "app.js", "lineNumber": 3}, "selfSize": 4096}]}}
//! ```

use bstr::ByteSlice;

use crate::read::format::{Claim, Detector, Format, Reader};

pub const FORMAT: Format = Format {
    name: "heapprofile",
    help: "V8's sampled heap, from Chrome and `node --heap-prof`",
    has_addresses: false,
    detector: Detector::JsonKey(claim),
    reader: Reader::Samples(super::document::read),
};

fn claim(key: &[u8], value: &[u8]) -> Claim {
    Claim::sure_if(matches!(key, b"head" | b"profile" | b"result") && value.contains_str("\"selfSize\""))
}
