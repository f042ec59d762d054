//! speedscope's JSON: sampled profiles, which share one table of frames.

use ahash::RandomState;
use indexmap::IndexMap;

use crate::analysis::listing::line_of;
use crate::analysis::tracks::Track;
use crate::io::{Output, Result};
use crate::json::{Text, Writer};
use crate::profile::{
    Cursor, FinishedTree, FrameId, FrameNameId, Frames, Memo, Move, NodeId, Profile, Samples, Tables, Unit, Weight,
};

#[derive(serde::Serialize)]
struct Frame<'a> {
    name: Text<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<Text<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
}

/// Writes one profile, with an entry for each stack.
pub fn write(profile: &Profile, output: &mut Output) -> Result<()> {
    let mut document = Document::begin(profile, Positions::LeftOut, output)?;
    document.add_profile(b"all", || profile.stacks().map(|(node, tally)| (node, tally.weight)))?;
    document.finish()
}

/// Writes a profile for each thread, with an entry for each sample.
pub fn write_timeline(profile: &Profile<Samples>, tracks: &[Track], output: &mut Output) -> Result<()> {
    let mut document = Document::begin(profile, Positions::Written, output)?;
    tracks.iter().try_for_each(|track| document.add_profile(&track.name, || track.stacks.iter().copied()))?;
    document.finish()
}

enum Positions {
    Written,
    LeftOut,
}

struct Document<'a> {
    json: Writer<'a>,
    tree: &'a FinishedTree,
    frames: &'a Frames,
    unit: &'a str,
    positions: Positions,
    /// The frames in the order of their first use, each with its lowest line. A frame for each line would break up a
    /// function's bar.
    table: IndexMap<TextAndFile<'a>, Option<u32>, RandomState>,
    places: Memo<FrameId, usize>,
}

type TextAndFile<'a> = (FrameNameId, Option<&'a [u8]>);

impl<'a> Document<'a> {
    fn begin<W>(profile: &'a Profile<W>, positions: Positions, output: &'a mut Output) -> Result<Document<'a>> {
        let Profile { tree, tables: Tables { frames, .. }, unit, .. } = profile;
        let unit = unit.as_ref().filter(|unit| unit.seconds().is_some() || unit.name() == "bytes");
        let unit = unit.map_or("none", Unit::name);
        let mut json = Writer::new(output)?;
        json.member("$schema", "https://www.speedscope.app/file-format-schema.json")?;
        json.member("exporter", "stackpipe")?;
        json.open_array("profiles")?;
        Ok(Document { json, tree, frames, unit, positions, table: IndexMap::default(), places: Memo::default() })
    }

    fn add_profile<I: Iterator<Item = (NodeId, Weight)>>(&mut self, name: &[u8], stacks: impl Fn() -> I) -> Result<()> {
        self.json.open_object(None)?;
        self.json.member("type", "sampled")?;
        self.json.member("name", Text(name))?;
        self.json.member("unit", self.unit)?;
        self.json.member("startValue", 0)?;
        self.json.member("endValue", stacks().try_fold(Weight::ZERO, |sum, (_, weight)| sum.checked_add(weight))?)?;

        self.json.open_array("samples")?;
        let mut cursor = Cursor::default();
        let mut stack = Vec::new();
        for (node, _) in stacks() {
            cursor.move_to(self.tree, node, |step| {
                match step {
                    Move::Leave(_) => stack.truncate(stack.len() - 1),
                    Move::Enter(node) => stack.push(self.place_of(self.tree.frame(node))?),
                }
                Ok(())
            })?;
            self.json.on_new_line().item(&stack)?;
        }
        self.json.close(1)?;
        self.json.on_new_line().open_array("weights")?;
        stacks().try_for_each(|(_, weight)| self.json.item(weight))?;
        self.json.close(2)
    }

    fn place_of(&mut self, frame: FrameId) -> Result<usize> {
        self.places.get_or(frame, || {
            let (file, line) = match self.positions {
                Positions::Written => (self.frames.info(frame).known_file(), line_of(self.frames, frame)),
                Positions::LeftOut => (None, None),
            };
            let entry = self.table.entry((self.frames.name_id(frame), file));
            let place = entry.index();
            let lowest = entry.or_default();
            *lowest = lowest.iter().copied().chain(line).min();
            Ok(place)
        })
    }

    fn finish(mut self) -> Result<()> {
        self.json.close(1)?;
        self.json.on_new_line().open_object(Some("shared"))?;
        let frame = |((text, file), line): ((FrameNameId, Option<&'a [u8]>), _)| Frame {
            name: Text(self.frames.text(text)),
            file: file.map(Text),
            line,
        };
        self.json.rows("frames", self.table.into_iter().map(frame))?;
        self.json.finish()
    }
}
