#pragma once

// The whole C++ API.

#include <polyc/builder.h>
#include <polyc/dlpack.h>
#include <polyc/error.h>
#include <polyc/explain.h>
#include <polyc/function.h>
#include <polyc/gradient.h>
#include <polyc/kernel.h>
#include <polyc/plan.h>
#include <polyc/transforms.h>
#include <polyc/types.h>
#include <polyc/warnings.h>
