// The ops that are added to upstream's arm_sme dialect, and LLVM's back end.

#include "isa.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

using namespace mlir;

#define GET_OP_CLASSES
#include "ArmZa.op-decls.inc"
#define GET_OP_CLASSES
#include "ArmZa.op-defs.inc"

namespace {

struct ZaOps : DialectExtensionBase {
  ZaOps() : DialectExtensionBase({"arm_sme"}) {}
  std::unique_ptr<DialectExtensionBase> clone() const override { return std::make_unique<ZaOps>(); }
  void apply(MLIRContext *context, MutableArrayRef<Dialect *> dialects) const override {
    // An extension is applied again whenever its registry is appended to a context.
    if (context->isOperationRegistered(arm_za::EnableOp::getOperationName()))
      return;
    RegisteredOperationName::insert<arm_za::EnableOp>(*dialects[0]);
    RegisteredOperationName::insert<arm_za::DisableOp>(*dialects[0]);
  }
};

} // namespace

void matrix::arm::registerDialects(DialectRegistry &registry) {
  registry.addExtension(TypeID::get<arm_za::EnableOp>(), std::make_unique<ZaOps>());
}

void matrix::arm::registerBackEnd() { REGISTER_BACK_END(AArch64); }
