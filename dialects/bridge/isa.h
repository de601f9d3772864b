// What each folder of isa/ defines, in a namespace of the folder's name.

#pragma once

#include "llvm/Support/TargetSelect.h"

namespace mlir {
class DialectRegistry;
}

#define ISA(FOLDER)                                                                                                    \
  namespace matrix::FOLDER {                                                                                           \
  void registerBackEnd();                                                                                              \
  void registerDialects(mlir::DialectRegistry &);                                                                      \
  }
#include "isas.inc"
#undef ISA

#define REGISTER_BACK_END(NAME)                                                                                        \
  LLVMInitialize##NAME##TargetInfo();                                                                                  \
  LLVMInitialize##NAME##Target();                                                                                      \
  LLVMInitialize##NAME##TargetMC();                                                                                    \
  LLVMInitialize##NAME##AsmPrinter();                                                                                  \
  LLVMInitialize##NAME##AsmParser()
