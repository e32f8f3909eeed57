weft_add_tests(ops xtensor Eigen3::Eigen)
