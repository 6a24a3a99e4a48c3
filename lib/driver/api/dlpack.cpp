#include <polyc/dlpack.h>

#include "support/diagnostics.h"

#include "support/scalar_types.h"

namespace polyc {
namespace {

// The values of DLDeviceType.
enum class DeviceCode { Cpu = 1, Cuda = 2, CudaHost = 3, CudaManaged = 13 };

Memory memory_of(const DlpackFields& fields) {
    switch (static_cast<DeviceCode>(fields.device_type)) {
        case DeviceCode::Cpu: return Memory::Host;
        case DeviceCode::Cuda:
        case DeviceCode::CudaHost:
        case DeviceCode::CudaManaged: return Memory::Device;
    }
    refuse({},
           cat("the DLPack tensor is on a device of type {}, which is neither the CPU nor CUDA", fields.device_type));
}

std::optional<Type> dlpack_type(const DlpackFields& fields) {
    for (const TypeFacts& facts : all_types())
        if (facts.dlpack == fields.type_code && facts.bits * facts.components == fields.bits) return facts.type;
    return std::nullopt;
}

}  // namespace

Tensor from_dlpack(const DlpackFields& fields) {
    const auto type = dlpack_type(fields);
    if (!type || fields.lanes != 1)
        refuse({}, cat("polyc has no type for DLPack's code {} with {} bits and {} lanes", fields.type_code,
                       fields.bits, fields.lanes));
    if (fields.rank < 0 || (fields.rank > 0 && fields.shape == nullptr)) refuse({}, "the DLPack tensor has no shape");
    Tensor tensor{.data = fields.data == nullptr ? nullptr : static_cast<char*>(fields.data) + fields.byte_offset,
                  .type = *type,
                  .shape = {fields.shape, fields.shape + fields.rank},
                  .memory = memory_of(fields)};
    if (fields.strides != nullptr) tensor.strides.assign(fields.strides, fields.strides + fields.rank);
    return tensor;
}

}  // namespace polyc
