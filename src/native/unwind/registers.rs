//! The inputs to unwinding: a thread's registers, and access to its memory.

/// User addresses have 48 bits. Arm's pointer authentication keeps its signatures above them.
pub const ARM_ADDRESS_BITS: u64 = (1 << 48) - 1;
const REGISTER_COUNT: usize = 33;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cpu {
    X86_64,
    Aarch64,
}

/// Registers are identified by their DWARF numbers.
impl Cpu {
    pub fn instruction_pointer(self) -> u16 {
        match self {
            Cpu::X86_64 => 16,
            Cpu::Aarch64 => 32,
        }
    }

    pub fn stack_pointer(self) -> u16 {
        match self {
            Cpu::X86_64 => 7,
            Cpu::Aarch64 => 31,
        }
    }

    pub fn frame_pointer(self) -> u16 {
        match self {
            Cpu::X86_64 => 6,
            Cpu::Aarch64 => 29,
        }
    }

    pub(super) fn return_address(self) -> u16 {
        match self {
            Cpu::X86_64 => 16,
            Cpu::Aarch64 => 30,
        }
    }

    pub(super) fn without_signature(self, address: u64) -> u64 {
        match self {
            Cpu::X86_64 => address,
            Cpu::Aarch64 => address & ARM_ADDRESS_BITS,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Registers {
    pub cpu: Cpu,
    values: [u64; REGISTER_COUNT],
    /// A bit for each register whose value is known.
    known: u64,
}

impl Registers {
    pub fn unknown(cpu: Cpu) -> Registers {
        Registers { cpu, values: [0; REGISTER_COUNT], known: 0 }
    }

    #[inline]
    pub fn get(&self, number: u16) -> Option<u64> {
        self.values.get(usize::from(number)).copied().filter(|_| self.known >> number & 1 == 1)
    }

    /// Ignores any register that is not a general-purpose register.
    #[inline]
    pub fn set(&mut self, number: u16, value: Option<u64>) {
        if let Some(kept) = self.values.get_mut(usize::from(number)) {
            *kept = value.unwrap_or(0);
            self.known = self.known & !(1 << number) | u64::from(value.is_some()) << number;
        }
    }

    /// Returns the instruction pointer. Like the stack pointer and the frame pointer, it is 0 if it is not known.
    #[inline]
    pub fn instruction(&self) -> u64 {
        self.values[usize::from(self.cpu.instruction_pointer())]
    }

    #[inline]
    pub fn stack(&self) -> u64 {
        self.values[usize::from(self.cpu.stack_pointer())]
    }

    #[inline]
    pub fn frame(&self) -> u64 {
        self.values[usize::from(self.cpu.frame_pointer())]
    }

    /// Moves to a caller of which only the instruction, stack and frame pointers are known.
    #[inline]
    pub(super) fn return_to(&mut self, instruction: u64, stack: u64, frame: u64) {
        self.known = 0;
        self.set(self.cpu.instruction_pointer(), Some(self.cpu.without_signature(instruction)));
        self.set(self.cpu.stack_pointer(), Some(stack));
        self.set(self.cpu.frame_pointer(), Some(frame));
    }
}

pub trait Memory {
    /// Returns the eight bytes at an address, if they are available.
    fn word(&self, address: u64) -> Option<u64>;
}

/// Memory that was copied from one range of addresses.
#[derive(Clone, Copy)]
pub struct MemoryCopy<'a> {
    pub start: u64,
    pub bytes: &'a [u8],
}

impl Memory for MemoryCopy<'_> {
    #[inline]
    fn word(&self, address: u64) -> Option<u64> {
        let rest = self.bytes.get(usize::try_from(address.wrapping_sub(self.start)).ok()?..)?;
        rest.first_chunk().map(|&word| u64::from_le_bytes(word))
    }
}

/// The reason why unwinding stopped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    Complete,
    /// The next step needs the memory at this address, which cannot be read.
    Unreadable(u64),
    /// An unwind rule needs a register whose value is not known.
    UnknownRegister,
    /// Neither the unwind tables nor the frame pointer lead to a caller.
    NoUnwindRule,
}

#[inline]
pub(super) fn read(memory: &impl Memory, address: u64) -> Result<u64, Stop> {
    memory.word(address).ok_or(Stop::Unreadable(address))
}
