// Numbers that compilers/signature.py reads from a library's bytes, where it finds them by their mark.
// It may follow the user's code, so compilers/nvidia/epilogue.py undefines the macros that have any of its names.
#pragma once

#include <goldendb/signature.h>

namespace goldendb {

template <int _Count> struct Facts {
  char mark[32];
  code count, values[_Count + 1];
};

template <code... _Codes> constexpr Facts<sizeof...(_Codes)> facts(const char (&mark)[32], codes<_Codes...>) {
  Facts<sizeof...(_Codes)> result{{}, sizeof...(_Codes), {_Codes...}};
  for (int i = 0; i < 32; ++i) result.mark[i] = mark[i];
  return result;
}

}  // namespace goldendb
