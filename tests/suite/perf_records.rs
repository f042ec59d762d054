//! Making up pipe-mode recordings, for what no machine at hand records.

pub const IP: u64 = 1;
pub const TID: u64 = 2;
pub const TIME: u64 = 4;
pub const READ: u64 = 1 << 4;
pub const CHAIN: u64 = 1 << 5;
pub const BRANCHES: u64 = 1 << 11;
pub const REGISTERS: u64 = 1 << 12;
pub const STACK: u64 = 1 << 13;
pub const RAW: u64 = 1 << 10;
pub const RECORDS_SWITCHES: u64 = 1 << 26;
pub const IN_KERNEL: u64 = -128_i64 as u64;
pub const IN_USER: u64 = -512_i64 as u64;
pub const DEFERRED: u64 = -640_i64 as u64;

pub fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

pub fn padded(text: &str) -> Vec<u8> {
    [text.as_bytes(), &[0; 8][text.len() % 8..]].concat()
}

fn pair(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

#[derive(Clone, Copy, Default)]
pub struct Event {
    /// Of the software events.
    pub number: u64,
    pub fields: u64,
    pub counters: u64,
    pub branches: u64,
    pub registers: u64,
    pub flags: u64,
}

#[derive(Clone)]
pub struct Recording {
    pub bytes: Vec<u8>,
    /// The next record's. Each one moves it on.
    pub time: u64,
}

impl Recording {
    pub fn with_chains() -> Recording {
        Recording::of(&[Event { fields: CHAIN, ..Event::default() }])
    }

    /// Each sample has an address, ids and a time, and weighs 1. The events' ids count from 1.
    pub fn of(events: &[Event]) -> Recording {
        let mut recording = Recording { bytes: [&b"PERFILE2"[..], &words(&[16])].concat(), time: 1000 };
        for (&Event { number, fields, counters, branches, registers, flags }, id) in events.iter().zip(1..) {
            let (fields, ids_in_all_records) = (IP | TID | TIME | fields, 1 << 18);
            let attributes =
                [pair(1, 96), number, 1, fields, counters, ids_in_all_records | flags, 0, 0, 0, branches, registers, 0];
            recording.record(64, 0, &[words(&attributes), words(&[id])].concat());
        }
        recording
    }

    pub fn record(&mut self, kind: u32, misc: u16, body: &[u8]) -> &mut Self {
        self.bytes.extend(words(&[pair(kind, u32::from(misc) | (body.len() as u32 + 8) << 16)]));
        self.bytes.extend(body);
        self.time += 1000;
        self
    }

    /// A record of the kernel's that is no sample.
    pub fn change(&mut self, kind: u32, misc: u16, pid: u32, body: &[u8]) -> &mut Self {
        self.record(kind, misc, &[body, &words(&[pair(pid, pid), self.time])].concat())
    }

    pub fn at(&mut self, time: u64) -> &mut Self {
        self.time = time;
        self
    }

    pub fn end_round(&mut self) -> &mut Self {
        self.record(68, 0, &[])
    }

    pub fn architecture(&mut self, name: &str) -> &mut Self {
        let name = padded(name);
        self.record(80, 0, &[&words(&[6])[..], &(name.len() as u32).to_le_bytes(), &name].concat())
    }

    pub fn exec(&mut self, pid: u32, name: &str) -> &mut Self {
        self.change(3, 1 << 13, pid, &[words(&[pair(pid, pid)]), padded(name)].concat())
    }

    pub fn fork(&mut self, pid: u32, parent: u32) -> &mut Self {
        self.change(7, 0, pid, &words(&[pair(pid, parent), pair(pid, parent), self.time]))
    }

    pub fn switch_out(&mut self, pid: u32, is_preempted: bool) -> &mut Self {
        self.change(14, 1 << 13 | u16::from(is_preempted) << 14, pid, &[])
    }

    pub fn switch_in(&mut self, pid: u32) -> &mut Self {
        self.change(14, 0, pid, &[])
    }

    pub fn map(&mut self, pid: u32, start: u64, path: &str) -> &mut Self {
        self.change(1, 2, pid, &[words(&[pair(pid, pid), start, 0x1000, 0]), padded(path)].concat())
    }

    /// The newer kind of record, with no permission to execute among its protections, as `perf inject` may write it.
    pub fn map_inode(&mut self, pid: u32, start: u64, inode: u64, path: &str) -> &mut Self {
        self.change(10, 2, pid, &[words(&[pair(pid, pid), start, 0x1000, 0, 0, inode, 0, 0]), padded(path)].concat())
    }

    pub fn map_in_kernel(&mut self, start: u64, offset: u64, path: &str) -> &mut Self {
        self.change(1, 1, 0, &[words(&[pair(u32::MAX, 0), start, 0x1000, offset]), padded(path)].concat())
    }

    /// `rest` are the fields after the time.
    pub fn sample_with(&mut self, pid: u32, rest: &[u64]) -> &mut Self {
        self.record(9, 2, &[words(&[0, pair(pid, pid), self.time]), words(rest)].concat())
    }

    pub fn sample(&mut self, pid: u32, chain: &[u64]) -> &mut Self {
        self.sample_with(pid, &[&[chain.len() as u64], chain].concat())
    }
}
