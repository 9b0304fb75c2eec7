//! The registers that we read, on each kind of processor.

use std::arch::asm;

/// `R_X86_64_64`, `R_X86_64_GLOB_DAT` and `R_X86_64_JUMP_SLOT`: each puts a symbol's address in a word.
#[cfg(target_arch = "x86_64")]
pub const ADDRESS_RELOCATIONS: [u32; 3] = [1, 6, 7];
/// `R_AARCH64_ABS64`, `R_AARCH64_GLOB_DAT` and `R_AARCH64_JUMP_SLOT`: each puts a symbol's address in a word.
#[cfg(target_arch = "aarch64")]
pub const ADDRESS_RELOCATIONS: [u32; 3] = [257, 1025, 1026];

/// Unique among live threads, never zero, and kept by the forking thread in the child. The gate reads it too.
#[inline]
pub fn thread_id() -> usize {
    let id: usize;
    // SAFETY: by the ABI, this is the address of the thread's control block.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("mov {}, fs:0", out(reg) id, options(nostack, pure, readonly, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        asm!("mrs {}, tpidr_el0", out(reg) id, options(nostack, pure, nomem, preserves_flags));
    }
    id
}

#[cfg(target_arch = "x86_64")]
mod counter {
    #[inline]
    pub fn ticks() -> u64 {
        // SAFETY: every x86-64 processor has the instruction.
        unsafe { std::arch::x86_64::_rdtsc() }
    }

    /// Roughly: the counter runs at the processor's nominal rate.
    #[inline]
    pub fn ticks_per_microsecond() -> u64 {
        3000
    }
}

#[cfg(target_arch = "aarch64")]
mod counter {
    use std::arch::asm;

    #[inline]
    pub fn ticks() -> u64 {
        let ticks;
        // SAFETY: Linux lets programs read the register.
        unsafe { asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nostack, nomem, preserves_flags)) };
        ticks
    }

    #[inline]
    pub fn ticks_per_microsecond() -> u64 {
        let rate: u64;
        // SAFETY: as above.
        unsafe { asm!("mrs {}, cntfrq_el0", out(reg) rate, options(nostack, pure, nomem, preserves_flags)) };
        rate / 1_000_000
    }
}

pub use counter::{ticks, ticks_per_microsecond};

/// 4 KiB on x86-64, and up to 64 KiB on AArch64.
#[inline]
pub fn page_size() -> usize {
    // SAFETY: no pointers.
    if cfg!(target_arch = "x86_64") { 4096 } else { unsafe { libc::getauxval(libc::AT_PAGESZ) as usize } }
}
