//! Attention in drawn spellings and sizes, with its result in plain Rust.

use matrix_compiler::{
    Array,
    ElementType::{self, F16, F32},
};
use rand::{RngExt, rngs::StdRng, seq::IndexedRandom};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mask {
    None,
    /// A tensor for each batch and key, with -∞ in places.
    Added,
    /// The same with a finite number on the last keys, as for padding.
    Padding,
    Causal,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Softmax {
    Op,
    Steps,
    /// The maximum and the sum keep a dimension of size 1.
    KeptDimensions,
    /// As ONNX has it: on the rows as one dimension, and then reshaped back.
    Flattened,
    /// No softmax: it divides by the sum along the queries.
    SumOfColumns,
}

/// Axes are named `b`atch, `h`ead, `g`roup, `q`uery, `k`ey, `d`epth and `e` for V's rows.
#[derive(Clone, Debug)]
pub struct Case {
    pub sizes: [usize; 7],
    /// The axes whose sizes are dynamic.
    pub dynamic: &'static str,
    /// The order of the axes in Q, K and V.
    pub layouts: [&'static str; 3],
    /// Whether the products are `linalg.batch_matmul` on collapsed copies.
    pub collapses: bool,
    pub mask: Mask,
    pub softmax: Softmax,
    pub scale: f64,
    /// The type of Q, K, V and the weights.
    pub element: ElementType,
}

const AXES: &str = "bhgqkde";

/// A tensor in the source: its name, its axes (`1` is a dimension of size 1) and its element type.
#[derive(Clone)]
struct Tensor(String, String, &'static str);

struct Source<'a> {
    case: &'a Case,
    lines: Vec<String>,
}

impl Source<'_> {
    fn size(&self, axes: &str) -> String {
        match axes.chars().any(|axis| self.case.dynamic.contains(axis)) {
            true => "?".into(),
            false => self.case.count(axes).to_string(),
        }
    }

    /// Upper-case `B` is the batch, the head and the group as one.
    fn ty(&self, Tensor(_, axes, element): &Tensor) -> String {
        let size = |axis: char| self.size(&axis.to_string().replace('B', "bhg")) + "x";
        format!(
            "tensor<{}{element}>",
            axes.chars().map(size).collect::<String>()
        )
    }

    fn op(&mut self, axes: &str, element: &'static str, text: &str) -> Tensor {
        let result = Tensor(format!("%v{}", self.lines.len()), axes.into(), element);
        let text = text.replace("RESULT", &self.ty(&result));
        self.lines.push(format!("{} = {text}", result.0));
        result
    }

    fn start(&mut self, axes: &str, element: &'static str, value: Option<&str>) -> String {
        let dynamic = axes
            .chars()
            .filter(|it| self.size(&it.to_string().replace('B', "bhg")) == "?");
        let sizes: Vec<_> = dynamic.map(|axis| format!("%size_{axis}")).collect();
        let empty = self
            .op(
                axes,
                element,
                &format!("tensor.empty({}) : RESULT", sizes.join(", ")),
            )
            .0;
        value.map_or(empty.clone(), |value| {
            let fill =
                format!("linalg.fill ins({value} : {element}) outs({empty} : RESULT) -> RESULT");
            self.op(axes, element, &fill).0
        })
    }

    /// The body sees `%a`, `%b` and `%out`, and gives `%r`.
    fn generic(
        &mut self,
        inputs: &[&Tensor],
        (axes, element): (&str, &'static str),
        start: Option<&str>,
        body: &str,
    ) -> Tensor {
        let mut loops: Vec<char> = Vec::new();
        for axis in axes
            .chars()
            .chain(inputs.iter().flat_map(|it| it.1.chars()))
        {
            loops.extend((axis != '1' && !loops.contains(&axis)).then_some(axis));
        }
        let list = |items: &mut dyn Iterator<Item = String>| items.collect::<Vec<_>>().join(", ");
        let names = list(&mut loops.iter().map(char::to_string));
        let map = |axes: &str| {
            let subscripts = list(&mut axes.chars().map(|it| it.to_string().replace('1', "0")));
            format!("affine_map<({names}) -> ({subscripts})>")
        };
        let kind = |axis: &char| {
            format!(
                "{:?}",
                if axes.contains(*axis) {
                    "parallel"
                } else {
                    "reduction"
                }
            )
        };
        let out = self.start(axes, element, start);
        let text = format!(
            "linalg.generic {{indexing_maps = [{}, {}], iterator_types = [{}]}} ins({} : {}) outs({out} : RESULT) {{
             ^bb0({}, %out: {element}):\n{body}\nlinalg.yield %r : {element}\n}} -> RESULT",
            list(&mut inputs.iter().map(|it| map(&it.1))),
            map(axes),
            list(&mut loops.iter().map(kind)),
            list(&mut inputs.iter().map(|it| it.0.clone())),
            list(&mut inputs.iter().map(|it| self.ty(it))),
            list(&mut inputs.iter().zip(["%a", "%b"]).map(|(it, name)| format!("{name}: {}", it.2))),
        );
        self.op(axes, element, &text)
    }

    fn product(&mut self, factors: [&Tensor; 2], [rows, inner, columns]: [char; 3]) -> Tensor {
        let axes = format!("bhg{rows}{columns}");
        if !self.case.collapses {
            let body = "%x = arith.extf %a : f16 to f32\n%y = arith.extf %b : f16 to f32
                %p = arith.mulf %x, %y : f32\n%r = arith.addf %out, %p : f32";
            return self.generic(&factors, (&axes, "f32"), Some("%zero"), body);
        }
        const GROUPS: &str = "[[0, 1, 2], [3], [4]]";
        let [x, y] =
            [(factors[0], rows, inner), (factors[1], inner, columns)].map(|(factor, i, j)| {
                let copy = self.generic(
                    &[factor],
                    (&format!("bhg{i}{j}"), "f16"),
                    None,
                    "%r = arith.bitcast %a : f16 to f16",
                );
                let collapse = format!(
                    "tensor.collapse_shape {} {GROUPS} : {} into RESULT",
                    copy.0,
                    self.ty(&copy)
                );
                self.op(&format!("B{i}{j}"), "f16", &collapse)
            });
        let flat = format!("B{rows}{columns}");
        let (start, types) = (
            self.start(&flat, "f32", Some("%zero")),
            [self.ty(&x), self.ty(&y)].join(", "),
        );
        let product = format!(
            "linalg.batch_matmul ins({}, {} : {types}) outs({start} : RESULT) -> RESULT",
            x.0, y.0
        );
        let product = self.op(&flat, "f32", &product);
        let size = |axis: char| {
            self.size(&axis.to_string())
                .replace('?', &format!("%size_{axis}"))
        };
        let shape = axes.chars().map(size).collect::<Vec<_>>().join(", ");
        let expand = format!(
            "tensor.expand_shape {} {GROUPS} output_shape [{shape}] : {} into RESULT",
            product.0,
            self.ty(&product)
        );
        self.op(&axes, "f32", &expand)
    }

    fn flattened_softmax(&mut self, x: &Tensor) -> Tensor {
        let (whole, rows) = (
            self.ty(x),
            format!("tensor<{}x{}xf32>", self.size("bhgq"), self.size("k")),
        );
        let size = |axis: char| match self.case.dynamic.contains(axis) {
            true => format!(
                "%number_{axis} = arith.index_cast %size_{axis} : index to i64
    %infers_{axis} = arith.cmpi slt, %number_{axis}, %nought : i64
    %asked_{axis} = arith.select %infers_{axis}, %nought, %number_{axis} : i64\n"
            ),
            false => format!(
                "%asked_{axis} = arith.constant {} : i64\n",
                self.size(&axis.to_string())
            ),
        };
        let sizes = String::from_iter("bhgqk".chars().map(size));
        self.lines.push(format!(
            "%nought = arith.constant 0 : i64\n{sizes}
    %shape = tensor.from_elements %asked_b, %asked_h, %asked_g, %asked_q, %asked_k : tensor<5xi64>
    %rows = tensor.collapse_shape {} [[0, 1, 2, 3], [4]] : {whole} into {rows}
    %weights = linalg.softmax dimension(1) ins(%rows : {rows}) outs(%rows : {rows}) -> {rows}",
            x.0
        ));
        self.op(
            "bhgqk",
            "f32",
            &format!("tensor.reshape %weights(%shape) : ({rows}, tensor<5xi64>) -> RESULT"),
        )
    }

    fn softmax(&mut self, x: &Tensor) -> Tensor {
        let whole = ("bhgqk", "f32");
        let [top, total] = match self.case.softmax {
            Softmax::Op => {
                let out = self.start(whole.0, whole.1, None);
                let text = format!(
                    "linalg.softmax dimension(4) ins({} : RESULT) outs({out} : RESULT) -> RESULT",
                    x.0
                );
                return self.op(whole.0, whole.1, &text);
            }
            Softmax::Flattened => return self.flattened_softmax(x),
            Softmax::Steps => ["bhgq"; 2],
            Softmax::KeptDimensions => ["bhgq1"; 2],
            Softmax::SumOfColumns => ["bhgq", "bhgk"],
        };
        let top = self.generic(
            &[x],
            (top, "f32"),
            Some("%never"),
            "%r = arith.maximumf %a, %out : f32",
        );
        let shifted = self.generic(&[x, &top], whole, None, "%r = arith.subf %a, %b : f32");
        let powers = self.generic(&[&shifted], whole, None, "%r = math.exp %a : f32");
        let total = self.generic(
            &[&powers],
            (total, "f32"),
            Some("%zero"),
            "%r = arith.addf %a, %out : f32",
        );
        self.generic(
            &[&powers, &total],
            whole,
            None,
            "%r = arith.divf %a, %b : f32",
        )
    }
}

impl Case {
    pub fn draw(rng: &mut StdRng) -> Self {
        let mut pick = |sizes: &[usize]| *sizes.choose(rng).unwrap();
        let sizes = [
            &[1, 2][..],
            &[1, 3],
            &[1, 2],
            &[16, 37, 64, 130],
            &[5, 32, 64, 97, 200],
            &[16, 32, 48],
            &[16, 64],
        ]
        .map(&mut pick);
        Self {
            sizes,
            dynamic: ["", "", "qk", "bqk", "k"][pick(&[0, 1, 2, 3, 4])],
            layouts: [["bhgqd", "bqhgd"], ["bhkd", "bhdk"], ["bhke", "bkhe"]]
                .map(|it| it[pick(&[0, 1])]),
            collapses: pick(&[0, 1]) == 1,
            mask: [Mask::None, Mask::Added, Mask::Causal][pick(&[0, 1, 2])],
            softmax: [Softmax::Op, Softmax::Steps, Softmax::KeptDimensions][pick(&[0, 1, 2])],
            // The larger spreads the scores so far that references are raised again and again.
            scale: [0.25, 8.0][pick(&[0, 1])],
            element: F16,
        }
    }

    pub fn shape(&self, axes: &str) -> Vec<usize> {
        axes.chars()
            .map(|axis| AXES.find(axis).map_or(1, |i| self.sizes[i]))
            .collect()
    }

    fn count(&self, axes: &str) -> usize {
        self.shape(axes).iter().product()
    }

    pub fn source(&self) -> String {
        let source = self.source_in_halves();
        if self.element != F32 {
            return source.replace("f16", self.element.name());
        }
        let source = source
            .replace("f16", "f32")
            .replace("arith.extf", "arith.bitcast");
        source.replace("arith.truncf", "arith.bitcast")
    }

    fn source_in_halves(&self) -> String {
        let mut it = Source {
            case: self,
            lines: Vec::new(),
        };
        let [q, k, v] =
            [0, 1, 2].map(|i| Tensor(format!("%factor{i}"), self.layouts[i].into(), "f16"));
        let (mask, whole) = (Tensor("%mask".into(), "bk".into(), "f32"), ("bhgqk", "f32"));
        for (axis, tensor) in [('b', &q), ('q', &q), ('k', &k)] {
            let (position, ty) = (tensor.1.find(axis).unwrap(), it.ty(tensor));
            it.lines
                .push(format!("%at_{axis} = arith.constant {position} : index"));
            it.lines.push(format!(
                "%size_{axis} = tensor.dim {}, %at_{axis} : {ty}",
                tensor.0
            ));
        }
        let products = it.product([&q, &k], ['q', 'd', 'k']);
        let scaled = it.generic(
            &[&products],
            whole,
            None,
            "%r = arith.mulf %a, %scale : f32",
        );
        let scores = match self.mask {
            Mask::None => scaled,
            Mask::Added | Mask::Padding => it.generic(
                &[&scaled, &mask],
                whole,
                None,
                "%r = arith.addf %a, %b : f32",
            ),
            Mask::Causal => {
                let body = "%i = linalg.index 3 : index\n%j = linalg.index 4 : index
                    %seen = arith.cmpi ule, %j, %i : index\n%r = arith.select %seen, %a, %never : f32";
                it.generic(&[&scaled], whole, None, body)
            }
        };
        let weights = it.softmax(&scores);
        let weights = it.generic(
            &[&weights],
            ("bhgqk", "f16"),
            None,
            "%r = arith.truncf %a : f32 to f16",
        );
        let result = it.product([&weights, &v], ['q', 'k', 'e']);
        let parameters =
            [&q, &k, &v, &mask].map(|tensor| format!("{}: {}", tensor.0, it.ty(tensor)));
        format!(
            "func.func @attend({}, %scale: f32) -> {ty} {{
             %zero = arith.constant 0.0 : f32\n%never = arith.constant 0xFF800000 : f32
             %heads = arith.constant {} : index\n{}\nreturn {} : {ty}\n}}",
            parameters.join(", "),
            self.count("hg"),
            it.lines.join("\n").replacen(
                "%at_q =",
                "%size_B = arith.muli %size_b, %heads : index\n%at_q =",
                1
            ),
            result.0,
            ty = it.ty(&result),
        )
    }

    pub fn arguments(&self, rng: &mut StdRng) -> Vec<Array> {
        let factor = |axes| {
            Array::from_f64(self.element, &self.shape(axes), |_| {
                rng.random_range(-1.0..1.0)
            })
        };
        let mut arguments = Vec::from(self.layouts.map(factor));
        // The first batch has whole blocks masked, or even every key.
        let masks = |i| {
            if self.mask == Mask::Padding && 3 * (i % self.count("k")) > self.count("k") {
                -1e30
            } else if self.mask != Mask::Padding && i < self.count("k").min(70) {
                f64::NEG_INFINITY
            } else {
                rng.random_range(-3.0..3.0)
            }
        };
        arguments.push(Array::from_f64(F32, &self.shape("bk"), masks));
        arguments.push(Array::from_f64(F32, &[], |_| self.scale));
        arguments
    }

    fn expected(&self, arguments: &[Array]) -> Vec<f64> {
        let [_, heads, groups, queries, keys, depth, width] = self.sizes;
        let read = |i: usize, point: [usize; 7]| {
            let digits = self.layouts[i].chars().map(|axis| AXES.find(axis).unwrap());
            arguments[i].get_f64(digits.fold(0, |at, axis| at * self.sizes[axis] + point[axis]))
        };
        let mut result = Vec::new();
        for batch in 0..self.count("bhg") {
            let (b, h, g) = (
                batch / groups / heads,
                batch / groups % heads,
                batch % groups,
            );
            let score = |q, k| {
                let products = (0..depth)
                    .map(|d| [b, h, g, q, k, d, 0])
                    .map(|at| read(0, at) * read(1, at));
                let score = products.sum::<f64>() * self.scale;
                match self.mask {
                    Mask::Added | Mask::Padding => score + arguments[3].get_f64(b * keys + k),
                    Mask::Causal if k > q => f64::NEG_INFINITY,
                    _ => score,
                }
            };
            let powers = |q| {
                let scores: Vec<_> = (0..keys).map(|k| score(q, k)).collect();
                let top = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
                scores.iter().map(|score| (score - top).exp()).collect()
            };
            let powers: Vec<Vec<f64>> = (0..queries).map(powers).collect();
            for row in &powers {
                let total = |k: usize| match self.softmax {
                    Softmax::SumOfColumns => powers.iter().map(|row| row[k]).sum::<f64>(),
                    _ => row.iter().sum(),
                };
                let weights: Vec<_> = (0..keys).map(|k| row[k] / total(k)).collect();
                let sum = |e| {
                    (0..keys)
                        .map(|k| weights[k] * read(2, [b, h, g, 0, k, 0, e]))
                        .sum::<f64>()
                };
                result.extend((0..width).map(sum));
            }
        }
        result
    }

    pub fn compare(&self, arguments: &[Array], given: &Array) {
        assert_eq!(given.shape(), self.shape("bhgqe"));
        let tolerance = if self.element == F32 { 2e-5 } else { 2e-3 };
        for (i, wanted) in self.expected(arguments).into_iter().enumerate() {
            let given = given.get_f64(i);
            let agrees = (given - wanted).abs() < tolerance || given.is_nan() && wanted.is_nan();
            assert!(agrees, "element {i} is {given}, not {wanted}: {self:?}");
        }
    }
}

pub const PLAIN: Case = Case {
    sizes: [1, 2, 1, 40, 70, 16, 16],
    dynamic: "",
    layouts: ["bhgqd", "bhkd", "bhke"],
    collapses: false,
    mask: Mask::None,
    softmax: Softmax::Steps,
    scale: 0.25,
    element: F16,
};
