//! Builds a function on tensors an op at a time, and works out each op's result in plain Rust.

use matrix_compiler::{Array, Compiler, ElementType, Target};
use matrix_runtime::{plan::Executable, profile::Profile, vulkan::Device};

#[derive(Clone)]
pub struct Tensor {
    name: String,
    pub element: ElementType,
    /// Each dimension's size, and whether the type hides it.
    pub shape: Vec<(usize, bool)>,
    /// Integers are kept as signed.
    pub data: Vec<f64>,
}

#[derive(Default)]
pub struct Function {
    arguments: Vec<Tensor>,
    lines: Vec<String>,
}

/// What an op's output starts as.
#[derive(Clone, Copy)]
pub enum Start<'a> {
    Empty,
    Fill(f64),
    From(&'a Tensor),
}

impl Tensor {
    fn ty(&self) -> String {
        let size = |&(size, hidden): &(usize, bool)| match hidden {
            true => "?x".into(),
            false => format!("{size}x"),
        };
        let sizes: String = self.shape.iter().map(size).collect();
        format!("tensor<{sizes}{}>", self.element)
    }

    fn array(&self) -> Array {
        let shape: Vec<_> = self.shape.iter().map(|it| it.0).collect();
        match self.element.is_float() {
            true => Array::from_f64(self.element, &shape, |i| self.data[i]),
            false => Array::from_i64(self.element, &shape, |i| self.data[i] as i64),
        }
    }

    /// Rounds or wraps each element to its type.
    fn settled(mut self) -> Self {
        self.data = numbers(&self.array());
        self
    }
}

fn numbers(array: &Array) -> Vec<f64> {
    let number = |i| match array.element().is_float() {
        true => array.get_f64(i),
        false => array.get_i64(i) as f64,
    };
    (0..array.len()).map(number).collect()
}

pub fn literal(number: f64, element: ElementType) -> String {
    match element.is_float() {
        true => format!("{number:.12e} : {element}"),
        false => format!("{number} : {element}"),
    }
}

fn count(shape: &[(usize, bool)]) -> usize {
    shape.iter().map(|it| it.0).product()
}

impl Function {
    pub fn argument(
        &mut self,
        element: ElementType,
        shape: &[(usize, bool)],
        mut draw: impl FnMut() -> f64,
    ) -> Tensor {
        let tensor = Tensor {
            name: format!("%arg{}", self.arguments.len()),
            element,
            shape: shape.into(),
            data: (0..count(shape)).map(|_| draw()).collect(),
        };
        self.arguments.push(tensor.settled());
        self.arguments[self.arguments.len() - 1].clone()
    }

    /// Its type hides no size.
    pub fn constant(
        &mut self,
        element: ElementType,
        shape: &[(usize, bool)],
        draw: impl FnMut() -> f64,
    ) -> Tensor {
        let shape = Vec::from_iter(shape.iter().map(|it| (it.0, false)));
        let mut tensor = self.argument(element, &shape, draw);
        self.arguments.pop();
        let array = tensor.array();
        let mask = if element == ElementType::I4 {
            0xf
        } else {
            0xff
        };
        let bytes = String::from_iter(array.bytes().iter().map(|it| format!("{:02X}", it & mask)));
        tensor.name = self.line(format!(
            "arith.constant dense<\"0x{bytes}\"> : {}",
            tensor.ty()
        ));
        tensor
    }

    fn line(&mut self, text: String) -> String {
        let name = format!("%v{}", self.lines.len());
        self.lines.push(format!("{name} = {text}"));
        name
    }

    fn size(&mut self, tensor: &Tensor, dimension: usize) -> String {
        let index = self.line(format!("arith.constant {dimension} : index"));
        self.line(format!(
            "tensor.dim {}, {index} : {}",
            tensor.name,
            tensor.ty()
        ))
    }

    /// A `linalg.generic` with an einsum's subscripts. A digit in the output is a new loop of that
    /// size, and `k/32` divides. The body's steps see `%a`, `%b`, … and `%out`, and the last gives
    /// the result. `compute` gets the inputs, then the output so far, and the loops' indices.
    pub fn generic(
        &mut self,
        subscripts: &str,
        inputs: &[&Tensor],
        (element, start): (ElementType, Start),
        body: &str,
        compute: impl Fn(&[f64], &[usize]) -> f64,
    ) -> Tensor {
        let (sources, result) = subscripts.split_once("->").unwrap();
        let operands: Vec<_> = sources.split(',').chain([result]).map(parse).collect();
        let mut loops: Vec<_> = operands[inputs.len()].iter().map(|it| it.0).collect();
        let rank = loops.len();
        for &(letter, _) in operands.iter().flatten() {
            if !loops.contains(&letter) {
                loops.push(letter);
            }
        }
        let origin = |letter: char| {
            let mut all = inputs.iter().zip(&operands);
            all.find_map(|(&it, at)| Some((it, at.iter().position(|&it| it == (letter, 1))?)))
        };
        let extent = |&letter: &char| match letter.to_digit(10) {
            Some(size) => (size as usize, false),
            None => origin(letter).map(|(it, i)| it.shape[i]).unwrap(),
        };
        let extents: Vec<_> = loops.iter().map(extent).collect();
        let mut output = Tensor {
            name: String::new(),
            element,
            shape: extents[..rank].into(),
            data: vec![0.0; count(&extents[..rank])],
        };
        let hidden = (0..rank)
            .filter(|&i| extents[i].1)
            .filter_map(|i| origin(loops[i]));
        let sizes: Vec<_> = hidden.map(|(it, i)| self.size(it, i)).collect();
        let ty = output.ty();
        output.name = self.line(format!("tensor.empty({}) : {ty}", sizes.join(", ")));
        match start {
            Start::Empty => {}
            Start::From(tensor) => output = tensor.clone(),
            Start::Fill(number) => {
                let scalar = self.line(format!("arith.constant {}", literal(number, element)));
                let fill = format!(
                    "linalg.fill ins({scalar} : {element}) outs({} : {ty})",
                    output.name
                );
                output.name = self.line(format!("{fill} -> {ty}"));
                output.data.fill(number);
            }
        }

        let place = |letter| loops.iter().position(|&it| it == letter).unwrap();
        let operands: Vec<Vec<_>> = (operands.iter())
            .map(|it| it.iter().map(|&(letter, by)| (place(letter), by)).collect())
            .collect();
        let (mut point, mut elements) = (vec![0; loops.len()], Vec::new());
        for mut number in 0..count(&extents) {
            for (index, (size, _)) in point.iter_mut().zip(&extents).rev() {
                (*index, number) = (number % size, number / size);
            }
            let mut last = 0;
            elements.clear();
            for (tensor, at) in inputs.iter().copied().chain([&output]).zip(&operands) {
                let dimensions = at.iter().zip(&tensor.shape);
                last = dimensions.fold(0, |sum, (&(i, by), size)| sum * size.0 + point[i] / by);
                elements.push(tensor.data[last]);
            }
            output.data[last] = compute(&elements, &point);
        }

        let list = |items: &mut dyn Iterator<Item = String>| Vec::from_iter(items).join(", ");
        let indices = list(&mut (0..loops.len()).map(|i| format!("d{i}")));
        let maps = list(&mut operands.iter().map(|at| {
            let results = list(&mut at.iter().map(|(i, by)| format!("d{i} floordiv {by}")));
            format!("affine_map<({indices}) -> ({results})>")
        }));
        let kind = |i| format!("{:?}", if i < rank { "parallel" } else { "reduction" });
        let kinds = list(&mut (0..loops.len()).map(kind));
        let names = list(&mut inputs.iter().map(|it| it.name.clone()));
        let types = list(&mut inputs.iter().map(|it| it.ty()));
        let arguments = list(
            &mut ('a'..)
                .zip(inputs)
                .map(|(name, it)| format!("%{name}: {}", it.element)),
        );
        let last = body
            .rsplit(';')
            .next()
            .unwrap()
            .split_whitespace()
            .next()
            .unwrap();
        // A body that only names an argument yields it.
        let steps = Vec::from_iter(body.split(';').filter(|it| it.contains(' '))).join("\n");
        let ty = output.ty();
        output.name = self.line(format!(
            "linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}
             ins({names} : {types}) outs({} : {ty}) {{
             ^bb0({arguments}, %out: {element}): {steps}
               linalg.yield {last} : {element}
             }} -> {ty}",
            output.name
        ));
        output.settled()
    }

    /// Joins a dimension with the next.
    pub fn collapse(&mut self, tensor: &Tensor, dimension: usize) -> Tensor {
        let mut result = tensor.clone();
        let (inner, outer) = (result.shape.remove(dimension + 1), result.shape[dimension]);
        result.shape[dimension] = (outer.0 * inner.0, outer.1 || inner.1);
        let (groups, from, to) = (
            groups(result.shape.len(), dimension),
            tensor.ty(),
            result.ty(),
        );
        result.name = self.line(format!(
            "tensor.collapse_shape {} {groups} : {from} into {to}",
            tensor.name
        ));
        result
    }

    /// Splits a dimension in two, with a static size inside.
    pub fn expand(&mut self, tensor: &Tensor, dimension: usize, inner: usize) -> Tensor {
        let (mut result, mut sizes) = (tensor.clone(), Vec::new());
        result.shape[dimension].0 /= inner;
        for (i, (size, hidden)) in result.shape.clone().into_iter().enumerate() {
            sizes.push(match hidden {
                false => size.to_string(),
                true => {
                    let divisor = if i == dimension { inner } else { 1 };
                    let divisor = self.line(format!("arith.constant {divisor} : index"));
                    let whole = self.size(tensor, i);
                    self.line(format!("arith.divui {whole}, {divisor} : index"))
                }
            });
        }
        result.shape.insert(dimension + 1, (inner, false));
        sizes.insert(dimension + 1, inner.to_string());
        let (groups, from, to) = (
            groups(tensor.shape.len(), dimension),
            tensor.ty(),
            result.ty(),
        );
        result.name = self.line(format!(
            "tensor.expand_shape {} {groups} output_shape [{}] : {from} into {to}",
            tensor.name,
            sizes.join(", ")
        ));
        result
    }

    pub fn concatenate(&mut self, [first, second]: [&Tensor; 2], dimension: usize) -> Tensor {
        let (mut result, run) = (first.clone(), count(&first.shape[dimension..]).max(1));
        result.shape[dimension].0 *= 2;
        let pairs = first.data.chunks(run).zip(second.data.chunks(run));
        result.data = pairs.flat_map(|(x, y)| [x, y].concat()).collect();
        let (from, to) = (first.ty(), result.ty());
        result.name = self.line(format!(
            "tensor.concat dim({dimension}) {}, {} : ({from}, {from}) -> {to}",
            first.name, second.name
        ));
        result
    }

    /// `length` elements along the first dimension, `step` apart. The tensor must be static.
    pub fn slice(&mut self, tensor: &Tensor, [first, length, step]: [usize; 3]) -> Tensor {
        let (mut result, run) = (tensor.clone(), count(&tensor.shape[1..]));
        result.shape[0].0 = length;
        let runs = tensor.data.chunks(run).skip(first).step_by(step);
        result.data = runs.take(length).flatten().copied().collect();
        let list = |first, rest| [vec![first], vec![rest; tensor.shape.len() - 1]].concat();
        let sizes = Vec::from_iter(result.shape.iter().map(|it| it.0));
        result.name = self.line(format!(
            "tensor.extract_slice {}{:?} {sizes:?} {:?} : {} to {}",
            tensor.name,
            list(first, 0),
            list(step, 1),
            tensor.ty(),
            result.ty()
        ));
        result
    }

    /// The maximum along the last dimension as PyTorch spells it, beside its unused position.
    pub fn maximum_with_position(&mut self, matrix: &Tensor) -> Tensor {
        let body = "%s = arith.maximumf %a, %out : f32";
        let start = (ElementType::F32, Start::Fill(-1e30));
        let filled = self.generic("rc->r", &[matrix], start, body, |_, _| -1e30);
        self.lines.pop();
        let fill = format!("%v{}", self.lines.len() - 1);
        let (ty, positions) = (filled.ty(), filled.ty().replace("f32", "i64"));
        let zeros = self.line(format!("arith.constant dense<0> : {positions}"));
        let name = format!("%v{}", self.lines.len());
        self.lines.push(format!(
            "{name}:2 = linalg.generic {{iterator_types = [\"parallel\", \"reduction\"], indexing_maps = [
               affine_map<(r, c) -> (r, c)>, affine_map<(r, c) -> (r)>, affine_map<(r, c) -> (r)>]}}
             ins({} : {}) outs({fill}, {zeros} : {ty}, {positions}) {{
             ^bb0(%a: f32, %out: f32, %at: i64):
               %c = linalg.index 1 : index
               %here = arith.index_cast %c : index to i64
               {body}
               %wins = arith.cmpf ogt, %a, %out : f32
               %best = arith.select %wins, %here, %at : i64
               linalg.yield %s, %best : f32, i64
             }} -> ({ty}, {positions})",
            matrix.name,
            matrix.ty()
        ));
        let rows = matrix.data.chunks(matrix.shape[1].0);
        Tensor {
            name: format!("{name}#0"),
            data: rows
                .map(|it| it.iter().copied().fold(-1e30, f64::max))
                .collect(),
            ..filled
        }
    }

    pub fn source(&self, results: &[&Tensor]) -> String {
        let arguments = self
            .arguments
            .iter()
            .map(|it| format!("{}: {}", it.name, it.ty()));
        let names = Vec::from_iter(results.iter().map(|it| it.name.clone())).join(", ");
        let types = Vec::from_iter(results.iter().map(|it| it.ty())).join(", ");
        format!(
            "func.func @f({}) -> ({types}) {{\n{}\nreturn {names} : {types}\n}}",
            Vec::from_iter(arguments).join(", "),
            self.lines.join("\n")
        )
    }

    pub fn inputs(&self) -> Vec<Array> {
        self.arguments.iter().map(Tensor::array).collect()
    }

    /// Runs the function. A result may be off by `tolerance` times one more than its size.
    pub fn check(
        &self,
        device: &Device,
        profile: &Profile,
        results: &[&Tensor],
        tolerance: f64,
    ) -> Executable {
        let source = self.source(results);
        let artifact = Compiler::new(Target::Vulkan)
            .device(profile.clone())
            .compile(&source);
        let artifact = artifact.unwrap_or_else(|error| panic!("{error}\n{source}"));
        self.compare(&artifact.load_on(device).unwrap(), "f", results, tolerance);
        artifact.executable().unwrap().clone()
    }

    pub fn compare(
        &self,
        program: &matrix_compiler::Program,
        name: &str,
        results: &[&Tensor],
        tolerance: f64,
    ) {
        let (source, outputs) = (self.source(results), program.call(name, &self.inputs()));
        let outputs = outputs.unwrap_or_else(|error| panic!("{error}\n{source}"));
        for (output, wanted) in outputs.iter().zip(results) {
            assert_eq!(output.shape(), wanted.array().shape(), "{source}");
            for (i, (given, wanted)) in numbers(output).into_iter().zip(&wanted.data).enumerate() {
                let is_close = (given - wanted).abs() <= tolerance * (1.0 + wanted.abs());
                assert!(
                    is_close || given == *wanted || given.is_nan() && wanted.is_nan(),
                    "element {i} is {given}, not {wanted}, for {:?} in\n{source}",
                    Vec::from_iter(self.arguments.iter().map(|it| &it.shape))
                );
            }
        }
    }
}

/// Each subscript's letter and divisor.
fn parse(operand: &str) -> Vec<(char, usize)> {
    let (mut subscripts, mut rest) = (Vec::new(), operand);
    while let Some(letter) = rest.chars().next() {
        let after = rest[1..].strip_prefix('/');
        let digits = after.map_or(0, |it| it.chars().take_while(char::is_ascii_digit).count());
        subscripts.push((letter, after.map_or(1, |it| it[..digits].parse().unwrap())));
        rest = &after.unwrap_or(&rest[1..])[digits..];
    }
    subscripts
}

/// The reassociation in which just one of `rank` dimensions stands for two.
fn groups(rank: usize, double: usize) -> String {
    let group =
        |i: usize| Vec::from_iter(i + usize::from(i > double)..=i + usize::from(i >= double));
    format!("{:?}", Vec::from_iter((0..rank).map(group)))
}
