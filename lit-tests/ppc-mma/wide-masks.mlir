// Without ppc_mma ops, 256 or 512 bits are a mask like any other.
// RUN: matrix-run %s --target ppc-mma --check
// RUN: matrix-run %s --target ppc-mma --check -O0

func.func @between(%x: memref<256xi8>, %y: memref<256xi8>) {
  %c0 = arith.constant 0 : index
  %low = arith.constant dense<-20> : vector<256xi8>
  %a = vector.load %x[%c0] : memref<256xi8>, vector<256xi8>
  %b = vector.load %y[%c0] : memref<256xi8>, vector<256xi8>
  %above = arith.cmpi sgt, %a, %low : vector<256xi8>
  %below = arith.cmpi slt, %a, %b : vector<256xi8>
  %both = arith.andi %above, %below : vector<256xi1>
  %flags = arith.extui %both : vector<256xi1> to vector<256xi8>
  vector.store %flags, %y[%c0] : memref<256xi8>, vector<256xi8>
  return
}
