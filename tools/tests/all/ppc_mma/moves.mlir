// The ops that aren't outer products, and the functions that append rows to the output.

memref.global @counting : memref<16xf32> = dense<[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 11.0, 12.0, 13.0, 14.0, 15.0, 16.0]>
memref.global @scratch : memref<8xf32> = dense<0.0>
memref.global @to_round : memref<4xf32> = dense<[1.00390625, 1.01171875, -3.0078125, 257.0]>
memref.global @to_widen : memref<4xbf16> = dense<[0.5, -1.5, 3.0, 65536.0]>
memref.global @doubles : memref<4xf64> = dense<[1.0, 2.0, 3.0, 4.0]>

func.func private @moves(%out: memref<?xf64>) {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c8 = arith.constant 8 : index
  %c12 = arith.constant 12 : index
  %counting = memref.get_global @counting : memref<16xf32>
  %r0 = vector.load %counting[%c0] : memref<16xf32>, vector<4xf32>
  %r1 = vector.load %counting[%c4] : memref<16xf32>, vector<4xf32>
  %r2 = vector.load %counting[%c8] : memref<16xf32>, vector<4xf32>
  %r3 = vector.load %counting[%c12] : memref<16xf32>, vector<4xf32>
  %acc = ppc_mma.assemble_acc %r0, %r1, %r2, %r3 : vector<4xf32>
  %unprimed = ppc_mma.xxmfacc %acc
  %primed = ppc_mma.xxmtacc %unprimed
  %rows:4 = ppc_mma.disassemble_acc %primed : vector<4xf32>
  call @emit_f32(%out, %rows#0, %rows#1, %rows#2, %rows#3) : (memref<?xf64>, vector<4xf32>, vector<4xf32>, vector<4xf32>, vector<4xf32>) -> ()

  %zero = ppc_mma.xxsetaccz
  %zeros:4 = ppc_mma.disassemble_acc %zero : vector<4xi32>
  call @row_i32(%out, %zeros#2) : (memref<?xf64>, vector<4xi32>) -> ()

  %start = memref.extract_aligned_pointer_as_index %counting : memref<16xf32> -> index
  %second = arith.addi %start, %c4 : index
  %unaligned = call @pointer(%second) : (index) -> !llvm.ptr
  %loaded = ppc_mma.lxvp %unaligned
  %halves:2 = ppc_mma.disassemble_pair %loaded : vector<4xf32>
  call @row_f32(%out, %halves#0) : (memref<?xf64>, vector<4xf32>) -> ()
  call @row_f32(%out, %halves#1) : (memref<?xf64>, vector<4xf32>) -> ()

  %scratch = memref.get_global @scratch : memref<8xf32>
  %scratch_start = memref.extract_aligned_pointer_as_index %scratch : memref<8xf32> -> index
  %destination = call @pointer(%scratch_start) : (index) -> !llvm.ptr
  %pair = ppc_mma.assemble_pair %r3, %r0 : vector<4xf32>
  ppc_mma.stxvp %pair, %destination
  %low = vector.load %scratch[%c0] : memref<8xf32>, vector<4xf32>
  %high = vector.load %scratch[%c4] : memref<8xf32>, vector<4xf32>
  call @row_f32(%out, %low) : (memref<?xf64>, vector<4xf32>) -> ()
  call @row_f32(%out, %high) : (memref<?xf64>, vector<4xf32>) -> ()

  %to_round = memref.get_global @to_round : memref<4xf32>
  %floats = vector.load %to_round[%c0] : memref<4xf32>, vector<4xf32>
  %rounded = ppc_mma.xvcvspbf16 %floats
  %shown = arith.extf %rounded : vector<4xbf16> to vector<4xf32>
  call @row_f32(%out, %shown) : (memref<?xf64>, vector<4xf32>) -> ()
  %to_widen = memref.get_global @to_widen : memref<4xbf16>
  %narrow = vector.load %to_widen[%c0] : memref<4xbf16>, vector<4xbf16>
  %widened = ppc_mma.xvcvbf16sp %narrow
  call @row_f32(%out, %widened) : (memref<?xf64>, vector<4xf32>) -> ()

  %doubles = memref.get_global @doubles : memref<4xf64>
  %doubles_start = memref.extract_aligned_pointer_as_index %doubles : memref<4xf64> -> index
  %source = call @pointer(%doubles_start) : (index) -> !llvm.ptr
  %column = ppc_mma.lxvp %source
  %scales = arith.constant dense<[1.0, 10.0]> : vector<2xf64>
  %product = ppc_mma.xvf64ger %column, %scales
  %p:4 = ppc_mma.disassemble_acc %product : vector<2xf64>
  call @emit_f64(%out, %p#0, %p#1, %p#2, %p#3) : (memref<?xf64>, vector<2xf64>, vector<2xf64>, vector<2xf64>, vector<2xf64>) -> ()
  return
}

func.func private @pointer(%address: index) -> !llvm.ptr {
  %number = arith.index_cast %address : index to i64
  %pointer = llvm.inttoptr %number : i64 to !llvm.ptr
  return %pointer : !llvm.ptr
}

memref.global "private" @written : memref<index> = dense<0>

func.func private @advance(%count: index) -> index {
  %written = memref.get_global @written : memref<index>
  %before = memref.load %written[] : memref<index>
  %after = arith.addi %before, %count : index
  memref.store %after, %written[] : memref<index>
  return %before : index
}

func.func private @emit_i32(%out: memref<?xf64>, %r0: vector<4xi32>, %r1: vector<4xi32>, %r2: vector<4xi32>, %r3: vector<4xi32>) attributes {no_inline} {
  call @row_i32(%out, %r0) : (memref<?xf64>, vector<4xi32>) -> ()
  call @row_i32(%out, %r1) : (memref<?xf64>, vector<4xi32>) -> ()
  call @row_i32(%out, %r2) : (memref<?xf64>, vector<4xi32>) -> ()
  call @row_i32(%out, %r3) : (memref<?xf64>, vector<4xi32>) -> ()
  return
}

func.func private @row_i32(%out: memref<?xf64>, %row: vector<4xi32>) {
  %wide = arith.sitofp %row : vector<4xi32> to vector<4xf64>
  %count = arith.constant 4 : index
  %at = call @advance(%count) : (index) -> index
  vector.store %wide, %out[%at] : memref<?xf64>, vector<4xf64>
  return
}

func.func private @emit_f32(%out: memref<?xf64>, %r0: vector<4xf32>, %r1: vector<4xf32>, %r2: vector<4xf32>, %r3: vector<4xf32>) attributes {no_inline} {
  call @row_f32(%out, %r0) : (memref<?xf64>, vector<4xf32>) -> ()
  call @row_f32(%out, %r1) : (memref<?xf64>, vector<4xf32>) -> ()
  call @row_f32(%out, %r2) : (memref<?xf64>, vector<4xf32>) -> ()
  call @row_f32(%out, %r3) : (memref<?xf64>, vector<4xf32>) -> ()
  return
}

func.func private @row_f32(%out: memref<?xf64>, %row: vector<4xf32>) {
  %wide = arith.extf %row : vector<4xf32> to vector<4xf64>
  %count = arith.constant 4 : index
  %at = call @advance(%count) : (index) -> index
  vector.store %wide, %out[%at] : memref<?xf64>, vector<4xf64>
  return
}

func.func private @emit_f64(%out: memref<?xf64>, %r0: vector<2xf64>, %r1: vector<2xf64>, %r2: vector<2xf64>, %r3: vector<2xf64>) attributes {no_inline} {
  call @row_f64(%out, %r0) : (memref<?xf64>, vector<2xf64>) -> ()
  call @row_f64(%out, %r1) : (memref<?xf64>, vector<2xf64>) -> ()
  call @row_f64(%out, %r2) : (memref<?xf64>, vector<2xf64>) -> ()
  call @row_f64(%out, %r3) : (memref<?xf64>, vector<2xf64>) -> ()
  return
}

func.func private @row_f64(%out: memref<?xf64>, %row: vector<2xf64>) {
  %count = arith.constant 2 : index
  %at = call @advance(%count) : (index) -> index
  vector.store %row, %out[%at] : memref<?xf64>, vector<2xf64>
  return
}
