// The built-in vector types, with the sizes and alignments that they have on a GPU.
#pragma once

#define GOLDENDB_VECTOR4(name, T, alignment) \
  struct alignas(alignment) name { T x, y, z, w; }; \
  constexpr name make_##name(T x, T y, T z, T w) { return {x, y, z, w}; }

#define GOLDENDB_VECTORS(name, T)                                         \
  struct name##1 { T x; };                                                \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                      \
  struct name##3 { T x, y, z; };                                          \
  constexpr name##1 make_##name##1(T x) { return {x}; }                   \
  constexpr name##2 make_##name##2(T x, T y) { return {x, y}; }           \
  constexpr name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }   \
  GOLDENDB_VECTOR4(name##4, T, sizeof(T) < 4 ? 4 * sizeof(T) : 16)

#define GOLDENDB_WIDE_VECTORS(name, T) \
  GOLDENDB_VECTORS(name, T) GOLDENDB_VECTOR4(name##4_16a, T, 16) GOLDENDB_VECTOR4(name##4_32a, T, 32)

GOLDENDB_VECTORS(char, signed char)
GOLDENDB_VECTORS(uchar, unsigned char)
GOLDENDB_VECTORS(short, short)
GOLDENDB_VECTORS(ushort, unsigned short)
GOLDENDB_VECTORS(int, int)
GOLDENDB_VECTORS(uint, unsigned)
GOLDENDB_VECTORS(float, float)
GOLDENDB_WIDE_VECTORS(long, long)
GOLDENDB_WIDE_VECTORS(ulong, unsigned long)
GOLDENDB_WIDE_VECTORS(longlong, long long)
GOLDENDB_WIDE_VECTORS(ulonglong, unsigned long long)
GOLDENDB_WIDE_VECTORS(double, double)

struct dim3 {
  unsigned x, y, z;
  constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
  constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
  constexpr operator uint3() const { return {x, y, z}; }
};
