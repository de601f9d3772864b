// RUN: matrix-opt %s --split-input-file --verify-diagnostics --matrix-lower-to-llvm="target=arm-sme"

func.func private @inner() attributes {arm_za}
func.func @outer() attributes {arm_za} {
  // expected-error @+1 {{an 'arm_za' function calls 'inner', which is an 'arm_za' function}}
  call @inner() : () -> ()
  return
}

// -----

llvm.func @middle() {
  llvm.call @outer() : () -> ()
  llvm.return
}
llvm.func @outer() attributes {arm_za} {
  // expected-error @+1 {{calls 'middle', which calls an 'arm_za' function}}
  llvm.call @middle() : () -> ()
  llvm.return
}

// -----

llvm.func @shares() attributes {arm_inout_za}
llvm.mlir.global @pointer() : !llvm.ptr {
  // expected-error @+1 {{can only be called by name}}
  %f = llvm.mlir.addressof @shares : !llvm.ptr
  llvm.return %f : !llvm.ptr
}

// -----

// expected-error @+1 {{scalable vectors on 'neoverse-v2' may mean SVE or streaming mode}}
llvm.func @which_length() -> i64 attributes {target_cpu = "neoverse-v2"} {
  %length = "llvm.intr.vscale"() : () -> i64
  llvm.return %length : i64
}

// -----

// expected-error @+1 {{'arm_streaming' and 'arm_streaming_compatible' contradict each other}}
func.func private @modes() attributes {arm_streaming, arm_streaming_compatible}

// -----

// expected-error @+1 {{'arm_za' and 'arm_inout_za' contradict each other}}
func.func private @owns_and_shares() attributes {arm_za, arm_inout_za}

// -----

// expected-error @+1 {{'arm_in_za' and 'arm_out_za' contradict each other}}
llvm.func @shares_twice() attributes {arm_in_za, passthrough = ["aarch64_out_za"]}

// -----

func.func @shared() attributes {arm_inout_za} {
  // expected-error @+1 {{turns off the ZA that the function shares with its caller}}
  "arm_sme.intr.za.disable"() : () -> ()
  return
}

// -----

func.func @too_early() attributes {arm_new_za} {
  // expected-error @+1 {{turns ZA off before the end}}
  "arm_sme.intr.za.disable"() : () -> ()
  "arm_sme.intr.zero"() {tile_mask = 1 : i32} : () -> ()
  return
}

// -----

func.func @preserving() attributes {arm_preserves_za} {
  // expected-error @+1 {{overwrites ZA, which an 'arm_preserves_za' function must leave as it is}}
  "arm_sme.intr.zero"() {tile_mask = 1 : i32} : () -> ()
  return
}

// -----

func.func private @writes() attributes {arm_out_za}
func.func @reading() attributes {arm_in_za} {
  // expected-error @+1 {{this call may overwrite ZA}}
  call @writes() : () -> ()
  return
}

// -----

func.func private @afresh() attributes {arm_new_za}
func.func @by_hand() {
  "arm_sme.intr.za.enable"() : () -> ()
  // expected-error @+1 {{in a function that turns ZA on and off by hand}}
  call @afresh() : () -> ()
  return
}

// -----

// expected-error @+1 {{this public function uses ZA and is called by one that has ZA}}
func.func @whose_za() {
  "arm_sme.intr.zero"() {tile_mask = 1 : i32} : () -> ()
  return
}
func.func @owner() attributes {arm_za} {
  call @whose_za() : () -> ()
  return
}

// -----

func.func private @streaming() attributes {arm_streaming}
func.func @address() -> (() -> ()) {
  // expected-error @+1 {{can only be called by name}}
  %f = constant @streaming : () -> ()
  return %f : () -> ()
}

// -----

// expected-error @+1 {{takes or returns scalable vectors must be 'arm_streaming'}}
func.func @local(%x: vector<[4]xf32>) attributes {arm_locally_streaming} {
  return
}

// -----

// expected-error @+1 {{a tile can't be passed to or from a function}}
func.func @tile_argument(%tile: vector<[4]x[4]xf32>) {
  return
}

// -----

func.func @later_extension() {
  // expected-error @+1 {{needs the target arm-sme2}}
  %all = llvm.call_intrinsic "llvm.aarch64.sve.ptrue.c32"() : () -> !llvm.target<"aarch64.svcount">
  return
}

// -----

func.func @other_machine() {
  // expected-error @+1 {{'ppc_mma.xxsetaccz' is for powerpc64, but the target is aarch64}}
  %acc = ppc_mma.xxsetaccz
  return
}

// -----

func.func @strided(%from: memref<?x?xf32, strided<[?, 2]>>, %to: memref<?x?xf32>, %i: index) {
  // expected-error @+1 {{a memref whose innermost stride is 1}}
  %tile = arm_sme.tile_load %from[%i, %i] : memref<?x?xf32, strided<[?, 2]>>, vector<[4]x[4]xf32>
  arm_sme.tile_store %tile, %to[%i, %i] : memref<?x?xf32>, vector<[4]x[4]xf32>
  return
}

// -----

func.func @gather(%m: memref<?xi32>, %i: index, %x: vector<[4]xi32>, %mask: vector<[4]xi1>) -> vector<[4]xi32> {
  // expected-error @+1 {{'vector.gather' has no scalable form in streaming mode}}
  %y = vector.gather %m[%i][%x], %mask, %x : memref<?xi32>, vector<[4]xi32>, vector<[4]xi1>, vector<[4]xi32> into vector<[4]xi32>
  return %y : vector<[4]xi32>
}

// -----

func.func private @scribbles() attributes {arm_inout_za}
func.func @holds_a_tile(%m: memref<?x?xf32>, %i: index, %n: index) {
  call @scribbles() : () -> ()
  %tile = arm_sme.tile_load %m[%i, %i] : memref<?x?xf32>, vector<[4]x[4]xf32>
  scf.for %j = %i to %n step %i {
    arm_sme.tile_store %tile, %m[%j, %i] : memref<?x?xf32>, vector<[4]x[4]xf32>
    // expected-error @+1 {{may overwrite a tile that is used after it}}
    func.call @scribbles() : () -> ()
  }
  return
}
