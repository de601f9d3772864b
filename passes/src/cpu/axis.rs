//! All the dimensions of one role as a single sequence of tiles.

use super::{
    plan::Plan,
    pointer::{Matrix, Operand},
};
use crate::contraction::{Dimension, Role};
use matrix_dialects::{Builder, Index};
use std::ops::Range;

/// A line is cut into tiles. It is the innermost dimension, and the others number its repeats,
/// or else they are all joined into a single line.
#[derive(Clone)]
pub struct Axis<'c> {
    /// The position and size of each dimension but the innermost.
    outer: Vec<(usize, Index<'c>)>,
    pub inner: Option<usize>,
    inner_size: Index<'c>,
    is_joined: bool,
    line_size: Index<'c>,
    pub tile: Index<'c>,
    tiles_per_line: Index<'c>,
    pub tiles: Index<'c>,
}

/// Neighbouring elements of a line.
#[derive(Clone)]
pub struct Span<'c> {
    /// The first one's index in each dimension, by position.
    pub start: Vec<(usize, Index<'c>)>,
    /// The first one's place in the line.
    first: Index<'c>,
    pub size: Index<'c>,
}

impl<'c> Axis<'c> {
    pub fn new(plan: &Plan, dimensions: &[Dimension<'c>], role: Role, tile: Index<'c>) -> Self {
        let of_role = dimensions
            .iter()
            .enumerate()
            .filter(|(_, it)| it.role == role);
        let mut outer: Vec<_> = of_role.map(|(position, it)| (position, it.size)).collect();
        let (inner, inner_size) = outer.pop().unzip();
        let inner_size = inner_size.unwrap_or(tile.builder().index(1));
        let repeated = |count| (outer.iter()).fold(count, |count, &(_, size)| count * size);
        let is_joined = plan.joins(role);
        let line_size = if is_joined {
            repeated(inner_size)
        } else {
            inner_size
        };
        let tiles_per_line = line_size.div_ceil(tile);
        Self {
            tiles: if is_joined {
                tiles_per_line
            } else {
                repeated(tiles_per_line)
            },
            outer,
            inner,
            inner_size,
            is_joined,
            line_size,
            tile,
            tiles_per_line,
        }
    }

    fn is_one_line(&self) -> bool {
        self.outer.is_empty() || self.is_joined
    }

    pub fn inner_size(&self) -> Index<'c> {
        self.inner_size
    }

    fn builder(&self) -> Builder<'c> {
        self.tile.builder()
    }

    pub fn all(&self) -> Range<Index<'c>> {
        self.builder().index(0)..self.tiles
    }

    /// A tile's line, and its place in that line.
    pub fn split(&self, tile: Index<'c>) -> (Index<'c>, Index<'c>) {
        match self.is_one_line() {
            true => (self.builder().index(0), tile),
            false => (tile / self.tiles_per_line, tile % self.tiles_per_line),
        }
    }

    pub fn tiles_per_line(&self) -> Index<'c> {
        self.tiles_per_line
    }

    /// How many tiles there are if each dynamic number of lines is 1.
    pub fn static_tiles(&self) -> i64 {
        let counts = self
            .outer
            .iter()
            .map(|it| it.1)
            .chain([self.tiles_per_line]);
        counts.filter_map(|it| it.known()).product()
    }

    fn span(&self, line: Index<'c>, first: Index<'c>, size: Index<'c>) -> Span<'c> {
        // Only a lone dimension can be joined while its size is dynamic, and so perhaps 0.
        let (mut line, place) = match self.is_joined && !self.outer.is_empty() {
            true => (first / self.inner_size, first % self.inner_size),
            false => (line, first),
        };
        let mut start: Vec<_> = self.inner.map(|inner| (inner, place)).into_iter().collect();
        for (i, &(position, size)) in self.outer.iter().enumerate().rev() {
            // An empty line still has a span.
            let size = size.max(1);
            start.push((position, if i == 0 { line } else { line % size }));
            line = line / size;
        }
        Span { start, first, size }
    }

    /// Visits some tiles. Where sizes are static, a short last tile gets code of its own.
    pub fn for_each(&self, tiles: Range<Index<'c>>, body: impl Fn(Index<'c>, &Span<'c>)) {
        let b = self.builder();
        let visit = |tile, size: Option<Index<'c>>| {
            let (line, place) = self.split(tile);
            let first = place * self.tile;
            let size = size.unwrap_or_else(|| self.tile.min(self.line_size - first));
            body(tile, &self.span(line, first, size));
        };
        let each = |end, size| b.for_each(tiles.start, end, 1, |tile| visit(tile, size));
        let rest = self.line_size % self.tile;
        match rest.known() {
            Some(0) => each(tiles.end, Some(self.tile)),
            Some(_) if self.tiles_per_line.is(1) => each(tiles.end, Some(rest)),
            Some(_) if self.is_one_line() => {
                let last = self.tiles - 1;
                each(tiles.end.min(last), Some(self.tile));
                let has_last = tiles.start.at_most(last) & last.less_than(tiles.end);
                b.when(has_last, || visit(last, Some(rest)));
            }
            _ => each(tiles.end, None),
        }
    }

    /// Visits some tiles of static lines. Neighbours that `classify` finds alike, by their first
    /// element's place in the line and their size, share their code.
    pub fn for_each_by_kind<K: PartialEq>(
        &self,
        tiles: Range<Index<'c>>,
        classify: impl Fn(i64, i64) -> K,
        body: impl Fn(Index<'c>, &Span<'c>, &K),
    ) {
        let [length, most] =
            [self.line_size, self.tile].map(|it| it.known().expect("it is static"));
        let kinds = (0..length).step_by(most as usize).map(|first| {
            let size = most.min(length - first);
            (first / most, (size, classify(first, size)))
        });
        let (b, kinds) = (self.builder(), Vec::from_iter(kinds));
        b.for_each(tiles.start, tiles.end, 1, |tile| {
            let (line, place) = self.split(tile);
            for run in kinds.chunk_by(|x, y| x.1 == y.1) {
                let (first, (size, kind)) = &run[0];
                let is_in_run = (place - *first).below_unsigned(run.len() as i64);
                let span = || self.span(line, place * most, b.index(*size));
                b.when(is_in_run, || body(tile, &span(), kind));
            }
        });
    }

    /// Visits the first of some tiles, as far as they are known to be whole. Gives the next one.
    pub fn for_each_whole(
        &self,
        tiles: Range<Index<'c>>,
        body: impl Fn(Index<'c>, &Span<'c>),
    ) -> Index<'c> {
        if !self.is_one_line() {
            return tiles.start;
        }
        let b = self.builder();
        let end = tiles.end.min(self.line_size / self.tile).max(tiles.start);
        b.for_each(tiles.start, end, 1, |tile| {
            body(tile, &self.span(b.index(0), tile * self.tile, self.tile));
        });
        end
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
                false => self.line_size.min(to * self.tile),
            };
            body(line * per_line + from, &self.span(line, first, end - first));
        };
        if self.is_one_line() {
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

    /// Whether one stride takes each of some operands along a whole line.
    pub fn is_seamless(&self, operands: &[&Operand<'c>]) -> bool {
        let inner = self.inner.map(|inner| (inner, self.inner_size));
        let dimensions: Vec<_> = self.outer.iter().copied().chain(inner).collect();
        let continues = |strides: &[Index<'c>]| {
            (dimensions.windows(2)).all(|it| strides[it[0].0] == strides[it[1].0] * it[1].1)
        };
        !self.is_joined || operands.iter().all(|it| continues(&it.strides))
    }

    /// Visits the pieces of a span that one stride takes each operand along, with their offsets.
    pub fn for_each_piece(
        &self,
        span: &Span<'c>,
        operands: &[&Operand<'c>],
        body: impl FnOnce(Index<'c>, &Span<'c>),
    ) {
        let b = self.builder();
        if self.is_seamless(operands) {
            return body(b.index(0), span);
        }
        let elements = Self {
            is_joined: false,
            line_size: self.inner_size,
            tile: b.index(1),
            tiles_per_line: self.inner_size,
            tiles: self.line_size,
            ..self.clone()
        };
        elements.for_each_stretch(span.first..span.first + span.size, |first, piece| {
            body(first - span.first, piece);
        });
    }
}

impl<'c> Operand<'c> {
    /// The part that starts where these spans do, along the innermost dimensions of two axes.
    pub fn matrix(&self, spans: &[&Span<'c>], axes: [&Axis<'c>; 2]) -> Matrix<'c> {
        let indices = spans.iter().flat_map(|span| &span.start);
        Matrix {
            origin: indices.fold(self.origin, |origin, &(position, index)| {
                origin.at(self.strides[position] * index)
            }),
            strides: axes.map(|axis| self.strides[axis.inner.expect("M, N and K are present")]),
        }
    }
}
