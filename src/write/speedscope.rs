//! speedscope's JSON: one sampled profile, with an entry for each stack.

use super::numbering::Numbering;
use crate::io::{Output, Result};
use crate::json::quoted;
use crate::profile::{Cursor, Move, Profile, Unit};

pub fn write(profile: &Profile, output: &mut Output) -> Result<()> {
    let unit = profile
        .unit
        .as_ref()
        .filter(|unit| unit.seconds().is_some() || unit.name() == "bytes")
        .map_or("none", Unit::name);
    let (tree, total) = (&profile.tree, profile.total());
    write!(output, r#"{{"$schema":"https://www.speedscope.app/file-format-schema.json","exporter":"stackpipe","#)?;
    write!(
        output,
        r#""profiles":[{{"type":"sampled","name":"all","unit":"{unit}","startValue":0,"endValue":{total},"samples":["#
    )?;
    let comma = |index: usize| if index > 0 { "," } else { "" };

    let (mut cursor, mut numbers, mut stack) = (Cursor::default(), Numbering::default(), Vec::new());
    let mut digits = itoa::Buffer::new();
    for (index, (node, _)) in profile.stacks().enumerate() {
        cursor.move_to(tree, node, |step| {
            match step {
                Move::Leave(_) => stack.truncate(stack.len() - 1),
                Move::Enter(node) => stack.push(numbers.of(tree.frame(node))?),
            }
            Ok(())
        })?;
        write!(output, "{}\n[", comma(index))?;
        for (depth, &number) in stack.iter().enumerate() {
            output.write(comma(depth).as_bytes())?;
            output.write(digits.format(number).as_bytes())?;
        }
        output.write(b"]")?;
    }
    write!(output, "],\n\"weights\":[")?;
    for (index, (_, tally)) in profile.stacks().enumerate() {
        write!(output, "{}{}", comma(index), tally.weight)?;
    }
    write!(output, "]}}],\n\"shared\":{{\"frames\":[")?;
    for (index, &frame) in numbers.frames.iter().enumerate() {
        write!(output, "{}\n{{\"name\":{}}}", comma(index), quoted(profile.tables.frames.name(frame)))?;
    }
    writeln!(output, "]}}}}")
}
