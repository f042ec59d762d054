//! `fold-flame --fg-bin`: another program draws the stacks.

use std::ffi::OsString;
use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;

use crate::io::{Error, ErrorKind, Log, Output, Result};
use crate::profile::Profile;
use crate::write::folded::{Columns, Order, Writer};

/// Runs `program` with no shell. What it prints goes through `output`, so that `-o` is as safe as ever.
pub fn render_with(
    program: &Path,
    arguments: &[OsString],
    (profile, order, columns): (&Profile, Order, Columns),
    output: &mut Output,
    log: &mut Log,
) -> Result<()> {
    let name = program.display().to_string();
    let failed = |doing, error| Error::io(doing, &error).in_file(&name);
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().map_err(|error| failed("cannot run", error))?;
    let (Some(stdin), Some(mut stdout)) = (child.stdin.take(), child.stdout.take()) else { return Ok(()) };

    // The program may print before it has read everything, so one thread cannot do both without a deadlock.
    let (fed, copied) = thread::scope(|scope| {
        let feeder = thread::Builder::new().spawn_scoped(scope, || {
            let mut pipe = Output::to_writer(&name, stdin);
            let mut writer = Writer::new(&mut pipe, columns);
            writer.write_profile(profile, order, 1)?;
            writer.finish(log);
            pipe.finish()
        });
        let feeder = match feeder {
            Ok(feeder) => feeder,
            Err(error) => {
                // Left alone, the program would complain of an empty profile.
                let _ = child.kill();
                return (Ok(()), Err(failed("cannot start a thread to feed it", error)));
            }
        };
        let copied = copy_all(&mut stdout, &name, output);
        // If we stopped early, this ends the program, and so the feeder.
        drop(stdout);
        (feeder.join().unwrap_or(Ok(())), copied)
    });
    let status = child.wait().map_err(|error| failed("cannot wait for", error))?;
    copied?;
    if !status.success() {
        return Err(Error::failed(format!("the program failed ({status})")).in_file(&name));
    }
    // A program that succeeds need not have read everything.
    fed.or_else(|error| if error.kind() == ErrorKind::ClosedPipe { Ok(()) } else { Err(error) })
}

fn copy_all(printed: &mut impl Read, program: &str, output: &mut Output) -> Result<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        let count =
            printed.read(&mut buffer).map_err(|error| Error::io("cannot read from", &error).in_file(program))?;
        if count == 0 {
            return Ok(());
        }
        output.write(&buffer[..count])?;
    }
}
