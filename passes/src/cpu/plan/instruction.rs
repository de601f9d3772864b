//! The lines of a target's table of instructions, and the choice of one for a problem.

use super::{Caches, Plan};
use crate::{
    contraction::Side,
    contraction::{Number, Problem},
};
use matrix_dialects::{Builder, OpName, Value};
use matrix_runtime::ElementType;

/// One line of a target's table: `accumulator += Σ lhs·rhs` over a group of products.
#[derive(Debug)]
pub struct Instruction {
    /// As the assembler spells it.
    pub name: &'static str,
    pub spelling: Spelling,
    pub lhs: Number,
    pub rhs: Number,
    pub accumulator: ElementType,
    /// What the CPU must have, as LLVM names it.
    pub features: &'static [&'static str],
    /// For each factor, how many elements along K of one row or column lie side by side.
    pub groups: [i64; 2],
    /// The most bits that the right factor's values may have, if more could saturate a sum.
    pub rhs_bits: Option<u32>,
    /// A faster way to take a few steps, in sums of 16 bits.
    pub short: Option<ShortSums>,
    /// Emits it, where it works on vector registers.
    update: Option<Update>,
    /// Its own microkernel, where that is not its engine's or its vector unit's.
    pub plan: Option<fn(Choice, Caches) -> Plan>,
}

/// What stands for an instruction in IR.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spelling {
    Op(OpName<'static>),
    Intrinsic(&'static str),
}

/// Gives new sums from the old ones and a vector of each factor's words.
pub type Update = for<'c> fn(Builder<'c>, &Instruction, Value<'c>, [Value<'c>; 2]) -> Value<'c>;

#[derive(Debug)]
pub struct ShortSums {
    pub update: Update,
    /// Adds the halves of each word.
    pub widen: for<'c> fn(Builder<'c>, Value<'c>) -> Value<'c>,
}

/// An instruction, and how each factor has to be packed for it.
#[derive(Clone, Copy, Debug)]
pub struct Choice {
    pub instruction: &'static Instruction,
    pub formats: [Format; 2],
}

/// How a factor's elements become an instruction's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    pub source: Number,
    pub packed: Number,
    /// [`Self::bias`] is added, which trades signed for unsigned.
    pub flipped: bool,
    /// The bits that the source's values need.
    pub bits: u32,
    /// How many elements along K lie side by side in one word.
    pub group: i64,
}

/// Whether an engine can make up for operands of the wrong sign.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signs {
    Exact,
    RightCorrected,
    Corrected,
}

impl Instruction {
    pub const fn new(
        name: &'static str,
        spelling: Spelling,
        [lhs, rhs]: [Number; 2],
        accumulator: ElementType,
    ) -> Self {
        Self {
            name,
            spelling,
            lhs,
            rhs,
            accumulator,
            features: &[],
            groups: [(accumulator.bits() / lhs.element.bits()) as i64; 2],
            rhs_bits: None,
            short: None,
            update: None,
            plan: None,
        }
    }

    pub const fn needing(self, features: &'static [&'static str]) -> Self {
        Self { features, ..self }
    }

    /// For an instruction whose words are not of the accumulator's size.
    pub const fn grouping(self, groups: [i64; 2]) -> Self {
        Self { groups, ..self }
    }

    pub const fn emitted_by(self, update: Update) -> Self {
        Self {
            update: Some(update),
            ..self
        }
    }

    /// For an instruction that adds pairs of products in 16 bits.
    pub const fn saturating(self, rhs_bits: u32, short: ShortSums) -> Self {
        Self {
            rhs_bits: Some(rhs_bits),
            short: Some(short),
            ..self
        }
    }

    pub const fn planned_by(self, plan: fn(Choice, Caches) -> Plan) -> Self {
        Self {
            plan: Some(plan),
            ..self
        }
    }

    pub fn op(&self) -> OpName<'static> {
        match self.spelling {
            Spelling::Op(name) => name,
            Spelling::Intrinsic(name) => unreachable!("{name} has no op"),
        }
    }

    pub fn intrinsic(&self) -> &'static str {
        match self.spelling {
            Spelling::Op(name) => unreachable!("{name} is an op"),
            Spelling::Intrinsic(name) => name,
        }
    }

    pub fn update<'c>(&self, b: Builder<'c>, sums: Value<'c>, words: [Value<'c>; 2]) -> Value<'c> {
        self.update
            .expect("a vector unit's instruction has an emitter")(b, self, sums, words)
    }

    fn format(&self, side: Side, source: Number, bits: u32, signs: Signs) -> Option<Format> {
        if side == Side::Rhs && self.rhs_bits.is_some_and(|most| bits > most) {
            return None;
        }
        let packed = [self.lhs, self.rhs][side];
        let flipped = packed.needs_bias_for(source)?;
        let is_corrected = match signs {
            Signs::Exact => false,
            // A wider instruction takes either sign of narrower integers as it is.
            Signs::RightCorrected => side == Side::Rhs && packed.element.bits() == 8,
            Signs::Corrected => packed.element.bits() >= 8,
        };
        (!flipped || is_corrected).then_some(Format {
            source,
            packed,
            flipped,
            // Only a signed number stays in range with a smaller bias.
            bits: if source.signed || !flipped {
                bits
            } else {
                source.element.bits()
            },
            group: self.groups[side],
        })
    }
}

impl Choice {
    /// The first instruction that computes a problem, or one just like it that needs no sign
    /// corrected. Tables list their fastest first.
    pub fn first(
        table: impl IntoIterator<Item = &'static Instruction>,
        problem: &Problem,
        signs: Signs,
    ) -> Option<Self> {
        let choice = |instruction: &'static Instruction| {
            let formats = [
                instruction.format(Side::Lhs, problem.lhs, problem.bits(Side::Lhs), signs)?,
                instruction.format(Side::Rhs, problem.rhs, problem.bits(Side::Rhs), signs)?,
            ];
            (problem.can_accumulate_in(instruction.accumulator)).then_some(Self {
                instruction,
                formats,
            })
        };
        let mut choices = table.into_iter().filter_map(choice).peekable();
        let first = *choices.peek()?;
        let shape = |it: &Self| (it.instruction.groups, it.instruction.accumulator);
        let mut alike = choices.take_while(|it| shape(it) == shape(&first));
        Some(
            alike
                .find(|it| it.formats.iter().all(|it| !it.flipped))
                .unwrap_or(first),
        )
    }

    /// The faster way to take so many steps, if the instruction has one and its sums can't wrap.
    pub fn short_sums(&self, steps: Option<i64>) -> Option<&'static ShortSums> {
        let most = |it: Format| 1_i64 << (it.bits - u32::from(it.source.signed && !it.flipped));
        let short = self.instruction.short.as_ref()?;
        let [x, y] = self.formats.map(most);
        // One of the factors is unsigned, and so below its bound.
        (2 * x * y * steps? <= 1 << 15).then_some(short)
    }

    /// The elements along K in one step.
    pub fn group(&self) -> i64 {
        self.formats[0].group.max(self.formats[1].group)
    }

    /// What one step takes of a packed row or column.
    pub fn word_bytes(&self) -> i64 {
        self.group() * i64::from(self.formats[0].packed.element.bits()) / 8
    }

    pub fn sum_bytes(&self) -> i64 {
        (self.instruction.accumulator.bits() / 8).into()
    }
}

impl Format {
    /// What packing adds to every element.
    pub fn bias(&self) -> i64 {
        let half = 1 << (self.bits - 1);
        match (self.flipped, self.packed.signed) {
            (false, _) => 0,
            (true, true) => -half,
            (true, false) => half,
        }
    }

    /// The bias as a signed number of the packed width.
    pub fn bias_bits(&self) -> i64 {
        let unused = 64 - self.packed.element.bits();
        self.bias() << unused >> unused
    }

    /// How many packed elements share the smallest piece of memory that can be addressed.
    pub fn per_cell(&self) -> i64 {
        (8 / i64::from(self.packed.element.bits())).max(1)
    }

    pub fn cell_bits(&self) -> u32 {
        self.packed.element.bits().max(8)
    }

    pub fn cells_per_word(&self) -> i64 {
        self.group / self.per_cell()
    }
}

/// The numbers that the instruction tables are written in.
pub mod numbers {
    use super::{ElementType, Number};

    pub const F16: Number = Number::signed(ElementType::F16);
    pub const BF16: Number = Number::signed(ElementType::BF16);
    pub const F32: Number = Number::signed(ElementType::F32);
    pub const F64: Number = Number::signed(ElementType::F64);
    pub const S4: Number = Number::signed(ElementType::I4);
    pub const S8: Number = Number::signed(ElementType::I8);
    pub const U8: Number = Number::unsigned(ElementType::I8);
    pub const S16: Number = Number::signed(ElementType::I16);
    pub const U16: Number = Number::unsigned(ElementType::I16);
    pub const S32: Number = Number::signed(ElementType::I32);
    pub const S64: Number = Number::signed(ElementType::I64);
}

#[cfg(test)]
mod tests {
    use super::{numbers::*, *};

    static TABLE: &[Instruction] = &[
        Instruction::new(
            "nibbles",
            Spelling::Intrinsic(""),
            [S4, S4],
            ElementType::I32,
        ),
        Instruction::new("bytes", Spelling::Intrinsic(""), [S8, U8], ElementType::I32),
        Instruction::new(
            "halves",
            Spelling::Intrinsic(""),
            [F16, F16],
            ElementType::F32,
        ),
        Instruction::new(
            "floats",
            Spelling::Intrinsic(""),
            [F32, F32],
            ElementType::F32,
        ),
    ];

    /// The instruction, and the bias of each factor.
    fn choose(
        lhs: Number,
        rhs: Number,
        sum: ElementType,
        signs: Signs,
    ) -> Option<(&'static str, [i64; 2])> {
        let problem = Problem::of_types([lhs, rhs], sum);
        let choice = Choice::first(TABLE, &problem, signs)?;
        Some((choice.instruction.name, choice.formats.map(|it| it.bias())))
    }

    #[test]
    fn wrong_signs_are_biased_only_where_the_engine_corrects_for_it() {
        let sum = ElementType::I32;
        assert_eq!(
            choose(U8, S8, sum, Signs::Corrected),
            Some(("bytes", [-128, 128]))
        );
        assert_eq!(
            choose(S8, S4, sum, Signs::Corrected),
            Some(("bytes", [0, 8]))
        );
        assert_eq!(choose(U8, S8, sum, Signs::Exact), None);
    }

    #[test]
    fn factors_are_widened_but_never_narrowed() {
        let nibble = Number::unsigned(ElementType::I4);
        assert_eq!(
            choose(nibble, nibble, ElementType::I32, Signs::Corrected),
            Some(("bytes", [0, 0]))
        );
        assert_eq!(
            choose(F16, BF16, ElementType::F32, Signs::Exact),
            Some(("floats", [0, 0]))
        );
        assert_eq!(choose(S16, S8, ElementType::I32, Signs::Corrected), None);
    }

    #[test]
    fn sums_are_never_kept_in_a_narrower_type() {
        assert_eq!(
            choose(F16, F16, ElementType::F16, Signs::Exact),
            Some(("halves", [0, 0]))
        );
        assert_eq!(choose(F16, F16, ElementType::F64, Signs::Exact), None);
        assert_eq!(choose(S8, U8, ElementType::I64, Signs::Exact), None);
    }
}
