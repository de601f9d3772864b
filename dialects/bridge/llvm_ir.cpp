// What MLIR's and LLVM's C APIs lack for reading and editing LLVM IR.

#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Support.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMAttrs.h"
#include "mlir/Dialect/LLVMIR/LLVMTypes.h"
#include "mlir/IR/BuiltinAttributes.h"
#include "llvm/AsmParser/AsmParserContext.h"
#include "llvm/AsmParser/LLParser.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/ReplaceConstant.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/Utils/Cloning.h"

using namespace mlir;

extern "C" {

// Writes the bitcode of a module with these of a module's definitions, and declarations of what they use.
void matrixExtractDefinitions(LLVMModuleRef module, LLVMValueRef *definitions, size_t count, MlirStringCallback write,
                              void *output) {
  llvm::SmallPtrSet<LLVMValueRef, 32> kept(definitions, definitions + count);
  llvm::ValueToValueMapTy copies;
  auto isKept = [&](const llvm::GlobalValue *value) { return kept.contains(llvm::wrap(value)); };
  auto part = llvm::CloneModule(*llvm::unwrap(module), copies, isKept);
  part->setModuleInlineAsm("");
  for (auto *value : llvm::to_vector(llvm::make_pointer_range(part->global_values())))
    if (value->isDeclaration() && value->use_empty())
      value->eraseFromParent();
  std::string bitcode;
  llvm::raw_string_ostream stream(bitcode);
  llvm::WriteBitcodeToFile(*part, stream);
  write(wrap(llvm::StringRef(bitcode)), output);
}

void matrixDeleteBody(LLVMValueRef function) { llvm::unwrap<llvm::Function>(function)->deleteBody(); }

// The length of an array type, or -1 for any other type.
int64_t matrixLLVMArrayLength(MlirType type) {
  auto array = dyn_cast<LLVM::LLVMArrayType>(unwrap(type));
  return array ? array.getNumElements() : -1;
}

// Null for `void`, and for a type that isn't a function's.
MlirType matrixLLVMResultType(MlirType type) {
  auto function = dyn_cast<LLVM::LLVMFunctionType>(unwrap(type));
  return wrap(function && !isa<LLVM::LLVMVoidType>(function.getReturnType()) ? function.getReturnType() : Type());
}

bool matrixLLVMIsVariadic(MlirType type) { return cast<LLVM::LLVMFunctionType>(unwrap(type)).isVarArg(); }

bool matrixTypeIsLLVMToken(MlirType type) { return isa<LLVM::LLVMTokenType>(unwrap(type)); }

struct MatrixTargetType {
  MlirStringRef name;
  const Type *types;
  size_t typeCount;
  const unsigned *numbers;
  size_t numberCount;
};

bool matrixLLVMTargetType(MlirType type, MatrixTargetType *parts) {
  auto target = dyn_cast<LLVM::LLVMTargetExtType>(unwrap(type));
  if (target)
    *parts = {wrap(target.getExtTypeName()), target.getTypeParams().data(), target.getTypeParams().size(),
              target.getIntParams().data(), target.getIntParams().size()};
  return bool(target);
}

bool matrixAllowsContraction(MlirAttribute attribute) {
  if (auto flags = dyn_cast<arith::FastMathFlagsAttr>(unwrap(attribute)))
    return bitEnumContainsAll(flags.getValue(), arith::FastMathFlags::contract);
  auto flags = dyn_cast<LLVM::FastmathFlagsAttr>(unwrap(attribute));
  return flags && bitEnumContainsAll(flags.getValue(), LLVM::FastmathFlags::contract);
}

bool matrixAllowsReassociation(MlirAttribute attribute) {
  if (auto flags = dyn_cast<arith::FastMathFlagsAttr>(unwrap(attribute)))
    return bitEnumContainsAll(flags.getValue(), arith::FastMathFlags::reassoc);
  auto flags = dyn_cast<LLVM::FastmathFlagsAttr>(unwrap(attribute));
  return flags && bitEnumContainsAll(flags.getValue(), LLVM::FastmathFlags::reassoc);
}

// Null past the end, and for an attribute that isn't dense.
MlirAttribute matrixDenseElement(MlirAttribute attribute, int64_t index) {
  auto dense = dyn_cast<DenseElementsAttr>(unwrap(attribute));
  return wrap(dense && index < dense.getNumElements() ? dense.getValues<Attribute>()[index] : Attribute());
}

// Up to 64 bits of an integer of any width. Returns false for another attribute, and past the end.
bool matrixIntegerBits(MlirAttribute attribute, unsigned start, unsigned count, uint64_t *bits) {
  auto integer = dyn_cast<IntegerAttr>(unwrap(attribute));
  if (!integer || count > 64 || uint64_t(start) + count > integer.getValue().getBitWidth())
    return false;
  *bits = integer.getValue().extractBitsAsZExtValue(count, start);
  return true;
}

// Null past the end, and for an attribute that isn't a list of target features.
MlirAttribute matrixTargetFeature(MlirAttribute attribute, size_t index) {
  auto list = dyn_cast<LLVM::TargetFeaturesAttr>(unwrap(attribute));
  return wrap(list && index < list.getFeatures().size() ? Attribute(list.getFeatures()[index]) : Attribute());
}

MlirStringRef matrixLLVMAttributeName(unsigned kind) {
  return wrap(llvm::Attribute::getNameFromAttrKind(llvm::Attribute::AttrKind(kind)));
}

bool matrixLLVMAttributeFitsCall(unsigned number, bool hasValue) {
  auto kind = llvm::Attribute::AttrKind(number);
  return (hasValue ? llvm::Attribute::isIntAttrKind(kind) : llvm::Attribute::isEnumAttrKind(kind)) &&
         llvm::Attribute::canUseAsFnAttr(kind);
}

void matrixRemoveConvergenceToken(LLVMValueRef value) {
  auto *old = llvm::unwrap<llvm::CallBase>(value);
  auto *call = llvm::CallBase::removeOperandBundle(old, llvm::LLVMContext::OB_convergencectrl, old->getIterator());
  if (call != old) {
    old->replaceAllUsesWith(call);
    old->eraseFromParent();
  }
}

LLVMBasicBlockRef matrixSplitBlockBefore(LLVMValueRef value) {
  auto *instruction = llvm::unwrap<llvm::Instruction>(value);
  return llvm::wrap(instruction->getParent()->splitBasicBlock(instruction));
}

void matrixExpandConstantUsers(LLVMValueRef constant) {
  llvm::convertUsersOfConstantsToInstructions({llvm::unwrap<llvm::Constant>(constant)});
}

void matrixUseInitArray(llvm::TargetMachine *machine) { machine->Options.UseInitArray = true; }

// LLVM would abort, and damaged bitcode can ask for any amount of memory.
void matrixMakeFailedAllocationsFatalErrors() {
  llvm::install_bad_alloc_error_handler(
      [](void *, const char *, bool) { llvm::report_fatal_error("LLVM ran out of memory", /*gen_crash_diag=*/false); });
}

// Lines and columns count from 0.
struct MatrixSpan {
  unsigned line, column, endLine, endColumn;
};

// Parses text, and reports where each function and instruction stands in it, or else the error with its place.
// It leaves debug information as it is, since upgrading that aborts on a module that doesn't verify.
LLVMModuleRef matrixParseLocatedLLVMIR(LLVMContextRef context, MlirStringRef source, MlirStringRef name,
                                       void (*located)(void *, LLVMValueRef, MatrixSpan),
                                       void (*failed)(void *, MlirStringRef, MatrixSpan), void *state) {
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBufferCopy(unwrap(source), unwrap(name)), {});
  auto module = std::make_unique<llvm::Module>(unwrap(name), *llvm::unwrap(context));
  llvm::SMDiagnostic error;
  llvm::AsmParserContext places;
  if (llvm::LLParser(sources.getMemoryBuffer(1)->getBuffer(), sources, error, module.get(), nullptr,
                     module->getContext(), nullptr, &places)
          .Run(/*UpgradeDebugInfo=*/false)) {
    unsigned line = std::max(error.getLineNo(), 1) - 1, column = std::max(error.getColumnNo(), 0);
    failed(state, wrap(error.getMessage()), {line, column, line, column});
    return nullptr;
  }
  auto report = [&](llvm::Value &value, auto place) {
    if (place)
      located(state, llvm::wrap(&value), {place->Start.Line, place->Start.Col, place->End.Line, place->End.Col});
  };
  for (llvm::Function &function : *module) {
    report(function, places.getFunctionLocation(&function));
    for (llvm::Instruction &instruction : llvm::instructions(function))
      report(instruction, places.getInstructionLocation(&instruction));
  }
  return llvm::wrap(module.release());
}
}
