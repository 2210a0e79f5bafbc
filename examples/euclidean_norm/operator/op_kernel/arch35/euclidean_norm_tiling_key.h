// The TilingKey of EuclideanNorm: Base, Group or Empty. Emitted by Tilefold.

#pragma once

#include "ascendc/host_api/tiling/template_argument.h"

ASCENDC_TPL_ARGS_DECL(EuclideanNorm, ASCENDC_TPL_BOOL_DECL(isGroup, 0, 1), ASCENDC_TPL_BOOL_DECL(isEmptyTensor, 0, 1));

ASCENDC_TPL_SEL(ASCENDC_TPL_ARGS_SEL(ASCENDC_TPL_BOOL_SEL(isGroup, 0, 1), ASCENDC_TPL_BOOL_SEL(isEmptyTensor, 0)),
                ASCENDC_TPL_ARGS_SEL(ASCENDC_TPL_BOOL_SEL(isGroup, 0), ASCENDC_TPL_BOOL_SEL(isEmptyTensor, 1)));
