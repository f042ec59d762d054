//! Parsing blocks of records on several threads, with the results merged in input order.
//!
//! Each thread reads its own block, so the bytes are parsed in the cache that they arrived in. The calling
//! thread alone merges, and parses too when it has nothing to merge.

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Mutex, PoisonError};
use std::thread;

use crate::io::{Block, Input, Result};

/// How far a thread may run ahead of the merge.
const BATCHES_PER_THREAD: usize = 4;
/// Short inputs are done before threads would pay.
const BLOCKS_BEFORE_THREADS: u64 = 4;

pub trait BlockParser {
    type Batch: Default + Send;

    /// The length of the whole records that `bytes` starts with, if there are any.
    fn whole_records(bytes: &[u8]) -> Result<Option<usize>>;

    fn parse(&mut self, block: &[u8], batch: &mut Self::Batch);
}

struct Feed<'a> {
    input: &'a mut Input,
    blocks_read: u64,
    failed: bool,
}

struct Parsed<B> {
    block: u64,
    thread: usize,
    batch: Result<B>,
}

struct Worker<P: BlockParser> {
    thread: usize,
    parser: P,
    block: Block,
}

impl<P: BlockParser> Worker<P> {
    /// Reads and parses the next block, if there is one.
    fn work(&mut self, feed: &Mutex<Feed<'_>>, mut batch: P::Batch) -> Option<Parsed<P::Batch>> {
        let mut feed = feed.lock().unwrap_or_else(PoisonError::into_inner);
        if feed.failed {
            return None;
        }
        let read = feed.input.next_block(&mut self.block, P::whole_records);
        if matches!(read, Ok(false)) {
            return None;
        }
        let block = feed.blocks_read;
        (feed.blocks_read, feed.failed) = (block + 1, read.is_err());
        drop(feed);
        let batch = read.map(|_| {
            self.parser.parse(self.block.bytes(), &mut batch);
            batch
        });
        Some(Parsed { block, thread: self.thread, batch })
    }
}

fn spare_batches<B: Default>() -> (Sender<B>, Receiver<B>) {
    let (give_back, spares) = channel();
    for _ in 0..BATCHES_PER_THREAD {
        let _ = give_back.send(B::default());
    }
    (give_back, spares)
}

/// `merge` gets each batch with the number of the thread whose parser made it.
pub fn parse_blocks<P: BlockParser>(
    input: &mut Input,
    threads: usize,
    new_parser: impl Fn() -> P + Sync,
    mut merge: impl FnMut(usize, &P::Batch) -> Result<()>,
) -> Result<()> {
    let feed = &Mutex::new(Feed { input, blocks_read: 0, failed: false });
    let new_worker = &|thread| Worker { thread, parser: new_parser(), block: Block::default() };
    thread::scope(|scope| {
        let (hand_in, handed_in) = channel();
        let mut hand_in = Some(hand_in);
        let (give_back, own_spares) = spare_batches();
        let mut give_back = vec![give_back];
        let mut own = Some(new_worker(0));
        let mut waiting = BTreeMap::new();
        let mut merged = 0;
        loop {
            if merged >= BLOCKS_BEFORE_THREADS
                && let Some(hand_in) = hand_in.take()
            {
                for thread in 1..threads {
                    let (to_thread, spares) = spare_batches();
                    give_back.push(to_thread);
                    let hand_in = hand_in.clone();
                    // If the system has no thread to give, the others do its share.
                    let _ = thread::Builder::new().spawn_scoped(scope, move || {
                        let mut worker = new_worker(thread);
                        spares.iter().try_for_each(|batch| hand_in.send(worker.work(feed, batch)?).ok());
                    });
                }
            }
            let parsed = if let Ok(parsed) = handed_in.try_recv() {
                parsed
            } else if let Some(worker) = &mut own
                && let Ok(batch) = own_spares.try_recv()
            {
                let Some(parsed) = worker.work(feed, batch) else {
                    (own, hand_in) = (None, None);
                    continue;
                };
                parsed
            } else if let Ok(parsed) = handed_in.recv() {
                parsed
            } else {
                return Ok(());
            };
            waiting.insert(parsed.block, parsed);
            while let Some(Parsed { thread, batch, .. }) = waiting.remove(&merged) {
                let batch = batch?;
                merge(thread, &batch)?;
                let _ = give_back[thread].send(batch);
                merged += 1;
            }
        }
    })
}
