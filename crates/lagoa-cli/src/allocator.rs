//! Where the process's memory comes from.
//!
//! Huge pages make a statement up to a third quicker. But their unused parts add some 100 MiB to the process,
//! and more with each size of buffer that each thread has ever asked for.

use std::ffi::{c_int, c_long};
use std::sync::atomic::{AtomicUsize, Ordering};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SMALL_LIMIT: usize = 1 << 30;
const MANY_STATEMENTS: usize = 50;
/// mimalloc's option for how many milliseconds it keeps freed memory.
const PURGE_DELAY: c_int = 15;

#[expect(unsafe_code)]
fn keep_freed_memory(milliseconds: c_long) {
    unsafe extern "C" {
        fn mi_option_set(option: c_int, value: c_long);
    }
    // SAFETY: it stores a number that only times the allocator's upkeep, and no statement is running yet.
    unsafe { mi_option_set(PURGE_DELAY, milliseconds) };
}

/// An executor's next task soon wants the memory that its last one freed.
pub fn expect_tasks() {
    keep_freed_memory(10_000);
}

/// Under a small limit, memory matters more than speed.
pub fn fit_to(memory_limit: usize) {
    if memory_limit < SMALL_LIMIT {
        keep_freed_memory(25);
        end_huge_pages();
    }
}

/// So it does in a process that goes on for long.
pub fn count_statement() {
    static STATEMENTS: AtomicUsize = AtomicUsize::new(0);
    if STATEMENTS.fetch_add(1, Ordering::Relaxed) == MANY_STATEMENTS {
        end_huge_pages();
    }
}

pub fn end_huge_pages() {
    #[cfg(target_os = "linux")]
    #[expect(unsafe_code)]
    // SAFETY: the call takes no pointer, and only changes how the kernel backs memory from now on.
    unsafe {
        let (on, unused): (libc::c_ulong, libc::c_ulong) = (1, 0);
        libc::prctl(libc::PR_SET_THP_DISABLE, on, unused, unused, unused);
    }
}
