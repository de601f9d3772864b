// Shared ownership of a resource's data, which MLIR's C API leaves with the context.

#include "mlir/CAPI/IR.h"
#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;

using SharedBlob = std::shared_ptr<AsmResourceBlob>;

extern "C" {

// A second owner of the data, which stays where it is. Null unless the attribute is a resource with data.
SharedBlob *matrixShareResource(MlirAttribute attribute) {
  auto resource = dyn_cast<DenseResourceElementsAttr>(unwrap(attribute));
  AsmResourceBlob *blob = resource ? resource.getRawHandle().getBlob() : nullptr;
  if (!blob)
    return nullptr;
  auto owner = std::make_shared<AsmResourceBlob>(std::move(*blob));
  *blob = AsmResourceBlob(owner->getData(), owner->getDataAlignment(), [owner](void *, size_t, size_t) {},
                          /*dataIsMutable=*/false);
  return new SharedBlob(owner);
}

void matrixReleaseResource(SharedBlob *owner) { delete owner; }
}
