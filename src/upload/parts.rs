//! A file cut into parts, and the ETags that S3 derives from them.

use std::ops::Range;
use std::os::unix::fs::FileExt;

use bytes::Bytes;
use md5::{Digest, Md5};

use super::source::File;
use crate::error::{Context, Kind, Result};

/// The AWS CLI's size too, so the ETags of files that it uploaded are recognised.
const PART_BYTES: u64 = 8 << 20;
const MOST_PARTS: u64 = 10_000;

pub type Sum = [u8; 16];

/// An empty file has one empty part.
pub fn ranges(size: u64) -> Vec<Range<u64>> {
    let step = PART_BYTES.max(size.div_ceil(MOST_PARTS));
    (0..size.div_ceil(step).max(1)).map(|index| index * step..size.min((index + 1) * step)).collect()
}

pub async fn read(file: &File, range: Range<u64>) -> Result<(Bytes, Sum)> {
    let path = file.path.clone();
    let mut bytes = vec![0; (range.end - range.start) as usize];
    let reading = tokio::task::spawn_blocking(move || {
        std::fs::File::open(path)?.read_exact_at(&mut bytes, range.start)?;
        let sum = sum(&bytes);
        std::io::Result::Ok((bytes.into(), sum))
    });
    reading.await.context(Kind::Failed, "cannot read it")?.context(Kind::Failed, "cannot read it")
}

pub fn sum(bytes: &[u8]) -> Sum {
    Md5::digest(bytes).into()
}

/// Whether an ETag is that of an object made of these parts.
pub fn is_etag_of(etag: Option<&str>, sums: &[Sum]) -> bool {
    let hex = |sum: Sum| format!("{:032x}", u128::from_be_bytes(sum));
    let expected = match sums {
        [only] => hex(*only),
        _ => format!("{}-{}", hex(sum(sums.as_flattened())), sums.len()),
    };
    etag.is_some_and(|etag| etag.trim_matches('"').eq_ignore_ascii_case(&expected))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_cover_a_file_of_any_size_within_the_stores_limit() {
        for size in [0, 1, PART_BYTES, PART_BYTES + 1, PART_BYTES * MOST_PARTS + 1, 5 << 40] {
            let ranges = ranges(size);
            assert!(ranges.len() as u64 <= MOST_PARTS);
            assert_eq!((ranges[0].start, ranges[ranges.len() - 1].end), (0, size));
            assert!(ranges.windows(2).all(|pair| pair[0].end == pair[1].start && !pair[1].is_empty()));
        }
    }
}
