weft_add_tests(host Threads::Threads TBB::tbb)
weft_sees(weft_test_host core backends)
