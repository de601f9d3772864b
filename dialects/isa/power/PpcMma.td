// The Power10 matrix-multiply assist. The build script derives the C++ classes and `ppc_mma::OPS` from this file.

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def PpcMma_Dialect : Dialect {
  let name = "ppc_mma";
  let cppNamespace = "::ppc_mma";
  let summary = "Power10's outer products on 512-bit accumulators";
  let useDefaultTypePrinterParser = 1;
}

class Register<string name, string word, string what> : TypeDef<PpcMma_Dialect, name> {
  let mnemonic = word;
  let summary = what;
}
def Acc : Register<"Acc", "acc", "an accumulator of four 128-bit rows">;
def Pair : Register<"Pair", "pair", "a pair of 128-bit registers">;

class Fixed<string text, string make, string isSame> : Type<CPred<isSame>, text>, BuildableType<make>;

class Lanes<int count, Type element, string name>
    : Fixed<"vector<" # count # "x" # name # ">",
            "::mlir::VectorType::get({" # count # "}, " # element.builderCall # ")",
            "::ppc_mma::isVectorOf($_self, " # count # ", "
                # !subst("$_builder", "::mlir::Builder($_self.getContext())", element.builderCall) # ")">;
def I4x32 : Lanes<32, I<4>, "i4">;
def I8x16 : Lanes<16, I8, "i8">;
def I16x8 : Lanes<8, I16, "i16">;
def F16x8 : Lanes<8, F16, "f16">;
def Bf16x4 : Lanes<4, BF16, "bf16">;
def Bf16x8 : Lanes<8, BF16, "bf16">;
def F32x4 : Lanes<4, F32, "f32">;
def F64x2 : Lanes<2, F64, "f64">;

def Pointer : Fixed<"!llvm.ptr", "::ppc_mma::pointerType($_builder.getContext())",
                    "$_self == ::ppc_mma::pointerType($_self.getContext())">;
def Row : Type<CPred<"::ppc_mma::isRow($_self)">, "a 1-D vector of 128 bits">;

class Mask<int count> : ConfinedAttr<I32Attr, [IntMinValue<0>, IntMaxValue<!sub(!shl(1, count), 1)>]> {
  int width = count;
}

class MmaOp<string name, string what, dag inputs, dag outputs, list<Trait> traits = [Pure]>
    : Op<PpcMma_Dialect, name, traits> {
  string intrinsic = "llvm.ppc.mma." # !subst("_", ".", name);
  let summary = what;
  let arguments = inputs;
  let results = outputs;
  let assemblyFormat = "operands attr-dict";
  // Ops are built from Rust, and the default builders would be most of the C++.
  let skipDefaultBuilders = 1;
  let builders = [OpBuilder<(ins), [{}]>];
}

def AssembleAccOp : MmaOp<"assemble_acc", "the accumulator with these rows",
    (ins Row:$row0, Row:$row1, Row:$row2, Row:$row3), (outs Acc:$result),
    [Pure, AllTypesMatch<["row0", "row1", "row2", "row3"]>]> {
  let assemblyFormat = "$row0 `,` $row1 `,` $row2 `,` $row3 attr-dict `:` type($row0)";
}
def DisassembleAccOp : MmaOp<"disassemble_acc", "the rows of an accumulator",
    (ins Acc:$acc), (outs Row:$row0, Row:$row1, Row:$row2, Row:$row3),
    [Pure, AllTypesMatch<["row0", "row1", "row2", "row3"]>]> {
  let assemblyFormat = "$acc attr-dict `:` type($row0)";
}
def AssemblePairOp : MmaOp<"assemble_pair", "the pair with these halves",
    (ins Row:$first, Row:$second), (outs Pair:$result), [Pure, AllTypesMatch<["first", "second"]>]> {
  let intrinsic = "llvm.ppc.vsx.assemble.pair";
  let assemblyFormat = "$first `,` $second attr-dict `:` type($first)";
}
def DisassemblePairOp : MmaOp<"disassemble_pair", "the halves of a pair",
    (ins Pair:$pair), (outs Row:$first, Row:$second), [Pure, AllTypesMatch<["first", "second"]>]> {
  let intrinsic = "llvm.ppc.vsx.disassemble.pair";
  let assemblyFormat = "$pair attr-dict `:` type($first)";
}
def LxvpOp : MmaOp<"lxvp", "the 32 bytes at an address",
    (ins Arg<Pointer, "", [MemRead]>:$address), (outs Pair:$result), []> {
  let intrinsic = "llvm.ppc.vsx.lxvp";
}
def StxvpOp : MmaOp<"stxvp", "stores 32 bytes at an address",
    (ins Pair:$pair, Arg<Pointer, "", [MemWrite]>:$address), (outs), []> {
  let intrinsic = "llvm.ppc.vsx.stxvp";
}
def XxsetacczOp : MmaOp<"xxsetaccz", "an accumulator of zeros", (ins), (outs Acc:$result)> {
  let assemblyFormat = "attr-dict";
}
def XxmtaccOp : MmaOp<"xxmtacc", "`acc`, primed", (ins Acc:$acc), (outs Acc:$result)>;
def XxmfaccOp : MmaOp<"xxmfacc", "`acc`, unprimed", (ins Acc:$acc), (outs Acc:$result)>;
def Xvcvspbf16Op : MmaOp<"xvcvspbf16", "each lane rounded to nearest even",
    (ins F32x4:$source), (outs Bf16x4:$result)> {
  let intrinsic = "llvm.ppc.vsx.xvcvspbf16";
}
def Xvcvbf16spOp : MmaOp<"xvcvbf16sp", "each lane widened", (ins Bf16x4:$source), (outs F32x4:$result)> {
  let intrinsic = "llvm.ppc.vsx.xvcvbf16spn";
}

// How an outer product AB meets the accumulator C.
class Form<string ending, string result, bit readsAcc = 1> {
  string suffix = ending;
  string formula = result;
  dag inputs = !if(readsAcc, (ins Acc:$acc), (ins));
  string format = !if(readsAcc, "$acc `,` ", "") # "$a `,` $b ";
}
def Plain : Form<"", "AB", 0>;
def PP : Form<"pp", "AB + C">;
def PN : Form<"pn", "AB - C">;
def NP : Form<"np", "-AB + C">;
def NN : Form<"nn", "-AB - C">;
def S : Form<"s", "AB, saturated", 0>;
def SPP : Form<"spp", "AB + C, saturated">;

// Each form of a family, without and with masks. A product of rank 1 has no product mask.
multiclass Family<Type a, Type b, int columns, int rank, list<Form> forms> {
  defvar masks = !con((ins Mask<4>:$row_mask, Mask<columns>:$column_mask),
                      !if(!gt(rank, 1), (ins Mask<rank>:$product_mask), (ins)));
  foreach form = forms in {
    defvar inputs = !con(form.inputs, (ins a:$a, b:$b));
    def form.suffix # "Op" : MmaOp<NAME # form.suffix, form.formula, inputs, (outs Acc:$result)> {
      let assemblyFormat = form.format # "attr-dict";
    }
    def form.suffix # "MaskedOp"
        : MmaOp<"pm" # NAME # form.suffix, form.formula, !con(inputs, masks), (outs Acc:$result)> {
      let assemblyFormat = form.format # "`rows` `(` $row_mask `)` `columns` `(` $column_mask `)` "
          # !if(!gt(rank, 1), "`products` `(` $product_mask `)` ", "") # "attr-dict";
    }
  }
}

defvar floatForms = [Plain, PP, PN, NP, NN];

//                      A       B       columns rank forms
defm xvi4ger8   : Family<I4x32,  I4x32,  4,      8,   [Plain, PP]>;
defm xvi8ger4   : Family<I8x16,  I8x16,  4,      4,   [Plain, PP, SPP]>;
defm xvi16ger2  : Family<I16x8,  I16x8,  4,      2,   [Plain, PP, S, SPP]>;
defm xvf16ger2  : Family<F16x8,  F16x8,  4,      2,   floatForms>;
defm xvbf16ger2 : Family<Bf16x8, Bf16x8, 4,      2,   floatForms>;
defm xvf32ger   : Family<F32x4,  F32x4,  4,      1,   floatForms>;
defm xvf64ger   : Family<Pair,   F64x2,  2,      1,   floatForms>;
