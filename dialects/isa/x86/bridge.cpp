// LLVM's back end. Upstream's dialects have all the ops that x86 needs.

#include "isa.h"

void matrix::x86::registerDialects(mlir::DialectRegistry &) {}

void matrix::x86::registerBackEnd() { REGISTER_BACK_END(X86); }
