// Reads, writes and filters the texels that backends/cpu/textures.py lays out. It follows Slang's prelude.
#pragma once

#include <type_traits>

namespace goldendb {

enum Address : int { kRepeat, kClamp, kMirror, kBorder, kMirrorOnce };
enum Number : int { kFloat, kUnsigned, kSigned };

struct Sampler {
  int min_linear, mag_linear, mip_linear;
  Address address;
  float min_lod, max_lod, lod_bias;
};

struct Image {
  char* data;
  int extent[3], images, mips, channels, bytes;
  Number number;
  int normalized;
  Sampler sampler;  // for a kernel that is given none

  int size(int axis, int level) const { return level < 31 && extent[axis] >> level ? extent[axis] >> level : 1; }
  bool reads_as_float() const { return number == kFloat || normalized; }
  int64_t largest() const { return ~0ull >> (64 - 8 * bytes + (number == kSigned || bytes == 8)); }

  // Null outside the texture, where reads give zero and writes are dropped.
  char* find(const int (&at)[3], int image, int level) const {
    if (unsigned(level) >= unsigned(mips) || unsigned(image) >= unsigned(images)) return nullptr;
    size_t before = 0, whole = 0, index = 0;
    for (int each = 0; each < mips; ++each) {
      if (each == level) before = whole;
      whole += size_t(size(0, each)) * size(1, each) * size(2, each);
    }
    for (int axis = 2; axis >= 0; --axis) {
      if (unsigned(at[axis]) >= unsigned(size(axis, level))) return nullptr;
      index = index * size(axis, level) + at[axis];
    }
    return data + (image * whole + before + index) * channels * bytes;
  }

  int64_t integer(const char* texel, int channel) const {
    if (channel >= channels) return channel == 3;
    uint64_t bits = 0;
    memcpy(&bits, texel + channel * bytes, bytes);
    int spare = 64 - 8 * bytes;
    return number == kSigned ? int64_t(bits << spare) >> spare : int64_t(bits);
  }

  float real(const char* texel, int channel) const {
    if (channel >= channels) return channel == 3;
    int64_t bits = integer(texel, channel);
    if (normalized) return fmaxf(float(bits) / float(largest()), -1);
    return bytes == 2 ? f16tof32(bits) : U32_asfloat(bits);
  }

  // As on a GPU, a kernel that takes floats for integers, or the reverse, sees their bits.
  template <class S>
  S read(const char* texel, int channel) const {
    if (!texel) return S(0.0f);
    if constexpr (std::is_integral_v<S>)
      return reads_as_float() ? S(F32_asuint(real(texel, channel))) : S(integer(texel, channel));
    else
      return S(reads_as_float() ? real(texel, channel) : U32_asfloat(integer(texel, channel)));
  }

  template <class S>
  void write(char* texel, int channel, S value) const {
    if (!texel || channel >= channels) return;
    int64_t bits, least = number == kSigned ? -largest() - 1 : 0;
    if constexpr (std::is_integral_v<S>) {
      bits = value;
      if (bytes < int(sizeof(S))) bits = bits < least ? least : bits > largest() ? largest() : bits;
    } else if (float real = float(value); normalized) {
      bits = real != real ? 0 : llrintf(fminf(fmaxf(real, least ? -1 : 0), 1) * float(largest()));
    } else {
      bits = bytes == 2 ? f32tof16(real) : F32_asuint(real);
    }
    memcpy(texel + channel * bytes, &bits, bytes);
  }
};

// The texel that an index outside the texture stands for, or -1 for the border.
inline int addressed(int index, int size, Address mode) {
  if (mode == kRepeat) return (index % size + size) % size;
  if (mode == kMirror) {
    index = addressed(index, 2 * size, kRepeat);
    return index < size ? index : 2 * size - 1 - index;
  }
  if (mode == kBorder) return index < size ? index : -1;
  if (mode == kMirrorOnce && index < 0) index = -1 - index;
  return index < 0 ? 0 : index < size ? index : size - 1;
}

struct Lookup {
  const Image& texture;
  Sampler sampler;
  int dimensions, image;
  float position[3];
  int offset[3];

  template <class S>
  S filtered(float lod, int channel) const {
    lod = fminf(fmaxf(lod + sampler.lod_bias, sampler.min_lod), sampler.max_lod);
    bool blends = !std::is_integral_v<S> && texture.reads_as_float();
    bool linear = blends && (lod > 0 ? sampler.min_linear : sampler.mag_linear);
    lod = fminf(fmaxf(lod, 0), texture.mips - 1);
    int at[3] = {}, level = blends && sampler.mip_linear ? int(lod) : int(ceilf(lod + 0.5f)) - 1;
    S near = along<S>(dimensions - 1, at, level, linear, channel);
    if (!blends || !sampler.mip_linear || lod == level) return near;
    return mix(near, along<S>(dimensions - 1, at, level + 1, linear, channel), lod - level);
  }

  template <class S>
  S along(int axis, int (&at)[3], int level, bool linear, int channel) const {
    if (axis < 0) return texture.read<S>(texture.find(at, image, level), channel);
    int size = texture.size(axis, level);
    float exact = fminf(fmaxf(position[axis] * size - (linear ? 0.5f : 0), -1e9f), 1e9f), first = floorf(exact);
    at[axis] = addressed(int(first) + offset[axis], size, sampler.address);
    S near = along<S>(axis - 1, at, level, linear, channel);
    if (!linear || exact == first) return near;
    at[axis] = addressed(int(first) + offset[axis] + 1, size, sampler.address);
    return mix(near, along<S>(axis - 1, at, level, linear, channel), exact - first);
  }

  template <class S>
  static S mix(S a, S b, float weight) {
    return float(a) == float(b) ? a : S(float(a) + (float(b) - float(a)) * weight);
  }

  // Turns a direction into a face and a place on it, by the table in Vulkan's "Cube Map Face Selection".
  void choose_face() {
    float x = position[0], y = position[1], z = position[2], ax = fabsf(x), ay = fabsf(y), az = fabsf(z);
    int axis = az >= ax && az >= ay ? 2 : ay >= ax ? 1 : 0, face = 2 * axis + (position[axis] < 0);
    float major = fabsf(position[axis]), s[] = {-z, z, x, x, x, -x}, t[] = {-y, -y, z, -z, -y, -y};
    position[0] = 0.5f * s[face] / major + 0.5f;
    position[1] = 0.5f * t[face] / major + 0.5f;
    image = 6 * image + face;
    sampler.address = kClamp;
  }
};

}  // namespace goldendb
