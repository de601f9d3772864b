// Registers passes written in Rust by name, with options, which MLIR's C API can't do.

#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Pass.h"
#include "mlir/CAPI/Support.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"

using namespace mlir;

namespace mlir {
std::unique_ptr<Pass> createConvertVectorToLLVMPass();
}

// The same layout as `Hooks` in pass.rs. Text comes back through the callback.
struct MatrixPassHooks {
  const void *pass;
  MlirStringRef name, summary;
  void (*loadDialects)(MlirContext);
  bool (*checkOptions)(const void *pass, MlirStringRef options, MlirStringCallback complaint, void *);
  bool onlyChoosesPasses;
  bool (*run)(const void *pass, MlirStringRef options, MlirOperation, MlirStringCallback nextPipeline, void *);
};

namespace {

void appendTo(MlirStringRef text, void *string) { static_cast<std::string *>(string)->append(unwrap(text)); }

class RustPass : public OperationPass<> {
public:
  RustPass(TypeID id, MatrixPassHooks hooks) : OperationPass(id), hooks(hooks) {}

  StringRef getName() const override { return unwrap(hooks.name); }
  StringRef getArgument() const override { return unwrap(hooks.name); }
  StringRef getDescription() const override { return unwrap(hooks.summary); }
  std::unique_ptr<Pass> clonePass() const override { return std::make_unique<RustPass>(*this); }

  LogicalResult initializeOptions(StringRef text, function_ref<LogicalResult(const Twine &)> fail) override {
    options = text.str();
    std::string complaint;
    return hooks.checkOptions(hooks.pass, wrap(text), appendTo, &complaint) ? success() : fail(complaint);
  }

  LogicalResult initialize(MLIRContext *context) override {
    hooks.loadDialects(wrap(context));
    return success();
  }

  void runOnOperation() override {
    std::string next;
    if (!hooks.run(hooks.pass, wrap(StringRef(options)), wrap(getOperation()), appendTo, &next) ||
        (!next.empty() && failed(runNested(next))))
      signalPassFailure();
    // The chosen passes have each been verified, and this spares the verifier a second look.
    else if (hooks.onlyChoosesPasses)
      markAllAnalysesPreserved();
  }

private:
  LogicalResult runNested(StringRef text) {
    OpPassManager pipeline(getOperation()->getName(), OpPassManager::Nesting::Implicit);
    std::string complaint;
    llvm::raw_string_ostream stream(complaint);
    if (failed(parsePassPipeline(text, pipeline, stream)))
      return emitError(getOperation()->getLoc(), complaint);
    DialectRegistry needed;
    pipeline.getDependentDialects(needed);
    getContext().appendDialectRegistry(needed);
    for (StringRef dialect : needed.getDialectNames())
      getContext().getOrLoadDialect(dialect);
    return runPipeline(pipeline, getOperation());
  }

  MatrixPassHooks hooks;
  std::string options;
};

// The adaptors that run a pipeline on nested ops have no argument, and aren't reported.
struct Watcher : PassInstrumentation {
  Watcher(void (*begin)(MlirStringRef), void (*end)()) : begin(begin), end(end) {}

  void runBeforePass(Pass *pass, Operation *) override {
    if (!pass->getArgument().empty())
      begin(wrap(pass->getArgument()));
  }
  void runAfterPass(Pass *pass, Operation *) override {
    if (!pass->getArgument().empty())
      end();
  }
  void runAfterPassFailed(Pass *pass, Operation *op) override { runAfterPass(pass, op); }

  void (*begin)(MlirStringRef);
  void (*end)();
};

} // namespace

extern "C" {

void matrixWatchPasses(MlirPassManager manager, void (*begin)(MlirStringRef), void (*end)()) {
  unwrap(manager)->addInstrumentation(std::make_unique<Watcher>(begin, end));
}

void matrixRegisterPass(MatrixPassHooks hooks) {
  // The first pass registered under a name keeps it, and MLIR aborts if a later one has another TypeID.
  auto upstream = createConvertVectorToLLVMPass();
  bool takesUpstreamName = upstream->getArgument() == unwrap(hooks.name);
  TypeID id = takesUpstreamName ? upstream->getTypeID() : TypeID::getFromOpaquePointer(hooks.pass);
  registerPass([=] { return std::make_unique<RustPass>(id, hooks); });
}

void matrixRegisterUpstreamVectorToLLVM(MlirStringRef name) {
  registerPassPipeline(
      unwrap(name), "Upstream's convert-vector-to-llvm",
      [](OpPassManager &pipeline, StringRef options, function_ref<LogicalResult(const Twine &)> fail) {
        auto pass = createConvertVectorToLLVMPass();
        if (failed(pass->initializeOptions(options, fail)))
          return failure();
        pipeline.addPass(std::move(pass));
        return success();
      },
      [](function_ref<void(const detail::PassOptions &)>) {});
}
}
