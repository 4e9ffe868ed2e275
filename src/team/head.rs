//! The 32 bytes that each member sends each other at the start of a round.

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum State {
    #[default]
    Going,
    Failed,
    Left,
    Panicked,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Head {
    pub state: State,
    pub allows_different_bits: bool,
    /// Whether the sender has a body for any member that is long enough to be refused.
    pub has_long_body: bool,
    /// 0 for every reproducible device, and else a hash of the device's model and driver.
    pub arithmetic: u32,
    /// The number of the call.
    pub call: u64,
    /// A hash of the call's text and of its vectors' fingerprints.
    pub subject: u64,
    /// The length of the body for this receiver.
    pub len: usize,
}

pub(super) type Words = [u64; 4];

impl Head {
    /// Of a member that leaves on this thread.
    pub fn leaving() -> Self {
        let state = if std::thread::panicking() { State::Panicked } else { State::Left };
        Self { state, ..Self::default() }
    }

    pub fn has_left(&self) -> bool {
        matches!(self.state, State::Left | State::Panicked)
    }

    pub fn agrees_with(&self, other: &Self) -> bool {
        (self.state, self.call, self.subject) == (other.state, other.call, other.subject)
    }

    pub fn to_words(self) -> Words {
        let flags = u64::from(self.allows_different_bits) << 2 | u64::from(self.has_long_body) << 3;
        let first = self.state as u64 | flags | u64::from(self.arithmetic) << 32;
        [first, self.call, self.subject, self.len as u64]
    }

    pub fn from_words([first, call, subject, len]: Words) -> Self {
        Self {
            state: [State::Going, State::Failed, State::Left, State::Panicked][first as usize & 3],
            allows_different_bits: first & 1 << 2 != 0,
            has_long_body: first & 1 << 3 != 0,
            arithmetic: (first >> 32) as u32,
            call,
            subject,
            len: len as usize,
        }
    }
}
