// SPDX-License-Identifier: GPL-2.0
/* Fails the build if bindgen's libclang and the kernel's compiler lay out a structure differently. */

#include "bindings.h"

#include "layout_generated.h"
