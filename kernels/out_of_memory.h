#pragma once

#include "latens/error.h"

namespace latens::kernels {

// The one fault of a device that a caller can recover from.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

}  // namespace latens::kernels
