#pragma once

// DLPack tensors as arguments. This includes no header of DLPack's, so it works with whichever version the host has.

#include <polyc/error.h>
#include <polyc/types.h>

namespace polyc {

/// The fields of a DLTensor.
struct DlpackFields {
    void* data = nullptr;
    std::uint64_t byte_offset = 0;
    int device_type = 0;
    int type_code = 0;
    int bits = 0;
    int lanes = 0;
    int rank = 0;
    const std::int64_t* shape = nullptr;
    const std::int64_t* strides = nullptr;
};

/// Refuses a type or a device that polyc does not have. Pinned and managed memory count as the GPU's.
POLYC_API Tensor from_dlpack(const DlpackFields& fields);

/// A view of a DLTensor, a DLManagedTensor or a DLManagedTensorVersioned. The caller still owns it.
template <class Dlpack>
Tensor from_dlpack(const Dlpack& tensor) {
    if constexpr (requires { tensor.flags; }) {
        if (tensor.version.major != 1)
            throw Error(Error::Kind::Refused, {{.message = "polyc reads only DLPack tensors of major version 1"}});
        Tensor view = from_dlpack(tensor.dl_tensor);
        view.read_only = (tensor.flags & 1U) != 0;
        return view;
    } else if constexpr (requires { tensor.dl_tensor; }) {
        return from_dlpack(tensor.dl_tensor);
    } else {
        return from_dlpack(DlpackFields{tensor.data, tensor.byte_offset, static_cast<int>(tensor.device.device_type),
                                        tensor.dtype.code, tensor.dtype.bits, tensor.dtype.lanes, tensor.ndim,
                                        tensor.shape, tensor.strides});
    }
}

}  // namespace polyc
