//! One line of a `.cali` file, `key=value=value,key=value`, with its escapes undone.

use std::ops::Range;

#[derive(Default)]
pub struct Record {
    text: Vec<u8>,
    /// Each value with its key.
    values: Vec<(Range<usize>, Range<usize>)>,
}

impl Record {
    pub fn split(&mut self, line: &[u8]) {
        self.text.clear();
        self.values.clear();
        let mut key = None;
        let mut start = 0;
        let mut bytes = line.iter().copied().chain([b',']);
        while let Some(byte) = bytes.next() {
            match byte {
                b'\\' => self.text.extend(bytes.next().map(|escaped| if escaped == b'n' { b'\n' } else { escaped })),
                b'=' | b',' => {
                    let word = start..self.text.len();
                    start = word.end;
                    self.values.extend(key.clone().map(|key| (key, word.clone())));
                    key = (byte == b'=').then(|| key.unwrap_or(word));
                }
                _ => self.text.push(byte),
            }
        }
    }

    pub fn values(&self, key: &'static [u8]) -> impl Iterator<Item = &[u8]> {
        self.values
            .iter()
            .filter(move |(of, _)| self.text[of.clone()] == *key)
            .map(|(_, value)| &self.text[value.clone()])
    }
}
