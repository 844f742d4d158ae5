//! Python's random numbers. A role that writes `random(seed=inventory_hostname)` into a file must get
//! the number that Ansible wrote there.

use sha2::{Digest, Sha512};

const WORDS: usize = 624;

/// The Mersenne Twister, MT19937.
pub struct Twister {
    state: [u32; WORDS],
    next: usize,
}

impl Twister {
    pub const BYTES: usize = 4 * WORDS;

    pub fn from_text(seed: &str) -> Self {
        Self::from_big_endian(&[seed.as_bytes(), &Sha512::digest(seed)].concat())
    }

    pub fn from_number(seed: u128) -> Self {
        Self::from_big_endian(&seed.to_be_bytes())
    }

    fn from_big_endian(bytes: &[u8]) -> Self {
        let word = |bytes: &[u8]| bytes.iter().fold(0, |word, byte| (word << 8) | u32::from(*byte));
        let mut key: Vec<u32> = bytes.rchunks(4).map(word).collect();
        key.truncate(key.iter().rposition(|word| *word != 0).unwrap_or(0) + 1);
        let spread = |word: u32, factor: u32| (word ^ (word >> 30)).wrapping_mul(factor);
        let mut state = [19_650_218; WORDS];
        for at in 1..WORDS {
            state[at] = spread(state[at - 1], 1_812_433_253).wrapping_add(at as u32);
        }
        let keyed_rounds = key.len().max(WORDS);
        for round in 0..keyed_rounds + WORDS - 1 {
            let (at, part) = (1 + round % (WORDS - 1), round % key.len());
            state[at] = match round < keyed_rounds {
                true => (state[at] ^ spread(state[at - 1], 1_664_525))
                    .wrapping_add(key[part])
                    .wrapping_add(part as u32),
                false => (state[at] ^ spread(state[at - 1], 1_566_083_941)).wrapping_sub(at as u32),
            };
            if at == WORDS - 1 {
                state[0] = state[at];
            }
        }
        state[0] = 1 << 31;
        Self { state, next: 0 }
    }

    fn word(&mut self) -> u32 {
        let (at, state) = (self.next, &mut self.state);
        self.next = (at + 1) % WORDS;
        let joined = (state[at] & 0x8000_0000) | (state[self.next] & 0x7fff_ffff);
        state[at] = state[(at + 397) % WORDS] ^ (joined >> 1) ^ ((joined & 1) * 0x9908_b0df);
        let mut word = state[at];
        word ^= word >> 11;
        word ^= (word << 7) & 0x9d2c_5680;
        word ^= (word << 15) & 0xefc6_0000;
        word ^ (word >> 18)
    }

    /// Returns a number from 0 up to but not including `end`, or 0 if there is none.
    pub fn below(&mut self, end: u128) -> u128 {
        let bits = 128 - end.leading_zeros();
        loop {
            let part = |low: u32| u128::from(self.word() >> (low + 32).saturating_sub(bits)) << low;
            let drawn = (0..bits).step_by(32).map(part).sum();
            if drawn < end.max(1) {
                return drawn;
            }
        }
    }
}
