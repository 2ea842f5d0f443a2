// Numbers that compilers/signature.py reads from a library's bytes, where it finds them by their mark.
#pragma once

#include <goldendb/signature.h>

namespace goldendb {

template <int Count> struct Facts {
  char mark[32];
  code count, values[Count + 1];
};

template <code... Codes> constexpr Facts<sizeof...(Codes)> facts(const char (&mark)[32], codes<Codes...>) {
  Facts<sizeof...(Codes)> result{{}, sizeof...(Codes), {Codes...}};
  for (int i = 0; i < 32; ++i) result.mark[i] = mark[i];
  return result;
}

}  // namespace goldendb
