//! A quick hash of 64 bits, which serves as the id of a stack.

#[derive(Clone, Copy, Default)]
pub struct Hash(pub u64);

impl Hash {
    pub fn with(self, word: u64) -> Hash {
        // The first digits of pi and of the golden ratio. Any odd numbers with mixed bits would do.
        let product = u128::from(self.0 ^ word ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
        Hash(product as u64 ^ (product >> 64) as u64)
    }

    pub fn with_bytes(self, bytes: &[u8]) -> Hash {
        let (words, rest) = bytes.as_chunks();
        let last = rest.iter().fold(bytes.len() as u64, |word, byte| word << 8 | u64::from(*byte));
        words.iter().fold(self, |hash, word| hash.with(u64::from_ne_bytes(*word))).with(last)
    }
}
