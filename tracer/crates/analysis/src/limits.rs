//! Where kstrace draws its own lines.

use events::{MILLISECOND, Nanos, SECOND};

/// A longer silence is not work. The kubelet's own loops tick once a second.
pub const PAUSE: Nanos = 1500 * MILLISECOND;
/// A file that is wrong for less than this was caught in the middle of being written.
pub const SETTLED: Nanos = 2 * SECOND;
/// An avoidable delay of this much is a warning.
pub const WARNING_DELAY: Nanos = 5 * SECOND;
/// A wait of this much is a finding, whatever it was for.
pub const LONG_WAIT: Nanos = 30 * SECOND;
