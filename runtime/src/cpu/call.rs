//! One call: laying out the arguments, and collecting what the function left.

use std::borrow::Cow;
use std::time::Duration;

use crate::array::{byte_count, describe};
use crate::strides::{complete_strides, dense_strides, has_layout, reach};
use crate::view::runs;
use crate::{Array, ElementType, Error, Parameter, ParameterKind, Result, Signature, View};

/// What MLIR puts in place of the allocation behind a global.
const GLOBAL: i64 = 0xdead_beef;

/// Fills the gaps of a strided copy. It is a NaN in every float type.
const GAP: u8 = 0xff;

/// The most memory that the gaps in a strided copy may take.
const MOST_GAP_BYTES: usize = 1 << 32;

/// A larger result is taken for a damaged descriptor.
const MOST_BYTES: usize = 1 << 36;

/// The address space in which the code runs, for the length of one call.
pub(super) trait Memory {
    fn is_big_endian(&self) -> bool {
        false
    }

    /// Whether the code can use the caller's own memory at this address.
    fn shares(&self, _address: usize) -> bool {
        false
    }

    /// Makes a buffer that lasts for the call, and returns its address.
    fn place(&mut self, bytes: &[u8]) -> Result<i64>;

    fn read(&mut self, address: i64, length: usize) -> Result<Cow<'_, [u8]>>;

    fn run(&mut self, function: usize, frame: &mut [i64]) -> Result<Duration>;

    /// Frees what the code got from `malloc`.
    fn free(&mut self, address: i64) -> Result<()>;
}

/// A memref as MLIR passes it.
struct Descriptor {
    allocation: i64,
    data: i64,
    offset: i64,
    shape: Vec<usize>,
    strides: Vec<i64>,
}

impl Descriptor {
    /// One of memory that the code cannot free.
    fn lent(data: i64, offset: i64, shape: &[usize], strides: Vec<i64>) -> Self {
        Self {
            allocation: 0,
            data,
            offset,
            shape: shape.to_vec(),
            strides,
        }
    }

    fn words(&self) -> impl Iterator<Item = i64> {
        let sizes = self.shape.iter().map(|&size| size as i64);
        let head = [self.allocation, self.data, self.offset];
        head.into_iter()
            .chain(sizes)
            .chain(self.strides.iter().copied())
    }

    fn take(words: &mut &[i64], rank: usize) -> Self {
        let (own, rest) = words.split_at(3 + 2 * rank);
        *words = rest;
        Self {
            allocation: own[0],
            data: own[1],
            offset: own[2],
            shape: own[3..][..rank].iter().map(|&size| size as usize).collect(),
            strides: own[3 + rank..].to_vec(),
        }
    }
}

pub(super) struct Call<'a> {
    memory: &'a mut dyn Memory,
    function: usize,
    signature: &'a Signature,
    frame: Vec<i64>,
}

impl<'a> Call<'a> {
    pub fn new(
        memory: &'a mut dyn Memory,
        function: usize,
        signature: &'a Signature,
        arguments: &[View],
    ) -> Result<Self> {
        let mut frame = Vec::new();
        for (parameter, view) in signature.arguments.iter().zip(arguments) {
            frame.extend(pass(memory, parameter, view)?.words());
        }
        for result in &signature.results {
            frame.extend(room_for(memory, result)?.words());
        }
        Ok(Self {
            memory,
            function,
            signature,
            frame,
        })
    }

    pub fn run(&mut self) -> Result<Duration> {
        self.memory.run(self.function, &mut self.frame)
    }

    /// Runs the function and drops its results.
    pub fn time(&mut self) -> Result<Duration> {
        let time = self.run()?;
        self.free_results()?;
        Ok(time)
    }

    /// Copies back the arguments that were copied in, and takes the results.
    pub fn finish(&mut self, arguments: &mut [View]) -> Result<Vec<Array>> {
        let (passed, returned) = self.descriptors();
        let results = (returned.iter().zip(&self.signature.results))
            .map(|(descriptor, result)| fetch(self.memory, descriptor, result.element))
            .collect::<Result<_>>();
        self.free_results()?;
        for ((view, descriptor), parameter) in arguments
            .iter_mut()
            .zip(passed)
            .zip(&self.signature.arguments)
        {
            let in_place =
                self.memory.shares(view.first.addr()) && descriptor.data == view.first as i64;
            if parameter.kind == ParameterKind::Memref && view.is_mutable() && !in_place {
                view.assign(&fetch(self.memory, &descriptor, parameter.element)?)?;
            }
        }
        results
    }

    fn descriptors(&self) -> (Vec<Descriptor>, Vec<Descriptor>) {
        let mut words = &self.frame[..];
        let mut take = |parameters: &[Parameter]| {
            let ranks = parameters.iter().map(|parameter| parameter.shape.len());
            ranks
                .map(|rank| Descriptor::take(&mut words, rank))
                .collect()
        };
        (
            take(&self.signature.arguments),
            take(&self.signature.results),
        )
    }

    /// A result may be a view of an argument, of a global or of another result.
    fn free_results(&mut self) -> Result<()> {
        let mut owned: Vec<i64> = self
            .descriptors()
            .1
            .iter()
            .map(|result| result.allocation)
            .collect();
        owned.retain(|allocation| ![0, GLOBAL].contains(allocation));
        owned.sort_unstable();
        owned.dedup();
        owned
            .into_iter()
            .try_for_each(|allocation| self.memory.free(allocation))
    }
}

/// Passes a view where it lies, if its layout allows, and otherwise a copy.
fn pass(memory: &mut dyn Memory, parameter: &Parameter, view: &View) -> Result<Descriptor> {
    let (element, shape, layout) = (view.element(), view.shape(), parameter.layout.as_ref());
    let unfit = || {
        Error::Argument(format!(
            "cannot lay out a {} array as {parameter}",
            describe(element, shape)
        ))
    };
    let static_offset = layout.and_then(|layout| layout.offset);
    let keeps_strides = has_layout(layout, shape, &view.strides, static_offset.unwrap_or(0));
    let strides = match layout {
        None => dense_strides(shape),
        Some(layout) if keeps_strides => {
            let strides = layout.strides.iter().zip(&view.strides);
            strides
                .map(|(fixed, &given)| fixed.unwrap_or(given))
                .collect()
        }
        Some(layout) => complete_strides(layout, shape).ok_or_else(unfit)?,
    };
    let address = view.first.addr();
    let whole_elements = element.bits() >= 8 && address.is_multiple_of(element.bytes());
    if keeps_strides && static_offset.unwrap_or(0) == 0 && whole_elements && memory.shares(address)
    {
        return Ok(Descriptor::lent(view.first as i64, 0, shape, strides));
    }

    let (below, above) = reach(shape, &strides).ok_or_else(unfit)?;
    let offset = static_offset.unwrap_or(-below);
    let start = offset.checked_add(below).ok_or_else(unfit)?.min(0);
    let end = offset
        .checked_add(above)
        .and_then(|last| last.checked_sub(start));
    let count = if shape.contains(&0) {
        0
    } else {
        end.ok_or_else(unfit)? as usize + 1
    };
    let mut dense = view.to_array();
    let dense = dense.bytes_mut();
    let length =
        byte_count(element, &[count]).filter(|&length| length <= dense.len() + MOST_GAP_BYTES);
    let mut bytes = vec![GAP; length.ok_or_else(unfit)?];
    to_machine(dense, element, memory.is_big_endian());
    let mut rest = &dense[..];
    for (at, length) in runs(element, shape, &strides, offset - start) {
        bytes[at..][..length].copy_from_slice(&rest[..length]);
        rest = &rest[length..];
    }
    let data = memory.place(&bytes)? - start * element.bytes() as i64;
    Ok(Descriptor::lent(data, offset, shape, strides))
}

fn room_for(memory: &mut dyn Memory, result: &Parameter) -> Result<Descriptor> {
    let shape: Vec<usize> = result.shape.iter().map(|size| size.unwrap_or(0)).collect();
    let data = match result.kind {
        ParameterKind::Scalar | ParameterKind::Vector => {
            memory.place(Array::zeros(result.element, &shape).bytes())?
        }
        ParameterKind::Memref | ParameterKind::Tensor => 0,
    };
    Ok(Descriptor::lent(data, 0, &shape, dense_strides(&shape)))
}

fn fetch(memory: &mut dyn Memory, descriptor: &Descriptor, element: ElementType) -> Result<Array> {
    let Descriptor {
        data,
        offset,
        shape,
        strides,
        ..
    } = descriptor;
    if shape.contains(&0) {
        return Array::from_bytes(element, shape, &[]);
    }
    let absurd = || {
        Error::Argument(format!(
            "the function returned a {} array",
            describe(element, shape)
        ))
    };
    let within_reason =
        |shape: &[usize]| byte_count(element, shape).filter(|&length| length <= MOST_BYTES);
    let (below, above) = within_reason(shape)
        .and(reach(shape, strides))
        .ok_or_else(absurd)?;
    let length = within_reason(&[above.abs_diff(below) as usize + 1]).ok_or_else(absurd)?;
    let start = offset
        .wrapping_add(below)
        .wrapping_mul(element.bytes() as i64);
    let is_big_endian = memory.is_big_endian();
    let bytes = memory.read(data.wrapping_add(start), length)?;
    let pieces = runs(element, shape, strides, -below).map(|(at, length)| &bytes[at..][..length]);
    let mut array = Array::from_pieces(element, shape, pieces);
    to_machine(array.bytes_mut(), element, is_big_endian);
    Ok(match element.bits() {
        ..8 => Array::from_i64(element, shape, |i| array.get_i64(i)),
        _ => array,
    })
}

/// Swaps the byte order where it differs, and clears the spare bits, which LLVM takes to be 0.
fn to_machine(bytes: &mut [u8], element: ElementType, big_endian: bool) {
    if element.bits() < 8 {
        bytes
            .iter_mut()
            .for_each(|byte| *byte &= (1 << element.bits()) - 1);
    } else if big_endian {
        bytes
            .chunks_exact_mut(element.bytes())
            .for_each(<[u8]>::reverse);
    }
}
