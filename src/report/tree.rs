//! `fold-tree`'s report: the call tree, heaviest child first.

use super::table::{Cell, Layout, Row};
use super::weights::{WeightFormat, bar, heading, percent};
use super::{Theme, TreeLines};
use crate::analysis::call_tree::{CallTree, Item};
use crate::io::{Output, Result};
use crate::json::{Text, Writer};
use crate::profile::Weight;

pub fn write_text(tree: &CallTree<'_>, theme: Theme, output: &mut Output) -> Result<()> {
    let profile = tree.profile;
    let whole = profile.total();
    let format = WeightFormat::of(profile, theme);
    let cells = |total: Weight, own: Option<Weight>| {
        let share = total.share_of(whole);
        vec![format.cell(total), percent(share), bar(share, theme), own.map_or(Cell::plain(""), |own| format.cell(own))]
    };
    let headers = [&format.header("total"), "%", "", &format.header("self"), "name"].map(String::from);
    let mut layout = Layout::new(&headers, theme);
    layout.widen(&cells(whole, profile.stacks().map(|(_, tally)| tally.weight).max()));
    if format.is_scaled() {
        // A small weight in a small unit may be the widest.
        layout.widen(&["1,023.9 KiB", "", "", "1,023.9 KiB"].map(Cell::plain));
    }
    output.write(&heading(&format.total_with(profile, ""), theme))?;
    output.write(&layout.header())?;
    let mut lines = TreeLines::new(theme);
    let mut text = Vec::new();
    tree.walk(|item, depth, is_last| {
        let row = match *item {
            Item::Node(node) => Row::new(cells(tree.total(node), Some(tree.own(node))), profile.name(node)),
            Item::Rest(count, total) => Row { figures: cells(total, None), ..Row::more(count) },
        };
        text.clear();
        layout.write_row(&Row { lead: lines.enter(depth, is_last).0, ..row }, &mut text);
        output.write(&text)
    })
}

pub fn write_json(tree: &CallTree<'_>, output: &mut Output) -> Result<()> {
    let mut json = Writer::new(output)?;
    json.member("total", tree.profile.total())?;
    json.open_array("children")?;
    let mut open_nodes = 0;
    tree.walk(|item, depth, _| {
        let Item::Node(node) = *item else { return Ok(()) };
        // Each open node has two levels open: its object, and the array of its children.
        json.close(2 * (open_nodes - depth))?;
        open_nodes = depth + 1;
        json.on_new_line().open_object(None)?;
        json.member("name", Text(tree.profile.name(node)))?;
        json.member("self", tree.own(node))?;
        json.member("total", tree.total(node))?;
        json.open_array("children")
    })?;
    json.finish()
}
