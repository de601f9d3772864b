// The buffer from which MLIR parses a source.

#pragma once

#include "mlir/CAPI/Support.h"
#include "llvm/Support/MemoryBuffer.h"
#include <algorithm>

// Bytecode parses only from a buffer that is as aligned as each resource in it. No page is larger than this.
inline std::unique_ptr<llvm::MemoryBuffer> alignedCopy(MlirStringRef source, MlirStringRef name) {
  auto buffer = llvm::WritableMemoryBuffer::getNewUninitMemBuffer(source.length, unwrap(name), llvm::Align(1 << 16));
  if (!buffer)
    llvm::report_bad_alloc_error("no memory for the source");
  std::copy_n(source.data, source.length, buffer->getBufferStart());
  return buffer;
}
