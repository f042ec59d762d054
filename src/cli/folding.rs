//! The job that `stackcollapse` and `fold-filter` share: any profile in, folded stacks out.

use crate::io::text::counted;
use crate::io::{Log, Output, Result, Source};
use crate::profile::{Stacks, Threshold};
use crate::read::{Flows, Loader};
use crate::write::folded::{Columns, Order, Stream, Writer};

pub enum Merging {
    All { order: Order, min: Option<Threshold> },
    Neighbours,
}

pub struct Counts {
    pub flows: Flows,
    pub written: u64,
}

impl Counts {
    pub fn add_to(&self, log: &mut Log) {
        log.add_stats(format!("{}written: {}\n", self.flows, counted(self.written, "stack")).as_bytes());
    }
}

pub fn fold(
    mut loader: Loader,
    sources: &[Source],
    merging: Merging,
    mut output: Output,
    log: &mut Log,
) -> Result<Counts> {
    let columns = if loader.options().two_weights { Columns::BeforeAndAfter } else { Columns::One };
    let mut writer = Writer::new(&mut output, columns);
    let counts = match merging {
        Merging::Neighbours => {
            let mut stream = Stream::new(writer, loader.options().scale);
            let flows = loader.read(sources, &mut stream, log)?;
            Counts { flows, written: stream.finish(log)? }
        }
        Merging::All { order, min } => {
            let mut stacks = Stacks::default();
            let flows = loader.read(sources, &mut stacks, log)?;
            writer.write_profile(&loader.finish(stacks, min, log)?, order)?;
            Counts { flows, written: writer.finish(log) }
        }
    };
    output.finish()?;
    Ok(counts)
}
