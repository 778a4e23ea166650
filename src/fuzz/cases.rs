//! Seeded inputs for fuzz tests. `FUZZ_SEED` chooses them, and `FUZZ_TIMES` multiplies their number.

use std::{
    env, thread,
    time::{Duration, Instant},
};

use fastrand::Rng;

/// Far beyond what any input takes, unless its cost explodes with its size.
const DEADLINE: Duration = Duration::from_secs(60);

#[rustfmt::skip]
const FRAGMENTS: &[&str] = &[
    "{", "}", "[", "]", "(", ")", ",", ":", ";", "=", ".", "-", "/", "@", "#", "%", "?", "&", "$", "${", "\"", "'", "\\",
    " ", "\t", "\r", "\n", "\0", "0", "9", "f", "A", "null", "true", "-0", "1e999", "18446744073709551616", "\\u0000",
    "\\ud800", "%00", "%ff", "é", "İ", "ſ", "天", "😀", "\u{301}", "\u{a0}", "\u{feff}", "\u{2028}", "{\"a\":",
];

pub struct Fuzz {
    pub random: Rng,
    seed: u64,
    left: u64,
    began: Instant,
    input: Vec<u8>,
    /// How many inputs were refused, and how many accepted.
    verdicts: [u64; 2],
}

impl Fuzz {
    pub fn new(cases: u64) -> Self {
        let setting = |name| env::var(name).map_or(1, |number| number.parse().expect("a whole number"));
        let (seed, left) = (setting("FUZZ_SEED"), cases * setting("FUZZ_TIMES"));
        let (random, began) = (Rng::with_seed(seed), Instant::now());
        Self { random, seed, left, began, input: Vec::new(), verdicts: [0; 2] }
    }

    /// Whether a case is left.
    pub fn goes_on(&mut self) -> bool {
        assert!(self.began.elapsed() < DEADLINE, "one input took longer than {DEADLINE:?}");
        self.began = Instant::now();
        if self.left == 0 {
            assert_eq!(self.verdicts[0] > 0, self.verdicts[1] > 0, "every input met the same verdict");
            return false;
        }
        self.left -= 1;
        true
    }

    /// Counts a verdict, so that a test whose inputs all fail early, or never fail, does not pass.
    pub fn accepted(&mut self, accepted: bool) -> bool {
        self.verdicts[usize::from(accepted)] += 1;
        accepted
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    /// One of the samples, after up to three changes.
    pub fn bytes(&mut self, samples: &[&str]) -> Vec<u8> {
        let mut input = self.pick(samples).as_bytes().to_vec();
        for _ in 0..self.random.u8(..4) {
            let (span, other) = (self.span(input.len()), self.pick(samples).as_bytes());
            let (place, fragment) = (span.start..span.start, self.pick(FRAGMENTS).as_bytes());
            let (span, new) = match self.random.u8(..32) {
                0..6 => (span, Vec::new()),
                6..14 => (place, fragment.into()),
                14..18 => (span, fragment.into()),
                18..22 => (place, input[span].into()),
                22..26 => (span, other[self.span(other.len())].into()),
                26..30 => (span.start..span.end.min(span.start + 1), vec![self.random.u8(..)]),
                30 => (span.start..input.len(), Vec::new()),
                // Deep enough to overflow the stack of a parser that recurses without a limit.
                _ => (place, fragment.repeat(self.pick(&[130, 600, 20_000]))),
            };
            input.splice(span, new);
        }
        self.input.clone_from(&input);
        input
    }

    pub fn text(&mut self, samples: &[&str]) -> String {
        String::from_utf8_lossy(&self.bytes(samples)).into()
    }

    /// Well-formed JSON, with odd spacing, escapes, numbers and duplicate keys.
    pub fn json(&mut self, depth: u8) -> String {
        const STRINGS: &[&str] =
            &[r#""a""#, r#""\u0061""#, r#""""#, r#""[ {\"""#, r#""\\""#, r#""é \ud83d\ude00""#];
        const OTHERS: &[&str] =
            &["null", "true", "0", "-0", "1.10", "-2E+3", "123456789012345678901234567890"];
        let (space, count) = (self.pick(&["", "", " ", "\r\n\t"]), self.random.u8(..4));
        let mut items = |item: fn(&mut Self, u8) -> String| {
            Vec::from_iter((0..count).map(|_| item(self, depth - 1))).join(&format!("{space},{space}"))
        };
        let field = |fuzz: &mut Self, depth| format!("{} :{}", fuzz.pick(STRINGS), fuzz.json(depth));
        let json = match (depth, count % 2) {
            (0, 0) => self.pick(STRINGS).into(),
            (0, _) => self.pick(OTHERS).into(),
            _ if space.is_empty() == depth.is_multiple_of(2) => format!("[{space}{}]", items(Self::json)),
            _ => format!("{{{}{space}}}", items(field)),
        };
        self.input = json.clone().into();
        json
    }

    fn span(&mut self, length: usize) -> std::ops::Range<usize> {
        let (start, most) = (self.random.usize(..=length), self.pick(&[1, 4, 40]));
        start..length.min(start + self.random.usize(1..=most))
    }
}

impl Drop for Fuzz {
    fn drop(&mut self) {
        if thread::panicking() {
            let input = self.input.escape_ascii().to_string();
            eprintln!("FUZZ_SEED={}, and the last input was: {input:.2000}", self.seed);
        }
    }
}
