//! The report for a person on call. It shows shared outer frames once, and each run of frames on about one line.

use std::borrow::Cow;

use ahash::HashSet;
use indexmap::IndexSet;

use super::ThreadReport;
use super::job::count_of_processes;
use crate::analysis::threads::{Branch, ThreadTree, commonest_states};
use crate::dump::{Activity, TextId, ThreadFrame, ThreadIndex, TraitsCache};
use crate::io::text::{counted, grouped};
use crate::io::{Output, Result};
use crate::profile::{FrameNameId, NodeId};
use crate::report::{Emphasis, Theme, TreeLines};
use crate::symbol::waits::{FrameTraits, Role};
use crate::symbol::{FrameInfo, NameStyle, basename, with_position};

/// The width of the lines when the output is not a terminal.
const PIPE_WIDTH: usize = 120;
const MAX_THREADS_NAMED: usize = 4;
const MAX_FRAMELESS_NAMED: usize = 64;
const MAX_STATES: usize = 3;
const MAX_POSITIONS: usize = 3;
/// Of a long run of the program's own frames, only this many outer ones and `INNER_SHOWN` inner ones are shown.
const OUTER_SHOWN: usize = 3;
const INNER_SHOWN: usize = 6;

type Piece = (Emphasis, Vec<u8>);

/// The program's own innermost frame, in the threads that end at one row.
struct Place {
    frame: ThreadFrame,
    /// `a.c:21`, or `a.c:21, a.c:40` where the threads are at several lines of the function.
    positions: Vec<u8>,
}

impl ThreadReport<'_> {
    pub fn write_tree(&self, activities: &[Activity], output: &mut Output) -> Result<()> {
        let tree = ThreadTree::new(self.groups, |key| self.caption(key))?;
        let children = &tree.children;
        let branch = |node| tree.branch(node);
        let count_width = grouped(self.thread_count()).len();
        self.write_summary(activities, output)?;
        self.write_odd_processes(output)?;

        let mut traits = TraitsCache::default();
        let mut lines = TreeLines::new(self.theme);
        let mut pending: Vec<_> = children.get(NodeId::ROOT).iter().rev().map(|&node| (node, 0, true)).collect();
        while let Some((mut node, depth, is_last)) = pending.pop() {
            let mut run = vec![branch(node)];
            while let ([only], []) = (children.get(node), &branch(node).ending[..]) {
                node = *only;
                run.push(branch(node));
            }
            let ending = &branch(node).ending;
            let below = children.get(node);
            pending.extend(below.iter().rev().enumerate().map(|(index, &child)| (child, depth + 1, index == 0)));

            let places = self.places_of(branch(node), &mut traits);
            let mut pieces = self.fold_run(&run, depth == 0, &places, &mut traits);
            if !below.is_empty() && !ending.is_empty() {
                pieces.push((Emphasis::Plain, format!(" ({} here)", grouped(ending.len())).into()));
            }
            pieces.extend(activity(ending, activities));
            pieces.extend(self.states(ending));
            pieces.extend(self.span(ending).map(|span| (Emphasis::Plain, format!("in {span}").into())));
            let (first, further) = lines.enter(depth, is_last);
            let further = further + if below.is_empty() { "  " } else { self.theme.glyph("│ ", "| ") };
            let margin = format!("{:count_width$}  ", "");
            let mut text = Vec::new();
            self.theme.paint(&mut text, Emphasis::Strong, format!("{:>count_width$}  ", grouped(run[0].threads)));
            self.wrap(&pieces, margin.len(), (&first, &further), &mut text);
            // Threads with no frames can be told apart only by their names, so more of those are listed.
            let has_no_frames = self.table.name(&branch(node).frame) == b"[no frames]";
            let is_named = |&thread: &ThreadIndex| self.table.threads[thread].id.is_some();
            if (1..=if has_no_frames { MAX_FRAMELESS_NAMED } else { MAX_THREADS_NAMED }).contains(&ending.len())
                && ending.iter().all(is_named)
            {
                let names = ending.iter().zip(1..).map(|(&thread, nth)| {
                    (
                        Emphasis::Faint,
                        [&self.describe(thread)[..], if nth < ending.len() { b"," } else { b"" }].concat(),
                    )
                });
                text.extend(margin.bytes());
                self.wrap(&names.collect::<Vec<_>>(), margin.len(), (&further, &further), &mut text);
            }
            output.write(&text)?;
        }
        Ok(())
    }

    /// Lists the threads' states in the runtime's own words, each with the longest time that a thread has been in it.
    fn states(&self, threads: &[ThreadIndex]) -> Option<Piece> {
        let describe = |&(state, minutes): &(TextId, u32)| {
            let time = if minutes > 0 { format!(", {}", counted(minutes, "minute")) } else { String::new() };
            [self.table.text(state), time.as_bytes()].concat()
        };
        let states = commonest_states(self.table, threads);
        let text = bstr::join("; ", states.iter().take(MAX_STATES).map(describe));
        (!states.is_empty()).then(|| (Emphasis::Plain, [b"(", &text[..], b")"].concat()))
    }

    /// Returns the text that tells one branch from another. The template arguments of a library's thread start-up are
    /// left out.
    fn caption(&self, key: FrameNameId) -> Cow<'_, [u8]> {
        let name = self.table.frames.text(key);
        let short = NameStyle::Short.apply(name);
        if name.contains(&b'<') && FrameTraits::of(FrameInfo::plain(name)).is_library { short } else { name.into() }
    }

    fn write_summary(&self, activities: &[Activity], output: &mut Output) -> Result<()> {
        let threads = || self.groups.iter().flat_map(|group| &group.threads).map(|&thread| activities[thread]);
        let count = |kind| threads().filter(|&activity| activity == kind).count();
        let [idle, blocked, waiting, other] =
            [Activity::Idle, Activity::WaitsForLock, Activity::Waits, Activity::Other].map(count);
        let mut text = Vec::new();
        self.theme.paint(&mut text, Emphasis::Strong, counted(self.thread_count(), "thread"));
        if self.table.job.is_job() {
            text.extend(format!(" of {}", count_of_processes(self.table.job.processes.len())).bytes());
        }
        if self.names_dumps {
            text.extend(format!(" in {} dumps", grouped(self.table.dumps())).bytes());
        }
        text.extend(format!(": {} idle, ", grouped(idle)).bytes());
        self.theme.paint(
            &mut text,
            if blocked > 0 { Emphasis::Alarm } else { Emphasis::Plain },
            format!("{} waiting for a lock", grouped(blocked)),
        );
        if waiting > 0 {
            text.extend(b", ");
            self.theme.paint(&mut text, Emphasis::Strong, format!("{} waiting", grouped(waiting)));
        }
        text.extend(format!(", {} other\n\n", grouped(other)).bytes());
        output.write(&text)
    }

    /// Returns the innermost own frame of the threads that end at this branch, and their script's if that is another.
    fn places_of(&self, branch: &Branch, traits: &mut TraitsCache) -> Vec<Place> {
        let Some(group) = branch.first_group else { return Vec::new() };
        let frames = &self.groups[group].frames;
        let mut indexes = Vec::from_iter(traits.innermost_own_frame(self.table, frames));
        indexes.extend(traits.innermost_script_frame(self.table, frames));
        indexes.dedup();
        indexes.into_iter().map(|index| self.place_at(frames[index], branch)).collect()
    }

    fn place_at(&self, frame: ThreadFrame, branch: &Branch) -> Place {
        let mut locations = IndexSet::<_>::from_iter(self.table.position(&frame));
        let mut stacks = HashSet::default();
        for thread in branch.ending.iter().map(|&thread| &self.table.threads[thread]) {
            let frames = self.table.stack(thread);
            if stacks.insert(thread.stack) && !locations.is_empty() {
                // A group's frames may have been renamed or hidden, but they keep their numbers.
                let same = frames
                    .iter()
                    .find(|own| own.number == frame.number && self.table.name(own) == self.table.name(&frame));
                locations.extend(same.and_then(|own| self.table.position(own)));
            }
        }
        let mut positions = bstr::join(", ", locations.iter().take(MAX_POSITIONS).map(|position| basename(position)));
        if locations.len() > MAX_POSITIONS {
            positions.extend(format!(" and {} more", grouped(locations.len() - MAX_POSITIONS)).bytes());
        }
        Place { frame, positions }
    }

    /// Returns the most telling frames of a run, outermost first, with a mark for each gap.
    fn fold_run(&self, run: &[&Branch], is_outermost: bool, places: &[Place], traits: &mut TraitsCache) -> Vec<Piece> {
        let mut is_own = |frame: &ThreadFrame| {
            let traits = traits.of(self.table, frame);
            traits.is_programs_own()
                || traits.role == Role::SignalFrame
                || traits.role == Role::Unnamed && !traits.is_library
        };
        let mut shown = Vec::from_iter((0..run.len()).filter(|&at| is_own(&run[at].frame)));
        let innermost_own = shown.last().copied();
        if shown.len() > OUTER_SHOWN + INNER_SHOWN {
            shown.drain(OUTER_SHOWN..shown.len() - INNER_SHOWN);
        }
        let index_in_run = |place: &Place| {
            run.iter().rposition(|branch| self.table.name(&branch.frame) == self.table.name(&place.frame))
        };
        shown.extend(places.iter().filter_map(index_in_run));
        // The library call that the program made says more than the system call that it came to.
        let ends_stack = !run[run.len() - 1].ending.is_empty();
        shown.extend(innermost_own.map(|at| at + 1).filter(|&at| ends_stack && at < run.len()));
        shown.extend(if innermost_own.is_none() || is_outermost { 0..run.len().min(2) } else { 0..0 });
        shown.push(run.len() - 1);
        shown.sort_unstable();
        shown.dedup();

        let short_name = |frame: &ThreadFrame| {
            self.theme.fit(&NameStyle::Short.apply(self.table.name(frame)), PIPE_WIDTH / 3).to_vec()
        };
        let with_positions = |text: &[u8], place: &Place| match &place.positions[..] {
            [] => text.to_vec(),
            positions => with_position(text, positions),
        };
        let mut pieces = Vec::new();
        let mut next = 0;
        for at in shown {
            let gap = if at > next { self.theme.glyph("… ", "... ") } else { "" };
            let arrow = if pieces.is_empty() || at > next { "" } else { self.theme.glyph("› ", "> ") };
            let mut text = [arrow.as_bytes(), gap.as_bytes(), &short_name(&run[at].frame)].concat();
            let Branch { frame, repeats, .. } = run[at];
            if frame.address != 0 {
                text.extend(format!(" {:#x}", frame.address).bytes());
            }
            match *repeats {
                (_, 1) => {}
                (least, most) if least == most => text.extend(format!(" x{}", grouped(most)).bytes()),
                (least, most) => text.extend(format!(" x{}-{}", grouped(least), grouped(most)).bytes()),
            }
            pieces.push(match places.iter().find(|place| index_in_run(place) == Some(at)) {
                Some(place) => (Emphasis::Strong, with_positions(&text, place)),
                None => (Emphasis::Plain, text),
            });
            next = at + 1;
        }
        // The threads branch off from others inside a library, and the program's own frame is in a row above.
        if let Some(place) = places.first().filter(|place| index_in_run(place).is_none() && !place.positions.is_empty())
        {
            pieces.push((Emphasis::Strong, with_positions(&[b"from ", &short_name(&place.frame)[..]].concat(), place)));
        }
        pieces
    }

    /// Appends the pieces on as many lines as they need. The margin of the first line has been written already.
    fn wrap(&self, pieces: &[Piece], margin: usize, (first, further): (&str, &str), text: &mut Vec<u8>) {
        self.theme.paint(text, Emphasis::Faint, first);
        let mut used = margin + Theme::columns(first.as_bytes());
        for (index, (emphasis, piece)) in pieces.iter().enumerate() {
            let columns = Theme::columns(piece);
            if index > 0 && used + 1 + columns > self.theme.width.unwrap_or(PIPE_WIDTH) {
                text.extend(format!("\n{:margin$}", "").bytes());
                self.theme.paint(text, Emphasis::Faint, further);
                used = margin + Theme::columns(further.as_bytes());
            } else if index > 0 {
                text.push(b' ');
                used += 1;
            }
            self.theme.paint(text, *emphasis, piece);
            used += columns;
        }
        text.push(b'\n');
    }
}

fn activity(threads: &[ThreadIndex], activities: &[Activity]) -> Option<Piece> {
    let any_is = |kind| threads.iter().any(|&thread| activities[thread] == kind);
    if any_is(Activity::WaitsForLock) {
        Some((Emphasis::Alarm, b" [WAITS FOR A LOCK]".into()))
    } else if any_is(Activity::Waits) {
        Some((Emphasis::Strong, b" [waiting]".into()))
    } else {
        (any_is(Activity::Idle) && !any_is(Activity::Other)).then(|| (Emphasis::Faint, b" [idle]".into()))
    }
}
