#include <polyc/dlpack.h>

#include "support/diagnostics.h"

namespace polyc {
namespace {

// The values of DLDeviceType and DLDataTypeCode.
enum class DeviceCode { Cpu = 1, Cuda = 2, CudaHost = 3, CudaManaged = 13 };
enum class TypeCode { Signed = 0, Unsigned = 1, Float = 2, BrainFloat = 4, Bool = 6 };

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

std::string type_name_of(const DlpackFields& fields) {
    switch (static_cast<TypeCode>(fields.type_code)) {
        case TypeCode::Signed: return cat("i{}", fields.bits);
        case TypeCode::Unsigned: return cat("u{}", fields.bits);
        case TypeCode::Float: return cat("f{}", fields.bits);
        case TypeCode::BrainFloat: return cat("bf{}", fields.bits);
        case TypeCode::Bool: return fields.bits == 8 ? "bool" : "";
    }
    return "";
}

}  // namespace

Tensor from_dlpack(const DlpackFields& fields) {
    const auto type = parse_type(type_name_of(fields));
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
