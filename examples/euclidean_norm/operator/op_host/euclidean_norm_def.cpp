// The definition of EuclideanNorm. Each column of dtypes is one instance. Emitted by Tilefold.

#include "register/op_def_registry.h"

namespace ops {

class EuclideanNorm : public OpDef {
 public:
  explicit EuclideanNorm(const char* name) : OpDef(name) {
    const std::vector<ge::Format> formats(8, ge::FORMAT_ND);
    this->Input("x").ParamType(REQUIRED)
        .DataType({ge::DT_FLOAT16, ge::DT_FLOAT16, ge::DT_BF16, ge::DT_BF16, ge::DT_FLOAT, ge::DT_FLOAT, ge::DT_INT32,
            ge::DT_INT32})
        .Format(formats).UnknownShapeFormat(formats);
    this->Input("axes").ParamType(REQUIRED).ValueDepend(OPTIONAL)
        .DataType({ge::DT_INT32, ge::DT_INT64, ge::DT_INT32, ge::DT_INT64, ge::DT_INT32, ge::DT_INT64, ge::DT_INT32,
            ge::DT_INT64})
        .Format(formats).UnknownShapeFormat(formats);
    this->Output("y").ParamType(REQUIRED)
        .DataType({ge::DT_FLOAT16, ge::DT_FLOAT16, ge::DT_BF16, ge::DT_BF16, ge::DT_FLOAT, ge::DT_FLOAT, ge::DT_INT32,
            ge::DT_INT32})
        .Format(formats).UnknownShapeFormat(formats);
    this->Attr("keep_dims").AttrType(OPTIONAL).Bool(false);
    this->Attr("noop_with_empty_axes").AttrType(OPTIONAL).Bool(false);

    OpAICoreConfig config;
    config.DynamicCompileStaticFlag(true).DynamicFormatFlag(false).NeedCheckSupportFlag(false);
    config.DynamicRankSupportFlag(true).DynamicShapeSupportFlag(true);
    config.ExtendCfgInfo("opFile.value", "euclidean_norm_apt");
    this->AICore().AddConfig("ascend950", config);
  }
};

OP_ADD(EuclideanNorm);

}  // namespace ops
