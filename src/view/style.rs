//! The viewer's colours, as far as the terminal has them, and its breaking of lines.

use ratatui::style::{Color, Style};
use unicode_width::UnicodeWidthChar;

use crate::report::heat_colour;
use crate::write::flame::{Colour, Palette};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Colours {
    #[default]
    None,
    Sixteen,
    Indexed,
    Full,
}

impl Colours {
    /// Returns the colours of a terminal that is known to have some.
    pub fn of_terminal() -> Colours {
        let says = |variable: &str, word: &str| std::env::var(variable).is_ok_and(|value| value.contains(word));
        match (says("COLORTERM", "truecolor") || says("COLORTERM", "24bit"), says("TERM", "256")) {
            (true, _) => Colours::Full,
            (false, true) => Colours::Indexed,
            (false, false) => Colours::Sixteen,
        }
    }

    fn on(self, Colour([red, green, blue]): Colour, basic: Color) -> Style {
        // The levels of the 256-colour cube are 0, 95, and then 40 apart.
        let level = |part: u8| part.saturating_sub(35) / 40;
        match self {
            Colours::None => Style::new(),
            Colours::Sixteen => Style::new().fg(Color::Black).bg(basic),
            Colours::Indexed => Style::new()
                .fg(Color::Indexed(16))
                .bg(Color::Indexed(16 + 36 * level(red) + 6 * level(green) + level(blue))),
            Colours::Full => Style::new().fg(Color::Rgb(31, 26, 23)).bg(Color::Rgb(red, green, blue)),
        }
    }

    /// Returns the style of a box, which has the colour that it has in the SVG.
    pub fn frame(self, name: &[u8]) -> Style {
        let colour = Palette::Hot.colour(name);
        self.on(colour, [Color::LightRed, Color::Yellow, Color::LightYellow][usize::from(colour.0[1]) % 3])
    }

    /// Returns the style of a box of which this share is time off the CPU.
    pub fn by_waiting(self, name: &[u8], share: f64) -> Style {
        self.on(Palette::colour_by_waiting(name, share), if share > 0.5 { Color::LightBlue } else { Color::Yellow })
    }

    /// Returns the words of the legend for `by_waiting`, each with its style.
    pub fn wait_legend(self) -> [(&'static str, Style); 2] {
        [
            (" running ", self.on(Colour::RUNNING, Color::Yellow)),
            (" waiting ", self.on(Colour::WAITING, Color::LightBlue)),
        ]
    }

    /// Returns the style of a box under `--diff`, for a growth from -1 to 1.
    pub fn growth(self, growth: f64) -> Style {
        let basic = match growth {
            0.02.. => Color::LightRed,
            ..-0.02 => Color::LightBlue,
            _ => Color::Gray,
        };
        self.on(Colour::of_growth(growth), basic)
    }

    pub fn matching(self) -> Style {
        if self == Colours::None {
            Style::new().bold().underlined()
        } else {
            self.on(Colour([212, 140, 240]), Color::LightMagenta)
        }
    }

    /// Returns the style of the boxes above the zoomed one.
    pub fn outer(self) -> Style {
        if self == Colours::None { Style::new().dim() } else { self.on(Colour([190, 184, 176]), Color::Gray) }
    }

    pub fn cursor(self) -> Style {
        if self == Colours::None {
            Style::new().reversed().bold()
        } else {
            self.on(Colour([120, 220, 235]), Color::LightCyan).bold()
        }
    }

    pub fn ink(self, colour: Color) -> Style {
        if self == Colours::None { Style::new() } else { Style::new().fg(colour) }
    }

    /// Returns the style of a line of source, by its share of the function.
    pub fn heat(self, share: f64) -> Style {
        match (heat_colour(share), self) {
            (None, _) => Style::new(),
            (Some(_), Colours::Sixteen) => self.ink(if share < 0.2 { Color::Yellow } else { Color::LightRed }),
            (Some(index), _) => self.ink(Color::Indexed(index)),
        }
    }

    pub fn accent(self) -> Style {
        self.ink(Color::Cyan).bold()
    }
}

/// Breaks text after every `width` columns.
pub fn in_lines(text: &str, width: usize) -> Vec<String> {
    let mut lines = Vec::new();
    let mut line = String::new();
    let mut used = 0;
    for character in text.chars() {
        let columns = character.width().unwrap_or(0);
        if used + columns > width {
            lines.push(std::mem::take(&mut line));
            used = 0;
        }
        line.push(character);
        used += columns;
    }
    lines.push(line);
    lines
}
