//! Which threads are alike. Each distinct stack is reshaped once, however many threads have it.

use ahash::AHashMap;

use super::{Census, Site, ThreadIndex};
use crate::io::Result;
use crate::profile::{FrameId, FrameMemo};
use crate::symbol::NameStyle;
use crate::transform::FrameTest;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum GroupBy {
    /// The functions' names
    Function,
    /// Names and source lines
    Line,
    /// Names, lines and addresses
    Address,
}

pub struct Grouping {
    pub by: GroupBy,
    /// Frames with no name are alike only at the same address.
    pub tells_unknown_apart: bool,
    pub names: NameStyle,
    pub focus: Vec<FrameTest>,
    pub hide: Vec<FrameTest>,
    pub fold_recursion: bool,
}

pub struct Group {
    /// Those of its first thread, leaf first.
    pub frames: Vec<Site>,
    /// For each frame, the text by which frames are alike.
    pub keys: Vec<FrameId>,
    pub threads: Vec<ThreadIndex>,
}

impl Grouping {
    /// The groups, as first seen.
    pub fn group(&mut self, census: &mut Census, threads: &[ThreadIndex]) -> Result<Vec<Group>> {
        let mut groups: Vec<Group> = Vec::new();
        let mut by_keys = AHashMap::new();
        let mut by_stack: AHashMap<u32, Option<usize>> = AHashMap::new();
        let mut styled = FrameMemo::default();
        for &index in threads {
            let thread = census.threads[index];
            if !by_stack.contains_key(&thread.stack) {
                let group = self.reshape(census.frames(&thread).to_vec(), census, &mut styled)?.map(|group| {
                    *by_keys.entry(group.keys.clone()).or_insert_with(|| {
                        groups.push(group);
                        groups.len() - 1
                    })
                });
                by_stack.insert(thread.stack, group);
            }
            if let Some(group) = by_stack[&thread.stack] {
                groups[group].threads.push(index);
            }
        }
        Ok(groups)
    }

    /// A group with no threads yet; `None` if the stack is out of focus.
    fn reshape(
        &mut self,
        mut sites: Vec<Site>,
        census: &mut Census,
        styled: &mut FrameMemo<FrameId>,
    ) -> Result<Option<Group>> {
        let texts = &mut census.texts;
        for site in &mut sites {
            let printed = site.name;
            site.name = styled.get_or(printed, || {
                let name = self.names.apply(texts.name(printed)).into_owned();
                texts.intern_exact(&name)
            });
        }
        let names: Vec<FrameId> = sites.iter().map(|site| site.name).collect();
        for focus in &mut self.focus {
            if focus.first_match(texts, &names)?.is_none() {
                return Ok(None);
            }
        }
        let mut group = Group { frames: Vec::new(), keys: Vec::new(), threads: Vec::new() };
        'sites: for site in sites {
            for hide in &mut self.hide {
                if hide.matches(&census.texts, site.name)? {
                    continue 'sites;
                }
            }
            let key = self.key(site, census);
            if !(self.fold_recursion && group.keys.last() == Some(&key)) {
                group.frames.push(site);
                group.keys.push(key);
            }
        }
        if group.frames.is_empty() {
            let name = census.texts.intern_exact(b"[hidden]");
            group.frames.push(Site { number: 0, name, location: None, address: 0 });
            group.keys.push(name);
        }
        Ok(Some(group))
    }

    fn key(&self, site: Site, census: &mut Census) -> FrameId {
        let location = site.location.filter(|_| self.by != GroupBy::Function);
        let by_address = site.address != 0 && (self.by == GroupBy::Address || self.tells_unknown_apart);
        if location.is_none() && !by_address {
            return site.name;
        }
        let mut key = census.text(site.name).to_vec();
        if by_address {
            key.extend(format!(" {:#x}", site.address).bytes());
        }
        if let Some(location) = location {
            key = crate::symbol::with_position(&key, census.text(location));
        }
        census.texts.intern_exact(&key)
    }
}
