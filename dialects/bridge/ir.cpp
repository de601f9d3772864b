// Queries and edits on IR that MLIR's C API lacks.

#include "source.h"

#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Support.h"
#include "mlir/Dialect/LLVMIR/LLVMTypes.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;

extern "C" {

MlirModule matrixParseModule(MlirContext context, MlirStringRef source, MlirStringRef name) {
  auto sources = std::make_shared<llvm::SourceMgr>();
  sources->AddNewSourceBuffer(alignedCopy(source, name), {});
  return wrap(parseSourceFile<ModuleOp>(sources, ParserConfig(unwrap(context), /*verify=*/false)).release());
}

void matrixEmitWarning(MlirLocation location, MlirStringRef message) {
  emitWarning(unwrap(location), unwrap(message));
}

void matrixEmitRemark(MlirLocation location, MlirStringRef message) {
  emitRemark(unwrap(location), unwrap(message));
}

void matrixDropAllReferences(MlirOperation op) { unwrap(op)->dropAllReferences(); }

bool matrixIsTriviallyDead(MlirOperation op) { return isOpTriviallyDead(unwrap(op)); }

bool matrixIsElementwise(MlirOperation op) { return OpTrait::hasElementwiseMappableTraits(unwrap(op)); }

// Hashes the ops inside one, whatever their locations. A value counts by the order in which it is first met.
size_t matrixHashRegions(MlirOperation root) {
  DenseMap<Value, size_t> numbers;
  auto number = [&](Value value) { return llvm::hash_value(numbers.try_emplace(value, numbers.size()).first->second); };
  llvm::hash_code hash(0);
  for (Region &region : unwrap(root)->getRegions())
    region.walk<WalkOrder::PreOrder>([&](Block *block) {
      for (Value argument : block->getArguments())
        hash = llvm::hash_combine(hash, number(argument), argument.getType());
      for (Operation &op : *block)
        hash = llvm::hash_combine(
            hash, OperationEquivalence::computeHash(&op, number, number, OperationEquivalence::IgnoreLocations));
    });
  return hash;
}

// Operands are compared in order, even a commutative op's.
bool matrixRegionsAreEquivalent(MlirOperation lhs, MlirOperation rhs) {
  DenseMap<Value, Value> partners;
  auto check = [&](Value left, Value right) { return success(partners.lookup(left) == right); };
  auto mark = [&](Value left, Value right) { partners[left] = right; };
  return llvm::all_of_zip(unwrap(lhs)->getRegions(), unwrap(rhs)->getRegions(), [&](Region &left, Region &right) {
    return OperationEquivalence::isRegionEquivalentTo(&left, &right, check, mark,
                                                      OperationEquivalence::IgnoreLocations);
  });
}

bool matrixHoldsScalableVector(MlirType type) {
  auto stopAtScalable = [](VectorType vector) {
    return vector.isScalable() ? WalkResult::interrupt() : WalkResult::advance();
  };
  return unwrap(type).walk(stopAtScalable).wasInterrupted();
}

MlirType matrixReplaceInType(MlirType type, MlirType from, MlirType to) {
  // A named struct can't be rebuilt, and is left as it is.
  return wrap(unwrap(type).replace([=](Type part) -> std::pair<Type, WalkResult> {
    if (part == unwrap(from))
      return {unwrap(to), WalkResult::skip()};
    auto record = dyn_cast<LLVM::LLVMStructType>(part);
    return {part, record && record.isIdentified() ? WalkResult::skip() : WalkResult::advance()};
  }));
}

// Reports the attributes and types directly inside one of them. The other handle is null, here and in each report.
void matrixVisitParts(MlirAttribute attribute, MlirType type, void (*visit)(void *, MlirAttribute, MlirType),
                      void *state) {
  auto visitAttribute = [&](Attribute part) { visit(state, wrap(part), {}); };
  auto visitType = [&](Type part) { visit(state, {}, wrap(part)); };
  if (attribute.ptr)
    unwrap(attribute).walkImmediateSubElements(visitAttribute, visitType);
  else
    unwrap(type).walkImmediateSubElements(visitAttribute, visitType);
}

// Reports each read, write and free, nested ones too. Returns false if the op doesn't declare its effects.
bool matrixVisitEffects(MlirOperation root, void (*visit)(void *, MlirValue, bool writes), void *state) {
  auto report = [&](Operation *op) {
    bool isRecursive = op->hasTrait<OpTrait::HasRecursiveMemoryEffects>();
    auto declared = dyn_cast<MemoryEffectOpInterface>(op);
    if (!declared && !isRecursive)
      return WalkResult::interrupt();
    SmallVector<MemoryEffects::EffectInstance> effects;
    if (declared && !op->hasAttr("matrix.check"))
      declared.getEffects(effects);
    for (auto &effect : effects)
      if (!isa<MemoryEffects::Allocate>(effect.getEffect()))
        visit(state, wrap(effect.getValue()), !isa<MemoryEffects::Read>(effect.getEffect()));
    return isRecursive ? WalkResult::advance() : WalkResult::skip();
  };
  return !unwrap(root)->walk<WalkOrder::PreOrder>(report).wasInterrupted();
}
}
