// Registers what the folders of isa/ define.

#include "isa.h"
#include "mlir-c/IR.h"

extern "C" void matrixRegisterBackEnds() {
#define ISA(FOLDER) matrix::FOLDER::registerBackEnd();
#include "isas.inc"
#undef ISA
}

extern "C" void matrixRegisterDialects(MlirDialectRegistry registry) {
#define ISA(FOLDER) matrix::FOLDER::registerDialects(*static_cast<mlir::DialectRegistry *>(registry.ptr));
#include "isas.inc"
#undef ISA
}
