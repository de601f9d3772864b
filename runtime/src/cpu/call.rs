//! One call: laying out the arguments, and collecting what the function left.

use std::borrow::Cow;
use std::time::Duration;

use smallvec::SmallVec;

use super::Contract;
use crate::aligned::AlignedBytes;
use crate::array::{byte_count, describe};
use crate::strides::{Shape, Strides, complete_strides, dense_strides, has_layout, reach};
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

    /// Gives what a host function said, if one failed.
    fn run(&mut self, function: usize, frame: &mut [i64]) -> Result<Option<String>>;

    /// Runs it, and gives the time that the code itself took.
    fn time(&mut self, function: usize, frame: &mut [i64]) -> Result<Duration>;

    /// Takes over what the code got from `malloc`, if that is in this process.
    fn adopt(&mut self, _allocation: i64, _data: i64, _length: usize) -> Option<AlignedBytes> {
        None
    }

    /// Frees what the code got from `malloc`.
    fn free(&mut self, address: i64) -> Result<()>;
}

/// The words of a memref as MLIR passes it.
#[derive(Clone, Copy)]
pub(super) struct Descriptor<'f>(&'f [i64]);

/// Room for a dozen matrices.
type Frame = SmallVec<[i64; 96]>;

impl<'f> Descriptor<'f> {
    pub fn frame_words(signature: &Signature) -> usize {
        let parameters = signature.arguments.iter().chain(&signature.results);
        1 + parameters.map(Self::words).sum::<usize>()
    }

    fn words(parameter: &Parameter) -> usize {
        3 + 2 * parameter.shape.len()
    }

    pub fn take(words: &mut &'f [i64], parameter: &Parameter) -> Self {
        let (own, rest) = words.split_at(Self::words(parameter));
        *words = rest;
        Self(own)
    }

    /// Describes memory that the code cannot free.
    fn lend(
        words: &mut [i64],
        data: i64,
        offset: i64,
        shape: &[usize],
        strides: impl IntoIterator<Item = i64>,
    ) {
        (words[1], words[2]) = (data, offset);
        for (i, (&size, stride)) in shape.iter().zip(strides).enumerate() {
            (words[3 + i], words[3 + shape.len() + i]) = (size as i64, stride);
        }
    }

    /// What the caller has to free, if anything.
    fn allocation(self) -> Option<i64> {
        Some(self.0[0]).filter(|it| ![0, GLOBAL].contains(it))
    }

    fn shape(self) -> Shape {
        self.0[3..][..self.strides().len()]
            .iter()
            .map(|&size| size as usize)
            .collect()
    }

    fn strides(self) -> &'f [i64] {
        &self.0[3 + (self.0.len() - 3) / 2..]
    }

    fn first(self, element: ElementType) -> i64 {
        self.0[1].wrapping_add(self.0[2].wrapping_mul(element.bytes() as i64))
    }

    /// # Safety
    ///
    /// Its elements must be in this process, and stay there for `'a`.
    pub unsafe fn view<'a>(self, parameter: &Parameter, is_mutable: bool) -> View<'a> {
        let element = parameter.element;
        if matches!(
            parameter.kind,
            ParameterKind::Scalar | ParameterKind::Vector
        ) {
            let shape: Shape = parameter.shape.iter().flatten().copied().collect();
            return View::dense(element, &shape, self.0[1] as *mut u8, is_mutable);
        }
        let mut view = View::dense(
            element,
            &self.shape(),
            self.first(element) as *mut u8,
            is_mutable,
        );
        view.strides = self.strides().into();
        view
    }
}

pub(super) struct Call<'a, M: ?Sized> {
    memory: &'a mut M,
    function: usize,
    contract: &'a Contract,
    frame: Frame,
    /// Where the results' descriptors start.
    first_result: usize,
    /// Whether some argument was copied in.
    has_copies: bool,
}

impl<'a, M: Memory + ?Sized> Call<'a, M> {
    /// `places` are where the results should go, if the caller has said.
    #[inline]
    pub fn new(
        memory: &'a mut M,
        function: usize,
        contract: &'a Contract,
        arguments: &[View],
        places: &[View],
    ) -> Result<Self> {
        let signature = &contract.signature;
        let mut frame = Frame::from_elem(0, Descriptor::frame_words(signature));
        let (mut at, mut has_copies) = (1, false);
        for (parameter, view) in signature.arguments.iter().zip(arguments) {
            if !lend(memory, parameter, view, &mut frame[at..]) {
                pass_copy(memory, parameter, view, &mut frame[at..])?;
                has_copies = true;
            }
            at += Descriptor::words(parameter);
        }
        let first_result = at;
        for (i, result) in signature.results.iter().enumerate() {
            offer(memory, result, places.get(i), &mut frame[at..])?;
            at += Descriptor::words(result);
        }
        Ok(Self {
            memory,
            function,
            contract,
            frame,
            first_result,
            has_copies,
        })
    }

    /// Runs the function and drops its results.
    pub fn time(&mut self) -> Result<Duration> {
        let before = self.frame.clone();
        let time = self.memory.time(self.function, &mut self.frame)?;
        self.check_status(None)?;
        self.free_results(&[])?;
        self.frame = before;
        Ok(time)
    }

    /// Runs the function, and takes its results.
    pub fn returning(&mut self, arguments: &mut [View]) -> Result<Vec<Array>> {
        self.run()?;
        let (frame, results) = (self.frame.clone(), &self.contract.signature.results);
        let returned = Vec::from_iter(descriptors(&frame[self.first_result..], results));
        let mut adopted = Vec::new();
        let take = |(descriptor, result): (&Descriptor, &Parameter)| {
            let (element, shape) = (result.element, descriptor.shape());
            let is_sole = |own| {
                returned
                    .iter()
                    .filter(|it| it.allocation() == Some(own))
                    .count()
                    == 1
            };
            if let Some(allocation) = descriptor.allocation().filter(|&it| is_sole(it))
                && element.bits() >= 8
                && has_layout(None, &shape, descriptor.strides(), descriptor.0[2])
                && let Some(length @ 1..) = byte_count(element, &shape)
                && let Some(bytes) =
                    self.memory
                        .adopt(allocation, descriptor.first(element), length)
            {
                adopted.push(allocation);
                return Ok(Array::from_parts(element, &shape, bytes));
            }
            fetch(self.memory, *descriptor, element)
        };
        let arrays = returned
            .iter()
            .zip(results)
            .map(take)
            .collect::<Result<_>>();
        self.free_results(&adopted)?;
        self.copy_back(arguments)?;
        arrays
    }

    /// Runs the function, and leaves its results in their places.
    #[inline]
    pub fn filling(&mut self, arguments: &mut [View], places: &mut [View]) -> Result<()> {
        self.run()?;
        let signature = &self.contract.signature;
        let returned = descriptors(&self.frame[self.first_result..], &signature.results);
        let mut wanted = returned
            .zip(places)
            .enumerate()
            .filter(|(_, (_, place))| !place.is_none());
        let outcome = wanted.try_for_each(|(i, (descriptor, place))| {
            let (element, shape) = (place.element(), descriptor.shape());
            signature.check_result_shape(i, &shape, place)?;
            let is_there = self.memory.shares(place.first.addr())
                && descriptor.first(element) == place.first as i64;
            match is_there && has_layout(None, &shape, descriptor.strides(), 0) {
                true => Ok(()),
                false => place.assign(&fetch(self.memory, descriptor, element)?),
            }
        });
        drop(wanted);
        self.free_results(&[])?;
        self.copy_back(arguments).and(outcome)
    }

    #[inline]
    fn run(&mut self) -> Result<()> {
        let complaint = self.memory.run(self.function, &mut self.frame)?;
        self.check_status(complaint)
    }

    #[inline]
    fn check_status(&mut self, complaint: Option<String>) -> Result<()> {
        if self.frame[0] == 0 {
            return Ok(());
        }
        let mut message = Vec::new();
        while let [byte @ 1..=u8::MAX] =
            *self.memory.read(self.frame[0] + message.len() as i64, 1)?
        {
            message.push(byte);
        }
        let parts = [String::from_utf8_lossy(&message).into_owned()]
            .into_iter()
            .chain(complaint);
        Err(Error::Assertion(Vec::from_iter(parts).join(": ")))
    }

    /// Updates the mutable arguments that were copied in.
    #[inline]
    fn copy_back(&mut self, arguments: &mut [View]) -> Result<()> {
        let Contract {
            signature, updates, ..
        } = self.contract;
        let passed = descriptors(&self.frame[1..], &signature.arguments).zip(&signature.arguments);
        for (i, (view, (descriptor, parameter))) in arguments
            .iter_mut()
            .zip(passed)
            .enumerate()
            .filter(|_| self.has_copies)
        {
            let is_lent =
                self.memory.shares(view.first.addr()) && descriptor.0[1] == view.first as i64;
            let is_updated = parameter.kind == ParameterKind::Memref || updates.contains(&Some(i));
            if is_updated && view.is_mutable() && !is_lent {
                view.assign(&fetch(self.memory, descriptor, parameter.element)?)?;
            }
        }
        Ok(())
    }

    /// A result may be a view of an argument, of a global or of another result.
    #[inline]
    fn free_results(&mut self, kept: &[i64]) -> Result<()> {
        let results = descriptors(
            &self.frame[self.first_result..],
            &self.contract.signature.results,
        );
        let allocations = results.filter_map(Descriptor::allocation);
        for (i, allocation) in allocations.clone().enumerate() {
            if !kept.contains(&allocation)
                && !allocations.clone().take(i).any(|it| it == allocation)
            {
                self.memory.free(allocation)?;
            }
        }
        Ok(())
    }
}

fn descriptors<'f>(
    mut words: &'f [i64],
    parameters: &'f [Parameter],
) -> impl Iterator<Item = Descriptor<'f>> + Clone {
    parameters
        .iter()
        .map(move |parameter| Descriptor::take(&mut words, parameter))
}

#[inline]
fn can_share(memory: &(impl Memory + ?Sized), view: &View) -> bool {
    let (element, address) = (view.element(), view.first.addr());
    element.bits() >= 8 && address & (element.bytes() - 1) == 0 && memory.shares(address)
}

/// Passes a view where it lies, if its layout allows.
#[inline]
fn lend(
    memory: &(impl Memory + ?Sized),
    parameter: &Parameter,
    view: &View,
    words: &mut [i64],
) -> bool {
    let (shape, layout) = (view.shape(), parameter.layout.as_ref());
    let can_lend = can_share(memory, view)
        && has_layout(layout, shape, &view.strides, 0)
        && layout.is_none_or(|it| it.offset.unwrap_or(0) == 0);
    if can_lend {
        // Written in place, since a list of strides would take longer than a small kernel.
        let (sizes, strides) = words[3..].split_at_mut(shape.len());
        let (mut dense, given) = (1_i64, &view.strides[..]);
        for (i, &size) in shape.iter().enumerate().rev() {
            sizes[i] = size as i64;
            strides[i] = layout.map_or(dense, |it| it.strides[i].unwrap_or(given[i]));
            dense = dense.saturating_mul(size as i64);
        }
        words[1] = view.first as i64;
    }
    can_lend
}

/// The view's own, but for those of dimensions of one element, which may be anything.
fn strides_to_pass(parameter: &Parameter, view: &View) -> Strides {
    match &parameter.layout {
        None => dense_strides(view.shape()),
        Some(layout) => (layout.strides.iter().zip(&view.strides))
            .map(|(fixed, &given)| fixed.unwrap_or(given))
            .collect(),
    }
}

fn pass_copy(
    memory: &mut (impl Memory + ?Sized),
    parameter: &Parameter,
    view: &View,
    words: &mut [i64],
) -> Result<()> {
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
        Some(layout) if !keeps_strides => complete_strides(layout, shape).ok_or_else(unfit)?,
        _ => strides_to_pass(parameter, view),
    };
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
    let mut dense = view.try_to_array()?;
    let dense = dense.bytes_mut();
    let length =
        byte_count(element, &[count]).filter(|&length| length <= dense.len() + MOST_GAP_BYTES);
    let mut bytes = AlignedBytes::try_zeros(length.ok_or_else(unfit)?)?;
    bytes.fill(GAP);
    to_machine(dense, element, memory.is_big_endian());
    let mut rest = &dense[..];
    for (at, length) in runs(element, shape, &strides, offset - start) {
        bytes[at..][..length].copy_from_slice(&rest[..length]);
        rest = &rest[length..];
    }
    let data = memory.place(&bytes)? - start * element.bytes() as i64;
    Descriptor::lend(words, data, offset, shape, strides);
    Ok(())
}

/// Says where a result may go.
#[inline]
fn offer(
    memory: &mut (impl Memory + ?Sized),
    result: &Parameter,
    place: Option<&View>,
    words: &mut [i64],
) -> Result<()> {
    let is_usable = |it: &&View| {
        !it.is_none() && can_share(memory, it) && has_layout(None, it.shape(), &it.strides, 0)
    };
    let place = place.filter(is_usable);
    match (result.kind, place) {
        (ParameterKind::Scalar | ParameterKind::Vector, _) => {
            let shape: Shape = result.shape.iter().flatten().copied().collect();
            let data = match place {
                Some(place) => place.first as i64,
                None => memory.place(Array::zeros(result.element, &shape).bytes())?,
            };
            Descriptor::lend(words, data, 0, &shape, dense_strides(&shape));
        }
        (ParameterKind::Tensor, Some(place)) => {
            (words[1], words[2]) = (
                place.first as i64,
                byte_count(result.element, place.shape()).unwrap_or(0) as i64,
            );
        }
        _ => {}
    }
    Ok(())
}

fn fetch(
    memory: &mut (impl Memory + ?Sized),
    descriptor: Descriptor,
    element: ElementType,
) -> Result<Array> {
    let (shape, strides) = (&descriptor.shape()[..], descriptor.strides());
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
    let start =
        (descriptor.first(element)).wrapping_add(below.wrapping_mul(element.bytes() as i64));
    let is_big_endian = memory.is_big_endian();
    let bytes = memory.read(start, length)?;
    let pieces = runs(element, shape, strides, -below).map(|(at, length)| &bytes[at..][..length]);
    let mut array = Array::from_pieces(element, shape, pieces)?;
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
