//! Recognising a format by its content, without consuming it.
//!
//! The first line, or top-level JSON key, that a format is sure of decides. So the answer does not depend on
//! how the bytes arrive, and a slow pipe is not waited on for more than it takes.

mod json;
mod lines;

use super::foreign::FOREIGN;
use super::format::{Claim, Format};
use super::registry::{DUMP_FORMATS, FORMATS};
use crate::io::{Error, Input, Result};

/// How much chatter may precede the first record. gdb announces every thread that it attaches to.
const MAX_CHATTER: usize = 16 << 20;

/// The format of a profile.
pub fn detect(input: &mut Input) -> Result<&'static Format> {
    if let Some(format) = by_first_bytes(input, FORMATS)? {
        return Ok(format);
    }
    let Some(start) = json::document_start(input)? else { return lines::any_format(input) };
    if let Some(format) = json::by_keys(input, start, FORMATS)? {
        return Ok(format);
    }
    if json::is_one_line(input, start)? {
        return lines::dump_format(input)?.ok_or_else(json::unknown_keys);
    }
    // Where the JSON itself is at fault, reading it says how.
    crate::json::Reader::new(input).skip_value()?;
    Err(json::unknown_keys())
}

/// The format of a thread dump, if there is one. It may come at the end of a log of any length.
pub fn detect_dump(input: &mut Input) -> Result<Option<&'static Format>> {
    if let Some(format) = by_first_bytes(input, DUMP_FORMATS)? {
        return Ok(Some(format));
    }
    if let Some(start) = json::document_start(input)?
        && let Some(format) = json::by_keys(input, start, DUMP_FORMATS)?
    {
        return Ok(Some(format));
    }
    lines::dump_format(input)
}

fn by_first_bytes(input: &mut Input, formats: &[&'static Format]) -> Result<Option<&'static Format>> {
    for foreign in FOREIGN {
        if foreign.detector.claim_bytes(input)? == Claim::Sure {
            return Err(Error::failed(foreign.refusal));
        }
    }
    for &format in formats {
        if format.detector.claim_bytes(input)? == Claim::Sure {
            return Ok(Some(format));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::path::Path;

    use super::*;
    use crate::io::Source;

    /// Every format, foreign or not, that is sure of any part of a file.
    fn sure_of(path: &Path) -> BTreeSet<&'static str> {
        let ours = FORMATS.iter().map(|format| (format.name, &format.detector));
        let mut sure = BTreeSet::new();
        for (name, detector) in ours.chain(FOREIGN.iter().map(|foreign| (foreign.refusal, &foreign.detector))) {
            let input = &mut Source::new(path.into(), None).open().unwrap();
            let mut claim = detector.claim_bytes(input).unwrap();
            if let Some(start) = json::document_start(input).unwrap() {
                let each_key = |key: &[u8], value: &[u8]| {
                    claim = claim.max(detector.claim_key(key, value));
                    None::<()>
                };
                json::find_key(input, start, each_key).unwrap();
            } else if !input.peek(4096).unwrap().contains(&0) {
                let each_line = |candidate: crate::read::format::Candidate<'_>, _| {
                    claim = claim.max(detector.claim_line(candidate));
                    None::<()>
                };
                lines::find_line(input, each_line).unwrap();
            }
            sure.extend((claim == Claim::Sure).then_some(name));
        }
        sure
    }

    #[test]
    fn only_one_format_is_sure_of_each_fixture() {
        for format in FORMATS {
            let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(format.name);
            let files = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
            let inputs: Vec<_> = files.filter(|path| path.is_file() && path.extension().unwrap() != "folded").collect();
            assert!(!inputs.is_empty(), "{} has no fixture", format.name);
            for input in inputs {
                assert_eq!(sure_of(&input), BTreeSet::from([format.name]), "{}", input.display());
            }
        }
    }
}
