//! How a caller follows long work.

/// Follows long work, and may stop it.
pub trait Observer: Sync {
    /// About this many frames are about to go through networks.
    fn begin(&self, _frames: usize) {}
    /// This many more have.
    fn advance(&self, _frames: usize) {}
    /// Once true, no further checkpoint is started. Those already scored are saved.
    fn stopped(&self) -> bool {
        false
    }
}

/// An [`Observer`] that does nothing.
pub struct Silent;
impl Observer for Silent {}
