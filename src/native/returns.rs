//! Checks whether a program without a recorded build id is the build that ran. In the right build, each return address
//! follows a call instruction.

use object::{Architecture, Object};

use super::program::Program;

/// The signal trampolines `mov $15, %rax; syscall` and `mov x8, #139; svc #0`, which both call `rt_sigreturn`. A signal
/// handler returns to one of them, although no call precedes it.
pub const X86_SIGNAL_RETURN: &[u8] = b"\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05";
pub const ARM_SIGNAL_RETURN: &[u8] = b"\x68\x11\x80\xd2\x01\x00\x00\xd4";

/// Fewer sampled return addresses than this prove nothing about a build.
const MIN_SAMPLED: usize = 4;
const PROBES: usize = 8;

/// How reliable the addresses of a profile's callers are.
#[derive(Clone, Copy)]
pub enum Callers {
    /// The addresses are true return addresses.
    Unwound,
    /// The profiler may have moved each return address back, into the call instruction or to its start.
    MaybeAdjusted,
    /// The addresses come from frame pointers, which yield stray values in code that was built without them.
    Sampled,
}

impl Callers {
    /// Returns the possible distances from an address to the end of its call. A direct call has 4 bytes on Arm, and 5
    /// on x86.
    fn steps_back(self) -> &'static [u64] {
        match self {
            Callers::MaybeAdjusted => &[0, 1, 4, 5],
            Callers::Unwound | Callers::Sampled => &[0],
        }
    }

    /// `misfits` are the offsets that follow no call, and `fitting` is the number of the others.
    fn prove_another_build(self, mut misfits: Vec<u64>, fitting: usize, program: &mut Program<'_>) -> bool {
        if let Callers::Unwound | Callers::MaybeAdjusted = self {
            return misfits.len() > fitting;
        }
        let are_enough = |misfits: &[u64]| misfits.len() >= MIN_SAMPLED && misfits.len() > 3 * fitting;
        // This first test saves reading the program's symbols.
        if !are_enough(&misfits) {
            return false;
        }
        // Most stray values are pointers to functions, from a table of virtual methods. Another build would not have
        // its functions start just there.
        misfits.retain(|&offset| program.function_start(offset) != Some(offset));
        are_enough(&misfits)
    }
}

/// Tells whether most of these distinct, sorted offsets do not follow a call. Where they cannot show that, only a
/// program that was written to after the recording is taken for another build.
pub fn is_another_build(program: &mut Program<'_>, offsets: &[u64], callers: Callers) -> bool {
    let Some(ends_in_call) = call_test(program) else { return program.is_touched };
    if program.is_touched && offsets.len() < MIN_SAMPLED {
        return true;
    }
    let is_return = |offset| is_return_in(program, offset, ends_in_call);
    let fits = |offset: u64| callers.steps_back().iter().any(|&step| is_return(offset.saturating_add(step)));
    // An edit moves a run of code, and a run with most of the offsets holds the middle one. Checking no further where
    // these fit leaves most of a large program's pages unread.
    let mut middle_and_end = offsets[offsets.len() / 2..].iter().take(PROBES).chain(offsets.iter().rev().take(PROBES));
    if offsets.len() > 4 * PROBES && middle_and_end.all(|&offset| fits(offset)) {
        return false;
    }
    let misfits: Vec<u64> = offsets.iter().copied().filter(|&offset| !fits(offset)).collect();
    let fitting = offsets.len() - misfits.len();
    callers.prove_another_build(misfits, fitting, program)
}

/// Tells whether a call or a signal handler can return to this offset. Returns true for an unsupported architecture.
pub fn may_be_return_address(program: &Program<'_>, offset: u64) -> bool {
    call_test(program).is_none_or(|ends_in_call| is_return_in(program, offset, ends_in_call))
}

fn call_test(program: &Program<'_>) -> Option<fn(&[u8]) -> bool> {
    match program.elf.file.architecture() {
        // A kernel module's offsets are not file offsets, and the kernel patches its calls.
        _ if program.elf.is_kernel_module() => None,
        Architecture::X86_64 | Architecture::X86_64_X32 | Architecture::I386 => Some(ends_in_x86_call),
        Architecture::Aarch64 => Some(ends_in_arm_call),
        _ => None,
    }
}

fn is_return_in(program: &Program<'_>, offset: u64, ends_in_call: fn(&[u8]) -> bool) -> bool {
    let Some((before, after)) = program.elf.bytes.split_at_checked(offset as usize) else { return false };
    ends_in_call(before) || [X86_SIGNAL_RETURN, ARM_SIGNAL_RETURN].iter().any(|code| after.starts_with(code))
}

fn ends_in_x86_call(code: &[u8]) -> bool {
    const CALL_RELATIVE: u8 = 0xe8;
    const LONGEST_INDIRECT_CALL: usize = 7;
    if let [.., CALL_RELATIVE, _, _, _, _] = code {
        return true;
    }
    (2..=LONGEST_INDIRECT_CALL.min(code.len()))
        .any(|length| indirect_call_length(&code[code.len() - length..]) == Some(length))
}

/// Returns the length of the indirect call (`FF /2`) at the start of `code`, which depends on its ModRM and SIB bytes.
fn indirect_call_length(code: &[u8]) -> Option<usize> {
    const OPCODE_EXTENSION: u8 = 2;
    const REGISTER_MODE: u8 = 3;
    const HAS_SIB: u8 = 4;
    const NO_BASE: u8 = 5;
    let &[0xff, modrm, ref rest @ ..] = code else { return None };
    let (mode, extension, operand) = (modrm >> 6, modrm >> 3 & 7, modrm & 7);
    if extension != OPCODE_EXTENSION {
        return None;
    }
    let has_sib = mode != REGISTER_MODE && operand == HAS_SIB;
    let base = if has_sib { rest.first()? & 7 } else { operand };
    let displacement = match (mode, base) {
        (0, NO_BASE) | (2, _) => 4,
        (1, _) => 1,
        _ => 0,
    };
    Some(2 + usize::from(has_sib) + displacement)
}

fn ends_in_arm_call(code: &[u8]) -> bool {
    /// The mask and the opcode bits of `bl`, of `blr`, and of the forms of `blr` with pointer authentication.
    const CALLS: [(u32, u32); 3] = [(0xfc00_0000, 0x9400_0000), (0xffff_fc1f, 0xd63f_0000), (0xfeff_f800, 0xd63f_0800)];
    code.last_chunk().is_some_and(|&word| CALLS.iter().any(|&(mask, bits)| u32::from_le_bytes(word) & mask == bits))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn x86_calls_are_known_in_every_addressing_mode() {
        let cases: [(&str, &[u8], bool); 11] = [
            ("call rel32", b"\xe8\x10\0\0\0", true),
            ("call *%r11", b"\x41\xff\xd3", true),
            ("call *(%rax)", b"\xff\x10", true),
            ("call *8(%rbp)", b"\xff\x55\x08", true),
            ("call *8(%rsp)", b"\xff\x54\x24\x08", true),
            ("call *16(%rip)", b"\xff\x15\x10\0\0\0", true),
            ("call *256(%rsp)", b"\xff\x94\x24\0\x01\0\0", true),
            ("call *256(,%rax,8)", b"\xff\x14\xc5\0\x01\0\0", true),
            ("jmp *%rax", b"\xff\xe0", false),
            ("call *%rax; nop", b"\xff\xd0\x90", false),
            ("nothing", b"", false),
        ];
        for (text, code, is_call) in cases {
            assert_eq!(ends_in_x86_call(code), is_call, "{text}");
        }
    }

    #[test]
    fn arm_calls_are_told_from_jumps() {
        let cases: [(&str, u32, bool); 6] = [
            ("bl", 0x97ff_fff0, true),
            ("blr x8", 0xd63f_0100, true),
            ("blraa x8, x9", 0xd73f_0909, true),
            ("b", 0x17ff_fff0, false),
            ("br x8", 0xd61f_0100, false),
            ("ret", 0xd65f_03c0, false),
        ];
        for (text, word, is_call) in cases {
            assert_eq!(ends_in_arm_call(&word.to_le_bytes()), is_call, "{text}");
        }
    }
}
