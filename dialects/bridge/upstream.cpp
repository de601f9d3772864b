// Upstream's driver, importer and patterns that MLIR's C API doesn't reach.

#include "source.h"

#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Support.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Dialect/Vector/Transforms/LoweringPatterns.h"
#include "mlir/Dialect/Vector/Transforms/VectorRewritePatterns.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Target/LLVMIR/Dialect/All.h"
#include "mlir/Target/LLVMIR/Import.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "llvm/IR/Module.h"

using namespace mlir;

namespace {

struct SimplifyVectors : PassWrapper<SimplifyVectors, OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(SimplifyVectors)
  StringRef getName() const override { return getArgument(); }
  StringRef getArgument() const override { return "upstream-simplify-vectors"; }
  StringRef getDescription() const override { return "Upstream's patterns for vector.contract, vector.scan and permuted transfers"; }

  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    vector::populateVectorContractLoweringPatterns(patterns, vector::VectorContractLowering::OuterProduct, 1,
                                                   /*disableOuterProductLowering=*/true);
    vector::populateVectorTransferPermutationMapLoweringPatterns(patterns);
    vector::populateVectorScanLoweringPatterns(patterns);
    (void)applyPatternsGreedily(getOperation(), std::move(patterns));
  }
};

struct ReductionsToContractions : PassWrapper<ReductionsToContractions, OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ReductionsToContractions)
  StringRef getName() const override { return getArgument(); }
  StringRef getArgument() const override { return "upstream-reductions-to-contractions"; }
  StringRef getDescription() const override { return "Upstream's patterns from the vectorizer's output to vector.contract"; }

  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    vector::populateVectorTransferPermutationMapLoweringPatterns(patterns);
    vector::populateVectorReductionToContractPatterns(patterns);
    vector::populateSinkVectorOpsPatterns(patterns);
    (void)applyPatternsGreedily(getOperation(), std::move(patterns));
  }
};

struct ApproximateTanh : PassWrapper<ApproximateTanh, OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ApproximateTanh)
  StringRef getName() const override { return getArgument(); }
  StringRef getArgument() const override { return "upstream-approximate-tanh"; }
  StringRef getDescription() const override { return "Upstream's polynomial for f32 tanh inside linalg ops"; }

  void runOnOperation() override {
    auto isTanh = [](StringRef name) { return name == "math.tanh"; };
    SmallVector<Operation *> ops;
    getOperation()->walk([&](Operation *op) {
      if (isTanh(op->getName().getStringRef()) && op->getParentOp()->getName().getDialectNamespace() == "linalg")
        ops.push_back(op);
    });
    RewritePatternSet patterns(&getContext());
    populateMathF32ExpansionPatterns(patterns, isTanh);
    populateMathPolynomialApproximationPatterns(patterns, isTanh);
    auto config = GreedyRewriteConfig().setStrictness(GreedyRewriteStrictness::ExistingAndNewOps);
    (void)applyOpPatternsGreedily(ops, std::move(patterns), config);
  }
};

} // namespace

extern "C" {

void matrixRegisterUpstreamPatterns() {
  PassRegistration<ApproximateTanh>();
  PassRegistration<ReductionsToContractions>();
  PassRegistration<SimplifyVectors>();
}

// Takes ownership of `module`.
MlirModule matrixImportLLVMIR(MlirContext context, LLVMModuleRef module) {
  DialectRegistry registry;
  registerAllFromLLVMIRTranslations(registry);
  unwrap(context)->appendDialectRegistry(registry);
  for (StringRef dialect : {"dlti", "llvm", "nvvm"})
    unwrap(context)->getOrLoadDialect(dialect);
  return wrap(translateLLVMIRToModule(std::unique_ptr<llvm::Module>(llvm::unwrap(module)), unwrap(context),
                                      /*emitExpensiveWarnings=*/false, /*dropDICompositeTypeElements=*/false,
                                      /*loadAllDialects=*/false)
                  .release());
}

// Reports the input's path and then the output's. Returns false if the flags ask for a listing, which needs no input.
bool matrixOptParseFlags(int argc, char **argv, MlirDialectRegistry registry, MlirStringCallback path, void *input,
                         void *output) {
  registerAllGPUToLLVMIRTranslations(*unwrap(registry));
  auto paths = registerAndParseCLIOptions(argc, argv, "matrix-opt\n", *unwrap(registry));
  path(wrap(StringRef(paths.first)), input);
  path(wrap(StringRef(paths.second)), output);
  auto config = MlirOptMainConfig::createFromCLOptions();
  return !config.shouldShowDialects() && !config.shouldListPasses();
}

bool matrixOptRun(MlirStringRef source, MlirStringRef name, MlirDialectRegistry registry, MlirStringCallback write,
                  void *output) {
  std::string result;
  llvm::raw_string_ostream stream(result);
  auto buffer = alignedCopy(source, name);
  auto outcome = MlirOptMain(stream, std::move(buffer), *unwrap(registry), MlirOptMainConfig::createFromCLOptions());
  llvm::outs().flush();
  // LLVM would abort at exit if a diagnostic could not be written.
  llvm::errs().clear_error();
  write(wrap(StringRef(result)), output);
  return succeeded(outcome);
}
}
