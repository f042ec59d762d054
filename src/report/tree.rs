//! `fold-tree`'s report: the call tree, heaviest child first.

use super::figures::{WeightColumn, amount, bar, heading, percent};
use super::table::{Cell, Layout, Row};
use super::{Emphasis, Guides, Theme};
use crate::io::text::grouped;
use crate::io::{Output, Result};
use crate::json::quoted;
use crate::profile::{Children, NodeId, Profile, Threshold, Weight};

pub struct CallTree<'a> {
    profile: &'a Profile,
    children: Children,
    totals: Vec<Weight>,
    min: Option<Threshold>,
}

enum Item {
    Node(NodeId),
    /// How many of a node's children are too light to show, and what they weigh together.
    Rest(usize, Weight),
}

impl<'a> CallTree<'a> {
    /// Nodes lighter than `min` are hidden; their parents' totals stay whole.
    pub fn new(profile: &'a Profile, min: Option<Threshold>) -> CallTree<'a> {
        let tree = profile.stacks.tree();
        let mut totals = vec![Weight::ZERO; tree.len()];
        profile.stacks.iter().for_each(|(node, tally)| totals[node.index()] = tally.weight);
        for node in tree.nodes().rev() {
            let total = totals[node.index()];
            totals[tree.parent(node).index()] += total;
        }
        CallTree { profile, children: Children::of(tree), totals, min }
    }

    fn name(&self, node: NodeId) -> &'a [u8] {
        self.profile.frames.name(self.profile.stacks.tree().frame(node))
    }

    fn own(&self, node: NodeId) -> Weight {
        self.profile.stacks.get(node).map_or(Weight::ZERO, |(_, tally)| tally.weight)
    }

    /// What stands under a node, last first.
    fn items_under(&self, node: NodeId) -> Vec<Item> {
        let total = |node: NodeId| self.totals[node.index()];
        let weighed = self.children.get(node).iter().filter(|&&child| !total(child).is_zero());
        let (mut shown, hidden): (Vec<NodeId>, Vec<NodeId>) =
            weighed.partition(|&&child| self.min.is_none_or(|min| min.keeps(total(child), total(NodeId::ROOT))));
        shown.sort_unstable_by_key(|&child| (total(child), std::cmp::Reverse(self.name(child))));
        let rest = Item::Rest(hidden.len(), hidden.iter().fold(Weight::ZERO, |sum, &child| sum + total(child)));
        (!hidden.is_empty()).then_some(rest).into_iter().chain(shown.into_iter().map(Item::Node)).collect()
    }

    /// Shows each item with its depth, and whether it is the last of its siblings.
    fn walk(&self, mut visit: impl FnMut(&Item, usize, bool) -> Result<()>) -> Result<()> {
        let under =
            |node, depth| self.items_under(node).into_iter().enumerate().map(move |(at, item)| (item, depth, at == 0));
        let mut pending: Vec<_> = under(NodeId::ROOT, 0).collect();
        while let Some((item, depth, is_last)) = pending.pop() {
            visit(&item, depth, is_last)?;
            if let Item::Node(node) = item {
                pending.extend(under(node, depth + 1));
            }
        }
        Ok(())
    }

    pub fn write_text(&self, theme: Theme, output: &mut Output) -> Result<()> {
        let (whole, column) = (self.totals[0], WeightColumn::of(self.profile));
        let cells = |total: Weight, own: Option<Weight>| {
            let share = total.share_of(whole);
            vec![
                column.cell(total),
                percent(share),
                bar(share, theme),
                own.map_or(Cell::plain(""), |own| column.cell(own)),
            ]
        };
        let headers = ["total", "%", "", "self", "name"].map(String::from);
        let mut layout = Layout::new(&headers, theme);
        layout.widen(&cells(whole, self.profile.stacks.iter().map(|(_, tally)| tally.weight).max()));
        output.write(&heading(&format!("Total {}", amount(whole, self.profile)), theme))?;
        output.write(&layout.header())?;

        let (mut guides, mut text) = (Guides::new(theme), Vec::new());
        self.walk(|item, depth, is_last| {
            let row = match *item {
                Item::Node(node) => Row::new(cells(self.totals[node.index()], Some(self.own(node))), self.name(node)),
                Item::Rest(count, total) => Row {
                    emphasis: Emphasis::Faint,
                    ..Row::new(cells(total, None), format!("({} more)", grouped(count)).into_bytes())
                },
            };
            text.clear();
            layout.write_row(&Row { lead: guides.enter(depth, is_last).0, ..row }, &mut text);
            output.write(&text)
        })
    }

    pub fn write_json(&self, output: &mut Output) -> Result<()> {
        write!(output, "{{\"total\":{},\"children\":[", self.totals[0])?;
        let mut open = 0;
        self.walk(|item, depth, _| {
            let Item::Node(node) = *item else { return Ok(()) };
            let closing = "]}".repeat(open - depth) + if open > depth { "," } else { "" };
            open = depth + 1;
            let (name, own, total) = (quoted(self.name(node)), self.own(node), self.totals[node.index()]);
            write!(output, "{closing}\n{{\"name\":{name},\"self\":{own},\"total\":{total},\"children\":[")
        })?;
        writeln!(output, "{}", "]}".repeat(open + 1))
    }
}
