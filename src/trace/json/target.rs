//! Where a pass sends the stripped trace: to the output, or to the meter that sizes it for `--max-size`.

use crate::io::text::{counted, excerpt, grouped};
use crate::io::{Advice, Error, Output, Result};
use crate::trace::budget::{Priority, SizeTable};
use crate::trace::stats::{LargeKeys, Share};

const MAX_KEYS_NAMED: usize = 3;

pub trait Target {
    fn event(&mut self, text: [&[u8]; 2], priority: Priority) -> Result<()>;

    fn outside(&mut self, text: &[u8]) -> Result<()>;
}

pub struct Writer<'a> {
    pub output: &'a mut Output,
    /// Events of this priority or a lower one do not fit.
    pub cut: Option<Priority>,
    pub written: Share,
    pub over_budget: u64,
}

impl Target for Writer<'_> {
    #[inline(always)]
    fn event(&mut self, [head, tail]: [&[u8]; 2], priority: Priority) -> Result<()> {
        if self.cut.is_some_and(|cut| priority <= cut) {
            self.over_budget += 1;
            return Ok(());
        }
        if self.written.events > 0 {
            self.outside(b",")?;
        }
        self.written.events += 1;
        self.outside(head)?;
        if tail.is_empty() { Ok(()) } else { self.outside(tail) }
    }

    #[inline]
    fn outside(&mut self, text: &[u8]) -> Result<()> {
        self.written.bytes += text.len() as u64;
        self.output.write(text)
    }
}

/// Measures what `Writer` would write.
#[derive(Default)]
pub struct SizeMeter {
    /// What cannot be dropped.
    fixed: Share,
    sizes: SizeTable,
}

impl Target for SizeMeter {
    fn event(&mut self, [head, tail]: [&[u8]; 2], priority: Priority) -> Result<()> {
        let with_comma = (head.len() + tail.len() + 1) as u64;
        if priority != Priority::HIGHEST {
            return self.sizes.add(priority, with_comma);
        }
        self.fixed.events += 1;
        self.fixed.bytes += with_comma;
        Ok(())
    }

    fn outside(&mut self, text: &[u8]) -> Result<()> {
        self.fixed.bytes += text.len() as u64;
        Ok(())
    }
}

impl SizeMeter {
    pub fn cut(&mut self, most: u64, keys: &LargeKeys) -> Result<Option<Priority>> {
        // The first event needs no comma.
        let least = self.fixed.bytes - self.fixed.events.min(1);
        if least > most {
            let mut cause = format!("the metadata alone takes {}", counted(least, "byte"));
            for (key, bytes) in keys.of_total(least).into_iter().take(MAX_KEYS_NAMED) {
                cause += &format!(", {} of them in the key {}", grouped(bytes), excerpt(key));
            }
            let error = Error::failed(cause);
            return Err(error.advise(Advice::SizeLimitTooSmall(most)));
        }
        self.sizes.cut(most.saturating_add(1) - self.fixed.bytes)
    }
}
