// The SPIR-V dialect's types, attributes and serialiser, none of which has a C API.

#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Support.h"
#include "mlir/Dialect/SPIRV/IR/SPIRVOps.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/Target/SPIRV/Serialization.h"

using namespace mlir;
using namespace mlir::spirv;

using VisitChoices = void (*)(void *, bool areExtensions, const MlirStringRef *, size_t);

template <typename Lists>
static void visitNames(const Lists &lists, bool areExtensions, VisitChoices visit, void *state) {
  for (auto choices : lists) {
    SmallVector<MlirStringRef> names;
    for (auto choice : choices)
      names.push_back(wrap(stringifyEnum(choice)));
    visit(state, areExtensions, names.data(), names.size());
  }
}

extern "C" {

MlirType matrixSpirvPointerType(MlirType pointee, uint32_t storage) {
  return wrap(PointerType::get(unwrap(pointee), StorageClass(storage)));
}

// A count of 0 makes a run-time array.
MlirType matrixSpirvArrayType(MlirType element, uint32_t count, uint32_t stride) {
  if (count == 0)
    return wrap(RuntimeArrayType::get(unwrap(element), stride));
  return wrap(ArrayType::get(unwrap(element), count, stride));
}

MlirType matrixSpirvBlockType(MlirType member) { return wrap(StructType::get({unwrap(member)}, {0u})); }

MlirType matrixSpirvMatrixType(MlirType element, uint32_t rows, uint32_t columns, uint32_t scope, uint32_t use) {
  return wrap(CooperativeMatrixType::get(unwrap(element), rows, columns, Scope(scope), CooperativeMatrixUseKHR(use)));
}

// The next two give -1 for anything else.
int64_t matrixSpirvStorageClass(MlirType type) {
  auto pointer = dyn_cast<PointerType>(unwrap(type));
  return pointer ? int64_t(pointer.getStorageClass()) : -1;
}

int64_t matrixSpirvFlags(MlirAttribute attribute) {
  if (auto access = dyn_cast<MemoryAccessAttr>(unwrap(attribute)))
    return int64_t(access.getValue());
  auto semantics = dyn_cast<MemorySemanticsAttr>(unwrap(attribute));
  return semantics ? int64_t(semantics.getValue()) : -1;
}

MlirAttribute matrixSpirvMemoryAccess(MlirContext context, uint32_t flags) {
  return wrap(MemoryAccessAttr::get(unwrap(context), MemoryAccess(flags)));
}

MlirAttribute matrixSpirvMemorySemantics(MlirContext context, uint32_t flags) {
  return wrap(MemorySemanticsAttr::get(unwrap(context), MemorySemantics(flags)));
}

MlirAttribute matrixSpirvMatrixOperands(MlirContext context, uint32_t flags) {
  return wrap(CooperativeMatrixOperandsKHRAttr::get(unwrap(context), CooperativeMatrixOperandsKHR(flags)));
}

MlirAttribute matrixSpirvExport(MlirContext context, MlirStringRef name) {
  auto linkage = LinkageTypeAttr::get(unwrap(context), LinkageType::Export);
  return wrap(LinkageAttributesAttr::get(unwrap(context), StringAttr::get(unwrap(context), unwrap(name)), linkage));
}

// Each name is a capability's or an extension's.
MlirAttribute matrixSpirvTriple(MlirContext context, const MlirStringRef *names, size_t count) {
  SmallVector<Capability> capabilities;
  SmallVector<Extension> extensions;
  for (MlirStringRef name : ArrayRef(names, count)) {
    if (auto capability = symbolizeCapability(unwrap(name)))
      capabilities.push_back(*capability);
    else if (auto extension = symbolizeExtension(unwrap(name)))
      extensions.push_back(*extension);
    else
      return {};
  }
  return wrap(VerCapExtAttr::get(Version::V_1_6, capabilities, extensions, unwrap(context)));
}

void matrixSpirvVisitOpNeeds(MlirOperation op, VisitChoices visit, void *state) {
  if (auto query = dyn_cast<QueryCapabilityInterface>(unwrap(op)))
    visitNames(query.getCapabilities(), false, visit, state);
  if (auto query = dyn_cast<QueryExtensionInterface>(unwrap(op)))
    visitNames(query.getExtensions(), true, visit, state);
}

void matrixSpirvVisitTypeNeeds(MlirType type, VisitChoices visit, void *state) {
  auto spirvType = dyn_cast<SPIRVType>(unwrap(type));
  if (!spirvType)
    return;
  SmallVector<ArrayRef<Capability>> capabilities;
  SmallVector<ArrayRef<Extension>> extensions;
  spirvType.getCapabilities(capabilities);
  spirvType.getExtensions(extensions);
  visitNames(capabilities, false, visit, state);
  visitNames(extensions, true, visit, state);
}

bool matrixSpirvSerialize(MlirOperation module, MlirStringCallback write, void *state) {
  SmallVector<uint32_t> words;
  if (failed(serialize(cast<spirv::ModuleOp>(unwrap(module)), words)))
    return false;
  write({reinterpret_cast<const char *>(words.data()), words.size_in_bytes()}, state);
  return true;
}

// The storage of a dense constant or resource, or a null pointer.
MlirStringRef matrixDenseStorage(MlirAttribute attribute) {
  ArrayRef<char> bytes;
  if (auto dense = dyn_cast<DenseIntOrFPElementsAttr>(unwrap(attribute)))
    bytes = dense.getRawData();
  else if (auto resource = dyn_cast<DenseResourceElementsAttr>(unwrap(attribute)))
    bytes = resource.getData();
  return {bytes.data(), bytes.size()};
}

// The key of a resource that has no data, or a null pointer.
MlirStringRef matrixEmptyResourceKey(MlirAttribute attribute) {
  auto resource = dyn_cast<DenseResourceElementsAttr>(unwrap(attribute));
  if (!resource || resource.getRawHandle().getBlob())
    return {nullptr, 0};
  return wrap(resource.getRawHandle().getKey());
}
}
