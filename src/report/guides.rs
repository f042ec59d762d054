//! The lines that join a tree's rows.

use super::Theme;

/// Deeper rows are indented no further and say their depth, so that text grows with the node count only.
const MAX_INDENT: usize = 32;

pub struct Guides {
    theme: Theme,
    /// For each row above the current one but the top: whether it was the last of its siblings.
    last: Vec<bool>,
}

impl Guides {
    pub fn new(theme: Theme) -> Guides {
        Guides { theme, last: Vec::new() }
    }

    /// Goes to the next row in depth-first order. Gives what precedes it, and what precedes further lines of it.
    pub fn enter(&mut self, depth: usize, is_last: bool) -> (String, String) {
        self.last.truncate(depth.saturating_sub(1));
        if depth == 0 {
            return Default::default();
        }
        let passing = |last: bool| if last { "  " } else { self.theme.glyph("│ ", "| ") };
        let above: String = self.last.iter().take(MAX_INDENT).map(|&last| passing(last)).collect();
        let joint = if is_last { self.theme.glyph("└ ", "` ") } else { self.theme.glyph("├ ", "+ ") };
        let level = if self.last.len() > MAX_INDENT { format!("[{depth}] ") } else { String::new() };
        let lines = (format!("{above}{joint}{level}"), above + passing(is_last));
        self.last.push(is_last);
        lines
    }
}
