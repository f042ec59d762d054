//! Matching each end event with its begin, in file order.

use std::borrow::Cow;

use ahash::AHashMap;

use super::Event;

/// So many empty entries are kept, to save making them again for the next pair.
const MAX_IDLE_KEYS: usize = 1024;

/// What is known of each begin that has not ended.
pub struct OpenBegins<T> {
    open: AHashMap<Vec<u8>, Vec<T>>,
    key: Vec<u8>,
}

impl<T> Default for OpenBegins<T> {
    fn default() -> Self {
        OpenBegins { open: AHashMap::new(), key: Vec::new() }
    }
}

impl<T> OpenBegins<T> {
    pub fn begin(&mut self, event: &Event<'_>, known: T) {
        self.spell_key(event);
        match self.open.get_mut(&self.key) {
            Some(stack) => stack.push(known),
            None => drop(self.open.insert(self.key.clone(), vec![known])),
        }
    }

    /// What was known of the begin that `event` ends, if there is one.
    pub fn end(&mut self, event: &Event<'_>) -> Option<T> {
        self.spell_key(event);
        let stack = self.open.get_mut(&self.key)?;
        let known = stack.pop();
        if stack.is_empty() && self.open.len() > MAX_IDLE_KEYS {
            self.open.remove(&self.key);
        }
        known
    }

    /// `B` and `E` pair within a thread; `b` and `e` by what they are.
    fn spell_key(&mut self, event: &Event<'_>) {
        if event.phase.is_ascii_uppercase() {
            return Event::key(&[event.pid(), event.tid()], &mut self.key);
        }
        // `id2` is an object, which may be spaced differently at the two ends.
        let id = event.id();
        let id = if id.starts_with(b"{") {
            Cow::Owned(id.iter().copied().filter(|byte| *byte > b' ').collect())
        } else {
            id
        };
        Event::key(&[event.pid(), event.category(), event.name(), id], &mut self.key);
    }
}
