//! What a buffer holds, as runs of one byte. Every write starts at the buffer's first byte.

#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Pattern {
    /// Each run's end and its byte, if that is known. Anything after the last run is unknown.
    runs: Vec<(i64, Option<u8>)>,
}

impl Pattern {
    pub fn filled(size: i64, byte: u8) -> Pattern {
        Pattern { runs: vec![(size, Some(byte))] }
    }

    /// Replaces the first `size` bytes with those of `source`.
    pub fn overwrite(&mut self, source: &Pattern, size: i64) {
        let last = source.runs.iter().find(|(end, _)| *end >= size).and_then(|(_, byte)| *byte);
        let head = source.runs.iter().copied().take_while(|(end, _)| *end < size).chain([(size, last)]);
        self.runs = head.chain(self.runs.iter().copied().filter(|(end, _)| *end > size)).collect();
    }

    /// The offset, size and byte of each known run.
    pub fn known(&self) -> impl Iterator<Item = (i64, i64, u8)> {
        let starts = std::iter::once(0).chain(self.runs.iter().map(|(end, _)| *end));
        starts.zip(&self.runs).filter_map(|(start, (end, byte))| Some((start, end - start, (*byte)?)))
    }

    pub fn holds(&self, offset: i64, size: i64, byte: u8) -> bool {
        let overlap =
            |(start, length, _): (i64, i64, u8)| ((start + length).min(offset + size) - start.max(offset)).max(0);
        self.known().filter(|run| run.2 == byte).map(overlap).sum::<i64>() == size
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_copy_leaves_the_tail() {
        let mut pattern = Pattern::filled(100, 1);
        pattern.overwrite(&Pattern::filled(60, 2), 60);
        pattern.overwrite(&Pattern::default(), 10);
        assert_eq!(pattern.known().collect::<Vec<_>>(), [(10, 50, 2), (60, 40, 1)]);
        assert!(pattern.holds(60, 40, 1));
        assert!(!pattern.holds(59, 41, 1));
    }
}
