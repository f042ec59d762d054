//! speedscope's JSON: one sampled profile, with an entry for each stack.

use super::numbering::Numbering;
use crate::io::{Output, Result};
use crate::json::{Text, Writer};
use crate::profile::{Cursor, Move, Profile, Unit};

#[derive(serde::Serialize)]
struct Frame<'a> {
    name: Text<'a>,
}

pub fn write(profile: &Profile, output: &mut Output) -> Result<()> {
    let unit = profile
        .unit
        .as_ref()
        .filter(|unit| unit.seconds().is_some() || unit.name() == "bytes")
        .map_or("none", Unit::name);
    let mut json = Writer::new(output)?;
    json.member("$schema", "https://www.speedscope.app/file-format-schema.json")?;
    json.member("exporter", "stackpipe")?;
    json.open_array("profiles")?;
    json.open_object(None)?;
    json.member("type", "sampled")?;
    json.member("name", "all")?;
    json.member("unit", unit)?;
    json.member("startValue", 0)?;
    json.member("endValue", profile.total())?;

    json.open_array("samples")?;
    let mut cursor = Cursor::default();
    let mut numbers = Numbering::default();
    let mut stack = Vec::new();
    for (node, _) in profile.stacks() {
        cursor.move_to(&profile.tree, node, |step| {
            match step {
                Move::Leave(_) => stack.truncate(stack.len() - 1),
                Move::Enter(node) => stack.push(numbers.of(profile.tree.frame(node))?),
            }
            Ok(())
        })?;
        json.on_new_line().item(&stack)?;
    }
    json.close(1)?;
    json.on_new_line().open_array("weights")?;
    profile.stacks().try_for_each(|(_, tally)| json.item(tally.weight))?;
    json.close(3)?;

    json.on_new_line().open_object(Some("shared"))?;
    json.rows("frames", numbers.frames.iter().map(|&frame| Frame { name: Text(profile.tables.frames.name(frame)) }))?;
    json.finish()
}
