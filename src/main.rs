//! The `drceval` command.

/// A checkpoint's buffers are tens of megabytes. The system allocator returns them to the kernel
/// each time, and faulting them in again costs more than running the network.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // SAFETY: no other thread exists yet.
    unsafe { std::env::set_var("ORT_DISABLE_TELEMETRY", "1") };
    drceval::cli::main()
}
