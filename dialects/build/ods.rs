//! Turns TableGen's records into Rust: a name and a builder for each op, and the predicates.

use heck::{ToShoutySnakeCase, ToSnakeCase, ToUpperCamelCase};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

/// The enums that get a Rust twin, each with its dialect.
const ENUMS: &[(&str, &str)] = &[
    ("arith", "CmpFPredicate"),
    ("arith", "CmpIPredicate"),
    ("llvm", "FCmpPredicate"),
    ("llvm", "ICmpPredicate"),
];

/// What `llvm-tblgen --dump-json` makes of one ODS file.
pub struct Records(pub Value);

impl Records {
    pub fn has_types(&self) -> bool {
        self.instances("TypeDef").next().is_some()
    }

    pub fn dialect_of_ops(&self) -> &str {
        self.dialect(self.instances("Op").next().expect("the file has an op"))
    }

    fn instances(&self, class: &str) -> impl Iterator<Item = &Value> {
        let names = self.0["!instanceof"][class].as_array();
        names.into_iter().flatten().map(|name| &self.0[text(name)])
    }

    fn follow(&self, reference: &Value) -> &Value {
        &self.0[text(&reference["def"])]
    }

    fn dialect(&self, op: &Value) -> &str {
        text(&self.follow(&op["opDialect"])["name"])
    }

    /// The name and the constraint of each item of an `ins` or `region` list.
    fn items<'r>(&'r self, dag: &'r Value) -> impl Iterator<Item = (Option<&'r str>, &'r Value)> {
        list(&dag["args"]).iter().map(|item| {
            let record = self.follow(&item[0]);
            let constraint = record
                .get("constraint")
                .map_or(record, |it| self.follow(it));
            (item[1].as_str(), constraint)
        })
    }

    fn has_trait(&self, owner: &Value, name: &str) -> bool {
        let mut traits = owner["traits"].as_array().into_iter().flatten();
        traits.any(|it| it["def"] == name || self.has_trait(self.follow(it), name))
    }
}

/// The items of each generated module. ODS files include each other, so an item may come twice.
#[derive(Default)]
pub struct Bindings(BTreeMap<String, BTreeSet<String>>);

impl Bindings {
    pub fn add(&mut self, records: &Records) {
        for op in records.instances("Op") {
            let (dialect, mnemonic) = (records.dialect(op), text(&op["opName"]));
            let constant = mnemonic.to_shouty_snake_case();
            let name = format!(
                "pub const {constant}: crate::OpName = crate::OpName(\"{dialect}.{mnemonic}\");"
            );
            self.insert(dialect, name);
            self.insert(dialect, builder(records, op));
            for (name, constraint) in records.items(&op["arguments"]) {
                if let Some(name) = name.filter(|_| !is_a(constraint, "TypeConstraint")) {
                    // Upper case alone keeps `inBounds` apart from `in_bounds`.
                    let constant = name.to_uppercase();
                    self.insert("attr", format!("pub const {constant}: &str = \"{name}\";"));
                }
            }
        }
        for record in records.instances("EnumInfo") {
            if let Some((dialect, name)) = ENUMS.iter().find(|it| record["className"] == it.1) {
                self.insert(dialect, enumeration(records, name, record));
            }
        }
    }

    /// Lists a file of our own ops as `OPS`, with a `Slot` for each type that they take or give.
    pub fn add_table(&mut self, module: &str, records: &Records) {
        let (mut rows, mut slots) = (String::new(), BTreeSet::new());
        for op in records.instances("Op") {
            let (operands, masks) = slots_and_masks(&records.0, &op["arguments"]);
            let (results, _) = slots_and_masks(&records.0, &op["results"]);
            slots.extend(operands.iter().chain(&results).copied());
            let [operands, results] = [operands, results]
                .map(|it| String::from_iter(it.iter().map(|it| format!("Slot::{it},"))));
            rows += &format!(
                "OpInfo {{ name: crate::{}::{}, intrinsic: {}, summary: {}, \
                 operands: &[{operands}], masks: &[{masks}], results: &[{results}] }},\n",
                records.dialect(op),
                text(&op["opName"]).to_shouty_snake_case(),
                op["intrinsic"],
                op["summary"],
            );
        }
        let table = format!(
            "#[derive(Clone, Copy, Debug, PartialEq, Eq)] pub enum Slot {{ {} }}
             pub type OpInfo = crate::op_info::OpInfo<Slot>;
             pub static OPS: &[OpInfo] = &[{rows}];
             impl OpInfo {{
                 pub fn named(name: crate::OpName) -> Option<&'static Self> {{ OPS.iter().find(|op| op.name == name) }}
             }}",
            Vec::from_iter(slots).join(", ")
        );
        self.insert(module, table);
    }

    fn insert(&mut self, module: &str, item: String) {
        self.0.entry(module.into()).or_default().insert(item + "\n");
    }

    /// The name and the source of each module.
    pub fn modules(self) -> impl Iterator<Item = (String, String)> {
        (self.0.into_iter()).map(|(name, items)| (name, String::from_iter(items)))
    }
}

/// A function that takes an op's operands and then the attributes that it can't do without.
fn builder(records: &Records, op: &Value) -> String {
    let mnemonic = text(&op["opName"]);
    let (mut operands, mut groups) = (String::new(), String::new());
    let (mut attributes, mut steps) = (String::new(), String::new());
    for (position, (name, constraint)) in records.items(&op["arguments"]).enumerate() {
        let name = name.map_or(format!("operand{position}"), str::to_owned);
        let parameter = format!("r#{}", name.to_snake_case());
        if is_a(constraint, "TypeConstraint") {
            let (ty, group) = if is_a(constraint, "Variadic") {
                ("&[crate::Value<'c>]", parameter.clone())
            } else if is_a(constraint, "Optional") {
                (
                    "Option<crate::Value<'c>>",
                    format!("{parameter}.as_slice()"),
                )
            } else {
                ("crate::Value<'c>", format!("&[{parameter}]"))
            };
            operands += &format!("{parameter}: {ty}, ");
            groups += &format!("{group}, ");
        } else if constraint["isOptional"] == 0 && constraint["defaultValue"].is_null() {
            attributes += &format!("{parameter}: crate::Attribute<'c>, ");
            steps += &format!(".attribute(\"{name}\", {parameter})");
        }
    }
    let add_operands = match records.has_trait(op, "AttrSizedOperandSegments") {
        true => "operand_groups",
        false => "joined_operands",
    };
    format!(
        "#[inline] #[allow(clippy::too_many_arguments)] \
         pub fn r#{}<'c>(builder: crate::Builder<'c>, {operands}{attributes}) -> crate::NewOp<'c> \
         {{ builder.op({}).{add_operands}(&[{groups}]){steps}.regions({}) }}",
        mnemonic.to_snake_case(),
        mnemonic.to_shouty_snake_case(),
        records.items(&op["regions"]).count(),
    )
}

fn enumeration(records: &Records, name: &str, record: &Value) -> String {
    let (mut variants, mut arms) = (String::new(), String::new());
    for case in list(&record["enumerants"])
        .iter()
        .map(|it| records.follow(it))
    {
        let (variant, number) = (text(&case["str"]).to_upper_camel_case(), &case["value"]);
        variants += &format!("{variant} = {number}, ");
        arms += &format!("{number} => Some(Self::{variant}), ");
    }
    format!(
        "#[derive(Clone, Copy, Debug, PartialEq, Eq)] pub enum {name} {{ {variants} }}
         impl {name} {{
             /// The predicate of a comparison of this kind.
             pub fn of(op: crate::Op) -> Option<Self> {{
                 op.is({}).then_some(())?;
                 match op.attribute(crate::attr::PREDICATE)?.integer()? {{ {arms} _ => None }}
             }}
             pub fn attribute(self, b: crate::Builder) -> crate::Attribute {{ b.i64_attr(self as i64) }}
         }}",
        name.trim_end_matches("Predicate").to_uppercase(),
    )
}

fn is_a(record: &Value, class: &str) -> bool {
    list(&record["!superclasses"]).iter().any(|it| it == class)
}

/// The values and the attributes of an `ins` or `outs` list. A slot is named after its ODS constraint.
fn slots_and_masks<'r>(records: &'r Value, dag: &'r Value) -> (Vec<&'r str>, String) {
    let (mut slots, mut masks) = (Vec::new(), String::new());
    for argument in list(&dag["args"]) {
        let record = &records[text(&argument[0]["def"])];
        if let Some(width) = record.get("width") {
            masks += &format!(
                "crate::op_info::Mask {{ name: {}, width: {width} }},",
                argument[1]
            );
        } else {
            let constraint = record.get("constraint").unwrap_or(&argument[0]);
            slots.push(text(&constraint["def"]));
        }
    }
    (slots, masks)
}

fn text(value: &Value) -> &str {
    value.as_str().expect("the field is a string")
}

fn list(value: &Value) -> &[Value] {
    value.as_array().expect("the field is a list")
}
