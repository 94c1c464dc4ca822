//! A hash for large inputs, several times as fast as the standard one. Its values are never stored.

use std::hash::Hasher;

/// It takes eight bytes at a time, and has no defence against keys that are made to collide.
#[derive(Debug, Default)]
pub struct Quick(u64);

impl Quick {
    #[inline(always)]
    fn add(&mut self, word: u64) {
        let product = u128::from(self.0 ^ word ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
        self.0 = (product >> 64) as u64 ^ product as u64;
    }
}

impl Hasher for Quick {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        let (words, rest) = bytes.as_chunks();
        for word in words {
            self.add(u64::from_le_bytes(*word));
        }
        self.add(rest.iter().fold(1, |word, byte| word << 8 | u64::from(*byte)));
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn every_byte_and_the_length_count() {
        let mut seen = HashSet::new();
        for length in 0..40 {
            let changed =
                (0..length).map(|at| Vec::from_iter((0..length).map(|it| (it == at).into())));
            for bytes in changed.chain([vec![0; length]]) {
                let mut hasher = Quick::default();
                hasher.write(&bytes);
                assert!(seen.insert(hasher.finish()), "{bytes:?}");
            }
        }
    }
}
