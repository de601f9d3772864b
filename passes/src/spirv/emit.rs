//! Short forms of the `spirv` and `scf` ops that SPIR-V code is built from.

use matrix_dialects::{
    Attribute, Block, Builder, Op, OpName, Point, Type, Value, attr, func, scf, spirv,
    spirv::Storage,
};

/// What was built, or why the instruction at hand is refused.
pub type Lowered<T> = Result<T, String>;

/// One instruction on a long vector can become very many ops.
const MOST_OPS: usize = 1 << 19;

pub trait Emit<'c>: Copy {
    /// Refuses to go on once the module is too large.
    fn check_size(self) -> Lowered<()>;

    /// An op of the `spirv` dialect with one result.
    fn spirv(self, op: OpName<'c>, operands: &[Value<'c>], ty: Type<'c>) -> Value<'c>;

    /// An op whose result has the type of its first operand.
    fn apply(self, op: OpName<'c>, operands: &[Value<'c>]) -> Value<'c> {
        self.spirv(op, operands, operands[0].ty())
    }

    /// An op whose result is a boolean.
    fn test(self, op: OpName<'c>, operands: &[Value<'c>]) -> Value<'c>;

    fn literal(self, value: Attribute<'c>, ty: Type<'c>) -> Value<'c>;

    /// A constant of any scalar type.
    fn number(self, ty: Type<'c>, value: i64) -> Value<'c>;

    /// A 32-bit constant.
    fn word(self, value: i64) -> Value<'c>;

    /// Chooses between two scalars.
    fn pick(self, condition: Value<'c>, then: Value<'c>, otherwise: Value<'c>) -> Value<'c> {
        self.spirv(spirv::SELECT, &[condition, then, otherwise], then.ty())
    }

    /// One lane of a SPIR-V vector.
    fn component(self, vector: Value<'c>, lane: usize) -> Value<'c>;

    /// A variable of the function that is being built.
    fn variable(self, ty: Type<'c>) -> Value<'c>;

    /// Declares a variable of the module. `ty` is the type of its address.
    fn global(self, name: &str, ty: Type<'c>) -> Op<'c>;

    fn address_of(self, global: Op<'c>) -> Value<'c>;

    /// An `if`. `arm` builds the branch for `true`, and then the one for `false`.
    fn branch(
        self,
        condition: Value<'c>,
        arm: impl FnMut(bool) -> Lowered<Vec<Value<'c>>>,
    ) -> Lowered<Vec<Value<'c>>>;

    fn only_if(self, condition: Value<'c>, then: impl Fn() -> Lowered<()>) -> Lowered<()> {
        let arm = |holds| if holds { then() } else { Ok(()) }.map(|()| Vec::new());
        self.branch(condition, arm).map(drop)
    }

    /// Runs `body` once, and again on the state that it gives for as long as its condition holds.
    fn repeat<const N: usize>(
        self,
        initial: [Value<'c>; N],
        body: impl FnOnce([Value<'c>; N]) -> (Value<'c>, [Value<'c>; N]),
    ) -> [Value<'c>; N];

    /// A loop whose 32-bit counter goes from 0 to just below `count`.
    fn count_to(self, count: Value<'c>, body: impl Fn(Value<'c>) -> Lowered<()>) -> Lowered<()>;
}

impl<'c> Emit<'c> for Builder<'c> {
    fn check_size(self) -> Lowered<()> {
        match self.ops_inserted() {
            ..=MOST_OPS => Ok(()),
            _ => Err(format!(
                "a module may become at most {MOST_OPS} SPIR-V operations"
            )),
        }
    }

    fn spirv(self, op: OpName<'c>, operands: &[Value<'c>], ty: Type<'c>) -> Value<'c> {
        self.op(op).operands(operands).value(ty)
    }

    fn test(self, op: OpName<'c>, operands: &[Value<'c>]) -> Value<'c> {
        self.spirv(op, operands, self.int_type(1))
    }

    fn literal(self, value: Attribute<'c>, ty: Type<'c>) -> Value<'c> {
        spirv::constant(self, value).value(ty)
    }

    fn number(self, ty: Type<'c>, value: i64) -> Value<'c> {
        let value = match ty.is_float() {
            true => self.float_attr(ty, value as f64),
            false => self.int_attr(ty, value & low_bits(ty.bits().unwrap_or(64))),
        };
        self.literal(value, ty)
    }

    fn word(self, value: i64) -> Value<'c> {
        self.number(self.int_type(32), value)
    }

    fn component(self, vector: Value<'c>, lane: usize) -> Value<'c> {
        spirv::composite_extract(self, vector, self.array_attr(&[self.i32_attr(lane as i32)]))
            .value(vector.ty().element())
    }

    fn variable(self, ty: Type<'c>) -> Value<'c> {
        let mut outer = self.point().block().parent().ancestors();
        let function = outer.find(|op| op.is(func::FUNC));
        let entry = function.and_then(Op::body).expect("this is in a function");
        self.at(Point::start_of(entry), || {
            let class = self.dialect_attr("#spirv.storage_class<Function>");
            let variable = spirv::variable(self, None, class);
            variable.value(ty.spirv_pointer(Storage::Function))
        })
    }

    fn global(self, name: &str, ty: Type<'c>) -> Op<'c> {
        spirv::global_variable(self, ty.to_attribute(), self.string_attr(name)).build()
    }

    fn address_of(self, global: Op<'c>) -> Value<'c> {
        let name = global.symbol_name().expect("a global has a name");
        let ty = global.attribute(attr::TYPE).and_then(Attribute::ty);
        spirv::mlir_addressof(self, self.symbol_attr(&name)).value(ty.expect("a global has a type"))
    }

    fn branch(
        self,
        condition: Value<'c>,
        mut arm: impl FnMut(bool) -> Lowered<Vec<Value<'c>>>,
    ) -> Lowered<Vec<Value<'c>>> {
        // An op's result types are fixed when it is made, and only the arms know them.
        let draft = scf::r#if(self, condition).build();
        let arms = [draft.append_block(0), draft.append_block(1)];
        yielding(self, arms[0], || arm(true))?;
        yielding(self, arms[1], || arm(false))?;
        let op = scf::r#if(self, condition);
        let op = op.results(&types_of(&arms[0].yielded())).build();
        for (region, arm) in arms.into_iter().enumerate() {
            move_ops(self, arm, op.append_block(region));
        }
        self.erase(draft);
        Ok(op.results())
    }

    fn repeat<const N: usize>(
        self,
        initial: [Value<'c>; N],
        body: impl FnOnce([Value<'c>; N]) -> (Value<'c>, [Value<'c>; N]),
    ) -> [Value<'c>; N] {
        let types = initial.map(Value::ty);
        let op = scf::r#while(self, &initial).results(&types);
        let op = op.regions(2).build();
        let [before, after] = [op.append_block(0), op.append_block(1)];
        self.at(Point::EndOf(before), || {
            let (again, state) = body(types.map(|ty| before.add_argument(ty)));
            let end = scf::condition(self, again, &[]);
            end.operands(&state).build()
        });
        let state = types.map(|ty| after.add_argument(ty));
        self.at(Point::EndOf(after), || scf::r#yield(self, &state).build());
        std::array::from_fn(|i| op.results()[i])
    }

    fn count_to(self, count: Value<'c>, body: impl Fn(Value<'c>) -> Lowered<()>) -> Lowered<()> {
        self.only_if(
            self.test(spirv::I_NOT_EQUAL, &[count, self.word(0)]),
            || {
                let mut outcome = Ok(());
                self.repeat([self.word(0)], |[counter]| {
                    outcome = body(counter);
                    let next = self.apply(spirv::I_ADD, &[counter, self.word(1)]);
                    (self.test(spirv::U_LESS_THAN, &[next, count]), [next])
                });
                outcome
            },
        )
    }
}

fn yielding<'c>(
    b: Builder<'c>,
    block: Block<'c>,
    body: impl FnOnce() -> Lowered<Vec<Value<'c>>>,
) -> Lowered<()> {
    b.at(Point::EndOf(block), || {
        scf::r#yield(b, &body()?).build();
        Ok(())
    })
}

pub fn move_ops<'c>(b: Builder<'c>, from: Block<'c>, to: Block<'c>) {
    b.at(Point::EndOf(to), || {
        from.ops().into_iter().for_each(|op| b.adopt(op))
    });
}

pub fn types_of<'c>(values: &[Value<'c>]) -> Vec<Type<'c>> {
    values.iter().map(|value| value.ty()).collect()
}

pub fn low_bits(count: u32) -> i64 {
    (u64::MAX >> (64 - count)) as i64
}
