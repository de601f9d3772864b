//! A contraction in any spelling, and the strategy that draws one.

use matrix_compiler::ElementType::{self, *};
use proptest::{collection::vec, prelude::*, sample::select};

/// The most multiplications in one call, which keeps the emulators quick.
const MOST_PRODUCTS: usize = 200_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spelling {
    Generic {
        commuted: bool,
    },
    Contract,
    Matmul,
    BatchMatmul,
    BatchReduceMatmul,
    Mmt4d,
    Matvec,
    Vecmat,
    Dot,
    QuantizedMatmul,
    VectorContract {
        extends_first: bool,
        masked: bool,
        k_step: Option<usize>,
    },
    OuterProducts,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Types {
    pub elements: [ElementType; 3],
    pub signed: [bool; 2],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Batch,
    M,
    N,
    K,
}

#[derive(Clone, Copy, Debug)]
pub struct Loop {
    pub role: Role,
    /// Where it is dynamic, the largest size that it is run with.
    pub size: usize,
    pub dynamic: bool,
}

/// Where an operand's elements lie.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    Dense,
    /// The argument itself has this innermost stride and this offset.
    Strided {
        stride: usize,
        offset: usize,
    },
    /// A subview of a larger argument, which steps along its last dimension.
    Window {
        margin: usize,
        step: i64,
        dynamic_step: bool,
    },
}

/// Element-wise work on the sums.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Bias,
    Scale,
    Relu,
    Residual,
}

#[derive(Clone, Debug)]
pub struct Case {
    pub spelling: Spelling,
    pub types: Types,
    pub loops: Vec<Loop>,
    /// The loops that index A, B and C.
    pub subscripts: [Vec<usize>; 3],
    pub tensors: bool,
    pub layouts: [Layout; 3],
    /// Whether the largest product is kept, not the sum.
    pub maximum: bool,
    /// The value that C is filled with first.
    pub fill: Option<i64>,
    pub epilogue: Vec<Step>,
    /// Whether the sums are also narrowed into another buffer.
    pub requantises: bool,
    /// Whether some floats are NaN or infinite.
    pub specials: bool,
    /// The factor that is a constant of the module, in place of its argument.
    pub constant: Option<usize>,
    pub seed: u64,
}

const fn types(lhs: ElementType, rhs: ElementType, sum: ElementType, signed: [bool; 2]) -> Types {
    Types {
        elements: [lhs, rhs, sum],
        signed,
    }
}

const SIGNED: [bool; 2] = [true, true];
const TYPES: &[Types] = &[
    types(F32, F32, F32, SIGNED),
    types(F16, F16, F32, SIGNED),
    types(I8, I8, I32, SIGNED),
    types(I8, I8, I32, [false, false]),
    types(I8, I8, I32, [true, false]),
    types(I8, I8, I32, [false, true]),
    types(F64, F64, F64, SIGNED),
    types(BF16, BF16, F32, SIGNED),
    types(F16, F16, F16, SIGNED),
    types(I16, I16, I32, SIGNED),
    types(I4, I4, I32, SIGNED),
];
const ODD_TYPES: &[Types] = &[
    types(I16, I16, I32, [false, false]),
    types(I8, I16, I32, [false, true]),
    types(I4, I8, I32, [false, true]),
    types(I8, I8, I16, SIGNED),
    types(I16, I16, I64, SIGNED),
    types(I32, I32, I32, SIGNED),
    types(F16, F32, F32, SIGNED),
    types(F32, F32, F64, SIGNED),
];

impl Spelling {
    pub fn is_vector(self) -> bool {
        matches!(self, Self::VectorContract { .. } | Self::OuterProducts)
    }

    /// The roles of a fixed op's loops, and the subscripts of its operands.
    fn fixed_loops(self) -> Option<(&'static [Role], [&'static [usize]; 3])> {
        use Role::*;
        Some(match self {
            Self::Matmul | Self::QuantizedMatmul => (&[M, N, K], [&[0, 2], &[2, 1], &[0, 1]]),
            Self::OuterProducts => (&[M, N, K], [&[2, 0], &[2, 1], &[0, 1]]),
            Self::BatchMatmul => (&[Batch, M, N, K], [&[0, 1, 3], &[0, 3, 2], &[0, 1, 2]]),
            Self::BatchReduceMatmul => (&[K, M, N, K], [&[0, 1, 3], &[0, 3, 2], &[1, 2]]),
            Self::Mmt4d => (
                &[M, N, K, M, N, K],
                [&[0, 2, 3, 5], &[1, 2, 4, 5], &[0, 1, 3, 4]],
            ),
            Self::Matvec => (&[M, K], [&[0, 1], &[1], &[0]]),
            Self::Vecmat => (&[N, K], [&[1], &[1, 0], &[0]]),
            Self::Dot => (&[K], [&[0], &[0], &[]]),
            Self::Generic { .. } | Self::Contract | Self::VectorContract { .. } => return None,
        })
    }
}

fn spelling() -> impl Strategy<Value = Spelling> {
    use Spelling::*;
    let k_step = proptest::option::weighted(0.35, 1..=8usize);
    let contract = (any::<bool>(), proptest::bool::weighted(0.3), k_step);
    prop_oneof![
        4 => any::<bool>().prop_map(|commuted| Generic { commuted }),
        6 => select(&[Matmul, Contract, BatchMatmul, BatchReduceMatmul, Mmt4d, QuantizedMatmul][..]),
        1 => select(&[Matvec, Vecmat, Dot][..]),
        4 => contract.prop_map(|(extends_first, masked, k_step)| VectorContract { extends_first, masked, k_step: k_step.filter(|_| !masked) }),
        1 => Just(OuterProducts),
    ]
}

fn size() -> impl Strategy<Value = usize> {
    let near_a_tile =
        (select(&[8, 16, 32, 64][..]), 0..3usize).prop_map(|(tile, beyond)| tile + beyond - 1);
    prop_oneof![8 => 2..8usize, 4 => Just(1), 1 => Just(0), 16 => near_a_tile, 14 => 8..80usize, 2 => 80..1100usize]
}

/// Each loop's size, and whether it is dynamic. Where all are small, tiles span several loops.
fn sizes() -> impl Strategy<Value = Vec<(usize, bool)>> {
    let small = (2..12usize, proptest::bool::weighted(0.2));
    prop_oneof![3 => vec((size(), any::<bool>()), 6), 1 => vec(small, 6)]
}

fn layout() -> impl Strategy<Value = Layout> {
    let window = (1..4usize, select(&[1, 1, 2, 3, -1][..]), any::<bool>());
    prop_oneof![
        4 => Just(Layout::Dense),
        1 => (1..3usize, 0..6usize).prop_map(|(stride, offset)| Layout::Strided { stride, offset }),
        2 => window.prop_map(|(margin, step, dynamic)| Layout::Window { margin, step, dynamic_step: dynamic || step < 0 }),
    ]
}

pub fn case() -> impl Strategy<Value = Case> {
    use proptest::bool::weighted;
    let types = prop_oneof![6 => select(TYPES), 1 => select(ODD_TYPES)];
    let more_roles = vec(select(&[Role::Batch, Role::M, Role::N, Role::K][..]), 0..=3);
    let loops = (more_roles, sizes(), vec(0..6u8, 18));
    let storage = (weighted(0.35), [layout(), layout(), layout()]);
    let steps = vec(
        select(&[Step::Bias, Step::Scale, Step::Relu, Step::Residual][..]),
        0..=3,
    );
    let fused = (
        proptest::option::weighted(0.4, 0..3i64),
        weighted(0.5),
        steps,
        weighted(0.15),
    );
    let data = (
        weighted(0.05),
        weighted(0.25),
        proptest::option::weighted(0.15, 0..2usize),
        any::<u64>().no_shrink(),
    );
    (spelling(), types, loops, storage, fused, data).prop_map(
        |(
            spelling,
            types,
            (more_roles, sizes, order),
            (tensors, layouts),
            (fill, has_epilogue, steps, requantises),
            (maximum, specials, constant, seed),
        )| {
            let (roles, subscripts) = arrange(spelling, &more_roles, &order);
            let loops = roles
                .into_iter()
                .zip(sizes)
                .map(|(role, (size, dynamic))| Loop {
                    role,
                    size,
                    dynamic,
                });
            let epilogue = if has_epilogue { steps } else { Vec::new() };
            let case = Case {
                spelling,
                types,
                loops: loops.collect(),
                subscripts,
                tensors,
                layouts,
                maximum,
                fill,
                epilogue,
                requantises,
                specials,
                constant,
                seed,
            };
            case.legal().small_enough()
        },
    )
}

/// The loops' roles and the operands' subscripts, each sorted by its share of `order` where the op allows.
fn arrange(spelling: Spelling, more_roles: &[Role], order: &[u8]) -> (Vec<Role>, [Vec<usize>; 3]) {
    if let Some((roles, subscripts)) = spelling.fixed_loops() {
        let mut subscripts = subscripts.map(<[usize]>::to_vec);
        for (operand, &key) in subscripts[..2].iter_mut().zip(order) {
            if spelling == Spelling::Matmul && key > 3 {
                operand.reverse();
            }
        }
        return (roles.to_vec(), subscripts);
    }
    let roles = [&[Role::M, Role::N, Role::K], more_roles].concat();
    let subscripts = [(0, Role::N), (1, Role::M), (2, Role::K)].map(|(operand, absent)| {
        let mut loops: Vec<usize> = (0..roles.len()).filter(|&i| roles[i] != absent).collect();
        loops.sort_by_key(|&i| order[6 * operand + i]);
        loops
    });
    (roles, subscripts)
}

impl Case {
    /// Drops what the spelling cannot say.
    fn legal(mut self) -> Self {
        use Spelling::*;
        let Types { elements, signed } = &mut self.types;
        match self.spelling {
            Generic { .. }
            | OuterProducts
            | VectorContract {
                extends_first: true,
                ..
            } => {}
            Matmul | Contract | BatchMatmul | BatchReduceMatmul => signed[1] = signed[0],
            QuantizedMatmul => (*elements, *signed) = ([I8, I8, I32], SIGNED),
            VectorContract { .. } => (elements[1], *signed) = (elements[0], SIGNED),
            Mmt4d | Matvec | Vecmat | Dot => *signed = SIGNED,
        }
        self.maximum &= matches!(
            self.spelling,
            Generic { .. } | VectorContract { k_step: None, .. }
        );
        self.requantises &= !self.spelling.is_vector() && matches!(elements[2], F32 | I32);
        self.specials &= elements[2].is_float() && !self.maximum;
        if self.tensors {
            self.layouts = [Layout::Dense; 3];
        }
        for (layout, subscripts) in self.layouts.iter_mut().zip(&self.subscripts) {
            if subscripts.is_empty() {
                *layout = Layout::Dense;
            }
        }
        self.constant = self.constant.filter(|&factor| {
            let sizes = self.subscripts[factor].iter().map(|&i| self.loops[i].size);
            self.types.elements[factor] != I4 && sizes.product::<usize>() > 0
        });
        if let Some(factor) = self.constant {
            self.layouts[factor] = Layout::Dense;
            self.subscripts[factor]
                .iter()
                .for_each(|&i| self.loops[i].dynamic = false);
        }
        if self.subscripts[2].is_empty() {
            self.epilogue.retain(|&step| step != Step::Bias);
        }
        self
    }

    fn small_enough(mut self) -> Self {
        let (vector, unrolled) = (
            self.spelling.is_vector(),
            self.spelling == Spelling::OuterProducts,
        );
        for each in self.loops.iter_mut().filter(|_| vector) {
            each.size = each.size.clamp(
                1,
                if unrolled && each.role == Role::K {
                    6
                } else {
                    33
                },
            );
            // Padding would count as a product.
            each.dynamic &= !self.maximum;
        }
        let most_products = if vector {
            MOST_PRODUCTS / 10
        } else {
            MOST_PRODUCTS
        };
        // Every partial sum must be exact in its type.
        let deepest = if self.types.elements[2] == F16 {
            200
        } else {
            1200
        };
        self.shrink_to(most_products, |_| true);
        self.shrink_to(deepest, |each| each.role == Role::K);
        self
    }

    /// Halves loops until the product of the chosen ones is small enough, sparing the longest one while it can.
    fn shrink_to(&mut self, most: usize, chosen: impl Fn(&Loop) -> bool) {
        let mut sizes: Vec<&mut usize> = self
            .loops
            .iter_mut()
            .filter(|each| chosen(each))
            .map(|each| &mut each.size)
            .collect();
        while sizes.iter().map(|size| (**size).max(1)).product::<usize>() > most {
            sizes.sort_by(|a, b| b.cmp(a));
            let victim = usize::from(sizes.get(1).is_some_and(|second| **second > 12));
            *sizes[victim] = sizes[victim].div_ceil(2);
        }
    }

    /// The loop that an `scf.for` steps through, with its step.
    pub fn stepped_loop(&self) -> Option<(usize, usize)> {
        match self.spelling {
            Spelling::VectorContract { k_step, .. } => k_step.map(|step| (2, step)),
            _ => None,
        }
    }

    pub fn is_masked(&self) -> bool {
        matches!(self.spelling, Spelling::VectorContract { masked: true, .. })
    }

    /// The element type that the sums are requantised to.
    pub fn narrow(&self) -> ElementType {
        if self.types.elements[2].is_float() {
            F16
        } else {
            I8
        }
    }
}

impl Case {
    /// The elements, the loops and the layout of A, B, C, the bias, the residual or the narrowed sums.
    pub fn argument(&self, index: usize) -> (ElementType, &[usize], Layout) {
        let (sum, outputs) = (self.types.elements[2], &self.subscripts[2][..]);
        match index {
            0..3 => (
                self.types.elements[index],
                &self.subscripts[index],
                self.layouts[index],
            ),
            3 => (
                sum,
                &outputs[outputs.len().saturating_sub(1)..],
                Layout::Dense,
            ),
            4 => (sum, outputs, Layout::Dense),
            _ => (self.narrow(), outputs, Layout::Dense),
        }
    }
}

impl Step {
    /// The argument that it adds.
    pub fn argument(self) -> Option<usize> {
        match self {
            Self::Bias => Some(3),
            Self::Residual => Some(4),
            Self::Scale | Self::Relu => None,
        }
    }
}

impl Layout {
    /// The argument's size in a dimension where the operand has `size`.
    pub fn whole_size(self, size: usize, is_last: bool) -> usize {
        match self {
            Self::Window { margin, step, .. } if is_last => {
                margin + size * step.unsigned_abs() as usize + 1
            }
            Self::Window { margin, .. } => margin + size + 1,
            _ => size,
        }
    }
}
