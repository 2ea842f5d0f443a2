"""A kernel that applies each arithmetic function of CUDA to edge values, and the comparison of two backends' results.

With `PYTHONPATH=tests`, `python -m compilers.host.edges FILE.npz` lists where `cpu` differs from the GPU's results in
that file. If the file does not exist, it first writes it, which needs a GPU.
"""

import itertools
import re
import sys
from pathlib import Path

import numpy as np
from compilers.host.harness import build, launch
from ml_dtypes import bfloat16, finfo

PAIRED, TRIPLED = 24, 8  # how many of a type's values meet each other
SAMPLES = PAIRED**2

# An expression names its operands by type and position, so f0 and f1 are two floats.
TYPES = {
    "f": ("float", np.float32),
    "d": ("double", np.float64),
    "h": ("__half", np.float16),
    "b": ("__nv_bfloat16", bfloat16),
    "i": ("int", np.int32),
    "u": ("unsigned", np.uint32),
    "l": ("long long", np.int64),
    "q": ("unsigned long long", np.uint64),
}
_REALS = {64: np.float64, 32: np.float32, 16: np.float16, 8: bfloat16}  # by what `put` says of a result
_OPERAND = re.compile(rf"\b([{''.join(TYPES)}])([012])\b")
_ROUNDINGS = "{rn,rz,ru,rd}"
_INTEGERS = "{signed char,unsigned char,short,unsigned short,int,unsigned,long long,unsigned long long}"

# Braces multiply an expression, as in a shell. Casts of floats to integers are left out: the host's do not saturate.
_REAL_EXACT = """
    {fabs,ceil,floor,trunc,rint,nearbyint,round,sqrt,logb,ilogb,lrint,llrint,lround,llround}F(X0)
    {fmax,fmin,fdim,fmod,remainder,copysign,nextafter}F(X0,X1)   {min,max,fmin,fmax,std_fmin,std_fmax}(X0,X1)
    fmaF(X0,X1,X2)   {ldexp,scalbn}F(X0,i1)   bool({isnan,isinf,isfinite,signbit}(X0))   abs(X0)   X0{+,-,*,/}X1   -X0
    fmaxF(X0,{T(0),-T(0)})   fminF({T(0),-T(0)},X0)   {fraction,exponent,whole_part,fractional_part}(X0)
    __X{add,sub,mul,div}_R(X0,X1)   __X{rcp,sqrt}_R(X0)   __T2{int,uint,ll,ull}_R(X0)   (T){i,u,l,q}0
    __{ll2T_R(l0),ull2T_R(q0)}
"""
_REAL_CLOSE = """
    {exp,exp2,exp10,expm1,log,log2,log10,log1p,sin,cos,tan,asin,acos,atan,sinh,cosh,tanh,asinh,acosh,atanh}F(X0)
    {cbrt,rcbrt,rsqrt,sinpi,cospi,erf,erfc,erfinv,erfcinv,erfcx,normcdf,normcdfinv,lgamma,tgamma}F(X0)
    {cyl_bessel_i0,cyl_bessel_i1,j0,j1,y0,y1}F(X0)   {pow,atan2,hypot,rhypot}F(X0,X1)   {norm3d,rnorm3d}F(X0,X1,X2)
    {norm4d,rnorm4d}F(X0,X1,X2,X0)
"""
_NARROW_EXACT = """
    __h{add,sub,mul}{,_rn,_sat}(X0,X1)   __h{min,max}{,_nan}(X0,X1)   __hfma{,_sat,_relu}(X0,X1,X2)
    __h{neg,abs,isnan,isinf}(X0)   h{ceil,floor,trunc,rint}(X0)   __h{eq,ne,lt,le,gt,ge}{,u}(X0,X1)   X0{==,!=,<,>=}X1   -X0
    __T2{short,ushort,int,uint,ll,ull}_R(X0)   __T2{char,uchar}_rz(X0)   __T2float(X0)   (I)X0   (bool)X0   (char)X0
    assigned<I>(X0)   __float2T{,_rn,_rz,_ru,_rd}(f0)   __double2T(d0)   __{int2T_R(i0),uint2T_R(u0),ll2T_R(l0),ull2T_R(q0)}
    __{short,ushort}2T_R(i0)   __h{add2,mul2,min2,max2,add2_sat,eq2,ltu2,max2_nan}(pair(X0,X1),pair(X1,X0)).y
    __h{eq2_mask,gtu2_mask,bne2,bneu2,ble2}(pair(X0,X1),pair(X1,X1))   __h{neg2,abs2,isnan2}(pair(X0,X0)).x
    __hcmadd(pair(X0,X1),pair(X1,X2),pair(X2,X0)).{x,y}   __hfma2_{relu,sat}(pair(X0,X0),pair(X1,X1),pair(X2,X2)).x
"""
_NARROW_CLOSE = "h{sqrt,rsqrt,rcp,sin,cos,tanh,tanh_approx,exp,exp2,exp10,log,log2,log10}(X0)   __hdiv(X0,X1)"
_OTHER_EXACT = """
    __saturatef(f0)   __frsqrt_rn(f0)   __fmaf{,_ieee}_R(f0,f1,f2)   __fma_R(d0,d1,d2)   __double2float_R(d0)   (float)d0
    __{int2float_R(i0),uint2float_R(u0)}   {min,max}(f0,d1)   __half(b0)   __nv_bfloat16(h0)   fdividef(f0,f1)
    __{popc,clz,ffs,brev}(u0)   __{popc,clz,ffs,brev}ll(q0)   abs(i0)   llabs(l0)
    {min,max}({i,u}0,{i,u}1)   {min,max}({l,q}0,{l,q}1)
    __{mul24,mulhi,hadd,rhadd}(i0,i1)   __{umul24,umulhi,uhadd,urhadd}(u0,u1)   __mul64hi(l0,l1)   __umul64hi(q0,q1)
    __sad(i0,i1,7)   __usad(u0,u1,7)   __funnelshift_{l,lc,r,rc}(u0,0x12345678,u1)   __byte_perm(u0,0x80F17F02,u1)
    __fns(u0,u1&31,{0,1,-1,2,-3})   __{dp4a,dp2a_lo,dp2a_hi}(i0,i1,i0)   __{dp4a,dp2a_lo,dp2a_hi}(u0,u1,u0)
    __v{absdiff,max,min,avg,sad,cmpge,cmpgt,cmple,cmplt,setge,setgt,setle,setlt}{s,u}{2,4}(u0,u1)
    __v{add,sub,addss,subss,addus,subus,haddu,cmpeq,cmpne,seteq,setne}{2,4}(u0,u1)   __v{abs,neg,absss,negss}{2,4}(u0)
"""
_OTHER_CLOSE = (
    "__{exp,exp10,log,log2,log10,tanh}f(f0)   __{sin,cos,tan}f(small(f0))   __{powf,fdividef}(f0,f1)"
)

# The programming guide bounds the absolute error of these, and not the relative one.
_ABSOLUTE = {r"[jy][01]f": 2.2e-6, r"[jy][01]\(": 5e-12, r"__log": 2**-21.41}

_SOURCE = """
#include <cmath>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
using Bits = unsigned long long;
template <class T> __device__ T from(Bits bits) { T x; memcpy(&x, &bits, sizeof x); return x; }
// A float of any width is stored as a double, and an integer as a long long.
template <class T> __device__ void put(Bits* out, char* is_real, T x) { *out = (long long)x; }
__device__ void put(Bits* out, char* is_real, double x) { *out = __double_as_longlong(x), *is_real = 64; }
__device__ void put(Bits* out, char* is_real, float x) { *out = __double_as_longlong(x), *is_real = 32; }
__device__ void put(Bits* out, char* is_real, __half x) { *out = __double_as_longlong(float(x)), *is_real = 16; }
__device__ void put(Bits* out, char* is_real, __nv_bfloat16 x) { *out = __double_as_longlong(float(x)), *is_real = 8; }
template <class T, class H> __device__ T assigned(H x) { T converted = x; return converted; }
__device__ __half2 pair(__half x, __half y) { return {x, y}; }
__device__ __nv_bfloat162 pair(__nv_bfloat16 x, __nv_bfloat16 y) { return {x, y}; }
template <class T> __device__ T fraction(T x) { int power; return frexp(x, &power); }
template <class T> __device__ int exponent(T x) { int power; frexp(x, &power); return power; }
template <class T> __device__ T whole_part(T x) { T whole; modf(x, &whole); return whole; }
template <class T> __device__ T fractional_part(T x) { T whole; return modf(x, &whole); }
// The fast sine and its kin have an absolute error, which grows with the argument.
__device__ float small(float x) { return isfinite(x) && (fabsf(x) > 3 || (x && fabsf(x) < 0.1f)) ? 1 : x; }
#define std_fmin std::fmin
#define std_fmax std::fmax
"""


def _expanded(text, **names):
    names = {"_R": f"_{_ROUNDINGS}", "I": _INTEGERS, **names}
    patterns = re.split(r"\s{2,}", text.strip())
    spelled = (re.sub("|".join(names), lambda found: names[found[0]], pattern) for pattern in patterns)
    return [expression for pattern in spelled for expression in _products(pattern)]


def _products(pattern):
    if not (group := re.search(r"\{([^{}]*)\}", pattern)):
        return [pattern]
    before, after = pattern[: group.start()], pattern[group.end() :]
    return list(
        dict.fromkeys(e for choice in group[1].split(",") for e in _products(before + choice + after))
    )


def _expressions(real, narrow, other):
    return [
        *_expanded(real, X="f", F="f", T="float"),
        *_expanded(real, X="d", F="", T="double"),
        *_expanded(narrow, X="h", T="half"),
        *_expanded(narrow, X="b", T="bfloat16"),
        *_expanded(other),
    ]


EXACT = _expressions(_REAL_EXACT, _NARROW_EXACT, _OTHER_EXACT)
CLOSE = _expressions(_REAL_CLOSE, _NARROW_CLOSE, _OTHER_CLOSE)
EXPRESSIONS = EXACT + CLOSE


def _values(dtype):
    """The most telling come first."""
    if np.issubdtype(dtype, np.integer):
        bits = 8 * np.dtype(dtype).itemsize
        top, twice = 1 << bits - 1, 0x100000001
        numbers = [0, 1, -1, top, top - 1, top + 1, 2, -2, 31, 32, 33, 0x3210, 0xFFFFFF, -150, 128, 1024]
        numbers += [twice * word for word in (0x80808080, 0x7F7F7F7F, 0x80007FFF, 0x7FFF8000)]
        numbers += [twice * word for word in (0x00FF807F, 0xFF0180FE, 0x89ABCDEF, 0x00800000)]
        ties = itertools.product((8, 11, 15, 16, 24, 31, 53, 62), (-17, -1, 1, 3), (1, -1))
        numbers += [sign * (2**power + offset) for power, offset, sign in ties]
        return np.array([number % 2**bits for number in numbers], f"u{bits // 8}").view(dtype)
    info = finfo(dtype)
    tiny, normal, most, step = map(float, (info.smallest_subnormal, info.smallest_normal, info.max, info.eps))
    numbers = [0.0, -0.0, np.nan, np.inf, -1, tiny, most, 1 + step, -np.inf, 1, -tiny, -most, normal]
    numbers += [normal - tiny, 0.5, -0.5, 2, -2, 3, -3, 2.5, -1.5, 300, -np.nan]
    others = [0.25, 0.75, 0.5 - step / 4, 1 - step / 2, 1.5, 3.5, 10, 30, 100, 127.5, 128, 255.5, 256, 1000]
    others += [32767.5, 32768, 65504, 65519, 65520, 65536, 2**31 - 0.5, 2**31, 2**32, 2**63, 2**64]
    others += [1e30, 2.0**127, 1e-5, 2**-25, 1e-30, 1e-40]
    with np.errstate(over="ignore"):
        values = np.array([*numbers, *others, *(-x for x in others)], np.float64).astype(dtype)
    return np.insert(values, PAIRED - 1, _signalling(dtype).view(dtype))


def _signalling(dtype):
    """The bits of such a NaN."""
    return np.array([np.inf], dtype).view(f"u{np.dtype(dtype).itemsize}") + 1


def _operands(dtype, count):
    values = _values(dtype)
    rows = itertools.product(range({1: len(values), 2: PAIRED, 3: TRIPLED}[count]), repeat=count)
    indices = np.zeros((SAMPLES, 3), int)
    for sample, row in enumerate(rows):
        indices[sample, :count] = row
    return values[indices.T]


# By type and number of operands, the value of each operand in each sample.
OPERANDS = {(letter, n): _operands(dtype, n) for letter, (_, dtype) in TYPES.items() for n in (1, 2, 3)}


def operands_of(expression):
    found = sorted({(int(position), letter) for letter, position in _OPERAND.findall(expression)})
    return [OPERANDS[letter, found[-1][0] + 1][position] for position, letter in found]


def source(expressions):
    lines = []
    for row, expression in enumerate(expressions):
        count = 1 + max(int(position) for _, position in _OPERAND.findall(expression))

        def load(found, count=count):
            index = 3 * list(OPERANDS).index((found[1], count)) + int(found[2])
            return f"from<{TYPES[found[1]][0]}>(in[{index * SAMPLES}])"

        lines.append(f"case {row}: return put(out, is_real, {_OPERAND.sub(load, expression)});")
    head = "__global__ void edges(const Bits* in, char* is_real, Bits* out) {"
    start = "int sample = blockIdx.y * blockDim.x + threadIdx.x;"
    start += f"in += sample, is_real += blockIdx.x, out += blockIdx.x * {SAMPLES} + sample;"
    return "\n".join([_SOURCE, head, start, "switch (blockIdx.x) {", *lines, "}}"])


def inputs():
    return np.array([values.view(f"u{values.itemsize}") for values in OPERANDS.values()], np.uint64)


def results(backend, expressions=EXPRESSIONS):
    built = build(source(expressions), "edges", backend=backend)
    outputs = np.zeros(len(expressions), np.int8), np.zeros((len(expressions), SAMPLES), np.int64)
    _, widths, rows = launch(
        built, "edges", (len(expressions), SAMPLES // 64), 64, inputs(), *outputs, backend=backend
    )
    return widths, rows


def differences(expressions, widths, expected, actual):
    """A line for each expression whose results differ. Those in CLOSE may differ by rounding, but not in kind."""
    for expression, width, theirs, ours in zip(expressions, widths, expected, actual, strict=True):
        agree = theirs == ours
        if width:
            theirs, ours = theirs.view(np.float64), ours.view(np.float64)
            agree |= np.isnan(theirs) & np.isnan(ours)
            if expression in CLOSE:
                agree |= _is_close(theirs, ours, _REALS[width], expression)
        operands = operands_of(expression)
        if expression.startswith(("pow", "hypot")):  # as docs/cpu-backend.md says
            for values in operands:
                agree |= values.view(f"u{values.itemsize}") == _signalling(values.dtype)
        examples = {
            f"({', '.join(_shown(values[i]) for values in operands)}): {_shown(theirs[i])} / {_shown(ours[i])}": None
            for i in np.flatnonzero(~agree)
        }
        if examples:
            yield f"{expression} x{len(examples)} {'; '.join(list(examples)[:3])}"


def _is_close(a, b, dtype, expression):
    info = finfo(dtype)
    absolute = next((bound for start, bound in _ABSOLUTE.items() if re.match(start, expression)), 0)
    with np.errstate(all="ignore"):
        # A result within rounding of the largest number may overflow.
        a, b = (np.clip(x, -float(info.max), float(info.max)) for x in (a, b))
        bound = max(2 * float(info.eps), float(info.eps) ** 0.66) * np.maximum(abs(a), abs(b))
        is_near = abs(a - b) <= bound + 4 * float(info.smallest_subnormal) + absolute
    return is_near & (np.signbit(a) == np.signbit(b))


def _shown(value):
    return str(value) if isinstance(value, np.integer) else repr(float(value)).removesuffix(".0")


def main(path):
    if not path.exists():
        widths, rows = results("cuda")
        np.savez_compressed(path, expressions=EXPRESSIONS, widths=widths, rows=rows, inputs=inputs())
    saved = np.load(path)
    assert np.array_equal(saved["inputs"], inputs()), f"{path} is for other edge values"
    expressions = saved["expressions"].tolist()
    lines = list(differences(expressions, saved["widths"], saved["rows"], results("cpu", expressions)[1]))
    print(*lines, f"{len(lines)} of {len(expressions)} expressions differ (operands: cuda / cpu)", sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
