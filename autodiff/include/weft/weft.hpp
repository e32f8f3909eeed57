/// @file
/// All of weft but catch2.hpp, dlpack.hpp, eigen.hpp, mpi.hpp and xtensor.hpp, which need other libraries.
/// The functions of weft/io.hpp need the target weft::io.
#pragma once

#include <weft/arrange.hpp>
#include <weft/attention.hpp>
#include <weft/autodiff.hpp>
#include <weft/backend.hpp>
#include <weft/check_op.hpp>
#include <weft/closeness.hpp>
#include <weft/compare.hpp>
#include <weft/creation.hpp>
#include <weft/elementwise.hpp>
#include <weft/filters.hpp>
#include <weft/fourier.hpp>
#include <weft/gradcheck.hpp>
#include <weft/indexing.hpp>
#include <weft/init.hpp>
#include <weft/io.hpp>
#include <weft/kernel.hpp>
#include <weft/lbfgs.hpp>
#include <weft/linalg.hpp>
#include <weft/losses.hpp>
#include <weft/module.hpp>
#include <weft/nn.hpp>
#include <weft/patches.hpp>
#include <weft/profile.hpp>
#include <weft/reduction.hpp>
#include <weft/registration.hpp>
#include <weft/resize.hpp>
#include <weft/sampling.hpp>
#include <weft/splat.hpp>
#include <weft/tensor.hpp>
#include <weft/train.hpp>
#include <weft/transforms.hpp>
