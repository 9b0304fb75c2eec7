//! What has been read of an index: a tree like its own, whose nodes are read as they are needed.

use std::ops::Range;

use super::nodes::{Node, Part, PartContent};
use super::places::Places;
use super::reader::{Reader, Shape};
use crate::hdf5::StoredChunk;
use crate::metadata::cursor::{Result, expect};
use crate::metadata::file::Blocks;

/// What the heap takes for a block besides its bytes.
const BLOCK_OVERHEAD: usize = 16;

/// A range of chunks' numbers, which reaches from `first` to the next span's.
struct Span {
    first: u64,
    /// What tells of it, unless its parent has.
    node: Option<Node>,
    content: Content,
}

enum Content {
    Unread { was_dropped: bool },
    Chunks(Places),
    Spans(Box<[Span]>),
}

pub struct ChunkIndex {
    reader: Reader,
    root: Span,
    bytes: usize,
    /// The range of the leaf that was last read, if that was its first time.
    last_leaf: Option<Range<u64>>,
}

impl Span {
    fn of(Part { first, content }: Part) -> Self {
        match content {
            PartContent::Node(node) => {
                Self { first, node: Some(node), content: Content::Unread { was_dropped: false } }
            }
            PartContent::Chunks(chunks) => Self { first, node: None, content: Content::Chunks(Places::pack(&chunks)) },
        }
    }

    /// The narrowest span that has a number, and where that ends. This one ends at `end`.
    #[inline]
    fn descend(&mut self, number: u64, end: u64) -> (&mut Self, u64) {
        if !matches!(self.content, Content::Spans(_)) {
            return (self, end);
        }
        let Content::Spans(spans) = &mut self.content else { unreachable!("checked above") };
        let place = place_among(spans, number);
        let end = spans.get(place + 1).map_or(end, |next| next.first);
        spans[place].descend(number, end)
    }

    /// Drops the leaves at and below it, and says how many bytes that frees.
    fn drop_leaves(&mut self) -> usize {
        match &mut self.content {
            Content::Spans(spans) => spans.iter_mut().map(Self::drop_leaves).sum(),
            Content::Chunks(_) if self.node.is_some() => {
                std::mem::replace(&mut self.content, Content::Unread { was_dropped: true }).bytes()
            }
            Content::Chunks(_) | Content::Unread { .. } => 0,
        }
    }
}

/// Which of a node's spans has a number. Most are equally long, and searching by halves would wait for memory at each step.
#[inline]
fn place_among(spans: &[Span], number: u64) -> usize {
    let has_it = |place: usize| {
        spans.get(place).is_some_and(|span| span.first <= number)
            && spans.get(place + 1).is_none_or(|next| number < next.first)
    };
    if let [_, second, third, ..] = spans
        && let Some(steps) = number.saturating_sub(second.first).checked_div(third.first - second.first)
        && has_it((steps as usize).saturating_add(1))
    {
        return steps as usize + 1;
    }
    spans.partition_point(|span| span.first <= number) - 1
}

impl Content {
    /// What a node has told of the range that begins at `first`.
    fn of(parts: Vec<Part>, first: u64) -> Result<Self> {
        expect(parts.first().is_some_and(|part| part.first == first) && parts.is_sorted_by_key(|part| part.first))?;
        Ok(match &parts[..] {
            [Part { content: PartContent::Chunks(chunks), .. }] => Self::Chunks(Places::pack(chunks)),
            _ => Self::Spans(parts.into_iter().map(Span::of).collect()),
        })
    }

    fn bytes(&self) -> usize {
        match self {
            Self::Unread { .. } => 0,
            Self::Chunks(places) => places.bytes() + BLOCK_OVERHEAD,
            Self::Spans(spans) => size_of_val(&**spans) + spans.iter().map(|span| span.content.bytes()).sum::<usize>(),
        }
    }
}

impl ChunkIndex {
    /// Only for a dataset that has a chunk, in a file that does not change.
    pub fn open(blocks: &dyn Blocks, dataset: Shape) -> Result<Self> {
        let (reader, root) = Reader::open(blocks, dataset)?;
        let root = Span::of(root);
        let bytes = size_of::<Self>() + reader.bytes() + root.content.bytes();
        Ok(Self { reader, root, bytes, last_leaf: None })
    }

    /// The memory that it takes.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn drop_leaves(&mut self) {
        self.bytes -= self.root.drop_leaves();
        self.last_leaf = None;
    }

    /// `coordinates` are in chunks. `None` if the chunk does not exist.
    #[inline]
    pub fn find(&mut self, blocks: &dyn Blocks, coordinates: &[u64]) -> Result<Option<StoredChunk>> {
        let position = self.reader.numbering.position(coordinates);
        expect(position.is_chunk)?;
        let number = position.before;
        if let Some(place) = self.reader.implicit_place(blocks, number) {
            return place.map(Some);
        }
        // Each node is of a lower level than its parent, so this ends.
        loop {
            if let Content::Chunks(places) = &self.root.descend(number, u64::MAX).0.content {
                return Ok(places.find(number));
            }
            self.read_node_for(blocks, number)?;
        }
    }

    #[cold]
    fn read_node_for(&mut self, blocks: &dyn Blocks, number: u64) -> Result<()> {
        let (span, end) = self.root.descend(number, u64::MAX);
        let (Some(node), Content::Unread { was_dropped }) = (span.node, &span.content) else { return expect(false) };
        let is_first_time = !was_dropped;
        let first = span.first;
        span.content = Content::of(self.reader.read(blocks, node, first)?, first)?;
        self.bytes += span.content.bytes();
        if !matches!(span.content, Content::Chunks(_)) {
            return Ok(());
        }
        // A scan needs only one leaf at a time. One that is wanted again stays. In the new tree, a chunk lies between two.
        let last = std::mem::replace(&mut self.last_leaf, is_first_time.then_some(first..end));
        if let Some(last) = last.filter(|last| is_first_time && matches!(first.checked_sub(last.end), Some(0 | 1))) {
            self.bytes -= self.root.descend(last.start, u64::MAX).0.drop_leaves();
        }
        Ok(())
    }
}
