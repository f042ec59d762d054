//! Python's pstats file: `{(file, line, name): (cc, nc, tt, ct, callers)}` in `marshal` format.

use bstr::ByteSlice;

use crate::analysis::figures::{Call, GroupedProfile};
use crate::io::limits::NAMES;
use crate::io::text::is_digits;
use crate::io::{Output, Result};
use crate::profile::{ColumnId, FrameGroups, FrameId, Frames, IdVec, Profile, Weight, folded_spelling};
use crate::symbol::FrameInfo;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flavour {
    /// The layout that every Python's `pstats`, snakeviz and gprof2dot open.
    Classic,
    /// The layout that CPython's sampling profiler writes.
    Sampled,
}

/// `seconds` is the time that a weight of 1 stands for.
pub fn write(profile: &Profile, flavour: Flavour, seconds: f64, output: &mut Output) -> Result<()> {
    // The frames are grouped by their key, so a group's name is that key, ready to be written.
    let frames = &profile.tables.frames;
    let functions = GroupedProfile::new(profile, FrameGroups::new(frames, |frame| key(frames, frame).into())?);
    let key_of = |id| functions.name(id);
    let mut callers = IdVec::filled(&NAMES, functions.len(), Vec::new())?;
    for call in functions.calls(ColumnId::MAIN, |caller, _| !key_of(caller).is_empty())? {
        callers[call.callee].push(call);
    }
    let time = |weight: Weight| float(weight.to_f64() * seconds);
    let count = |weight: Weight| integer(weight.rounded());

    output.write(b"{")?;
    for (id, figures) in functions.figures(ColumnId::MAIN, |tally| tally.weight)?.iter() {
        if key_of(id).is_empty() || figures.total.is_zero() {
            continue;
        }
        let caller = |Call { caller, figures, every_time, .. }: Call| {
            let value = match flavour {
                Flavour::Classic => {
                    tuple(&[count(figures.total), count(figures.total), time(figures.own), time(figures.total)])
                }
                Flavour::Sampled => count(every_time),
            };
            [key_of(caller), &value].concat()
        };
        let callers = [b"{".to_vec(), callers[id].iter().copied().flat_map(caller).collect(), b"0".to_vec()].concat();
        let first = if flavour == Flavour::Sampled { figures.own } else { figures.total };
        output.write(key_of(id))?;
        output.write(&tuple(&[count(first), count(figures.total), time(figures.own), time(figures.total), callers]))?;
    }
    if flavour == Flavour::Sampled {
        output.write(&tuple(&[string(b"__sampled__")]))?;
        output.write(b"T")?;
    }
    output.write(b"0")
}

/// Returns a frame's `(file, line, name)` in `marshal` format. It is empty for the root frame by which CPython's
/// sampler names a thread.
fn key(frames: &Frames, frame: FrameId) -> Vec<u8> {
    let text = frames.name(frame);
    if text.strip_prefix(b"tid:").is_some_and(is_digits) {
        return Vec::new();
    }
    let FrameInfo { name, file, line, .. } = frames.shown_position(frame).unwrap_or(FrameInfo::plain(text));
    let line = line.and_then(|line| line.try_into().ok()).unwrap_or(0);
    tuple(&[
        string(&folded_spelling(if file.is_empty() { b"~" } else { file })),
        integer(line),
        string(&folded_spelling(name)),
    ])
}

fn counted(tag: u8, count: usize, body: &[u8]) -> Vec<u8> {
    [&[tag], &(count as u32).to_le_bytes()[..], body].concat()
}

fn tuple(items: &[Vec<u8>]) -> Vec<u8> {
    counted(b'(', items.len(), &items.concat())
}

fn string(text: &[u8]) -> Vec<u8> {
    let text = text.to_str_lossy();
    counted(b'u', text.len(), text.as_bytes())
}

fn float(value: f64) -> Vec<u8> {
    [&b"g"[..], &value.to_le_bytes()].concat()
}

fn integer(value: u128) -> Vec<u8> {
    if let Ok(small) = i32::try_from(value) {
        return [&b"i"[..], &small.to_le_bytes()].concat();
    }
    // Python's long is a list of 15-bit digits, the lowest first.
    let digits = (u128::BITS - value.leading_zeros()).div_ceil(15);
    let body: Vec<u8> = (0..digits).flat_map(|digit| ((value >> (15 * digit)) as u16 & 0x7fff).to_le_bytes()).collect();
    counted(b'l', digits as usize, &body)
}
