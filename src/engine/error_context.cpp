#include "engine/error_context.h"

#include <new>

#include "support/fail.h"

namespace tilefold {

void rethrow_naming(std::string_view operation) {
  try {
    throw;
  } catch (const AxisError& error) {
    fail<AxisError>("{}: {}", operation, error.what());
  } catch (const ValueError& error) {
    fail<ValueError>("{}: {}", operation, error.what());
  } catch (const TypeError& error) {
    fail<TypeError>("{}: {}", operation, error.what());
  } catch (const MemoryError& error) {
    fail<MemoryError>("{}: {}", operation, error.what());
  } catch (const DeviceError& error) {
    fail<DeviceError>("{}: {}", operation, error.what());
  } catch (const DeviceFault& error) {
    fail<DeviceFault>("{}: {}", operation, error.what());
  } catch (const InternalError& error) {
    fail<InternalError>("{}: {}", operation, error.what());
  } catch (const std::bad_alloc&) {
    fail<MemoryError>("{}: out of memory", operation);
  }
}

}  // namespace tilefold
