//! What each outer product computes, in scalars. It is written from the ISA, not from the dialect.

pub struct Family {
    pub stem: &'static str,
    pub element: &'static str,
    pub sum: &'static str,
    pub columns: usize,
    pub rank: usize,
    pub forms: &'static [&'static str],
}

const FLOAT_FORMS: &[&str] = &["", "pp", "pn", "np", "nn"];

#[rustfmt::skip]
pub const FAMILIES: &[Family] = &[
    Family { stem: "xvi4ger8",   element: "i4",   sum: "i32", columns: 4, rank: 8, forms: &["", "pp"] },
    Family { stem: "xvi8ger4",   element: "i8",   sum: "i32", columns: 4, rank: 4, forms: &["", "pp", "spp"] },
    Family { stem: "xvi16ger2",  element: "i16",  sum: "i32", columns: 4, rank: 2, forms: &["", "pp", "s", "spp"] },
    Family { stem: "xvf16ger2",  element: "f16",  sum: "f32", columns: 4, rank: 2, forms: FLOAT_FORMS },
    Family { stem: "xvbf16ger2", element: "bf16", sum: "f32", columns: 4, rank: 2, forms: FLOAT_FORMS },
    Family { stem: "xvf32ger",   element: "f32",  sum: "f32", columns: 4, rank: 1, forms: FLOAT_FORMS },
    Family { stem: "xvf64ger",   element: "f64",  sum: "f64", columns: 2, rank: 1, forms: FLOAT_FORMS },
];

/// Bit `i` enables row, column or product `i`.
#[derive(Clone, Copy, Debug)]
pub struct Masks {
    pub rows: u32,
    pub columns: u32,
    pub products: u32,
}

pub struct Operands {
    pub a: Vec<f64>,
    pub b: Vec<f64>,
    pub acc: Vec<f64>,
}

impl Family {
    fn integer_bits(&self) -> Option<i32> {
        self.element
            .strip_prefix('i')
            .map(|bits| bits.parse().unwrap())
    }

    /// No mask reads the same backwards, but for the empty and the full one.
    pub fn masks(&self) -> Vec<Masks> {
        let choices = [
            (0b1101, 0b0110_1101, 0b0100_1101),
            (0b0010, 0b1110, 0b1011_0010),
            (0b0111, 0b0001, 1),
            (15, 15, 0),
            (15, 15, 255),
        ];
        let masks = |(rows, columns, products): (u32, u32, u32)| Masks {
            rows,
            columns: columns % (1 << self.columns),
            products: if self.rank == 1 {
                1
            } else {
                products % (1 << self.rank)
            },
        };
        choices.map(masks).to_vec()
    }

    /// Float sums are exact, so that no order of rounding matters.
    pub fn operands(&self) -> Vec<Operands> {
        let fill = |a: &dyn Fn(usize) -> f64,
                    b: &dyn Fn(usize) -> f64,
                    acc: &dyn Fn(usize) -> f64| Operands {
            a: (0..4 * self.rank).map(a).collect(),
            b: (0..self.columns * self.rank).map(b).collect(),
            acc: (0..4 * self.columns).map(acc).collect(),
        };
        let scattered = |step: usize, range: f64| {
            move |i: usize| ((i * step + i / 8 + 3) as f64 % (2.0 * range)) - range
        };
        let Some(bits) = self.integer_bits() else {
            let (a, b, acc) = (
                |i| scattered(7, 12.0)(i) / 4.0,
                |i| scattered(5, 9.0)(i) / 2.0,
                scattered(11, 50.0),
            );
            let with_nan = |i| {
                if i == 2 * self.rank - 1 {
                    f64::NAN
                } else {
                    a(i)
                }
            };
            return vec![fill(&a, &b, &acc), fill(&with_nan, &b, &acc)];
        };
        let half = 2_f64.powi(bits - 1);
        let extreme = |i: usize| [-half, half - 1.0, -1.0, -half][i / self.rank];
        let near_limits = |i: usize| {
            if i.is_multiple_of(3) {
                i32::MIN as f64 + i as f64
            } else {
                i32::MAX as f64 - i as f64
            }
        };
        vec![
            fill(
                &scattered(37, half),
                &scattered(91, half),
                &scattered(1001, 5000.0),
            ),
            fill(&extreme, &extreme, &near_limits),
            fill(&extreme, &extreme, &|i| -1.0 - near_limits(i)),
        ]
    }

    pub fn compute(&self, form: &str, masks: Option<Masks>, operands: &Operands) -> Vec<f64> {
        let masks = masks.unwrap_or(Masks {
            rows: !0,
            columns: !0,
            products: !0,
        });
        let is_on = |mask: u32, i: usize| mask >> i & 1 == 1;
        let right = |i: usize| {
            if self.element == "i8" {
                operands.b[i].rem_euclid(256.0)
            } else {
                operands.b[i]
            }
        };
        let element = |at: usize| {
            let (i, j) = (at / self.columns, at % self.columns);
            if !is_on(masks.rows, i) || !is_on(masks.columns, j) {
                return 0.0;
            }
            let products = (0..self.rank).filter(|&k| is_on(masks.products, k));
            let ab: f64 = products
                .map(|k| operands.a[i * self.rank + k] * right(j * self.rank + k))
                .sum();
            let exact = match (form.trim_start_matches('s'), operands.acc[at]) {
                ("", _) => ab,
                ("pp", c) => ab + c,
                ("pn", c) => ab - c,
                ("np", c) => -ab + c,
                (_, c) => -ab - c,
            };
            match self.integer_bits() {
                Some(_) if form.starts_with('s') => exact.clamp(i32::MIN.into(), i32::MAX.into()),
                Some(_) => (exact as i64 as i32).into(),
                None => exact,
            }
        };
        (0..4 * self.columns).map(element).collect()
    }
}
