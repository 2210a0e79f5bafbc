// Sums of products, inside a fused function. Each follows its namesake in NumPy 2.

#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "tilefold/arranging.h"
#include "tilefold/elementwise.h"
#include "tilefold/tensor.h"

namespace tilefold {

/// Each step of `path` lists some of the remaining operands, whose product then goes to the end of the list, as in
/// `numpy.einsum_path`. Without a path, they are multiplied from left to right.
TILEFOLD_API Tensor einsum(std::string_view subscripts, const Tensors& operands, const std::vector<Dims>& path = {});
TILEFOLD_API Tensor tensordot(const Tensor& a, const Tensor& b, const Dims& a_axes, const Dims& b_axes);
TILEFOLD_API Tensor dot(const Tensor& a, const Tensor& b);
TILEFOLD_API Tensor vecdot(const Tensor& a, const Tensor& b, int64_t axis = -1);
inline Tensor vdot(const Tensor& a, const Tensor& b) { return matmul(ravel(a), ravel(b)); }
inline Tensor outer(const Tensor& a, const Tensor& b) { return expand_dims(ravel(a), 1) * ravel(b); }
TILEFOLD_API Tensor matvec(const Tensor& matrix, const Tensor& vector);
inline Tensor vecmat(const Tensor& vector, const Tensor& matrix) { return matvec(matrix_transpose(matrix), vector); }
TILEFOLD_API Tensor inner(const Tensor& a, const Tensor& b);
TILEFOLD_API Tensor kron(const Tensor& a, const Tensor& b);
/// Of vectors of three elements along the last axis.
TILEFOLD_API Tensor cross(const Tensor& a, const Tensor& b);

struct CovarianceArgs {
  Tensor ddof = 1;
  std::optional<Tensor> frequencies = {};  ///< How often each observation was made.
  std::optional<Tensor> weights = {};
};

/// Each row of the matrix is a variable. They are computed in its dtype if that is a float, and otherwise in float64.
TILEFOLD_API Tensor cov(const Tensor& variables, const CovarianceArgs& args = {});
TILEFOLD_API Tensor corrcoef(const Tensor& variables);

}  // namespace tilefold
