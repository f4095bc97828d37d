//! How an entry's bytes are laid out.
//!
//! A client sends blocks in any order, and lists them at the end. Each block is cut into objects that fit into memory
//! and stays as it is, so nothing is copied when an upload ends, and no bucket is left with half a multipart upload.

use std::ops::Range;

use serde::{Deserialize, Serialize};

pub const OBJECT_BYTES: u64 = 4 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Block {
    /// The store chooses a new one for each request, so no request can change an object that exists.
    pub id: String,
    pub bytes: u64,
}

/// The part of one object that a download needs.
#[derive(Debug, PartialEq)]
pub struct Piece {
    pub object: String,
    pub object_bytes: u64,
    pub range: Range<u64>,
}

pub fn new_id() -> String {
    format!("{:032x}", fastrand::u128(..))
}

pub fn is_id(text: &str) -> bool {
    text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl Block {
    /// The name of the object that begins at `offset` in this block.
    pub fn object_at(&self, offset: u64) -> String {
        format!("{}-{}", self.id, offset / OBJECT_BYTES)
    }
}

pub fn size(blocks: &[Block]) -> u64 {
    blocks.iter().map(|block| block.bytes).sum()
}

pub fn pieces(blocks: Vec<Block>, wanted: Range<u64>) -> impl Iterator<Item = Piece> {
    let objects = blocks.into_iter().flat_map(|block| {
        let offsets = (0..block.bytes).step_by(OBJECT_BYTES as usize);
        offsets.map(move |offset| (block.object_at(offset), OBJECT_BYTES.min(block.bytes - offset)))
    });
    let placed = objects.scan(0, move |start: &mut u64, (object, object_bytes)| {
        let within = |position: u64| position.saturating_sub(*start).min(object_bytes);
        let range = within(wanted.start)..within(wanted.end);
        *start += object_bytes;
        Some(Piece { object, object_bytes, range })
    });
    placed.filter(|piece| !piece.range.is_empty())
}
