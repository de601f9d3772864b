//! All the dimensions of one role as a single sequence of tiles.

use crate::contraction::{Dimension, Role};
use matrix_dialects::{Builder, Index};
use std::ops::Range;

/// Only the innermost dimension is cut into tiles; the others number its repeats.
pub struct Axis<'c> {
    /// The position and size of each dimension but the innermost.
    outer: Vec<(usize, Index<'c>)>,
    pub inner: Option<usize>,
    inner_size: Index<'c>,
    pub tile: Index<'c>,
    /// The tiles along the innermost dimension.
    tiles_per_line: Index<'c>,
    pub tiles: Index<'c>,
}

/// Neighbouring elements along the innermost dimension.
#[derive(Clone)]
pub struct Span<'c> {
    /// The first one's index in each dimension, by position.
    pub start: Vec<(usize, Index<'c>)>,
    pub size: Index<'c>,
}

impl<'c> Axis<'c> {
    pub fn new(dimensions: &[Dimension<'c>], role: Role, tile: Index<'c>) -> Self {
        let of_role = dimensions
            .iter()
            .enumerate()
            .filter(|(_, it)| it.role == role);
        let mut outer: Vec<_> = of_role.map(|(position, it)| (position, it.size)).collect();
        let (inner, inner_size) = outer.pop().unzip();
        let inner_size = inner_size.unwrap_or(tile.builder().index(1));
        let tiles_per_line = inner_size.div_ceil(tile);
        Self {
            tiles: (outer.iter()).fold(tiles_per_line, |tiles, &(_, size)| tiles * size),
            outer,
            inner,
            inner_size,
            tile,
            tiles_per_line,
        }
    }

    fn builder(&self) -> Builder<'c> {
        self.tile.builder()
    }

    pub fn all(&self) -> Range<Index<'c>> {
        self.builder().index(0)..self.tiles
    }

    /// A tile's line, and its place in that line.
    pub fn split(&self, tile: Index<'c>) -> (Index<'c>, Index<'c>) {
        match self.outer.is_empty() {
            true => (self.builder().index(0), tile),
            false => (tile / self.tiles_per_line, tile % self.tiles_per_line),
        }
    }

    pub fn tiles_per_line(&self) -> Index<'c> {
        self.tiles_per_line
    }

    fn span(&self, mut line: Index<'c>, first: Index<'c>, size: Index<'c>) -> Span<'c> {
        let mut start: Vec<_> = self.inner.map(|inner| (inner, first)).into_iter().collect();
        for (i, &(position, size)) in self.outer.iter().enumerate().rev() {
            start.push((position, if i == 0 { line } else { line % size }));
            line = line / size;
        }
        Span { start, size }
    }

    /// Visits some tiles. Where sizes are static, a short last tile gets code of its own.
    pub fn for_each(&self, tiles: Range<Index<'c>>, body: impl Fn(Index<'c>, &Span<'c>)) {
        let b = self.builder();
        let visit = |tile, size: Option<Index<'c>>| {
            let (line, place) = self.split(tile);
            let first = place * self.tile;
            let size = size.unwrap_or_else(|| self.tile.min(self.inner_size - first));
            body(tile, &self.span(line, first, size));
        };
        let each = |end, size| b.for_each(tiles.start, end, 1, |tile| visit(tile, size));
        let rest = self.inner_size % self.tile;
        match rest.known() {
            Some(0) => each(tiles.end, Some(self.tile)),
            Some(_) if self.tiles_per_line.is(1) => each(tiles.end, Some(rest)),
            Some(_) if self.outer.is_empty() => {
                let last = self.tiles - 1;
                each(tiles.end.min(last), Some(self.tile));
                let has_last = tiles.start.at_most(last) & last.less_than(tiles.end);
                b.when(has_last, || visit(last, Some(rest)));
            }
            _ => each(tiles.end, None),
        }
    }

    /// Visits each stretch of some tiles that lies within one line, with its first tile.
    pub fn for_each_stretch(
        &self,
        tiles: Range<Index<'c>>,
        body: impl FnOnce(Index<'c>, &Span<'c>),
    ) {
        let (b, per_line) = (self.builder(), self.tiles_per_line);
        let visit = |line: Index<'c>, from: Index<'c>, to: Index<'c>| {
            let first = from * self.tile;
            let end = match self.tile.is(1) {
                true => to,
                false => self.inner_size.min(to * self.tile),
            };
            body(line * per_line + from, &self.span(line, first, end - first));
        };
        if self.outer.is_empty() {
            return visit(b.index(0), tiles.start, tiles.end);
        }
        let divisor = per_line.max(1);
        let lines = tiles.start / divisor..tiles.end.div_ceil(divisor);
        b.for_each(lines.start, lines.end, 1, |line| {
            let passed = line * per_line;
            let (from, to) = (tiles.start - passed, tiles.end - passed);
            visit(line, from.max(0), to.min(per_line));
        });
    }
}
