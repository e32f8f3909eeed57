#include <weft/weft.hpp>

int main() { return weft::sum(weft::arange(4)).item() == 6 ? 0 : 1; }
