//! Finding a function's frame from its x86-64 machine code, where it has no unwind table and may have no frame pointer.
//! musl is built that way.
//!
//! The instructions are followed along their branches, with only the stack pointer and the frame pointer tracked. That
//! is done from the function's start where a symbol gives it, and otherwise onwards to a return.

use std::collections::VecDeque;

use ahash::HashMap;
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::registers::{Memory, Registers, Stop, read};

const MAX_INSTRUCTIONS: usize = 4000;

/// A symbolic address: the value that a register had at the start of the walk, plus a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Address {
    base: Base,
    offset: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Base {
    StackPointer,
    FramePointer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Value {
    Is(Address),
    StoredAt(Address),
    Unknown,
}

const FIRST_FRAME_POINTER: Value = Value::Is(Address { base: Base::FramePointer, offset: 0 });

/// Where a frame keeps the return address and the caller's frame pointer, relative to the frame's own registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameShape {
    return_address_at: Address,
    callers_frame_pointer: Value,
}

#[derive(Clone, Copy)]
struct State {
    /// The offset of the next instruction.
    at: u64,
    stack_pointer: Option<Address>,
    frame_pointer: Value,
    /// The stack slot to which the frame pointer was pushed, and the value that was pushed.
    pushed: Option<(Address, Value)>,
}

impl Address {
    fn plus(self, offset: i64) -> Address {
        Address { offset: self.offset.wrapping_add(offset), ..self }
    }

    fn value(self, registers: &Registers) -> Result<u64, Stop> {
        let base = match self.base {
            Base::StackPointer => registers.stack(),
            Base::FramePointer => registers.get(registers.cpu.frame_pointer()).ok_or(Stop::NoUnwindRule)?,
        };
        Ok(base.wrapping_add_signed(self.offset))
    }
}

impl FrameShape {
    /// Follows a function from its first instruction to the one at `offset`. `code` is the module's file.
    pub fn from_start(code: &[u8], start: u64, offset: u64) -> Option<FrameShape> {
        let state = walk(code, start, |state, _| state.at == offset)?;
        // On entry to the function, the stack pointer pointed at the return address.
        let return_address_at = match (state.stack_pointer, state.frame_pointer) {
            (Some(Address { base: Base::StackPointer, offset: ..=0 }), _) => {
                Address { base: Base::StackPointer, offset: -state.stack_pointer?.offset }
            }
            (None, Value::Is(Address { base: Base::StackPointer, offset })) => {
                Address { base: Base::FramePointer, offset: -offset }
            }
            _ => return None,
        };
        let callers_frame_pointer = match state.pushed {
            _ if state.frame_pointer == FIRST_FRAME_POINTER && state.pushed.is_none() => FIRST_FRAME_POINTER,
            Some((slot, FIRST_FRAME_POINTER)) => Value::StoredAt(return_address_at.plus(slot.offset)),
            _ => Value::Unknown,
        };
        Some(FrameShape { return_address_at, callers_frame_pointer })
    }

    /// Follows a function from `offset` to a return. A call that never returns leads this into the next function, so
    /// the result must be checked.
    pub fn from_return(code: &[u8], offset: u64) -> Option<FrameShape> {
        // A jump through the global offset table is a tail call.
        let leaves = |instruction: &Instruction| {
            instruction.flow_control() == FlowControl::Return
                || instruction.flow_control() == FlowControl::IndirectBranch && instruction.is_ip_rel_memory_operand()
        };
        let state = walk(code, offset, |state, instruction| leaves(instruction) && state.stack_pointer.is_some())?;
        Some(FrameShape { return_address_at: state.stack_pointer?, callers_frame_pointer: state.frame_pointer })
    }

    /// Returns the registers of the caller.
    pub fn apply(&self, registers: &Registers, memory: &impl Memory) -> Result<Registers, Stop> {
        let slot = self.return_address_at.value(registers)?;
        if slot < registers.stack() {
            return Err(Stop::NoUnwindRule);
        }
        let frame_pointer = match self.callers_frame_pointer {
            Value::Is(address) => address.value(registers).ok(),
            Value::StoredAt(address) => memory.word(address.value(registers)?),
            Value::Unknown => None,
        };
        let mut caller = *registers;
        caller.return_to(read(memory, slot)?, slot.wrapping_add(8), 0);
        caller.set(caller.cpu.frame_pointer(), frame_pointer);
        Ok(caller)
    }
}

/// Returns the state before the first instruction that satisfies `is_goal`, on a path with as few calls as possible.
fn walk(code: &[u8], start: u64, is_goal: impl Fn(&State, &Instruction) -> bool) -> Option<State> {
    let mut decoder = Decoder::new(64, code, DecoderOptions::NONE);
    let mut instruction = Instruction::default();
    let stack_pointer = Some(Address { base: Base::StackPointer, offset: 0 });
    let mut pending = VecDeque::with_capacity(32);
    pending.push_back(State { at: start, stack_pointer, frame_pointer: FIRST_FRAME_POINTER, pushed: None });
    let mut visited = Visited::default();
    while let Some(mut state) = pending.pop_front() {
        // This follows one path, as far as its next call.
        while visited.count < MAX_INSTRUCTIONS && visited.insert(state.at) {
            let Ok(Ok(())) = state.at.try_into().map(|position| decoder.set_position(position)) else { break };
            decoder.set_ip(state.at);
            decoder.decode_out(&mut instruction);
            if instruction.is_invalid() {
                break;
            }
            if is_goal(&state, &instruction) {
                return Some(state);
            }
            state.at = instruction.next_ip();
            match instruction.flow_control() {
                FlowControl::Next if instruction.mnemonic() != Mnemonic::Hlt => state.execute(&instruction),
                FlowControl::Call if instruction.mnemonic() == Mnemonic::Syscall => {}
                FlowControl::Call | FlowControl::IndirectCall => {
                    pending.push_back(state);
                    break;
                }
                FlowControl::ConditionalBranch => {
                    pending.push_front(State { at: instruction.near_branch_target(), ..state })
                }
                FlowControl::UnconditionalBranch => state.at = instruction.near_branch_target(),
                _ => break,
            }
        }
    }
    None
}

/// The offsets that a walk has reached, as a bit for each byte. Most instructions are in the same block as the last.
#[derive(Default)]
struct Visited {
    count: usize,
    block: u64,
    bits: u128,
    other_blocks: HashMap<u64, u128>,
}

impl Visited {
    /// Returns whether the offset is new.
    #[inline]
    fn insert(&mut self, offset: u64) -> bool {
        let (block, bit) = (offset / 128, 1 << (offset % 128));
        if block != self.block {
            if self.bits != 0 {
                self.other_blocks.insert(self.block, self.bits);
            }
            self.bits = self.other_blocks.get(&block).copied().unwrap_or(0);
            self.block = block;
        }
        let is_new = self.bits & bit == 0;
        self.bits |= bit;
        self.count += usize::from(is_new);
        is_new
    }
}

impl State {
    fn execute(&mut self, instruction: &Instruction) {
        let target = (instruction.op0_kind() == OpKind::Register).then(|| instruction.op0_register().full_register());
        match (instruction.mnemonic(), target) {
            (Mnemonic::Leave, _) => {
                self.stack_pointer = self.address_in(Register::RBP);
                self.pop_frame_pointer();
            }
            (Mnemonic::Pop, Some(Register::RBP)) => self.pop_frame_pointer(),
            (Mnemonic::Push, Some(Register::RBP)) => {
                self.move_stack_pointer(-8);
                self.pushed = self.pushed.or(self.stack_pointer.map(|slot| (slot, self.frame_pointer)));
            }
            (Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Bt, _) => {}
            _ if instruction.is_stack_instruction() => {
                self.move_stack_pointer(instruction.stack_pointer_increment().into())
            }
            (_, Some(Register::RSP)) => self.stack_pointer = self.result_of(instruction),
            (_, Some(Register::RBP)) => {
                self.frame_pointer = self.result_of(instruction).map_or(Value::Unknown, Value::Is)
            }
            _ => {}
        }
    }

    /// Returns the address that an instruction stores in its first operand, for the instructions of prologues and
    /// epilogues.
    fn result_of(&self, instruction: &Instruction) -> Option<Address> {
        let constant = || instruction.try_immediate(1).ok().map(u64::cast_signed);
        let target = instruction.op0_register();
        match instruction.mnemonic() {
            Mnemonic::Add => Some(self.address_in(target)?.plus(constant()?)),
            Mnemonic::Sub => Some(self.address_in(target)?.plus(constant()?.wrapping_neg())),
            Mnemonic::Mov if instruction.op1_kind() == OpKind::Register => self.address_in(instruction.op1_register()),
            Mnemonic::Lea if instruction.memory_index() == Register::None => Some(
                self.address_in(instruction.memory_base())?.plus(instruction.memory_displacement64().cast_signed()),
            ),
            _ => None,
        }
    }

    fn address_in(&self, register: Register) -> Option<Address> {
        match (register, self.frame_pointer) {
            (Register::RSP, _) => self.stack_pointer,
            (Register::RBP, Value::Is(address)) => Some(address),
            _ => None,
        }
    }

    fn move_stack_pointer(&mut self, distance: i64) {
        self.stack_pointer = self.stack_pointer.map(|address| address.plus(distance));
    }

    fn pop_frame_pointer(&mut self) {
        self.frame_pointer = match (self.stack_pointer, self.pushed) {
            (Some(slot), Some((pushed_at, value))) if slot == pushed_at => {
                self.pushed = None;
                value
            }
            (Some(slot), _) => Value::StoredAt(slot),
            (None, _) => Value::Unknown,
        };
        self.move_stack_pointer(8);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn above(base: Base, offset: i64) -> Address {
        Address { base, offset }
    }

    #[test]
    fn a_frame_is_the_same_from_the_start_and_from_the_return() {
        // push rbp; push rbx; sub rsp, 24; xor ebp, ebp; call .; | test eax, eax; jne call; add rsp, 24; pop rbx; pop rbp; ret
        let code = b"\x55\x53\x48\x83\xec\x18\x31\xed\xe8\0\0\0\0\x85\xc0\x75\xf7\x48\x83\xc4\x18\x5b\x5d\xc3";
        let return_address_at = above(Base::StackPointer, 40);
        let shape =
            FrameShape { return_address_at, callers_frame_pointer: Value::StoredAt(return_address_at.plus(-8)) };
        assert_eq!([FrameShape::from_start(code, 0, 13), FrameShape::from_return(code, 13)], [Some(shape); 2]);
    }

    #[test]
    fn a_frame_of_varying_size_goes_by_the_frame_pointer() {
        // push rbp; mov rbp, rsp; sub rsp, rdi; call rax; | leave; ret
        let code = b"\x55\x48\x89\xe5\x48\x29\xfc\xff\xd0\xc9\xc3";
        let return_address_at = above(Base::FramePointer, 8);
        let shape =
            FrameShape { return_address_at, callers_frame_pointer: Value::StoredAt(return_address_at.plus(-8)) };
        assert_eq!([FrameShape::from_start(code, 0, 9), FrameShape::from_return(code, 9)], [Some(shape); 2]);
    }

    #[test]
    fn a_function_that_never_returns_has_a_frame_only_from_its_start() {
        // push rbx; call rax; | jmp call
        let code = b"\x53\xff\xd0\xeb\xfc";
        let shape =
            FrameShape { return_address_at: above(Base::StackPointer, 8), callers_frame_pointer: FIRST_FRAME_POINTER };
        assert_eq!([FrameShape::from_start(code, 0, 3), FrameShape::from_return(code, 3)], [Some(shape), None]);
    }
}
