//! One row of an unwind table, evaluated whole: with any register, and with DWARF's expressions.

use gimli::{
    CfaRule, Encoding, EndianSlice, EvaluationResult, LittleEndian, Location, Register, RegisterRule, UnwindExpression,
    Value,
};

use super::registers::{Cpu, Memory, Registers, Stop, read};

/// An expression may loop.
const MAX_OPERATIONS: u32 = 1000;

pub struct FullRule<'s> {
    /// The canonical frame address: the stack pointer before the call.
    pub cfa: CfaRule<usize>,
    pub registers: Box<[(Register, RegisterRule<usize>)]>,
    pub return_address: Register,
    /// The frame's "caller" was interrupted, and made no call.
    pub is_signal_frame: bool,
    /// The table that holds the expressions.
    pub section: &'s [u8],
    pub encoding: Encoding,
}

impl FullRule<'_> {
    /// Moves `registers` to the caller. `has_called` is false for the innermost frame, and for an interrupted one.
    pub fn apply(&self, registers: &mut Registers, has_called: bool, memory: &impl Memory) -> Result<(), Stop> {
        let cpu = registers.cpu;
        match self.registers.iter().find(|(register, _)| *register == self.return_address).map(|(_, rule)| rule) {
            Some(RegisterRule::Undefined) => return Err(Stop::Complete),
            // On Arm, it is in the link register until the function makes a call of its own.
            None | Some(RegisterRule::SameValue) if has_called || cpu == Cpu::X86_64 => return Err(Stop::Complete),
            _ => {}
        }
        let callee = *registers;
        let cfa = match self.cfa {
            CfaRule::RegisterAndOffset { register, offset } => value_of(&callee, register)?.wrapping_add_signed(offset),
            CfaRule::Expression(expression) => self.evaluate(expression, None, &callee, memory)?,
        };
        registers.set(cpu.stack_pointer(), Some(cfa));
        for (register, rule) in &self.registers {
            match self.restore(*register, rule, cfa, &callee, memory) {
                Ok(value) => registers.set(register.0, Some(value)),
                Err(stop) if *register == self.return_address => return Err(stop),
                // A function that is about to return has popped it already, and its table need not say so.
                Err(Stop::Unreadable(address)) if address < callee.stack() => {}
                Err(_) => registers.set(register.0, None),
            }
        }
        let caller = value_of(registers, self.return_address)?;
        registers.set(cpu.instruction_pointer(), Some(cpu.without_signature(caller)));
        Ok(())
    }

    #[inline]
    fn restore(
        &self,
        register: Register,
        rule: &RegisterRule<usize>,
        cfa: u64,
        callee: &Registers,
        memory: &impl Memory,
    ) -> Result<u64, Stop> {
        match *rule {
            RegisterRule::Offset(offset) => read(memory, cfa.wrapping_add_signed(offset)),
            RegisterRule::ValOffset(offset) => Ok(cfa.wrapping_add_signed(offset)),
            RegisterRule::SameValue => value_of(callee, register),
            RegisterRule::Register(other) => value_of(callee, other),
            RegisterRule::Expression(place) => read(memory, self.evaluate(place, Some(cfa), callee, memory)?),
            RegisterRule::ValExpression(value) => self.evaluate(value, Some(cfa), callee, memory),
            RegisterRule::Constant(value) => Ok(value),
            RegisterRule::Undefined | RegisterRule::Architectural => Err(Stop::NoWay),
        }
    }

    fn evaluate(
        &self,
        expression: UnwindExpression<usize>,
        initial: Option<u64>,
        registers: &Registers,
        memory: &impl Memory,
    ) -> Result<u64, Stop> {
        let code = self.section.get(expression.offset..).and_then(|rest| rest.get(..expression.length));
        let code = EndianSlice::new(code.ok_or(Stop::NoWay)?, LittleEndian);
        let mut evaluation = gimli::Evaluation::new(code, self.encoding);
        evaluation.set_max_iterations(MAX_OPERATIONS);
        if let Some(initial) = initial {
            evaluation.set_initial_value(initial);
        }
        let mut progress = evaluation.evaluate();
        loop {
            progress = match progress.map_err(|_| Stop::NoWay)? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(value_of(registers, register)?))
                }
                EvaluationResult::RequiresMemory { address, size: size @ 1..=8, .. } => {
                    let mask = u64::MAX >> (64 - 8 * size);
                    evaluation.resume_with_memory(Value::Generic(read(memory, address)? & mask))
                }
                _ => return Err(Stop::NoWay),
            };
        }
        match evaluation.as_result().last().map(|piece| &piece.location) {
            Some(&Location::Address { address }) => Ok(address),
            _ => Err(Stop::NoWay),
        }
    }
}

#[inline]
fn value_of(registers: &Registers, register: Register) -> Result<u64, Stop> {
    registers.get(register.0).ok_or(Stop::UnknownRegister)
}
