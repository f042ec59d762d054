//! The symbols that `samply record --unstable-presymbolicate` saves beside a profile, as `NAME.syms.json`.
//!
//! ```text
//! {"string_table": ["main"], "data": [{"debug_name": "app", "debug_id": "20cde792-7178-77ca-960d-d435680abe4d",
//!   "symbol_table": [{"rva": 4400, "size": 90, "symbol": 0}], "known_addresses": [[4437, 0]]}]}
//! ```
//!
//! Like a debug file, they are matched with a library by its id, so they never name the code of another build.

use std::path::{Path, PathBuf};

use ahash::HashMap;
use bstr::BString;
use serde::Deserialize;

use super::tables::{Library, read_strings};
use crate::io::limits::TABLE_ENTRIES;
use crate::io::{Log, Position, Result, Source};
use crate::json::{self, parse};
use crate::symbol::FrameInfo;

const SUFFIX: &str = "syms.json";

#[derive(Default)]
pub struct SavedSymbols {
    strings: Vec<Vec<u8>>,
    /// By debug name and id.
    libraries: HashMap<(BString, String), LibrarySymbols>,
}

#[derive(Deserialize)]
struct LibrarySymbols {
    debug_name: BString,
    debug_id: String,
    symbol_table: Vec<SavedSymbol>,
    /// Each address that the profile has, with its place in `symbol_table`.
    known_addresses: Vec<(u64, usize)>,
}

#[derive(Deserialize)]
struct SavedSymbol {
    symbol: usize,
    /// Innermost first. samply writes one entry for all of a function's addresses, with the frames of the first.
    frames: Option<Vec<SavedFrame>>,
    #[serde(skip)]
    first_address: Option<u64>,
}

#[derive(Deserialize)]
struct SavedFrame {
    function: Option<usize>,
    file: Option<usize>,
    line: Option<u32>,
}

impl SavedSymbols {
    /// Those in the file beside a profile, if there is one. A file that cannot be read only costs its names.
    pub fn beside(profile: &Path, log: &mut Log) -> SavedSymbols {
        let Some(path) = places(profile).into_iter().find(|path| path.is_file()) else {
            return SavedSymbols::default();
        };
        let source = Source::new(path, None);
        let symbols = source.open().and_then(|mut input| SavedSymbols::read(&mut json::Reader::new(&mut input)));
        symbols.unwrap_or_else(|error| {
            log.note_at(Position::Whole, format!("its symbols are not used: {}", error.in_file(&source.name())));
            SavedSymbols::default()
        })
    }

    fn read(json: &mut json::Reader<'_>) -> Result<SavedSymbols> {
        let mut symbols = SavedSymbols::default();
        json.each_member(|key, json| symbols.read_member(key, json))?;
        Ok(symbols)
    }

    /// Reads the value of a top-level key, or skips it if the key is not one of this format's.
    pub fn read_member(&mut self, key: &[u8], json: &mut json::Reader<'_>) -> Result<()> {
        match key {
            b"string_table" => read_strings(json).map(|strings| self.strings = strings),
            b"data" if json.peek()? == Some(b'[') => {
                json.each_item(|json| self.add(parse(json.value()?, "a library's symbols")?))
            }
            _ => json.skip_value(),
        }
    }

    fn add(&mut self, mut library: LibrarySymbols) -> Result<()> {
        for &(address, index) in &library.known_addresses {
            if let Some(symbol) = library.symbol_table.get_mut(index) {
                symbol.first_address.get_or_insert(address);
            }
        }
        library.known_addresses.sort_unstable();
        let key = (library.debug_name.clone(), plain_id(&library.debug_id));
        TABLE_ENTRIES.reserve_entry(&mut self.libraries)?.insert(key, library);
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.libraries.is_empty()
    }

    /// The functions at an address that counts from where the library is loaded, outermost first.
    pub fn functions(&self, library: &Library, address: u64) -> Option<Vec<FrameInfo<'_>>> {
        let key = (library.debug_name.clone()?, plain_id(library.breakpad_id.as_ref()?));
        let LibrarySymbols { symbol_table, known_addresses, .. } = self.libraries.get(&key)?;
        let known = known_addresses.binary_search_by_key(&address, |&(address, _)| address).ok()?;
        let symbol = symbol_table.get(known_addresses[known].1)?;
        let string =
            |index: Option<usize>| index.and_then(|index| self.strings.get(index)).map_or(&[][..], |text| text);
        let function = |frame: &SavedFrame| FrameInfo {
            name: string(frame.function),
            file: string(frame.file),
            line: frame.line.map(i64::from),
            ..FrameInfo::default()
        };
        let mut functions = Vec::from_iter(symbol.frames.iter().flatten().rev().map(function));
        if symbol.first_address != Some(address) || functions.is_empty() {
            let file = functions.first().map_or(&[][..], |outermost| outermost.file);
            functions = vec![FrameInfo { file, ..FrameInfo::default() }];
        }
        functions[0].name = self.strings.get(symbol.symbol)?;
        Some(functions)
    }
}

/// samply replaces the last suffix of the profile's name. The profile may have been packed or unpacked since.
fn places(profile: &Path) -> [PathBuf; 3] {
    [
        profile.with_extension(SUFFIX),
        profile.with_added_extension(SUFFIX),
        profile.with_extension("").with_extension(SUFFIX),
    ]
}

/// An id is 32 hex digits and an age. A profile writes them in capitals and with nothing between them, and the symbols
/// have dashes, and no age where that is 0.
fn plain_id(id: &str) -> String {
    const DIGITS: usize = 32;
    let digits = id.replace('-', "").to_ascii_lowercase();
    digits.strip_suffix('0').filter(|rest| rest.len() == DIGITS).unwrap_or(&digits).to_owned()
}
