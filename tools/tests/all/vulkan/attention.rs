//! Attention in drawn spellings and sizes, against plain Rust.

use super::{draws::seeds, gemm::device, validate};
use matrix_compiler::{
    Array, Compiler,
    ElementType::{F16, F32},
    Target,
};
use matrix_runtime::{plan::Executable, profile::Profile, vulkan::Device};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mask {
    None,
    /// A tensor for each batch and key, with -∞ in places.
    Added,
    Causal,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Softmax {
    Op,
    Steps,
    /// The maximum and the sum keep a dimension of size 1.
    KeptDimensions,
    /// No softmax: it divides by the sum along the queries.
    SumOfColumns,
}

/// Axes are named `b`atch, `h`ead, `g`roup, `q`uery, `k`ey, `d`epth and `e` for V's rows.
#[derive(Clone, Debug)]
struct Case {
    sizes: [usize; 7],
    /// The axes whose sizes are dynamic.
    dynamic: &'static str,
    /// The order of the axes in Q, K and V.
    layouts: [&'static str; 3],
    /// Whether the products are `linalg.batch_matmul` on collapsed copies.
    collapses: bool,
    mask: Mask,
    softmax: Softmax,
    scale: f64,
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
    fn draw(rng: &mut StdRng) -> Self {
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
        }
    }

    fn shape(&self, axes: &str) -> Vec<usize> {
        axes.chars()
            .map(|axis| AXES.find(axis).map_or(1, |i| self.sizes[i]))
            .collect()
    }

    fn count(&self, axes: &str) -> usize {
        self.shape(axes).iter().product()
    }

    fn source(&self) -> String {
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
            Mask::Added => it.generic(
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

    fn compile(&self, profile: &Profile) -> Executable {
        let (compiler, source) = (
            Compiler::new(Target::Vulkan).device(profile.clone()),
            self.source(),
        );
        let artifact = compiler
            .compile(&source)
            .unwrap_or_else(|error| panic!("{error}\n{source}"));
        assert_eq!(artifact.outcomes().len(), 2, "{self:?}");
        artifact.executable().unwrap().clone()
    }

    fn arguments(&self, rng: &mut StdRng) -> Vec<Array> {
        let factor =
            |axes| Array::from_f64(F16, &self.shape(axes), |_| rng.random_range(-1.0..1.0));
        let mut arguments = Vec::from(self.layouts.map(factor));
        // The first batch has whole blocks masked, or even every key.
        let masks = |i| {
            if i < self.count("k").min(70) {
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
                    Mask::Added => score + arguments[3].get_f64(b * keys + k),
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

    /// Gives whether it ran as an attention kernel.
    fn check(&self, device: &Device, profile: &Profile, rng: &mut StdRng) -> bool {
        let (executable, mut arguments) = (self.compile(profile), self.arguments(rng));
        let given = device
            .load(&executable)
            .unwrap()
            .run("attend", &mut arguments)
            .unwrap()
            .remove(0);
        assert_eq!(given.shape(), self.shape("bhgqe"));
        for (i, wanted) in self.expected(&arguments).into_iter().enumerate() {
            let given = given.get_f64(i);
            let agrees = (given - wanted).abs() < 2e-3 || given.is_nan() && wanted.is_nan();
            assert!(agrees, "element {i} is {given}, not {wanted}: {self:?}");
        }
        is_fused(&executable)
    }
}

/// One kernel holds both products, and at most the transpose of K stands beside it.
fn is_fused(executable: &Executable) -> bool {
    let kernels = &executable.plan.kernels;
    kernels.len() <= 2
        && kernels
            .iter()
            .filter(|it| !it.multiplies.is_empty())
            .count()
            == 1
}

const PLAIN: Case = Case {
    sizes: [1, 2, 1, 40, 70, 16, 16],
    dynamic: "",
    layouts: ["bhgqd", "bhkd", "bhke"],
    collapses: false,
    mask: Mask::None,
    softmax: Softmax::Steps,
    scale: 0.25,
};

#[test]
fn drawn_attention_is_one_kernel_and_right() {
    let device = device();
    for seed in seeds(6) {
        let mut rng = StdRng::seed_from_u64(seed);
        let case = Case::draw(&mut rng);
        assert!(case.check(&device, device.profile(), &mut rng), "{case:?}");
    }
}

#[test]
fn what_only_looks_like_attention_is_left_alone() {
    let (device, softmax) = (device(), Softmax::SumOfColumns);
    assert!(!Case { softmax, ..PLAIN }.check(
        &device,
        device.profile(),
        &mut StdRng::seed_from_u64(0)
    ));
}

#[test]
fn dynamic_sizes_may_be_zero_but_must_agree() {
    let (device, mut rng) = (device(), StdRng::seed_from_u64(0));
    let mut case = Case {
        dynamic: "qk",
        ..PLAIN
    };
    let mut arguments = case.arguments(&mut rng);
    arguments[2] = Array::zeros(F16, &[1, 2, 69, 16]);
    let program = device.load(&case.compile(device.profile())).unwrap();
    let error = program
        .run("attend", &mut arguments)
        .unwrap_err()
        .to_string();
    assert!(
        error.ends_with("must agree in size, but have 70 and 69"),
        "{error}"
    );
    case.sizes[4] = 0;
    assert!(case.check(&device, device.profile(), &mut rng));
}

#[test]
fn attention_is_valid_for_each_vendor() {
    for name in ["nvidia", "amd", "rdna4", "intel"] {
        let (sizes, mask) = ([2, 32, 1, 4096, 4096, 128, 128], Mask::Causal);
        let executable = Case {
            sizes,
            mask,
            ..PLAIN
        }
        .compile(&Profile::find(name).unwrap());
        validate(&executable);
        assert!(is_fused(&executable), "{name}");
    }
}
