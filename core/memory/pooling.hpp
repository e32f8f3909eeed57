// Reusing blocks, or rounding their sizes, would hide faults from AddressSanitizer.
#pragma once

#if defined(__SANITIZE_ADDRESS__)
#define WEFT_ADDRESS_SANITIZER
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define WEFT_ADDRESS_SANITIZER
#endif
#endif

namespace weft::detail {

#ifdef WEFT_ADDRESS_SANITIZER
constexpr bool is_pooling = false;
#else
constexpr bool is_pooling = true;
#endif

}  // namespace weft::detail
