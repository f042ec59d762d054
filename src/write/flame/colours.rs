//! The boxes' colours. A name's colour comes from its hash, so it is the same in every graph.

use bstr::ByteSlice;
use md5::{Digest, Md5};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Palette {
    Hot,
    Mem,
    Io,
    Wakeup,
    Chain,
    Java,
    Js,
    Perl,
    Red,
    Green,
    Blue,
    Aqua,
    Yellow,
    Purple,
    Orange,
}

#[derive(Clone, Copy)]
pub struct Colour(pub [u8; 3]);

impl Colour {
    /// These stand for the hot and the blue palette in a legend.
    pub const RUNNING: Colour = Colour([245, 150, 66]);
    pub const WAITING: Colour = Colour([140, 175, 242]);

    /// The colour as CSS writes it: `#ee5c38`.
    pub(super) fn hex(self) -> String {
        let digits = self.0.into_iter().flat_map(|part| [part >> 4, part & 15]);
        ['#'].into_iter().chain(digits.map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)]))).collect()
    }

    /// The colour that lies `share` of the way from this one to `other`.
    fn towards(self, other: Colour, share: f64) -> Colour {
        let mix = |from: u8, to: u8| (f64::from(from) + (f64::from(to) - f64::from(from)) * share) as u8;
        Colour(std::array::from_fn(|part| mix(self.0[part], other.0[part])))
    }

    /// The colour of a change in a diff: blue at -1, grey at 0 and red at 1.
    pub fn of_growth(growth: f64) -> Colour {
        let far = if growth > 0.0 { [240, 70, 60] } else { [80, 130, 245] };
        // The square root keeps small changes visible beside one large one.
        Colour([232, 232, 232]).towards(Colour(far), growth.abs().sqrt())
    }
}

impl Palette {
    /// The palette of the boxes that are all time off the CPU.
    pub const WAITING: Palette = Palette::Blue;

    /// The colour of a box of which this share is time off the CPU: hot at 0, and blue at 1.
    pub fn colour_by_waiting(name: &[u8], share: f64) -> Colour {
        Palette::Hot.colour(name).towards(Palette::WAITING.colour(name), share)
    }

    pub fn colour(self, name: &[u8]) -> Colour {
        // Every colour between `from` and `to` is light enough for dark text.
        let (from, to) = match self.family(name) {
            Palette::Mem | Palette::Green => ([80, 190, 100], [175, 230, 110]),
            Palette::Io | Palette::Blue => ([115, 150, 235], [165, 200, 250]),
            Palette::Wakeup | Palette::Aqua => ([75, 190, 200], [145, 225, 220]),
            Palette::Red => ([235, 95, 90], [250, 150, 135]),
            Palette::Yellow => ([220, 195, 60], [245, 228, 110]),
            Palette::Purple => ([180, 125, 220], [215, 170, 240]),
            Palette::Orange => ([240, 140, 45], [252, 180, 90]),
            _ => ([238, 92, 56], [253, 214, 76]),
        };
        let hash = Md5::digest(name);
        let share = |index: usize| f64::from(hash[index]) / 255.0;
        Colour(from).towards(Colour(to), share(0)).towards(Colour([255; 3]), 0.15 * share(1))
    }

    /// The palette of one hue that a frame is drawn in. The language palettes choose it by the kind of code.
    fn family(self, name: &[u8]) -> Palette {
        let has = |part: &str| name.contains_str(part);
        let is_in_language = match self {
            Palette::Chain if name.ends_with(b"_[w]") => return Palette::Aqua,
            Palette::Chain => return Palette::Blue,
            Palette::Java => !name.starts_with(b"[") && (has("/") || has(".") && !has("::")),
            Palette::Js => has(".js") || has(":") && !has("::"),
            Palette::Perl => has("Perl") || has(".pl"),
            _ => return self,
        };
        match name.last_chunk() {
            Some(b"_[k]") => Palette::Orange,
            Some(b"_[i]") => Palette::Aqua,
            Some(b"_[j]") => Palette::Green,
            _ if is_in_language => Palette::Green,
            _ if has("::") => Palette::Yellow,
            _ => Palette::Red,
        }
    }
}
