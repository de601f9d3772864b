// LLVM's tables of CPUs and features.

#include "mlir/CAPI/Support.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/TargetParser/AArch64TargetParser.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"

using namespace llvm;

extern "C" {

// Writes a line for each CPU of the triple's architecture, and one for each feature with its sign.
void matrixListSubtarget(MlirStringRef triple, MlirStringRef cpu, MlirStringRef features, MlirStringCallback write,
                         void *output) {
  std::string text;
  Triple parsed(unwrap(triple));
  const Target *target = TargetRegistry::lookupTarget(parsed, text);
  if (!target)
    return;
  std::unique_ptr<MCSubtargetInfo> info(target->createMCSubtargetInfo(parsed, unwrap(cpu), unwrap(features)));
  for (const SubtargetSubTypeKV &each : info->getAllProcessorDescriptions())
    text += std::string(each.Key) + "\n";
  // Such as apple-m1 and grace.
  for (const AArch64::Alias &each : AArch64::CpuAliases)
    text += parsed.isAArch64() ? each.AltName.str() + "\n" : "";
  for (const SubtargetFeatureKV &each : info->getAllProcessorFeatures())
    text += (info->hasFeature(each.Value) ? "+" : "-") + std::string(each.Key) + "\n";
  write(wrap(StringRef(text)), output);
}

// Writes a line each for this machine's triple, its CPU and its features.
void matrixDescribeHost(MlirStringCallback write, void *output) {
  std::string text = sys::getDefaultTargetTriple() + "\n" + sys::getHostCPUName().str() + "\n";
  for (const auto &feature : sys::getHostCPUFeatures())
    text += (feature.second ? "+" : "-") + feature.first().str() + "\n";
  write(wrap(StringRef(text)), output);
}

void matrixNormalizeTriple(MlirStringRef triple, MlirStringCallback write, void *output) {
  write(wrap(StringRef(Triple::normalize(unwrap(triple)))), output);
}
}
