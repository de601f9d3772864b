; The intrinsics that LLVM has renamed import under their first names too, with the typed pointers of that time.
; RUN: matrix-translate --import-llvm %s | FileCheck %s --implicit-check-not=llvm.ppc
; RUN: matrix-translate --import-llvm %s | matrix-translate --mlir-to-llvmir | FileCheck %s --check-prefix=LLVM

; CHECK: ppc_mma.assemble_pair %arg1, %arg0
; CHECK: ppc_mma.disassemble_pair
; CHECK: ppc_mma.xvcvspbf16
; CHECK: ppc_mma.xvcvbf16sp
; CHECK: ppc_mma.xvcvbf16sp
; LLVM: @llvm.ppc.vsx.assemble.pair(<16 x i8> %0, <16 x i8> %1)
; LLVM: @llvm.ppc.vsx.disassemble.pair(
; LLVM: @llvm.ppc.vsx.xvcvspbf16(
; LLVM: @llvm.ppc.vsx.xvcvbf16spn(
define { <16 x i8>, <16 x i8> } @old(<16 x i8> %a, <16 x i8> %b, <16 x i8>* %out) {
  %pair = call <256 x i1> @llvm.ppc.mma.assemble.pair(<16 x i8> %a, <16 x i8> %b)
  %halves = call { <16 x i8>, <16 x i8> } @llvm.ppc.mma.disassemble.pair(<256 x i1> %pair)
  %narrow = call <16 x i8> @llvm.ppc.mma.xvcvspbf16(<16 x i8> %a)
  %wide = call <16 x i8> @llvm.ppc.mma.xvcvbf16sp(<16 x i8> %narrow)
  %again = call <16 x i8> @llvm.ppc.vsx.xvcvbf16spn(<16 x i8> %wide)
  store <16 x i8> %again, <16 x i8>* %out
  ret { <16 x i8>, <16 x i8> } %halves
}

declare <256 x i1> @llvm.ppc.mma.assemble.pair(<16 x i8>, <16 x i8>)
declare { <16 x i8>, <16 x i8> } @llvm.ppc.mma.disassemble.pair(<256 x i1>)
declare <16 x i8> @llvm.ppc.mma.xvcvspbf16(<16 x i8>)
declare <16 x i8> @llvm.ppc.mma.xvcvbf16sp(<16 x i8>)
declare <16 x i8> @llvm.ppc.vsx.xvcvbf16spn(<16 x i8>)
