//! Draws products with encoded weights. The numbers are small, so every sum is exact.

use crate::tensors::{Function, Start, Tensor};
use matrix_compiler::ElementType::{self, BF16, F16, F32, F64, I4, I8, I16, I32};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

pub type Size = (usize, bool);

pub struct Draw {
    pub rng: StdRng,
    pub f: Function,
    /// The weights' subscripts and sizes.
    pub letters: &'static str,
    pub shape: Vec<Size>,
    /// The dimension of K, and the length of a group along it.
    pub along: usize,
    pub group: usize,
    /// Whether the weights and their scales are constants, and not arguments.
    pub is_constant: bool,
    /// Whether the first argument is marked to be packed.
    pub is_packed: bool,
}

impl Draw {
    pub fn new(seed: u64) -> Self {
        let mut rng = StdRng::seed_from_u64(seed);
        let letters = *["nk", "nk", "kn", "bnk", "bkn"].choose(&mut rng).unwrap();
        let group = *[8, 16, 32, 32, 64, 24].choose(&mut rng).unwrap();
        let mut size = |letter| {
            let sizes: &[usize] = match letter {
                'b' => &[2, 3],
                'n' => &[1, 7, 16, 37, 64, 96],
                _ => &[1, 2, 3, 8, 17, 40].map(|it| it * group),
            };
            (*sizes.choose(&mut rng).unwrap(), rng.random_bool(0.2))
        };
        Self {
            shape: letters.chars().map(&mut size).collect(),
            along: letters.find('k').unwrap(),
            f: Function::default(),
            rng,
            letters,
            group,
            is_constant: false,
            is_packed: false,
        }
    }

    pub fn of_constants(seed: u64) -> Self {
        let mut draw = Self::new(seed);
        draw.shape.iter_mut().for_each(|it| it.1 = false);
        // SME takes one row only if the weights are wide.
        if draw.rng.random_bool(0.3) && draw.shape[draw.along].0 <= 256 {
            draw.shape[draw.letters.find('n').unwrap()].0 = draw.pick(&[128, 150, 530]);
        }
        Self {
            is_constant: true,
            ..draw
        }
    }

    pub fn parameter(&mut self, element: ElementType, shape: &[Size], range: [i64; 2]) -> Tensor {
        if !self.is_constant {
            return self.argument(element, shape, range);
        }
        let rng = &mut self.rng;
        (self.f).constant(element, shape, || {
            rng.random_range(range[0]..=range[1]) as f64
        })
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.rng).unwrap()
    }

    pub fn argument(
        &mut self,
        element: ElementType,
        shape: &[Size],
        [least, most]: [i64; 2],
    ) -> Tensor {
        let rng = &mut self.rng;
        (self.f).argument(element, shape, || rng.random_range(least..=most) as f64)
    }

    /// The weights' shape, with K divided.
    pub fn divided(&self, by: usize) -> Vec<Size> {
        let mut shape = self.shape.clone();
        shape[self.along].0 = shape[self.along].0.div_ceil(by);
        shape
    }

    pub fn map(
        &mut self,
        input: &Tensor,
        element: ElementType,
        body: &str,
        compute: impl Fn(f64) -> f64,
    ) -> Tensor {
        let letters = &"pqrs"[..input.shape.len()];
        let (subscripts, output) = (format!("{letters}->{letters}"), (element, Start::Empty));
        (self.f).generic(&subscripts, &[input], output, body, |x, _| compute(x[0]))
    }

    /// Fields of 2 or 4 bits, from the lowest of each word up. `run` words go by between two.
    fn unpacked(&mut self) -> Tensor {
        let (word, bits) = self.pick(&[(I8, 4), (I8, 4), (I8, 2), (I16, 4), (I32, 4)]);
        let (width, signed) = (word.bits(), self.rng.random_bool(0.4));
        let fields = (width / bits) as usize;
        let run = self.pick(&[1, self.group / fields]);
        let limit = 1 << (width - 1);
        let packed = self.parameter(word, &self.divided(fields), [-limit, limit - 1]);
        let field = move |word: f64, i: usize| {
            let top = (word as i64) << (64 - bits * (i as u32 + 1));
            (if signed {
                top >> (64 - bits)
            } else {
                (top as u64 >> (64 - bits)) as i64
            }) as f64
        };
        let shift = self.pick(&["shrui", "shrsi"]);
        let extract = |index: &str| {
            let at = format!(
                "{index}; %i = arith.index_cast %h : index to {word}; %bits = arith.constant {bits} : {word};
                 %at = arith.muli %i, %bits : {word}"
            );
            match signed {
                true => format!(
                    "{at}; %rest = arith.constant {} : {word}; %up = arith.subi %rest, %at : {word};
                     %top = arith.shli %a, %up : {word}; %s = arith.shrsi %top, %rest : {word}",
                    width - bits
                ),
                false => format!(
                    "{at}; %low = arith.{shift} %a, %at : {word}; %mask = arith.constant {} : {word};
                     %s = arith.andi %low, %mask : {word}",
                    (1 << bits) - 1
                ),
            }
        };
        let (along, letters) = (self.along, self.letters);
        let runs = self.f.expand(&packed, along, run);
        let unpacked = if fields == 2 && self.rng.random_bool(0.4) {
            let [low, high] = [0, 1].map(|i| {
                let body = extract(&format!("%h = arith.constant {i} : index"));
                self.map(&runs, word, &body, |word| field(word, i))
            });
            self.f.concatenate([&low, &high], along + 1)
        } else {
            let [from, to] =
                ["kj".into(), format!("k{fields}j")].map(|it| letters.replace('k', &it));
            let body = extract(&format!("%h = linalg.index {} : index", along + 1));
            let compute = |x: &[f64], at: &[usize]| field(x[0], at[along + 1]);
            let apart = (self.f).generic(
                &format!("{from}->{to}"),
                &[&runs],
                (word, Start::Empty),
                &body,
                compute,
            );
            self.f.collapse(&apart, along + 1)
        };
        self.f.collapse(&unpacked, along)
    }

    /// Combines each weight with a number for the tensor, its channel or its group.
    fn apply(
        &mut self,
        weights: &Tensor,
        other: ElementType,
        range: [i64; 2],
        body: &str,
        compute: fn(f64, f64) -> f64,
    ) -> Tensor {
        let (letters, output) = (self.letters, (weights.element, Start::Empty));
        let (mut input, mut own) = (weights.clone(), letters.to_owned());
        let kind = self.rng.random_range(0..5);
        let (subscripts, shape) = match kind {
            0 => (String::new(), Vec::new()),
            1 => ("n".into(), vec![self.shape[letters.find('n').unwrap()]]),
            2 => {
                let group = self.pick(&[
                    self.group,
                    self.group,
                    if self.is_packed { self.group } else { 5 },
                ]);
                (
                    letters.replace('k', &format!("k/{group}")),
                    self.divided(group),
                )
            }
            _ => {
                (input, own) = (
                    self.f.expand(weights, self.along, self.group),
                    letters.replace('k', "kj"),
                );
                (letters.into(), self.divided(self.group))
            }
        };
        let (other, subscripts) = (
            self.parameter(other, &shape, range),
            format!("{own},{subscripts}->{own}"),
        );
        let result = (self.f).generic(&subscripts, &[&input, &other], output, body, |x, _| {
            compute(x[0], x[1])
        });
        if kind > 2 {
            self.f.collapse(&result, self.along)
        } else {
            result
        }
    }

    pub fn integers(&mut self) -> Tensor {
        let mut weights = match self.rng.random_range(0..5) {
            0 => self.parameter(I4, &self.shape.clone(), [-8, 7]),
            1 => {
                let limit = self.pick(&[128, 64]);
                self.parameter(I8, &self.shape.clone(), [-limit, limit - 1])
            }
            _ => self.unpacked(),
        };
        if weights.element != I32 && self.rng.random_bool(0.4) {
            weights = self.converted(&weights, I32, ["extsi", "extui"]);
        }
        let ty = weights.element;
        match self.rng.random_range(0..4) {
            0 => self.map(
                &weights,
                ty,
                &format!("%z = arith.constant 7 : {ty}; %s = arith.subi %a, %z : {ty}"),
                |x| x - 7.0,
            ),
            1 if ty == I32 => {
                let body = "%z = arith.extsi %b : i8 to i32; %s = arith.subi %a, %z : i32";
                self.apply(&weights, I8, [-128, 127], body, |x, z| x - z)
            }
            1 => self.apply(
                &weights,
                ty,
                [-8, 7],
                &format!("%s = arith.subi %a, %b : {ty}"),
                |x, z| x - z,
            ),
            _ => weights,
        }
    }

    /// Bytes and nibbles are read as signed or as unsigned.
    pub fn converted(&mut self, integers: &Tensor, to: ElementType, ops: [&str; 2]) -> Tensor {
        let from = integers.element;
        let unsigned = from.bits() <= 8 && self.rng.random_bool(0.5);
        let body = format!(
            "%s = arith.{} %a : {from} to {to}",
            ops[usize::from(unsigned)]
        );
        self.map(integers, to, &body, |x| {
            if unsigned {
                x.rem_euclid(2_f64.powi(from.bits() as i32))
            } else {
                x
            }
        })
    }

    pub fn weights(&mut self) -> Tensor {
        let kind = self.rng.random_range(0..8);
        if kind < 2 {
            let (ty, extra) = (self.pick(&[F16, BF16, F32, F64]), self.pick(&[0, 0, 1, 2]));
            self.shape[self.along].0 += extra;
            // A CPU's partial sums in 16 bits wouldn't be exact.
            let weights = self.parameter(ty, &self.shape.clone(), [-9, 9]);
            return match ty.bits() == 16 && (self.is_constant || self.rng.random_bool(0.6)) {
                true => self.map(
                    &weights,
                    F32,
                    &format!("%s = arith.extf %a : {ty} to f32"),
                    |x| x,
                ),
                false => weights,
            };
        }
        let integers = self.integers();
        match kind {
            2 if integers.element == I32 => integers,
            2 => self.converted(&integers, I32, ["extsi", "extui"]),
            3 => {
                let halves = self.converted(&integers, F16, ["sitofp", "uitofp"]);
                let scaled = self.apply(
                    &halves,
                    F16,
                    [-2, 2],
                    "%s = arith.mulf %a, %b : f16",
                    |x, y| x * y,
                );
                self.map(&scaled, F32, "%s = arith.extf %a : f16 to f32", |x| x)
            }
            _ => {
                let floats = self.converted(&integers, F32, ["sitofp", "uitofp"]);
                let body = "%d = arith.extf %b : f16 to f32; %s = arith.mulf %a, %d : f32";
                self.apply(&floats, F16, [-3, 3], body, |x, y| x * y)
            }
        }
    }

    /// Several rows times bytes, halves or floats that are made from narrower weights.
    pub fn product_of_rows(&mut self) -> Tensor {
        let (integers, letters) = (self.integers(), self.letters);
        let (weights, sum, extend) = match self.pick(&[I8, F16, F16, F32]) {
            I8 if integers.element == I8 => (integers, I32, "extsi"),
            ty => {
                let (ty, extend) = if ty == F16 {
                    (F16, "extf")
                } else {
                    (F32, "bitcast")
                };
                let floats = self.converted(&integers, ty, ["sitofp", "uitofp"]);
                let body = format!("%s = arith.mulf %a, %b : {ty}");
                (
                    self.apply(&floats, ty, [-2, 2], &body, |x, y| x * y),
                    F32,
                    extend,
                )
            }
        };
        let (ty, batch) = (weights.element, &letters[..letters.len() - 2]);
        let rows = self.pick(&[
            (2, false),
            (3, false),
            (16, false),
            (40, false),
            (1, true),
            (2, true),
            (40, true),
        ]);
        let rows = self.argument(
            ty,
            &[&self.shape[..batch.len()], &[rows, self.shape[self.along]]].concat(),
            [-2, 2],
        );
        let suffix = if ty.is_float() { 'f' } else { 'i' };
        let body = format!(
            "%x = arith.{extend} %a : {ty} to {sum}; %y = arith.{extend} %b : {ty} to {sum};
             %p = arith.mul{suffix} %x, %y : {sum}; %s = arith.add{suffix} %out, %p : {sum}"
        );
        let (subscripts, output) = (
            format!("{batch}mk,{letters}->{batch}mn"),
            (sum, Start::Fill(0.0)),
        );
        (self.f).generic(&subscripts, &[&rows, &weights], output, &body, |x, _| {
            x[2] + x[0] * x[1]
        })
    }

    /// Some rows times the first argument, which is only widened, and perhaps transposed.
    pub fn product_with_narrow_argument(&mut self, is_scaled: bool) -> Tensor {
        let (stored, ty) = self.pick(&[
            (I4, I32),
            (I4, F32),
            (I8, I32),
            (I8, F32),
            (I8, F32),
            (I16, F32),
            (I8, F64),
            (F16, F32),
            (BF16, F32),
        ]);
        let mut weights = self.argument(stored, &self.shape.clone(), [-8, 7]);
        weights = match (stored.is_float(), ty) {
            (true, _) => self.map(
                &weights,
                ty,
                &format!("%s = arith.extf %a : {stored} to {ty}"),
                |x| x,
            ),
            (_, I32) => self.converted(&weights, ty, ["extsi", "extui"]),
            _ => self.converted(&weights, ty, ["sitofp", "uitofp"]),
        };
        if ty == F32 && !stored.is_float() && is_scaled {
            let body = "%d = arith.extf %b : f16 to f32; %s = arith.mulf %a, %d : f32";
            weights = self.apply(&weights, F16, [-3, 3], body, |x, y| x * y);
        }
        let (mut letters, batch) = (
            self.letters.to_owned(),
            &self.letters[..self.letters.len() - 2],
        );
        if self.rng.random_bool(0.4) {
            let turned =
                batch.to_owned() + &String::from_iter(letters[batch.len()..].chars().rev());
            let subscripts = format!("{letters}->{turned}");
            weights = (self.f).generic(
                &subscripts,
                &[&weights],
                (ty, Start::Empty),
                "%a",
                |x, _| x[0],
            );
            letters = turned;
        }
        let rows = (self.pick(&[1, 1, 3, 19]), self.rng.random_bool(0.2));
        let shape = [&self.shape[..batch.len()], &[rows, self.shape[self.along]]].concat();
        let (rows, f) = (
            self.argument(ty, &shape, [-2, 2]),
            if ty.is_float() { 'f' } else { 'i' },
        );
        let body = format!("%p = arith.mul{f} %a, %b : {ty}; %s = arith.add{f} %out, %p : {ty}");
        let (subscripts, output) = (
            format!("{batch}mk,{letters}->{batch}mn"),
            (ty, Start::Fill(0.0)),
        );
        (self.f).generic(&subscripts, &[&rows, &weights], output, &body, |x, _| {
            x[2] + x[0] * x[1]
        })
    }

    pub fn product(&mut self) -> Tensor {
        let weights = self.weights();
        let (ty, letters) = (weights.element, self.letters);
        let (batch, suffix) = (
            &letters[..letters.len() - 2],
            if ty.is_float() { 'f' } else { 'i' },
        );
        let shape = [
            &self.shape[..batch.len()],
            &[(1, false), self.shape[self.along]],
        ]
        .concat();
        let row = self.argument(ty, &shape, [-2, 2]);
        let n = self.shape[letters.find('n').unwrap()];
        let old = self.argument(ty, &[&shape[..=batch.len()], &[n]].concat(), [-5, 5]);
        let start = self.pick(&[Start::Fill(0.0), Start::Fill(3.0), Start::From(&old)]);
        let (combiner, sign) =
            self.pick(&[("add", 1.0), ("add", 1.0), ("add", 1.0), ("sub", -1.0)]);
        let body = format!(
            "%p = arith.mul{suffix} %a, %b : {ty}; %s = arith.{combiner}{suffix} %out, %p : {ty}"
        );
        let subscripts = format!("{batch}mk,{letters}->{batch}mn");
        let compute = |x: &[f64], _: &[usize]| x[2] + sign * x[0] * x[1];
        let sums = (self.f).generic(&subscripts, &[&row, &weights], (ty, start), &body, compute);
        if self.rng.random_bool(0.5) {
            return sums;
        }
        let (bias, body) = (
            self.argument(ty, &[n], [-5, 5]),
            format!("%s = arith.add{suffix} %a, %b : {ty}"),
        );
        let subscripts = format!("{batch}mn,n->{batch}mn");
        (self.f).generic(
            &subscripts,
            &[&sums, &bias],
            (ty, Start::Empty),
            &body,
            |x, _| x[0] + x[1],
        )
    }
}
