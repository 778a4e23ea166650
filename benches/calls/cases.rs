//! The loads that are measured.

pub struct Case {
    pub name: &'static str,
    /// The size of the text that goes to the upstream and comes back.
    pub message_bytes: usize,
    pub connections: usize,
}

pub const CASES: &[Case] = &[
    Case { name: "100B-1", message_bytes: 100, connections: 1 },
    Case { name: "100B-64", message_bytes: 100, connections: 64 },
    Case { name: "100B-256", message_bytes: 100, connections: 256 },
    Case { name: "64KB-32", message_bytes: 64 << 10, connections: 32 },
];
