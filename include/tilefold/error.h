#pragma once

#include <stdexcept>

#include "tilefold/export.h"

namespace tilefold {

/// The base of everything Tilefold throws. The library stays usable afterwards.
class TILEFOLD_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// An argument has a dtype or kind that the operation does not take.
class TILEFOLD_API TypeError : public Error {
 public:
  using Error::Error;
};

/// An argument has the right type and a wrong value.
class TILEFOLD_API ValueError : public Error {
 public:
  using Error::Error;
};

/// An axis lies outside the array's dimensions.
class TILEFOLD_API AxisError : public ValueError {
 public:
  using ValueError::ValueError;
};

class TILEFOLD_API MemoryError : public Error {
 public:
  using Error::Error;
};

/// A GPU, its driver or its compiler is missing, or has failed.
class TILEFOLD_API DeviceError : public Error {
 public:
  using Error::Error;
};

/// A kernel did something on a model that the device would not forgive, or did not compile for it.
class TILEFOLD_API DeviceFault : public Error {
 public:
  using Error::Error;
};

/// A fault in Tilefold itself. The message holds the IR that was being processed.
class TILEFOLD_API InternalError : public Error {
 public:
  using Error::Error;
};

}  // namespace tilefold
