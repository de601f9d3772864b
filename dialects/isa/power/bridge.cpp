// The classes that ODS generates for the ppc_mma dialect, and LLVM's back end.

#include "isa.h"
#include "mlir/Conversion/ConvertToLLVM/ToLLVMInterface.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Dialect/LLVMIR/LLVMTypes.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "mlir/Transforms/InliningUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace ppc_mma {
static Type pointerType(MLIRContext *context) { return LLVM::LLVMPointerType::get(context); }

static bool isVectorOf(Type type, int64_t lanes, Type element) { return type == VectorType::get({lanes}, element); }

static bool isRow(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  if (!vector || !vector.getElementType().isSignlessIntOrFloat())
    return false;
  unsigned bits = vector.getElementTypeBitWidth();
  unsigned narrowest = isa<FloatType>(vector.getElementType()) ? 16 : 8;
  return bits >= narrowest && 128 % bits == 0 && isVectorOf(type, 128 / bits, vector.getElementType());
}
} // namespace ppc_mma

#include "PpcMma.dialect-decls.inc"
#define GET_TYPEDEF_CLASSES
#include "PpcMma.typedef-decls.inc"
#define GET_OP_CLASSES
#include "PpcMma.op-decls.inc"

#include "PpcMma.dialect-defs.inc"
#define GET_TYPEDEF_CLASSES
#include "PpcMma.typedef-defs.inc"
#define GET_OP_CLASSES
#include "PpcMma.op-defs.inc"

namespace {

struct Inlinable : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;
  bool isLegalToInline(Operation *, Region *, bool, IRMapping &) const override { return true; }
};

// Lets upstream's convert-to-llvm carry accumulators and pairs through branches.
struct RegisterTypes : ConvertToLLVMPatternInterface {
  RegisterTypes(Dialect *dialect) : ConvertToLLVMPatternInterface(dialect) {}
  void populateConvertToLLVMConversionPatterns(ConversionTarget &, LLVMTypeConverter &types,
                                               RewritePatternSet &) const override {
    Type bit = IntegerType::get(&types.getContext(), 1);
    types.addConversion([=](ppc_mma::AccType) -> Type { return VectorType::get({512}, bit); });
    types.addConversion([=](ppc_mma::PairType) -> Type { return VectorType::get({256}, bit); });
  }
};

} // namespace

void ppc_mma::PpcMmaDialect::initialize() {
  getContext()->getOrLoadDialect("llvm");
  addInterfaces<Inlinable, RegisterTypes>();
  addTypes<AccType, PairType>();
  addOperations<
#define GET_OP_LIST
#include "PpcMma.op-defs.inc"
      >();
}

void matrix::power::registerDialects(DialectRegistry &registry) { registry.insert<ppc_mma::PpcMmaDialect>(); }

void matrix::power::registerBackEnd() { REGISTER_BACK_END(PowerPC); }
