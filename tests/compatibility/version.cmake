# cmake -DVERSION_FILE=... -DWANTED=0.1 -P version.cmake asks the package's version file what find_package would.
set(PACKAGE_FIND_VERSION ${WANTED})
string(REGEX MATCH "^[0-9]+" PACKAGE_FIND_VERSION_MAJOR ${WANTED})
include(${VERSION_FILE})
if(NOT PACKAGE_VERSION_COMPATIBLE)
  message(FATAL_ERROR "version ${PACKAGE_VERSION} refuses a request for ${WANTED}")
endif()
