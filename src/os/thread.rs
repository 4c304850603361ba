//! A native thread that takes as little from the process as it can.
//!
//! It must never call `malloc` or `free`, for which glibc would map an arena of 64 MB. So it is no `std::thread`.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::time::{Duration, Instant};

/// Jobs bring their own stacks. glibc takes the process's static thread-locals out of this.
const STACK_SIZE: usize = 256 << 10;

pub struct NativeThread {
    handle: libc::pthread_t,
    process: u32,
}

// SAFETY: a handle may be joined from any thread. Some C libraries make it a pointer.
unsafe impl Send for NativeThread {}

impl NativeThread {
    /// `body` must not panic.
    pub fn spawn(body: fn()) -> Option<NativeThread> {
        extern "C" fn start(body: *mut c_void) -> *mut c_void {
            // SAFETY: the name is a C string of at most 16 bytes, and the argument is the one given below.
            unsafe {
                libc::prctl(libc::PR_SET_NAME, c"uoplift".as_ptr());
                std::mem::transmute::<*mut c_void, fn()>(body)();
                libc::gettid() as usize as *mut c_void
            }
        }
        prefer_static_thread_locals();
        let (mut handle, mut attributes) = (MaybeUninit::uninit(), MaybeUninit::uninit());
        // SAFETY: each call initializes what the next one reads.
        let handle = with_signals_blocked(|| unsafe {
            libc::pthread_attr_init(attributes.as_mut_ptr());
            libc::pthread_attr_setstacksize(attributes.as_mut_ptr(), STACK_SIZE);
            let status = libc::pthread_create(handle.as_mut_ptr(), attributes.as_ptr(), start, body as *mut c_void);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
            (status == 0).then(|| handle.assume_init())
        })?;
        Some(NativeThread { handle, process: std::process::id() })
    }

    /// False in the child of a `fork` that ran no handlers.
    pub fn is_in_this_process(&self) -> bool {
        self.process == std::process::id()
    }

    /// Waits until the kernel no longer lists it, which is what `unshare` and CPython's warning about `fork` go by.
    pub fn join(self) {
        let mut id = null_mut();
        // SAFETY: the thread is joinable, and this consumes its only handle.
        if !self.is_in_this_process() || unsafe { libc::pthread_join(self.handle, &mut id) } != 0 {
            return;
        }
        // A debugger can keep a thread listed for ever.
        let deadline = Instant::now() + Duration::from_millis(100);
        // SAFETY: signal zero only asks whether the thread exists.
        while unsafe { libc::syscall(libc::SYS_tgkill, self.process, id, 0) } == 0 && Instant::now() < deadline {
            std::thread::yield_now();
        }
    }
}

/// Cranelift's hash tables use a thread-local, and glibc gets those of a `dlopen`ed library from `malloc`. But if the
/// library has a TLS descriptor, the loader puts them in room that it keeps for this in each thread, while that lasts.
/// On aarch64 every thread-local has a descriptor.
#[inline(never)]
fn prefer_static_thread_locals() {
    #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
    {
        mod anchor {
            std::arch::global_asm!(
                ".pushsection .tbss,\"awT\",@nobits",
                ".globl uoplift_tls_anchor",
                ".hidden uoplift_tls_anchor",
                "uoplift_tls_anchor: .zero 1",
                ".popsection",
            );
        }
        // SAFETY: this is the ABI's sequence for finding a thread-local, whose address is then ignored.
        unsafe {
            std::arch::asm!(
                "leaq uoplift_tls_anchor@TLSDESC(%rip), %rax",
                "call *uoplift_tls_anchor@TLSCALL(%rax)",
                clobber_abi("C"),
                options(att_syntax),
            );
        }
    }
}

/// The system's number for the calling thread.
pub fn current_id() -> u32 {
    // SAFETY: the call takes nothing, and cannot fail.
    unsafe { libc::gettid() as u32 }
}

/// A thread inherits its creator's mask. Ours must take no signal that a blocked thread of the program is waiting for.
pub(super) fn with_signals_blocked<R>(action: impl FnOnce() -> R) -> R {
    // SAFETY: a signal set is plain data, and the pointers are to local ones.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let result = action();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, null_mut());
        result
    }
}

/// Has the C library call these around every `fork`, on whichever thread makes it: before, and then in each process.
pub fn around_forks(before: extern "C" fn(), in_parent: extern "C" fn(), in_child: extern "C" fn()) {
    // SAFETY: the functions last as long as the library, which is never unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

/// The addresses of the calling thread's stack.
pub fn own_stack() -> Option<std::ops::Range<usize>> {
    let (mut attributes, mut lowest, mut size) = (MaybeUninit::uninit(), null_mut(), 0);
    // SAFETY: the first call initializes the attributes for the others.
    unsafe {
        (libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0).then_some(())?;
        libc::pthread_attr_getstack(attributes.as_ptr(), &mut lowest, &mut size);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
    }
    Some(lowest as usize..lowest as usize + size)
}
