# Sourced by scripts/run and scripts/test: makes .venv, installs goldendb with the extras named in $extras,
# and puts it first on PATH. PYTHON chooses the interpreter.
cd "$(dirname "${BASH_SOURCE[0]}")/.."

if [ ! -x .venv/bin/python ]; then
  python=${PYTHON:-python3}
  "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
    { echo "goldendb needs Python 3.11 or later. Name one in PYTHON." >&2; exit 2; }
  "$python" -m venv .venv
fi

# PyCUDA is built from source, against the toolkit.
[ -d /usr/local/cuda/bin ] && PATH=$PATH:/usr/local/cuda/bin
if command -v nvcc >/dev/null && nvidia-smi -L >/dev/null 2>&1; then
  extras=$extras,cuda
fi

stamp=.venv/installed-$({ echo "$extras $PWD"; cat pyproject.toml; } | cksum | cut -d' ' -f1)
if [ ! -e "$stamp" ]; then
  echo "Installing goldendb[$extras] into .venv" >&2
  .venv/bin/python -m pip install --quiet --no-compile --disable-pip-version-check --editable ".[$extras]"
  touch "$stamp"
fi
# Each of the many worker processes would otherwise compile every module again.
unset PYTHONDONTWRITEBYTECODE
export PATH=$PWD/.venv/bin:$PATH
