// RUN: matrix-opt %s --split-input-file --verify-diagnostics --matrix-lower-to-llvm="target=ppc-mma"

func.func @wide_mask(%a: vector<4xf32>) {
  // expected-error @+1 {{'row_mask' failed to satisfy constraint}}
  %acc = ppc_mma.pmxvf32ger %a, %a rows(16) columns(1)
  return
}

// -----

func.func @two_columns(%p: !llvm.ptr, %b: vector<2xf64>) {
  %a = ppc_mma.lxvp %p
  // expected-error @+1 {{whose maximum value is 3}}
  %acc = ppc_mma.pmxvf64ger %a, %b rows(1) columns(4)
  return
}

// -----

func.func @bytes_for_floats(%a: vector<16xi8>) {
  // expected-error @+1 {{operand #0 must be vector<4xf32>}}
  %acc = "ppc_mma.xvf32ger"(%a, %a) : (vector<16xi8>, vector<16xi8>) -> !ppc_mma.acc
  return
}

// -----

func.func @short_row(%a: vector<2xf32>) {
  // expected-error @+1 {{a 1-D vector of 128 bits}}
  %pair = ppc_mma.assemble_pair %a, %a : vector<2xf32>
  return
}

// -----

// expected-error @+1 {{an accumulator or a pair can't be passed to or from a function}}
func.func @argument(%acc: !ppc_mma.acc) {
  return
}

// -----

// expected-error @+1 {{an accumulator or a pair can't be passed to or from a function}}
llvm.func @result() -> vector<512xi1> {
  %acc = llvm.call_intrinsic "llvm.ppc.mma.xxsetaccz"() : () -> vector<512xi1>
  llvm.return %acc : vector<512xi1>
}

// -----

llvm.func @variable_mask(%a: vector<16xi8>, %mask: i32) {
  // expected-error @+1 {{the row mask must be a constant from 0 to 15}}
  %acc = llvm.call_intrinsic "llvm.ppc.mma.pmxvf32ger"(%a, %a, %mask, %mask) : (vector<16xi8>, vector<16xi8>, i32, i32) -> vector<512xi1>
  llvm.return
}

// -----

llvm.func @logic(%p: !llvm.ptr) {
  %acc = llvm.call_intrinsic "llvm.ppc.mma.xxsetaccz"() : () -> vector<512xi1>
  %loaded = llvm.load %p : !llvm.ptr -> vector<512xi1>
  // expected-error @+1 {{'llvm.xor' can't work on vector<512xi1>}}
  %mixed = llvm.xor %acc, %loaded : vector<512xi1>
  llvm.store %mixed, %p : vector<512xi1>, !llvm.ptr
  llvm.return
}

// -----

func.func @scalable() -> index {
  // expected-error @+1 {{scalable vectors need the target arm-sme}}
  %scale = vector.vscale
  return %scale : index
}
