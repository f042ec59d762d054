//! Reads CPython's strings, numbers, dictionaries and attributes from a process's memory.

use super::super::pages::Pages;
use super::layout::Layout;

const MAX_STRING_BYTES: u64 = 64 << 10;
const MAX_BYTES: u64 = 16 << 20;
const MAX_DICT_ENTRIES: u64 = 1 << 17;

/// These offsets in a class are counted from the end of its header.
const BASIC_SIZE: u64 = 16;
const TYPE_FLAGS: u64 = 152;
const DICT_OFFSET: u64 = 272;
const HAS_INLINE_VALUES: u64 = 1 << 2;
const HAS_MANAGED_DICT: u64 = 1 << 4;
const IS_LONG: u64 = 1 << 24;
const IS_BYTES: u64 = 1 << 27;
const IS_STRING: u64 = 1 << 28;
const IS_DICT: u64 = 1 << 29;

#[derive(Clone, Copy)]
pub struct Objects<'a> {
    pub memory: &'a Pages<'a>,
    pub layout: &'a Layout,
}

impl Objects<'_> {
    pub fn type_of(self, object: u64) -> Option<u64> {
        self.memory.pointer(object, self.layout.header_size() - 8)
    }

    /// Reads a word at an offset from the end of an object's header.
    fn field(self, object: u64, offset: u64) -> Option<u64> {
        self.memory.u64(object, self.layout.header_size() + offset)
    }

    /// Returns the address of what follows an object's header, if its class has this flag.
    fn body(self, object: u64, flag: u64) -> Option<u64> {
        let is_of_kind = self.field(self.type_of(object)?, TYPE_FLAGS)? & flag != 0;
        object.checked_add(self.layout.header_size()).filter(|_| is_of_kind)
    }

    pub fn bytes(self, object: u64) -> Option<Vec<u8>> {
        let body = self.body(object, IS_BYTES)?;
        self.memory.bytes(body.checked_add(16)?, self.memory.u64(body, 0)?, MAX_BYTES)
    }

    /// Returns a string in UTF-8. It is stored with 1, 2 or 4 bytes for each character.
    pub fn string(self, object: u64) -> Option<Vec<u8>> {
        let body = self.body(object, IS_STRING)?;
        let is_interned_a_byte = self.layout.is_free_threaded && self.layout.minor >= 14;
        let state = self.memory.u32(body, 16)? >> if is_interned_a_byte { 8 } else { 2 };
        let width = Some(state & 7).filter(|width| [1, 2, 4].contains(width))?;
        let (after_ascii_fields, after_all_fields) = if self.layout.minor <= 11 { (32, 56) } else { (24, 40) };
        let is_compact = state & 8 != 0;
        let is_ascii = state & 16 != 0;
        let data = match is_compact {
            true => body.checked_add(if is_ascii { after_ascii_fields } else { after_all_fields })?,
            false => self.memory.pointer(body, after_all_fields)?,
        };
        let bytes = self.memory.bytes(data, self.memory.u64(body, 0)?.checked_mul(width.into())?, MAX_STRING_BYTES)?;
        if is_ascii {
            return Some(bytes);
        }
        let code_of = |unit: &[u8]| unit.iter().rev().fold(0, |code, &byte| code << 8 | u32::from(byte));
        let letters = bytes.chunks(width as usize).map(|unit| char::from_u32(code_of(unit)).unwrap_or('\u{fffd}'));
        Some(String::from_iter(letters).into_bytes())
    }

    /// Reads a number that is not negative and fits 64 bits. Its digits have 30 bits each.
    pub fn unsigned(self, object: u64) -> Option<u64> {
        let body = self.body(object, IS_LONG)?;
        let digits = self.memory.u64(body, 0)? >> if self.layout.minor >= 12 { 3 } else { 0 };
        let digit = |index: u64| Some(u64::from(self.memory.u32(body, 8 + 4 * index)?) << (30 * index));
        (0..Some(digits).filter(|&digits| digits <= 3)?).try_fold(0, |number, index| Some(number | digit(index)?))
    }

    /// Returns each key of a dictionary with its value.
    pub fn items(self, dict: u64) -> Option<Vec<(u64, u64)>> {
        let body = self.body(dict, IS_DICT)?;
        self.items_of_keys(self.memory.pointer(body, 16)?, self.memory.pointer(body, 24))
    }

    /// The instances of a class share one table of keys, and each has its `values` apart.
    fn items_of_keys(self, keys: u64, values: Option<u64>) -> Option<Vec<(u64, u64)>> {
        let memory = self.memory;
        // A hash table of indexes comes before the entries. An entry ends in a key and a value, and may start with a hash.
        let (count, entries_offset, entry_size) = if self.layout.minor == 10 {
            let slots = u32::try_from(memory.u64(keys, 8)?).ok().map(u64::from)?;
            let index_size = 1 + u64::from(slots > 0xff) + 2 * u64::from(slots > 0xffff);
            (memory.u64(keys, 32)?, 40 + slots * index_size, 24)
        } else {
            let index_bytes = u64::from(1_u32.checked_shl(memory.u8(keys, 9)?.into())?);
            (memory.u64(keys, 24)?, 32 + index_bytes, if memory.u8(keys, 10)? == 0 { 24 } else { 16 })
        };
        let values_offset = if self.layout.minor >= 13 { 8 } else { 0 };
        let item = |index: u64| {
            let end = entries_offset + (index + 1) * entry_size;
            let value = match values {
                Some(values) => memory.pointer(values, values_offset + 8 * index),
                None => memory.pointer(keys, end - 8),
            };
            memory.pointer(keys, end - 16).zip(value)
        };
        (count <= MAX_DICT_ENTRIES).then(|| (0..count).filter_map(item).collect())
    }

    /// Returns the value of the item whose key is this ASCII text.
    pub fn find(self, items: Vec<(u64, u64)>, name: &str) -> Option<u64> {
        let is_it = |key| {
            self.field(key, 0) == Some(name.len() as u64) && self.string(key).is_some_and(|key| key == name.as_bytes())
        };
        items.into_iter().find(|&(key, _)| is_it(key)).map(|(_, value)| value)
    }

    /// Returns an attribute that an instance or a module has itself, and not through its class.
    pub fn attribute(self, object: u64, name: &str) -> Option<u64> {
        self.find(self.own_attributes(object)?, name)
    }

    fn own_attributes(self, object: u64) -> Option<Vec<(u64, u64)>> {
        let class = self.type_of(object)?;
        let flags = self.field(class, TYPE_FLAGS)?;
        if self.layout.minor == 10 || flags & HAS_MANAGED_DICT == 0 {
            return self.items(self.memory.pointer(object, self.field(class, DICT_OFFSET)?)?);
        }
        // The pointers to a managed dictionary, or to its values alone, stand before the object.
        let before = |words: u64| self.memory.pointer(object.checked_sub(8 * words)?, 0);
        let values = match (self.layout.minor, before(if self.layout.is_free_threaded { 1 } else { 3 })) {
            (12, Some(tagged)) if tagged & 1 == 1 => tagged.checked_add(1)?,
            (_, Some(dict)) => return self.items(dict),
            (11, None) => before(4)?,
            (_, None) => {
                object.checked_add(self.field(class, BASIC_SIZE)?).filter(|_| flags & HAS_INLINE_VALUES != 0)?
            }
        };
        self.items_of_keys(self.field(class, self.layout.cached_keys())?, Some(values))
    }
}
