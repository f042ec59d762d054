//! The kernel's list of its symbols, and of its modules'.
//!
//! ```text
//! ffffffff81000000 T _text
//! ffffffffc0a01010 t nf_hook_slow    [nf_tables]
//! ```
//!
//! A profile needs a few hundred of its 100,000 lines, so they are only indexed, and parsed when they are searched.

use ahash::HashMap;
use bstr::ByteSlice;

use crate::io::text::first_word;
use crate::simd::{find_either, find_near};

/// The symbols of the kernel, or of one module. Each runs to the next.
#[derive(Default)]
pub struct SymbolLines<'s> {
    text: &'s [u8],
    /// Where each one's line starts, in the order of their addresses.
    starts: Vec<u32>,
    is_unsorted: bool,
    last_address: &'s [u8],
}

impl<'s> SymbolLines<'s> {
    #[inline]
    fn add(&mut self, start: u32, address: &'s [u8]) {
        // All addresses have the same width, so they are ordered as their texts are.
        self.is_unsorted |= match (address.try_into(), self.last_address.try_into()) {
            (Ok(new), Ok(old)) => u128::from_be_bytes(new) < u128::from_be_bytes(old),
            _ => (address.len(), address) < (self.last_address.len(), self.last_address),
        };
        self.last_address = address;
        self.starts.push(start);
    }

    fn finish(&mut self, text: &'s [u8]) {
        self.text = text;
        if self.is_unsorted {
            self.starts.sort_by_cached_key(|&start| address_at(text, start));
        }
    }

    fn name_at(&self, start: u32) -> &'s [u8] {
        let line = self.text[start as usize..].lines().next().unwrap_or_default();
        first_word(first_word(first_word(line).1).1).0
    }

    pub fn first_address(&self) -> Option<u64> {
        self.starts.first().map(|&start| address_at(self.text, start))
    }

    pub fn address_of(&self, name: &[u8]) -> Option<u64> {
        self.starts.iter().find(|&&start| self.name_at(start) == name).map(|&start| address_at(self.text, start))
    }

    /// Of several names for one address, perf takes the last, which alone reaches to the next address.
    pub fn find(&self, address: u64) -> Option<&'s [u8]> {
        let wanted = format!("{address:0width$x}", width = self.last_address.len());
        let is_before = |&start: &u32| self.text[start as usize..].iter().take(wanted.len()).le(wanted.as_bytes());
        let after = self.starts.partition_point(is_before);
        Some(self.name_at(self.starts[after.checked_sub(1)?]))
    }
}

fn address_at(text: &[u8], start: u32) -> u64 {
    let digits = text[start as usize..].iter().take(16).map_while(|&byte| char::from(byte).to_digit(16));
    digits.fold(0, |address, digit| address << 4 | u64::from(digit))
}

#[derive(Default)]
pub struct Kallsyms<'s> {
    pub kernel: SymbolLines<'s>,
    pub modules: HashMap<&'s [u8], SymbolLines<'s>>,
}

impl<'s> Kallsyms<'s> {
    /// `None` if it has no addresses, which only root may see on most systems.
    pub fn index(text: &'s [u8]) -> Option<Kallsyms<'s>> {
        let mut list = Kallsyms::default();
        let mut start = 0;
        while start < text.len() {
            let length = find_near(b'\n', &text[start..]).unwrap_or(text.len() - start);
            list.add_line(&text[start..start + length], start.try_into().ok()?);
            start += length + 1;
        }
        list.modules.values_mut().chain([&mut list.kernel]).for_each(|lines| lines.finish(text));
        (address_at(text, *list.kernel.starts.last()?) != 0).then_some(list)
    }

    #[inline]
    fn add_line(&mut self, line: &'s [u8], start: u32) {
        let (address, rest) = line.split_at(find_either(b' ', b' ', line).unwrap_or(0));
        // Only code is wanted, and Arm's `$x` is no name.
        let [b' ', b'T' | b't' | b'W' | b'w', b' ', name @ ..] = rest.trim_ascii_end() else { return };
        match name {
            [b'$', ..] => {}
            [in_module @ .., b']'] if let Some((_, module)) = in_module.rsplit_once_str("[") => {
                self.modules.entry(module).or_default().add(start, address);
            }
            _ => self.kernel.add(start, address),
        }
    }
}
