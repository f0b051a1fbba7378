// Boost.JSON's code, compiled in: a host that has loaded another version of Boost cannot clash
// with it, and the packages depend on no Boost library.
#include <boost/json/src.hpp>
