//! Hints about memory, which change nothing but speed.

/// Asks for the cache line at the address, which need not be valid.
#[inline(always)]
pub fn prefetch(address: usize) {
    // SAFETY: the instruction never faults, and touches nothing.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::x86_64::_mm_prefetch(address as *const i8, std::arch::x86_64::_MM_HINT_T0);
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
}
