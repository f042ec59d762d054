//! Parsing blocks of records on several threads, with the results merged in input order.
//!
//! Each thread reads its own block, so the bytes are parsed in the cache that they arrived in. The calling
//! thread alone merges, and parses too when it has nothing to merge.

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Mutex, PoisonError};
use std::thread::{self, Scope};

use crate::io::{Block, Input, Result};

/// The number of blocks by which a thread may run ahead of the merge.
const BATCHES_PER_THREAD: usize = 8;
/// Helper threads start only after this many blocks, since they would slow down a short input.
const BLOCKS_BEFORE_THREADS: u64 = 4;

pub trait BlockParser {
    type Batch: Default + Send;

    /// Returns the length of the complete records at the start of `bytes`, or `None` if there are none.
    fn whole_records(bytes: &[u8]) -> Result<Option<usize>>;

    /// Replaces the contents of `batch` with the records of `block`.
    fn parse(&mut self, block: &[u8], batch: &mut Self::Batch) -> Result<()>;
}

/// Parses all of `input`. `merge` receives each batch in input order, with the number of the thread that parsed it.
pub fn parse_blocks<P: BlockParser>(
    input: &mut Input,
    threads: usize,
    new_parser: impl Fn() -> P + Sync,
    mut merge: impl FnMut(usize, &P::Batch) -> Result<()>,
) -> Result<()> {
    // The threads take turns to decompress straight into their own blocks, which saves a copy.
    input.disable_read_ahead();
    let feed = &Mutex::new(BlockSource { input, blocks_read: 0, has_failed: false, is_shared: threads > 1 });
    thread::scope(|scope| {
        let mut coordinator = Coordinator::new(Worker::new(0, new_parser()));
        while let Some(parsed) = coordinator.next_parsed(feed) {
            coordinator.merge_in_order(parsed, &mut merge)?;
            if coordinator.merged >= BLOCKS_BEFORE_THREADS {
                coordinator.start_helpers(scope, threads, feed, &new_parser);
            }
        }
        Ok(())
    })
}

struct BlockSource<'a> {
    input: &'a mut Input,
    blocks_read: u64,
    has_failed: bool,
    is_shared: bool,
}

struct Parsed<B> {
    block: u64,
    thread: usize,
    batch: Result<B>,
}

struct Worker<P> {
    thread: usize,
    parser: P,
    block: Block,
}

impl<P: BlockParser> Worker<P> {
    fn new(thread: usize, parser: P) -> Worker<P> {
        Worker { thread, parser, block: Block::default() }
    }

    /// Reads and parses the next block, if there is one.
    fn work(&mut self, feed: &Mutex<BlockSource<'_>>, mut batch: P::Batch) -> Option<Parsed<P::Batch>> {
        let mut feed = feed.lock().unwrap_or_else(PoisonError::into_inner);
        if feed.has_failed {
            return None;
        }
        let is_reserved = feed.is_shared && feed.input.reserve_block(&mut self.block, P::whole_records);
        let read = if is_reserved { Ok(true) } else { feed.input.next_block(&mut self.block, P::whole_records) };
        if matches!(read, Ok(false)) {
            return None;
        }
        let block = feed.blocks_read;
        feed.blocks_read += 1;
        feed.has_failed = read.is_err();
        drop(feed);
        let parsed = read.and_then(|_| self.parser.parse(self.block.bytes()?, &mut batch));
        Some(Parsed { block, thread: self.thread, batch: parsed.map(|()| batch) })
    }
}

/// The state of the calling thread, which merges all batches and parses some.
///
/// It cannot deadlock. A thread takes a block only once it holds a spare batch, and nothing stops it between
/// that and handing the batch in. So the block that the merge needs next is always either handed in, being
/// parsed, or not yet taken. In the last case all earlier blocks are merged and no later one is taken, so every
/// batch is spare, and this thread takes the block itself. It therefore waits only for a parse that is under way.
/// When it stops early, dropping it closes both channels, which ends each helper at its next use of one.
struct Coordinator<P: BlockParser> {
    /// This thread's own parser, or `None` once the input has ended.
    worker: Option<Worker<P>>,
    spares: Vec<P::Batch>,
    /// The sender that is cloned for each helper. It is dropped when they start, so that the channel closes when the
    /// last helper ends.
    hand_in: Option<Sender<Parsed<P::Batch>>>,
    handed_in: Receiver<Parsed<P::Batch>>,
    /// One channel for each helper, on which its batches are returned after the merge.
    give_back: Vec<Sender<P::Batch>>,
    /// The parsed blocks that are waiting for earlier blocks, by block number.
    early: BTreeMap<u64, Parsed<P::Batch>>,
    merged: u64,
}

impl<P: BlockParser> Coordinator<P> {
    fn new(worker: Worker<P>) -> Coordinator<P> {
        let (hand_in, handed_in) = channel();
        Coordinator {
            worker: Some(worker),
            spares: (0..BATCHES_PER_THREAD).map(|_| P::Batch::default()).collect(),
            hand_in: Some(hand_in),
            handed_in,
            give_back: Vec::new(),
            early: BTreeMap::new(),
            merged: 0,
        }
    }

    /// Starts the helper threads. Only the first call has any effect.
    fn start_helpers<'scope>(
        &mut self,
        scope: &'scope Scope<'scope, '_>,
        threads: usize,
        feed: &'scope Mutex<BlockSource<'_>>,
        new_parser: &'scope (impl Fn() -> P + Sync),
    ) where
        P::Batch: 'scope,
    {
        let Some(hand_in) = self.hand_in.take() else { return };
        for thread in 1..threads {
            let (give_back, spares) = channel();
            for _ in 0..BATCHES_PER_THREAD {
                let _ = give_back.send(P::Batch::default());
            }
            self.give_back.push(give_back);
            let hand_in = hand_in.clone();
            // If a thread cannot be started, the other threads do its share.
            let _ = thread::Builder::new().spawn_scoped(scope, move || {
                let mut worker = Worker::new(thread, new_parser());
                spares.iter().try_for_each(|batch| hand_in.send(worker.work(feed, batch)?).ok());
            });
        }
    }

    /// Returns a helper's block if one is ready. Otherwise this thread parses a block itself, or failing that, waits
    /// for a helper.
    fn next_parsed(&mut self, feed: &Mutex<BlockSource<'_>>) -> Option<Parsed<P::Batch>> {
        if let Ok(parsed) = self.handed_in.try_recv() {
            return Some(parsed);
        }
        if let Some(worker) = &mut self.worker
            && let Some(batch) = self.spares.pop()
        {
            if let Some(parsed) = worker.work(feed, batch) {
                return Some(parsed);
            }
            self.worker = None;
            self.hand_in = None;
        }
        self.handed_in.recv().ok()
    }

    fn merge_in_order(
        &mut self,
        parsed: Parsed<P::Batch>,
        merge: &mut impl FnMut(usize, &P::Batch) -> Result<()>,
    ) -> Result<()> {
        self.early.insert(parsed.block, parsed);
        while let Some(Parsed { thread, batch, .. }) = self.early.remove(&self.merged) {
            let batch = batch?;
            merge(thread, &batch)?;
            self.merged += 1;
            match thread.checked_sub(1) {
                // Sending fails if the helper has ended, and it then needs no more batches.
                Some(helper) => drop(self.give_back[helper].send(batch)),
                None => self.spares.push(batch),
            }
        }
        Ok(())
    }
}
