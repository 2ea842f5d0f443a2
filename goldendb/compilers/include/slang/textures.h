// Stands in for the textures of Slang's C++ prelude, which lack subscripts, offsets and format conversion.
#pragma once

#include "launch.h"
#include "texels.h"

namespace goldendb {

template <class T>
struct Components {
  using Scalar = T;
  static constexpr int count = 1;
};

template <class S, int N>
struct Components<Vector<S, N>> {
  using Scalar = S;
  static constexpr int count = N;
};

template <class T>
auto& component(T& value, int index) {
  using Scalar = typename Components<std::remove_const_t<T>>::Scalar;
  return reinterpret_cast<std::conditional_t<std::is_const_v<T>, const Scalar, Scalar>*>(&value)[index];
}

template <class T>
T read_texel(const Image& image, const char* texel) {
  T value;
  for (int c = 0; c < Components<T>::count; ++c)
    component(value, c) = image.read<typename Components<T>::Scalar>(texel, c);
  return value;
}

template <class T>
struct Boxed {
  T value;
  operator T() const { return value; }
};

// What a writable texture's subscript gives. Slang assigns to it whole, or to a component of `*texel`.
template <class T>
struct Texel : std::conditional_t<std::is_same_v<T, typename Components<T>::Scalar>, Boxed<T>, T> {
  const Image& image;
  char* texel;
  T before;

  Texel(const Image& image, char* texel) : image(image), texel(texel), before(read_texel<T>(image, texel)) {
    **this = before;
  }
  ~Texel() {
    if (memcmp(&**this, &before, sizeof before)) *this = T(**this);
  }
  T& operator*() { return *reinterpret_cast<T*>(this); }
  // A pointer outlives this object, so it must be to the texel itself.
  template <class U, class = std::enable_if_t<std::is_same_v<U, T>>>
  operator U*() const {
    static T nowhere;
    bool same = !image.normalized && image.channels == Components<T>::count && image.channels * image.bytes == sizeof(T);
    if (!same) group.refusal = "on the cpu backend, changing part of a texel needs a format of the texture's own type";
    return texel && same ? reinterpret_cast<T*>(texel) : &(nowhere = before);
  }
  void operator=(Texel&& other) { *this = *other; }
  void operator=(T value) {
    **this = before = value;
    for (int c = 0; c < Components<T>::count; ++c) image.write(texel, c, component(value, c));
  }
};

template <class T, int Dimensions, bool Layered, bool Cube, bool Writable>
struct Texture {
  const Image* texture;

  template <class Place>
  auto operator[](Place place) const {
    if constexpr (Writable)
      return Texel<T>(*texture, find(place, 0, int3(0)));
    else
      return read_texel<T>(*texture, find(place, 0, int3(0)));
  }

  template <class Place, class Offset = int3>
  T Load(Place place, Offset offset = Offset(0)) const {
    return read_texel<T>(*texture, find(place, Writable ? 0 : component(place, Dimensions + Layered), offset));
  }

  template <class Place, class Offset = int3>
  T SampleLevel(SamplerState state, Place place, float lod, Offset offset = Offset(0)) const {
    const Sampler* sampler = reinterpret_cast<const Sampler*>(state.state);
    Lookup lookup{*texture, sampler ? *sampler : texture->sampler, Dimensions};
    for (int axis = 0; axis < Dimensions + Cube; ++axis) lookup.position[axis] = component(place, axis);
    for (int axis = 0; axis < Dimensions; ++axis) lookup.offset[axis] = component(offset, axis);
    if (Layered) lookup.image = fminf(fmaxf(rintf(component(place, Dimensions + Cube)), 0), layers() - 1);
    if (Cube) lookup.choose_face();
    T value;
    for (int c = 0; c < Components<T>::count; ++c)
      component(value, c) = lookup.filtered<typename Components<T>::Scalar>(lod, c);
    return value;
  }

  // A compute kernel has no derivatives, so these start from the first level.
  template <class Place, class... Offset>
  T Sample(SamplerState state, Place place, Offset... offset) const {
    return SampleLevel(state, place, 0, offset...);
  }

  template <class Place, class... Offset>
  T SampleBias(SamplerState state, Place place, float bias, Offset... offset) const {
    return SampleLevel(state, place, bias, offset...);
  }

  template <class Place, class Gradient, class... Offset>
  T SampleGrad(SamplerState state, Place place, Gradient dx, Gradient dy, Offset... offset) const {
    static_assert(!Cube, "SampleGrad on a cube is not available on the cpu backend");
    float across = 0, down = 0;
    for (int axis = 0; axis < Dimensions; ++axis) {
      across = hypotf(across, component(dx, axis) * texture->extent[axis]);
      down = hypotf(down, component(dy, axis) * texture->extent[axis]);
    }
    return SampleLevel(state, place, log2f(fmaxf(across, down)), offset...);
  }

  template <class... Out>
  void GetDimensions(Out*... out) const {
    GetDimensions(0u, out...);
  }

  // The extents, then the layers of an array, then the number of levels.
  template <class... Out>
  void GetDimensions(uint32_t level, Out*... out) const {
    int values[5], count = 0, next = 0;
    for (int axis = 0; axis < Dimensions; ++axis) values[count++] = texture->size(axis, level);
    if (Layered) values[count++] = layers();
    values[count] = texture->mips;
    ((*out = values[next++]), ...);
  }

 private:
  int layers() const { return texture->images / (Cube ? 6 : 1); }

  template <class Place, class Offset>
  char* find(Place place, int level, Offset offset) const {
    int at[3] = {};
    for (int axis = 0; axis < Dimensions; ++axis) at[axis] = component(place, axis) + component(offset, axis);
    return texture->find(at, Layered ? component(place, Dimensions) : 0, level);
  }
};

}  // namespace goldendb

#define GOLDENDB_TEXTURE(NAME, DIMENSIONS, LAYERED, CUBE)                                 \
  template <class T>                                                                      \
  using goldendb_##NAME = goldendb::Texture<T, DIMENSIONS, LAYERED, CUBE, false>;         \
  template <class T>                                                                      \
  using goldendb_RW##NAME = goldendb::Texture<T, DIMENSIONS, LAYERED, CUBE, true>;

GOLDENDB_TEXTURE(Texture1D, 1, false, false)
GOLDENDB_TEXTURE(Texture2D, 2, false, false)
GOLDENDB_TEXTURE(Texture3D, 3, false, false)
GOLDENDB_TEXTURE(TextureCube, 2, false, true)
GOLDENDB_TEXTURE(Texture1DArray, 1, true, false)
GOLDENDB_TEXTURE(Texture2DArray, 2, true, false)
GOLDENDB_TEXTURE(TextureCubeArray, 2, true, true)

#define Texture1D goldendb_Texture1D
#define Texture2D goldendb_Texture2D
#define Texture3D goldendb_Texture3D
#define TextureCube goldendb_TextureCube
#define Texture1DArray goldendb_Texture1DArray
#define Texture2DArray goldendb_Texture2DArray
#define TextureCubeArray goldendb_TextureCubeArray
#define RWTexture1D goldendb_RWTexture1D
#define RWTexture2D goldendb_RWTexture2D
#define RWTexture3D goldendb_RWTexture3D
#define RWTexture1DArray goldendb_RWTexture1DArray
#define RWTexture2DArray goldendb_RWTexture2DArray
