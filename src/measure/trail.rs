//! A file that tells how far a workload got, for its parent to read if it dies.
//!
//! The first eight bytes are the current place. The first rows of readings follow, one line of JSON each.

use crate::model::{Pos, Row};
use crate::system::SharedWord;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

const PLACE_BYTES: usize = 8;

pub struct Trail {
    file: File,
    place: SharedWord,
}

impl Trail {
    /// Starts a trail, in place of any earlier one in the file.
    pub fn start(mut file: File) -> io::Result<Trail> {
        let place = SharedWord::new(&file)?;
        place.set(0);
        file.seek(SeekFrom::Start(PLACE_BYTES as u64))?;
        Ok(Trail { file, place })
    }

    pub fn reach(&self, at: Pos) {
        self.place.set(u64::from(at.line) << 32 | u64::from(at.column));
    }

    /// A trail is a courtesy, so a row that cannot be written is left out.
    pub fn add(&self, row: &Row) {
        let line = serde_json::to_string(row).unwrap_or_default() + "\n";
        let _ = (&self.file).write_all(line.as_bytes());
    }

    /// The last place and the first rows, as far as the file has them.
    pub fn read(mut file: &File) -> (Pos, Vec<Row>) {
        let (mut place, mut rows) = ([0; PLACE_BYTES], String::new());
        let _ = file.rewind().and_then(|()| file.read_exact(&mut place));
        let _ = file.read_to_string(&mut rows);
        let place = u64::from_ne_bytes(place);
        let rows = rows.lines().filter_map(|row| serde_json::from_str(row).ok()).collect();
        (Pos { line: (place >> 32) as u32, column: place as u32 }, rows)
    }
}
