//! A frame's name, in the forms that its boxes need. Most names have several boxes.

use std::borrow::Cow;

use unicode_width::UnicodeWidthStr;

use crate::io::text::printable;
use crate::symbol::label::Label;

pub struct BoxName {
    name: String,
    columns: usize,
    label: Label,
    /// These three are XML. The attributes and the description let the script shorten a label as `fit` does,
    /// and name the module.
    pub title: String,
    pub attributes: String,
    pub description: String,
}

impl BoxName {
    pub fn of(name: &[u8], module: Option<&[u8]>) -> BoxName {
        let name = allowed_in_xml(name);
        let label = Label::of(&name);
        // The script counts in JavaScript's units.
        let length = |text: &str| if text.is_ascii() { text.len() } else { text.encode_utf16().count() };
        let mut digits = itoa::Buffer::new();
        let mut attributes = [r#" data-name=""#, digits.format(length(&name))].concat();
        for (index, &cut) in label.cuts.iter().enumerate() {
            let lead = if index == 0 { r#"" data-cuts=""# } else { " " };
            attributes.extend([lead, digits.format(length(&label.plain[..cut]))]);
        }
        attributes.push('"');
        let mut description =
            if label.plain == name { String::new() } else { ["<desc>", &xml(&label.plain), "</desc>"].concat() };
        if let Some(module) = module {
            description.extend([r#"<desc class="module">"#, &xml(&allowed_in_xml(module)), "</desc>"]);
        }
        BoxName { title: xml(&name).into_owned(), columns: name.width(), name, label, attributes, description }
    }

    /// As much of it as fits in `room` columns.
    pub fn fit(&self, room: usize) -> Cow<'_, str> {
        if self.columns <= room { Cow::Borrowed(&self.name) } else { self.label.fit(room).into() }
    }
}

/// Text with only the characters that XML allows.
pub fn allowed_in_xml(text: &[u8]) -> String {
    let text = printable(text);
    if text.is_ascii() { text } else { text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}") }
}

pub fn xml(text: &str) -> Cow<'_, str> {
    quick_xml::escape::partial_escape(text)
}
