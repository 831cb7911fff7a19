//! Gives freed memory back to the system.

use std::time::Duration;

const INTERVAL: Duration = Duration::from_secs(10);

/// Never returns. The allocator does this only while it is in use, so an idle daemon would keep what its
/// start or its last burst of work had freed.
pub(super) async fn keep_trimming() {
    loop {
        tokio::time::sleep(INTERVAL).await;
        #[expect(unsafe_code, reason = "the allocator has no safe binding for it")]
        // SAFETY: it has no precondition, and any thread may call it at any time.
        unsafe {
            libmimalloc_sys::mi_collect(true);
        }
    }
}
