//! A matmul on windows of larger buffers, checked bit for bit, surroundings included.

use matrix_compiler::{Array, Compiler, ElementType, Target};
use matrix_runtime::{
    plan::Executable,
    profile::Profile,
    vulkan::{Argument, Device, DeviceOptions, Program},
};
use rand::{RngExt, SeedableRng, rngs::StdRng};

/// The factors' element type and whether each is signed, and the sum's type.
pub type Types = (ElementType, [bool; 2], ElementType);

pub const HALVES: Types = (ElementType::F16, [true; 2], ElementType::F32);

pub const fn bytes(signed: [bool; 2]) -> Types {
    (ElementType::I8, signed, ElementType::I32)
}

/// `C += A·B`, and if `fused`, then `C = max(C·scale[m] + bias[n], 0)`.
#[derive(Clone, Copy, Debug)]
pub struct Gemm {
    pub types: Types,
    /// Whether A and B are column-major.
    pub transposed: [bool; 2],
    /// Static M, N and K, with dense operands. Otherwise sizes, strides and offsets are dynamic.
    pub size: Option<[usize; 3]>,
    pub fused: bool,
}

pub const DYNAMIC: Gemm = Gemm {
    types: HALVES,
    transposed: [false; 2],
    size: None,
    fused: false,
};

pub fn device() -> Device {
    let mut options = DeviceOptions::from_environment();
    options.validate = true;
    Device::open_with(&options).unwrap()
}

/// A matrix in a buffer that has `gap` more elements before it and after each line.
struct Window {
    buffer: Vec<i64>,
    shape: [usize; 2],
    strides: [usize; 2],
    offset: usize,
}

impl Window {
    fn new(
        shape: [usize; 2],
        transposed: bool,
        gap: usize,
        draw: impl FnMut(usize) -> i64,
    ) -> Self {
        let pitch = shape[usize::from(!transposed)] + gap;
        Self {
            buffer: (0..gap + pitch * shape[usize::from(transposed)])
                .map(draw)
                .collect(),
            shape,
            strides: if transposed { [1, pitch] } else { [pitch, 1] },
            offset: gap,
        }
    }

    fn position(&self, row: usize, column: usize) -> usize {
        self.offset + row * self.strides[0] + column * self.strides[1]
    }

    fn at(&self, row: usize, column: usize) -> i64 {
        self.buffer[self.position(row, column)]
    }

    /// Floats round the window are NaN, so that using one shows.
    fn array(&self, element: ElementType) -> Array {
        let shape = [self.buffer.len()];
        if !element.is_float() {
            return Array::from_i64(element, &shape, |i| self.buffer[i]);
        }
        let mut values = vec![f64::NAN; shape[0]];
        for i in 0..self.shape[0] * self.shape[1] {
            let position = self.position(i / self.shape[1], i % self.shape[1]);
            values[position] = self.buffer[position] as f64;
        }
        Array::from_f64(element, &shape, |i| values[i])
    }
}

impl Gemm {
    fn memref(&self, element: ElementType, sides: [Option<usize>; 2], transposed: bool) -> String {
        let number = |side: Option<usize>| match (self.size, side) {
            (_, None) => "1".into(),
            (Some(size), Some(i)) => size[i].to_string(),
            (None, _) => "?".into(),
        };
        let ([rows, columns], offset) = (
            sides.map(number),
            if self.size.is_some() { "0" } else { "?" },
        );
        let pitch = |side| if self.size.is_some() { side } else { "?" };
        let strides = match transposed {
            true => format!("1, {}", pitch(&rows)),
            false => format!("{}, 1", pitch(&columns)),
        };
        format!("memref<{rows}x{columns}x{element}, strided<[{strides}], offset: {offset}>>")
    }

    fn source(&self) -> String {
        let ((element, signed, sum), [m, n, k]) = (self.types, [0, 1, 2].map(Some));
        let a = self.memref(element, [m, k], self.transposed[0]);
        let b = self.memref(element, [k, n], self.transposed[1]);
        let c = self.memref(sum, [m, n], false);
        let (scale, bias) = (
            self.memref(sum, [m, None], true),
            self.memref(sum, [None, n], false),
        );
        let [x, y] = [0, 1].map(|i| match (element == sum, element.is_float(), signed[i]) {
            (true, ..) => "bitcast",
            (_, true, _) => "extf",
            (.., true) => "extsi",
            (.., false) => "extui",
        });
        let (f, max, zero) = if sum.is_float() {
            ("f", "maximumf", "0.0")
        } else {
            ("i", "maxsi", "0")
        };
        let epilogue = format!(
            r#"%zero = arith.constant {zero} : {sum}
            linalg.generic {{iterator_types = ["parallel", "parallel"], indexing_maps = [
                affine_map<(m, n) -> (m, 0)>, affine_map<(m, n) -> (0, n)>, affine_map<(m, n) -> (m, n)>]}}
                ins(%scale, %bias : {scale}, {bias}) outs(%c : {c}) {{
            ^bb0(%s: {sum}, %t: {sum}, %z: {sum}):
              %0 = arith.mul{f} %z, %s : {sum}
              %1 = arith.add{f} %0, %t : {sum}
              %2 = arith.{max} %1, %zero : {sum}
              linalg.yield %2 : {sum}
            }}"#
        );
        format!(
            r#"func.func @gemm(%a: {a}, %b: {b}, %c: {c}, %scale: {scale}, %bias: {bias}) {{
            linalg.generic {{iterator_types = ["parallel", "parallel", "reduction"], indexing_maps = [
                affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]}}
                ins(%a, %b : {a}, {b}) outs(%c : {c}) {{
            ^bb0(%x: {element}, %y: {element}, %z: {sum}):
              %0 = arith.{x} %x : {element} to {sum}
              %1 = arith.{y} %y : {element} to {sum}
              %2 = arith.mul{f} %0, %1 : {sum}
              %3 = arith.add{f} %z, %2 : {sum}
              linalg.yield %3 : {sum}
            }}
            {}
            return
            }}"#,
            if self.fused { &epilogue } else { "" }
        )
    }

    pub fn compile(&self, profile: &Profile) -> Executable {
        let has_engine = self.types.0.bits() < 32 && !profile.multiplies.is_empty();
        let compiler = Compiler::new(Target::Vulkan)
            .device(profile.clone())
            .require_engine(has_engine);
        let artifact = compiler.compile(self.source());
        artifact
            .unwrap_or_else(|error| panic!("{self:?}: {error}"))
            .executable()
            .unwrap()
            .clone()
    }

    /// Compiles once, and checks each size with each gap.
    pub fn check(
        &self,
        device: &Device,
        profile: &Profile,
        calls: &[([usize; 3], usize)],
    ) -> Executable {
        let executable = self.compile(profile);
        let program = device.load(&executable).unwrap();
        for &(size, gap) in calls {
            self.check_call(device, &program, size, gap);
        }
        executable
    }

    fn check_call(&self, device: &Device, program: &Program, [m, n, k]: [usize; 3], gap: usize) {
        let ((element, signed, sum), mut rng) = (self.types, StdRng::seed_from_u64(7));
        let mut window = |shape, transposed, range: std::ops::RangeInclusive<i64>| {
            Window::new(shape, transposed, gap, |_| rng.random_range(range.clone()))
        };
        let range = |i: usize| match (element.is_float(), signed[i]) {
            (true, _) => -2..=3,
            (false, true) => -128..=127,
            (false, false) => 0..=255,
        };
        let (a, b) = (
            window([m, k], self.transposed[0], range(0)),
            window([k, n], self.transposed[1], range(1)),
        );
        let [mut c, scale, bias] = [([m, n], false), ([m, 1], true), ([1, n], false)]
            .map(|(shape, transposed)| window(shape, transposed, -3..=3));

        let given = [
            (&a, element),
            (&b, element),
            (&c, sum),
            (&scale, sum),
            (&bias, sum),
        ];
        let buffers = given.map(|(window, element)| device.upload(&window.array(element)).unwrap());
        let views = [0, 1, 2, 3, 4].map(|i| {
            let Window {
                shape,
                strides,
                offset,
                ..
            } = given[i].0;
            buffers[i]
                .view(*offset as i64, shape, &strides.map(|it| it as i64))
                .unwrap()
        });
        program
            .call("gemm", &views.each_ref().map(Argument::Array))
            .unwrap();

        for (row, column) in (0..m * n).map(|i| (i / n, i % n)) {
            let products = (0..k).map(|i| a.at(row, i) * b.at(i, column));
            let (total, position) = (
                c.at(row, column) + products.sum::<i64>(),
                c.position(row, column),
            );
            c.buffer[position] = match self.fused {
                true => (total * scale.at(row, 0) + bias.at(0, column)).max(0),
                false => total,
            };
        }
        let (given, wanted) = (buffers[2].download().unwrap(), c.array(sum));
        let differs = |&i: &usize| {
            given.get_bits(i) != wanted.get_bits(i) && given.get_f64(i) != wanted.get_f64(i)
        };
        let wrong = (0..wanted.len())
            .find(differs)
            .map(|i| (i, given.get_f64(i), wanted.get_f64(i)));
        assert_eq!(wrong, None, "{self:?} at {m}x{n}x{k} with gaps of {gap}");
    }
}
